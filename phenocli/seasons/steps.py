"""Steps in colour that no plant makes: a new camera or white balance, or snow."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.calendar import DAYS
from phenocli.seasons.series import Days
from phenocli.seasons.smoothing import quantile, running_median

# Set by judgement, and kept for their scores on the tuning cameras of benchmarks/dates_accuracy.py.
_SIDE_DAYS = 12  # the level on each side of a step is the median of this long
_LEAST_DEVIATIONS, LEAST_STEP = 4, 1.5  # times the noise, and the least amplitude of a season
_LEAST_JUMP = 0.6  # of the step, between two successive values
_SUDDEN_DAYS, _SUDDEN_SPREAD = 4, 0.3  # of the step; the values on each side stay this close
_MOST_SLOPE = 1.0  # of the step; how much either side may change within a fortnight
_LONGEST_GAP_DAYS = 45  # a longer one may hide a part of the season
_UNDONE_DAYS = 90  # two opposite steps within this long are a spell, as of flowers or dirt
_DORMANT_SHARE = 0.4  # of a year's days
_LEAST_PAIRS = 40  # dormant days that were also seen a year earlier
_MOST_SCATTER = 0.7  # of the step; between the quartiles of those days' changes
_LASTING = 0.6, 1.6  # the change since last year, as a share of the step


class Step(NamedTuple):
    day: int  # the first at the new level
    size: float
    is_levelled: bool = False
    may_last: bool = False  # the record is too short to tell


def find_steps(days: Days, values: Floats, noise: Floats, least: float) -> list[Step]:
    """Return the steps that last, which are to be levelled, and the other sudden ones.

    A step lasts if the dormant level after it differs from last year's by as much.
    """
    sizes, slopes = _sides(days, values)
    jumps = np.diff(values) * np.sign(sizes) / np.maximum(np.abs(sizes), least)
    is_step = np.abs(sizes) > np.maximum(_LEAST_DEVIATIONS * noise[1:], LEAST_STEP * least)
    is_step &= (jumps > _LEAST_JUMP) & (slopes < _MOST_SLOPE * np.abs(sizes))
    is_step &= np.diff(days) <= _LONGEST_GAP_DAYS
    steps, values = [], values.copy()
    for row in np.flatnonzero(is_step).tolist():
        day, size = int(days[row + 1]), float(sizes[row])
        changes = _changes_since_last_year(days, values, row + 1)
        low, change, high = (quantile(changes, x) if len(changes) else 0 for x in (0.25, 0.5, 0.75))
        if _LASTING[0] < change / size < _LASTING[1] and high - low < _MOST_SCATTER * abs(size):
            steps.append(Step(day, change, is_levelled=True))
            values[row + 1 :] -= change
        elif _is_sudden(days, values, row + 1, size):
            is_opposite = is_step & (np.abs(sizes + size) < abs(size) / 2)
            is_undone = (np.abs(days[1:][is_opposite] - day) < _UNDONE_DAYS).any()
            steps.append(Step(day, size, may_last=not (len(changes) or is_undone)))
    return steps


def step_at(days: Days, values: Floats, day: int, most_slope: float) -> Step | None:
    """Measure a step that is known to have happened, unless a gap or the season hides its size."""
    row = int(np.searchsorted(days, day)) - 1
    if not 0 <= row < len(days) - 1 or days[row + 1] - days[row] > _SIDE_DAYS:
        return None
    sizes, slopes = _sides(days, values)
    is_clear = slopes[row] < most_slope
    return Step(int(days[row + 1]), float(sizes[row]), is_levelled=True) if is_clear else None


def offsets(days: Days, steps: Iterable[Step]) -> Floats:
    """Return what the levelled steps have added to each day."""
    total = np.zeros(len(days))
    for step in steps:
        total[days >= step.day] += step.size * step.is_levelled
    return total


def _sides(days: Days, values: Floats) -> tuple[Floats, Floats]:
    """For each pair of successive values, compare the levels before and after.

    Returns their difference without any trend that both sides share, and the larger of the changes
    on the way to and from them. That is infinite too near an end of the record.
    """
    width = max(int(_SIDE_DAYS / quantile(np.diff(days), 0.5)) | 1, 3)
    levels, rows = running_median(values, width), np.arange(len(values) - 1)
    earlier, before, after, later = (
        levels.take(rows + width * side + width // 2 + 1, mode="clip") for side in (-2, -1, 0, 1)
    )
    coming, going = before - earlier, later - after
    slopes = np.maximum(np.abs(coming), np.abs(going))
    slopes[: width - 1] = slopes[1 - width :] = np.inf
    trend = np.clip(0, np.minimum(coming, going), np.maximum(coming, going))
    return after - before - trend, slopes


def _is_sudden(days: Days, values: Floats, row: int, size: float) -> bool:
    first, last = np.searchsorted(days, [days[row - 1] - _SIDE_DAYS, days[row] + _SIDE_DAYS + 1])
    spread = max(
        quantile(side, 0.9) - quantile(side, 0.1) for side in (values[first:row], values[row:last])
    )
    return bool(days[row] - days[row - 1] <= _SUDDEN_DAYS and spread < _SUDDEN_SPREAD * abs(size))


def _changes_since_last_year(days: Days, values: Floats, row: int) -> Floats:
    """Compare the year from `row` on with the days of the year before on which it was dormant.

    Too few such days give nothing.
    """
    first, last = np.searchsorted(days, [days[row] - DAYS, days[row] + DAYS])
    then, levels = days[first:row] + DAYS, values[first:row]
    after = np.searchsorted(days, then).clip(max=len(days) - 1)
    is_paired = (then <= days[last - 1]) & (days[after] - days[after - 1] <= _LONGEST_GAP_DAYS)
    is_paired &= levels <= quantile(levels, _DORMANT_SHARE)
    if is_paired.sum() * quantile(np.diff(days), 0.5) < _LEAST_PAIRS:
        return np.empty(0)
    return np.asarray(np.interp(then[is_paired], days, values) - levels[is_paired])
