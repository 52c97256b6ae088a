"""A process model with parameters for each target, and its calibration by differential evolution.

A threshold is tied so closely to the other parameters that a plain search crawls along a ridge. So
the search is over a quantile instead: the threshold is that quantile of the sums which the other
parameters give on the observed days. Every candidate then predicts about the right date on average.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from phenocli.errors import InputError
from phenocli.forecasting.data import FIRST_DAY, Dataset, Season, Windows
from phenocli.forecasting.methods import Arrays, DateModel, FitSettings
from phenocli.forecasting.process.catalogue import PROCESSES, Process, process_for
from phenocli.forecasting.process.simulation import (
    crossing_rows,
    first_rows,
    summer_summary,
    surplus,
    usual_spring_rows,
)
from phenocli.frames.parallel import parallel_map
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS
from phenocli.tables.cells import match_names
from phenocli.tables.reader import Source, read_table

# The search's sizes are chosen for speed. With them it matches phenor's training error on PhenoCam.
_SEARCH_SITE_YEARS = 500  # a larger set is searched on a sample, and only polished whole
_QUANTILE_SITE_YEARS = 48
_POLISH_GENERATIONS = 10
_LOCAL_ROUNDS = 6
_STEEPNESS = 4  # a steep parameter is searched on its fourth root


@dataclass(frozen=True)
class Problem:
    process: Process
    weather: Floats
    summer: Floats
    rows: Floats  # the observed rows, from 0

    def take(self, chosen: Indices) -> Self:
        parts = self.weather[chosen], self.summer[chosen], self.rows[chosen]
        return type(self)(self.process, *parts)

    @cached_property
    def anchors(self) -> Self:
        """The site-years, spread over the whole set, from which thresholds are taken."""
        count = min(len(self.rows), _QUANTILE_SITE_YEARS)
        return self.take(np.linspace(0, len(self.rows) - 1, count).round().astype(np.intp))

    def with_thresholds(self, population: Floats, quantiles: Floats) -> Floats:
        """Set each intercept so that the given share of these site-years comes out late."""
        if not self.process.intercept:
            return population
        column = list(self.process.bounds).index(self.process.intercept)
        population[:, column] = 0
        rows = self.rows.clip(0, DAYS - 1).astype(np.intp)
        sums = np.sort(surplus(self.process, population, self.weather, self.summer, rows), axis=1)
        sums = np.nan_to_num(sums, neginf=0, posinf=0)
        place, members = quantiles * (len(rows) - 1), np.arange(len(population))
        below, above = sums[members, place.astype(int)], sums[members, np.ceil(place).astype(int)]
        # A hair under the sum, so that rounding cannot put a lone observation a day late.
        population[:, column] = (below + (above - below) * (place % 1)) * (1 - 1e-9)
        return population

    def losses(self, population: Floats) -> Floats:
        """Return each set's mean squared error. A date that never comes is over a year late."""
        predicted = crossing_rows(self.process, population, self.weather, self.summer)
        errors = np.where(np.isnan(predicted), 2 * DAYS, predicted) - self.rows
        return np.asarray(np.einsum("ij,ij->i", errors, errors) / len(self.rows))


def calibrate(problem: Problem, seed: int) -> Floats:
    """Return the parameters, in the model's order, with the least squared error."""
    random = np.random.default_rng(seed)
    size = len(problem.process.bounds)
    search = _Search(problem, problem.anchors, random)
    effort = problem.process.effort
    points = random.random((effort * (12 + 4 * size), size))
    generations = 12 * size + 12
    if len(problem.rows) > _SEARCH_SITE_YEARS:
        sample = problem.take(random.choice(len(problem.rows), _SEARCH_SITE_YEARS, replace=False))
        points = _Search(sample, problem.anchors, random).evolve(points, generations)
        points, generations = points[:24], _POLISH_GENERATIONS
    best = search.refine(search.evolve(points, generations)[0], effort * _LOCAL_ROUNDS)
    return np.asarray(search.parameters(best[None])[0])


