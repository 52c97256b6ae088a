"""Dates and times in tables, in the spellings of spreadsheets and of people."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import cast

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
YEARS = (1650, 2300)  # from the first thermometer records to the end of climate projections
_DAY_FIRST, _MONTH_FIRST = 0, 1
_CLOCK = re.compile(
    r"[ T,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?$", re.IGNORECASE
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_ISO_START = re.compile(r"(1[6-9]|2\d|99)\d\d-?\d\d-?\d\d")
_END_OF_DAY = re.compile(r"[ T]24:00(:00)?$")
_DAY_NUMBER = re.compile(r"[1-7]\d{4}([., ].*)?")
_FORMAT_AS_DATE = "It looks like a spreadsheet's day number. Format the column"
_LONGEST_SPELLING = 60
_FULL_YEAR = re.compile(r"\d{4}")


def format_time(moment: datetime) -> str:
    """Spell the wall-clock time as `YYYY-MM-DD HH:MM:SS`."""
    return moment.isoformat(" ", "seconds")[:19]


class SpellingError(ValueError):
    """The cell at `position` is no date, or is ambiguous. The message follows the cell."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position


def parse_times(cells: Sequence[str]) -> list[datetime]:
    """Parse the dates and times of one table. A date alone is its midnight.

    `05/06/2024` is read only if another cell, such as `25/06/2024`, shows which comes first.
    """
    possible = {_DAY_FIRST, _MONTH_FIRST}
    two_ways = None
    next_year = date.today().year + 1
    readings = list(map(_readings, cells))
    for position, (cell, both) in enumerate(zip(cells, readings, strict=True)):
        moment = both[_DAY_FIRST] or both[_MONTH_FIRST]
        if not moment:
            remedy = _FORMAT_AS_DATE if _DAY_NUMBER.fullmatch(cell) else "Write it"
            raise SpellingError(position, f"is not a date. {remedy} as YYYY-MM-DD.")
        if moment.year > next_year and not _FULL_YEAR.search(cell):
            raise SpellingError(position, "leaves the century open. Write it as YYYY-MM-DD.")
        if both[_DAY_FIRST] != both[_MONTH_FIRST]:
            possible = {order for order in possible if both[order]}
            two_ways = position if two_ways is None else two_ways
            if not possible:
                raise SpellingError(
                    position,
                    "has day and month in another order than the dates before it. "
                    "Write dates as YYYY-MM-DD.",
                )
    if two_ways is not None and len(possible) > 1:
        raise SpellingError(
            two_ways, "is ambiguous: day or month may come first. Write dates as YYYY-MM-DD."
        )
    order = min(possible)
    return [cast(datetime, both[order]) for both in readings]


def _readings(cell: str) -> tuple[datetime | None, datetime | None]:
    """Return what the cell means if days come first, and if months do."""
    if not cell or len(cell) > _LONGEST_SPELLING:
        return None, None
    if found := _END_OF_DAY.search(cell):
        day_first, month_first = (
            midnight + timedelta(days=1) if midnight and midnight.date() < date.max else None
            for midnight in _readings(cell[: found.start()])
        )
        return day_first, month_first
    if _ISO_START.match(cell):
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            pass
        else:
            return moment, moment
    clock = time()
    if found := _CLOCK.search(cell):
        hour, minute, second, half = found.groups()
        try:
            clock = time(to_24_hours(int(hour), half), int(minute), int(second or 0))
        except ValueError:
            return None, None
        cell = cell[: found.start()]
    day_first, month_first = (datetime.combine(day, clock) if day else None for day in _dates(cell))
    return day_first, month_first


def to_24_hours(hour: int, half: str | None) -> int:
    """Apply an `a` or `p` (for AM or PM) to an hour."""
    return hour % 12 + 12 * (half.lower() == "p") if half and hour <= 12 else hour


@lru_cache(maxsize=4096)
def _dates(text: str) -> tuple[date | None, date | None]:
    plain = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text.lower()))
    parts = re.findall(r"\d+|[^\W\d]+", plain)
    if len(parts) != 3:
        return None, None
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        only = _date(first, second, third)
    elif not first.isdigit():
        only = _date(third, first, second)
    elif not second.isdigit() or "." in text:  # no convention writes month.day.year
        only = _date(third, second, first)
    elif len(third) == 2 and "-" in text:
        only = None  # 24-05-14 may begin or end with the year
    else:
        return _date(third, second, first), _date(third, first, second)
    return only, only


def _date(year: str, month: str, day: str) -> date | None:
    with suppress(ValueError, OverflowError):
        if len(year) in (2, 4):
            century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
            month_number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
            return date(century + int(year), month_number, int(day))
    return None
