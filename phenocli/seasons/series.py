"""What goes into the dating of seasons, and what comes out. Days are `date.toordinal()` numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phenocli.errors import UsageError, setting
from phenocli.numeric import Floats

Days = NDArray[np.int64]
Flags = NDArray[np.bool_]

USUAL_THRESHOLD = 25  # percent of the amplitude, as in the PhenoCam Network's published dates
GAP_DAYS = 7  # values further apart than this have a gap between them
LONG_GAP_DAYS = 30  # a longer gap can hide a trough or a peak
BREAK_DAYS = 183  # a longer gap can hide a whole season, so the record starts afresh after it


class Reason(StrEnum):
    """Why a date is missing, or what speaks against it."""

    IN_GAP = "in a gap of the record"
    STARTS_LATE = "the record starts too late"
    UNDER_WAY = "still under way when the record ends"
    AFTER_BREAK = "the record resumes too late after a long gap"
    BEFORE_BREAK = "still under way when a long gap begins"
    NO_SEASON = "no season stands out"
    NOT_SEEN = "not seen for long enough"
    TOO_FEW = "too few days with data"
    STEP = "a sudden step in colour"
    LEVELLED = "a step in colour was levelled"
    TWO_STAGES = "the change comes in two stages"
    REPLACED = "the camera was replaced"
    VIEW_CHANGED = "the view changed"
    FAINT = "so little cover that glare could give it"
    UNFAMILIAR = "the frames are unfamiliar to the model"


class Break(NamedTuple):
    """A known change of the camera, across which values cannot be compared."""

    day: int  # the first after it
    reason: str
    keeps_view: bool = False  # only the colours changed, so it may be levelled


class Doubt(NamedTuple):
    """Days of which something is known that a date among them must carry."""

    first: int
    last: int
    reason: str
    is_unusable: bool = False  # such a date is left empty


@dataclass(frozen=True)
class Series:
    site: str
    days: Days  # ascending, each once
    region: str = field(default="", kw_only=True)
    species: str = field(default="", kw_only=True)
    breaks: Sequence[Break] = field(default=(), kw_only=True)  # in order of time
    doubts: Sequence[Doubt] = field(default=(), kw_only=True)

    @property
    def camera(self) -> str:
        """The site of a camera with several regions is `<camera>/<region>`."""
        return self.site.removesuffix(f"/{self.region}") if self.region else self.site


@dataclass(frozen=True)
class Greenness(Series):
    values: Floats  # NaN is skipped
    flagged: Flags | None = None  # known to be snow or an outlier
    name: str = "gcc_90"


@dataclass(frozen=True)
class Probabilities(Series):
    classes: tuple[str, ...]
    means: Floats  # (days, classes), each day's mean over its frames
    counts: Days  # frames on each day
    otherwise: str = ""  # the class that gets no dates
    kind: str = "p"  # what begins the names of its columns


class Transition(NamedTuple):
    """A date with its 90 % interval. Without one it is missing, and `day` is near where it was."""

    day: int
    interval: tuple[int, int] | None = None
    reason: str | None = None
    is_provisional: bool = False  # the days to come may still move it
    levels: tuple[float, float] | None = None  # the base and the top that it lies between


class Measures(NamedTuple):
    """A season's size, in the unit of its series."""

    base: float
    top: float
    peak_day: int
    integral: float | None = None  # of the curve above the base, between its dates; times days
    fastest_rise: tuple[float, int] | None = None  # per day, and on which day
    fastest_fall: tuple[float, int] | None = None


class Season(NamedTuple):
    first: int  # the days on which it is in full swing, as far as the record goes
    last: int
    transitions: Sequence[Transition]  # one for each phase and threshold
    measures: Measures | None = None
    bounds: tuple[int, int] = (0, -1)  # which of its transitions are its start and its end
    year: int = 0  # this and `cycle` are set by `numbering.dates_table`
    cycle: int = 1


@dataclass(frozen=True)
class Curve:
    """One site's greenness, or its probability of one class, with the dates found in it."""

    series: Series
    name: str  # such as gcc_90 or p_flowering
    days: Days
    values: Floats
    is_outlier: Flags
    smooth: Floats  # for every day from the first to the last; NaN where nothing is known
    dates: pl.DataFrame  # its rows of the dates table
    seasons: Sequence[Season] = ()

    @property
    def site(self) -> str:
        return self.series.site

    @property
    def every_day(self) -> Days:
        return np.arange(len(self.smooth)) + self.days[:1]

    @property
    def is_probability(self) -> bool:
        return self.name.startswith("p_")


def parse_thresholds(given: float | Sequence[float] | str) -> Sequence[float]:
    """Return one threshold, several, or a text such as `10,25,50` as an ascending list."""
    parts = given.split(",") if isinstance(given, str) else given
    try:
        found = sorted(
            {float(part) for part in (parts if isinstance(parts, Iterable) else [parts])}
        )
    except ValueError:
        found = []
    if not found or not all(5 <= percent <= 90 for percent in found):
        raise UsageError(
            f"{setting('threshold')} is {given}. Give a percentage from 5 to 90, as 25, "
            "or several, as 10,25,50."
        )
    return found


def main_threshold(thresholds: Iterable[float]) -> float:
    """Return the threshold at which seasons are measured and drawn: the nearest to the usual."""
    return min(sorted(thresholds), key=lambda percent: abs(percent - USUAL_THRESHOLD))


class Piece(NamedTuple):
    """An unbroken part of a record, and why a date just before or after it is missing."""

    rows: slice
    before: str
    after: str


def pieces_of(days: Days, breaks: Sequence[Break] = ()) -> list[Piece]:
    """Cut a record at its breaks and its long gaps."""
    cuts: dict[int, tuple[str, str]] = {
        row + 1: (Reason.BEFORE_BREAK, Reason.AFTER_BREAK)
        for row in np.flatnonzero(np.diff(days) > BREAK_DAYS).tolist()
    }
    cuts = {0: ("", Reason.STARTS_LATE), len(days): (Reason.UNDER_WAY, ""), **cuts}
    cuts |= {int(days.searchsorted(one.day)): (one.reason, one.reason) for one in breaks}
    return [Piece(slice(a, b), cuts[a][1], cuts[b][0]) for a, b in pairwise(sorted(cuts))]


def gap_around(days: Days, day: int) -> tuple[int, int] | None:
    """Return the days with data on either side of the gap that holds `day`, if one does."""
    after = int(days.searchsorted(day))
    if 0 < after < len(days) and days[after] != day and days[after] - days[after - 1] > GAP_DAYS:
        return int(days[after - 1]), int(days[after])
    return None


def turning_points(values: Floats, least_swing: float) -> list[int]:
    """Return the indices of alternating lows and highs that differ by `least_swing` or more."""
    bends = np.flatnonzero(np.diff(np.sign(np.diff(values)))) + 1
    indices = [0, *bends.tolist(), len(values) - 1]
    heights = values[indices].tolist()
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
    return [indices[turn] for turn in (*turns, high if direction > 0 else low)] if turns else []
