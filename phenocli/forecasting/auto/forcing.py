"""An ensemble of forcing sums with fixed shapes, weighted by a prior and by the dates seen.

A shape says when forcing begins, and how temperature and day length drive it. It begins on a day of
the calendar, or once the winter's chill has reached what it usually has by that day, so that a warm
winter delays it. Only each shape's threshold is fitted, for which one date is enough.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from phenocli.forecasting.chill import daily_portions
from phenocli.forecasting.data import DAYLENGTH, FIRST_DAY, TMEAN, Season, Windows
from phenocli.forecasting.scores import independent_count
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS

Singles = NDArray[np.float32]

PRIOR_FILE = Path(__file__).with_name("prior.json")
FARTHEST_DAYS = 75  # after the usual date; a sum that is still short then has failed

# The columns of a member. The first five are its shape.
START, CHILL_SHARE, BASE, SIGN, EXPONENT, CHILL_NEED, THRESHOLD, OFFSET, WEIGHT = range(9)

# The grid spans the values that calibrations of the process models give.
_LEADS_DAYS = 20, 35, 50, 70, 95, 125  # from the start of forcing to the usual date
_HEAT = (-10, 0, 5, 10), (1,), (0, 2, 4, 6)  # base [C], sign, exponent of day length
_COLD = (15, 22, 30, 45), (-1,), (0, -2, -4)
_SHAPES: dict[Season, Floats] = {
    "spring": np.array(list(product(_LEADS_DAYS, (0, 0.5, 1), *_HEAT))),
    "ripening": np.array(list(product((70, 95, 125, 160, 200), (0,), *_HEAT[:2], (0, 2))), float),
    "autumn": np.array(list(product(_LEADS_DAYS, (0,), *_COLD)), float),
}
_START_WIDTH_DAYS, _START_WIDTH_PORTIONS = 4, 3  # the same, as a cool day gives 0.77 portions
_DAILY_SWING_C = 3  # rounds the corner at the base, since part of a cool day is above it
# Chosen on the earlier years of the sets in docs/accuracy.md.
_MOST_EVIDENCE = 50  # dates: shapes are never exactly right, so more must not make one certain
_PRIOR_SQUARES = 18  # days^2 added to each shape's errors, so that no fit by luck is decisive
_MEAN_DATE_PRIOR: dict[Season, float] = {"spring": 0.02, "ripening": 0.05, "autumn": 0.1}
_OUTLIER_DAYS = 30
# Chosen for speed: larger sets are weighed on a sample of their sites, and keep fewer members.
_MOST_DATES, _FEWEST_MEMBERS, _MEMBERS_TIMES_DATES = 300, 8, 4000
_SUMS_AT_ONCE, _WINDOWS_AT_ONCE = 15_000, 1000  # chosen for speed: a day's sums stay in the cache


@dataclass(frozen=True)
class Ensemble:
    usual_row: float
    members: list[list[float]]  # a weight that is short of 1 is that of the mean date

    @classmethod
    def fit(cls, windows: Windows, days: Floats, prior: Floats | None = None) -> Self:
        """`prior` replaces the shipped coefficients, to test them on a set that they never saw."""
        trial = Trial.run(windows, days)
        log_weights = trial.log_likelihoods + trial.log_prior(prior)
        weights = np.exp(log_weights - log_weights.max())
        # Evenly spaced draws stand for the weights, with no more members than draws.
        draws = max(_MEMBERS_TIMES_DATES // len(days), _FEWEST_MEMBERS)
        drawn = np.searchsorted(weights.cumsum() / weights.sum(), (np.arange(draws) + 0.5) / draws)
        members = trial.members
        members[:, WEIGHT] = np.bincount(drawn, minlength=len(weights))[:-1] / draws
        return cls(trial.usual_row, members[members[:, WEIGHT] > 0].tolist())

    def days_and_variance(self, windows: Windows) -> tuple[Floats, Floats]:
        """Return each window's day number, or NaN if no sum is reached, and how members differ."""
        members = np.array(self.members, float).reshape(-1, WEIGHT + 1)
        rows = member_rows(members, windows, self.usual_row)
        is_unreached = (rows[:-1] - members[:, [OFFSET]] > _last_row(self.usual_row) - 0.01).all(0)
        weights = np.append(members[:, WEIGHT], 1 - members[:, WEIGHT].sum())
        mean = weights @ rows
        days = np.where(is_unreached & (weights[-1] < 0.5), np.nan, mean)
        return days + FIRST_DAY[windows.season], weights @ (rows - mean) ** 2


