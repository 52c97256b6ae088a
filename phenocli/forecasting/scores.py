"""How near held-out predictions came to the dates that were seen."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phenocli.forecasting.data import FIRST_DAY, Season, Target
from phenocli.models.metrics import deviation_of_defined, mean_of_defined
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS
from phenocli.tables.schema import DATE_MODEL_SCORES

ENOUGH_DATES = 20  # chosen: an RMSE of fewer test dates is uncertain by over 15 %


@dataclass(frozen=True)
class HeldOut:
    """One target's test observations in one run of one method, in day numbers."""

    method: str
    split: str
    run: int
    target: Target
    sites: NDArray[np.str_]
    years: Indices
    observed: Floats
    predicted: Floats  # NaN where the day never came
    season: Season
    doy_shift: Floats | float = 0.0  # from day numbers to the `doy` of the years as reported

    @property
    def last_day(self) -> int:
        return FIRST_DAY[self.season] + DAYS - 1

    @property
    def never_reached(self) -> int:
        return int(np.isnan(self.predicted).sum())


class Scores(NamedTuple):
    rmse: float  # days
    mae: float  # days
    r2: float  # against the test mean; NaN if all observed days are the same


@dataclass(frozen=True)
class RankRow:
    """A method's scores, averaged over the targets of each run and then over the runs."""

    season: Season
    split: str
    method: str
    runs: int
    targets: int
    n: int  # predictions, in all runs together
    never_reached: int
    mean: Scores
    sd: Scores  # between runs; NaN for a single run


def error_days(held_out: HeldOut) -> Floats:
    """Return predicted minus observed.

    A day that never came counts as the window's last: leaving it out would reward a model for
    giving up in hard years.
    """
    predicted = np.where(np.isnan(held_out.predicted), held_out.last_day, held_out.predicted)
    return predicted - held_out.observed


def score(held_out: HeldOut) -> Scores:
    errors = error_days(held_out)
    mean_square = float(np.mean(errors**2))
    varies = np.ptp(held_out.observed) > 0
    r2 = 1 - mean_square / float(held_out.observed.var()) if varies else math.nan
    return Scores(math.sqrt(mean_square), float(np.abs(errors).mean()), r2)


def with_observations(held_out: Sequence[HeldOut]) -> list[HeldOut]:
    """Leave out the targets that a test part happens not to hold."""
    return [result for result in held_out if len(result.observed)]


def first_split(held_out: Sequence[HeldOut], season: Season) -> list[HeldOut]:
    """Return a season's results on the split that decides which method is saved."""
    own = [result for result in with_observations(held_out) if result.season == season]
    return [result for result in own if result.split == own[0].split]


def tested_dates(tests: Sequence[HeldOut]) -> int:
    """Count each site, year and target once, however many runs and methods tested it."""
    return len(_squared_errors(tests))


def is_clearly_better(tests: Sequence[HeldOut], method: str, rival: str) -> bool:
    """Tell whether, on enough dates, the gain in squared error exceeds its standard error."""
    own, others = (_squared_errors([t for t in tests if t.method == m]) for m in (method, rival))
    gains = np.array([others[key] - own[key] for key in own.keys() & others.keys()])
    return len(gains) >= ENOUGH_DATES and bool(gains.mean() > gains.std() / len(gains) ** 0.5)


def _squared_errors(tests: Sequence[HeldOut]) -> dict[tuple[Target, str, int], float]:
    squares = defaultdict(list)
    for result in tests:
        for site, year, error in zip(result.sites, result.years, error_days(result), strict=True):
            squares[result.target, site, year].append(error**2)
    return {key: sum(own) / len(own) for key, own in squares.items()}


def metrics_table(held_out: Sequence[HeldOut]) -> pl.DataFrame:
    rows = [
        (
            own.method,
            own.split,
            own.run,
            *own.target,
            len(own.observed),
            *score(own),
            own.never_reached,
        )
        for own in with_observations(held_out)
    ]
    return pl.DataFrame(rows, DATE_MODEL_SCORES.dtypes(), orient="row")


def ranking(held_out: Sequence[HeldOut]) -> list[RankRow]:
    """Return the seasons and the splits in their order, and in each the lowest RMSE first."""
    groups: dict[tuple[Season, str, str], list[HeldOut]] = defaultdict(list)
    for result in with_observations(held_out):
        groups[result.season, result.split, result.method].append(result)
    splits = list(dict.fromkeys(split for _, split, _ in groups))
    return sorted(
        map(_rank_row, groups.values()),
        key=lambda row: (list(FIRST_DAY).index(row.season), splits.index(row.split), row.mean.rmse),
    )


def ranking_by_target(held_out: Sequence[HeldOut]) -> dict[Target, list[RankRow]]:
    groups = defaultdict(list)
    for result in with_observations(held_out):
        groups[result.target].append(result)
    return {target: ranking(groups[target]) for target in sorted(groups)}


def _rank_row(results: Sequence[HeldOut]) -> RankRow:
    by_run = defaultdict(list)
    for result in results:
        by_run[result.run].append(score(result))
    run_means = [
        Scores(*map(mean_of_defined, zip(*scores, strict=True))) for scores in by_run.values()
    ]
    by_metric = list(zip(*run_means, strict=True))
    return RankRow(
        season=results[0].season,
        split=results[0].split,
        method=results[0].method,
        runs=len(by_run),
        targets=len({result.target for result in results}),
        n=sum(len(result.observed) for result in results),
        never_reached=sum(result.never_reached for result in results),
        mean=Scores(*map(mean_of_defined, by_metric)),
        sd=Scores(*map(deviation_of_defined, by_metric)),
    )
