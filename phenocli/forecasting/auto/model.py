"""`--method auto`: the population's date plus the site effect, checked on later years."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from phenocli.forecasting.auto.forcing import Ensemble
from phenocli.forecasting.auto.population import Features, Member, Population, ProcessMember
from phenocli.forecasting.auto.site_effects import Covariance, Parts, Residuals
from phenocli.forecasting.data import FIRST_DAY, TMEAN, Dataset, Season, Windows
from phenocli.forecasting.methods import Arrays, DateModel, FitSettings
from phenocli.forecasting.scores import USUAL_ERROR_DAYS, spread_factor
from phenocli.frames.parallel import parallel_map
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS

# Chosen on the earlier years of the sets in docs/accuracy.md.
_VALIDATION_SHARE = 0.5
_PRIOR_YEARS = 4  # how many years of data the usual error counts for
_OUTLIER_SD = 4.0
_LONE_SITE_CAUTION = 0.2
_NEIGHBOURLY_SHARE = 0.5
_RUN_UP_DAYS = 60  # before the usual date, a gap in the weather always counts
# Where winters are warm, chill is short in some years, and every model errs more.
_WINTER_ROWS, _WARM_WINTER_C, _WARM_WINTER_FACTOR = slice(71, 161), (7, 12), (1, 1.5)
_FEWEST_YEARS_TO_JUDGE = 5
_UNCHECKED_WIDTH = 1.1  # of a single year's interval; tuned on the orchards' test years


@dataclass(frozen=True)
class Auto(DateModel):
    wanted: int
    populations: list[Population | None]  # by target, helpers included
    scales: list[float]  # by target: the spread of residuals within a site, in days
    covariance: Covariance
    site_names: list[str]
    residuals: Residuals
    widths: list[float]  # by wanted target: what later years showed that the spread must be times
    no_better_than_mean: list[int] = field(default_factory=list)  # targets, on those later years

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        train = train.where(~train.strays())
        data = train.without_replicates()
        model = cls._fit(data, settings)
        last_early_year = np.quantile(data.years, 1 - _VALIDATION_SHARE, method="lower")
        later = train.where((train.years > last_early_year) & (train.target_of < train.wanted))
        if not len(later):
            return replace(model, widths=[_UNCHECKED_WIDTH] * data.wanted)
        early = data.where(data.years <= last_early_year)
        widths, no_better = cls._fit(early, settings)._check(early, later)
        # A few sites show too little of how a record can drift in the years to come.
        caution = 1 + _LONE_SITE_CAUTION / len(np.unique(data.sites))
        widths = [width * caution for width in widths]
        return replace(model, widths=widths, no_better_than_mean=no_better)

    @classmethod
    def _fit(cls, data: Dataset, settings: FitSettings) -> Self:
        """Fit once to learn the covariance and find outliers, then again with both."""

        def fit_ensemble(target: int) -> tuple[list[Member], float, Features, float]:
            windows, days = data.of_target(target)
            members: list[Member] = [Ensemble.fit(windows, days, settings.prior)]
            usual_day = float(np.median(days))
            return (
                members,
                usual_day,
                Features.of(members, usual_day, windows),
                _usual_error(windows),
            )

        targets = np.unique(data.target_of).tolist()
        ensembles = list(parallel_map(fit_ensemble, targets, settings.workers))
        names, sites = np.unique(data.sites, return_inverse=True)
        scales = np.full(len(data.targets), USUAL_ERROR_DAYS[data.windows.season])
        covariance, days, residuals = Covariance(), data.day.copy(), np.zeros(len(data))
        populations: list[Population | None] = [None] * len(data.targets)
        for neighbourly in (0, _NEIGHBOURLY_SHARE):
            for target, (members, usual_day, features, usual_error) in zip(
                targets, ensembles, strict=True
            ):
                own = data.target_of == target
                noise = Parts(*(part * scales[target] ** 2 for part in covariance.own))
                populations[target] = fitted = Population.fit(
                    members, usual_day, features, days[own], sites[own], noise, neighbourly
                )
                errors = np.nan_to_num(days[own] - fitted.days(features))
                residuals[own], scales[target] = _without_outliers(errors, sites[own], usual_error)
                days[own] -= errors - residuals[own]
            table = Residuals(sites, data.years, data.target_of, residuals / scales[data.target_of])
            if not neighbourly:  # afterwards the map has taken in what a new site would not get
                covariance = Covariance.estimate(table)
        widths = [1.0] * data.wanted
        return cls(
            data.wanted, populations, scales.tolist(), covariance, names.tolist(), table, widths
        )

    def _check(self, early: Dataset, later: Dataset) -> tuple[list[float], list[int]]:
        """Return the widths that `later` asks for, and the targets that it predicts poorly."""
        windows, window_of = later.used_windows()
        days, spread = (
            part[window_of, later.target_of] for part in self.predict_with_spread(windows)
        )
        errors, errors_of_mean = later.day - days, later.day - _site_means(early, later)
        pooled = spread_factor(errors / spread, later.years, 1.0)
        widths, no_better = [], []
        for target in range(self.wanted):
            own = later.target_of == target
            widths.append(spread_factor((errors / spread)[own], later.years[own], pooled))
            own &= np.isfinite(errors + errors_of_mean)
            is_judged = len(np.unique(later.years[own])) >= _FEWEST_YEARS_TO_JUDGE
            if is_judged and np.sum(errors[own] ** 2) >= np.sum(errors_of_mean[own] ** 2):
                no_better.append(target)
        return widths, no_better

    def predict(self, windows: Windows) -> Floats:
        return self.predict_with_spread(windows)[0]

    def predict_with_spread(self, windows: Windows) -> tuple[Floats, Floats]:
        days, variance = np.zeros((2, len(windows), self.wanted))
        numbers = {name: number for number, name in enumerate(self.site_names)}
        names, site_of = np.unique(windows.sites, return_inverse=True)
        for site, name in enumerate(names):
            rows = np.flatnonzero(site_of == site)
            years, year_of = np.unique(windows.years[rows], return_inverse=True)
            effect = self.covariance.offsets(
                self.residuals, numbers.get(name, -1), years, self.wanted
            )
            days[rows], variance[rows] = (part[year_of] for part in effect)
        for target, population in enumerate(self.populations[: self.wanted]):
            if not population:
                days[:, target] = np.nan
                continue
            features = population.features(windows)
            days[:, target] *= self.scales[target]
            variance[:, target] *= self.scales[target] ** 2
            days[:, target] += population.days(features)
            variance[:, target] += population.year_variance(windows.years) + features.variance
        first = FIRST_DAY[windows.season]
        return days.clip(first, first + DAYS + 30), np.sqrt(variance) * self.widths

    def first_day(self, target: int, season: Season) -> int:
        population = self.populations[target]
        run_up = round(population.usual_day) - _RUN_UP_DAYS if population else DAYS
        return max(min(super().first_day(target, season), run_up), FIRST_DAY[season])

    def targets_seen_at(self, site: str) -> list[int]:
        return self._record.filter(site=site)["target"].unique().to_list()

    @cached_property
    def _record(self) -> pl.DataFrame:
        own, names = self.residuals, pl.Series(self.site_names, dtype=pl.String)
        columns = {"year": own.years, "target": own.targets, "value": own.values}
        return pl.DataFrame({"site": names.gather(own.sites)} | columns)

    def with_record(self, data: Dataset) -> Self:
        """Return the model with site effects learnt from `data` too, which wins a clash."""
        data = data.where(~data.strays()).without_replicates()
        parts, limit = [self._record], _OUTLIER_SD * 2 * sum(self.covariance.own) ** 0.5
        for target, population in enumerate(self.populations[: len(data.targets)]):
            windows, days = data.of_target(target)
            if population and len(days):
                errors = np.nan_to_num(days - population.days(population.features(windows)))
                values = pl.Series(errors / self.scales[target]).clip(-limit, limit)
                own = data.where(data.target_of == target).table
                parts.append(own.drop("day").with_columns(value=values))
        keys = "site", "year", "target"
        record = pl.concat(parts, how="vertical_relaxed").unique(keys, keep="last").sort(keys)
        names, sites = np.unique(record["site"], return_inverse=True)
        residuals = Residuals(sites, *(column.to_numpy() for column in record.drop("site")))
        return replace(self, site_names=names.tolist(), residuals=residuals)

    def forgetting(self, first_year: int) -> Self:
        """Return the model without the sites' records from `first_year` on."""
        kept = self.residuals.years < first_year
        columns = {name: column[kept] for name, column in asdict(self.residuals).items()}
        return replace(self, residuals=Residuals(**columns))

    def state(self) -> tuple[dict[str, Any], Arrays]:
        values = {
            "wanted": self.wanted,
            "populations": [population and asdict(population) for population in self.populations],
            "scales": self.scales,
            "covariance": asdict(self.covariance),
            "site_names": self.site_names,
            "widths": self.widths,
            "no_better_than_mean": self.no_better_than_mean,
        }
        return values, asdict(self.residuals)

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        populations = [
            given and Population(**given | {"members": list(map(_member, given["members"]))})
            for given in values["populations"]
        ]
        covariance = Covariance(**{k: Parts(*v) for k, v in values["covariance"].items()})
        names, residuals = list(map(str, values["site_names"])), Residuals(**arrays)
        no_better = list(map(int, values.get("no_better_than_mean", ())))
        scales, widths = (list(map(float, values[key])) for key in ("scales", "widths"))
        if (
            not len(widths) == values["wanted"] <= len(populations) == len(scales)
            or not all(0 <= number < DAYS for number in (*scales, *widths))
            or {array.shape for array in arrays.values()} != {(len(residuals.values),)}
            or not set(no_better) <= set(range(len(widths)))
            or not np.isin(residuals.sites, np.arange(len(names))).all()
            or not np.isin(residuals.targets, np.arange(len(scales))).all()
        ):
            raise ValueError("the parts of the model do not fit each other")
        return cls(
            len(widths), populations, scales, covariance, names, residuals, widths, no_better
        )


