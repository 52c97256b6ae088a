"""The files and flags that forecasting starts from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from phenocli.errors import InputError, UsageError, suggest
from phenocli.forecasting.data import Target
from phenocli.forecasting.datasets import Evidence, gather_evidence
from phenocli.forecasting.observations import (
    Observation,
    Site,
    read_observations,
    read_sites,
    sites_in_observations,
)
from phenocli.forecasting.outlook_row import Forecast
from phenocli.forecasting.places import Place, locate
from phenocli.tables.cells import name_key
from phenocli.weather.reading import read_weather
from phenocli.weather.station import Station
from phenocli.weather.units import UnitSystem

_UNNAMED_SITE = "site"
_SAME_PLACE_DEG = 1.0
_YEAR_DAYS = 365.25


@dataclass(frozen=True)
class Sources:
    weather: Sequence[Path]
    observation_files: Sequence[Path] = ()
    latitude_deg: float | None = None
    sites_file: Path | None = None
    site: str | None = None  # only this one; also the name of dates and weather that have none
    species: Sequence[str] = ()
    phases: Sequence[str] = ()
    units: UnitSystem | None = None
    as_of: date | None = None

    @cached_property
    def stations(self) -> dict[str, Station]:
        return read_weather(self.weather, self.units)

    @cached_property
    def sites(self) -> Mapping[str, Site] | Site:
        if self.sites_file and self.latitude_deg is not None:
            raise UsageError("Give --lat or --sites, not both.")
        if self.latitude_deg is not None:
            if not -90 <= self.latitude_deg <= 90:
                raise UsageError(f"--lat {self.latitude_deg:g} is not between -90 and 90.")
            return Site(self.latitude_deg)
        if self.sites_file:
            return read_sites(self.sites_file)
        if sites := sites_in_observations(self.observation_files):
            return sites
        raise UsageError("Give the site's latitude with --lat, or a table of sites with --sites.")

    @cached_property
    def all_observations(self) -> list[Observation]:
        """Those after `as_of` too: they say which sites are meant, and nothing more."""
        observations = read_observations(self.observation_files) if self.observation_files else []
        if any(not seen.site for seen in observations):
            name = self._only_site()
            observations = [
                seen if seen.site else replace(seen, site=name) for seen in observations
            ]
        named = {seen.species for seen in observations} - {""}
        if len(named) == 1:  # a camera's dates and earlier notes, of which one names the plant
            (species,) = named
            observations = [o if o.species else replace(o, species=species) for o in observations]
        return observations

    @cached_property
    def observations(self) -> list[Observation]:
        last = (self.as_of or date.max).toordinal()
        return [seen for seen in self.all_observations if seen.day <= last]

    def wanted(self, targets: Iterable[Target]) -> list[Target]:
        """Return the targets that --species and --phase leave."""
        chosen = sorted(targets)
        for field, names in enumerate((self.species, self.phases)):
            known = {target[field] for target in chosen}
            for name in names:
                if name_key(name) not in map(name_key, known):
                    listed = ", ".join(sorted(known - {""})[:8])
                    others = f" There is {listed}." if listed else " None is named in the dates."
                    hint = suggest(name, known) or others
                    raise InputError(f"There is no {Target._fields[field]} {name!r}.{hint}")
            keys = set(map(name_key, names))
            chosen = [target for target in chosen if not keys or name_key(target[field]) in keys]
        return chosen

    def evidence(self) -> Evidence:
        if not self.observations:
            until = f" up to --as-of {self.as_of}" if self.all_observations else ""
            raise InputError(f"{self.observation_files[0]} has no dates{until} to learn from.")
        wanted = self.wanted({Target(seen.species, seen.phase) for seen in self.observations})
        species = {target.species for target in wanted}
        observations = [seen for seen in self.observations if seen.species in species]
        return gather_evidence(observations, self.places({o.site for o in observations}), wanted)

    def places(
        self, names: Iterable[str], trained_at: Mapping[str, Site] | None = None
    ) -> dict[str, Place]:
        """A site that a model was trained at keeps its coordinates, on which its effect rests."""
        places = locate(sorted(names), self.sites, self.stations, self.as_of)
        for name, site in (trained_at or {}).items():
            if name not in places:
                continue
            if abs(places[name].site.latitude - site.latitude) > _SAME_PLACE_DEG:
                raise InputError(
                    f"The model knows {name!r} at latitude {site.latitude:g}, not "
                    f"{places[name].site.latitude:g}. For another place, give --site NEW_NAME."
                )
            places[name] = replace(places[name], site=site)
        return places

    def sites_to_forecast(self, trained_at: Mapping[str, Site]) -> list[str]:
        """Name the sites, spelt as in the model's `trained_at` or else as in the observations."""
        observed = {seen.site for seen in self.all_observations}
        spelling = {name_key(name): name for name in (*observed, *trained_at)}
        if self.site:
            names = [self.site]
        elif not isinstance(self.sites, Site):
            names = list(self.sites)
        elif observed or len(self.stations) > 1:
            names = list(observed or self.stations)
        else:
            names = [self._only_site()]
            here = [
                name
                for name, site in trained_at.items()
                if abs(site.latitude - self.sites.latitude) <= _SAME_PLACE_DEG
            ]
            # A model of one's own few sites is for those sites, whatever the station is called.
            if name_key(names[0]) not in spelling and here and len(here) == len(trained_at):
                names = here
        return sorted({spelling.get(name_key(name), name) for name in names})

    def dates_seen(
        self, forecasts: Iterable[Forecast]
    ) -> dict[tuple[str, Target], dict[int, list[date]]]:
        """Return the observed dates under the sites, targets and years that `forecasts` use."""
        examples = {
            tuple(map(name_key, (row.site, *row.target))): row
            for row in sorted(forecasts, key=lambda row: row.day is not None)
        }
        seen: dict[tuple[str, Target], dict[int, list[date]]] = {}
        for row in self.observations:
            if like := examples.get(tuple(map(name_key, (row.site, row.species, row.phase)))):
                year = row.year
                if like.day:  # 28 December may belong to the season of next January
                    year = like.year + round((row.day - like.day.toordinal()) / _YEAR_DAYS)
                by_year = seen.setdefault((like.site, like.target), {})
                by_year.setdefault(year, []).append(date.fromordinal(row.day))
        return seen

    def _only_site(self) -> str:
        names = list(self.stations if isinstance(self.sites, Site) else self.sites)
        if not self.site and len(names) > 1:
            raise InputError(
                "Some observations name no site, and there are several. "
                "Add a site column, or give --site NAME."
            )
        return self.site or names[0] or _UNNAMED_SITE
