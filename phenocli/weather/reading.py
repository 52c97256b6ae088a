"""Reading weather files into stations: whose rows they are, and whether their units fit."""

import math
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from phenocli.errors import InputError, UsageError, logger_of, setting
from phenocli.numeric import Floats
from phenocli.seasons.calendar import YEAR_DAYS
from phenocli.tables.cells import match_names, name_key
from phenocli.tables.reader import Source, as_sources, name_of
from phenocli.weather.columns import ColumnFinder, ColumnNames
from phenocli.weather.records import read_records
from phenocli.weather.sources import combine
from phenocli.weather.station import (
    DAY,
    TEMPERATURES,
    TMAX,
    TMEAN,
    TMIN,
    Records,
    Station,
    day_span,
)
from phenocli.weather.units import CELSIUS, FAHRENHEIT, UnitSystem

log = logger_of(__name__)

Files = list[list[Records]]  # the rows of each file, in the order given

_MAX_STATION_DAYS = 100_000_000
_MONTH_SECONDS = YEAR_DAYS * DAY / 12
# Bounds chosen some degrees above the warmest monthly means on Earth, in degrees C by latitude.
_LATITUDES = (20, 30, 40, 50, 60, 70, 80)
_WARMEST_MIDWINTER = (33, 25, 18, 13, 9, 5, 0)
_WARMEST_MIDSUMMER = (43, 43, 39, 31, 25, 21, 12)
_ODD_MONTH_C = 12  # about the largest monthly anomalies of continental winters
_FEWEST_ODD_DAYS = 5  # within one table; a choice, so that a day of föhn passes
_ELSEWHERE_DEG = 2  # of latitude: some 200 km
_STATE_THE_UNIT = "State each file's unit in its header, as in 'tmin (°F)' or 'tmin (°C)'"


