"""Which source a table is from, and which of its columns holds what."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from phenocli.errors import InputError
from phenocli.forecast.weather.sources import HEADERLESS, SOURCES, USUAL_COLUMNS, Source
from phenocli.forecast.weather.units import QUANTITIES, find_unit, letters_and_digits
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Table

_DATE_CHOICES = (("date",), ("year", "month", "day"), ("year", "doy"))
_BRACKETED_END = re.compile(r"(.*?)[(\[]([^(\[]*)[)\]]\W*")


class Column(NamedTuple):
    position: int
    header: str
    name: str  # its letters and digits, without the unit
    unit: str  # as the file states it, or empty


@dataclass(frozen=True)
class Columns:
    source: Source
    by_role: dict[str, Column]
    flag_of: dict[str, int]  # the index of the column of quality flags, by role


def identify_columns(table: Table) -> Columns:
    """Describe the columns of a table, given its first batch of rows."""
    names = ",".join(map(letters_and_digits, table.columns))
    first_row = ",".join(cell.strip() for cell in table.rows[0])
    source = next(
        source
        for source in _sources_with(table.columns)
        if re.search(source.first_row, first_row) and not _lacking_from(source, table.columns)
    )
    by_role = {}
    for role, (column, *rivals) in _candidates(source, table.columns).items():
        if rivals:
            raise InputError(
                f"{table.name}: both {column.header!r} and {rivals[0].header!r} could be the "
                f"{role} column. Rename or delete one."
            )
        by_role[role] = column._replace(unit=_unit_elsewhere(table, source, column) or column.unit)
    flag_of = {}
    for role, column in by_role.items():
        if source.flag_column and (role in QUANTITIES or role == "value"):
            with suppress(ValueError):
                flag_of[role] = names.split(",").index(source.flag_column.format(column.name))
    return Columns(source, by_role, flag_of)


def _sources_with(headers: Sequence[str]) -> list[Source]:
    names = ",".join(letters_and_digits(re.split(r"[(\[]", header)[0]) for header in headers)
    return [source for source in SOURCES if re.search(source.header, names)]


def _lacking(headers: Sequence[str]) -> list[str]:
    return min((_lacking_from(source, headers) for source in _sources_with(headers)), key=len)


def _lacking_from(source: Source, headers: Sequence[str]) -> list[str]:
    roles = _candidates(source, headers).keys()
    has_date = any(roles >= set(choice) for choice in _DATE_CHOICES)
    has_weather = not roles.isdisjoint([*QUANTITIES, "value"])
    return ["date"] * (not has_date) + ["tmean"] * (not has_weather)


def _candidates(source: Source, headers: Sequence[str]) -> dict[str, list[Column]]:
    """Return, for each role that has any, the columns that fit its most preferred pattern."""
    found = {}
    for role, patterns in {**USUAL_COLUMNS, **source.columns}.items():
        readings = [
            reading
            for index, header in enumerate(headers)
            for reading in _readings(index, header, role)
        ]
        for pattern in patterns:
            fitting = {c.position: c for c in readings if re.fullmatch(pattern, c.name)}
            if fitting:
                found[role] = list(fitting.values())
                break
    if "date" in found:
        for role in ("year", "month", "day", "doy"):
            found.pop(role, None)
        if found.get("clock") == found["date"]:
            del found["clock"]
    elif "month" in found and "day" in found:
        found.pop("doy", None)
    elif "doy" in found:
        found.pop("month", None)
        found.pop("day", None)
    return found


def _readings(index: int, header: str, role: str) -> Iterator[Column]:
    """Yield each way to take a header as a name and a unit, the likeliest last."""
    if bracketed := _BRACKETED_END.fullmatch(header):
        name, unit = bracketed.groups()
        # `Temp (min)` is a name. `tmin (furlongs)` has a unit, which will be refused.
        if not re.search("min|max|mean|av[eg]|soil", unit.lower()):
            yield Column(index, header, letters_and_digits(name), unit)
    yield Column(index, header, letters_and_digits(header), "")
    if role in QUANTITIES:
        for gap in re.finditer(r"[\W_]+", header):
            name, unit = header[: gap.start()], header[gap.end() :]
            if find_unit(unit, QUANTITIES[role]):
                yield Column(index, header, letters_and_digits(name), unit)


def _unit_elsewhere(table: Table, source: Source, column: Column) -> str:
    if source.units_stated_in == "first row":
        return table.rows[0][column.position].strip()
    if source.units_stated_in == "preamble":
        for line in table.preamble:
            if found := re.match(rf'"?{re.escape(column.header)}\s.*\((.*)\)', line, re.IGNORECASE):
                return found[1]
    return ""


WEATHER_HEADER = Expected(_lacking, "date and either tmean, or tmin and tmax", HEADERLESS)
