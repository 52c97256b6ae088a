"""What each provider's files look like.

A new provider is a new entry in FORMATS. Columns are named by patterns for their letters and
digits, in lower case and without the unit: `tmax` fits `T_max (°C)`. Of several patterns, the
first that fits a column counts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from phenocli.weather.units import UnitRule

Patterns = tuple[str, ...]

_TEMPERATURE = "(daily)?(air)?(t|ta|tair|temp|temperature)(air)?(2m)?"
_LOGGED = "(air(t|temp|temperature)|ta|tair|temp|temperature)[cf]?(2m)?"


def _statistic(words: str) -> str:
    return f"(daily)?({words})(daily)?{_TEMPERATURE}|{_TEMPERATURE}({words})"


# `spot` is the temperature at one moment, which cannot stand for a day's mean.
USUAL_COLUMNS: Mapping[str, Patterns] = {
    "site": (
        *("site", "camera", "siteid", "sitename", "stations?(id|abbr|code)?", "stationname"),
        *("location", "locationid"),
    ),
    "date": ("date", "datetime|timestamp|datum", "time"),
    "year": ("year|yr|yyyy",),
    "month": ("month|mo|mm",),
    "day": ("day|dy|dd",),
    "doy": ("doy|yday|dayofyear|jday|julianday",),
    "hour": ("hour|hr|time",),
    "tmean": (_statistic("mean|avg|ave|average"), "tg|tm|tas", _TEMPERATURE),
    "tmin": (_statistic("min|minimum|low"), "tn|tasmin|tmmn"),
    "tmax": (_statistic("max|maximum|high"), "tx|tasmax|tmmx"),
    "precip": (
        "(daily|total)?(precip|precipitation|prcp|prec|ppt)(sum|total|tot)?",
        "(daily|total)?(rain|rainfall)(mm)?(sum|total|tot)?|rr|pr",
    ),
    "vpd": ("(vpd|vapou?rpressuredeficit)(mean|avg)?",),
    "is_forecast": ("isforecast",),
    "latitude": ("latitude|lat",),
    "longitude": ("longitude|long?",),
    "elevation": ("elevation|altitude",),
}


@dataclass(frozen=True)
class Format:
    """How a provider or a logger lays out its files."""

    name: str
    header: str  # a pattern to be found in the column names, joined by commas
    first_rows: str = ""  # and one to be found in the first rows
    columns: Mapping[str, Patterns] = field(default_factory=dict)  # where not as usual
    units: UnitRule = "usual"
    implied_units: Mapping[str, str] = field(default_factory=dict)  # where a column states none
    remarks: str = ""  # a pattern for what is no part of a column's name; some header must have it
    units_in_preamble: bool = False
    may_lack_weather: bool = False
    stamp_ends_interval: bool = False
    flag_column: str | None = None  # `{}` stands for the name of the column that it judges
    failed_flag: str = ""  # a pattern for the flags of values that count as missing
    elements: Mapping[str, str] = field(default_factory=dict)  # where a row holds one variable


def _flux_tower(name: str) -> Patterns:
    """Prefer a gap-filled series (`_F`), then the tower's own, then its highest sensor's."""
    ends = ("f", "fmds", "pif", "", "pi", "(pi)?f111", "(pi)?111", r"(pi)?f?\d+a?", "era5?")
    return tuple(name + end for end in ends)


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
        columns={"site": ("id|station(id)?",), "element": ("element",), "value": (".*value",)},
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
    Format("chillR", r"\b(yearmoda|notmin)\b", columns={"date": ()}),  # its DATE may be 02-01-58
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
    Format(
        "FLUXNET, AmeriFlux and ICOS",
        r"\b(timestamp(start|end)|taf(qc|mds)|taera)\b|^(?=.*\btaf\b)(?=.*\b(timestamp|vpdf|pf)\b)",
        columns={
            "date": ("timestampstart", *USUAL_COLUMNS["date"]),
            "tmean": _flux_tower("ta"),
            "tmin": _flux_tower("tmin"),
            "tmax": _flux_tower("tmax"),
            "precip": _flux_tower("p"),
            "vpd": _flux_tower("vpd"),
        },
        units="metric",
        implied_units={"vpd": "hPa"},
    ),
    Format(
        "ECA&D",
        r"\bsouid\b",
        columns={"site": ("staid",)},
        implied_units=dict.fromkeys(("tmean", "tmin", "tmax"), "0.1 C") | {"precip": "0.1 mm"},
        flag_column="q{}",
        failed_flag="1|9",
    ),
    Format(
        "ERA5 time series",
        r"^(?=.*\bvalidtime\b)(?=.*\b(t2m|tp)\b)",
        columns={"date": ("validtime",), "hour": (), "tmean": ("t2m",), "precip": ("tp",)},
        implied_units={"tmean": "K", "precip": "m"},
    ),
    Format(
        "APSIM", r"^(?=.*\bm(ax|in)t\b)(?!.*\b(month|mo|mm)\b)", columns={"doy": ("day|doy|yday",)}
    ),
    Format(
        "HOBO",
        "",
        remarks=r"\(?(LGR|SEN) S/N.*|^Ch: ?\d+ *-|, ?GMT ?[-+]\d.*| : (Avg|Min|Max)\b",
    ),
    Format("plain table", ""),  # also Daymet, TOMST, and exports from Meteostat
    Format("Open-Meteo, other variables", "^(locationid,)?time,", may_lack_weather=True),
)

# A line that tells that a file's columns are separated by blanks.
BLANK_SEPARATED = r"\[weather\.met\.weather\]"

_TOMST_START = r"\d+,[\d./-]{6,10}( [\d:]{4,8})?,-?\d{1,2},-?[\d.,]{1,10}"  # index, UTC, zone, T1
# Files that come with no header: a pattern for the first row, and the columns that it implies.
HEADERLESS = {
    rf"{_GHCN_STATION},\d{{8}},[A-Z0-9]{{4}},-?\d+(,[^,]*){{0,4}}": (
        *("ID", "DATE", "ELEMENT", "DATA_VALUE", "M_FLAG", "Q_FLAG", "S_FLAG", "OBS_TIME"),
    ),
    r"\d{4}-\d\d-\d\d(,(-?\d+\.\d)?){4}(,[\d.]*){6}": (  # Meteostat's older bulk files
        *("date", "tavg", "tmin", "tmax", "prcp", "snow", "wdir", "wspd", "wpgt", "pres", "tsun"),
    ),
    rf"{_TOMST_START}(,-200([.,]0+)?){{2}},\d+,\d+,\d,?": (  # TOMST with one sensor
        *("index", "datetime", "zone", "temp (°C)", "none", "none", "raw", "shake", "error"),
    ),
    rf"{_TOMST_START}(,-?[\d.,]{{1,10}}){{2}},\d+,\d+,\d,?": (  # TOMST TMS
        *("index", "datetime", "zone", "soil", "surface", "temp (°C)", "raw", "shake", "error"),
    ),
}
