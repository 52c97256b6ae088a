"""The baselines of Garnot et al.: the mean date, a line, random forests and gradient boosting.

The trees have scikit-learn's default settings, as in that study. It standardises the weather first,
which makes no difference to a tree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.forecasting.data import DRIVERS, FIRST_DAY, TMEAN, Dataset, Season, Windows
from phenocli.forecasting.methods import Arrays, DateModel, FitSettings
from phenocli.frames.parallel import parallel_map
from phenocli.models.trees import Tree, Trees
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS

Features = NDArray[np.float32]

_FIRST_OF_MARCH, _LAST_OF_MAY = 60, 151
# A line through two dates fits their noise exactly, and its slope can be anything.
_FEWEST_FOR_A_SLOPE = 3
_LEAST_SPREAD_C = 0.01
_TREES = 100
_BOOSTING_DEPTH = 3
_LEARNING_RATE = 0.1
_DAY_ZERO = np.datetime64("2001-12-31")  # between two years without a leap day


@dataclass(frozen=True)
class Null(DateModel):
    """Each target's mean day in the training data, whatever the weather."""

    mean_days: Floats

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        days = (train.day[train.target_of == target] for target in range(train.wanted))
        return cls(np.array([own.mean() if len(own) else np.nan for own in days]))

    def predict(self, windows: Windows) -> Floats:
        return np.tile(self.mean_days, (len(windows), 1))

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {}, {"mean_days": self.mean_days}

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        return cls(arrays["mean_days"].astype(np.float64).reshape(-1))


@dataclass(frozen=True)
class Linear(DateModel):
    """A least-squares line from the mean temperature of March to May to a spring day."""

    lines: Floats  # (targets, 2): days per degree C, and the day at 0 degrees C

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        warmth_c = _spring_warmth_c(train.windows)[train.window_of]
        chosen = (train.target_of == target for target in range(train.wanted))
        return cls(np.array([_fit_line(warmth_c[own], train.day[own]) for own in chosen]))

    def predict(self, windows: Windows) -> Floats:
        slopes, intercepts = self.lines.T
        days = np.outer(_spring_warmth_c(windows), slopes) + intercepts
        return np.asarray(np.clip(days, windows.day_numbers[0], windows.day_numbers[-1]))

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {}, {"lines": self.lines}

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        return cls(arrays["lines"].astype(np.float64).reshape(-1, 2))


def _spring_warmth_c(windows: Windows) -> Floats:
    numbers = windows.day_numbers
    in_spring = (numbers >= _FIRST_OF_MARCH) & (numbers <= _LAST_OF_MAY)
    return np.asarray(windows.weather[:, TMEAN, in_spring].mean(axis=1))


def _fit_line(warmth_c: Floats, days: Floats) -> tuple[float, float]:
    """Return slope and intercept. Data that cannot show a slope get a flat line at their mean."""
    if len(days) == 0:
        return np.nan, np.nan
    if len(days) < _FEWEST_FOR_A_SLOPE or warmth_c.std() < _LEAST_SPREAD_C:
        return 0.0, float(days.mean())
    slope, intercept = np.polyfit(warmth_c, days, 1)
    return float(slope), float(intercept)


@dataclass(frozen=True)
class Forest(DateModel):
    """`rf-daily`, `rf-monthly`, `gbm-daily` or `gbm-monthly`."""

    method: str
    season: Season
    drivers: list[str]  # those that the training weather had
    trees: list[Trees]  # for each target

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        drivers = _drivers_at_hand(train.windows.weather[train.window_of, :, 0])
        features = _features(method, train.windows, drivers)
        grow = _bagged if method.startswith("rf") else _boosted

        def fit_target(target: int) -> Trees:
            own = train.target_of == target
            if not own.any():
                return Trees.join([_leaf(np.nan)], features.shape[1])
            generator = np.random.default_rng([settings.seed, target])
            trees = grow(features[train.window_of[own]], train.day[own], generator)
            return Trees.join(list(trees), features.shape[1])

        fitted = parallel_map(fit_target, range(train.wanted), settings.workers)
        return cls(method, train.windows.season, drivers, list(fitted))

    def predict(self, windows: Windows) -> Floats:
        at_hand = _drivers_at_hand(windows.weather[:, :, 0])
        if needed := [name for name in self.drivers if name not in at_hand]:
            raise InputError(
                f"This {self.method} model was fitted with {', '.join(needed)}, which the weather "
                "lacks. Give the same variables as in training, or train it again on this weather."
            )
        features = _features(self.method, windows, self.drivers)
        return np.column_stack([trees.predict(features) for trees in self.trees])

    def state(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {
            f"{target}.{name}": array
            for target, trees in enumerate(self.trees)
            for name, array in trees.arrays().items()
        }
        return {"season": self.season, "drivers": self.drivers, "targets": len(self.trees)}, arrays

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        season, drivers = values["season"], list(values["drivers"])
        if not set(drivers) <= set(DRIVERS):
            raise ValueError("an unknown driver")
        feature_count = len(drivers) * len(_period_starts(method, season))
        trees = [
            Trees({name: arrays[f"{target}.{name}"] for name in Trees.ARRAYS}, feature_count)
            for target in range(values["targets"])
        ]
        return cls(method, season, drivers, trees)


def _drivers_at_hand(first_days: Floats) -> list[str]:
    """Name the drivers that every window has. One day tells, as a driver has all days or none."""
    return [name for row, name in enumerate(DRIVERS) if not np.isnan(first_days[:, row]).any()]


def _period_starts(method: str, season: Season) -> Indices:
    """Return the first row of each day, or of each calendar month or part of one."""
    rows = np.arange(DAYS)
    if method.endswith("daily"):
        return rows
    months = (_DAY_ZERO + (FIRST_DAY[season] + rows).astype("m8[D]")).astype("M8[M]")
    return np.unique(months, return_index=True)[1]


def _features(method: str, windows: Windows, drivers: Sequence[str]) -> Features:
    starts = _period_starts(method, windows.season)
    lengths = np.diff(starts, append=DAYS)
    means = (
        np.add.reduceat(windows.weather[:, DRIVERS.index(name)], starts, axis=1) / lengths
        for name in drivers
    )
    return np.hstack([mean.astype(np.float32) for mean in means])


def _bagged(features: Features, days: Floats, generator: np.random.Generator) -> Iterator[Tree]:
    """Yield full trees on bootstrap samples, scaled so that their sum is their mean."""
    from phenocli.forecasting.tree_growing import TreeGrower  # predicting needs no numba

    grower = TreeGrower(features, generator)
    for _ in range(_TREES):
        draws = np.bincount(generator.integers(len(days), size=len(days)), minlength=len(days))
        yield grower.grow(days / _TREES, draws.astype(np.float64))[0]


def _boosted(features: Features, days: Floats, generator: np.random.Generator) -> Iterator[Tree]:
    """Yield the mean, then small trees that each take a share off the remaining error."""
    from phenocli.forecasting.tree_growing import TreeGrower

    grower = TreeGrower(features, generator)
    yield _leaf(days.mean())
    residuals, weights = days - days.mean(), np.ones(len(days))
    for _ in range(_TREES):
        tree, step = grower.grow(_LEARNING_RATE * residuals, weights, max_depth=_BOOSTING_DEPTH)
        residuals -= step
        yield tree


def _leaf(day: float) -> Tree:
    return Tree([-1], [-1], [0], [day])
