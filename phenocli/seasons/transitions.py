"""The day on which a season's rise or fall passes a share of its amplitude, and its interval.

A fall is a rise with time reversed. Base and top follow those of the PhenoCam Network (Richardson
et al. 2018, Sci. Data 5).

Constants marked "tuned" were set by judgement or by trial, and kept for their scores on the tuning
cameras of benchmarks/dates_accuracy.py.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from phenocli.seasons.calendar import nearest_anniversary
from phenocli.seasons.series import GAP_DAYS, LONG_GAP_DAYS, Days, gap_around
from phenocli.seasons.smoothing import Spline, quantile
from phenocli.seasons.steps import Step

_TOP_QUANTILE = 0.9
_HIGHEST_BASE = 0.22  # tuned; a plateau that lies further up is a part of the season
_DORMANT_DAYS = 180  # the trough is sought this far ahead of the rise
_LEAST_DORMANT_DAYS = 75  # tuned
_SETTLING, _SETTLING_DAYS = 5, (60, 150)  # tuned; a level is final after 5 times the foot's length
_LEVELLING, _LEVELLING_DAYS = 1.0, 10  # tuned; and has been seen after this long
_USUAL_SHARE = 0.65  # tuned; a rise that stops short of this much of the usual one may go on
_UNSEEN_SHARE = 0.4  # tuned; of the amplitude, allowed for where no other year says more
_WINTER_GAP_DAYS = 60  # a longer gap can hide most of a rise or a fall
_WINTER_DAYS = 100  # within this of such a gap, a trough may be a dry spell before it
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
        start = self._first_dormant_day(start, half, steps)
        low, high = (np.arange(*ends, sign) for ends in ((start, half), (half, stop + sign)))
        self.trough, self.peak = int(low[curve[low].argmin()]), int(high[curve[high].argmax()])
        self.heights = curve[np.arange(self.trough, self.peak + sign, sign)]
        self.base, self.top = self._levels(low)
        self.foot, self.half = (self._passing(self.level(x), self.level(0.5)) for x in (0.1, 0.5))
        # The days from halfway up to each end of the record, or None if another turn comes first.
        middle, ends = self.day(self.half), (0, len(curve) - 1)[::sign]
        self.days_below: int | None = None
        self.days_above: int | None = None
        if start == ends[0]:
            self.days_below = abs(middle - start) + int(spline.gaps[start])
        if stop == ends[1] and curve[stop] > (self.heights[0] + self.heights[-1]) / 2:
            self.days_above = abs(middle - stop)

    @property
    def amplitude(self) -> float:
        return self.top - self.base

    @property
    def shows_base(self) -> bool:
        """Tell whether the curve is level before it rises, and not cut off on the way up."""
        if self._is_hidden(self.trough):
            seen = self.spline.gaps[self.trough + self.direction * np.arange(int(self.foot))]
            return bool((seen <= LONG_GAP_DAYS).sum() >= self._levelling_days())
        rising = self.half - self.foot
        return self.days_below is None or self.days_below - rising >= self._levelling_days()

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
        lowest, doubt = float(self.heights[0]), (self.base - self.heights[0]) / 2
        own = Level(self.base, self.base - doubt, self.base + doubt)
        if self.days_below is None and not self._is_hidden(self.trough):
            return own
        shown = [limb for limb in self._nearest(limbs) if limb.shows_base]
        others = [limb.base for limb in [x for x in shown if not x._lacks_winter] or shown]
        usual = median(others) if others else self.base
        is_deep = self.amplitude >= _USUAL_SHARE * (self.top - usual)
        to_come = self._unsettled(self.days_below, is_deep)
        is_hidden = self._is_hidden(self.trough)
        if self._lacks_winter and not self._is_base_confirmed(self._nearest(limbs)):
            return None
        if is_hidden and not (others or self.shows_base):
            return Level(
                lowest, lowest - _UNSEEN_SHARE / 2 * self.amplitude, self.base, not to_come
            )
        if not to_come and not (is_hidden and others):
            return own
        unseen = lowest - to_come * _UNSEEN_SHARE * self.amplitude / max(len(others), 1)
        low = min([*others, unseen]) if to_come else min(usual, own.low)
        if self.shows_base and is_deep:
            return Level(min(max(usual, lowest), self.base), low, self.base, not to_come)
        return Level(min(usual, self.base), low, self.base, not to_come) if others else None

    def likely_top(self, limbs: Sequence["Limb"]) -> Level | None:
        """Return the top. Where the record cuts it off, the other years stand in, or nothing."""
        highest, doubt = float(self.heights[-1]), self.heights[-1] - self.top
        own = Level(self.top, self.top - doubt, highest)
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
        if gap := gap_around(self.spline.days, self.day(position)):
            first, last = gap[:: self.direction]
            heights = *self.spline.heights[[first, last]], level
            low, high, wanted = (_logit((height - base) / (top - base)) for height in heights)
            if low < wanted < high:
                along = (wanted - low) / (high - low) * abs(last - first)
                return self.direction * (first - self.trough) + along
        return position

    def interval(self, share: float, base: Level, top: Level, doubt: float) -> list[int]:
        """Return days that the date may have, given the noise and the ranges of base and top.

        `doubt` is a further error of the curve, in its own unit.
        """
        day = self.day(self.crossing(share, base.value, top.value))
        error = self.spline.errors[day]
        margin = math.hypot(_ERRORS * error, _LEAST_DOUBT * self.amplitude) + doubt
        days = [day - 1, day + 1]
        for lower, upper, shift in ((base.low, top.low, -margin), (base.high, top.high, margin)):
            position = self.crossing(share, lower, upper, shift)
            level = lower + share * (upper - lower) + shift
            # Beyond the end of the record, the curve may go on at half its pace.
            pace = 0.2 * self.amplitude / max(self.half - self.foot, 1)
            if level < self.heights[0] and not base.is_final:
                position -= (self.heights[0] - level) / pace
            elif level > self.heights[-1] and not top.is_final:
                position += (level - self.heights[-1]) / pace
            days.append(self.day(position))
        return days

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

    def _levels(self, before: Days) -> tuple[float, float]:
        """Return the base and the top, from the days that were seen. `before` lead to halfway up.

        The base is the median of the lower half, from the trough on. A trough just before the
        rise, such as autumn's red dip, is too brief for that, and earlier days are added.
        """
        curve, gaps, sign = self.spline.heights, self.spline.gaps, self.direction
        lowest, highest = self.heights[[0, -1]].tolist()
        middle = (lowest + highest) / 2
        low = before[(gaps[before] <= LONG_GAP_DAYS) | (before == self.trough)]
        low = low[-max(_LEAST_DORMANT_DAYS, int((sign * low >= sign * self.trough).sum())) :]
        low = low[((gaps[low] == 0) & (curve[low] < middle)) | (low == self.trough)]
        high = np.arange(self.day(self._passing(middle, middle)), self.peak + sign, sign)
        high = high[((gaps[high] == 0) & (curve[high] >= middle)) | (high == self.peak)]
        base = min(quantile(curve[low], 0.5), lowest + _HIGHEST_BASE * (highest - lowest))
        return base, quantile(curve[high], _TOP_QUANTILE)

    def _passing(self, level: float, aim: float) -> float:
        """Return where the curve last passes `level`, before it first reaches `aim`."""
        heights, highest = self.heights, self.heights.item(-1)
        level, reached = min(level, highest), (heights >= min(aim, highest)).argmax()
        (below,) = (heights[:reached] < level).nonzero()
        if not len(below):
            return 0.0
        last = int(below[-1])
        low, high = heights[last : last + 2].tolist()
        return float(last + (level - low) / (high - low))

    @cached_property
    def _lacks_winter(self) -> bool:
        """Tell that the trough lies near months without values, and no snow shows dormancy."""
        near = slice(max(self.trough - _WINTER_DAYS, 0), self.trough + _WINTER_DAYS)
        is_long = self.spline.gaps[near].max() > _WINTER_GAP_DAYS
        return bool(is_long and not self.spline.is_snow[near][self.spline.gaps[near] > 0].any())

    def _is_base_confirmed(self, others: Sequence["Limb"]) -> bool:
        """Tell whether a whole winter shows the base, or both ends of the season level off."""
        shown = [limb for limb in others if limb.shows_base]
        return any(not limb._lacks_winter for limb in shown) or any(
            self.shows_base
            and limb.peak == self.peak
            and abs(limb.base - self.base) < _LEAST_SHELF * self.amplitude
            for limb in shown
        )

    def _levelling_days(self) -> float:
        return max(_LEVELLING * (self.half - self.foot), _LEVELLING_DAYS)

    def _unsettled(self, days_seen: int | None, is_as_usual: bool) -> float:
        """Return the share of the time that a level needs to settle that has not been seen."""
        shortest, longest = _SETTLING_DAYS
        needed = min(max(_SETTLING * (self.half - self.foot), shortest), longest)
        needed = needed if is_as_usual else longest
        return 0 if days_seen is None else max(1 - days_seen / needed, 0)

    def _is_hidden(self, turn: int) -> bool:
        """Tell whether the curve turns beside a long gap, in which it may have gone further."""
        near = self.spline.gaps[max(turn - GAP_DAYS, 0) : turn + GAP_DAYS]
        return bool(near.max() > LONG_GAP_DAYS)

    def _nearest(self, limbs: Sequence["Limb"]) -> list["Limb"]:
        others = (limb for limb in limbs if limb is not self)
        return sorted(others, key=lambda limb: abs(limb.peak - self.peak))[:_NEIGHBOURS]


def _logit(share: float) -> float:
    share = min(max(share, _LOGIT_EDGE), 1 - _LOGIT_EDGE)
    return math.log(share / (1 - share))
