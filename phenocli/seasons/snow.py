"""Snow that lies for months, and would pass for the dormant level of the plants."""

from typing import NamedTuple

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.calendar import YEAR_DAYS
from phenocli.seasons.series import Days, Flags

_STEP_DAYS, _SHELF_DAYS = 6, 14
_STEP_DEVIATIONS = 5.0
_LEAST_STEP = 0.01  # of GCC
_LEVEL_SHARE = 0.25  # of the step; a shelf that changes by more is a slope
_MOST_DEPTH = 1.4  # of the step; senescence and green-up go on where snow does not
_MOST_SHARE, _MOST_SURE_SHARE = 1.0, 2.5  # of the season above the shelf


class _Step(NamedTuple):
    shelf: float
    size: float
    share: float  # its size against that of the season above the shelf


def find_lying_snow(days: Days, steady: Floats, noise: Floats) -> Flags:
    """Flag what lies level between a step down from a shelf and a step up to one.

    An end of the record may stand in for one step. The shelves must be well below the green of
    summer, which tells snow from a harvest. `steady` is the series without its spikes.
    """
    falls = _steps_down(days, steady, noise)
    backwards = _steps_down(-days[::-1], steady[::-1], noise[::-1])
    melts = [(len(days) - 1 - row, step) for row, step in backwards]
    is_snow = np.zeros(len(days), bool)
    at_ends = []
    for sign, steps, opposite in ((1, falls, melts), (-1, melts, falls)):
        for first, step in steps:
            is_low = steady[first::sign] < step.shelf - step.size / 2
            last = first + sign * (int(np.append(is_low, False).argmin()) - 1)
            rows = slice(min(first, last), max(first, last) + 1)
            depth = step.shelf - np.median(steady[rows])
            if abs(days[last] - days[first]) < _SHELF_DAYS or depth > _MOST_DEPTH * step.size:
                continue
            if is_low.all():
                at_ends.append((rows, step.share))
            elif any(abs(days[row] - days[last]) <= _STEP_DAYS for row, _ in opposite):
                is_snow[rows] |= step.share <= _MOST_SURE_SHARE
    is_snowy = is_snow.any() or len({rows.start == 0 for rows, _ in at_ends}) > 1
    for rows, share in at_ends:
        is_snow[rows] |= share <= (_MOST_SURE_SHARE if is_snowy else _MOST_SHARE)
    return is_snow


def _steps_down(days: Days, steady: Floats, noise: Floats) -> list[tuple[int, _Step]]:
    """Return the steps, each with its first low row."""
    top, near, far = (
        np.interp(days - _STEP_DAYS - lag, days, steady, left=np.nan)
        for lag in (0, _SHELF_DAYS / 2, _SHELF_DAYS)
    )
    shelf = (top + near + far) / 3
    size = shelf - steady
    is_step = size > np.maximum(_STEP_DEVIATIONS * noise, _LEAST_STEP)
    is_step &= np.abs(far - top) < _LEVEL_SHARE * size + noise
    is_step[1:] &= np.diff(days) <= _STEP_DAYS
    steps = []
    for row in np.flatnonzero(is_step).tolist():
        season = np.quantile(steady[np.abs(days - days[row]) < YEAR_DAYS], 0.97) - shelf[row]
        first = row
        while first and steady[first - 1] < shelf[row] - size[row] / 2:
            first -= 1
        if season > 0:
            steps.append((first, _Step(shelf[row], size[row], size[row] / season)))
    return steps
