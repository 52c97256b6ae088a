"""Decision trees as plain arrays, evaluated with NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Tree(NamedTuple):
    """An entry for each node, the root first. A row goes right if its feature >= `value`."""

    left: ArrayLike  # negative in a leaf
    right: ArrayLike
    feature: ArrayLike
    value: ArrayLike  # a threshold, or a leaf's output


class Trees:
    """Trees whose outputs are added up. The nodes of all of them are numbered together."""

    ARRAYS = ("roots", "children", "feature", "value")

    def __init__(self, arrays: Mapping[str, NDArray[Any]], feature_count: int) -> None:
        """Raise ValueError for arrays that are not trees: they may come from anybody's file."""
        self._roots = arrays["roots"].astype(np.int32)
        self._children = arrays["children"].astype(np.int32)  # (2, nodes): left and right
        self._feature = arrays["feature"].astype(np.int32)
        self._value = arrays["value"].astype(np.float32)
        nodes = np.arange(len(self._value))
        shapes = self._roots.ndim, self._children.shape, self._feature.shape, self._value.shape
        if shapes != (1, (2, len(nodes)), nodes.shape, nodes.shape):
            raise ValueError("the arrays of the trees differ in shape")
        self._is_fork = self._children[0] >= 0
        # Every walk ends if children always come after their parent.
        if not (
            _within(self._roots, 0, len(nodes))
            and _within(self._children[:, self._is_fork], nodes[self._is_fork] + 1, len(nodes))
            and _within(self._feature[self._is_fork], 0, feature_count)
        ):
            raise ValueError("a node of the trees leads nowhere")

    @classmethod
    def join(cls, trees: Sequence[Tree], feature_count: int) -> Self:
        sizes = [np.size(tree.left) for tree in trees]
        left, right, feature, value = map(np.concatenate, zip(*trees, strict=True))
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.where(left < 0, -1, np.stack([left, right]) + np.repeat(roots, sizes))
        arrays = dict(zip(cls.ARRAYS, (roots, children, feature, value), strict=True))
        return cls(arrays, feature_count)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return what the constructor takes."""
        own = self._roots, self._children, self._feature, self._value
        return dict(zip(self.ARRAYS, own, strict=True))

    def predict(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return the sum of the leaves reached by each row of `inputs` (rows, features)."""
        trees = len(self._roots)
        nodes = np.tile(self._roots, len(inputs))
        walking = np.flatnonzero(self._is_fork[nodes])
        while len(walking):
            forks = nodes[walking]
            goes_right = inputs[walking // trees, self._feature[forks]] >= self._value[forks]
            nodes[walking] = reached = self._children[goes_right.astype(np.intp), forks]
            walking = walking[self._is_fork[reached]]
        outputs = self._value[nodes].reshape(len(inputs), trees)
        return np.asarray(outputs.sum(axis=1, dtype=np.float64))


def _within(indices: NDArray[np.int32], start: int | NDArray[np.intp], stop: int) -> bool:
    return bool(((indices >= start) & (indices < stop)).all())
