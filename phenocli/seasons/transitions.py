"""The day on which a season's rise or fall passes a share of its amplitude, and its interval.

A fall is a rise with time reversed. Base and top follow those of the PhenoCam Network (Richardson
et al. 2018, Sci. Data 5).

Constants marked "tuned" were set by judgement or by trial, and kept for their scores on the tuning
cameras of benchmarks/dates_accuracy.py.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenocli.seasons.calendar import nearest_anniversary
from phenocli.seasons.series import GAP_DAYS, LONG_GAP_DAYS
from phenocli.seasons.smoothing import Spline, quantile
from phenocli.seasons.steps import Step

_TOP_QUANTILE = 0.9
_HIGHEST_BASE = 0.22  # tuned; a plateau that lies further up is a part of the season
_DORMANT_DAYS = 180  # the trough is sought this far ahead of the rise
_LEAST_DORMANT_DAYS = 75  # tuned
_SETTLING, _SETTLING_DAYS = 5, (60, 150)  # tuned; a level is final after 5 times the foot's length
_LEVELLING_DAYS = 10  # tuned; a level has been seen after the foot's length, or at least this
_BASE_LEVELLING = 1.5  # tuned; times that, for a base
_USUAL_SHARE = 0.65  # tuned; a rise that stops short of this much of the usual one may go on
_UNSEEN_SHARE = 0.4  # tuned; of the amplitude, allowed for where no other year says more
_SAME_BASE = 0.1  # tuned; of the amplitude
_LONE_BASE_DAYS = 60  # tuned; a shorter pause in a fall may be a dry spell or a mowing
_DUE_DAYS = 21  # about the most that a forest's spring differs from year to year
_NEIGHBOURS = 8  # rises and falls; those of the four years around
_ERRORS, _LEAST_DOUBT = 2.4, 0.02  # tuned; 1.645 for 90 %, and more as weather lasts for days
_SHELF_SLOPE, _SHELF_DAYS, _LEAST_SHELF = 0.1, 8, 0.25  # tuned; shares of slope and amplitude
_LOGIT_EDGE = 0.04  # tuned; nearer to base or top, a value does not tell how far off the rise is


class Level(NamedTuple):
    """A base or a top, and the range that it may have."""

    value: float
    low: float
    high: float
    is_final: bool = True


class Limb:
    """One rise or fall. Positions count days from its trough towards its peak."""

    def __init__(
        self, spline: Spline, start: int, half: int, stop: int, steps: Sequence[Step]
    ) -> None:
        """`start` and `stop` are the turns on either side, and `half` is a day halfway up."""
        self.spline, self.direction = spline, 1 if stop > start else -1
        sign, curve = self.direction, spline.heights
        turn, start = start, self._first_dormant_day(start, half, steps)
        self.trough = start + sign * int(self._from(curve, start, half - sign).argmin())
        self.peak = half + sign * int(self._from(curve, half, stop).argmax())
        self.heights = self._from(curve, self.trough, self.peak)
        self._listed = self.heights.tolist()
        self._highest_yet = np.maximum.accumulate(self.heights).tolist()
        self.base, self.top = self._own_base(start, half), self._own_top()
        self.amplitude = self.top - self.base
        self.foot, self.half = (self._passing(self.level(x), self.level(0.5)) for x in (0.1, 0.5))
        middle, ends = self.day(self.half), (0, len(curve) - 1)[::sign]
        self.is_outermost = start == ends[0]  # the record ends on its dormant side
        self.is_base_open = self.is_outermost or self._is_hidden(self.trough) or spline.lacks_winter
        # The days from halfway up to the other end of the record, unless another turn comes first.
        is_high = stop == ends[1] and curve[stop] > (self.heights[0] + self.heights[-1]) / 2
        self.days_above = abs(middle - stop) if is_high else None
        self._dormant = slice(min(turn, middle + 1), max(turn + 1, middle))

    @cached_property
    def shows_base(self) -> bool:
        """Tell whether the curve is level before it rises, and not cut off on the way up."""
        needed = _BASE_LEVELLING * self._levelling_days()
        return not self.is_base_open or self._days_level >= needed

    @property
    def shows_top(self) -> bool:
        if self.days_above is None:
            return True
        nearly = self._passing(self.level(0.9), self.level(0.9))
        return self.days_above - (nearly - self.half) >= self._levelling_days()

    def level(self, share: float) -> float:
        return self.base + share * self.amplitude

    def day(self, position: float) -> int:
        return self.trough + self.direction * round(position)

    def is_due(self, limbs: Sequence["Limb"]) -> bool:
        """Tell whether another year has such a change at the same time of year."""
        day = self.day(self.half)
        others = (x.day(x.half) for x in self._nearest(limbs) if x.direction == self.direction)
        return any(abs(nearest_anniversary(other, day) - day) <= _DUE_DAYS for other in others)

    def likely_base(self, limbs: Sequence["Limb"]) -> Level | None:
        """Return the base. Where the record cuts it off, the other years stand in, or nothing."""
        lowest = self._listed[0]
        doubt = (self.base - lowest) / 2
        own = Level(self.base, self.base - doubt, self.base + doubt)
        if not self.is_base_open:
            return own
        shown = [limb for limb in self._nearest(limbs) if limb.shows_base]
        if self.spline.lacks_winter and not self._is_dormant(shown):
            return None
        others = [limb.base for limb in shown]
        usual = median(others) if others else self.base
        is_deep = self.amplitude >= _USUAL_SHARE * (self.top - usual)
        is_low = self.spline.heights[self._dormant] < self.level(0.5)
        to_come = self._unsettled(int(self.spline.seen[self._dormant][is_low].sum()), is_deep)
        is_hidden = self._is_hidden(self.trough)
        if is_hidden and not (others or self.shows_base):  # as under long snow
            low = lowest - _UNSEEN_SHARE / 2 * self.amplitude
            return Level(lowest, low, self.base, not to_come)
        if not to_come and not (is_hidden and others):
            return own
        unseen = lowest - to_come * _UNSEEN_SHARE * self.amplitude / max(len(others), 1)
        low = min([*others, unseen]) if to_come else min(usual, own.low)
        if self.shows_base and is_deep:
            return Level(min(max(usual, lowest), self.base), low, self.base, not to_come)
        return Level(min(usual, self.base), low, self.base, not to_come) if others else None

    def likely_top(self, limbs: Sequence["Limb"]) -> Level | None:
        """Return the top. Where the record cuts it off, the other years stand in, or nothing."""
        highest = self._listed[-1]
        own = Level(self.top, self.top - (highest - self.top), highest)
        if self.days_above is None and not self._is_hidden(self.peak):
            return own
        others = [self.base + x.amplitude for x in self._nearest(limbs) if x.shows_top]
        usual = median(others) if others else self.top
        is_high = self.amplitude >= _USUAL_SHARE * (usual - self.base)
        to_come = self._unsettled(self.days_above, is_high)
        if not to_come and not (self._is_hidden(self.peak) and others):
            return own
        unseen = highest + to_come * _UNSEEN_SHARE * self.amplitude / max(len(others), 1)
        high = max([*others, unseen]) if to_come else max(usual, highest)
        if self.shows_top and is_high:
            return Level(self.top, own.low, high, not to_come)
        return Level(max(usual, self.top), self.top, high, not to_come) if others else None

    def crossing(self, share: float, base: float, top: float, margin: float = 0.0) -> float:
        """Return where the curve last passes a level, before it first gets halfway up.

        In a gap it takes the S-shape of a rise: a straight line would pass low levels early.
        """
        level = base + share * (top - base) + margin
        position = self._passing(level, max(level, (base + top) / 2 + margin))
        if gap := self.spline.gap_around(self.day(position)):
            first, last = gap[:: self.direction]
            heights = *self.spline.heights[[first, last]], level
            low, high, wanted = (_logit((height - base) / (top - base)) for height in heights)
            if low < wanted < high:
                along = (wanted - low) / (high - low) * abs(last - first)
                return self.direction * (first - self.trough) + along
        return position

    def bounds(self, day: int, share: float, base: Level, top: Level, doubt: float) -> list[int]:
        """Return other days that a date may have, given the noise and the ranges of base and top.

        `doubt` is a further error of the curve, in its own unit.
        """
        error = self.spline.errors.item(day)
        margin = math.hypot(_ERRORS * error, _LEAST_DOUBT * self.amplitude) + doubt
        lowest = self.crossing(share, base.low, top.low, -margin)
        highest = self.crossing(share, base.high, top.high, margin)
        return [day - 1, day + 1, self.day(lowest), self.day(highest)]

    def second_stage(self, share: float, top: float) -> int | None:
        """Return the date that the rise has if it starts from a pause well above its trough.

        The pause may be the true base, with melting snow or another plant below it.
        """
        rises = self.heights[_SHELF_DAYS:] - self.heights[:-_SHELF_DAYS]
        below = max(int(self.half) - _SHELF_DAYS // 2, 0)
        pauses = np.flatnonzero(rises[:below] < _SHELF_SLOPE * rises[below:].max(initial=0))
        lowest, height = self.heights[[0, pauses[-1] + _SHELF_DAYS // 2 if len(pauses) else 0]]
        if height - lowest <= _LEAST_SHELF * (self.top - lowest):
            return None
        position = self.crossing(share, height, top) + 1
        onward = self.spline.heights[self.day(self.half + 1) :: self.direction]
        days_high = np.append(onward < self.level(0.5), True).argmax()
        # A pause that outlasts the peak above it is summer after a spring flush.
        is_summer = abs(position - self.crossing(share, self.base, top)) >= days_high
        return None if is_summer else self.day(position)

    def _first_dormant_day(self, start: int, half: int, steps: Sequence[Step]) -> int:
        """Return where the search for the base begins.

        Below a sudden step lies snow or another camera's level. A frost makes such a step too,
        so a step down counts only in a record that has one up.
        """
        sign, curve = self.direction, self.spline.heights
        start = half - sign * min(abs(half - start), _DORMANT_DAYS)
        sudden = [step for step in steps if not step.is_levelled]
        for step in sudden[::sign] if any(step.size > 0 for step in sudden) else ():
            day = step.day - (sign < 0)
            is_low = sign * step.size > 0 and curve[day] < curve[half]
            if is_low and sign * start < sign * day < sign * half - _SHELF_DAYS:
                start = day + sign * _SHELF_DAYS // 2  # smoothing has rounded the step
        return start

    def _from(self, daily: NDArray[Any], first: int, last: int) -> NDArray[Any]:
        """Return the values from one day to another, both included, in the limb's direction."""
        return daily[min(first, last) : max(first, last) + 1][:: self.direction]

    def _own_base(self, start: int, half: int) -> float:
        """Return the median of the lower half's measured days, from the trough on.

        A trough just before the rise, such as autumn's red dip, is too brief for that, and days
        back to `start` are added.
        """
        lowest, highest = self._listed[0], self._listed[-1]
        heights, gaps = (
            self._from(daily, start, half - self.direction)
            for daily in (self.spline.heights, self.spline.gaps)
        )
        trough = abs(self.trough - start)
        is_seen, is_low = gaps <= LONG_GAP_DAYS, (gaps == 0) & (heights < (lowest + highest) / 2)
        is_seen[trough] = is_low[trough] = True
        is_low[: min(trough, is_seen.nonzero()[0][-_LEAST_DORMANT_DAYS:][0])] = False
        return min(quantile(heights[is_low], 0.5), lowest + _HIGHEST_BASE * (highest - lowest))

    def _own_top(self) -> float:
        middle = (self._listed[0] + self._listed[-1]) / 2
        is_high = self._from(self.spline.gaps, self.trough, self.peak) == 0
        is_high &= self.heights >= middle
        is_high[-1] = True
        return quantile(self.heights[is_high], _TOP_QUANTILE)

    def _passing(self, level: float, aim: float) -> float:
        """Return where the curve last passes `level`, before it first reaches `aim`."""
        heights = self._listed
        level = min(level, heights[-1])
        for last in reversed(range(bisect_left(self._highest_yet, min(aim, heights[-1])))):
            if heights[last] < level:
                return float(last + (level - heights[last]) / (heights[last + 1] - heights[last]))
        return 0.0

    @cached_property
    def _days_level(self) -> int:
        """Count the days near the base, as far as the first long gap on the dormant side."""
        heights, gaps = (x[self._dormant] for x in (self.spline.heights, self.spline.gaps))
        is_unbroken = np.logical_and.accumulate(gaps[:: -self.direction] <= LONG_GAP_DAYS)
        return int((heights[:: -self.direction][is_unbroken] < self.level(0.1)).sum())

    def _is_dormant(self, others: Sequence["Limb"]) -> bool:
        """Tell a base from a pause in summer, in a record that shows no winter.

        The curve must reach the base of another trough. Or else it must be level, after a fall
        for months, and as low as it ever gets.
        """
        reached = self.heights[0] - _SAME_BASE * self.amplitude
        if any(limb.base > reached and limb.trough != self.trough for limb in others):
            return True
        is_level = self.shows_base and (self.direction > 0 or self._days_level >= _LONE_BASE_DAYS)
        return bool(is_level and self.spline.heights.min() > reached)

    def _levelling_days(self) -> float:
        return max(self.half - self.foot, _LEVELLING_DAYS)

    def _unsettled(self, days_seen: int | None, is_as_usual: bool) -> float:
        """Return the share of the time that a level needs to settle that has not been seen."""
        shortest, longest = _SETTLING_DAYS
        needed = min(max(_SETTLING * (self.half - self.foot), shortest), longest)
        needed = needed if is_as_usual else longest
        return 0 if days_seen is None else max(1 - days_seen / needed, 0)

    def _is_hidden(self, turn: int) -> bool:
        """Tell whether the curve turns beside a long gap, in which it may have gone further."""
        return bool(self.spline.is_unknown[max(turn - GAP_DAYS, 0) : turn + GAP_DAYS].any())

    def _nearest(self, limbs: Sequence["Limb"]) -> list["Limb"]:
        others = (limb for limb in limbs if limb is not self)
        return sorted(others, key=lambda limb: abs(limb.peak - self.peak))[:_NEIGHBOURS]


def _logit(share: float) -> float:
    share = min(max(share, _LOGIT_EDGE), 1 - _LOGIT_EDGE)
    return math.log(share / (1 - share))
