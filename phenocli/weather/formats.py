"""What each provider's files look like, and which column holds what.

A new provider is a new entry in FORMATS. Columns are named by patterns for their letters and
digits, in lower case and without the unit: `tmax` fits `T_max (°C)`. Of several patterns, the
first that fits a column counts.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, takewhile
from typing import NamedTuple

from phenocli.errors import InputError
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Table
from phenocli.tables.schema import NUMBER, TEXT, UNUSED, Column, Schema
from phenocli.tables.table import NO_VALUE
from phenocli.weather.units import QUANTITIES, UnitRule, find_unit, letters_and_digits

Patterns = tuple[str, ...]

_TEMPERATURE = "(daily)?(air)?(t|ta|tair|temp|temperature)(air)?(2m)?"
_LOGGED = "(air(t|temp|temperature)|ta|tair|temp|temperature)[cf]?(2m)?"


def _statistic(words: str) -> str:
    return f"(daily)?({words})(daily)?{_TEMPERATURE}|{_TEMPERATURE}({words})"


# `spot` is the temperature at one moment, which cannot stand for a day's mean.
USUAL_COLUMNS: Mapping[str, Patterns] = {
    "station": (
        *("site", "camera", "siteid", "sitename", "stations?(id|abbr|code)?", "stationname"),
        *("location", "locationid"),
    ),
    "date": ("date", "datetime|timestamp|datum", "time"),
    "year": ("year|yr|yyyy",),
    "month": ("month|mo|mm",),
    "day": ("day|dy|dd",),
    "doy": ("doy|yday|dayofyear|jday|julianday",),
    "clock": ("hour|hr|time",),
    "tmean": (_statistic("mean|avg|ave|average"), "tg|tm|tas", _TEMPERATURE),
    "tmin": (_statistic("min|minimum|low"), "tn|tasmin|tmmn"),
    "tmax": (_statistic("max|maximum|high"), "tx|tasmax|tmmx"),
    "precip": (
        "(daily|total)?(precip|precipitation|prcp|prec|ppt)(sum|total|tot)?",
        "(daily|total)?(rain|rainfall)(mm)?(sum|total|tot)?|rr|pr",
    ),
    "vpd": ("(vpd|vapou?rpressuredeficit)(mean|avg)?",),
}


@dataclass(frozen=True)
class Format:
    """How a provider or a logger lays out its files."""

    name: str
    header: str  # a pattern to be found in the column names, joined by commas
    first_rows: str = ""  # and one to be found in the first rows
    columns: Mapping[str, Patterns] = field(default_factory=dict)  # where not as usual
    units: UnitRule = "usual"
    units_in_preamble: bool = False
    may_lack_weather: bool = False
    stamp_ends_interval: bool = False
    flag_column: str | None = None  # `{}` stands for the name of the column that it judges
    failed_flag: str = ""  # a pattern for the flags of values that count as missing
    elements: Mapping[str, str] = field(default_factory=dict)  # where a row holds one variable


_GHCN_COLUMNS = {"tmean": ("tavg",), "tmin": ("tmin",), "tmax": ("tmax",), "precip": ("prcp",)}
_GHCN_STATION = r"\b[A-Z]{2}[A-Z0-9_-]{8}[A-Z0-9]\b"
_GHCN_FAILED_CHECK = r"[^,]*,\s*[^,\s].*"  # the second of the attributes is not blank
_TOA5_COLUMNS = {
    "date": ("timestamp",),
    "tmean": (f"(?=air){_LOGGED}avg", f"{_LOGGED}avg", "tmean|tavg"),
    "tmin": (f"(?=air){_LOGGED}min", f"{_LOGGED}min", "tmin"),
    "tmax": (f"(?=air){_LOGGED}max", f"{_LOGGED}max", "tmax"),
    "spot": (f"(?=air){_LOGGED}", _LOGGED),
}

FORMATS = (
    Format(
        "GHCN-Daily, a row per element",
        r"^(?=.*\belement\b)(?=.*\b(data)?value\b)",
        columns={"station": ("id|station(id)?",), "element": ("element",), "value": (".*value",)},
        units="tenths",
        flag_column="qflag",
        failed_flag=".+",
        elements={"TAVG": "tmean", "TMIN": "tmin", "TMAX": "tmax", "PRCP": "precip"},
    ),
    Format(
        "GHCN-Daily station file",
        "^station,date,latitude,longitude,elevation,name,",
        first_rows=_GHCN_STATION,
        columns=_GHCN_COLUMNS,
        units="tenths",
        flag_column="{}attributes",
        failed_flag=_GHCN_FAILED_CHECK,
    ),
    Format(
        "GHCN-Daily order",
        r"^(?=.*\bstation\b)(?=.*\b(tavg|tmin|tmax|prcp)\b)",
        first_rows=_GHCN_STATION,
        columns=_GHCN_COLUMNS,
        units="open",
        flag_column="{}attributes",
        failed_flag=_GHCN_FAILED_CHECK,
    ),
    Format(
        "Meteostat",
        r"\b(temp|tmin|tmax)source\b",
        units="metric",
        flag_column="{}source",
        failed_flag=r"((dwd_mosmix|metno_forecast)\s*)+",
    ),
    Format(
        "Open-Meteo",
        r"^(?=.*\btime\b)(?=.*\btemperature2m)",
        columns={
            "tmean": ("temperature2mmean",),
            "spot": ("temperature2m",),
        },
    ),
    Format(
        "NASA POWER",
        r"^(?=.*\byear\b)(?=.*\b(t2m(min|max)?|prectotcorr)\b)",
        columns={"precip": ("prectotcorr", "prectot", *USUAL_COLUMNS["precip"])},
        units_in_preamble=True,
    ),
    Format(
        "DWD",
        r"\bmessdatum\b",
        columns={
            "date": ("messdatum",),
            "tmean": ("tmk",),
            "tmin": ("tnk",),
            "tmax": ("txk",),
            "precip": ("rsk",),
        },
        units="metric",
    ),
    Format(
        "MeteoSwiss",
        r"\breferencetimestamp\b",
        columns={
            "date": ("referencetimestamp",),
            "tmean": ("tre200d0", "ths200d0"),
            "tmin": ("tre200dn", "ths200dn"),
            "tmax": ("tre200dx", "ths200dx"),
            "precip": ("rre150d0", "rka150d0"),
        },
        units="metric",
    ),
    Format(
        "Campbell TOA5", r"\btimestamp\b", r"(^|,)TS(,|$)", _TOA5_COLUMNS, stamp_ends_interval=True
    ),
    Format(
        "TOA5 without its units",
        r"\btimestamp,record\b",
        "",
        _TOA5_COLUMNS,
        stamp_ends_interval=True,
    ),
    Format("plain table", ""),  # also Daymet, and exports from Meteostat
    Format("Open-Meteo, other variables", "^(locationid,)?time,", may_lack_weather=True),
)

# Files that come with no header: a pattern for the first row, and the columns that it implies.
HEADERLESS = {
    rf"{_GHCN_STATION},\d{{8}},[A-Z0-9]{{4}},-?\d+(,[^,]*){{0,4}}": (
        *("ID", "DATE", "ELEMENT", "DATA_VALUE", "M_FLAG", "Q_FLAG", "S_FLAG", "OBS_TIME"),
    ),
    r"\d{4}-\d\d-\d\d(,(-?\d+\.\d)?){4}(,[\d.]*){6}": (  # Meteostat's older bulk files
        *("date", "tavg", "tmin", "tmax", "prcp", "snow", "wdir", "wspd", "wpgt", "pres", "tsun"),
    ),
}

_DATE_CHOICES = (("date",), ("year", "month", "day"), ("year", "doy"))
WEATHER_ROLES = (*QUANTITIES, "value")
_NUMERIC_ROLES = (*WEATHER_ROLES, "year", "month", "day", "doy")
_LONGEST_HEADER = 200  # characters that are read of each
_MOST_LABEL_ROWS = 10
_BRACKETED_END = re.compile(r"(.*?)[(\[]([^(\[]*)[)\]]\W*")
_NUMBER_START = re.compile(r"\W*\d(?![.,]1 *[^\d ])")  # `0.1 mm` is a label


class Header(NamedTuple):
    """One way to read a column's header."""

    position: int
    text: str
    name: str  # its letters and digits, without the unit
    unit: str  # as the file states it, or empty


