"""Joining a station's rows from several tables into one row per calendar day."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.numeric import Floats
from phenocli.weather.records import Records
from phenocli.weather.stamps import DAY, HOUR
from phenocli.weather.station import TMAX, TMEAN, TMIN, VARIABLES, Station
from phenocli.weather.subdaily import reduce_to_days

Stamps = NDArray[np.int64]

_ROUNDING = (0.051, 0.051, 0.051, 0.051, 0.51)  # of a value that was saved with fewer decimals


def day_span(parts: Sequence[Records]) -> range:
    first_day = min(int(part.stamps.min()) for part in parts) // DAY
    last_day = max(int(part.stamps.max()) for part in parts) // DAY
    return range(first_day, last_day + 1)


def join_records(name: str, parts: Sequence[Records]) -> Station:
    span = day_span(parts)
    table = np.full((len(span), len(VARIABLES)), np.nan)
    # Daily rows come last and win, since a logger's own extremes are the true ones.
    for is_daily in (False, True):
        if alike := [part for part in parts if part.is_daily == is_daily]:
            stamps, values = _without_repeats(alike)
            days, values = (stamps // DAY, values) if is_daily else reduce_to_days(stamps, values)
            rows = days - span.start
            table[rows] = np.where(np.isnan(values), table[rows], values)
    no_mean = np.isnan(table[:, TMEAN])
    table[no_mean, TMEAN] = (table[no_mean, TMIN] + table[no_mean, TMAX]) / 2
    return Station(name, span.start, table)


def _without_repeats(parts: Sequence[Records]) -> tuple[Stamps, Floats]:
    """Sort the rows, and merge those of one moment. They may add to each other, but not differ."""
    stamps = np.concatenate([part.stamps for part in parts])
    order = np.argsort(stamps, kind="stable")
    stamps, values = stamps[order], np.concatenate([part.values for part in parts])[order]
    starts = np.flatnonzero(np.diff(stamps, prepend=0))
    if len(starts) == len(stamps):
        return stamps, values
    lowest, highest = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    differs = highest - lowest > _ROUNDING
    moments = stamps[starts]
    if differs.any() and (parts[0].is_daily or not _is_clock_change(moments[differs.any(axis=1)])):
        group, variable = np.argwhere(differs)[0]
        rows = np.flatnonzero(stamps == moments[group])
        rivals = values[rows, variable]
        pair = order[np.sort(rows[[np.nanargmin(rivals), np.nanargmax(rivals)]])]
        raise _conflict(parts, pair.tolist(), int(variable))
    return moments, (lowest + highest) / 2


def _is_clock_change(moments: Stamps) -> bool:
    """Tell whether repeats are confined to the night hour that ends summer time each year."""
    apart = np.diff(moments)
    nights = np.split(moments, np.flatnonzero(apart > 300 * DAY) + 1)
    return all(np.ptp(night) <= HOUR and (night[-1] + HOUR) % DAY <= 5 * HOUR for night in nights)


def _conflict(parts: Sequence[Records], pair: Sequence[int], variable: int) -> InputError:
    starts = np.cumsum([0, *(len(part.stamps) for part in parts)])
    claims = []
    for joined_row in pair:
        index = int(np.searchsorted(starts, joined_row, "right")) - 1
        part, row = parts[index], joined_row - starts[index]
        claims.append(
            f"{part.values[row, variable]:g} ({part.file}, line {part.line_numbers[row]})"
        )
    moment = datetime.min + timedelta(seconds=int(part.stamps[row]) - DAY)
    return InputError(
        f"{VARIABLES[variable]} of {moment.date() if part.is_daily else moment} is both "
        f"{' and '.join(claims)}. Remove one, or tell stations apart with a site column."
    )
