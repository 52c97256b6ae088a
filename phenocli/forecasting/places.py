"""Sites with their weather: whole years on the models' calendar, and the windows read from them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError, logger_of, setting, suggest
from phenocli.forecasting.data import (
    CORE_START_DAY,
    DAYLENGTH,
    DRIVERS,
    FIRST_DAY,
    TMEAN,
    TNORMAL,
    Season,
    Windows,
)
from phenocli.models.metrics import mean_of_defined
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS, year_and_day, year_start
from phenocli.tables.cells import name_key
from phenocli.weather.station import Coordinates, Station

log = logger_of(__name__)

Value = TypeVar("Value")

LONGEST_FILLED_GAP_DAYS = 5
PAST_YEARS = 20  # that a season is compared with; older weather is too much colder
_NORMAL_YEARS = 30  # the length of a climate normal
_JANUARY, _JULY = slice(0, 31), slice(181, 212)
_REVERSED_SEASONS_C = 4.0  # a tropical rainy summer can be a little cooler than its winter


@dataclass(frozen=True)
class History:
    """Days in a row, 365 to a year: day 366 is never used. There is a spare year at each end."""

    first_year: int
    values: Floats  # (variables, days), with long gaps set to the usual weather of their dates
    normal: Floats  # (days,): mean temperature of the date in the years before
    is_known: NDArray[np.bool_]  # (variables, days): measured, forecast, or inside a short gap
    is_measured: NDArray[np.bool_]  # (days,): the mean temperature is known, and is no forecast
    error_c: Floats  # (days,): the standard error of a forecast day, or of another station's
    last_day: date | None  # the last with a measured temperature
    known_end: int  # the index after the last known day
    filled_days: int

    @classmethod
    def of(cls, station: Station, is_south: bool) -> Self:
        daily = station.values.T.copy()
        given = np.flatnonzero(~np.isnan(daily[TMEAN]))
        for series in daily:
            _fill_short_gaps(series)
        last = station.first_day + (int(given[-1]) if len(given) else -1)
        first_year = year_and_day(station.first_day, is_south)[0] - 1
        years = range(first_year, year_and_day(last, is_south)[0] + 3)
        ordinals = np.add.outer([year_start(year, is_south) for year in years], np.arange(DAYS))
        places = ordinals - station.first_day
        padded = np.column_stack([daily, np.full(len(daily), np.nan)])
        places = np.where((places >= 0) & (places < daily.shape[1]), places, -1)
        grid = padded[:, places]
        is_known = ~np.isnan(grid)
        is_measured = is_known[TMEAN] & ~np.append(station.is_forecast, False)[places]
        grid = np.where(is_known, grid, np.array([_usual_year(years) for years in grid])[:, None])
        return cls(
            first_year,
            grid.reshape(len(grid), -1),
            _normals(grid[TMEAN], is_measured).ravel(),
            is_known.reshape(len(grid), -1),
            is_measured.ravel(),
            np.nan_to_num(np.append(station.error_c, 0))[places].ravel(),
            station.last_measured,
            int((ordinals <= last).sum()),
            int((is_known[TMEAN] & ~np.isin(places, given)).sum()),
        )

    @cached_property
    def years(self) -> range:
        """The years that have a window on both axes."""
        return range(self.first_year + 1, self.first_year + len(self.normal) // DAYS)

    @cached_property
    def has_begun(self) -> NDArray[np.bool_]:
        """For each day, whether the record reaches back to it."""
        return np.logical_or.accumulate(self.is_known[TMEAN])

    @property
    def climate_c(self) -> tuple[float, float]:
        """The mean temperatures of this calendar's January and July; NaN if one is unknown."""
        values, known = (days[TMEAN].reshape(-1, DAYS) for days in (self.values, self.is_known))
        january, july = (mean_of_defined(values[:, d][known[:, d]]) for d in (_JANUARY, _JULY))
        return january, july

    def covers(self, year: int, season: Season) -> bool:
        return not has_long_gap(self.is_known[TMEAN, self.window(year, season)])

    def leads_up_to(self, years: Indices, days: Indices, season: Season) -> NDArray[np.bool_]:
        """Flag the dates before which the season, and at least a month, has no long gap."""
        first = FIRST_DAY[season]
        last = (days - first).clip(0, DAYS - 1)
        start = np.minimum(CORE_START_DAY[season] - first, last - 30).clip(min=0)
        offsets = (years - self.first_year) * DAYS + first - 1
        missing = np.append(0, np.cumsum(~self.is_known[TMEAN]))
        before, after = missing.take([offsets + start, offsets + last + 1], mode="clip")
        return np.asarray(np.isin(years, self.years) & (after - before <= LONGEST_FILLED_GAP_DAYS))

    def window(self, year: int, season: Season) -> slice:
        start = (year - self.first_year) * DAYS + FIRST_DAY[season] - 1
        return slice(start, start + DAYS)


def has_long_gap(is_known: NDArray[np.bool_]) -> bool:
    """A few unknown days can only be a record's very first or last, and do no harm."""
    return bool(np.count_nonzero(~is_known) > LONGEST_FILLED_GAP_DAYS)


