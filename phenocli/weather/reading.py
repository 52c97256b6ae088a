"""Reading weather tables into stations: their times, their numbers and their quality flags."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.numeric import Floats, Indices
from phenocli.tables.cells import name_key
from phenocli.tables.reader import LONG_LIMITS, Source, Table, as_sources, name_of, read_tables
from phenocli.tables.times import YEARS, to_24_hours
from phenocli.weather.formats import ANY_WEATHER, WEATHER_HEADER, WEATHER_ROLES, Layout, identify
from phenocli.weather.station import (
    DAY,
    HOUR,
    PRECIP,
    TEMPERATURES,
    TMEAN,
    VARIABLES,
    Records,
    Station,
    day_span,
    join_records,
)
from phenocli.weather.units import RawColumn, UnitSystem, convert, hours_of_rate

log = logging.getLogger(__name__)

_MAX_STATION_DAYS = 100_000_000
_EPOCH = date(1970, 1, 1).toordinal()
_DATE_PARTS = {"year": YEARS, "month": (1, 12), "day": (1, 31), "doy": (1, 366)}
_CLOCK_AT_END = r"[ T,]+[0-9]{1,2}:[0-9]{2}(:[0-9]{2})? *((?i)[ap]\.?m\.?)? *$"
_CLOCK = re.compile(r"(\d\d?)(?:\.0|:?(\d\d)(?::(\d\d))?)?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)


def read_weather(
    sources: Source | Sequence[Source], units: UnitSystem | None = None
) -> dict[str, Station]:
    """Return daily weather by station name, which is empty if the tables name none.

    `units` applies to columns whose unit neither the table nor its format fixes. Gaps stay NaN.
    """
    files = [(name_of(source), _read_records(source, units)) for source in as_sources(sources)]
    by_station = _group_by_station([part for _, parts in files for part in parts])
    _check_span(by_station)
    stations = {name: join_records(name, parts) for name, parts in by_station.items()}
    if all(np.isnan(station.values[:, TMEAN]).all() for station in stations.values()):
        raise InputError(
            f"No day has a temperature in {', '.join(dict(files))}. It needs a column tmean, or "
            "both tmin and tmax, with a row a day or with readings at most 6 hours apart."
        )
    for file, parts in files:
        if all(np.isnan(part.values[:, TEMPERATURES]).all() for part in parts):
            log.warning("%s has no temperatures in a column named like tmean, tmin or tmax", file)
    return stations


def _check_span(by_station: dict[str, list[Records]]) -> None:
    """Every day from a station's first to its last takes memory, whether it has a row or not."""
    spans = {name: len(day_span(parts)) for name, parts in by_station.items()}
    if sum(spans.values()) > _MAX_STATION_DAYS:
        longest = max(spans, key=spans.__getitem__)
        raise InputError(
            f"The weather spans over {_MAX_STATION_DAYS:,} station-days; {longest!r} in "
            f"{by_station[longest][0].file} has {spans[longest]:,}. Give fewer stations or years."
        )


def _group_by_station(parts: Sequence[Records]) -> dict[str, list[Records]]:
    spellings: dict[str, str] = {}
    groups: dict[str, list[Records]] = {}
    for part in parts:
        name = spellings.setdefault(name_key(part.station), part.station)
        groups.setdefault(name, []).append(part)
    if "" not in groups or len(groups) == 1:
        return groups
    nameless = groups.pop("")[0]
    if len(groups) > 1:
        raise InputError(
            f"{nameless.place(0)}: no station is named, while other "
            f"rows name {len(groups)}. Give every row its station in a site column."
        )
    return {name: list(parts) for name in groups}


def _read_records(source: Source, units: UnitSystem | None) -> list[Records]:
    tables = read_tables(source, WEATHER_HEADER, ANY_WEATHER, LONG_LIMITS)
    records: list[Records] = []
    while tables:  # so that no table is held once its columns are arrays
        records += _split_by_station(tables.pop(0), units)
    return records


def _split_by_station(table: Table, units: UnitSystem | None) -> Iterator[Records]:
    """Yield each station's rows of one table, in metric units."""
    if not len(table):
        return
    layout = identify(table)
    if layout.label_rows:
        table = table.filter(pl.int_range(pl.len()) >= layout.label_rows)
    names = {role: table.columns[header.position] for role, header in layout.headers.items()}
    if names.keys().isdisjoint(WEATHER_ROLES) or not len(table):
        return
    stamps = _stamps(table, names)
    stations = _rows_by_station(table, names.get("station"), ~np.isnan(stamps))
    columns = _variables(table, layout, names)
    table = replace(table, data=pl.DataFrame(height=len(table)))  # only its lines are still needed
    has_values = np.logical_or.reduce([~np.isnan(column.values) for column in columns.values()])
    if (lost := np.isnan(stamps) & has_values).any():
        raise table.error(int(lost.argmax()), "there is no date. Fill it in.")
    metric = convert(table, columns, layout.format.units, units)
    for station, rows in stations:
        if records := _records(table, layout, station, rows, stamps, metric):
            yield records


def _rows_by_station(
    table: Table, column: str | None, is_dated: NDArray[np.bool_]
) -> list[tuple[str, Indices]]:
    if column is None:
        return [("", np.flatnonzero(is_dated))] if is_dated.any() else []
    # Names are tidied once for each run of equal cells, and not for each of millions of rows.
    runs = table.data[column].rle_id().to_numpy()
    names = table.filter(pl.Series(np.diff(runs, prepend=-1) > 0)).names(column).fill_null("")
    distinct = names.unique(maintain_order=True)
    codes = names.cast(pl.Enum(distinct)).to_physical().to_numpy()[runs]
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    dated = (rows[is_dated[rows]] for rows in groups)
    return [(name, rows) for name, rows in zip(distinct, dated, strict=True) if len(rows)]


