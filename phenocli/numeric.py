"""Names for the arrays that every layer passes around, and arithmetic that NumPy does slowly."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def nan_quantile(values: Floats, share: float) -> Floats:
    """Return `np.nanquantile(values, share, axis=0)`, which loops in Python over NaN."""
    ordered = np.sort(values, axis=0)
    place = np.maximum((~np.isnan(values)).sum(axis=0, keepdims=True) - 1, 0) * share
    below, above = (
        np.take_along_axis(ordered, rank.astype(int), axis=0)[0]
        for rank in (np.floor(place), np.ceil(place))
    )
    result: Floats = below + (above - below) * (place[0] % 1)
    return result


def running_median_of_three(values: Floats) -> Floats:
    """Return the median of each row and its two neighbours. The first and last rows stay."""
    padded = np.concatenate([values[:1], values, values[-1:]])
    low, high = np.minimum(padded[:-2], padded[2:]), np.maximum(padded[:-2], padded[2:])
    return np.asarray(np.clip(values, low, high))
