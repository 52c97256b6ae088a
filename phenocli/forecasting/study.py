"""Comparing methods on the same splits, then fitting the best on everything."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from phenocli.errors import InputError, logger_of, setting
from phenocli.forecasting import scores
from phenocli.forecasting.data import DRIVERS, Dataset, Season, Target
from phenocli.forecasting.datasets import Evidence
from phenocli.forecasting.forecaster import Forecaster, SeasonModel
from phenocli.forecasting.methods import AUTO, MEAN_DATE, NETWORKS, FitSettings, model_class, serves
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.splits import Parts, SplitName, make_parts, read_parts
from phenocli.frames.parallel import parallel_map, usable_cores, with_progress
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import to_date

if TYPE_CHECKING:
    from phenocli.forecasting.phenoformer.model import PhenoFormer

log = logger_of(__name__)

NOTHING_HELD_OUT = scores.HELD_OUT.to_frame()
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
) -> pl.DataFrame:
    """Fit each method, and the mean date, on each training part, and predict its test part.

    The result has the columns of `scores.HELD_OUT`.
    """
    usable = _candidates(evidence, methods)
    _report_unusable(evidence, methods, usable)
    if settings.device == "cuda" and not set(methods) & set(NETWORKS):
        raise InputError(f"{setting('device', 'cuda')}, but only PhenoFormer trains on a GPU.")
    trials = [
        _Trial(method, evidence, parts, *divided)
        for parts, season, divided in _divisions(evidence, design, settings.seed)
        if season in usable
        for method in dict.fromkeys([*usable[season], MEAN_DATE])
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
    held_out = pl.concat([NOTHING_HELD_OUT, *with_progress(results, len(trials), "Comparing")])
    orders = {"split": [trial.parts.split for trial in trials], "method": [*methods, MEAN_DATE]}
    keys = (pl.col(name).cast(pl.Enum([*dict.fromkeys(order)])) for name, order in orders.items())
    return held_out.sort(*keys, "run", maintain_order=True)


def _as_reported(data: Dataset, evidence: Evidence) -> pl.DataFrame:
    """Return the dates' `table` with their names, reported `year`, and `doy_shift`."""
    timings = [evidence.timings[target] for target in data.targets]
    calendars = [
        (n, south, *data.targets[n], timing.calendar_year(0, south), timing.doy_shift(south))
        for n, timing in enumerate(timings)
        for south in (False, True)
    ]
    columns = "target", "is_south", *Target._fields, "year_shift", "doy_shift"
    southern = [name for name, place in evidence.places.items() if place.is_south]
    return (
        data.table.with_columns(is_south=pl.col("site").is_in(southern))
        .join(pl.DataFrame(calendars, columns, orient="row"), columns[:2], maintain_order="left")
        .with_columns(pl.col("year") + pl.col("year_shift"))
    )


@dataclass(frozen=True, eq=False)
class _Trial:
    method: str
    evidence: Evidence
    parts: Parts
    train: Dataset
    validation: Dataset
    test: Dataset

    def run(self, settings: FitSettings) -> pl.DataFrame:
        seeded = replace(settings, seed=settings.seed + self.parts.run - 1)
        model = model_class(self.method).fit(
            self.method, self.train, self.validation or None, seeded
        )
        windows, window_of = self.test.used_windows()
        predicted = pl.Series(model.predict(windows)[window_of, self.test.target_of]).fill_nan(None)
        labels = {"season": windows.season, "split": self.parts.split, "method": self.method}
        return (
            _as_reported(self.test, self.evidence)
            .with_columns(pl.lit(text).alias(name) for name, text in labels.items())
            .with_columns(run=self.parts.run, observed="day", predicted=predicted)
            .filter(np.isin(self.test.target_of, self.train.target_of))
            .sort("target", maintain_order=True)
            .select(scores.HELD_OUT.names())
            .cast(scores.HELD_OUT)
        )


