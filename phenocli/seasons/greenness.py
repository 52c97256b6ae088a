"""The seasons of a daily greenness series, and their dates.

Constants marked "tuned" were set by judgement or by trial, and kept for their scores on the tuning
cameras of benchmarks/dates_accuracy.py.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.calendar import DAYS
from phenocli.seasons.numbering import dates_table
from phenocli.seasons.series import (
    GAP_DAYS,
    LONG_GAP_DAYS,
    Break,
    Curve,
    Days,
    Greenness,
    Measures,
    Piece,
    Reason,
    Season,
    Transition,
    main_threshold,
    pieces_of,
    turning_points,
)
from phenocli.seasons.smoothing import (
    Spline,
    find_outliers,
    fit_spline,
    local_noise,
    quantile,
    running_median,
)
from phenocli.seasons.steps import LEAST_STEP, Step, find_steps, offsets, step_at
from phenocli.seasons.transitions import Limb

_GREEN_INDEX = re.compile(r"gcc|green|ndvi|evi|exg|gei|grvi|vari")
_LEAST_VALUES = 6
_LEAST_AMPLITUDE = 0.023  # of the values' size, so 0.008 GCC; evergreens have 0.02 or more
_NOISE_DEVIATIONS = 3  # tuned
# Snowmelt and the fading of summer stay below 0.04 GCC, and only a whole year tells them apart.
_SURE_AMPLITUDE = 5  # times the least amplitude
# A peak or trough must last half this long: tuned for greenness, while autumn's red is brief.
_GREEN_FILTER_DAYS, _OTHER_FILTER_DAYS = 47, 21
_LEAST_SHARE = 0.3  # tuned; of the range of the years around
_POOR_SHARE, _ALONE_DAYS = 0.15, 150  # the same, for the only season of a poor year
_LEAST_DEPTH = 0.6  # tuned; a trough goes this far from its lower peak to the dormant level
_FLUSH_SHARE = 0.7  # tuned; a rise this high counts, though blossom or frost soon undoes it
_DRIFT_DAYS = 90  # a record's only change, if it takes longer to get halfway, is an ageing camera
_STEP_SHARE = 0.6  # of the amplitude; a sudden step this large is all that there is to date
_CLEAR_DAYS = 18  # tuned; a provisional date waits until its interval lies this near to it
_WAITING_DAYS = 100  # tuned; but no longer than this
_CALM_SHARE = 0.15  # of the range; a known step is measured where the curve changes by less


def phases_of(index: str) -> tuple[str, str]:
    """Name the rise and the fall of a column such as `gcc_90` or `rcc_90`."""
    if _GREEN_INDEX.search(index):
        return "greenup", "senescence"
    name = re.sub(r"_(\d\d|mean)$", "", index)
    return f"{name}_rise", f"{name}_fall"


def greenness_curve(series: Greenness, *, thresholds: Sequence[float] = (25,)) -> Curve:
    """Smooth a series, and date where each season passes `thresholds` percent of its amplitude."""
    known = ~np.isnan(series.values)
    days, values = series.days[known], series.values[known]
    is_flagged = np.zeros(len(days), bool) if series.flagged is None else series.flagged[known]
    is_outlier = is_flagged.copy()
    smooth = np.full(np.ptp(days) + 1 if len(days) else 0, np.nan)
    least = max(_LEAST_AMPLITUDE * quantile(np.abs(values), 0.5) if len(days) else 0, 1e-12)
    known_steps, cuts = _level_breaks(days[~is_outlier], values[~is_outlier], series.breaks)
    levelled = values - offsets(days, known_steps)
    seasons: list[Season] = []
    width = _GREEN_FILTER_DAYS if _GREEN_INDEX.search(series.name) else _OTHER_FILTER_DAYS
    for piece in pieces_of(days, cuts):  # days under snow do not part the record
        rows = np.arange(len(days))[piece.rows][~is_outlier[piece.rows]]
        if len(rows) >= _LEAST_VALUES:
            is_outlier[rows] = find_outliers(days[rows], levelled[rows])
            rows = rows[~is_outlier[rows]]
        if len(rows) < _LEAST_VALUES:
            continue
        origin, last = int(days[rows[0]]), int(days[rows[-1]])
        noise = local_noise(days[rows], levelled[rows])
        steps = find_steps(days[rows], levelled[rows], noise, least)
        steady = levelled[rows] - offsets(days[rows], steps)
        snow_days = days[piece.rows][is_flagged[piece.rows]] - origin
        spline = fit_spline(days[rows] - origin, steady, noise, snow_days)
        added = offsets(np.arange(origin, last + 1), [*steps, *known_steps])
        smooth[origin - days[0] : last + 1 - days[0]] = spline.heights + added
        steps = sorted(steps + [step for step in known_steps if origin < step.day <= last])
        steps = [step._replace(day=step.day - origin) for step in steps]
        seasons += _Stretch(spline, origin, piece, steps, added, least, width).seasons(thresholds)
    if_none: str = Reason.TOO_FEW if np.isnan(smooth).all() else Reason.NO_SEASON
    if_none = next((one.reason for one in series.breaks if not one.keeps_view), if_none)
    phases = [(phase, percent) for phase in phases_of(series.name) for percent in thresholds]
    seasons, dates = dates_table(series, seasons, phases, days, if_none)
    return Curve(series, series.name, days, values, is_outlier, smooth, dates, seasons)


def _level_breaks(
    days: Days, values: Floats, breaks: Sequence[Break]
) -> tuple[list[Step], list[Break]]:
    """Measure the changes of colour that can be levelled. The record is cut at the other breaks."""
    steps: list[Step] = []
    cuts = []
    for one in breaks:
        step = None
        if one.keeps_view and len(days) >= _LEAST_VALUES:
            calm = _CALM_SHARE * (quantile(values, 0.95) - quantile(values, 0.05))
            step = step_at(days, values - offsets(days, steps), one.day, calm)
        if step:
            steps.append(step)
        else:
            cuts.append(one)
    return steps, cuts


@dataclass(frozen=True)
class _Stretch:
    """An unbroken part of a record. Days count from `origin`."""

    spline: Spline
    origin: int
    piece: Piece
    steps: Sequence[Step]
    offsets: Floats  # what levelling took from each day
    least: float  # the least amplitude of a season
    filter_days: int

    def seasons(self, thresholds: Sequence[float]) -> Iterator[Season]:
        pairs = list(self._limbs())
        limbs = [limb for pair in pairs for limb in pair if limb]
        last, main = len(self.spline.heights) - 1, thresholds.index(main_threshold(thresholds))
        bounds = main, main + len(thresholds)
        for rise, fall in pairs:
            transitions = [
                self._transition(limb, limbs, percent / 100)
                if limb
                else Transition(self.origin + end, reason=reason)
                for limb, end, reason in (
                    (rise, 0, self.piece.before),
                    (fall, last, self.piece.after),
                )
                for percent in thresholds
            ]
            start, end = (x.day(x.half) if x else edge for x, edge in ((rise, 0), (fall, last)))
            measures = self._measures(rise, fall, [transitions[index] for index in bounds])
            yield Season(self.origin + start, self.origin + end, transitions, measures, bounds)

    def _limbs(self) -> Iterator[tuple[Limb | None, Limb | None]]:
        """Yield the rise and the fall of each season. An end of the record may cut one off."""
        coarse = running_median(self.spline.heights, self.filter_days)
        least = max(self.least, _NOISE_DEVIATIONS * self.spline.noise)
        if self.spline.lacks_winter:
            least = max(least, _SURE_AMPLITUDE * self.least)
        turns = _seasonal_turns(coarse, least)
        bounds = [0, 0, *turns, len(coarse) - 1, len(coarse) - 1]

        def limb(index: int, sign: int) -> Limb | None:
            if not 0 <= index - sign < len(turns):
                return None
            start, trough, peak, stop = (bounds[index + 2 + sign * n] for n in (-2, -1, 0, 1))
            path = np.arange(trough, peak + sign, sign)
            low, swing = coarse[trough], coarse[peak] - coarse[trough]
            is_up = coarse[path] >= low + swing / 2
            is_up |= self.spline.heights[path] >= low + _FLUSH_SHARE * swing
            half = int(path[is_up.argmax()])
            found = Limb(self.spline, start, half, stop, self.steps)
            is_drift = len(turns) == 2 and found.half - found.foot > _DRIFT_DAYS
            return None if is_drift or found.amplitude <= 0 else found

        for index, peak in enumerate(turns):
            is_peak = coarse[peak] > coarse[turns[index - 1 if index else 1]]
            if is_peak and any(pair := (limb(index, 1), limb(index, -1))):
                yield pair

    def _transition(self, limb: Limb, limbs: Sequence[Limb], share: float) -> Transition:
        """Date a limb, unless the record cuts off too much of it or it is a mere step."""
        below, above = (self.piece.before, self.piece.after)[:: limb.direction]
        below = below if limb.is_outermost else Reason.IN_GAP
        base, top = limb.likely_base(limbs), limb.likely_top(limbs)
        middle = self.origin + limb.day(limb.half)
        if not base or not top:
            return Transition(middle, reason=below if top else above)
        amplitude = top.value - base.value
        if limb.heights[0] > base.value + share * amplitude:
            return Transition(middle, reason=Reason.IN_GAP if base.is_final else below)
        if limb.heights[-1] < base.value + max(share, 0.5) * amplitude:
            return Transition(middle, reason=Reason.IN_GAP if top.is_final else above)
        day = limb.day(limb.crossing(share, base.value, top.value))
        reason, doubt = self._doubt_from_steps(limb, limbs, share, day, base.value)
        if math.isinf(doubt):
            return Transition(middle, reason=reason)
        days = limb.bounds(day, share, base, top, doubt)
        if (other := limb.second_stage(share, top.value)) is not None:
            days.append(other)
            is_wide = max(days) - min(days) > 3 * GAP_DAYS
            reason = reason or (Reason.TWO_STAGES if is_wide else None)
        first, last = min(days), max(days)
        is_last = limb.days_above is not None if limb.direction > 0 else limb.is_outermost
        is_latest = is_last and self.piece.after == Reason.UNDER_WAY
        is_unclear = is_latest and max(day - first, last - day) > _CLEAR_DAYS
        if is_unclear and len(self.spline.heights) - day < _WAITING_DAYS:
            return Transition(self.origin + day, reason=Reason.UNDER_WAY)
        first, last = self._with_gaps(day, first, last)
        reason = Reason.IN_GAP if self.spline.gap_around(day) else reason
        is_open = not (top if limb.direction > 0 else base).is_final
        is_provisional = is_latest and (is_open or is_unclear)
        interval = self.origin + first, self.origin + last
        levels = base.value + self.offsets[day], top.value + self.offsets[day]
        return Transition(self.origin + day, interval, reason, is_provisional, levels)

    def _doubt_from_steps(
        self, limb: Limb, limbs: Sequence[Limb], share: float, day: int, base: float
    ) -> tuple[Reason | None, float]:
        """Return how far steps may have shifted a limb's level: infinitely if one is the limb."""
        # A step that a gap or the season hides still shows in the dormant level of the other end.
        ends = (x for x in limbs if x is not limb and x.peak == limb.peak and x.shows_base)
        shifts = (abs(other.base - base) for other in ends)
        reason, doubt = None, sum(shift / 2 for shift in shifts if shift > LEAST_STEP * self.least)
        for step in self.steps:
            if not min(limb.trough, limb.peak) < step.day <= max(limb.trough, limb.peak):
                continue
            if step.is_levelled:
                reason, doubt = reason or Reason.LEVELLED, doubt + self.spline.noise
            elif limb.direction * step.size > _STEP_SHARE * limb.amplitude:
                # A harvest can end a season overnight, and a warm week start one when it is due.
                is_harvest = limb.direction < 0 and limb.amplitude > _SURE_AMPLITUDE * self.least
                if not limb.is_due(limbs):
                    if not is_harvest:
                        return Reason.STEP, math.inf
                    reason = Reason.STEP  # or something has come before the lens
            elif step.may_last:
                is_above = limb.direction * (step.day - day) > 0
                reason = Reason.STEP
                doubt += abs(step.size) * (share if is_above else 1 - share)
        return reason, doubt

    def _with_gaps(self, day: int, first: int, last: int) -> tuple[int, int]:
        """Widen an interval to the gap that holds its date, and to long ones that it reaches."""
        if own := self.spline.gap_around(day):
            first, last = min(first, own[0]), max(last, own[1])
        for end in first, last:
            if (gap := self.spline.gap_around(end)) and gap[1] - gap[0] > LONG_GAP_DAYS:
                first, last = min(first, gap[0]), max(last, gap[1])
        return first, last

    def _measures(
        self, rise: Limb | None, fall: Limb | None, ends: Sequence[Transition]
    ) -> Measures | None:
        """Measure a season between its dates, as far as they are known."""
        limbs = [x for x, end in zip((rise, fall), ends, strict=True) if x and end.levels]
        if not limbs or (rise and not rise.shows_top):
            return None
        peak = limbs[0].peak
        base, top = map(fmean, zip(*(end.levels for end in ends if end.levels), strict=True))
        rates = {}
        for limb in limbs:
            slopes = np.diff(limb.heights)
            rates[limb.direction] = slopes.max(), self.origin + limb.day(int(slopes.argmax()))
        integral = None
        if len(limbs) == 2:
            start, end = (transition.day - self.origin for transition in ends)
            integral = (self.spline.heights[start:end] - (limbs[0].base + limbs[1].base) / 2).sum()
        return Measures(base, top, self.origin + peak, integral, rates.get(1), rates.get(-1))


