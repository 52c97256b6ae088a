"""How near held-out predictions came to the dates that were seen, and what error to expect.

The predictions are a table with the columns of `HELD_OUT`, and a row for each prediction.
"""

from statistics import NormalDist

import numpy as np
import polars as pl

from phenocli.forecasting.data import FIRST_DAY, Season
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS
from phenocli.tables.schema import DATE_MODEL_SCORES

ENOUGH_DATES = 20  # chosen: an RMSE of fewer test dates is uncertain by over 15 %
COVERAGE = 0.9  # of an interval
_Z = NormalDist().inv_cdf((1 + COVERAGE) / 2)
# A typical model's error at a known site. It stands in where held-out dates are few.
USUAL_ERROR_DAYS: dict[Season, float] = {"spring": 4.2, "ripening": 5.5, "autumn": 7.0}
_PRIOR_ERRORS = 15  # chosen: so many held-out dates count as much as that typical error
_SITES_WORTH_A_YEAR = 4  # chosen

HELD_OUT = pl.Schema(
    dict.fromkeys(("season", "split", "method", "species", "phase", "site"), pl.String)
    | dict.fromkeys(("run", "year"), pl.Int64)
    # Day numbers, null if the day never came, and what turns them into a `doy` of that `year`.
    | dict.fromkeys(("observed", "predicted", "doy_shift"), pl.Float64)
)
DATE_KEYS = "site", "year", "species", "phase"

# A day that never came counts as the window's last: leaving it out would reward a model for
# giving up in hard years.
_LAST_DAY = pl.col("season").replace_strict(FIRST_DAY, return_dtype=pl.Float64) + DAYS - 1
ERROR_DAYS = (pl.coalesce("predicted", _LAST_DAY) - pl.col("observed")).alias("error")


def metrics_table(held_out: pl.DataFrame) -> pl.DataFrame:
    return _by_target_and_run(held_out).select(*DATE_MODEL_SCORES.columns)


def ranking(held_out: pl.DataFrame, *apart: str) -> pl.DataFrame:
    """Return each method's scores, averaged over the targets of each run and then over the runs.

    Seasons and splits come in their order, and in each the lowest RMSE first. `sd` is that of the
    runs' RMSE. With columns to keep `apart`, each of their values has its own ranking.
    """
    keys = *apart, "season", "split", "method"
    totals = pl.col("n", "never_reached").sum(), pl.col("rmse", "mae", "r2").mean()
    scores = _by_target_and_run(held_out)
    scores = scores.with_columns(targets=pl.struct("species", "phase").n_unique().over(keys))
    by_run = scores.group_by(*keys, "targets", "run", maintain_order=True).agg(totals)
    ranks = by_run.group_by(*keys, "targets", maintain_order=True).agg(
        *totals, runs=pl.len(), sd=pl.col("rmse").std()
    )
    seasons = pl.col("season").cast(pl.Enum(list(FIRST_DAY)))
    splits = pl.col("split").cast(pl.Enum(ranks["split"].unique(maintain_order=True)))
    return ranks.sort(*apart, seasons, splits, "rmse", maintain_order=True)


def first_split(held_out: pl.DataFrame, season: Season) -> pl.DataFrame:
    """Return a season's results on the split that decides which method is saved."""
    return held_out.filter(season=season).filter(split=pl.col("split").first())


def tested_dates(tests: pl.DataFrame) -> int:
    """Count each site, year and target once, however many runs and methods tested it."""
    return tests.n_unique(DATE_KEYS)


def is_clearly_better(tests: pl.DataFrame, method: str, rival: str) -> bool:
    """Tell whether, on enough dates, the gain in squared error exceeds its standard error."""
    own, other = (
        ERROR_DAYS.pow(2).filter(pl.col("method") == name).mean() for name in (method, rival)
    )
    gains = tests.group_by(DATE_KEYS).agg(gain=other - own)["gain"].drop_nulls().to_numpy()
    return len(gains) >= ENOUGH_DATES and bool(gains.mean() > gains.std() / len(gains) ** 0.5)


def independent_count(years: Indices) -> int:
    """Return what dates are worth as evidence: the sites of one year share their weather."""
    return min(len(years), _SITES_WORTH_A_YEAR * len(np.unique(years)))


def spread_factor(errors: Floats, years: Indices, prior: float) -> float:
    """Return the standard deviation whose interval holds 90 % of `errors`, leaning on `prior`."""
    sizes = np.abs(errors[~np.isnan(errors)])
    if not len(sizes):
        return prior
    # The quantile of a sample falls short of a new error's, most of all in a small one.
    measured = np.quantile(sizes, min(COVERAGE * (1 + 1 / len(sizes)), 1)) / _Z
    count = independent_count(years[~np.isnan(errors)])
    share = count / (count + _PRIOR_ERRORS)
    return float(np.sqrt(share * measured**2 + (1 - share) * prior**2))


def _by_target_and_run(held_out: pl.DataFrame) -> pl.DataFrame:
    """R2 is against the test dates' mean, and null if they are all the same."""
    mean_square, observed = ERROR_DAYS.pow(2).mean(), pl.col("observed")
    keys = "season", "split", "method", "run", "species", "phase"
    return held_out.group_by(keys, maintain_order=True).agg(
        n=pl.len().cast(pl.Int64),
        rmse=mean_square.sqrt(),
        mae=ERROR_DAYS.abs().mean(),
        r2=pl.when(observed.n_unique() > 1).then(1 - mean_square / observed.var(ddof=0)),
        never_reached=pl.col("predicted").null_count().cast(pl.Int64),
    )
