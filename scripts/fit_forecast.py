"""Fit phenocli/forecasting/default-model/: `auto` on the PhenoCam dates, without any site's record.

Usage: python scripts/fit_forecast.py PHENOCAM_FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from phenocli.forecasting.forecaster import DEFAULT_MODEL, Forecaster
from phenocli.forecasting.inputs import Inputs
from phenocli.forecasting.methods import FitSettings
from phenocli.forecasting.study import Design, compare, fit_best

CREDIT = (
    "Fitted by scripts/fit_forecast.py on PhenoCam transition dates (Richardson et al.) and Daymet "
    "weather (Thornton et al.), as compiled for phenor by Hufkens et al. (2018)."
)


def for_anywhere(model):
    """Drop the sites' records and the years' effects, and widen to the error at unseen sites."""
    auto = model.predictor
    (population,) = auto.populations
    level = population.level + population.trend[-1]
    population = replace(population, level=level, trend=[], year_effects=[])
    width = model.error_days[0] / (auto.scales[0] * sum(auto.covariance.own) ** 0.5)
    auto = replace(
        auto.forgetting(0),
        populations=[population],
        site_names=[],
        widths=[width],
        no_better_than_mean=[],
    )
    return replace(model, predictor=auto)


def main(folder):
    files = [folder / "weather.csv.gz"], [folder / "observations.csv"]
    evidence = Inputs(*files, sites=folder / "sites.csv").evidence()
    # Users' sites are not among these, so the test holds out whole sites.
    held_out = compare(evidence, ["auto"], Design(["spatial"], runs=10), FitSettings())
    fitted = fit_best(evidence, ["auto"], FitSettings(), held_out)
    seasons = {season: for_anywhere(model) for season, model in fitted.seasons.items()}
    climates = sorted(np.round(p.history.climate_c, 1).tolist() for p in evidence.places.values())
    Forecaster(seasons, notes=fitted.notes | {"credit": CREDIT}, climates=climates).save(
        DEFAULT_MODEL
    )
    print(fitted.notes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