def fit_best(
    evidence: Evidence,
    methods: Sequence[str],
    settings: FitSettings,
    held_out: pl.DataFrame = NOTHING_HELD_OUT,
) -> Forecaster:
    """For each season, fit the method that `choose` picks on all the dates."""
    seasons = {}
    for season, usable in _candidates(evidence, methods).items():
        data = evidence.datasets[season]
        tests = scores.first_split(held_out, season)
        method = choose(tests, usable)
        own = tests.filter(method=method)
        seasons[season] = SeasonModel(
            method,
            model_class(method).fit(method, data, None, settings),
            data.targets,
            [evidence.timings[target] for target in data.targets],
            [_error_days(own, target, season) for target in data.targets[: data.wanted]],
        )
    names = {str(site) for data in evidence.datasets.values() for site in data.windows.sites}
    sites = {name: evidence.places[name].site for name in sorted(names)}
    ranks = scores.ranking(held_out).select("season", "split", "method", "rmse")
    rmse = {" ".join(keys): round(days, 3) for *keys, days in ranks.rows()}
    return Forecaster(seasons, sites, _last_observation(evidence), {"held_out_rmse": rmse})


def choose(tests: pl.DataFrame, methods: Sequence[str]) -> str:
    """Return the best of `methods`, but `auto` unless another has clearly beaten it."""
    ranked: list[str] = [method for method in scores.ranking(tests)["method"] if method in methods]
    if not ranked:
        return AUTO if AUTO in methods else methods[0]
    if AUTO in ranked[1:] and not scores.is_clearly_better(tests, ranked[0], AUTO):
        log.info("%s scored best, but not clearly better than auto, which is kept.", ranked[0])
        return AUTO
    count = scores.tested_dates(tests)
    if AUTO not in ranked and len(ranked) > 1 and count < scores.ENOUGH_DATES:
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


def _report_unusable(evidence: Evidence, methods: Sequence[str], usable: Container[Season]) -> None:
    for season, data in evidence.datasets.items():
        for method in methods:
            if serves(method, season) and (lacking := _lacking(method, data)):
                log.warning("%s is left out: the weather has no %s.", method, lacking)
        if season not in usable:
            names = ", ".join(map(str, data.targets[: min(data.wanted, 4)]))
            log.warning("None of the methods is for %s dates, so %s is left out.", season, names)
    if not usable:
        seasons = " and ".join(evidence.datasets)
        raise InputError(
            f"{', '.join(methods)} cannot predict these dates, which are in {seasons}."
        )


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
    keys = {
        season: _as_reported(data, evidence).select("site", "year")
        for season, data in evidence.datasets.items()
    }
    units = pl.concat(keys.values()).unique().sort("site", "year").with_row_index("unit")
    unit_of = {
        season: own.join(units, own.columns, maintain_order="left")["unit"].to_numpy()
        for season, own in keys.items()
    }
    sites, years = units["site"].to_numpy(), units["year"].to_numpy()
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
                unit, is_wanted = unit_of[season], data.target_of < data.wanted
                train, test = (
                    data.where(parts.train[unit]),
                    data.where(parts.test[unit] & is_wanted),
                )
                if (train.target_of < data.wanted).any() and len(test):
                    yield parts, season, (train, data.where(parts.validation[unit]), test)


def _error_days(tests: pl.DataFrame, target: Target, season: Season) -> float:
    own = tests.filter(**target._asdict()).with_columns(scores.ERROR_DAYS)
    # Runs test the same dates again, so they count as one towards how well the error is known.
    own = own.gather_every(max(own["run"].n_unique(), 1))
    prior = _UNCHECKED_ERROR_FACTOR * scores.USUAL_ERROR_DAYS[season]
    return round(scores.spread_factor(own["error"].to_numpy(), own["year"].to_numpy(), prior), 3)


def _last_observation(evidence: Evidence) -> date:
    dates = pl.concat(data.table for data in evidence.datasets.values())
    lasts = dates.group_by("site", "year").agg(pl.col("day").max()).rows()
    return max(to_date(year, day, evidence.places[site].is_south) for site, year, day in lasts)
