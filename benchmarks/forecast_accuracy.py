"""Score date models on years that they never saw.

Usage: python benchmarks/forecast_accuracy.py SHARED_FOLDER PART [METHOD...]

PART is orchards, auto, intervals, phenoflex, spring or autumn. In each, `auto` takes a prior that
was fitted without the set. `spring` and `autumn` are the tables of Garnot et al. on their
structured split. The Swiss sites get the weather of Bern, made colder by 0.55 C for each 100 m of
elevation above that station.
"""

import sys
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.forecasting.data import Target
from phenocli.forecasting.datasets import gather_evidence
from phenocli.forecasting.forecast import SCHEMA
from phenocli.forecasting.methods import METHODS, FitSettings, serves
from phenocli.forecasting.observations import read_observations, read_sites
from phenocli.forecasting.outlook import Outlook, forecast_rows
from phenocli.forecasting.places import locate
from phenocli.forecasting.scores import ranking
from phenocli.forecasting.study import Design, compare, fit_best
from phenocli.weather.reading import read_weather
from phenocli.weather.station import Station

sys.path.append(str(Path(__file__).parent.parent))
from scripts.fit_forecast_prior import all_cases, fit

COLOURING = (
    *("Horse_chestnut", "European_beech", "European_white_birch", "Common_rowan"),
    *("Small_leaved_lime", "Large_leaved_lime"),
)
SWISS = {
    "spring": [Target(species, "leaf_unfolding") for species in (*COLOURING, "Hazel")]
    + [Target(species, "needle_emergence") for species in ("Common_spruce", "European_larch")],
    "autumn": [Target(species, "leaf_colouring") for species in COLOURING]
    + [Target("European_larch", "needle_colouring")],
}
PHENOCAM = {
    "spring": [Target("deciduous_broadleaf", "greenup")],
    "autumn": [Target("deciduous_broadleaf", "senescence")],
}
TO_2012 = Design(train_until=2012, test_from=2013)
STRUCTURED = Design(train_until=2002, test_from=2013)
TESTED_SHARE = 0.28  # of an orchard's years
WARM_WINTERS = "meknes", "sfax"


class ObservedSet:
    """One folder of data/phenology."""

    def __init__(self, folder, targets=None):
        self.name, self.targets, self.settings = folder.name, targets, FitSettings(workers=1)
        self.observations = read_observations(list(folder.glob("observations*")))
        self.sites = read_sites(folder / "sites.csv")
        if folder.name != "swiss":
            self.stations = read_weather([folder / "weather.csv.gz"])
            return
        (bern,) = read_weather([folder / "station_bern.csv.gz"]).values()
        self.stations = {}
        for name, site in self.sites.items():
            change = round(-0.0055 * (site.elevation - 553), 1) * np.array([1, 1, 1, 0, 0])
            self.stations[name] = replace(bern, name=name, values=bern.values + change)

    def left_out_of(self, cases):
        others = [own for name, own in cases.items() if not name.startswith(self.name)]
        self.settings = replace(self.settings, prior=fit(others))
        return self

    @cached_property
    def places(self):
        return locate(self.observations["site"].unique(), self.sites, self.stations, {})

    def evidence(self, wanted, seen=None):
        return gather_evidence(self.observations if seen is None else seen, self.places, wanted)

    def predict(self, method, known, tested, lead_days=None):
        """Fit on the `known` dates. Return `tested` with the `predicted` date and its interval."""
        targets = list(map(Target._make, tested.select("species", "phase").unique().rows()))
        evidence = self.evidence(targets, known)
        if not any(serves(method, season) for season in evidence.datasets):
            return None
        ((season, model),) = fit_best(evidence, [method], self.settings).seasons.items()
        return self.with_forecasts(model, season, tested, lead_days)

    def with_forecasts(self, model, season, tested, lead_days):
        rows = []
        for own in tested.partition_by("site", *(["year", "date"] if lead_days else [])):
            site, as_of = own["site"][0], lead_days and own["date"][0] - timedelta(lead_days)
            place = self.place_as_of(site, as_of) if as_of else self.places[site]
            rows += forecast_rows(
                [Outlook(model, season, place, sorted({*own["year"]}), as_of)], {}
            )
        keys = "site", "species", "phase", "year"
        found = pl.DataFrame(rows, SCHEMA).select(*keys, "earliest", "latest", predicted="date")
        return tested.join(found.unique(keys), keys).drop_nulls("predicted")

    def place_as_of(self, site, day):
        whole = self.stations.get(site) or next(iter(self.stations.values()))
        station = Station(
            site, whole.first_day, whole.values[: day.toordinal() - whole.first_day + 1]
        )
        return locate([site], self.sites, {site: station}, {})[site]


def rmse(scored):
    """The mean over the species and phases."""
    squares = (pl.col("predicted") - pl.col("date")).dt.total_days() ** 2
    return scored.group_by("species", "phase").agg(x=squares.mean().sqrt())["x"].mean()


