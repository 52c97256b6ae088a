"""What each provider's files look like. A new provider is a new entry in SOURCES.

Columns are named by patterns for their letters and digits, in lower case and without the unit:
`tmax` fits `T_max (°C)`. Of several patterns, the first that fits a column counts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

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
class Source:
    name: str
    header: str  # a pattern to be found in the column names, joined by commas
    first_rows: str = ""  # and one to be found in the first rows
    columns: Mapping[str, Patterns] = field(default_factory=dict)  # where not as usual
    # For columns that state no unit. `usual` is metric unless --units says otherwise, and `open`
    # needs --units unless the values settle it.
    units: Literal["metric", "tenths", "usual", "open"] = "usual"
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

SOURCES = (
    Source(
        "GHCN-Daily, a row per element",
        r"^(?=.*\belement\b)(?=.*\b(data)?value\b)",
        columns={"station": ("id|station(id)?",), "element": ("element",), "value": (".*value",)},
        units="tenths",
        flag_column="qflag",
        failed_flag=".+",
        elements={"TAVG": "tmean", "TMIN": "tmin", "TMAX": "tmax", "PRCP": "precip"},
    ),
    Source(
        "GHCN-Daily station file",
        "^station,date,latitude,longitude,elevation,name,",
        first_rows=_GHCN_STATION,
        columns=_GHCN_COLUMNS,
        units="tenths",
        flag_column="{}attributes",
        failed_flag=_GHCN_FAILED_CHECK,
    ),
    Source(
        "GHCN-Daily order",
        r"^(?=.*\bstation\b)(?=.*\b(tavg|tmin|tmax|prcp)\b)",
        first_rows=_GHCN_STATION,
        columns=_GHCN_COLUMNS,
        units="open",
        flag_column="{}attributes",
        failed_flag=_GHCN_FAILED_CHECK,
    ),
    Source(
        "Meteostat",
        r"\b(temp|tmin|tmax)source\b",
        units="metric",
        flag_column="{}source",
        failed_flag=r"((dwd_mosmix|metno_forecast)\s*)+",
    ),
    Source(
        "Open-Meteo",
        r"^(?=.*\btime\b)(?=.*\btemperature2m)",
        columns={
            "tmean": ("temperature2mmean",),
            "spot": ("temperature2m",),
        },
    ),
    Source(
        "NASA POWER",
        r"^(?=.*\byear\b)(?=.*\b(t2m(min|max)?|prectotcorr)\b)",
        columns={"precip": ("prectotcorr", "prectot", *USUAL_COLUMNS["precip"])},
        units_in_preamble=True,
    ),
    Source(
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
    Source(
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
    Source(
        "Campbell TOA5", r"\btimestamp\b", r"(^|,)TS(,|$)", _TOA5_COLUMNS, stamp_ends_interval=True
    ),
    Source(
        "TOA5 without its units",
        r"\btimestamp,record\b",
        "",
        _TOA5_COLUMNS,
        stamp_ends_interval=True,
    ),
    Source("plain table", ""),  # also Daymet, and exports from Meteostat
    Source("Open-Meteo, other variables", "^(locationid,)?time,", may_lack_weather=True),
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
