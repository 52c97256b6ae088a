"""`--method auto`: the population's date plus the site effect, checked on later years."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from phenocli.forecasting.auto.members import (
    SHORTEST_RUN_UP_DAYS,
    TYPICAL,
    Member,
    fit_members,
    prior_weights,
)
from phenocli.forecasting.auto.population import Population
from phenocli.forecasting.auto.site_effects import Covariance, Parts, Residuals
from phenocli.forecasting.data import FIRST_DAY, Dataset, Windows
from phenocli.forecasting.intervals import USUAL_ERROR_DAYS, independent_count, spread_factor
from phenocli.forecasting.methods import Arrays, DateModel, FitSettings
from phenocli.frames.parallel import parallel_map
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS, Season

_VALIDATION_SHARE = 0.5
_PRIOR_YEARS = 4  # how many years of data the usual error counts for
_OUTLIER_SD = 4.0
_LONE_SITE_CAUTION = 0.2
_NEIGHBOURLY_SHARE = 0.75


@dataclass(frozen=True)
class Auto(DateModel):
    wanted: int
    populations: list[Population | None]  # by target, helpers included
    scales: list[float]  # by target: the spread of residuals within a site, in days
    covariance: Covariance
    site_names: list[str]
    residuals: Residuals
    widths: list[float]  # by wanted target: what later years showed that the spread must be times

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        data = _without_replicates(train)
        count = len(TYPICAL[data.windows.season])
        weights = np.full((len(data.targets), count), 1 / count)
        widths = [1.0] * data.wanted
        last_early_year = np.quantile(data.years, 1 - _VALIDATION_SHARE, method="lower")
        early, later = data.where(data.years <= last_early_year), train.years > last_early_year
        if later.any():
            members = _members(early, settings)
            weights = np.array(
                [_weights(own, data, t, last_early_year) for t, own in enumerate(members)]
            )
            widths = cls._assemble(early, members, weights)._widths(train.where(later))
        # A few sites show too little of how a record can drift in the years to come.
        caution = 1 + _LONE_SITE_CAUTION / len(set(data.sites))
        widths = [width * caution for width in widths]
        return replace(cls._assemble(data, _members(data, settings), weights), widths=widths)

    @classmethod
    def _assemble(cls, data: Dataset, members: list[list[Member]], weights: Floats) -> Self:
        """Fit once to learn the covariance and find outliers, then again with both."""
        names, sites = np.unique(data.sites, return_inverse=True)
        scales = np.full(len(data.targets), USUAL_ERROR_DAYS[data.windows.season])
        covariance, days, residuals = Covariance(), data.day.copy(), np.zeros(len(data))
        populations: list[Population | None] = [None] * len(data.targets)
        for neighbourly in (0, _NEIGHBOURLY_SHARE):
            for target in np.unique(data.target_of):
                own = data.target_of == target
                windows = data.windows.take(data.window_of[own])
                noise = Parts(*(part * scales[target] ** 2 for part in covariance.own))
                populations[target] = fitted = Population.fit(
                    members[target],
                    weights[target],
                    windows,
                    days[own],
                    sites[own],
                    noise,
                    neighbourly,
                )
                errors = np.nan_to_num(days[own] - fitted.days(windows))
                residuals[own], scales[target] = _tamed(errors, sites[own], data.windows)
                days[own] -= errors - residuals[own]
            table = Residuals(sites, data.years, data.target_of, residuals / scales[data.target_of])
            if not neighbourly:  # afterwards the map has taken in what a new site would not get
                covariance = Covariance.estimate(table)
        widths = [1.0] * data.wanted
        return cls(
            data.wanted, populations, scales.tolist(), covariance, names.tolist(), table, widths
        )

    def _widths(self, later: Dataset) -> list[float]:
        later = later.where(later.target_of < self.wanted)
        windows, window_of = later.used_windows()
        days, spread = self.predict_with_spread(windows)
        errors = (later.day - days[window_of, later.target_of]) / spread[window_of, later.target_of]
        pooled = spread_factor(errors, later.years, 1.0)
        owns = (later.target_of == target for target in range(self.wanted))
        return [spread_factor(errors[own], later.years[own], pooled) for own in owns]

    def predict(self, windows: Windows) -> Floats:
        return self.predict_with_spread(windows)[0]

    def predict_with_spread(self, windows: Windows) -> tuple[Floats, Floats]:
        days, variance = np.zeros((2, len(windows), self.wanted))
        numbers = {name: number for number, name in enumerate(self.site_names)}
        names, site_of = np.unique(windows.sites, return_inverse=True)
        by_site = np.split(np.argsort(site_of, kind="stable"), np.bincount(site_of).cumsum()[:-1])
        for name, rows in zip(names, by_site, strict=False):
            years, year_of = np.unique(windows.years[rows], return_inverse=True)
            effect = self.covariance.offsets(
                self.residuals, numbers.get(name, -1), years, self.wanted
            )
            days[rows], variance[rows] = (part[year_of] for part in effect)
        for target, population in enumerate(self.populations[: self.wanted]):
            days[:, target] *= self.scales[target]
            variance[:, target] *= self.scales[target] ** 2
            days[:, target] += population.days(windows) if population else np.nan
            variance[:, target] += population.year_variance(windows.years) if population else 0
        first = FIRST_DAY[windows.season]
        return days.clip(first, first + DAYS + 30), np.sqrt(variance) * self.widths

    def first_day(self, target: int, season: Season) -> int:
        population = self.populations[target]
        run_up = round(population.usual_day) - SHORTEST_RUN_UP_DAYS if population else DAYS
        return max(min(super().first_day(target, season), run_up), FIRST_DAY[season])

    def knows(self, site: str) -> bool:
        return site in self.site_names

    def with_record(self, data: Dataset) -> Self:
        """Return the model with site effects learnt from `data` too, which wins a clash."""
        data = _without_replicates(data)
        old = self.residuals
        keys = zip(np.take(self.site_names, old.sites), old.years, old.targets, strict=True)
        record = dict(zip(keys, old.values, strict=True))
        for target, population in enumerate(self.populations[: len(data.targets)]):
            windows, days = data.of_target(target)
            if population and len(days):
                values = np.nan_to_num(days - population.days(windows)) / self.scales[target]
                limit = _OUTLIER_SD * 2 * sum(self.covariance.own) ** 0.5
                for site, year, value in zip(windows.sites, windows.years, values, strict=True):
                    record[site, year, target] = np.clip(value, -limit, limit)
        return self._with_entries(record)

    def forgetting(self, first_year: int) -> Self:
        """Return the model without the sites' records from `first_year` on."""
        kept = self.residuals.years < first_year
        columns = {name: column[kept] for name, column in asdict(self.residuals).items()}
        return replace(self, residuals=Residuals(**columns))

    def _with_entries(self, record: dict[tuple[Any, ...], float]) -> Self:
        keys = sorted(record)
        names, sites = np.unique([str(key[0]) for key in keys], return_inverse=True)
        years, targets = (np.array([key[n] for key in keys], np.intp) for n in (1, 2))
        values = np.array([record[key] for key in keys])
        return replace(
            self, site_names=names.tolist(), residuals=Residuals(sites, years, targets, values)
        )

    def state(self) -> tuple[dict[str, Any], Arrays]:
        values = {
            "wanted": self.wanted,
            "populations": [population and asdict(population) for population in self.populations],
            "scales": self.scales,
            "covariance": asdict(self.covariance),
            "site_names": self.site_names,
            "widths": self.widths,
        }
        return values, asdict(self.residuals)

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        populations = [
            given and Population(**given | {"members": [Member(**m) for m in given["members"]]})
            for given in values["populations"]
        ]
        covariance = Covariance(**{k: Parts(*v) for k, v in values["covariance"].items()})
        names, residuals = list(map(str, values["site_names"])), Residuals(**arrays)
        scales, widths = (list(map(float, values[key])) for key in ("scales", "widths"))
        if (
            not len(widths) == values["wanted"] <= len(populations) == len(scales)
            or not all(0 <= number < DAYS for number in (*scales, *widths))
            or {array.shape for array in arrays.values()} != {(len(residuals.values),)}
            or not np.isin(residuals.sites, np.arange(len(names))).all()
            or not np.isin(residuals.targets, np.arange(len(scales))).all()
        ):
            raise ValueError("the parts of the model do not fit each other")
        return cls(len(widths), populations, scales, covariance, names, residuals, widths)