def coverage(scored):
    held = scored["date"].is_between(scored["earliest"], scored["latest"]).mean()
    width = (scored["latest"] - scored["earliest"]).dt.total_days().mean()
    return f"{100 * held:.0f} % of {len(scored)}, {width:.0f} days"


def orchard_forecasts(orchard, method, years=None, lead_days=None):
    """Test each target on its last years. With `years`, a site has only so many dates of it."""
    scored = []
    for own in orchard.observations.partition_by("species", "phase"):
        first = own["year"].unique().sort()[-round(TESTED_SHARE * own["year"].n_unique())]
        is_tested = pl.col("year") >= first
        for part in own.partition_by("site") if years else [own]:
            known = (part if years else orchard.observations).filter(~is_tested).sort("year")
            if len(known := known.tail(years or len(known))) and len(part.filter(is_tested)):
                scored.append(orchard.predict(method, known, part.filter(is_tested), lead_days))
    return pl.concat(one for one in scored if one is not None).with_columns(
        set=pl.lit(orchard.name)
    )


def print_orchards(orchards):
    trials = {"auto": ("auto",), "M1": ("M1",), "mean date": ("null",), "PhenoFlex": ("PhenoFlex",)}
    trials |= {f"auto, {years} years": ("auto", years) for years in (3, 1)}
    trials |= {f"auto, {days} days before": ("auto", None, days) for days in (60, 30)}
    names = [orchard.name for orchard in orchards]
    print(f"| | {' | '.join(names)} | mean | veraison | intervals | in warm winters |")
    for title, trial in trials.items():
        scored = pl.concat(orchard_forecasts(orchard, *trial) for orchard in orchards)
        veraison, scored = (
            scored.filter(phase="veraison"),
            scored.filter(pl.col("phase") != "veraison"),
        )
        each = [rmse(scored.filter(set=name)) for name in names]
        cells = [f"{days:.2f}" for days in (*each, np.mean(each), rmse(veraison) or np.nan)]
        if trial[0] == "auto":
            cells += map(coverage, (scored, scored.filter(pl.col("set").is_in(WARM_WINTERS))))
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def print_phenoflex(folder):
    """Calibrate on the authors' own years, and test on their others."""
    print("| set | PhenoFlex | published, by cultivar | published, shared shape |")
    for path in sorted(folder.glob("orchards/*/published.csv")):
        orchard, theirs = ObservedSet(path.parent), pl.read_csv(path)
        both = orchard.observations.join(theirs, ["site", "year", "species", "phase"])
        known, tested = (both.filter(split=part) for part in ("Calibration", "Validation"))
        errors = (pl.col("single", "combined") - pl.col("doy")).pow(2).mean().sqrt()
        published = tested.group_by("species").agg(errors).drop("species").mean().row(0)
        scores = rmse(orchard.predict("PhenoFlex", known, tested)), *published
        print(f"| {orchard.name} | {' | '.join(f'{days:.1f}' for days in scores)} |", flush=True)


def print_scores(title, network, season, methods, design):
    evidence = network.evidence(network.targets[season])
    ranks = ranking(compare(evidence, methods, design, network.settings))
    for method, r2, days, never in ranks.select("method", "r2", "rmse", "never_reached").rows():
        print(f"| {title}{method} | {r2:.2f} | {days:.2f} | {never} |", flush=True)


def print_coverage(network, season, most_dates=300):
    """Fit to 2012, then forecast each later date as of some days before it was seen."""
    seen, wanted = network.observations, network.targets[season]
    evidence = network.evidence(wanted, seen.filter(pl.col("year") <= 2012))
    model = fit_best(evidence, ["auto"], network.settings).seasons[season]
    targets = pl.DataFrame(wanted, Target._fields, orient="row")
    later = seen.filter(pl.col("year") > 2012).join(targets, Target._fields, "semi")
    later = later.gather_every(-(-len(later) // most_dates))
    cells = (
        coverage(network.with_forecasts(model, season, later, days)) for days in (60, 30, None)
    )
    print(f"| {network.name} {season} | {' | '.join(cells)} |", flush=True)


def main(shared, part, *methods):
    folder = Path(shared, "data/phenology")
    if part == "phenoflex":
        print_phenoflex(folder)
        return
    cases = all_cases(folder)
    if part == "orchards":
        print_orchards(
            [ObservedSet(one).left_out_of(cases) for one in sorted(folder.glob("orchards/*"))]
        )
        return
    swiss = ObservedSet(folder / "swiss", SWISS).left_out_of(cases)
    if part in SWISS:
        print("| method | R2 | RMSE | never reached |\n|---|---|---|---|")
        print_scores(
            "", swiss, part, methods or [m for m in METHODS if serves(m, part)], STRUCTURED
        )
        return
    for network in (ObservedSet(folder / "phenocam", PHENOCAM).left_out_of(cases), swiss):
        for season, rival in (("spring", "M1"), ("autumn", "JM")):
            if part == "intervals":
                print_coverage(network, season)
            else:
                title = f"{network.name} {season} | "
                print_scores(title, network, season, methods or ["auto", rival], TO_2012)


if __name__ == "__main__":
    main(*sys.argv[1:])
