"""Score date models on years that they never saw.

Usage: python benchmarks/forecast_accuracy.py SHARED_FOLDER auto|intervals|spring|autumn [METHOD...]

`spring` and `autumn` are the tables of Garnot et al. on their structured split. The Swiss sites get
the weather of Bern, made colder by 0.55 C for each 100 m of elevation above that station.
"""

import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.forecasting.data import Target
from phenocli.forecasting.datasets import gather_evidence
from phenocli.forecasting.methods import METHODS, FitSettings, serves
from phenocli.forecasting.observations import read_observations, read_sites
from phenocli.forecasting.outlook import Outlook
from phenocli.forecasting.places import locate
from phenocli.forecasting.scores import ranking
from phenocli.forecasting.study import Design, compare, fit_best
from phenocli.weather.reading import read_weather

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


class ObservedSet:
    """One folder of data/phenology."""

    def __init__(self, folder, targets):
        self.name, self.targets = folder.name, targets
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

    def evidence(self, season, last_year=9999):
        observations = self.observations.filter(pl.col("year") <= last_year)
        places = locate(observations["site"].unique(), self.sites, self.stations)
        return gather_evidence(observations, places, self.targets[season])


def print_scores(title, evidence, method, design):
    (row,) = ranking(compare(evidence, [method], design, FitSettings()))
    scores = f"{row.mean.r2:.2f} | {row.mean.rmse:.2f} | {row.never_reached}"
    print(f"| {title}{method} | {scores} |", flush=True)


def print_coverage(network, season, most_dates=600):
    """Fit to 2012, then forecast each later date as of some days before it was seen."""
    model = fit_best(network.evidence(season, 2012), ["auto"], [], FitSettings()).seasons[season]
    later = network.observations.filter(pl.col("year") > 2012).rows()
    later = [row for row in later if row[1:3] in model.wanted]
    later = later[:: -(-len(later) // most_dates)]
    cells = []
    for lead_days in (60, 30, None):
        held, widths = [], []
        for site, species, phase, year, day in later:
            as_of = lead_days and day - timedelta(lead_days)
            place = locate([site], network.sites, network.stations, as_of)[site]
            for row in Outlook(model, season, place, {}).forecasts([year], is_current=True):
                if row.get("date") and (row["species"], row["phase"]) == (species, phase):
                    held.append(row["earliest"] <= day <= row["latest"])
                    widths.append((row["latest"] - row["earliest"]).days)
        cells.append(f"{100 * np.mean(held):.1f} % of {len(held)}, {np.mean(widths):.1f} days")
    print(f"| {network.name} {season} | {' | '.join(cells)} |", flush=True)


def main(shared, part, *methods):
    folder = Path(shared, "data/phenology")
    swiss = ObservedSet(folder / "swiss", SWISS)
    if part in SWISS:
        evidence = swiss.evidence(part)
        print("| method | R2 | RMSE | never reached |\n|---|---|---|---|")
        for method in methods or [name for name in METHODS if serves(name, part)]:
            print_scores("", evidence, method, STRUCTURED)
        return
    for network in (ObservedSet(folder / "phenocam", PHENOCAM), swiss):
        for season, rival in (("spring", "M1"), ("autumn", "JM")):
            if part == "intervals":
                print_coverage(network, season)
                continue
            evidence = network.evidence(season)
            for method in ("auto", rival, "null"):
                print_scores(f"{network.name} {season} | ", evidence, method, TO_2012)


if __name__ == "__main__":
    main(*sys.argv[1:])
