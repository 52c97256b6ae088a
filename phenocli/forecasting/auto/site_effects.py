"""Site effects: whether a site's own record shows it to be early or late.

Residuals, in units of each target's scale, are a Gaussian process over a site's years and targets.
It has a lasting part, a part that drifts as trees and observers change, and a part for one year.
A share of each is common to all targets at the site, so that one species informs another.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from phenocli.numeric import Floats, Indices

_DRIFT_YEARS = 15.0  # chosen, like the usual parts below; 5 or 100 did as well on PhenoCam
_LAGS = np.arange(1, 21)
_MOST_SITES = 400  # enough to measure variances by
_MOST_RECORDS = 700  # of a site, for one prediction: the cost is cubic, and far ones add little
_YEARS_AT_ONCE = 10  # that are predicted from one choice of those records


class Parts(NamedTuple):
    lasting: float
    drifting: float
    yearly: float

    def at(self, lags: Indices) -> Floats:
        decay = np.exp(-np.abs(lags) / _DRIFT_YEARS)
        return np.asarray(self.lasting + self.drifting * decay + self.yearly * (lags == 0))


_USUAL_OWN, _USUAL_SHARED = Parts(1.2, 0.3, 0.8), Parts(0.4, 0.1, 0.2)


@dataclass(frozen=True)
class Residuals:
    """One value for each site, year and target, ordered by site."""

    sites: Indices
    years: Indices
    targets: Indices
    values: Floats

    @cached_property
    def extra_noise(self) -> Floats:
        """How much more each value's year scattered than others: a freak year shows no effect."""
        series = np.unique([self.sites, self.targets], axis=1, return_inverse=True)[1].ravel()
        counts = np.bincount(series)[series]
        deviations = self.values - np.bincount(series, self.values)[series] / counts
        squares, is_telling = deviations**2 * counts / np.maximum(counts - 1, 1), counts > 1
        excess = (squares - squares.sum() / max(is_telling.sum(), 1)) * is_telling
        years = np.unique(self.years, return_inverse=True)[1]
        return np.asarray(np.bincount(years, excess) / (np.bincount(years, is_telling) + 8))[years]


@dataclass(frozen=True)
class Covariance:
    own: Parts = _USUAL_OWN  # between two dates of one target
    shared: Parts = _USUAL_SHARED  # between dates of two targets

    @classmethod
    def estimate(cls, residuals: Residuals) -> Self:
        """Fit the mean products of residuals by lag, leaning on the defaults where data are few."""
        prior, sites = cls(), len(np.unique(residuals.sites))
        (own, own_pairs), (shared, shared_pairs) = _products_by_lag(residuals)
        trust = (sites - 1) / (sites + 4)  # one site cannot show how sites differ
        own_parts = _fit_parts(own, own_pairs, prior.own, trust)
        shared_parts = _fit_parts(shared, shared_pairs, prior.shared, trust)
        own_parts = own_parts._replace(yearly=max(own_parts.yearly, 0.3))
        return cls(own_parts, Parts(*np.minimum(shared_parts, 0.9 * np.array(own_parts)).tolist()))

    def between(self, lags: Indices, is_same_target: NDArray[np.bool_]) -> Floats:
        span = np.arange((apart := np.abs(lags)).max(initial=0) + 1)
        table = np.column_stack([self.shared.at(span), self.own.at(span)])
        return np.asarray(table.take(2 * apart + is_same_target))

    def offsets(
        self, residuals: Residuals, site: int, years: Indices, targets: int
    ) -> tuple[Floats, Floats]:
        """Return the expected residual and its variance at one site, each as (years, targets)."""
        known = np.arange(*np.searchsorted(residuals.sites, [site, site + 1]))
        if len(known) <= _MOST_RECORDS:
            return self._offsets_from(residuals, known, years, targets)
        # Each decade goes by the records nearest to it, and the years to come by the latest.
        decades = ((residuals.years[known].max() - years) // _YEARS_AT_ONCE).clip(min=-1)
        means, variances = np.empty((2, len(years), targets))
        for own in np.equal.outer(np.unique(decades), decades):
            distance = np.abs(np.subtract.outer(residuals.years[known], years[own])).min(axis=1)
            distance = distance * np.where(residuals.targets[known] < targets, 1, 2)
            near = known[np.argsort(distance, kind="stable")[:_MOST_RECORDS]]
            means[own], variances[own] = self._offsets_from(residuals, near, years[own], targets)
        return means, variances

    def _offsets_from(
        self, residuals: Residuals, known: Indices, years: Indices, targets: int
    ) -> tuple[Floats, Floats]:
        known_years, known_targets = residuals.years[known], residuals.targets[known]
        among = self.between(
            np.subtract.outer(known_years, known_years),
            np.equal.outer(known_targets, known_targets),
        )
        among += np.diag(residuals.extra_noise[known].clip(min=-self.own.yearly / 2))
        lags = np.subtract.outer(known_years, np.repeat(years, targets))
        is_same = np.equal.outer(known_targets, np.tile(np.arange(targets), len(years)))
        # A date that was seen is still predicted, and not simply repeated.
        across = self.between(lags, is_same) - self.own.yearly * (is_same & (lags == 0))
        weights = np.linalg.solve(among, across)
        variance = (sum(self.own) - (weights * across).sum(axis=0)).clip(min=self.own.yearly / 2)
        shape = len(years), targets
        return (residuals.values[known] @ weights).reshape(shape), variance.reshape(shape)


def _products_by_lag(residuals: Residuals) -> list[tuple[Floats, Floats]]:
    """Return the sums and counts of products at lags from 0: within targets, then across them."""
    names, sites = np.unique(residuals.sites, return_inverse=True)
    chosen = sites % -(-len(names) // _MOST_SITES) == 0
    sites, years = np.unique(sites[chosen], return_inverse=True)[1], residuals.years[chosen]
    place = sites, years - years.min(), residuals.targets[chosen]
    cubes = np.zeros((2, *(int(axis.max()) + 1 for axis in place)))
    cubes[0][place], cubes[1][place] = residuals.values[chosen], 1
    totals = cubes.sum(axis=3, keepdims=True)

    def by_lag(cube: Floats) -> Floats:
        pairs = (
            (cube[:, :, lag:], cube[:, :, : max(cube.shape[2] - lag, 0)]) for lag in (0, *_LAGS)
        )
        return np.array([np.einsum("ksyt,ksyt->k", *pair) for pair in pairs]).T

    own = by_lag(cubes)
    shared = by_lag(totals) - own
    return [(own[0], own[1]), (shared[0], shared[1])]


def _fit_parts(sums: Floats, pairs: Floats, prior: Parts, trust: float) -> Parts:
    design = np.column_stack([np.ones(len(_LAGS)), np.exp(-_LAGS / _DRIFT_YEARS)])
    # Pairs within few years can hardly tell drift from what lasts, so the split leans on the prior.
    split = np.array([prior.drifting, -prior.lasting]) / (prior.lasting + prior.drifting)
    normal = design.T * pairs[1:] @ design + 60 * np.outer(split, split) + 20 * np.eye(2)
    moments = design.T @ sums[1:] + 20 * np.array(prior[:2])
    lasting, drifting = np.linalg.solve(normal, moments).clip(min=0.02)
    yearly = max((sums[0] + 20 * sum(prior)) / (pairs[0] + 20) - lasting - drifting, 0)
    measured = np.array([lasting, drifting, yearly])
    return Parts(*(trust * measured + (1 - trust) * np.array(prior)).tolist())
