"""One table's rows, in metric units and sorted by station."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.weather.converting import convert
from phenocli.weather.gathering import RawTable
from phenocli.weather.stamps import DAY, HOUR
from phenocli.weather.station import PRECIP, TMEAN, VARIABLES
from phenocli.weather.units import UnitSystem, hours_of_rate


@dataclass(frozen=True)
class Records:
    """The rows that one table has for one station."""

    file: str
    station: str
    is_daily: bool
    stamps: NDArray[np.int64]  # seconds; midnight for daily rows
    values: NDArray[np.float64]  # (rows, VARIABLES)
    line_numbers: NDArray[np.int32]


def split_records(table: RawTable, units: UnitSystem | None) -> Iterator[Records]:
    if not table.numbers:
        return
    has_values = ~np.logical_and.reduce([np.isnan(values) for values in table.numbers.values()])
    undated = np.isnan(table.stamps)
    if (lost := undated & has_values).any():
        raise InputError(f"{table.place(int(lost.argmax()))}: there is no date. Fill it in.")
    metric = convert(table, units)
    dated = np.flatnonzero(~undated)
    order = dated[np.argsort(table.station_of[dated], kind="stable")]
    for rows in np.split(order, np.flatnonzero(np.diff(table.station_of[order])) + 1):
        if len(rows) and (records := _of_one_station(table, metric, rows)):
            yield records


def _of_one_station(
    table: RawTable, metric: dict[str, NDArray[np.float64]], rows: NDArray[np.intp]
) -> Records | None:
    stamps = table.stamps[rows].astype(np.int64)
    steps = np.diff(np.sort(table.stamps[rows]))
    steps = steps[steps > 0]
    if len(steps) > 1 and steps.min() >= 28 * DAY:
        raise InputError(f"{table.file} has a row a month or fewer. Daily weather is needed.")
    step = float(np.median(steps)) if len(steps) else DAY
    is_daily = step > DAY * 0.75
    values = np.full((len(rows), len(VARIABLES)), np.nan)
    for index, variable in enumerate(VARIABLES):
        if variable in metric:
            values[:, index] = metric[variable][rows]
    if "spot" in metric and "tmean" not in metric:
        if not is_daily:
            values[:, TMEAN] = metric["spot"][rows]
        elif "tmin" not in metric:
            return None  # such as Open-Meteo's current conditions
    if "precip" in metric and (hours := hours_of_rate(table.columns["precip"].unit)):
        values[:, PRECIP] *= (DAY if is_daily else step) / (hours * HOUR)
    if table.source.stamp_ends_interval:
        stamps -= DAY // 2 if is_daily else 1
    if is_daily:
        stamps -= stamps % DAY
    station = table.station_names[table.station_of[rows[0]]]
    return Records(table.file, station, is_daily, stamps, values, table.line_numbers[rows])
