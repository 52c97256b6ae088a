"""Attention and layer norm as compiled loops, with their gradients.

A query's row of weights stays in the processor's nearest cache from its scores to its pooled
values. Array operations would pass all the rows through memory a dozen times.

`d_x` is the gradient of the loss with respect to `x`. Query q belongs to head q % HEADS.
"""

from functools import partial

import numpy as np
from numba import njit

from phenocli.forecasting.compiling import compiled
from phenocli.forecasting.phenoformer.coding import Singles

INPUTS_MULTIPLE = 4  # rows are taken four at a time, to load less for each multiplication
STEPS_MULTIPLE = 64  # a loop of another length ends in a slow remainder

_ZERO, _ONE = np.float32(0), np.float32(1)
_NORM_EPSILON = np.float32(1e-5)
_LOWEST_EXPONENT = np.float32(-40)  # far too small to count, and far from slow subnormal numbers
_LOG2_E, _LN_2 = np.float32(1 / np.log(2)), np.float32(np.log(2))
_EXP_SERIES = tuple(np.float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))

_compiled = partial(compiled, fastmath=True)
_inlined = njit(inline="always")


@_inlined
def _exp(exponent: np.float32) -> np.float32:
    """Return e to a power of at most 1, in single precision. The C library's is not vectorised."""
    exponent = max(exponent, _LOWEST_EXPONENT)
    twos = np.rint(exponent * _LOG2_E)
    rest = exponent - twos * _LN_2
    series = _ZERO
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@_inlined
def _add_combination(total: Singles, factors: Singles, rows: Singles) -> None:
    """total += factors @ rows"""
    for group in range(len(rows) // 4):
        first = 4 * group
        a, b, c, d = factors[first], factors[first + 1], factors[first + 2], factors[first + 3]
        for step in range(len(total)):
            total[step] += (
                a * rows[first, step]
                + b * rows[first + 1, step]
                + c * rows[first + 2, step]
                + d * rows[first + 3, step]
            )


@_inlined
def _add_products(totals: Singles, rows: Singles, weights: Singles) -> None:
    """totals += rows @ weights"""
    for group in range(len(rows) // 4):
        first = 4 * group
        a = b = c = d = _ZERO
        for step in range(len(weights)):
            a += weights[step] * rows[first, step]
            b += weights[step] * rows[first + 1, step]
            c += weights[step] * rows[first + 2, step]
            d += weights[step] * rows[first + 3, step]
        totals[first] += a
        totals[first + 1] += b
        totals[first + 2] += c
        totals[first + 3] += d


@_compiled
def attend(
    input_scoring: Singles,  # (queries, inputs)
    shared_scores: Singles,  # (queries, steps)
    shared_values: Singles,  # (heads, head width, steps)
    sequences: Singles,  # (samples, inputs, steps)
    kept: Singles,  # (samples, queries, steps)
    weights: Singles,  # like `kept`; filled with the weights before dropout
) -> tuple[Singles, Singles]:
    """Return each sample's and query's weighted sums of the inputs and of the shared values."""
    samples, queries, steps = weights.shape
    heads, head_width, _ = shared_values.shape
    pooled_inputs = np.zeros((samples, queries, sequences.shape[1]), np.float32)
    pooled_values = np.zeros((samples, queries, head_width), np.float32)
    row = np.empty(steps, np.float32)
    for sample in range(samples):
        for head in range(heads):
            for query in range(head, queries, heads):
                for step in range(steps):
                    row[step] = shared_scores[query, step]
                _add_combination(row, input_scoring[query], sequences[sample])
                # Softmax needs the highest score only roughly, and integers' max is vectorised.
                whole = np.int32(row[0])
                for step in range(steps):
                    whole = max(whole, np.int32(row[step]))
                highest, total = np.float32(whole), _ZERO
                for step in range(steps):
                    row[step] = _exp(row[step] - highest)
                    total += row[step]
                share = _ONE / total
                for step in range(steps):
                    weight = row[step] * share
                    weights[sample, query, step] = weight
                    row[step] = weight * kept[sample, query, step]
                _add_products(pooled_inputs[sample, query], sequences[sample], row)
                _add_products(pooled_values[sample, query], shared_values[head], row)
    return pooled_inputs, pooled_values


@_compiled
def attend_backward(
    shared_values: Singles,
    sequences: Singles,
    kept: Singles,
    weights: Singles,
    d_pooled_inputs: Singles,
    d_pooled_values: Singles,
) -> tuple[Singles, Singles, Singles]:
    """Return the gradients of the first three arguments of `attend`."""
    samples, queries, steps = weights.shape
    heads, head_width, _ = shared_values.shape
    d_input_scoring = np.zeros((queries, sequences.shape[1]), np.float32)
    d_shared_scores = np.zeros((queries, steps), np.float32)
    d_shared_values = np.zeros_like(shared_values)
    row, used = np.empty(steps, np.float32), np.empty(steps, np.float32)
    for sample in range(samples):
        for head in range(heads):
            for query in range(head, queries, heads):
                for step in range(steps):
                    row[step] = _ZERO
                _add_combination(row, d_pooled_inputs[sample, query], sequences[sample])
                _add_combination(row, d_pooled_values[sample, query], shared_values[head])
                mean = _ZERO
                for step in range(steps):
                    used[step] = weights[sample, query, step] * kept[sample, query, step]
                    row[step] *= used[step]
                    mean += row[step]
                for step in range(steps):
                    row[step] -= weights[sample, query, step] * mean
                    d_shared_scores[query, step] += row[step]
                _add_products(d_input_scoring[query], sequences[sample], row)
                for column in range(head_width):
                    factor = d_pooled_values[sample, query, column]
                    for step in range(steps):
                        d_shared_values[head, column, step] += factor * used[step]
    return d_input_scoring, d_shared_scores, d_shared_values


@_compiled
def normalise(rows: Singles) -> tuple[Singles, Singles]:
    """Return each row with a mean of 0 and a variance of 1, and the factor that it took."""
    count, width = rows.shape
    normal, factors = np.empty_like(rows), np.empty(count, np.float32)
    for row in range(count):
        mean = variance = _ZERO
        for column in range(width):
            mean += rows[row, column] / np.float32(width)
        for column in range(width):
            normal[row, column] = rows[row, column] - mean
            variance += normal[row, column] * normal[row, column] / np.float32(width)
        factor = factors[row] = _ONE / np.sqrt(variance + _NORM_EPSILON)
        for column in range(width):
            normal[row, column] *= factor
    return normal, factors


@_compiled
def normalise_backward(normal: Singles, factors: Singles, d_normal: Singles) -> Singles:
    count, width = normal.shape
    d_rows = np.empty_like(normal)
    for row in range(count):
        mean = slope = _ZERO
        for column in range(width):
            mean += d_normal[row, column] / np.float32(width)
            slope += d_normal[row, column] * normal[row, column] / np.float32(width)
        for column in range(width):
            residual = d_normal[row, column] - mean - slope * normal[row, column]
            d_rows[row, column] = factors[row] * residual
    return d_rows
