"""PhenoFormer's one post-norm encoder layer, arranged so that little of it has to be computed.

The results equal those of nn.TransformerEncoderLayer on the tokens and the embedded days:

- Only the tokens' rows are read, so only they are queries, and the same ones for every sample.
- A row of the sequence is a linear map of that day's few inputs and of a `basis` that all samples
  share. So are its key and value. Attention therefore scores and pools the raw inputs, and the
  maps are applied to the queries before and to the pooled inputs after.
- The keys' bias adds the same to every score of a query. Softmax ignores that, so there is none.
"""

import math
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from phenocli.seasons.calendar import DAYS

WIDTH, HEADS, HIDDEN = 64, 8, 128
HEAD_WIDTH = WIDTH // HEADS
_POSITION_BASE = 1000.0

# Returns factors of a given shape: 0 for what is dropped, and a little over 1 for the rest.
Dropout = Callable[[Sequence[int]], Tensor]
Matrix = TypeVar("Matrix")


class Parts(NamedTuple, Generic[Matrix]):
    """Views of the one vector of parameters. A map multiplies from the right."""

    embedding: Matrix
    embedding_bias: Matrix
    tokens: Matrix
    query: Matrix
    query_bias: Matrix
    key: Matrix
    value: Matrix
    value_bias: Matrix
    mix: Matrix
    mix_bias: Matrix
    first_gain: Matrix
    first_shift: Matrix
    widen: Matrix
    widen_bias: Matrix
    narrow: Matrix
    narrow_bias: Matrix
    second_gain: Matrix
    second_shift: Matrix
    readout: Matrix
    readout_bias: Matrix


class _Part(NamedTuple):
    rows: int
    columns: int
    low: float  # it starts uniform between these, as in torch's own layers
    high: float


def _layout(inputs: int, tokens: int) -> list[_Part]:
    def linear(rows: int, columns: int, fan_in: int) -> _Part:
        return _Part(rows, columns, -(fan_in**-0.5), fan_in**-0.5)

    xavier = math.sqrt(6 / (WIDTH + 3 * WIDTH))  # torch draws the three projections as one matrix
    projection = _Part(WIDTH, WIDTH, -xavier, xavier)
    zeros, ones = _Part(1, WIDTH, 0, 0), _Part(1, WIDTH, 1, 1)
    parts = {
        "embedding": linear(inputs, WIDTH, inputs),
        "embedding_bias": linear(1, WIDTH, inputs),
        "tokens": _Part(tokens, WIDTH, 0, 1),
        "mix": linear(WIDTH, WIDTH, WIDTH),
        "widen": linear(WIDTH, HIDDEN, WIDTH),
        "widen_bias": linear(1, HIDDEN, WIDTH),
        "narrow": linear(HIDDEN, WIDTH, HIDDEN),
        "narrow_bias": linear(1, WIDTH, HIDDEN),
        "readout": linear(tokens, WIDTH, WIDTH),
        "readout_bias": linear(1, tokens, WIDTH),
        **dict.fromkeys(("query", "key", "value"), projection),
        **dict.fromkeys(("first_gain", "second_gain"), ones),
        **dict.fromkeys(("first_shift", "second_shift"), zeros),
        **dict.fromkeys(("query_bias", "value_bias", "mix_bias"), zeros),
    }
    return [parts[name] for name in Parts._fields]


def position_encoding(first_day: int) -> Tensor:
    """Return (DAYS, WIDTH): sines in the even columns and cosines in the odd ones."""
    days = torch.arange(first_day, first_day + DAYS, dtype=torch.float64)
    periods = _POSITION_BASE ** (torch.arange(0, WIDTH, 2, dtype=torch.float64) / WIDTH)
    angles = days[:, None] / periods
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1).float()


