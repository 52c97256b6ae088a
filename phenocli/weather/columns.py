"""Which format a weather table has, which column holds what, and where the station stands."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations, takewhile
from typing import NamedTuple, Self

from phenocli.errors import InputError, UsageError, setting, suggest
from phenocli.tables.cells import name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Table
from phenocli.tables.schema import NUMBER, TEXT, UNUSED, Column, Schema
from phenocli.tables.table import NO_VALUE
from phenocli.weather.formats import BLANK_SEPARATED, FORMATS, HEADERLESS, USUAL_COLUMNS, Format
from phenocli.weather.station import Coordinates
from phenocli.weather.units import QUANTITIES, find_unit, letters_and_digits

WEATHER_ROLES = (*QUANTITIES, "value")
# As `{"tmean": "Luft"}`, `["date=Zeit", "tmean=Luft"]` or `"date=Zeit,tmean=Luft"`.
ColumnNames = Mapping[str, str] | Sequence[str] | str

_DATE_CHOICES = (("date",), ("year", "month", "day"), ("year", "doy"))
_NUMERIC_ROLES = (*WEATHER_ROLES, "year", "month", "day", "doy")
_SETTING = setting("weather_columns")
_NEEDED = f"date and either tmean, or tmin and tmax, unless {_SETTING} names the columns"
_LONGEST_HEADER = 200  # characters that are read of each
_MOST_LABEL_ROWS = 10
_BRACKETED_END = re.compile(r"(.*?)[(\[]([^(\[]*)[)\]]\W*")
_NUMBER_START = re.compile(r"\W*\d(?![.,]1 *[^\d ])")  # `0.1 mm` is a label
_BARE_F = re.compile(r"[^\W_][_.][fF](?![^\W_])")


class Header(NamedTuple):
    """One way to read a column's header."""

    position: int
    text: str
    name: str  # its letters and digits, without the unit
    unit: str  # as the file states it, or empty
    is_bare_f: bool = False  # the unit is a suffix `_F`, which may also mean `filled`


@dataclass(frozen=True)
class Layout:
    """A table's format, and the headers of its columns by their role, such as `date` or `tmin`."""

    format: Format
    headers: dict[str, Header]
    flags: dict[str, int]  # the position of each role's column of quality flags
    label_rows: int  # rows between header and data, of which the first holds units


