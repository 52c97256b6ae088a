"""Comparing methods on the same splits, then fitting the best on everything."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from phenocli.errors import InputError, setting
from phenocli.forecasting.data import DRIVERS, Dataset, Season, Target
from phenocli.forecasting.datasets import Evidence
from phenocli.forecasting.forecaster import Forecaster, SeasonModel
from phenocli.forecasting.intervals import USUAL_ERROR_DAYS, spread_factor
from phenocli.forecasting.methods import AUTO, MEAN_DATE, NETWORKS, FitSettings, model_class, serves
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.scores import (
    ENOUGH_DATES,
    HeldOut,
    error_days,
    first_split,
    is_clearly_better,
    ranking,
    tested_dates,
)
from phenocli.forecasting.splits import Parts, SplitName, make_parts, read_parts
from phenocli.frames.parallel import parallel_map, usable_cores, with_progress
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import to_date

if TYPE_CHECKING:
    from phenocli.forecasting.phenoformer.model import PhenoFormer

log = logging.getLogger(__name__)

_UNCHECKED_ERROR_FACTOR = 2  # a model without site offsets errs about twice as much


@dataclass(frozen=True)
class Design:
    """Which parts to test on: named splits, and tables of the user's."""

    splits: Sequence[SplitName | Path | pl.DataFrame] = ("structured",)
    runs: int | None = None  # None is one run, or every fold of a table
    train_until: int | None = None
    test_from: int | None = None


def compare(
    evidence: Evidence, methods: Sequence[str], design: Design, settings: FitSettings
) -> list[HeldOut]:
    """Fit each method, and the mean date, on each training part, and predict its test part."""
    usable = {
        season: list(dict.fromkeys([*own, MEAN_DATE])) if own else []
        for season, own in _usable_methods(evidence, methods).items()
    }
    if settings.device == "cuda" and not set(methods) & set(NETWORKS):
        raise InputError(f"{setting('device', 'cuda')}, but only PhenoFormer trains on a GPU.")
    trials = [
        _Trial(method, parts, *divided)
        for parts, season, divided in _divisions(evidence, design, settings.seed)
        for method in usable[season]
    ]
    # Many trials share the cores among them. A few, and networks, share them among their targets.
    side_by_side = [trial for trial in trials if trial.method not in NETWORKS]
    if len(side_by_side) < 4 * (settings.workers or usable_cores()):
        side_by_side = []
    one_core = partial(_Trial.run, settings=replace(settings, workers=1))
    results = chain(
        parallel_map(one_core, side_by_side, settings.workers),
        (trial.run(settings) for trial in trials if trial not in side_by_side),
    )
    scored = chain.from_iterable(with_progress(results, len(trials), "Comparing"))
    held_out = (_as_reported(result, evidence) for result in scored)
    splits = list(dict.fromkeys(trial.parts.split for trial in trials))
    return sorted(
        held_out,
        key=lambda h: (splits.index(h.split), [*methods, MEAN_DATE].index(h.method), h.run),
    )


def _as_reported(result: HeldOut, evidence: Evidence) -> HeldOut:
    timing = evidence.timings[result.target]
    is_south = [evidence.places[site].is_south for site in result.sites.tolist()]
    years, days = (
        np.where(is_south, timing.calendar_year(0, True), timing.calendar_year(0, False)),
        np.where(is_south, timing.doy_shift(True), timing.doy_shift(False)),
    )
    return replace(result, years=result.years + years, doy_shift=days)


@dataclass(frozen=True, eq=False)
class _Trial:
    method: str
    parts: Parts
    train: Dataset
    validation: Dataset
    test: Dataset

    def run(self, settings: FitSettings) -> list[HeldOut]:
        seeded, test = replace(settings, seed=settings.seed + self.parts.run - 1), self.test
        model = model_class(self.method).fit(
            self.method, self.train, self.validation or None, seeded
        )
        windows, window_of = test.used_windows()
        predicted = model.predict(windows)
        trial = self.method, self.parts.split, self.parts.run
        held_out = []
        for target in np.intersect1d(self.train.target_of, test.target_of):
            own = test.target_of == target
            seen = test.sites[own], test.years[own], test.day[own]
            days = predicted[window_of[own], target]
            held_out.append(HeldOut(*trial, test.targets[target], *seen, days, windows.season))
        return held_out


def fit_best(
    evidence: Evidence, methods: Sequence[str], held_out: Sequence[HeldOut], settings: FitSettings
) -> Forecaster:
    """For each season, fit the method that `choose` picks on all the dates."""
    ranks = ranking(held_out)
    seasons = {}
    for season, usable in _candidates(evidence, methods).items():
        data = evidence.datasets[season]
        tests = first_split(held_out, season)
        method = choose(tests, usable)
        own = [result for result in tests if result.method == method]
        seasons[season] = SeasonModel(
            method,
            model_class(method).fit(method, data, None, settings),
            data.targets,
            [evidence.timings[target] for target in data.targets],
            [_error_days(own, target, season) for target in data.targets[: data.wanted]],
        )
    names = {str(site) for data in evidence.datasets.values() for site in data.windows.sites}
    sites = {name: evidence.places[name].site for name in sorted(names)}
    rmse = {f"{row.season} {row.split} {row.method}": round(row.mean.rmse, 3) for row in ranks}
    return Forecaster(seasons, sites, _last_observation(evidence), {"held_out_rmse": rmse})