@dataclass(frozen=True)
class Layout:
    """A table's format, and the headers of its columns by their role, such as `date` or `tmin`."""

    format: Format
    headers: dict[str, Header]
    flags: dict[str, int]  # the position of each role's column of quality flags
    label_rows: int  # rows between header and data, of which the first holds units


def identify(table: Table) -> Layout:
    """Recognise a table's format, and find its columns and the units that they state."""
    top = table.data.head(_MOST_LABEL_ROWS).rows()
    rows = [["" if cell is None else str(cell).strip() for cell in row] for row in top]
    first_rows = ",".join(cell for row in rows[:3] for cell in row)
    fitting = (
        one
        for one in _formats_with(table.headers)
        if re.search(one.first_rows, first_rows) and not _lacking_from(one, table.headers)
    )
    if (found := next(fitting, None)) is None:
        raise InputError(f"{table.name}: no column is known. It needs {WEATHER_HEADER.example}.")
    headers = _sole_candidates(table, found)
    labels = list(takewhile(lambda row: _is_label_row(row, headers), rows))
    for role in headers.keys() & QUANTITIES:
        header = headers[role]
        below = labels[0][header.position].strip(" ()[]") if labels else ""
        above = _unit_in_preamble(table, header) if found.units_in_preamble else ""
        unit = above or ("" if below.lower() in NO_VALUE else below) or header.unit
        headers[role] = header._replace(unit=unit)
    return Layout(found, headers, _flag_positions(table.headers, found, headers), len(labels))


