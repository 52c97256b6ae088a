"""Reducing hourly and finer readings to days."""

import numpy as np
from numpy.typing import NDArray

from phenocli.numeric import Floats
from phenocli.weather.stamps import DAY, HOUR
from phenocli.weather.station import PRECIP, TMAX, TMEAN, TMIN, VPD

Stamps = NDArray[np.int64]

LONGEST_PAUSE = 6 * HOUR


def reduce_to_days(stamps: Stamps, values: Floats) -> tuple[Stamps, Floats]:
    """Return the ordinals of the days, and their weather. `stamps` are sorted and distinct.

    A variable is missing on a day on which its readings pause for over six hours. Rain is also
    missing if two readings in a row are, because every lost reading lowers the sum.
    """
    days = np.unique(stamps // DAY)
    daily = np.full((len(days), values.shape[1]), np.nan)
    midrange = (values[:, TMIN] + values[:, TMAX]) / 2
    temperature = np.where(np.isnan(values[:, TMEAN]), midrange, values[:, TMEAN])
    readings = {
        TMEAN: temperature,
        TMIN: np.fmin(values[:, TMIN], temperature),
        TMAX: np.fmax(values[:, TMAX], temperature),
        PRECIP: values[:, PRECIP],
        VPD: values[:, VPD],
    }
    for variable, series in readings.items():
        known = ~np.isnan(series)
        if known.any():
            own_days, reduced = _reduce(variable, stamps[known], series[known])
            daily[np.searchsorted(days, own_days), variable] = reduced
    return days, daily


def _reduce(variable: int, stamps: Stamps, series: Floats) -> tuple[Stamps, Floats]:
    days, starts = np.unique(stamps // DAY, return_index=True)
    ends = np.append(starts[1:], len(stamps)) - 1
    # Each day is taken as a circle, so that a late start and an early end add up to one pause.
    pause_after = np.diff(stamps, append=0)
    pause_after[ends] = stamps[starts] + DAY - stamps[ends]
    longest = np.maximum.reduceat(pause_after, starts)
    is_whole = longest <= LONGEST_PAUSE
    if variable == TMIN:
        reduced = np.minimum.reduceat(series, starts)
    elif variable == TMAX:
        reduced = np.maximum.reduceat(series, starts)
    elif variable == PRECIP:
        reduced = np.add.reduceat(series, starts)
        is_whole &= longest < 2.5 * DAY / (ends - starts + 1)
    else:
        # A reading stands for the time nearest to it, so uneven spacing does not tilt the mean.
        pause_before = np.roll(pause_after, 1)
        pause_before[starts] = pause_after[ends]
        reduced = np.add.reduceat(series * (pause_before + pause_after), starts) / (2 * DAY)
    return days, np.where(is_whole, reduced, np.nan)
