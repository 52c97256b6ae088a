"""Fit phenocli/forecasting/auto/prior.json: which shapes of forcing to trust before any date.

Each site's record is cut into short ones. The coefficients are those with which the ensemble,
fitted to such a record, best predicts the years after it. All sets count alike.

Usage: python scripts/fit_forecast_prior.py PHENOLOGY_FOLDER
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from phenocli.forecasting.auto.forcing import PRIOR_FILE, Trial, member_rows
from phenocli.forecasting.data import FIRST_DAY
from phenocli.forecasting.inputs import Inputs

CREDIT = (
    "Fitted by scripts/fit_forecast_prior.py on dates from Campus Klein-Altendorf (University of "
    "Bonn), Kyoto (Aono and Kazui 2008; Aono and Saito 2010), Tokushima (Japan Meteorological "
    "Agency), Marlborough (Plant & Food Research), Meknes, Sfax and Zaragoza (AdaMedOr; Luedeling, "
    "Caspersen et al.), Harvard Forest, the PhenoCam Network and MeteoSwiss."
)
FEWEST_YEARS, MOST_RECORDS = 9, 24  # of a record, and of a set
KNOWN_YEARS, TESTED_YEARS = (1, 3, 8), 7
PENALTY = 0.03  # chosen with whole sets left out, on the years before their tests


class Case(NamedTuple):
    """A short record. The arrays have a row for each shape."""

    terms: np.ndarray
    log_likelihoods: np.ndarray
    errors: np.ndarray  # in the following years, scaled so that their norm is the RMSE


def records(folder):
    """Yield the windows and mean days of each site and spring target."""
    observations = list(folder.glob("observations*"))
    inputs = Inputs([folder / "weather.csv.gz"], observations, sites=folder / "sites.csv")
    data = inputs.evidence().datasets["spring"].without_replicates()
    sites = np.unique(data.windows.sites, return_inverse=True)[1]
    series = data.target_of * len(sites) + sites[data.window_of]
    names, counts = np.unique(series, return_counts=True)
    names = np.random.default_rng(0).permutation(names[counts >= FEWEST_YEARS])
    for name in names[:MOST_RECORDS]:
        yield data.windows.take(data.window_of[series == name]), data.day[series == name]


def cases_of(folder):
    found, cases = list(records(folder)), []
    for windows, days in found:
        ends = np.unique(np.linspace(3, len(days) - 3, 8 if len(found) <= 10 else 3).astype(int))
        spans = [(end - known, end) for end in ends for known in KNOWN_YEARS if known <= end]
        for start, end in [*spans, (0, int(0.6 * len(days)))]:
            trial = Trial.run(windows.take(slice(start, end)), days[start:end])
            later = slice(end, end + TESTED_YEARS)
            rows = member_rows(trial.members, windows.take(later), trial.usual_row)[:-1]
            errors = rows + FIRST_DAY["spring"] - days[later]
            errors = (
                np.pad(errors, ((0, 0), (0, TESTED_YEARS - rows.shape[1]))) / rows.shape[1] ** 0.5
            )
            cases.append(Case(trial.prior_terms, trial.log_likelihoods[:-1], errors))
    return Case(*map(np.array, zip(*cases, strict=True)))


def all_cases(phenology):
    others = [phenology / name for name in ("vaccinium", "phenocam", "swiss-bern")]
    return {f.name: cases_of(f) for f in [*sorted((phenology / "orchards").iterdir()), *others]}


def fit(sets):
    """Return the coefficients with the least mean RMSE, for a list of each set's cases."""
    terms, log_likelihoods, errors = map(np.concatenate, zip(*sets, strict=True))
    shares = np.concatenate([[1 / len(sets) / len(own.terms)] * len(own.terms) for own in sets])

    def loss_and_gradient(coefficients):
        weights = softmax(terms @ coefficients + log_likelihoods, axis=1)
        mean = np.einsum("cs,csy->cy", weights, errors)
        rmse = np.sqrt((mean**2).sum(axis=1) + 1)
        slopes = np.einsum("csy,cy->cs", errors - mean[:, None], mean * (shares / rmse)[:, None])
        gradient = np.tensordot(weights * slopes, terms) + 2 * PENALTY * coefficients
        return shares @ rmse + PENALTY * coefficients @ coefficients, gradient

    return minimize(loss_and_gradient, np.zeros(terms.shape[2]), jac=True, tol=1e-3).x.round(3)


if __name__ == "__main__":
    fitted = fit(list(all_cases(Path(sys.argv[1])).values()))
    record = {"credit": CREDIT, "coefficients": fitted.tolist()}
    PRIOR_FILE.write_text(json.dumps(record, indent=2) + "\n", "utf-8")