@dataclass
class _Search:
    """Differential evolution in the unit cube, stepping towards the best few points."""

    problem: Problem
    anchors: Problem
    random: np.random.Generator

    def __post_init__(self) -> None:
        process = self.problem.process
        self.low, self.high, steep = np.array(list(process.bounds.values()), float).T
        latest_start = np.quantile(self.anchors.rows, 0.9)  # a later one only wastes the search
        for index in process.start_indices:
            self.high[index] = np.clip(latest_start, self.low[index], self.high[index])
        self.exponent = np.where(steep, _STEEPNESS, 1.0)
        self.intercept = list(process.bounds).index(process.intercept or next(iter(process.bounds)))

    def parameters(self, points: Floats) -> Floats:
        low, high = (np.sign(b) * abs(b) ** (1 / self.exponent) for b in (self.low, self.high))
        roots = low + points * (high - low)
        population = np.sign(roots) * abs(roots) ** self.exponent
        population = self.anchors.with_thresholds(population, 0.1 + 0.8 * points[:, self.intercept])
        return population.clip(self.low, self.high)

    def evolve(self, points: Floats, generations: int) -> Floats:
        """Return the points, best first."""
        random, count = self.random, len(points)
        losses = self.problem.losses(self.parameters(points))
        for _ in range(generations):
            leaders = np.argsort(losses)[random.integers(max(count // 3, 2), size=count)]
            first, second = points[random.permutation(count)], points[random.permutation(count)]
            step = random.uniform(0.4, 0.95, (count, 1))
            mutants = points + step * (points[leaders] - points + first - second)
            trials = np.where(random.random(points.shape) < 0.9, mutants, points)
            trials = np.where(
                trials < 0, points / 2, np.where(trials > 1, (points + 1) / 2, trials)
            )
            trial_losses = self.problem.losses(self.parameters(trials))
            better = trial_losses <= losses
            points[better], losses[better] = trials[better], trial_losses[better]
            if np.ptp(losses) <= 1e-5 * losses.min():
                break
        return points[np.argsort(losses, kind="stable")]

    def refine(self, best: Floats, rounds: int) -> Floats:
        """Try steps of all sizes: dates are whole days, so the loss is a staircase."""
        shape = 24, len(best)
        for _ in range(rounds):
            steps = self.random.normal(size=shape) * 10 ** self.random.uniform(-3.5, -1.5, shape)
            steps[0] = 0
            trials = (best + steps).clip(0, 1)
            best = trials[self.problem.losses(self.parameters(trials)).argmin()]
        return best


Parameters = Mapping[str, float]


@dataclass(frozen=True)
class ProcessModel(DateModel):
    process: Process
    parameters: Sequence[Parameters | None]  # by target
    usual_spring: Mapping[str, float] = field(default_factory=dict)  # by site, of training years

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        process = process_for(method, train.windows.season)
        usual_spring = {}
        if process.reads_spring_anomaly:
            usual_spring = usual_spring_rows(train.used_windows()[0])

        def fit_target(target: int) -> Parameters | None:
            windows, days = train.of_target(target)
            if not len(days):
                return None
            summer = _summer_of(process, windows, usual_spring)
            problem = Problem(process, windows.weather, summer, days - FIRST_DAY[process.season])
            values = calibrate(problem, settings.seed).tolist()
            return dict(zip(process.bounds, values, strict=True))

        fitted = parallel_map(fit_target, range(train.wanted), settings.workers)
        return cls(process, list(fitted), usual_spring)

    def predict(self, windows: Windows) -> Floats:
        summer = _summer_of(self.process, windows, self.usual_spring)
        days = np.full((len(windows), len(self.parameters)), np.nan)
        for target, parameters in enumerate(self.parameters):
            if parameters:
                rows = crossing_rows(
                    self.process, self._vector(parameters), windows.weather, summer
                )
                days[:, target] = rows[0] + FIRST_DAY[self.process.season]
        return days

    @property
    def essential_drivers(self) -> Sequence[str]:
        return self.process.drivers

    def first_day(self, target: int, season: Season) -> int:
        parameters = self.parameters[target]
        if not parameters or self.process.reads_summer:
            return 1
        row = first_rows(self.process, self._vector(parameters))[0]
        return int(row) + FIRST_DAY[season]

    def _vector(self, parameters: Parameters) -> Floats:
        return np.array([[parameters[name] for name in self.process.bounds]], float)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        values = {"parameters": self.parameters, "usual_spring": self.usual_spring}
        return values | {"season": self.process.season}, {}

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        process = process_for(method, values.get("season", PROCESSES[method].season))
        parameters = [
            given and {name: float(given[name]) for name in process.bounds}
            for given in values["parameters"]
        ]
        return cls(process, parameters, {k: float(v) for k, v in values["usual_spring"].items()})


def _summer_of(process: Process, windows: Windows, usual_spring: Mapping[str, float]) -> Floats:
    if process.reads_summer:
        return summer_summary(windows, usual_spring)
    return np.zeros((len(windows), 4))


def read_parameters(source: Source, method: str, known: Sequence[str]) -> Parameters:
    """Read `parameter,value`. Bounds are for calibration only, so any finite value will do."""
    table = read_table(source, ["parameter", "value"])
    given = table.text("parameter").fill_null("")
    names = match_names(given, known)
    wanted = f"{method} takes {', '.join(known)}."
    parameters: dict[str, float] = {}
    for row, (name, value) in enumerate(zip(given, table.numbers("value"), strict=True)):
        if name not in names:
            raise table.error(row, f"there is no parameter {name!r}. {wanted}")
        if value is None:
            raise table.error(row, f"{name} has no value. Give a number.")
        if names[name] in parameters:
            raise table.error(row, f"{name} is given twice. Keep one set of parameters.")
        parameters[names[name]] = value
    if missing := [name for name in known if name not in parameters]:
        raise InputError(f"{table.name} lacks {', '.join(missing)}. {wanted}")
    return parameters
