"""The rows of one weather file, by station: their times, numbers and quality flags."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phenocli.errors import InputError, logger_of
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import EPOCH, YEAR_DAYS
from phenocli.tables.reader import LONG_LIMITS, Source, Table, read_tables
from phenocli.tables.times import YEARS, to_24_hours
from phenocli.weather.columns import WEATHER_ROLES, ColumnFinder, Layout, coordinates_of
from phenocli.weather.station import DAY, HOUR, PRECIP, TMEAN, VARIABLES, Records
from phenocli.weather.units import Converted, RawColumn, UnitSystem, convert, hours_of_rate

log = logger_of(__name__)

_LONGEST_FORECAST_DAYS = 46  # ECMWF's extended range; what goes further is a climate scenario
_DATE_PARTS = {"year": YEARS, "month": (1, 12), "day": (1, 31), "doy": (1, 366)}
_CLOCK_AT_END = r"([ T,]+[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})? *(?i:[ap]\.?m\.?)?)$"
_COMPACT_STAMP = "^[12][0-9]{7}([0-9]{4})$"
_CLOCK = re.compile(r"(\d\d?)(?:\.0|:?(\d\d)(?::(\d\d))?)?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)


def read_records(source: Source, finder: ColumnFinder, units: UnitSystem | None) -> list[Records]:
    """Return the rows of each table and station in a file, in degrees C, mm and Pa."""
    tables = read_tables(source, finder.expected, finder.schema, LONG_LIMITS)
    records: list[Records] = []
    while tables:  # so that no table is held once its columns are arrays
        records += _split_by_station(tables.pop(0), finder, units)
    return records


def _split_by_station(
    table: Table, finder: ColumnFinder, units: UnitSystem | None
) -> Iterator[Records]:
    if not len(table):
        return
    layout = finder.identify(table)
    if layout.label_rows:
        table = table.filter(pl.int_range(pl.len()) >= layout.label_rows)
    names = {role: table.columns[header.position] for role, header in layout.headers.items()}
    if names.keys().isdisjoint(WEATHER_ROLES) or not len(table):
        return
    stamps = _stamps(table, names)
    stations = _rows_by_station(table, names.get("site"), ~np.isnan(stamps))
    coordinates = [coordinates_of(table, layout, int(rows[0])) for _, rows in stations]
    is_forecast = _is_forecast(table, names.get("is_forecast"), stamps)
    columns = _variables(table, layout, names)
    table = replace(table, data=pl.DataFrame(height=len(table)))  # only its lines are still needed
    has_values = np.logical_or.reduce([~np.isnan(column.values) for column in columns.values()])
    if (lost := np.isnan(stamps) & has_values).any():
        raise table.error(int(lost.argmax()), "there is no date. Fill it in.")
    days = np.count_nonzero(np.bincount((stamps[has_values] / DAY % YEAR_DAYS).astype(np.intp)))
    converted = convert(table, columns, layout.format.units, units, int(days))
    for (station, rows), where in zip(stations, coordinates, strict=True):
        for part in (rows[~is_forecast[rows]], rows[is_forecast[rows]]):
            if len(part) and (records := _records(table, layout, part, stamps, converted)):
                yield replace(
                    records, station=station, coordinates=where, is_forecast=is_forecast[part[0]]
                )


def _is_forecast(table: Table, column: str | None, stamps: Floats) -> NDArray[np.bool_]:
    """A table without the column that ends within the next weeks is a forecast from today on."""
    if column:
        return table.booleans(column).fill_null(False).to_numpy()
    today = date.today().toordinal()
    days_ahead = np.nanmax(stamps, initial=0) // DAY - today
    return (stamps >= today * DAY) & (1 < days_ahead <= _LONGEST_FORECAST_DAYS)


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
        variable: RawColumn(header.text, header.unit, header.is_bare_f, numbers[variable])
        for variable, header in headers.items()
        if variable in numbers
    }


def _records(
    table: Table,
    layout: Layout,
    rows: Indices,
    all_stamps: Floats,
    converted: Converted,
) -> Records | None:
    """Return one station's `rows`, or None if they are daily readings of one moment each."""
    metric, stamps = converted.metric, all_stamps[rows].astype(np.int64)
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
        table.name,
        is_daily,
        stamps,
        values,
        lambda row: table.place(int(rows[row])),
        converted.assumed,
    )


def _stamps(table: Table, names: Mapping[str, str]) -> Floats:
    """Return each row's stamp in seconds, from a date or its parts and the hour. NaN if undated."""
    stamps = (
        _moments(table, names["date"], "hour" in names)
        if "date" in names
        else DAY * _ordinals(table, names)
    )
    if "hour" in names:
        stamps = np.where(stamps % DAY == 0, stamps + _clock_seconds(table, names["hour"]), stamps)
    return stamps


def _moments(table: Table, column: str, has_clock: bool) -> Floats:
    """Read dates and times of day apart: a logger's stamps all differ, but their halves repeat."""
    cells, seconds = table.data[column], np.zeros(1)
    first = replace(table, data=table.data.head(1)).text(column)[0] or ""
    if not cells.dtype.is_temporal() and (":" in first or re.fullmatch(_COMPACT_STAMP, first)):
        cells = table.text(column)
        clocks = cells.str.extract(_CLOCK_AT_END if ":" in first else _COMPACT_STAMP)
        if clocks.null_count() == cells.null_count():
            cells, has_clock = cells.str.strip_suffix(clocks), True
            clocks = clocks.str.strip_chars(" T,")
            seconds = _clock_seconds(replace(table, data=clocks.to_frame()), column)
    if has_clock and cells.dtype == pl.String:
        cells = _in_running_order(cells)
    times = replace(table, data=cells.to_frame()).plausible_times(column)
    since_epoch: Floats = times.dt.epoch("s").to_numpy() + seconds
    return since_epoch + EPOCH * DAY


def _in_running_order(cells: pl.Series) -> pl.Series:
    """Read a logger's `21.04.08` in the order of day, month and year that makes days follow on.

    Loggers' software lets the user choose that order. Cells that show none are returned as text.
    """
    distinct = cells.unique(maintain_order=True).drop_nulls()
    if len(distinct) < 2 or len(distinct) > len(cells) / 2:
        return cells
    plain = distinct.str.strip_chars().str.replace_all("[./]", "-")
    year = "%Y" if plain.str.contains("[0-9]{4}").any() else "%y"
    for order in (f"%d-%m-{year}", f"%m-%d-{year}", f"{year}-%m-%d"):
        days = plain.str.to_date(order, strict=False)
        if (
            not days.null_count()
            and (days.diff().dt.total_days().abs() == 1).sum() >= len(days) / 2
        ):
            return cells.replace_strict(distinct, days)
    return cells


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
    ordinals = EPOCH + start + day - 1
    return np.where(np.isnan(months_since_1970), np.nan, ordinals)


def _seconds_since_midnight(cell: str) -> int | None:
    """Read `7`, `0730`, `07:30` or `7:30 AM`."""
    if not (found := _CLOCK.fullmatch(cell)):
        return None
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    seconds = to_24_hours(hour, found[4]) * HOUR + minute * 60 + second
    return seconds if seconds <= DAY and max(minute, second) < 60 else None