def _without_replicates(data: Dataset) -> Dataset:
    """Average the dates of one site, year and target. Windows are in order of site and year."""
    keys, group = np.unique(
        data.window_of * len(data.targets) + data.target_of, return_inverse=True
    )
    window_of, target_of = np.divmod(keys, len(data.targets))
    means = np.bincount(group, data.day) / np.bincount(group)
    return replace(data, window_of=window_of, target_of=target_of, day=means)


def _members(data: Dataset, settings: FitSettings) -> list[list[Member]]:
    def fit(target: int) -> list[Member]:
        windows, days = data.of_target(target)
        if not len(days):
            return []
        return fit_members(windows, days, settings.seed, calibrated=target < data.wanted)

    return list(parallel_map(fit, range(len(data.targets)), settings.workers))


def _weights(members: list[Member], data: Dataset, target: int, last_early_year: float) -> Floats:
    """Weigh members by their errors on the later years, less each site's mean error before."""
    count = len(TYPICAL[data.windows.season])
    windows, days = data.of_target(target)
    later = windows.years > last_early_year
    if not members or not later.any():
        return np.full(count, 1 / count)
    sites = np.unique(windows.sites, return_inverse=True)[1]
    squares = []
    for member in members:
        errors = np.nan_to_num(days - member.days(windows), nan=60).clip(-60, 60)
        offsets = np.bincount(sites, errors * ~later) / (np.bincount(sites, ~later) + 1)
        squares.append(np.mean((errors - offsets[sites])[later] ** 2) + 1)
    weights = (min(squares) / np.array(squares)) ** (independent_count(windows.years[later]) / 2)
    weights *= prior_weights(windows)
    return np.asarray(weights / weights.sum())


def _tamed(errors: Floats, sites: Indices, windows: Windows) -> tuple[Floats, float]:
    """Return errors with outliers pulled in, and their standard deviation within a site."""
    sites = np.unique(sites, return_inverse=True)[1]
    counts = np.bincount(sites)
    usual = USUAL_ERROR_DAYS[windows.season]
    overall = _OUTLIER_SD * 1.5 * max(1.48 * float(np.median(np.abs(errors))), 2 * usual)
    means = (np.bincount(sites, errors.clip(-overall, overall)) / counts)[sites]
    typical = 1.48 * np.median(np.abs(errors - means)[counts[sites] > 1]) if counts.max() > 1 else 0
    limit = _OUTLIER_SD * max(float(typical), usual)
    within = (errors - means).clip(-limit, limit)
    squares = within[counts[sites] > 1] @ within[counts[sites] > 1] + _PRIOR_YEARS * usual**2
    return means + within, float(squares / (len(errors) - len(counts) + _PRIOR_YEARS)) ** 0.5
