"""The network of `network.py` with its gradient written out, for training on a CPU.

The matrices are so small that autograd's bookkeeping costs several times their arithmetic.
Each stage returns its result and a function that takes the result's gradient, stores those of
the stage's parameters, and returns that of its input. `d_x` is the gradient of `x`.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from phenocli.forecasting.data import DAYS
from phenocli.forecasting.phenoformer import kernels
from phenocli.forecasting.phenoformer.coding import Singles
from phenocli.forecasting.phenoformer.network import (
    HEAD_WIDTH,
    HEADS,
    HIDDEN,
    WIDTH,
    Dropout,
    Network,
    Parts,
)

Stage = tuple[Singles, Callable[[Singles], Singles]]

_OF_HEAD = np.eye(HEADS, dtype=np.float32).repeat(HEAD_WIDTH, axis=1)  # 1 in a head's columns
_SCALED_OF_HEAD = _OF_HEAD * HEAD_WIDTH**-0.5
_IGNORED_SCORE = -1e9


class CompiledNetwork(Network):
    """Its sequences are padded with zeros, to the sizes that the kernels need."""

    def __init__(self, inputs: int, tokens: int, first_day: int) -> None:
        super().__init__(inputs, tokens, first_day)
        self._spare_inputs = -inputs % kernels.INPUTS_MULTIPLE
        self._spare_steps = -(tokens + DAYS) % kernels.STEPS_MULTIPLE
        self._padded_basis = functional.pad(self._basis, (0, self._spare_steps)).numpy()
        self._parameters = torch.zeros(sum(self.sizes))
        self._gradient = torch.zeros_like(self._parameters)
        self._parts: Parts[Singles] = Parts(*map(Tensor.numpy, self.parts(self._parameters)))
        self._d: Parts[Singles] = Parts(*map(Tensor.numpy, self.parts(self._gradient)))
        # What each input and each row of the basis adds to a step's embedding.
        self._basis_start = inputs + self._spare_inputs
        self._positions_start = self._basis_start + 1 + tokens
        rows = self._positions_start + WIDTH
        self._embedding = np.eye(rows, WIDTH, -self._positions_start, np.float32)
        self._weights = np.empty(0, np.float32)  # kept, since fresh memory is slow to touch

    def sequences(self, days: Tensor) -> Tensor:
        return functional.pad(days, (self.tokens, self._spare_steps, 0, self._spare_inputs))

    def outputs(self, parameters: Tensor, sequences: Tensor) -> Tensor:
        return torch.from_numpy(self._run(parameters, sequences, torch.ones)[0])

    def gradient(
        self, parameters: Tensor, sequences: Tensor, days: Tensor, weights: Tensor, dropout: Dropout
    ) -> Tensor:
        """The result is overwritten by the next call."""
        outputs, backward = self._run(parameters, sequences, dropout)
        backward(2 * weights.numpy() * (outputs - days.numpy()))
        return self._gradient

    def _run(
        self, parameters: Tensor, sequences: Tensor, dropout: Dropout
    ) -> tuple[Singles, Callable[[Singles], None]]:
        self._parameters.copy_(parameters)
        parts, d = self._parts, self._d
        samples, _, steps = sequences.shape
        by_token = samples, self.tokens, WIDTH
        kept_weights = dropout((samples, self.tokens * HEADS, steps)).numpy()
        kept_mixed, kept_hidden, kept_narrowed = (
            dropout((samples * self.tokens, width)).numpy() for width in (WIDTH, HIDDEN, WIDTH)
        )

        pooled, undo_attention = self._attention(sequences.numpy(), kept_weights)
        mixed, undo_mix = _linear(pooled, parts.mix, parts.mix_bias, d.mix, d.mix_bias)
        attended = ((mixed * kept_mixed).reshape(by_token) + parts.tokens).reshape(-1, WIDTH)
        first, undo_first = _norm(
            attended, parts.first_gain, parts.first_shift, d.first_gain, d.first_shift
        )
        wide, undo_widen = _linear(first, parts.widen, parts.widen_bias, d.widen, d.widen_bias)
        passed = kept_hidden * (wide > 0)
        narrowed, undo_narrow = _linear(
            wide * passed, parts.narrow, parts.narrow_bias, d.narrow, d.narrow_bias
        )
        fed = first + narrowed * kept_narrowed
        second, undo_second = _norm(
            fed, parts.second_gain, parts.second_shift, d.second_gain, d.second_shift
        )
        second = second.reshape(by_token)

        def backward(d_outputs: Singles) -> None:
            d.readout_bias[:] = d_outputs.sum(axis=0)
            d.readout[:] = np.einsum("bk,bkw->kw", d_outputs, second)
            d_fed = undo_second((d_outputs[..., None] * parts.readout).reshape(-1, WIDTH))
            d_attended = undo_first(d_fed + undo_widen(undo_narrow(d_fed * kept_narrowed) * passed))
            d_tokens = undo_attention(undo_mix(d_attended * kept_mixed))
            d.tokens[:] = d_tokens + d_attended.reshape(by_token).sum(axis=0)

        return np.vecdot(second, parts.readout) + parts.readout_bias, backward

    def _attention(self, sequences: Singles, kept: Singles) -> Stage:
        """From the tokens to the pooled values, (samples * tokens, WIDTH)."""
        parts, d, basis, embedding = self._parts, self._d, self._padded_basis, self._embedding
        split, positions = self._basis_start, self._positions_start
        embedding[: self.inputs] = parts.embedding
        embedding[split] = parts.embedding_bias
        embedding[split + 1 : positions] = parts.tokens

        queries, undo_query = _linear(
            parts.tokens, parts.query, parts.query_bias, d.query, d.query_bias
        )
        head_queries = (queries[:, None] * _SCALED_OF_HEAD).reshape(-1, WIDTH)
        sought = head_queries @ parts.key.T
        scoring = sought @ embedding.T
        shared_scores = scoring[:, split:] @ basis
        shared_scores[:, self.tokens + DAYS :] = _IGNORED_SCORE

        values = embedding @ parts.value
        values[split:positions] += parts.value_bias  # every step is a day or one of the tokens
        input_values = (_OF_HEAD[:, None] * values[:split]).reshape(-1, WIDTH)
        shared_values = (values[split:].T @ basis).reshape(HEADS, HEAD_WIDTH, -1)

        if self._weights.shape != kept.shape:
            self._weights = np.empty_like(kept)
        pooled_inputs, pooled_values = kernels.attend(
            scoring[:, :split].copy(), shared_scores, shared_values, sequences, kept, self._weights
        )
        inputs_by_token = pooled_inputs.reshape(-1, HEADS * split)

        def backward(d_pooled: Singles) -> Singles:
            d_input_scoring, d_shared_scores, d_shared_values = kernels.attend_backward(
                shared_values,
                sequences,
                kept,
                self._weights,
                (d_pooled @ input_values.T).reshape(pooled_inputs.shape),
                d_pooled.reshape(pooled_values.shape),
            )
            d_input_values = (inputs_by_token.T @ d_pooled).reshape(HEADS, split, WIDTH)
            d_values = np.empty_like(values)
            d_values[:split] = (d_input_values * _OF_HEAD[:, None]).sum(axis=0)
            d_values[split:] = basis @ d_shared_values.reshape(WIDTH, -1).T
            d.value_bias[:] = d_values[split:positions].sum(axis=0)
            np.matmul(embedding.T, d_values, out=d.value)

            d_scoring = np.concatenate([d_input_scoring, d_shared_scores @ basis.T], axis=1)
            d_sought = d_scoring @ embedding
            np.matmul(d_sought.T, head_queries, out=d.key)
            d_head_queries = (d_sought @ parts.key).reshape(-1, HEADS, WIDTH)
            d_tokens = undo_query((d_head_queries * _SCALED_OF_HEAD).sum(axis=1))

            d_learnt = d_values[:positions] @ parts.value.T + d_scoring[:, :positions].T @ sought
            d.embedding[:] = d_learnt[: self.inputs]
            d.embedding_bias[:] = d_learnt[split]
            d_tokens += d_learnt[split + 1 :]
            return d_tokens

        return inputs_by_token @ input_values + pooled_values.reshape(-1, WIDTH), backward


def _linear(rows: Singles, map_: Singles, bias: Singles, d_map: Singles, d_bias: Singles) -> Stage:
    def backward(d_result: Singles) -> Singles:
        np.dot(rows.T, d_result, out=d_map)
        np.add.reduce(d_result, out=d_bias[0])
        return d_result @ map_.T

    return rows @ map_ + bias, backward


def _norm(rows: Singles, gain: Singles, shift: Singles, d_gain: Singles, d_shift: Singles) -> Stage:
    normal, factors = kernels.normalise(rows)

    def backward(d_result: Singles) -> Singles:
        np.add.reduce(d_result * normal, out=d_gain[0])
        np.add.reduce(d_result, out=d_shift[0])
        return kernels.normalise_backward(normal, factors, d_result * gain)

    return normal * gain + shift, backward
