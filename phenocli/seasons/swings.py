"""Which rises and falls of a greenness curve are seasons."""

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.series import Flags, turning_points
from phenocli.seasons.smoothing import Spline

LEAST_AMPLITUDE = 0.008  # of GCC; evergreens have 0.02 or more
_NOISE_DEVIATIONS = 7
_LEAST_SHARE = 0.3  # of the range of the years around
_POOR_SHARE, _ALONE_DAYS = 0.15, 150  # the same, for the only season of a poor year
_LEAST_DEPTH = 0.5  # a trough goes this far from its lower peak towards the dormant level
_LEAST_SEASON_DAYS = 20
_YEAR = 365


def least_amplitude(spline: Spline) -> float:
    """Return the swing that noise alone does not reach."""
    samples = spline.days[np.linspace(0, len(spline.days) - 1, 11).astype(int)[1:-1]]
    noise = float(np.median([spline.deviation_on(day) for day in samples]))
    return max(LEAST_AMPLITUDE, _NOISE_DEVIATIONS * noise)


def seasonal_turns(curve: Floats, least: float) -> list[int]:
    """Return the days of the troughs and peaks of seasons, which alternate."""
    turns = turning_points(curve, least)
    ranges = {day: range_around(curve, day) for day in turns}
    while len(turns) > 1:
        sizes = np.abs(np.diff(curve[turns]))
        minor = (int(i) for i in np.argsort(sizes) if _is_minor(curve, turns, int(i), ranges))
        if (index := next(minor, None)) is None:
            return turns
        if index == 0:
            del turns[0]
        elif index == len(turns) - 2:
            del turns[-1]
        else:
            _merge(curve, turns, index)
    return []


def range_around(curve: Floats, day: int) -> tuple[float, float]:
    """Return the dormant and the full level within a year of `day`."""
    low, high = np.quantile(curve[max(day - _YEAR, 0) : day + _YEAR], (0.15, 0.97))
    return float(low), float(high)


def _is_minor(
    curve: Floats, turns: list[int], index: int, ranges: dict[int, tuple[float, float]]
) -> bool:
    """Judge the swing from one turn to the next."""
    trough, peak = sorted(turns[index : index + 2], key=lambda day: curve[day])
    low, high = ranges[peak]
    size = curve[peak] - curve[trough]
    is_best = curve[peak] >= curve[max(peak - _ALONE_DAYS, 0) : peak + _ALONE_DAYS].max()
    if min(size, curve[peak] - low) < (_POOR_SHARE if is_best else _LEAST_SHARE) * (high - low):
        return True
    if size < _LEAST_DEPTH * (curve[peak] - low):
        return True  # the fading of summer, or a dry spell
    is_high = curve > curve[peak] - size / 2
    return _is_brief(is_high, peak) or _is_brief(~is_high, trough)


def _is_brief(holds: Flags, day: int) -> bool:
    others = np.flatnonzero(~holds)
    after = int(np.searchsorted(others, day))
    return 0 < after < len(others) and others[after] - others[after - 1] < _LEAST_SEASON_DAYS


def _merge(curve: Floats, turns: list[int], index: int) -> None:
    """Drop a peak and a trough, but keep the more extreme of each and its neighbour in kind."""
    before, first, second, after = turns[index - 1 : index + 3]
    sign = np.sign(curve[first] - curve[second])
    if sign * curve[first] > sign * curve[after]:
        turns[index : index + 3] = [first]
    elif sign * curve[second] < sign * curve[before]:
        turns[index - 1 : index + 2] = [second]
    else:
        del turns[index : index + 2]
