"""Exact least-squares regression trees, for many features and many trees on the same rows.

They are scikit-learn's trees: every feature is tried at every node, thresholds lie halfway between
neighbouring values, and equally good features are drawn by lot. scikit-learn sorts each feature
again at each node, which is most of its work. Here they are sorted once, and a node hands its rows
down to its children in order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from phenocli.forecasting.compiling import compiled
from phenocli.models.trees import Tree
from phenocli.numeric import Floats, Indices

Rows = NDArray[np.unsignedinteger[Any]]

_CLEARLY_MORE = 1 + 1e-9  # so that rounding does not decide between equally good splits
_NO_SPREAD = 1e-16


class TreeGrower:
    """Grows trees on one table of (observations, features). Not to be shared between threads."""

    def __init__(self, features: NDArray[np.float32], generator: np.random.Generator) -> None:
        self._generator = generator
        # Observations with the same features are one row, with their weights added.
        distinct, self._row_of = _distinct_rows(features)
        self._columns = np.ascontiguousarray(features[distinct].T)
        order, ranks = _sort(self._columns)
        # Features that order the rows alike, as most day lengths do, offer the same splits.
        distinct, self._ordering_of = _distinct_rows(ranks)
        self._order, self._ranks = order[distinct], ranks[distinct]
        self._scratch = np.empty((2, self._order.size), order.dtype)

    def grow(
        self, values: Floats, weights: Floats, *, max_depth: int | None = None
    ) -> tuple[Tree, Floats]:
        """Return a tree, and its output for each observation that has weight."""
        row_weights = np.bincount(self._row_of, weights).astype(np.float64)
        row_sums = np.bincount(self._row_of, weights * values).astype(np.float64)
        left, right, feature, value, fitted = _grow(
            self._columns,
            self._order,
            self._ranks,
            self._ordering_of,
            self._scratch,
            row_weights,
            row_sums,
            max_depth or len(values),
            self._generator.permutation(len(self._columns)),
            self._generator.integers(len(self._columns), size=2 * len(row_weights)),
        )
        return Tree(left, right, feature, value), fitted[self._row_of]


def _distinct_rows(table: NDArray[Any]) -> tuple[Indices, Indices]:
    """Return one row number for each distinct row, and which of those each row equals."""
    numbers: dict[bytes, int] = {}
    same_as = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in table])
    return np.unique(same_as, return_index=True)[1], same_as


def _sort(columns: NDArray[np.float32]) -> tuple[Rows, Rows]:
    """Return for each feature the rows in ascending order, and each row's rank (equal if tied)."""
    dtype = np.uint16 if columns.shape[1] <= 2**16 else np.uint32  # the work is bound by memory
    order, ranks = np.empty(columns.shape, dtype), np.empty(columns.shape, dtype)
    for feature, column in enumerate(columns):
        order[feature] = rows = np.argsort(column)
        ascending = column[rows]
        ranks[feature, rows] = np.cumsum(np.diff(ascending, prepend=ascending[0]) > 0)
    return order, ranks


