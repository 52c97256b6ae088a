"""Sites with their weather, and the windows that models read from it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from phenocli.errors import InputError, suggest
from phenocli.forecasting.calendar import day_lengths_h
from phenocli.forecasting.data import DAYLENGTH, DAYS, DRIVERS, FIRST_DAY, TNORMAL, Season, Windows
from phenocli.forecasting.history import LONGEST_FILLED_GAP_DAYS, History
from phenocli.forecasting.sites import Site
from phenocli.numeric import Floats
from phenocli.tables.cells import name_key
from phenocli.weather.station import Station

log = logging.getLogger(__name__)

_REVERSED_SEASONS_C = 4.0  # a tropical rainy summer can be a little cooler than its winter


@dataclass(frozen=True, eq=False)
class Place:
    name: str
    site: Site
    history: History

    @property
    def is_south(self) -> bool:
        return self.site.latitude < 0

    @cached_property
    def day_lengths(self) -> dict[Season, Floats]:
        lengths = day_lengths_h(abs(self.site.latitude))
        return {season: np.roll(lengths, 1 - first) for season, first in FIRST_DAY.items()}


def locate(
    names: Iterable[str],
    sites: Mapping[str, Site] | Site,
    stations: Mapping[str, Station],
    as_of: date | None = None,
) -> dict[str, Place]:
    """Give each name its coordinates and weather. One site, or one station, serves all names."""
    station_by_key = {name_key(name): station for name, station in stations.items()}
    site_by_key = {} if isinstance(sites, Site) else {name_key(n): s for n, s in sites.items()}
    histories: dict[tuple[str, bool], History] = {}
    places = {}
    for name in names:
        site = sites if isinstance(sites, Site) else site_by_key.get(name_key(name))
        if site is None:
            raise InputError(f"--sites has no row for {name!r}.{suggest(name, site_by_key)}")
        station = station_by_key.get(name_key(name))
        if len(stations) == 1:
            (station,) = stations.values()
        if station is None:
            raise InputError(
                f"There is no weather for the site {name!r}.{suggest(name, stations)} With several "
                f"stations ({', '.join(list(stations)[:4])}) their names must be the sites'."
            )
        key = station.name, site.latitude < 0
        if key not in histories:
            histories[key] = History.of(station, key[1], as_of)
            if histories[key].summer_excess_c < -_REVERSED_SEASONS_C:
                log.warning(
                    "The weather of %r has the seasons of the other hemisphere, so its dates will "
                    "be wrong. Check latitude %g: south is negative.",
                    name,
                    site.latitude,
                )
        places[name] = Place(name, site, histories[key])
    if filled := sum(history.filled_days for history in histories.values()):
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
