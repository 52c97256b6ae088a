"""Green-up and senescence from a daily greenness series."""

from dataclasses import replace

import numpy as np

from phenocli.seasons.cleaning import find_outliers
from phenocli.seasons.numbering import Season, Transition, dates_table, edge_reasons
from phenocli.seasons.series import BREAK_DAYS, Curve, Greenness, Reason, gap_around, stretches
from phenocli.seasons.smoothing import Spline
from phenocli.seasons.swings import least_amplitude, range_around, seasonal_turns
from phenocli.seasons.transitions import Rise

PHASES = ("greenup", "senescence")
_LEAST_VALUES = 6
# Snowmelt and the fading of summer stay below this, and a short record cannot tell them otherwise.
_SURE_AMPLITUDE = 0.04
_SHORT_RISE_DAYS, _SHORT_FALL_DAYS = 150, 240
_LEAST_EDGE_SHARE = 0.6  # of the usual amplitude, for a rise or fall at an end of the record


def greenness_curve(series: Greenness, *, threshold_percent: float = 25) -> Curve:
    """Smooth a series, and date where each season passes `threshold_percent` of its amplitude."""
    known = ~np.isnan(series.values)
    days, values = series.days[known], series.values[known]
    is_outlier = np.zeros(len(days), bool) if series.flagged is None else series.flagged[known]
    smooth = np.full(np.ptp(days) + 1 if len(days) else 0, np.nan)
    seasons: list[Season] = []
    usable = np.flatnonzero(~is_outlier)
    for piece in stretches(days[usable], BREAK_DAYS):
        rows = usable[piece]
        if len(rows) < _LEAST_VALUES:
            continue
        is_outlier[rows] = find_outliers(days[rows], values[rows])
        rows = rows[~is_outlier[rows]]
        if len(rows) < _LEAST_VALUES:
            continue
        origin = int(days[rows[0]])
        spline = Spline(days[rows] - origin, values[rows])
        smooth[origin - days[0] :][: len(spline.curve)] = spline.curve
        reasons = edge_reasons(piece, len(usable))
        seasons += _seasons(spline, origin, threshold_percent / 100, reasons)
    if_none = Reason.TOO_FEW if np.isnan(smooth).all() else Reason.NO_SEASON
    dates = dates_table(series.site, seasons, PHASES, days if len(days) else series.days, if_none)
    return Curve(series.site, series.name, days, values, is_outlier, smooth, dates)


def _seasons(
    spline: Spline, origin: int, share: float, reasons: tuple[Reason, Reason]
) -> list[Season]:
    curve, least = spline.curve, least_amplitude(spline)
    turns = seasonal_turns(curve, least)
    is_only_a_rise = len(turns) == 2 and curve[turns[0]] < curve[turns[1]]
    if len(curve) < (_SHORT_RISE_DAYS if is_only_a_rise else _SHORT_FALL_DAYS):
        least = max(least, _SURE_AMPLITUDE)
    seasons = []
    for index, peak in enumerate(turns):
        if curve[peak] < curve[turns[index - 1 if index else 1]]:
            continue
        rise, fall = (_limb(spline, turns, index, step) for step in (1, -1))
        limbs = [limb for limb in (rise, fall) if limb]
        if max(limb.amplitude for limb in limbs) < least or not all(x.is_seasonal for x in limbs):
            continue
        if all(limb.is_step and limb.amplitude < _SURE_AMPLITUDE for limb in limbs):
            continue
        green = np.concatenate([limb.path[limb.green] for limb in limbs])
        if rise and fall:
            rise, fall = _completed(rise, fall, share), _completed(fall, rise, share)
        floor = min(limb.floor for limb in limbs)
        events = (
            _event(rise, floor, origin, share, reasons) or Transition(origin, reason=reasons[0]),
            _event(fall, floor, origin, share, reasons[::-1])
            or Transition(origin + len(curve) - 1, reason=reasons[1]),
        )
        seasons.append(Season(origin + int(green.min()), origin + int(green.max()), events))
    return seasons


def _limb(spline: Spline, turns: list[int], index: int, step: int) -> Rise | None:
    """Return the way up to the peak `turns[index]`, forwards in time or, for step -1, backwards."""
    if not 0 <= index - step < len(turns):
        return None
    first, last = (
        0 if at < 0 else len(spline.curve) - 1 if at >= len(turns) else turns[at]
        for at in (index - 2 * step, index + step)
    )
    path = np.arange(first, last + step, step)
    return Rise(spline, path, abs(turns[index - step] - first), abs(turns[index] - first))


def _completed(limb: Rise, other: Rise, share: float) -> Rise:
    """Lend its other side's base to a limb that comes down to that, but is cut off there."""
    reaches = limb.heights[limb.trough] <= other.base + min(share / 2, 0.1) * other.amplitude
    is_cut_off = limb.path[0] in (0, len(limb.spline.curve) - 1) and not limb.shows_base
    if is_cut_off and reaches and other.shows_base and other.base < limb.top - limb.amplitude / 2:
        return replace(limb, borrowed_base=other.base)
    return limb


def _event(
    rise: Rise | None, floor: float, origin: int, share: float, reasons: tuple[Reason, Reason]
) -> Transition | None:
    """Date a rise, unless the record cuts off its base (`reasons[0]`) or its top (`reasons[1]`)."""
    if rise is None:
        return None
    curve, day = rise.spline.curve, rise.day(rise.crossing(share))
    low, high = range_around(curve, day)
    ends = (0, len(curve) - 1)
    if rise.path[0] in ends:
        is_deep = rise.amplitude >= _LEAST_EDGE_SHARE * (rise.top - min(low, floor))
        if not (rise.shows_base and is_deep):
            return Transition(origin + day, reason=reasons[0])
    if rise.path[-1] in ends and rise.green[-1] == len(rise.path) - 1:
        is_high = rise.amplitude >= _LEAST_EDGE_SHARE * (high - rise.base)
        if not (rise.shows_top and is_high):
            return Transition(origin + day, reason=reasons[1])
    earliest, latest = rise.interval(share)
    reason = Reason.IN_GAP if gap_around(rise.spline.days, day) else None
    return Transition(origin + day, (origin + earliest, origin + latest), reason)