def _variables(table: Table, layout: Layout, names: Mapping[str, str]) -> dict[str, RawColumn]:
    """Return the weather variables in the table's own units, without values that are flagged."""
    numbers = {
        role: np.array(table.numbers(names[role])) for role in WEATHER_ROLES if role in names
    }
    flagged = 0
    for role, position in layout.flags.items():
        flags = table.text(table.columns[position])
        failed = flags.str.contains(f"^({layout.format.failed_flag})$").fill_null(False).to_numpy()
        flagged += int(np.isfinite(numbers[role][failed]).sum())
        numbers[role][failed] = np.nan
    if flagged:
        log.info(
            "%s: %d values flagged as faulty or modelled count as missing", table.name, flagged
        )
    headers = layout.headers
    if layout.format.elements:
        elements = table.text(names["element"]).str.to_uppercase().fill_null("")
        numbers = {
            variable: np.where((elements == element).to_numpy(), numbers["value"], np.nan)
            for element, variable in layout.format.elements.items()
        }
        headers = dict.fromkeys(numbers, headers["value"])
    return {
        variable: RawColumn(headers[variable].text, headers[variable].unit, values)
        for variable, values in numbers.items()
    }


def _records(
    table: Table,
    layout: Layout,
    station: str,
    rows: Indices,
    all_stamps: Floats,
    metric: Mapping[str, Floats],
) -> Records | None:
    """Return one station's `rows`, or None if they are daily readings of one moment each."""
    stamps = all_stamps[rows].astype(np.int64)
    steps = np.diff(np.sort(all_stamps[rows]))
    steps = steps[steps > 0]
    if len(steps) > 1 and steps.min() >= 28 * DAY:
        raise InputError(f"{table.name} has a row a month or fewer. Daily weather is needed.")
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
    if "precip" in layout.headers and (hours := hours_of_rate(layout.headers["precip"].unit)):
        values[:, PRECIP] *= (DAY if is_daily else step) / (hours * HOUR)
    if layout.format.stamp_ends_interval:
        stamps -= DAY // 2 if is_daily else 1
    if is_daily:
        stamps -= stamps % DAY
    return Records(
        table.name, station, is_daily, stamps, values, lambda row: table.place(int(rows[row]))
    )


def _stamps(table: Table, names: Mapping[str, str]) -> Floats:
    """Return each row's stamp in seconds, from a date or its parts and the hour. NaN if undated."""
    stamps = _moments(table, names["date"]) if "date" in names else DAY * _ordinals(table, names)
    if "clock" in names:
        stamps = np.where(stamps % DAY == 0, stamps + _clock_seconds(table, names["clock"]), stamps)
    return stamps


def _moments(table: Table, column: str) -> Floats:
    """Read dates and times of day apart: a logger's stamps all differ, but their halves repeat."""
    cells, seconds = table.data[column], np.zeros(1)
    if cells.dtype == pl.String and cells.head(1).str.contains(":").any():
        clocks = cells.str.extract(_CLOCK_AT_END, 0)
        if clocks.null_count() == cells.null_count():
            dates = cells.str.strip_suffix(clocks)
            clocks = clocks.str.strip_chars(" T,")
            seconds = _clock_seconds(replace(table, data=clocks.to_frame()), column)
            table = replace(table, data=dates.to_frame())
    since_epoch: Floats = table.plausible_times(column).dt.epoch("s").to_numpy() + seconds
    return since_epoch + _EPOCH * DAY


def _clock_seconds(table: Table, column: str) -> Floats:
    clocks = table.text(column).fill_null("0")
    known = {cell: _seconds_since_midnight(cell) for cell in clocks.unique()}
    seconds = clocks.replace_strict(known, return_dtype=pl.Float64)
    table.refuse(seconds.is_null(), column, "is not a time of day. Write it as HH:MM.")
    return seconds.to_numpy()


def _ordinals(table: Table, names: Mapping[str, str]) -> Floats:
    parts = {
        role: table.integers(names[role], *span).cast(pl.Float64).to_numpy()
        for role, span in _DATE_PARTS.items()
        if role in names
    }
    by_month = "month" in parts
    day = parts["day" if by_month else "doy"]
    months_since_1970 = (parts["year"] - 1970) * 12 + (parts["month"] - 1 if by_month else 0)
    first_month = np.nan_to_num(months_since_1970).astype(np.int64).astype("datetime64[M]")
    start, end = (
        month.astype("datetime64[D]").astype(np.int64)
        for month in (first_month, first_month + (1 if by_month else 12))
    )
    if (beyond := day > end - start).any():
        row = int(beyond.argmax())
        period = np.datetime_as_string(first_month[row], "M" if by_month else "Y")
        raise table.error(row, f"{period} has no day {day[row]:g}. Correct the date.")
    ordinals = _EPOCH + start + day - 1
    return np.where(np.isnan(months_since_1970), np.nan, ordinals)


def _seconds_since_midnight(cell: str) -> int | None:
    """Read `7`, `0730`, `07:30` or `7:30 AM`."""
    if not (found := _CLOCK.fullmatch(cell)):
        return None
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    seconds = to_24_hours(hour, found[4]) * HOUR + minute * 60 + second
    return seconds if seconds <= DAY and max(minute, second) < 60 else None