@dataclass(frozen=True)
class ColumnFinder:
    """Finds columns by the user's word where a table has them, and else by its format."""

    named: Mapping[str, str]  # headers by role; one may end in a unit that the file lacks
    _found: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, names: ColumnNames | None) -> Self:
        if not isinstance(names, Mapping):
            listed = names if isinstance(names, str) else ",".join(names or ())
            pairs = [part.partition("=") for part in re.split(r",(?=\s*\w+\s*=)", listed) if part]
            names = {role: header for role, _, header in pairs}
        named = {name_key(role): str(header).strip() for role, header in names.items()}
        for role, header in named.items():
            if role not in USUAL_COLUMNS or not header:
                hint = "" if role in USUAL_COLUMNS else suggest(role, USUAL_COLUMNS)
                raise UsageError(
                    f"{_SETTING} has {role!r}.{hint} Give a header for any of "
                    f"{', '.join(USUAL_COLUMNS)}, as in tmean=AirTemp."
                )
        return cls(named)

    @property
    def expected(self) -> Expected:
        return Expected(self._lacking, _NEEDED, HEADERLESS, blank_separated=BLANK_SEPARATED)

    @property
    def schema(self) -> Schema:
        """What saves time and memory while a file is split."""
        return Schema({}, self._column_types)

    def identify(self, table: Table) -> Layout:
        """Recognise a table's format, and find its columns and the units that they state."""
        top = table.data.head(_MOST_LABEL_ROWS).rows()
        rows = [["" if cell is None else str(cell).strip() for cell in row] for row in top]
        first_rows = ",".join(cell for row in rows[:3] for cell in row)
        fitting = (
            one
            for one in _formats_with(table.headers)
            if re.search(one.first_rows, first_rows) and not self._lacking_from(one, table.headers)
        )
        if (form := next(fitting, None)) is None:
            raise InputError(f"{table.name}: no column is known. It needs {_NEEDED}.")
        self._found.update(self._named_in(form, table.headers))
        headers = _sole_candidates(table, self._candidates(form, table.headers))
        measured = [header for role, header in headers.items() if role not in Coordinates._fields]
        labels = list(takewhile(lambda row: _is_label_row(row, measured), rows))
        for role in headers.keys() & QUANTITIES:
            header = headers[role]
            below = labels[0][header.position].strip(" ()[]") if labels else ""
            above = _unit_in_preamble(table, header) if form.units_in_preamble else ""
            unit = above or ("" if below.lower() in NO_VALUE else below)
            if unit or not header.unit:
                unit = unit or form.implied_units.get(role, "")
                headers[role] = header._replace(unit=unit, is_bare_f=False)
        return Layout(form, headers, _flag_positions(table.headers, form, headers), len(labels))

    def check_all_found(self, files: str) -> None:
        """Refuse a name that none of the tables which were identified has."""
        for role, header in self.named.items():
            if role not in self._found:
                raise UsageError(f"{files} has no column {header!r}, which {_SETTING} names.")

    def _lacking(self, headers: Sequence[str]) -> list[str]:
        return min((self._lacking_from(form, headers) for form in _formats_with(headers)), key=len)

    def _lacking_from(self, form: Format, headers: Sequence[str]) -> list[str]:
        roles = self._candidates(form, headers).keys()
        has_date = any(roles >= set(choice) for choice in _DATE_CHOICES)
        has_weather = form.may_lack_weather or not roles.isdisjoint(WEATHER_ROLES)
        needed = (("date", has_date), ("tmean", has_weather))
        return [self.named.get(role, role) for role, is_there in needed if not is_there]

    def _candidates(self, form: Format, headers: Sequence[str]) -> dict[str, list[Header]]:
        """Return, for each role that has any, the columns that fit its most preferred pattern."""
        named = self._named_in(form, headers)
        taken = {header.position for header in named.values()}
        found = {}
        for role, patterns in {**USUAL_COLUMNS, **form.columns}.items():
            readings = [
                reading
                for position, header in enumerate(headers)
                if position not in taken
                for reading in _readings(position, header, role, form)
            ]
            for pattern in patterns:
                if fitting := {h.position: h for h in readings if re.fullmatch(pattern, h.name)}:
                    found[role] = list(fitting.values())
                    break
        found |= {role: [header] for role, header in named.items()}
        by_parts = any(found.keys() >= set(choice) for choice in _DATE_CHOICES[1:])
        if "date" in found and found["date"] == found.get("hour"):  # a column named `time`
            del found["date" if by_parts else "hour"]
        choices = sorted(_DATE_CHOICES, key=lambda choice: -len(named.keys() & choice))
        used = next((choice for choice in choices if found.keys() >= set(choice)), ())
        unused = {role for choice in _DATE_CHOICES for role in choice if role not in used}
        return {role: columns for role, columns in found.items() if role not in unused}

    def _named_in(self, form: Format, headers: Sequence[str]) -> dict[str, Header]:
        found = {}
        positions = {name_key(text): at for at, text in enumerate(headers)} if self.named else {}
        for role, given in self.named.items():
            bracketed = _BRACKETED_END.fullmatch(given)
            if (position := positions.get(name_key(given))) is not None:
                readings = list(_readings(position, headers[position], role, form))
                with_unit = (
                    header
                    for header in readings
                    if role in QUANTITIES and find_unit(header.unit, QUANTITIES[role])
                )
                found[role] = next(with_unit, readings[0]._replace(unit=""))
            elif bracketed and (position := positions.get(name_key(bracketed[1]))) is not None:
                text = headers[position]
                found[role] = Header(position, text, letters_and_digits(text), bracketed[2])
        return found

    def _column_types(self, headers: Sequence[str]) -> dict[str, Column]:
        """Name the columns that are numbers, and those that no format which fits would read."""
        types = {}
        for form in _formats_with(headers):
            for role, candidates in self._candidates(form, headers).items():
                for header in candidates:
                    types[header.text] = NUMBER if role in _NUMERIC_ROLES else TEXT
                    flags = _flag_positions(headers, form, {role: header}).values()
                    types |= {headers[position]: TEXT for position in flags}
        has_numbers = NUMBER in types.values()
        return (dict.fromkeys(headers[1:], UNUSED) if has_numbers else {}) | types


