"""Which source a table is from, and which of its columns holds what."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, takewhile
from typing import NamedTuple

from phenocli.errors import InputError
from phenocli.tables.arrays import NO_VALUE
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Table
from phenocli.weather.sources import HEADERLESS, SOURCES, USUAL_COLUMNS, Source
from phenocli.weather.units import QUANTITIES, find_unit, letters_and_digits

_DATE_CHOICES = (("date",), ("year", "month", "day"), ("year", "doy"))
_WEATHER_ROLES = (*QUANTITIES, "value")
_LONGEST_HEADER = 200  # characters that are read of each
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
    flag_of: dict[str, int]  # the position of the column of quality flags, by role
    label_rows: int  # rows between header and data, of which the first holds units


def identify_columns(table: Table) -> Columns:
    """Describe the columns of a table, given its first batch of rows."""
    first_rows = ",".join(cell.strip() for row in table.rows[:3] for cell in row)
    source = next(
        (
            source
            for source in _sources_with(table.columns)
            if re.search(source.first_rows, first_rows) and not _lacking_from(source, table.columns)
        ),
        None,
    )
    if source is None:
        raise InputError(f"{table.name}: no column is known. It needs {WEATHER_HEADER.example}.")
    by_role = _sole_candidates(table, source)
    labels = list(takewhile(lambda row: _is_label_row(row, by_role), table.rows))
    for role in by_role.keys() & QUANTITIES:
        column = by_role[role]
        below = labels[0][column.position].strip(" ()[]") if labels else ""
        above = _unit_in_preamble(table, column) if source.units_in_preamble else ""
        unit = above or ("" if below.lower() in NO_VALUE else below) or column.unit
        by_role[role] = column._replace(unit=unit)
    return Columns(source, by_role, _flag_positions(table, source, by_role), len(labels))


def _sole_candidates(table: Table, source: Source) -> dict[str, Column]:
    candidates = _candidates(source, table.columns)
    for role, (column, *rivals) in candidates.items():
        if rivals:
            raise InputError(
                f"{table.name}: both {column.header!r} and {rivals[0].header!r} could be the "
                f"{role} column. Rename or delete one."
            )
    return {role: columns[0] for role, columns in candidates.items()}


def _is_label_row(cells: Sequence[str], by_role: dict[str, Column]) -> bool:
    used = (cells[column.position] for column in by_role.values())
    return not any(
        re.match(r"\W*\d(?![.,]1 *[^\d ])", cell) for cell in used
    )  # `0.1 mm` is a label


def _unit_in_preamble(table: Table, column: Column) -> str:
    pattern = re.compile(rf"\W*{re.escape(column.header)}\s.*\((.*)\)", re.IGNORECASE)
    return next((found[1] for line in table.preamble if (found := pattern.match(line))), "")


def _flag_positions(table: Table, source: Source, by_role: dict[str, Column]) -> dict[str, int]:
    names = list(map(letters_and_digits, table.columns))
    wanted = {
        role: source.flag_column.format(column.name)
        for role, column in by_role.items()
        if source.flag_column and role in _WEATHER_ROLES
    }
    return {role: names.index(name) for role, name in wanted.items() if name in names}


def _sources_with(headers: Sequence[str]) -> list[Source]:
    names = ",".join(letters_and_digits(re.split(r"[(\[]", header)[0]) for header in headers)
    return [source for source in SOURCES if re.search(source.header, names)]


def _lacking(headers: Sequence[str]) -> list[str]:
    return min((_lacking_from(source, headers) for source in _sources_with(headers)), key=len)


def _lacking_from(source: Source, headers: Sequence[str]) -> list[str]:
    roles = _candidates(source, headers).keys()
    has_date = any(roles >= set(choice) for choice in _DATE_CHOICES)
    has_weather = source.may_lack_weather or not roles.isdisjoint(_WEATHER_ROLES)
    return ["date"] * (not has_date) + ["tmean"] * (not has_weather)


def _candidates(source: Source, headers: Sequence[str]) -> dict[str, list[Column]]:
    """Return, for each role that has any, the columns that fit its most preferred pattern."""
    found = {}
    for role, patterns in {**USUAL_COLUMNS, **source.columns}.items():
        readings = [
            reading
            for index, header in enumerate(headers)
            for reading in _readings(index, header[:_LONGEST_HEADER], role)
        ]
        for pattern in patterns:
            fitting = {c.position: c for c in readings if re.fullmatch(pattern, c.name)}
            if fitting:
                found[role] = list(fitting.values())
                break
    by_parts = any(found.keys() >= set(choice) for choice in _DATE_CHOICES[1:])
    if "date" in found and found["date"] == found.get("clock"):  # a column named `time`
        del found["date" if by_parts else "clock"]
    used = next((choice for choice in _DATE_CHOICES if found.keys() >= set(choice)), ())
    unused = {role for choice in _DATE_CHOICES for role in choice if role not in used}
    return {role: columns for role, columns in found.items() if role not in unused}


def _readings(index: int, header: str, role: str) -> Iterator[Column]:
    """Yield each way to take a header as a name and a unit, the likeliest last."""
    if bracketed := _BRACKETED_END.fullmatch(header):
        name, unit = bracketed.groups()
        # `Temp (min)` is a name. `tmin (furlongs)` has a unit, which will be refused.
        if not re.search("min|max|mean|av[eg]|soil", unit.lower()):
            yield Column(index, header, letters_and_digits(name), unit)
    yield Column(index, header, letters_and_digits(header), "")
    if role in QUANTITIES:
        words = re.findall(r"[^\W_]+", header[:60])
        for start, end in combinations(range(1, len(words) + 1), 2):
            unit = " ".join(words[start:end])
            if find_unit(unit, QUANTITIES[role]):
                yield Column(
                    index, header, letters_and_digits("".join(words[:start] + words[end:])), unit
                )


WEATHER_HEADER = Expected(_lacking, "date and either tmean, or tmin and tmax", HEADERLESS)
