"""The noise of a greenness series, and the days that snow, fog or a fault have spoilt."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phenocli.numeric import Floats
from phenocli.seasons.calendar import YEAR_DAYS
from phenocli.seasons.series import Days, Flags, stretches
from phenocli.seasons.snow import find_lying_snow

LEAST_NOISE = 0.0003  # of GCC; no camera is steadier
_MEDIAN_TO_DEVIATION = 1.4826
_NOISE_SAMPLES = 41
_SPELL_EXCESS = 2.5
_BRIEF_DAYS, _SHORT_DAYS, _LONG_DAYS = 18, 29, 75
_ABRUPT_DAYS, _ABRUPT_SHARE = 4, 0.6  # this much of its depth in one step
_DIP_DEVIATIONS, _SPIKE_DEVIATIONS = 3.5, 5.0  # snow and fog only ever lower greenness
_MEMORY_DAYS = 5
_MOST_CORRELATION = 0.7


def local_noise(days: Days, values: Floats) -> Floats:
    """Return the deviation of each value from one day to the next. Summers are the noisier."""
    bumps = np.abs(_bumps(days, values, 1))
    overall = max(float(np.median(bumps)) * _MEDIAN_TO_DEVIATION, LEAST_NOISE)
    nearby = _running(np.median, np.pad(bumps, 1, "edge"), _NOISE_SAMPLES, "reflect")
    return np.asarray(np.sqrt(0.75 * (nearby * _MEDIAN_TO_DEVIATION) ** 2 + 0.25 * overall**2))


def persistence(days: Days, values: Floats) -> float:
    """Return how many times the variance of a long mean exceeds what `local_noise` implies.

    Weather lasts for days, and so do the errors that it causes. They are taken to be AR(1).
    """
    lag = round(_MEMORY_DAYS / float(np.median(np.diff(days))))
    if lag < 2 or len(days) < 8 * lag:
        return 1.0
    near, far = (float(np.median(np.abs(_bumps(days, values, step)))) for step in (1, lag))
    share = min(max(near, LEAST_NOISE) / max(far, LEAST_NOISE), 1) ** 2
    correlation = min(2 - (1 + 3 * share) ** 0.5, _MOST_CORRELATION)
    return float(3 * (1 + correlation) / ((1 - correlation) ** 2 * (3 - correlation)))


def find_outliers(days: Days, values: Floats) -> Flags:
    """Flag spikes, and dips that are brief or abrupt. A steady slope is safe."""
    noise = local_noise(days, values)
    is_outlier = _spells(days, values, noise)
    is_outlier |= find_lying_snow(days, _running(np.median, values, 3, "edge"), noise)
    is_outlier &= is_outlier.mean() < 0.6  # then it is no exception
    rest = np.flatnonzero(~is_outlier)
    width = 5 if np.median(np.diff(days)) <= 4 else 3
    excess = (values[rest] - _running(np.median, values[rest], width, "reflect")) / noise[rest]
    # Where values are sparse, the one at the top of a season stands above both its neighbours.
    bend = np.abs(np.diff(values[rest]))
    bend = _running(np.median, np.append(bend, bend[-1:]), 7, "reflect") / noise[rest]
    is_outlier[rest] = (excess < -_DIP_DEVIATIONS - bend) | (excess > _SPIKE_DEVIATIONS + bend)
    return is_outlier


def _spells(days: Days, values: Floats, noise: Floats) -> Flags:
    """Flag dips that no canopy makes: the longer one lasts, the more must speak against it."""
    is_spell = np.zeros(len(days), bool)
    every_day = np.arange(days[0], days[-1] + 1)
    steady = np.interp(every_day, days, _running(np.median, values, 3, "edge"))
    for width in (_SHORT_DAYS, _LONG_DAYS):
        filled = _running(np.min, _running(np.max, steady, width, "edge"), width, "edge")
        depth = filled[days - days[0]] - values
        low = np.flatnonzero(depth > _DIP_DEVIATIONS * noise)
        for run in stretches(low, 1):
            rows = low[run]
            # The depth counts from the top of the noise, so that one low value proves little.
            if ((depth / noise)[rows] - _DIP_DEVIATIONS).sum() < _SPELL_EXCESS:
                continue
            around = slice(max(rows[0] - 1, 0), rows[-1] + 2)
            spans = np.diff(days[around])
            steps = np.diff(values[around]) * (spans <= _ABRUPT_DAYS)
            abrupt = _ABRUPT_SHARE * np.quantile(depth[rows], 0.75)
            sides = steps[:3].min() < -abrupt, steps[-3:].max() > abrupt
            is_brief = spans.sum() <= _BRIEF_DAYS and len(spans) > len(rows)  # both sides are seen
            if is_brief or (width == _SHORT_DAYS and any(sides)):
                is_spell[rows] = True
            elif all(sides):
                is_spell[rows] |= _is_below_dormancy(days, values, rows, noise)
    return is_spell


def _is_below_dormancy(days: Days, values: Floats, rows: Days, noise: Floats) -> bool:
    """Tell a winter's snow from the bare soil between two crops."""
    is_near = np.abs(days - days[rows[0]]) < YEAR_DAYS
    is_near[rows] = False
    dormant = np.quantile(values[is_near], 0.25)
    return bool(np.median(values[rows] + 2 * noise[rows]) < dormant)


def _bumps(days: Days, values: Floats, step: int) -> Floats:
    """Return each value's distance from the line through its neighbours, scaled to be its noise.

    Reference: Gasser, Sroka and Jennen-Steinmetz (1986), Biometrika 73.
    """
    before, here, after = slice(None, -2 * step), slice(step, -step), slice(2 * step, None)
    share = (days[after] - days[here]) / (days[after] - days[before])
    line = share * values[before] + (1 - share) * values[after]
    return np.asarray((values[here] - line) / np.sqrt(1 + share**2 + (1 - share) ** 2))


def _running(
    reduce: Callable[..., Floats], values: Floats, width: int, ends: Literal["edge", "reflect"]
) -> Floats:
    return reduce(sliding_window_view(np.pad(values, width // 2, ends), width), axis=1)
