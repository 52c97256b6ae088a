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