@dataclass(frozen=True)
class Trial:
    """Every shape of a season, fitted to the same dates. The mean date comes after the shapes."""

    season: Season
    usual_row: float
    members: Floats
    log_likelihoods: Floats

    @classmethod
    def run(cls, windows: Windows, days: Floats) -> Self:
        sample = sample_of(len(days))
        windows, seen = windows.take(sample), days[sample] - FIRST_DAY[windows.season]
        usual_row = float(np.median(seen).clip(0, DAYS - 1))
        shapes = _SHAPES[windows.season]
        members = np.pad(shapes, ((0, 0), (0, WEIGHT + 1 - shapes.shape[1])))
        members[:, START] = (usual_row - shapes[:, START]).clip(min=0).astype(int)
        usual_chill = np.median(daily_portions(windows.weather[:, TMEAN]).cumsum(axis=1), axis=0)
        members[:, CHILL_NEED] = usual_chill[members[:, START].astype(int)]
        seen_rows = seen.round().clip(0, _last_row(usual_row)).astype(int)
        errors = np.tile(seen - usual_row, (len(members) + 1, 1))
        for chosen, sums in _forcing_sums(members, windows, usual_row):
            members[chosen, THRESHOLD] = np.median(sums[seen_rows, :, np.arange(len(seen))], axis=0)
            errors[chosen] = seen - _crossing(sums, members[chosen, THRESHOLD])
        members[:, OFFSET] = errors[:-1].clip(-_OUTLIER_DAYS, _OUTLIER_DAYS).mean(axis=1)
        return cls(windows.season, usual_row, members, _log_likelihoods(errors, windows))

    @property
    def prior_terms(self) -> Floats:
        """Return (shapes, terms), in which the logarithm of a spring shape's prior is linear.

        They are the shape's traits, scaled to a spread of about 1, and the same times how late in
        the year the date is: early bloom waits for chill, and later phases sum heat for longer.
        """
        leads, shares, bases, _, exponents = _SHAPES[self.season].T
        lead, share = np.log(leads / 60) / 0.6, (shares - 0.5) / 0.4
        base, exponent = (bases - 1) / 7, (exponents - 3) / 2.2
        traits = np.column_stack(
            [lead, lead**2, share, share**2, base, base**2, exponent, lead * base, lead * exponent]
        )
        lateness = np.clip((self.usual_row + FIRST_DAY[self.season] - 110) / 30, -2, 2)
        return np.hstack([traits, lateness * traits])

    def log_prior(self, coefficients: Floats | None = None) -> Floats:
        """Return the shapes' and then the mean date's. After spring, shapes are equally likely."""
        weights = np.ones(len(self.members))
        if self.season == "spring":
            weights = np.exp(
                self.prior_terms @ (_shipped() if coefficients is None else coefficients)
            )
        share = _MEAN_DATE_PRIOR[self.season]
        return np.append(np.log((1 - share) * weights / weights.sum()), np.log(share))

    @property
    def log_evidence(self) -> float:
        """How well the season's shapes, taken together, explain the dates."""
        return float(np.logaddexp.reduce(self.log_likelihoods + self.log_prior()))


def member_rows(members: Floats, windows: Windows, usual_row: float) -> Floats:
    """Return (members and then the mean date, windows): the predicted row, with its fraction."""
    rows = np.full((len(members) + 1, len(windows)), usual_row)
    for first in range(0, len(windows), _WINDOWS_AT_ONCE):
        batch = slice(first, first + _WINDOWS_AT_ONCE)
        for chosen, sums in _forcing_sums(members, windows.take(batch), usual_row):
            own = members[chosen]
            rows[chosen, batch] = _crossing(sums, own[:, THRESHOLD]) + own[:, [OFFSET]]
    return rows


@cache
def _shipped() -> Floats:
    return np.array(json.loads(PRIOR_FILE.read_bytes())["coefficients"])


def _last_row(usual_row: float) -> int:
    return int(np.clip(usual_row + FARTHEST_DAYS, 1, DAYS - 1))