class Transformer:
    """The computation, without the parameters. A sequence is the tokens and then the days."""

    def __init__(
        self, inputs: int, tokens: int, first_day: int, device: torch.device | None = None
    ) -> None:
        self.inputs, self.tokens = inputs, tokens
        self._layout = _layout(inputs, tokens)
        self.sizes = [part.rows * part.columns for part in self._layout]
        # A column per step of the sequence. The rows: is it a day, is it token k, its position.
        basis = torch.zeros(1 + tokens + WIDTH, tokens + DAYS)
        basis[0, tokens:] = 1
        basis[1 : 1 + tokens, :tokens] = torch.eye(tokens)
        basis[1 + tokens :, tokens:] = position_encoding(first_day).T
        self._basis = basis.to(device)

    def initial_parameters(self, generator: torch.Generator) -> Tensor:
        parts = [
            torch.empty(rows * columns).uniform_(low, high, generator=generator)
            for rows, columns, low, high in self._layout
        ]
        return torch.cat(parts)

    def parts(self, parameters: Tensor) -> Parts[Tensor]:
        pieces = zip(torch.split(parameters, self.sizes), self._layout, strict=True)
        return Parts(*(piece.view(part.rows, part.columns) for piece, part in pieces))

    def sequences(self, days: Tensor) -> Tensor:
        """Put the tokens' steps, which have no inputs, in front of (..., inputs, DAYS)."""
        return torch.cat([days.new_zeros(*days.shape[:-1], self.tokens), days], dim=-1)

    def attention(self, parameters: Tensor, sequences: Tensor) -> Tensor:
        """Return the weights on the days, as (samples, tokens, HEADS, DAYS)."""
        weights = self._attend(self.parts(parameters), sequences)
        return weights[..., self.tokens :].view(-1, self.tokens, HEADS, DAYS)

    def outputs(self, parameters: Tensor, sequences: Tensor) -> Tensor:
        """Map (samples, inputs, steps) to (samples, tokens)."""
        return self._forward(self.parts(parameters), sequences, lambda values: values)

    def gradient(
        self, parameters: Tensor, sequences: Tensor, days: Tensor, weights: Tensor, dropout: Dropout
    ) -> Tensor:
        """Return the gradient of the sum of `weights * (outputs - days) ** 2`."""
        parameters = parameters.detach().requires_grad_()
        outputs = self._forward(
            self.parts(parameters), sequences, lambda values: values * dropout(values.shape)
        )
        return torch.autograd.grad((weights * (outputs - days) ** 2).sum(), parameters)[0]

    def _forward(
        self, parts: Parts[Tensor], sequences: Tensor, drop: Callable[[Tensor], Tensor]
    ) -> Tensor:
        pooled = self._pool(parts, sequences, drop(self._attend(parts, sequences)))
        rows = parts.tokens + drop(pooled @ parts.mix + parts.mix_bias)
        rows = functional.layer_norm(rows, (WIDTH,), parts.first_gain[0], parts.first_shift[0])
        hidden = drop((rows @ parts.widen + parts.widen_bias).relu())
        rows = rows + drop(hidden @ parts.narrow + parts.narrow_bias)
        rows = functional.layer_norm(rows, (WIDTH,), parts.second_gain[0], parts.second_shift[0])
        return (rows * parts.readout).sum(dim=-1) + parts.readout_bias

    def _attend(self, parts: Parts[Tensor], sequences: Tensor) -> Tensor:
        """Return weights of shape (samples, tokens * HEADS, steps)."""
        queries = (parts.tokens @ parts.query + parts.query_bias) * HEAD_WIDTH**-0.5
        keys = _fold(parts, parts.key)
        scoring = torch.einsum("khd,rhd->khr", _by_head(queries), _by_head(keys)).flatten(0, 1)
        shared = scoring[:, self.inputs :] @ self._basis
        return (scoring[:, : self.inputs] @ sequences + shared).softmax(dim=-1)

    def _pool(self, parts: Parts[Tensor], sequences: Tensor, weights: Tensor) -> Tensor:
        """Return the weighted sums of the values, as (samples, tokens, WIDTH)."""

        def pool(amounts: Tensor, values: Tensor) -> Tensor:
            amounts = amounts.view(-1, self.tokens, HEADS, values.shape[0])
            return torch.einsum("bkhs,shd->bkhd", amounts, _by_head(values)).flatten(2)

        values = _fold(parts, parts.value)
        shared = self._basis.T @ values[self.inputs :] + parts.value_bias
        pooled_inputs = weights @ sequences.transpose(1, 2)
        return pool(pooled_inputs, values[: self.inputs]) + pool(weights, shared)


def _fold(parts: Parts[Tensor], projection: Tensor) -> Tensor:
    """Return a projection of the embedding as a map from the inputs and the basis."""
    learnt = torch.cat([parts.embedding, parts.embedding_bias, parts.tokens])
    return torch.cat([learnt @ projection, projection])


def _by_head(rows: Tensor) -> Tensor:
    return rows.view(-1, HEADS, HEAD_WIDTH)
