"""The weather, sites and observations that a forecast starts from."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import polars as pl

from phenocli.errors import InputError, UsageError, check_range, logger_of, setting, suggest
from phenocli.forecasting.data import Target
from phenocli.forecasting.datasets import Evidence, gather_evidence
from phenocli.forecasting.observations import (
    NAMES,
    NO_OBSERVATIONS,
    read_observations,
    read_sites,
    respelt,
    sites_in_observations,
)
from phenocli.forecasting.places import History, Place, camera_of, locate
from phenocli.seasons.calendar import YEAR_DAYS
from phenocli.tables.cells import match_names, name_key
from phenocli.tables.reader import Source, name_of
from phenocli.weather.columns import ColumnNames
from phenocli.weather.reading import read_weather
from phenocli.weather.station import Coordinates, Station
from phenocli.weather.units import UnitSystem

log = logger_of(__name__)

_UNNAMED_SITE = "site"
_SAME_PLACE_DEG = 1.0  # chosen so that a latitude typed without decimals still matches


@dataclass(frozen=True)
class Inputs:
    weather: Sequence[Source]
    observations: Sequence[Source] = ()
    latitude_deg: float | None = None
    sites: Source | None = None
    site: str | None = None  # only this one; also the name of dates and weather that have none
    species: Sequence[str] = ()
    phases: Sequence[str] = ()
    units: UnitSystem | None = None
    as_of: date | None = None
    weather_columns: ColumnNames | None = None
    _histories: dict[tuple[str, bool], History] = field(default_factory=dict, init=False)

    @cached_property
    def stations(self) -> dict[str, Station]:
        given = self._given_coordinates
        if isinstance(given, Mapping):
            latitudes = {name: site.latitude for name, site in given.items()}
        else:
            names = {self.site or "", *map(camera_of, self._as_observed["site"].unique())} - {""}
            latitudes = dict.fromkeys(names or [""], given.latitude if given else math.nan)
        return read_weather(
            self.weather,
            self.units,
            columns=self.weather_columns,
            sites=latitudes,
            as_of=self.as_of,
        )

    @cached_property
    def coordinates(self) -> Mapping[str, Coordinates] | Coordinates:
        """One place for all sites, or each site's. Failing all else, they are the weather's."""
        if self._given_coordinates is not None:
            return self._given_coordinates
        first, *others = stations = self.stations.values()
        if any(math.isnan(station.coordinates.latitude) for station in stations):
            raise UsageError(
                f"Give the site's latitude with {setting('lat')}, "
                f"or a table of sites with {setting('sites')}."
            )
        if others:
            return {one.name: one.coordinates for one in stations}
        log.info("Taking latitude %g from the weather.", first.coordinates.latitude)
        return Coordinates(first.coordinates.latitude)

    @cached_property
    def _given_coordinates(self) -> Mapping[str, Coordinates] | Coordinates | None:
        if self.sites is not None and self.latitude_deg is not None:
            raise UsageError(f"Give {setting('lat')} or {setting('sites')}, not both.")
        if self.latitude_deg is not None:
            check_range("lat", self.latitude_deg, -90, 90)
            return Coordinates(self.latitude_deg)
        if self.sites is not None:
            return read_sites(self.sites)
        return sites_in_observations(self.observations) or None

    @cached_property
    def _as_observed(self) -> pl.DataFrame:
        return read_observations(self.observations) if self.observations else NO_OBSERVATIONS

    @cached_property
    def _all_seen(self) -> pl.DataFrame:
        """Those after `as_of` too: they say which sites are meant, and nothing more."""
        seen = self._as_observed
        if (seen["site"] == "").any():
            seen = seen.with_columns(pl.col("site").replace("", self._only_site()))
        # Regions hold different plants, so one without a species must not be pooled with others.
        region = pl.col("site").str.extract("./([^/]+)$")
        seen = seen.with_columns(
            species=pl.coalesce(pl.col("species").replace("", None), region, pl.lit(""))
        )
        named = set(seen["species"].unique()) - {""}
        if len(named) == 1:  # a camera's dates and earlier notes, of which one names the plant
            seen = seen.with_columns(species=pl.lit(named.pop()))
        return seen

    @cached_property
    def seen(self) -> pl.DataFrame:
        """The observations up to `as_of`, as `read_observations` gives them."""
        return self._all_seen.filter(pl.col("date") <= (self.as_of or date.max))

    def wanted(self, targets: Iterable[Target]) -> list[Target]:
        """Return the targets that `species` and `phases` leave."""
        chosen = sorted(targets)
        for column, names in enumerate((self.species, self.phases)):
            known, meant = {target[column] for target in chosen}, set()
            for name in names:
                own = {one for one in known if name_key(one) == name_key(name)}
                if not column:  # a species stands for its cultivars
                    own |= {
                        one for one in known if one.casefold().startswith(f"{name.casefold()} ")
                    }
                if not own:
                    listed = ", ".join(sorted(known - {""})[:8])
                    others = f" There is {listed}." if listed else " None is named in the dates."
                    hint = suggest(name, known) or others
                    raise InputError(f"There is no {Target._fields[column]} {name!r}.{hint}")
                meant |= own
            chosen = [target for target in chosen if not names or target[column] in meant]
        return chosen

    def evidence(self) -> Evidence:
        if self.seen.is_empty():
            until = f" up to {setting('as_of', self.as_of)}" if len(self._all_seen) else ""
            raise InputError(f"{name_of(self.observations[0])} has no dates{until} to learn from.")
        wanted = self.wanted(map(Target._make, self.seen.select(Target._fields).unique().rows()))
        seen = self.seen.filter(pl.col("species").is_in([target.species for target in wanted]))
        return gather_evidence(seen, self.places(seen["site"].unique()), wanted)

    def places(
        self, names: Iterable[str], trained_at: Mapping[str, Coordinates] | None = None
    ) -> dict[str, Place]:
        """A site that a model was trained at keeps its coordinates, on which its effect rests."""
        places = locate(sorted(names), self.coordinates, self.stations, self._histories)
        for name, site in (trained_at or {}).items():
            if name not in places:
                continue
            if abs(places[name].site.latitude - site.latitude) > _SAME_PLACE_DEG:
                raise InputError(
                    f"The model knows {name!r} at latitude {site.latitude:g}, not "
                    f"{places[name].site.latitude:g}. For another place, "
                    f"give {setting('site', 'NEW_NAME')}."
                )
            places[name] = replace(places[name], site=site)
        return places

    def sites_to_forecast(self, trained_at: Mapping[str, Coordinates]) -> list[str]:
        """Name the sites, spelt as in the model's `trained_at` or else as in the observations.

        A camera stands for its regions.
        """
        observed = set(self._all_seen["site"].unique())
        known = [*trained_at, *observed]
        if self.site:
            names = [self.site]
        elif not isinstance(self.coordinates, Coordinates):
            names = list(self.coordinates)
        elif observed or len(self.stations) > 1:
            names = list(observed or self.stations)
        else:
            names = [self._only_site()]
            here = [
                name
                for name, site in trained_at.items()
                if abs(site.latitude - self.coordinates.latitude) <= _SAME_PLACE_DEG
            ]
            # A model of one's own few sites is for those sites, whatever the station is called.
            if not match_names(names, known) and here and len(here) == len(trained_at):
                names = here
        spelling = {name_key(name): name for name in reversed(known)}
        meant = defaultdict(set)
        for site in spelling.values():
            for name in (site, camera_of(site)):
                meant[name_key(name)].add(site)
        return sorted({site for name in names for site in meant.get(name_key(name), [name])})

    def dates_seen(self, forecasts: pl.DataFrame) -> pl.DataFrame:
        """Return the observations under the sites, targets and years that `forecasts` use."""
        examples = (
            forecasts.with_columns(pl.col(NAMES).fill_null(""))
            .sort(pl.col("date").is_not_null(), maintain_order=True)
            .unique(NAMES, keep="last")
            .select(*NAMES, like_year="year", like_date="date")
        )
        seen = self.seen.with_columns(respelt(self.seen[name], examples[name]) for name in NAMES)
        # 28 December may belong to the season of next January.
        years_apart = (pl.col("date") - pl.col("like_date")).dt.total_days() / YEAR_DAYS
        year = pl.coalesce(pl.col("like_year") + years_apart.round().cast(pl.Int64), "year")
        return seen.join(examples, NAMES, maintain_order="left").select(
            *NAMES, year.alias("year"), "date"
        )

    def _only_site(self) -> str:
        names = list(
            self.stations if isinstance(self.coordinates, Coordinates) else self.coordinates
        )
        if not self.site and len(names) > 1:
            raise InputError(
                "Some observations name no site, and there are several. "
                f"Add a site column, or give {setting('site')}."
            )
        return self.site or names[0] or _UNNAMED_SITE
