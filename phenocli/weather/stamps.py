"""The moment of each row, from a date column or from year, month, day and hour."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime

import numpy as np

from phenocli.errors import InputError
from phenocli.numeric import Floats
from phenocli.tables.arrays import CodedColumn, check_whole, read_numbers
from phenocli.tables.reader import Table
from phenocli.tables.times import YEARS, read_plausible_times, to_24_hours

HOUR = 3600
DAY = 24 * HOUR
TIME_ROLES = ("date", "year", "month", "day", "doy", "clock")
_RANGES = {"year": YEARS, "month": (1, 12), "day": (1, 31), "doy": (1, 366)}
_CLOCK = re.compile(r"(\d\d?)(?:\.0|:?(\d\d)(?::(\d\d))?)?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)


def read_stamps(
    like: Table, coded: Mapping[str, CodedColumn], error: Callable[[int, str], InputError]
) -> Floats:
    """Return wall-clock seconds, such that `stamp // DAY` is a date's ordinal. NaN if undated."""
    if "date" in coded:
        stamps = coded["date"].spread(_dates(coded["date"].distinct(like, "date")))
    else:
        parts = {role: _whole_numbers(like, coded[role], role) for role in coded.keys() & _RANGES}
        stamps = DAY * _ordinals(parts, error)
    if "clock" in coded:
        clocks = coded["clock"].distinct(like, "time")
        since_midnight = coded["clock"].spread([_clock(clocks, r) for r in range(len(clocks.rows))])
        stamps = np.where(stamps % DAY == 0, stamps + since_midnight, stamps)
    return stamps


def _dates(table: Table) -> list[float]:
    moments = read_plausible_times(table, "date")
    return [_seconds(moment) if moment else np.nan for moment in moments]


def _seconds(moment: datetime) -> int:
    return moment.toordinal() * DAY + moment.hour * HOUR + moment.minute * 60 + moment.second


def _whole_numbers(like: Table, column: CodedColumn, role: str) -> Floats:
    table = column.distinct(like, role)
    (numbers,) = read_numbers(table, [role])
    check_whole(table, role, numbers, *_RANGES[role])
    return column.spread(numbers)


def _ordinals(parts: Mapping[str, Floats], error: Callable[[int, str], InputError]) -> Floats:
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
        raise error(row, f"{period} has no day {day[row]:g}. Correct the date.")
    ordinals = date(1970, 1, 1).toordinal() + start + day - 1
    return np.where(np.isnan(months_since_1970), np.nan, ordinals)


def _clock(table: Table, row: int) -> int:
    """Return the seconds since midnight of `7`, `0730`, `07:30` or `7:30 AM`."""
    cell = table.rows[row][0].strip()
    if found := _CLOCK.fullmatch(cell or "0"):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        seconds = to_24_hours(hour, found[4]) * HOUR + minute * 60 + second
        if seconds <= DAY and minute < 60:
            return seconds
    raise table.error(row, f"time {cell!r} is not a time of day. Write it as HH:MM.")
