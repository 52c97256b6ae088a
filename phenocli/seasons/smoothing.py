"""The noise of a series, its outliers, and the smooth curve through the rest.

Constants marked "tuned" were set by judgement or by trial, and kept for their scores on the tuning
cameras of benchmarks/dates_accuracy.py.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter

from phenocli.numeric import Floats
from phenocli.seasons.calendar import DAYS
from phenocli.seasons.series import GAP_DAYS, LONG_GAP_DAYS, Days, Flags, gap_around

_MEDIAN_TO_DEVIATION = 1.4826  # for normal errors
_LEAST_NOISE = 0.001  # of the values' size, so 0.0003 GCC; no camera is steadier
_NOISE_VALUES = 41  # enough for a steady median, and few enough to tell summer from winter
_DIP_DEVIATIONS, _SPIKE_DEVIATIONS = 4, 6  # tuned; snow and fog mostly lower greenness
_SPELL_DAYS = 45  # tuned; the filter finds spells of snow of up to a third of this
_CLIFF_SHARE, _CLIFF_DEVIATIONS = 0.35, 8  # of the range, and of the noise, in one step
_CLIFF_DAYS = 90  # a winter between a frost and a sudden spring lasts longer
_BANDWIDTH_DAYS, _LEAST_BANDWIDTH_DAYS = 24, 1.5  # tuned; the first is for noise as large as signal
_WHOLE_YEAR_DAYS = 275  # tuned; of the calendar, that a record must show
_WINTER_GAP_DAYS = 60  # a shorter gap hides no winter, so monthly values show one
_KERNEL_WIDTH = 2.83  # a cubic smoothing spline averages over this many bandwidths: sqrt(8)


@dataclass(frozen=True)
class Spline:
    """A smooth curve with a value for every day. Day 0 is that of the first measurement."""

    days: Days  # of the measurements
    heights: Floats
    errors: Floats  # the standard error of each height, if the noise were white
    noise: float  # the usual deviation of one measurement
    gaps: Days  # the length of the gap that each day lies in, or 0
    seen: Days  # 0 in a long gap without snow, else 1; an end also counts the days of snow beyond

    def gap_around(self, day: int) -> tuple[int, int] | None:
        """Return the measured days on either side of the gap that holds `day`, if one does."""
        is_in_gap = 0 <= day < len(self.gaps) and self.gaps[day]
        return gap_around(self.days, day) if is_in_gap else None

    @cached_property
    def is_unknown(self) -> Flags:
        """Flag the days of long gaps, and an end with a long spell of snow beyond it."""
        return np.maximum(self.gaps, self.seen) > LONG_GAP_DAYS

    @cached_property
    def lacks_winter(self) -> bool:
        """Tell that no year shows some months, which may be the dormant ones."""
        days = np.flatnonzero((self.seen > 0) | (self.gaps <= _WINTER_GAP_DAYS))
        shown = np.count_nonzero(np.bincount(days % DAYS))
        return bool(shown + self.seen[0] + self.seen[-1] < _WHOLE_YEAR_DAYS)


def quantile(values: Floats, share: float) -> float:
    """Return the value of nearest rank. For short arrays it is ten times quicker than NumPy's."""
    rank, ordered = round(share * (len(values) - 1)), values.copy()
    ordered.partition(rank)
    return float(ordered[rank])


def running_median(values: Floats, width: int) -> Floats:
    """Return the median of `width` values round each. The ends are held, so slopes stay whole."""
    return np.asarray(median_filter(values, width, mode="nearest"))


def local_noise(days: Days, values: Floats) -> Floats:
    """Return the deviation of each value from one day to the next. Summers are the noisier.

    It comes from each value's distance from the line through its neighbours.
    Reference: Gasser, Sroka and Jennen-Steinmetz (1986), Biometrika 73.
    """
    share = (days[2:] - days[1:-1]) / (days[2:] - days[:-2])
    line = share * values[:-2] + (1 - share) * values[2:]
    bumps = np.abs(values[1:-1] - line) / np.sqrt(1 + share**2 + (1 - share) ** 2)
    bumps = np.concatenate([bumps[:1], bumps, bumps[-1:]]) * _MEDIAN_TO_DEVIATION
    overall = max(quantile(bumps, 0.5), _LEAST_NOISE * float(np.abs(values).mean()), 1e-12)
    nearby = median_filter(bumps, min(_NOISE_VALUES, len(bumps)), mode="mirror")
    return np.asarray(np.sqrt(0.75 * nearby**2 + 0.25 * overall**2))