def _member(values: dict[str, Any]) -> Member:
    return ProcessMember(**values) if "name" in values else Ensemble(**values)


def _usual_error(windows: Windows) -> float:
    """Return the error in days to expect in this climate, before any date has tested the model."""
    usual = USUAL_ERROR_DAYS[windows.season]
    if windows.season != "spring":
        return usual
    winter_c = windows.weather[:, TMEAN, _WINTER_ROWS].mean()
    return usual * float(np.interp(winter_c, _WARM_WINTER_C, _WARM_WINTER_FACTOR))


def _site_means(early: Dataset, later: Dataset) -> Floats:
    """Return for each later date the mean of its site and target in `early`, or NaN."""
    means = early.table.group_by("site", "target").agg(mean=pl.col("day").mean())
    joined = later.table.join(means, ["site", "target"], "left", maintain_order="left")
    return joined["mean"].to_numpy()


def _without_outliers(errors: Floats, sites: Indices, usual: float) -> tuple[Floats, float]:
    """Return errors with outliers pulled in, and their standard deviation within a site."""
    sites = np.unique(sites, return_inverse=True)[1]
    counts = np.bincount(sites)
    overall = _OUTLIER_SD * 1.5 * max(1.48 * float(np.median(np.abs(errors))), 2 * usual)
    means = (np.bincount(sites, errors.clip(-overall, overall)) / counts)[sites]
    typical = 1.48 * np.median(np.abs(errors - means)[counts[sites] > 1]) if counts.max() > 1 else 0
    limit = _OUTLIER_SD * max(float(typical), usual)
    within = (errors - means).clip(-limit, limit)
    squares = within[counts[sites] > 1] @ within[counts[sites] > 1] + _PRIOR_YEARS * usual**2
    return means + within, float(squares / (len(errors) - len(counts) + _PRIOR_YEARS)) ** 0.5
