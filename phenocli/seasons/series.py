"""What goes into the dating of seasons, and what comes out. Days are `date.toordinal()` numbers."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phenocli.numeric import Floats

Days = NDArray[np.int64]
Flags = NDArray[np.bool_]

GAP_DAYS = 7  # values further apart than this have a gap between them
BREAK_DAYS = 183  # a longer gap can hide a whole season, so the record starts afresh after it


class Reason(StrEnum):
    """Why a date is missing or, for IN_GAP, vague."""

    IN_GAP = "in a gap of the record"
    STARTS_LATE = "the record starts too late"
    UNDER_WAY = "still under way when the record ends"
    AFTER_BREAK = "the record resumes too late after a long gap"
    BEFORE_BREAK = "still under way when a long gap begins"
    NO_SEASON = "no season stands out"
    NOT_SEEN = "not seen for long enough"
    TOO_FEW = "too few days with data"


@dataclass(frozen=True)
class Greenness:
    site: str
    days: Days  # ascending, each once
    values: Floats  # NaN is skipped
    flagged: Flags | None = None  # known to be snow or an outlier
    name: str = "gcc_90"


@dataclass(frozen=True)
class Probabilities:
    site: str
    days: Days  # ascending, each once
    classes: tuple[str, ...]
    means: Floats  # (days, classes), each day's mean over its frames
    counts: Days  # frames on each day
    otherwise: str = ""  # the class that gets no dates


@dataclass(frozen=True)
class Curve:
    """One site's greenness, or its probability of one class, with the dates found in it."""

    site: str
    name: str  # such as gcc_90 or p_flowering
    days: Days
    values: Floats
    is_outlier: Flags
    smooth: Floats  # for every day from the first to the last; NaN where nothing is known
    dates: pl.DataFrame  # its rows of the dates table

    @property
    def every_day(self) -> Days:
        return np.arange(len(self.smooth)) + self.days[:1]

    @property
    def is_probability(self) -> bool:
        return self.name.startswith("p_")


def stretches(days: Days, longest_step: int) -> list[slice]:
    """Cut a record wherever its days are more than `longest_step` apart."""
    cuts = np.flatnonzero(np.diff(days) > longest_step) + 1
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(days)]) if len(days)]


def gap_around(days: Days, day: int) -> tuple[int, int] | None:
    """Return the days with data on either side of the gap that holds `day`, if one does."""
    after = int(np.searchsorted(days, day))
    if 0 < after < len(days) and days[after] != day and days[after] - days[after - 1] > GAP_DAYS:
        return int(days[after - 1]), int(days[after])
    return None


def turning_points(values: Floats, least_swing: float) -> list[int]:
    """Return the indices of alternating lows and highs that differ by `least_swing` or more."""
    heights = values.tolist()
    turns: list[int] = []
    low = high = direction = 0
    for index, height in enumerate(heights):
        low = index if height < heights[low] else low
        high = index if height > heights[high] else high
        if direction <= 0 and height - heights[low] >= least_swing:
            turns.append(low)
            direction, high = 1, index
        elif direction >= 0 and heights[high] - height >= least_swing:
            turns.append(high)
            direction, low = -1, index
    return [*turns, high if direction > 0 else low] if turns else []