def find_outliers(days: Days, values: Floats) -> Flags:
    """Flag spikes, dips and short spells of snow with Hampel's filter.

    A value is judged against the spread of its neighbours, so slopes and the dip that ends one,
    such as autumn's red, are safe. Values over a week apart say too little about each other.
    """
    spacing = quantile(np.diff(days), 0.5)
    if spacing > GAP_DAYS:
        return np.zeros(len(days), bool)
    noise = local_noise(days, values)
    brief = _deviations(values, 5, noise)
    lasting = _deviations(values, max(int(_SPELL_DAYS / spacing) | 1, 5), noise)
    is_outlier = (np.minimum(brief, lasting) < -_DIP_DEVIATIONS) | (brief > _SPIKE_DEVIATIONS)
    return np.asarray(is_outlier | _between_cliffs(days, values, noise))


def _between_cliffs(days: Days, values: Floats, noise: Floats) -> Flags:
    """Flag level values between a sudden drop and as sudden a return, as under a tarpaulin."""
    jumps = np.diff(values)
    least = np.maximum(_CLIFF_SHARE * _range(values), _CLIFF_DEVIATIONS * noise[1:])
    cliffs = np.flatnonzero((np.abs(jumps) > least) & (np.diff(days) <= GAP_DAYS))
    is_between = np.zeros(len(days), bool)
    for down, up in pairwise(cliffs.tolist()):
        rows, depth = slice(down + 1, up + 1), min(-jumps[down], jumps[up])
        is_level = _range(values[rows]) < _CLIFF_SHARE * depth
        is_between[rows] = is_level and days[up] - days[down] <= _CLIFF_DAYS
    return is_between


def _range(values: Floats) -> float:
    return quantile(values, 0.95) - quantile(values, 0.05)


def _deviations(values: Floats, width: int, noise: Floats) -> Floats:
    """Return how many deviations each value lies above the median of `width` values round it."""
    medians = median_filter(values, width, mode="mirror")
    # The spread only matters for the few values that are far off by the noise alone.
    rows = np.flatnonzero(np.abs(values - medians) > _DIP_DEVIATIONS * noise)
    windows = sliding_window_view(np.pad(values, width // 2, "reflect"), width)[rows]
    spread = np.zeros(len(values))
    spread[rows] = np.sort(np.abs(windows - medians[rows, None]))[:, width // 2]
    return np.asarray((values - medians) / np.maximum(spread * _MEDIAN_TO_DEVIATION, noise))


def fit_spline(days: Days, values: Floats, noise: Floats, snow_days: Days) -> Spline:
    """Fit Whittaker's smoother (Eilers 2003, Anal. Chem. 75), the stiffer the noisier the values.

    It runs straight across gaps, where a spline would swing out to peaks that nobody saw.
    """
    steps = np.diff(days)
    usual, spacing = quantile(noise, 0.5), quantile(steps, 0.5)
    signal = max(_range(values), usual)
    bandwidth = max(_BANDWIDTH_DAYS * (usual / signal) ** 0.5, _LEAST_BANDWIDTH_DAYS)
    every_day = np.arange(days[-1] + 1)
    bands = _penalty_bands(len(every_day)) * bandwidth**4 / spacing
    bands[0, days] += 1
    daily = np.bincount(days, values)
    heights = solveh_banded(bands, daily, lower=True, check_finite=False)
    gaps = np.append(np.repeat(np.where(steps > GAP_DAYS, steps, 0), steps), 0)
    gaps[days] = 0
    heights = np.interp(every_day, every_day[gaps == 0], heights[gaps == 0])
    averaged = max(_KERNEL_WIDTH * bandwidth / spacing, 1)
    errors = np.interp(every_day, days, noise) / averaged**0.5
    return Spline(days, heights, errors, usual, gaps, _seen(days, snow_days))


def _seen(days: Days, snow_days: Days) -> Days:
    """Count snow as dormancy that was seen. Days count from the first of `days`."""
    known = np.sort(np.concatenate([days, snow_days]))
    steps = np.diff(known)
    is_seen = np.append(np.repeat(steps <= LONG_GAP_DAYS, steps), True)
    is_seen[known - known[0]] = True
    return np.bincount((np.flatnonzero(is_seen) + known[0]).clip(0, days[-1]))


def _penalty_bands(size: int) -> Floats:
    """Return the lower bands of D'D, where D takes second differences of five or more values."""
    bands = np.repeat([[6.0], [-4.0], [1.0]], size, axis=1)
    bands[0, [0, 1, -2, -1]] = 1, 5, 5, 1
    bands[1, [0, -2]] = -2
    return bands
