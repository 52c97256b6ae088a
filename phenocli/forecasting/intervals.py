"""90 % intervals: the model's held-out error, over the spread of the weather still to come."""

import math
from statistics import NormalDist, median

import numpy as np

from phenocli.forecasting.data import Season
from phenocli.numeric import Floats, Indices

COVERAGE = 0.9
Z = NormalDist().inv_cdf((1 + COVERAGE) / 2)
# A typical model's error at a known site. It stands in where held-out dates are few.
USUAL_ERROR_DAYS: dict[Season, float] = {"spring": 4.2, "ripening": 5.5, "autumn": 7.0}
_PRIOR_ERRORS = 15  # chosen: so many held-out dates count as much as that typical error
_SITES_WORTH_A_YEAR = 4  # chosen
_NORMAL_DRAWS = np.array([NormalDist().inv_cdf((n + 0.5) / 200) for n in range(200)])


def independent_count(years: Indices) -> int:
    """Return what dates are worth as evidence: the sites of one year share their weather."""
    return min(len(years), _SITES_WORTH_A_YEAR * len(np.unique(years)))


def spread_factor(errors: Floats, years: Indices, prior: float) -> float:
    """Return the standard deviation whose interval holds 90 % of `errors`, leaning on `prior`."""
    sizes = np.abs(errors[~np.isnan(errors)])
    if not len(sizes):
        return prior
    # The quantile of a sample falls short of a new error's, most of all in a small one.
    measured = np.quantile(sizes, min(COVERAGE * (1 + 1 / len(sizes)), 1)) / Z
    count = independent_count(years[~np.isnan(errors)])
    share = count / (count + _PRIOR_ERRORS)
    return float(np.sqrt(share * measured**2 + (1 - share) * prior**2))


def possible_days(scenario_days: Floats, error_days: float) -> tuple[float, Floats]:
    """Return the middle day, and equally likely days in order. One that never comes is infinite."""
    if len(scenario_days) == 1:  # most seasons are over, and this is the hot path of a network
        day = math.inf if math.isnan(scenario_days[0]) else float(scenario_days[0])
        return day, day + error_days * _NORMAL_DRAWS
    days = np.where(np.isnan(scenario_days), np.inf, scenario_days)
    middle = median(days.tolist())
    if math.isfinite(middle):
        # A few past years show less spread than the coming one can have.
        days = middle + (days - middle) * ((len(days) + 1) / (len(days) - 1)) ** 0.5
    return middle, np.sort(np.add.outer(days, error_days * _NORMAL_DRAWS), axis=None)


def interval(possible: Floats) -> tuple[float, float]:
    tail = round(len(possible) * (1 - COVERAGE) / 2)
    return float(possible[tail]), float(possible[-1 - tail])