def _seasonal_turns(curve: Floats, least: float) -> list[int]:
    """Return the days of the troughs and peaks of seasons, which alternate.

    Swings are taken out, the smallest first, until none is minor against the years around it.
    """
    turns = turning_points(curve, least)
    ranges: dict[int, tuple[float, float, bool]] = {}

    def is_minor(pair: tuple[int, int]) -> bool:
        trough, peak = sorted(pair, key=curve.__getitem__)
        if peak not in ranges:
            around = curve[max(peak - DAYS, 0) : peak + DAYS]
            best = curve[max(peak - _ALONE_DAYS, 0) : peak + _ALONE_DAYS].max()
            ranges[peak] = quantile(around, 0.15), quantile(around, 0.97), curve[peak] >= best
        low, high, is_alone = ranges[peak]
        size, height = curve[peak] - curve[trough], curve[peak] - low
        is_small = min(size, height) < (_POOR_SHARE if is_alone else _LEAST_SHARE) * (high - low)
        # A shallow trough is a dry spell in summer, and a peak of no height the end of some snow.
        return bool(is_small or size < _LEAST_DEPTH * height or height < least)

    while minor := [pair for pair in pairwise(turns) if is_minor(pair)]:
        first, second = min(minor, key=lambda pair: abs(curve[pair[0]] - curve[pair[1]]))
        index = turns.index(first)
        if index in (0, len(turns) - 2):
            turns.remove(second if index else first)
            continue
        # Of each of the two and its neighbour in kind, the more extreme stays.
        before, after = turns[index - 1], turns[index + 2]
        sign = np.sign(curve[first] - curve[second])
        turns[index - 1 : index + 3] = (
            (before, first)
            if sign * curve[first] > sign * curve[after]
            else (second if sign * curve[second] < sign * curve[before] else before, after)
        )
    return turns if len(turns) > 1 else []
