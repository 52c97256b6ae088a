"""Fit phenocli/forecast/default-model/: `auto` on the PhenoCam dates, without any site's record.

Usage: python scripts/fit_forecast.py PHENOCAM_FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

from phenocli.forecast.forecaster import DEFAULT_MODEL, Forecaster
from phenocli.forecast.method import FitSettings
from phenocli.forecast.sources import Sources
from phenocli.forecast.study import Design, compare, fit_best

CREDIT = (
    "Fitted by scripts/fit_forecast.py on PhenoCam transition dates (Richardson et al.) and Daymet "
    "weather (Thornton et al.), as compiled for phenor by Hufkens et al. (2018)."
)


def main(folder):
    files = [folder / "weather.csv.gz"], [folder / "observations.csv"]
    evidence = Sources(*files, sites_file=folder / "sites.csv").evidence()
    # Users' sites are not among these, so the test holds out whole sites.
    held_out = compare(evidence, ["auto"], Design(["spatial"], runs=10), FitSettings())
    fitted = fit_best(evidence, ["auto"], held_out, FitSettings())
    seasons = {
        season: replace(model, predictor=replace(model.predictor.forgetting(0), site_names=[]))
        for season, model in fitted.seasons.items()
    }
    Forecaster(seasons, notes=fitted.notes | {"credit": CREDIT}).save(DEFAULT_MODEL)
    print(fitted.notes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