def coordinates_of(table: Table, layout: Layout, row: int) -> Coordinates:
    """Return the coordinates in a row, or else above the table. Any but decimal ones are NaN."""
    texts = _coordinates_above(table)
    for role in layout.headers.keys() & Coordinates._fields:
        texts[role] = str(table.data[row, layout.headers[role].position])
    numbers = dict.fromkeys(Coordinates._fields, math.nan)
    for role, limit in zip(Coordinates._fields, (90, 360, 9000), strict=True):
        with suppress(KeyError, ValueError):
            number = float(texts[role].replace(",", ".").replace("\N{MINUS SIGN}", "-"))
            numbers[role] = number if abs(number) <= limit else math.nan
    return Coordinates(**numbers)


def _coordinates_above(table: Table) -> dict[str, str]:
    """Read `Latitude: 41.5 S` in any line, or a small table with one row as Open-Meteo has it."""
    separator = table.separator or ","
    rows = [line.lower().split(separator) for line in table.preamble if line.strip(" ,;\t\r\n")]
    rows = [[cell.strip(' "\r\n') for cell in row] for row in rows]
    texts = dict(zip(*rows, strict=False)) if len(rows) == 2 and "latitude" in rows[0] else {}
    for role, name in (("latitude", "lat"), ("longitude", "lon")):
        pattern = rf"\b({role}|{name}) *[:=]? *([-+]?\d+[.,]\d+) *(°|deg\w*)? *(\w*)"
        if found := re.search(pattern, "".join(table.preamble).lower()):
            is_negative = found[4] in ("s", "south", "w", "west")
            texts[role] = "-" + found[2].lstrip("+-") if is_negative else found[2]
    return texts


def _sole_candidates(table: Table, candidates: Mapping[str, list[Header]]) -> dict[str, Header]:
    for role, (header, *rivals) in candidates.items():
        if rivals and role not in Coordinates._fields:
            raise InputError(
                f"{table.name}: both {header.text!r} and {rivals[0].text!r} could be the "
                f"{role} column. Name one with {_SETTING}."
            )
    return {role: headers[0] for role, headers in candidates.items()}


def _is_label_row(cells: Sequence[str], headers: Sequence[Header]) -> bool:
    return not any(_NUMBER_START.match(cells[header.position]) for header in headers)


def _unit_in_preamble(table: Table, header: Header) -> str:
    pattern = re.compile(rf"\W*{re.escape(header.text)}\s.*\((.*)\)", re.IGNORECASE)
    return next((found[1] for line in table.preamble if (found := pattern.match(line))), "")


def _flag_positions(
    all_headers: Sequence[str], form: Format, headers: Mapping[str, Header]
) -> dict[str, int]:
    names = list(map(letters_and_digits, all_headers))
    wanted = {
        role: form.flag_column.format(header.name)
        for role, header in headers.items()
        if form.flag_column and role in WEATHER_ROLES
    }
    return {role: names.index(name) for role, name in wanted.items() if name in names}


def _formats_with(headers: Sequence[str]) -> list[Format]:
    names = ",".join(letters_and_digits(re.split(r"[(\[]", header)[0]) for header in headers)
    lines = "\n".join(headers)
    return [
        form
        for form in FORMATS
        if re.search(form.header, names) and re.search(form.remarks, lines, re.MULTILINE)
    ]


def _readings(position: int, header: str, role: str, form: Format) -> Iterator[Header]:
    """Yield each way to take a header as a name and a unit, the likeliest last."""
    text = re.sub(form.remarks, "", header[:_LONGEST_HEADER])
    if bracketed := _BRACKETED_END.fullmatch(text):
        name, unit = bracketed.groups()
        # `Temp (min)` is a name. `tmin (furlongs)` has a unit, which will be refused.
        if not re.search("min|max|mean|av[eg]|soil", unit.lower()):
            yield Header(position, header, letters_and_digits(name), unit)
    yield Header(position, header, letters_and_digits(text), "")
    if role in QUANTITIES:
        words = re.findall(r"[^\W_]+", text[:60])
        for start, end in combinations(range(1, len(words) + 1), 2):
            unit = " ".join(words[start:end])
            if unit.lower() != "m" and find_unit(unit, QUANTITIES[role]):  # `rain_m` may be monthly
                name = letters_and_digits("".join(words[:start] + words[end:]))
                is_bare_f = unit.lower() == "f" and bool(_BARE_F.search(text))
                if not (is_bare_f and form.units == "metric"):
                    yield Header(position, header, name, unit, is_bare_f)