def sample_of(dates: int) -> Indices:
    """Return all rows or, of many, runs of about ten: those of one site show a year's effect."""
    if dates <= _MOST_DATES:
        return np.arange(dates)
    starts = np.linspace(0, dates - 10, _MOST_DATES // 10).astype(np.intp)
    return np.unique(starts[:, None] + np.arange(10))


def _forcing_sums(
    members: Floats, windows: Windows, usual_row: float
) -> Iterator[tuple[slice, Singles]]:
    """Yield some members at a time, with their running sums as (rows, members, windows)."""
    rows = np.arange(_last_row(usual_row) + 1, dtype=np.float32)[:, None]
    tmean = windows.weather[:, TMEAN, : len(rows)].T.astype(np.float32, order="C")
    _, firsts, of_window = np.unique(windows.latitude, return_index=True, return_inverse=True)
    hours = windows.weather[firsts, DAYLENGTH, : len(rows)].T.astype(np.float32).clip(min=4)
    if members[:, CHILL_SHARE].any():
        chill = daily_portions(tmean).cumsum(axis=0, dtype=np.float32)

    @cache
    def degrees(base: float, sign: float) -> Singles:
        excess = sign * (tmean - base)
        return np.asarray((excess + np.sqrt(excess**2 + _DAILY_SWING_C**2)) / 2)

    @cache
    def rate(base: float, sign: float, exponent: float) -> Singles:
        return np.asarray(degrees(base, sign) * ((hours / 12) ** exponent).take(of_window, axis=1))

    @cache
    def readiness(start: float, share: float, need: float) -> Singles:
        overdue = (1 - share) * (rows - start) / _START_WIDTH_DAYS
        if share:
            overdue = overdue + share * (chill - need) / _START_WIDTH_PORTIONS
        return np.asarray(1 / (1 + np.exp(-overdue.clip(-40, 40))))

    responses = members[:, [BASE, SIGN, EXPONENT]].tolist()
    beginnings = members[:, [START, CHILL_SHARE, CHILL_NEED]].tolist()
    at_once = _SUMS_AT_ONCE // len(windows)
    for first in range(0, len(members), at_once):
        chosen = range(first, min(first + at_once, len(members)))
        sums = np.empty((len(rows), len(chosen), len(windows)), np.float32)
        for own, member in zip(sums.swapaxes(0, 1), chosen, strict=True):
            np.multiply(rate(*responses[member]), readiness(*beginnings[member]), out=own)
        for yesterday, today in pairwise(sums):  # several times faster than cumsum
            today += yesterday
        yield slice(chosen.start, chosen.stop), sums


def _crossing(sums: Singles, thresholds: Floats) -> Floats:
    """Return the row on which each sum reaches its threshold, or else the last."""
    needed = thresholds.astype(np.float32)[:, None]
    sums[-1] = np.maximum(sums[-1], needed)
    after = (sums < needed).sum(axis=0, dtype=np.int16, keepdims=True).clip(min=1)
    low, high = (np.take_along_axis(sums, row, axis=0) for row in (after - 1, after))
    fraction = np.divide(needed - low, high - low, np.ones_like(low), where=high > low).clip(0, 1)
    return np.asarray(np.add(after - 1, fraction, dtype=float)[0])


def _log_likelihoods(errors: Floats, windows: Windows) -> Floats:
    """Score errors within sites and between them apart, since sites differ for other reasons."""
    errors = errors - np.median(errors, axis=1, keepdims=True)
    is_at = np.equal.outer(windows.sites, np.unique(windows.sites))
    means = errors @ is_at / is_at.sum(axis=0)
    within = (errors - means @ is_at.T).clip(-_OUTLIER_DAYS, _OUTLIER_DAYS)
    between = means - means.mean(axis=1, keepdims=True)
    dates, sites = is_at.shape
    count = independent_count(windows.years) - 1
    worth = count * _MOST_EVIDENCE / (count + _MOST_EVIDENCE) / max(dates - 1, 1)
    in_sites, of_sites = (
        np.log((part**2).sum(axis=1) + _PRIOR_SQUARES) for part in (within, between)
    )
    return np.asarray(-worth / 2 * ((dates - sites) * in_sites + (sites - 1) * of_sites))
