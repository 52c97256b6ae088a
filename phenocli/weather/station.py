"""A station's daily weather."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

VARIABLES = ("tmean", "tmin", "tmax", "precip", "vpd")  # degrees C, mm, Pa
TMEAN, TMIN, TMAX, PRECIP, VPD = range(len(VARIABLES))
TEMPERATURES = slice(TMEAN, TMAX + 1)


@dataclass(frozen=True)
class Station:
    name: str
    first_day: int  # as from date.toordinal()
    values: NDArray[np.float64]  # (calendar days, VARIABLES), NaN where missing