def read_weather(
    sources: Source | Sequence[Source],
    units: UnitSystem | None = None,
    *,
    columns: ColumnNames | None = None,
    sites: Mapping[str, float] | None = None,
    as_of: date | None = None,
) -> dict[str, Station]:
    """Return daily weather by station name, which is empty if the tables name none.

    Args:
        sources: In order of trust. A later one only supplies what the earlier ones lack.
        units: Those of the columns whose unit neither the table nor its format fixes.
        columns: Headers by their role, for tables whose columns are not recognised.
        sites: The latitude, or NaN, of each site that the weather is for. One may have no name.
        as_of: Nothing that was not known on this day has any part in the result.
    """
    finder, given = ColumnFinder.of(columns), as_sources(sources)
    files = [read_records(source, finder, units) for source in given]
    names = list(map(name_of, given))
    finder.check_all_found(", ".join(names))
    by_station = _group_by_station(files, [name for name in sites or () if name])
    _check_span(by_station)
    latitudes = _latitudes(list(by_station), sites or {})
    stations = {}
    for name, own in by_station.items():
        stations[name] = combine(name, own, as_of)
        tables = [part for parts in own for part in parts]
        if len(stuck := stations[name].stuck_days):  # or a high value would pass for degrees F
            sound = (np.flatnonzero(~np.isin(part.stamps // DAY, stuck)) for part in tables)
            tables = [
                part.take(rows) for part, rows in zip(tables, sound, strict=True) if len(rows)
            ]
        _check_units(tables, latitudes[name], units)
    has_weather = not all(np.isnan(one.values[:, TMEAN]).all() for one in stations.values())
    is_cut = as_of and any(day_span(parts)[-1] > as_of.toordinal() for parts in files if parts)
    if not (has_weather or is_cut):
        raise InputError(
            f"No day has a temperature in {', '.join(names)}. It needs a column tmean, or "
            "both tmin and tmax, with a row a day or with readings at most 6 hours apart."
        )
    for name, parts in zip(names, files, strict=True):
        if all(np.isnan(part.values[:, TEMPERATURES]).all() for part in parts):
            log.warning("%s has no temperatures in a column named like tmean, tmin or tmax", name)
    return stations


def _group_by_station(files: Files, sites: Sequence[str]) -> dict[str, Files]:
    """Sort the rows by station. Those that name none belong to the only one.

    For a single site, that is the station of its name, or else all files with one station each.
    """
    spellings: dict[str, str] = {}
    groups: dict[str, dict[int, list[Records]]] = {}
    for index, parts in enumerate(files):
        for part in parts:
            name = spellings.setdefault(name_key(part.station), part.station)
            groups.setdefault(name, {}).setdefault(index, []).append(part)
    named = [name for name in groups if name]
    if len(sites) == 1 and len(named) > 1:
        if own := match_names(sites, named):
            named = list(own.values())
        elif all(len({name_key(part.station) for part in parts}) <= 1 for parts in files):
            return {named[0]: [parts for parts in files if parts]}
    if "" not in groups or not named:
        return {name: list(groups[name].values()) for name in named or groups}
    nameless = groups[""]
    is_mixed = any(index in groups[name] for name in groups if name for index in nameless)
    if len(named) > 1 or (is_mixed and len(groups) > 2):
        raise InputError(
            f"{next(iter(nameless.values()))[0].place(0)}: no station is named, while other rows "
            f"name {len(groups) - 1}. Give every row its station in a site column."
        )
    own_files = (
        [p for p in parts if name_key(p.station) in ("", name_key(named[0]))] for parts in files
    )
    return {named[0]: [parts for parts in own_files if parts]}


def _check_span(by_station: Mapping[str, Files]) -> None:
    """Every day from a station's first to its last takes memory, whether it has a row or not."""
    spans = {
        name: len(day_span([part for parts in files for part in parts]))
        for name, files in by_station.items()
    }
    if sum(spans.values()) > _MAX_STATION_DAYS:
        longest = max(spans, key=spans.__getitem__)
        raise InputError(
            f"The weather spans over {_MAX_STATION_DAYS:,} station-days; {longest!r} in "
            f"{by_station[longest][0][0].file} has {spans[longest]:,}. Give less of it."
        )


def _latitudes(stations: Sequence[str], sites: Mapping[str, float]) -> dict[str, float]:
    """Return the latitude that the user gives for each station, or NaN."""
    site_of = match_names(stations, sites)
    distinct = set(sites.values())
    for_all = distinct.pop() if len(distinct) == 1 else math.nan
    return {name: sites[site_of[name]] if name in site_of else for_all for name in stations}


class _Month(NamedTuple):
    """The temperature of one table in a twelfth of a year."""

    mean_c: float
    days: float
    part: Records
    row: int  # its first

    def __str__(self) -> str:
        start = date.fromordinal(int(self.part.stamps[self.row]) // DAY)
        return f"{self.mean_c:.0f} °C in the weeks from {start} ({self.part.place(self.row)})"


def _check_units(parts: Sequence[Records], latitude: float, asked: UnitSystem | None) -> None:
    """Check one station's tables against the place, and those with no unit against the others."""
    for part in parts:
        if abs(part.coordinates.latitude - latitude) > _ELSEWHERE_DEG:
            log.warning(
                "%s is for latitude %g, and the site is at %g. South is negative.",
                *(part.file, part.coordinates.latitude, latitude),
            )
        if part.assumed_unit == CELSIUS.name and not asked:
            _check_against_place(
                part, part.coordinates.latitude if math.isnan(latitude) else latitude
            )
    if any(part.assumed_unit for part in parts):
        _check_against_each_other(parts)


def _temperatures(part: Records) -> Floats:
    tmean, tmin, tmax = (part.values[:, variable] for variable in (TMEAN, TMIN, TMAX))
    return np.where(np.isnan(tmean), (tmin + tmax) / 2, tmean)


def _check_against_place(part: Records, latitude: float) -> None:
    """Refuse a winter in degrees F, of which no single value is impossible in degrees C."""
    temperatures = _temperatures(part)
    if math.isnan(latitude) or not (known := ~np.isnan(temperatures)).any():
        return
    winter, summer = (
        np.interp(abs(latitude), _LATITUDES, bound)
        for bound in (_WARMEST_MIDWINTER, _WARMEST_MIDSUMMER)
    )
    months_since_mid_january = part.stamps[known] / _MONTH_SECONDS - 0.6
    season = np.cos(np.pi * months_since_mid_january / 6).mean() * math.copysign(1, latitude)
    warmest = (summer + winter - season * (summer - winter)) / 2
    mean = temperatures[known].mean()
    if mean > warmest + _ODD_MONTH_C / math.sqrt(np.ptp(part.stamps) / DAY + 1):
        raise UsageError(
            f"{part.file} averages {mean:.0f} degrees, too warm for °C at latitude {latitude:g} at "
            f"that time of year. If it is °F, pass {setting('units', 'imperial')} or head the "
            "columns like 'tmin (°F)'. Else check the latitude: south is negative."
        )


def _monthly_means(part: Records) -> Floats:
    """Return a row for each twelfth of a year: which twelfth, its mean, days and first row."""
    temperatures = _temperatures(part)
    rows = np.flatnonzero(~np.isnan(temperatures))
    months, first, index, counts = np.unique(
        (part.stamps[rows] / _MONTH_SECONDS).astype(np.intp), True, True, True
    )
    means = np.bincount(index, temperatures[rows]) / counts
    days = np.count_nonzero(np.bincount(part.stamps // DAY - part.days.start))
    rows_a_day = 1 if part.is_daily else len(rows) / days
    return np.column_stack([months % 12, means, counts / rows_a_day, rows[first]])


def _check_against_each_other(parts: Sequence[Records]) -> None:
    """Refuse months that lie as far above the same month of other years or files as °F above °C."""
    by_part = list(map(_monthly_means, parts))
    part_of = np.repeat(np.arange(len(parts)), list(map(len, by_part)))
    twelfths, means, lengths, rows = np.vstack(by_part).T
    order = np.lexsort([means, twelfths])
    is_odd = (np.diff(twelfths[order]) == 0) & (np.diff(means[order]) >= _ODD_MONTH_C)
    for pair in zip(order[:-1][is_odd], order[1:][is_odd], strict=True):
        cold, warm = (_Month(means[n], lengths[n], parts[part_of[n]], int(rows[n])) for n in pair)
        gap, days = warm.mean_c - cold.mean_c, max(min(cold.days, warm.days), 1)
        is_one_spell = cold.part is warm.part and days < _FEWEST_ODD_DAYS
        if is_one_spell or not (warm.part.assumed_unit or cold.part.assumed_unit):
            continue
        converted = (warm.mean_c - FAHRENHEIT.zero) * FAHRENHEIT.size
        if gap > _ODD_MONTH_C * (1 + days**-0.5) and abs(converted - cold.mean_c) < gap / 2:
            raise UsageError(
                f"The weather is {warm}, but {cold}, as if the first were in °F and the "
                f"second in °C. {_STATE_THE_UNIT}."
            )