def _sole_candidates(table: Table, form: Format) -> dict[str, Header]:
    candidates = _candidates(form, table.headers)
    for role, (header, *rivals) in candidates.items():
        if rivals:
            raise InputError(
                f"{table.name}: both {header.text!r} and {rivals[0].text!r} could be the "
                f"{role} column. Rename or delete one."
            )
    return {role: headers[0] for role, headers in candidates.items()}


def _is_label_row(cells: Sequence[str], headers: Mapping[str, Header]) -> bool:
    return not any(_NUMBER_START.match(cells[header.position]) for header in headers.values())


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
    return [form for form in FORMATS if re.search(form.header, names)]


def _lacking(headers: Sequence[str]) -> list[str]:
    return min((_lacking_from(form, headers) for form in _formats_with(headers)), key=len)


def _lacking_from(form: Format, headers: Sequence[str]) -> list[str]:
    roles = _candidates(form, headers).keys()
    has_date = any(roles >= set(choice) for choice in _DATE_CHOICES)
    has_weather = form.may_lack_weather or not roles.isdisjoint(WEATHER_ROLES)
    return ["date"] * (not has_date) + ["tmean"] * (not has_weather)


def _candidates(form: Format, headers: Sequence[str]) -> dict[str, list[Header]]:
    """Return, for each role that has any, the columns that fit its most preferred pattern."""
    found = {}
    for role, patterns in {**USUAL_COLUMNS, **form.columns}.items():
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


def _readings(index: int, header: str, role: str) -> Iterator[Header]:
    """Yield each way to take a header as a name and a unit, the likeliest last."""
    if bracketed := _BRACKETED_END.fullmatch(header):
        name, unit = bracketed.groups()
        # `Temp (min)` is a name. `tmin (furlongs)` has a unit, which will be refused.
        if not re.search("min|max|mean|av[eg]|soil", unit.lower()):
            yield Header(index, header, letters_and_digits(name), unit)
    yield Header(index, header, letters_and_digits(header), "")
    if role in QUANTITIES:
        words = re.findall(r"[^\W_]+", header[:60])
        for start, end in combinations(range(1, len(words) + 1), 2):
            unit = " ".join(words[start:end])
            if find_unit(unit, QUANTITIES[role]):
                yield Header(
                    index, header, letters_and_digits("".join(words[:start] + words[end:])), unit
                )


def _column_types(headers: Sequence[str]) -> dict[str, Column]:
    """Name the columns that are numbers, and those that no format which fits would read."""
    types = {}
    for form in _formats_with(headers):
        for role, candidates in _candidates(form, headers).items():
            for header in candidates:
                types[header.text] = NUMBER if role in _NUMERIC_ROLES else TEXT
                flags = _flag_positions(headers, form, {role: header}).values()
                types |= {headers[position]: TEXT for position in flags}
    has_numbers = NUMBER in types.values()
    return (dict.fromkeys(headers[1:], UNUSED) if has_numbers else {}) | types


WEATHER_HEADER = Expected(_lacking, "date and either tmean, or tmin and tmax", HEADERLESS)
ANY_WEATHER = Schema({}, _column_types)  # saves time and memory while a file is split