@compiled
def _grow(
    columns: NDArray[np.float32],
    order: Rows,
    ranks: Rows,
    ordering_of: Indices,
    scratch: Rows,
    weights: Floats,
    sums: Floats,
    max_depth: int,
    shuffled_features: Indices,
    first_tried: Indices,
) -> tuple[Indices, Indices, Indices, NDArray[np.float32], Floats]:
    """Return the arrays of a `Tree`, and each row's output.

    A node's block lists its rows once for each ordering. Its children's blocks take the same
    place in the other half of `scratch`, so that small nodes stay in the processor's cache.
    """
    orderings, row_count = order.shape
    left, right = np.full(2 * row_count, -1), np.full(2 * row_count, -1)
    feature, value = np.full(2 * row_count, 0), np.zeros(2 * row_count, np.float32)
    fitted, centred = np.zeros(row_count), np.zeros(row_count)
    side = np.zeros(row_count, np.uint8)
    size = 0
    for row in range(row_count):
        side[row] = weights[row] > 0
        size += side[row]
    _copy_side(order.ravel(), side, 1, scratch[0])
    nodes, waiting = 1, [(0, 0, size, 0)]
    while waiting:
        node, start, size, depth = waiting.pop()
        block = scratch[depth % 2, start * orderings : (start + size) * orderings]
        rows = block[:size]
        mean, weight, spread = _centre(rows, weights, sums, centred)
        best, left_size = -1, 0
        if depth < max_depth and spread > _NO_SPREAD:
            best, left_size = _best_split(
                block,
                ranks,
                ordering_of,
                weights,
                centred,
                weight,
                spread,
                shuffled_features,
                first_tried[node],
            )
        if best < 0:
            value[node] = mean
            for row in rows:
                fitted[row] = mean
            continue
        ascending = block[ordering_of[best] * size :][:size]
        below, above = ascending[left_size - 1], ascending[left_size]
        value[node] = _threshold(columns[best, below], columns[best, above])
        left[node], right[node], feature[node] = nodes, nodes + 1, best
        for position in range(size):
            side[ascending[position]] = position >= left_size
        for which, first, count in (
            (0, start, left_size),
            (1, start + left_size, size - left_size),
        ):
            is_leaf = count == 1 or depth + 1 == max_depth  # then one ordering is enough
            target = scratch[(depth + 1) % 2, first * orderings :]
            _copy_side(rows if is_leaf else block, side, which, target)
            waiting.append((nodes + which, first, count, depth + 1))
        nodes += 2
    return left[:nodes], right[:nodes], feature[:nodes], value[:nodes], fitted


@compiled
def _centre(
    rows: Rows, weights: Floats, sums: Floats, centred: Floats
) -> tuple[float, float, float]:
    """Return the rows' mean, weight and sum of squares. Put their sums less the mean in place."""
    total = weight = spread = 0.0
    for row in rows:
        total += sums[row]
        weight += weights[row]
    mean = total / weight
    for row in rows:
        centred[row] = sums[row] - mean * weights[row]
        spread += centred[row] ** 2 / weights[row]
    return mean, weight, spread


@compiled
def _best_split(
    block: Rows,
    ranks: Rows,
    ordering_of: Indices,
    weights: Floats,
    centred: Floats,
    weight: float,
    spread: float,
    shuffled_features: Indices,
    first_tried: int,
) -> tuple[int, int]:
    """Return the feature that explains most of `spread` (-1 if none varies), and the rows left.

    A split explains weight * left_sum^2 / (left_weight * right_weight).
    """
    size = len(block) // len(ranks)
    tried = np.zeros(len(ranks), np.uint8)
    best, left_size, to_beat = -1, 0, -1.0
    for turn in range(len(shuffled_features)):
        feature = shuffled_features[first_tried - turn]  # wraps round
        ordering = ordering_of[feature]
        if tried[ordering]:
            continue
        tried[ordering] = 1
        rows, rank = block[ordering * size :], ranks[ordering]
        left_sum = left_weight = 0.0
        for position in range(size - 1):
            row = rows[position]
            left_sum += centred[row]
            left_weight += weights[row]
            balance = left_weight * (weight - left_weight)
            if left_sum * left_sum > to_beat * balance and rank[row] != rank[rows[position + 1]]:
                best, left_size = feature, position + 1
                to_beat = _CLEARLY_MORE * left_sum * left_sum / balance
        if weight * to_beat >= spread:
            break
    return best, left_size


@compiled
def _copy_side(rows: Rows, side: NDArray[np.uint8], which: int, target: Rows) -> None:
    """Copy the rows of one side in order. A branch here would be mispredicted half the time."""
    stop = len(rows)
    while side[rows[stop - 1]] != which:  # or the last write would land in the next node's block
        stop -= 1
    filled = np.uint64(0)
    for row in rows[:stop]:
        target[filled] = row
        filled += np.uint64(side[row] == which)


@compiled
def _threshold(below: np.float32, above: np.float32) -> np.float32:
    """Return the least float32 over the midpoint, which itself goes left."""
    middle = (np.float64(below) + np.float64(above)) / 2
    rounded = np.float32(middle)
    return rounded if rounded > middle else np.nextafter(rounded, above)