def _fill_short_gaps(series: Floats) -> None:
    known = np.flatnonzero(~np.isnan(series))
    if len(known) < 2:
        return
    missing = np.flatnonzero(np.isnan(series[: known[-1]]))
    missing = missing[missing > known[0]]
    following = np.searchsorted(known, missing)
    short = missing[known[following] - known[following - 1] <= LONGEST_FILLED_GAP_DAYS + 1]
    series[short] = np.interp(short, known, series[known])


def _usual_year(years: Floats) -> Floats:
    """Return each date's mean. Dates that no year has are bridged; with none at all it is NaN."""
    counts = (~np.isnan(years)).sum(axis=0)
    dates = np.flatnonzero(counts)
    if not len(dates):
        return np.full(DAYS, np.nan)
    means = np.nansum(years, axis=0)[dates] / counts[dates]
    return np.asarray(np.interp(np.arange(DAYS), dates, means, period=DAYS))


def _normals(years: Floats, is_known: NDArray[np.bool_]) -> Floats:
    """Average each date over the years before. The first year stands for itself."""
    sums, counts = (
        np.vstack([np.zeros(DAYS), part.cumsum(axis=0)[:-1]])
        for part in (np.where(is_known, years, 0), is_known)
    )
    oldest = np.maximum(np.arange(len(years)) - _NORMAL_YEARS, 0)
    sums, counts = sums - sums[oldest], counts - counts[oldest]
    return np.where(counts > 0, sums / np.maximum(counts, 1), years)


def day_lengths_h(latitude_deg: float) -> Floats:
    """Return the hours from sunrise to sunset on days 1 to 365, as phenor reckons them."""
    tilt = math.radians(23.439) * np.cos(np.pi * (np.arange(1, DAYS + 1) + 11) / 182.625)
    cosine = (math.tan(math.radians(latitude_deg)) * np.tan(tilt)).clip(-1, 1)
    return np.asarray(24 / np.pi * np.arccos(cosine))


@dataclass(frozen=True, eq=False)
class Place:
    name: str
    site: Coordinates
    history: History

    @property
    def is_south(self) -> bool:
        return self.site.latitude < 0

    @cached_property
    def day_lengths(self) -> dict[Season, Floats]:
        lengths = day_lengths_h(abs(self.site.latitude))
        return {season: np.roll(lengths, 1 - first) for season, first in FIRST_DAY.items()}


def camera_of(site: str) -> str:
    """Return a site's name without its region. `dates` names a camera's regions `camera/region`."""
    return site.rpartition("/")[0] or site


def _of_site(by_key: Mapping[str, Value], site: str) -> Value | None:
    return by_key.get(name_key(site), by_key.get(name_key(camera_of(site))))


def locate(
    names: Iterable[str],
    sites: Mapping[str, Coordinates] | Coordinates,
    stations: Mapping[str, Station],
    histories: dict[tuple[str, bool], History],
) -> dict[str, Place]:
    """Give each name its coordinates and weather. One site, or one station, serves all names.

    `histories` keeps those of each station and hemisphere between calls.
    """
    station_by_key = {name_key(name): station for name, station in stations.items()}
    site_by_key = (
        {} if isinstance(sites, Coordinates) else {name_key(n): s for n, s in sites.items()}
    )
    places, filled = {}, 0
    for name in names:
        site = sites if isinstance(sites, Coordinates) else _of_site(site_by_key, name)
        if site is None:
            raise InputError(
                f"{setting('sites')} has no row for {name!r}.{suggest(name, site_by_key)}"
            )
        station = _of_site(station_by_key, name)
        if len(stations) == 1:
            (station,) = stations.values()
        if station is None:
            raise InputError(
                f"There is no weather for the site {name!r}.{suggest(name, stations)} With several "
                f"stations ({', '.join(list(stations)[:4])}) their names must be the sites'."
            )
        key = station.name, site.latitude < 0
        if key not in histories:
            histories[key] = History.of(station, key[1])
            filled += histories[key].filled_days
            january_c, july_c = histories[key].climate_c
            if july_c - january_c < -_REVERSED_SEASONS_C:
                log.warning(
                    "The weather of %r has the seasons of the other hemisphere, so its dates will "
                    "be wrong. Check latitude %g: south is negative.",
                    name,
                    site.latitude,
                )
        places[name] = Place(name, site, histories[key])
    if filled:
        log.info(
            "Filled %d missing day(s) of temperature, in gaps of up to %d days.",
            filled,
            LONGEST_FILLED_GAP_DAYS,
        )
    return places


def make_windows(site_years: Sequence[tuple[Place, int]], season: Season) -> Windows:
    weather = np.empty((len(site_years), len(DRIVERS), DAYS))
    for days, (place, year) in zip(weather, site_years, strict=True):
        window = place.history.window(year, season)
        days[:DAYLENGTH] = place.history.values[:, window]
        days[DAYLENGTH] = place.day_lengths[season]
        days[TNORMAL] = place.history.normal[window]
    weather[:, np.isnan(weather[:, :, 0]).any(axis=0)] = np.nan  # what one site lacks, all do
    sites = [place.site for place, _ in site_years]
    return Windows(
        season,
        weather,
        np.array([place.name for place, _ in site_years], str),
        np.array([year for _, year in site_years], np.intp),
        np.array([abs(site.latitude) for site in sites]),
        np.array([site.longitude + 180 * (site.latitude < 0) for site in sites]),
        np.array([site.elevation for site in sites]),
    )
