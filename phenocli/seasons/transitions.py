"""The date on which one rise of a curve passes a share of its amplitude, and its interval.

A fall is a rise with time reversed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.series import Days, gap_around
from phenocli.seasons.smoothing import Spline

_Z_90 = 1.645
_TOP_QUANTILE = 0.9
_DORMANT_DAYS = 180  # the base is sought this far ahead of the rise
_LEAST_PLATEAU_DAYS = 7
_LEVEL_SHARE = 0.15  # a curve that starts this far below its base is on its way up
_STEP_DAYS = 5
_LONGEST_SEASON_DAYS = 365


@dataclass(frozen=True)
class Rise:
    """Positions count along `path`, the days from the previous peak to the next trough."""

    spline: Spline
    path: Days
    trough: int
    peak: int
    borrowed_base: float | None = None  # from the other side of the season

    @cached_property
    def heights(self) -> Floats:
        return self.spline.curve[self.path]

    @cached_property
    def _dormant(self) -> Days:
        """The positions at the level where the curve dwells longest, which no dip can move."""
        heights = self.heights[: self.peak]
        low = np.flatnonzero(heights < (heights[self.trough] + self.heights[self.peak]) / 2)
        low = low[low > low[-1] - _DORMANT_DAYS]
        low = low[np.argsort(heights[low], kind="stable")]
        count = len(low) // 3 + 1 if self.borrowed_base is None else 1
        start = int((heights[low[count - 1 :]] - heights[low[: len(low) - count + 1]]).argmin())
        return np.asarray(low[start : start + count])

    @cached_property
    def base(self) -> float:
        if self.borrowed_base is not None:
            return self.borrowed_base
        return float(self.heights[self._dormant].mean())

    @cached_property
    def green(self) -> Days:
        """The positions in the upper half of the season."""
        high = np.flatnonzero(self.heights >= (self.base + self.heights[self.peak]) / 2)
        return np.asarray(high[high > self._dormant.max()])

    @cached_property
    def top(self) -> float:
        return float(np.quantile(self.heights[self.green], _TOP_QUANTILE))

    @property
    def amplitude(self) -> float:
        return self.top - self.base

    @property
    def is_seasonal(self) -> bool:
        """A step that lasts for over a year is a change of camera."""
        return bool(np.ptp(self.green) < _LONGEST_SEASON_DAYS)

    @property
    def is_step(self) -> bool:
        """No plant turns green within a week, but snow melts and cameras are changed."""
        return self.crossing(0.75) - self.crossing(0.25) < _STEP_DAYS

    @property
    def shows_base(self) -> bool:
        """Tell whether the curve is level before it rises, and not cut off on the way up."""
        if self.borrowed_base is not None:
            return True
        onset, half = self.crossing(0.1), self.crossing(0.5)
        seen = np.isin(self.path[: int(onset) + 1], self.spline.days).sum()
        is_level = self.heights[0] >= self.base - _LEVEL_SHARE * self.amplitude
        is_long = onset >= max(_LEAST_PLATEAU_DAYS, 0.75 * (half - onset))
        return bool(seen > 1 and is_level and is_long)

    @property
    def floor(self) -> float:
        """The base or, where the record cuts that off, the most that it can be."""
        return self.base if self.shows_base else float(self.heights[self.trough])

    @property
    def shows_top(self) -> bool:
        onset, half = self.crossing(0.1), self.crossing(0.5)
        seen = np.isin(self.path[int(self.crossing(0.75)) + 1 :], self.spline.days).sum()
        after = len(self.path) - 1 - half
        return bool(seen > 1 and after >= max(2 * _LEAST_PLATEAU_DAYS, 1.5 * (half - onset)))

    def crossing(self, share: float, margin: float = 0.0) -> float:
        """Return where the curve last passes the level, before it first gets halfway up."""
        level = self.base + share * self.amplitude + margin
        aim = min(max(level, self.base + self.amplitude / 2), self.heights[self.peak])
        start = int(self._dormant.max())
        reached = start + int((self.heights[start:] >= aim).argmax())
        below = np.flatnonzero(self.heights[:reached] < min(level, aim))
        if not len(below):
            return float(self.trough)
        low, high = self.heights[below[-1] : below[-1] + 2]
        return float(below[-1] + (min(level, aim) - low) / (high - low))

    def day(self, position: float) -> int:
        return int(self.path[round(position)])

    def interval(self, share: float) -> tuple[int, int]:
        """Return the days between which the level is within the curve's 90 % band."""
        day = self.day(self.crossing(share))
        edges = gap_around(self.spline.days, day)
        reach = [self.day(self.crossing(share, m)) for m in self._margins(share, edges or (day,))]
        reach += [*(edges or ()), day - 1, day + 1]
        first, last = min(reach), max(reach)
        # An end that reaches into a gap could be anywhere in it.
        return (
            (gap_around(self.spline.days, first) or (first, first))[0],
            (gap_around(self.spline.days, last) or (last, last))[1],
        )

    def _margins(self, share: float, days: tuple[int, ...]) -> tuple[float, float]:
        """Return how far below and above the level the curve may be on the true date."""
        summit = self.green[self.heights[self.green] >= self.top - 0.1 * self.amplitude]
        excess = np.zeros(len(self.spline.curve))
        excess[self.path[self._dormant]] -= (1 - share) / len(self._dormant)
        excess[self.path[summit]] -= share / len(summit)
        excess[list(days)] += 1 / len(days)
        spread = _Z_90 * self.spline.deviation(excess)
        bias = float(excess @ self.spline.bias)
        return min(bias, 0) - spread, max(bias, 0) + spread