def choose(tests: Sequence[HeldOut], methods: Sequence[str]) -> str:
    """Return the best of `methods`, but `auto` unless another has clearly beaten it."""
    ranked = [row.method for row in ranking(tests) if row.method in methods]
    if not ranked:
        return AUTO if AUTO in methods else methods[0]
    if AUTO in ranked[1:] and not is_clearly_better(tests, ranked[0], AUTO):
        log.info("%s scored best, but not clearly better than auto, which is kept.", ranked[0])
        return AUTO
    if AUTO not in ranked and len(ranked) > 1 and (count := tested_dates(tests)) < ENOUGH_DATES:
        log.warning("%s won on %d test date(s), which may well be chance.", ranked[0], count)
    return ranked[0]


def attention(forecaster: Forecaster, evidence: Evidence) -> dict[Target, tuple[Indices, Floats]]:
    """Return the days that each target's token attends to, where the saved model is a network."""
    found: dict[Target, tuple[Indices, Floats]] = {}
    for season, model in forecaster.seasons.items():
        if model.method in NETWORKS:
            windows = evidence.datasets[season].windows
            weights = cast("PhenoFormer", model.predictor).attention(windows)
            found |= {
                t: (windows.day_numbers, w) for t, w in zip(model.wanted, weights, strict=True)
            }
    return found


def _usable_methods(evidence: Evidence, methods: Sequence[str]) -> dict[Season, list[str]]:
    """Return the methods that can serve each season, and say which cannot."""
    usable = _candidates(evidence, methods)
    for season, data in evidence.datasets.items():
        for method in methods:
            if serves(method, season) and (lacking := _lacking(method, data)):
                log.warning("%s is left out: the weather has no %s.", method, lacking)
        if season not in usable:
            names = ", ".join(" ".join(t).strip() for t in data.targets[: min(data.wanted, 4)])
            log.warning("None of the methods is for %s dates, so %s is left out.", season, names)
    if not usable:
        seasons = " and ".join(evidence.datasets)
        raise InputError(
            f"{', '.join(methods)} cannot predict these dates, which are in {seasons}."
        )
    return {season: usable.get(season, []) for season in evidence.datasets}


def _candidates(evidence: Evidence, methods: Sequence[str]) -> dict[Season, list[str]]:
    by_season = {
        season: [name for name in methods if serves(name, season) and not _lacking(name, data)]
        for season, data in evidence.datasets.items()
    }
    return {season: names for season, names in by_season.items() if names}


def _lacking(method: str, data: Dataset) -> str:
    needed = PROCESSES[method].drivers if method in PROCESSES else ()
    first_day = data.windows.weather[0, :, 0]
    return " or ".join(name for name in needed if np.isnan(first_day[DRIVERS.index(name)]))


def _divisions(
    evidence: Evidence, design: Design, seed: int
) -> Iterator[tuple[Parts, Season, tuple[Dataset, Dataset, Dataset]]]:
    """Yield each season's training, validation and test dates. Years are as they are reported."""
    keys = {season: _site_years(evidence, data) for season, data in evidence.datasets.items()}
    units = sorted({key for own in keys.values() for key in own})
    number = {key: index for index, key in enumerate(units)}
    sites, years = np.array([site for site, _ in units]), np.array([year for _, year in units])
    bounds = {"train_until": design.train_until, "test_from": design.test_from}
    for split in design.splits:
        if isinstance(split, Path | pl.DataFrame):
            all_parts = read_parts(split, sites, years, design.runs)
        else:
            all_parts = make_parts(sites, years, split, design.runs or 1, seed, **bounds)
        if not all_parts:
            log.warning("There are too few sites or years for a %s split, so no scores.", split)
        for parts in all_parts:
            for season, data in evidence.datasets.items():
                unit = np.array([number[key] for key in keys[season]])
                is_wanted = data.target_of < data.wanted
                train, test = (
                    data.where(parts.train[unit]),
                    data.where(parts.test[unit] & is_wanted),
                )
                if (train.target_of < data.wanted).any() and len(test):
                    yield parts, season, (train, data.where(parts.validation[unit]), test)


def _site_years(evidence: Evidence, data: Dataset) -> list[tuple[str, int]]:
    timings = [evidence.timings[target] for target in data.targets]
    rows = zip(data.sites.tolist(), data.years.tolist(), data.target_of, strict=True)
    return [
        (site, timings[target].calendar_year(year, evidence.places[site].is_south))
        for site, year, target in rows
    ]


def _error_days(held_out: Sequence[HeldOut], target: Target, season: Season) -> float:
    own = [result for result in held_out if result.target == target]
    errors = np.concatenate([[], *map(error_days, own)])
    years = np.concatenate([np.zeros(0, np.intp), *(result.years for result in own)])
    prior = _UNCHECKED_ERROR_FACTOR * USUAL_ERROR_DAYS[season]
    # Runs test the same dates again, so they count as one towards how well the error is known.
    step = max(len(own), 1)
    return round(spread_factor(errors[::step], years[::step], prior), 3)


def _last_observation(evidence: Evidence) -> date:
    return max(
        to_date(year, day, evidence.places[site].is_south)
        for data in evidence.datasets.values()
        for site, year, day in zip(data.sites, data.years.tolist(), data.day, strict=True)
    )
