"""Scores of the dates from `dates` or `forecast` against dates that were seen."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from phenocli.errors import InputError
from phenocli.forecasting.observations import (
    SITE,
    phase_per_threshold,
    read_observations,
    read_thresholds,
)
from phenocli.models.metrics import mean_of_defined
from phenocli.seasons.calendar import DAYS, as_ordinals
from phenocli.tables.cells import name_key
from phenocli.tables.reader import Source, as_sources, name_of
from phenocli.tables.table import Table
from phenocli.tables.times import YEARS

_HALF_YEAR_DAYS = 182
Key = tuple[str, ...]  # site, species and phase; a name that one table lacks is left empty


def score_dates(table: Table, truth: Source) -> list[tuple[str, float]]:
    """Pair each true date with the nearest of its site, species and phase, within half a year."""
    seen, predicted = read_observations(as_sources(truth)), _predictions(table)
    own, true = (
        dates.select("site", "species", "phase").fill_null("").rows() for dates in (predicted, seen)
    )
    own_keys, true_keys = _keys(table, own, true)
    rows_of = defaultdict(list)
    for row, key in enumerate(own_keys):
        rows_of[key].append(row)
    days, years = as_ordinals(predicted["date"]), predicted["year"].to_numpy()
    partners: list[int | None] = []
    missed = 0
    for key, year, day in zip(true_keys, seen["year"], as_ordinals(seen["date"]), strict=True):
        distances = np.abs(days[rows_of[key]] - day)
        if distances.min(initial=_HALF_YEAR_DAYS + 1) <= _HALF_YEAR_DAYS:
            partners.append(rows_of[key][distances.argmin()])
        else:
            partners.append(None)
            missed += year in years[rows_of[key]]
    pairs = seen.select("species", "phase", "year", seen="date").with_columns(
        *predicted.select("date", "earliest", "latest")[pl.Series(partners, dtype=pl.UInt32)],
        compared=pl.Series([key[2] for key in true_keys], dtype=pl.String),
    )
    pairs = pairs.drop_nulls("date")
    if not (len(pairs) or missed):
        ours, theirs = (", ".join(keys[0]) if keys else "" for keys in (own, true))
        raise InputError(
            f"{table.name} and {name_of(truth)} share no site, species, phase and year. "
            f"The one begins with {ours!r}, the other with {theirs!r}."
        )
    scores = [
        *_scores(pairs).items(),
        ("missed", missed),
        ("truth_only", len(seen) - len(pairs) - missed),
        ("predicted_only", predicted["date"].count() - len(set(partners) - {None})),
    ]
    if pairs["compared"].n_unique() > 1:
        for (phase,), of_phase in pairs.sort("compared").group_by("compared", maintain_order=True):
            scores += [(f"{name}_{phase}", value) for name, value in _scores(of_phase).items()]
    return scores


def _keys(table: Table, own: Sequence[Key], true: Sequence[Key]) -> tuple[list[Key], list[Key]]:
    """Compare only the names that both tables give. Nearness tells a year's cycles apart."""
    compared = []
    for index, column in enumerate(("site", "species", "phase")):
        names = [{name_key(key[index]) for key in keys} - {""} for keys in (own, true)]
        compared.append(all(names))
        if own and not all(names) and max(map(len, names)) > 1:
            raise InputError(
                f"{table.name if names[1] else 'The truth'} names no {column}, and the other "
                f"table has several. Fill in its {column} column."
            )
    phases = {name_key(key[2]) for key in {*own, *true}}
    plain = {}
    for key in {*own, *true}:
        site, species, phase = map(name_key, key)
        first_cycle = re.sub(r"_([2-9]|1\d)$", "", phase)  # forecast calls a second one greenup_2
        parts = site, species, first_cycle if first_cycle in phases else phase
        plain[key] = tuple(
            name if counts else "" for name, counts in zip(parts, compared, strict=True)
        )
    return [plain[key] for key in own], [plain[key] for key in true]


def _predictions(table: Table) -> pl.DataFrame:
    """Return the table as a dates table. A row without a date takes it from `year` and `doy`."""
    when, earliest, latest = (
        times.cast(pl.Date) for times in table.times("date", "earliest", "latest")
    )
    years, doys = table.integers("year", *YEARS), table.numbers("doy").round()
    table.refuse(doys.abs() > 3 * DAYS, "doy", "is not a day of the year.")
    for row in (when.is_null() & doys.is_not_null() & years.is_null()).arg_true():
        raise table.error(row, "the year is missing. Fill it in.")
    counted = pl.date(pl.lit(years), 1, 1) + pl.duration(days=pl.lit(doys).cast(pl.Int64) - 1)
    return pl.select(
        site=table.names(SITE),
        species=table.names("species"),
        phase=table.names("phase"),
        year=years,
        date=pl.coalesce(when, counted),
        earliest=earliest,
        latest=latest,
        threshold=read_thresholds(table),
    ).pipe(phase_per_threshold)


def _scores(pairs: pl.DataFrame) -> dict[str, float]:
    """Errors are in days, and positive where the prediction is late."""
    errors = (pairs["date"] - pairs["seen"]).dt.total_days().to_numpy()
    # About each phase's own mean: spring against autumn is no achievement.
    doy = (pl.col("seen") - pl.date("year", 1, 1)).dt.total_days()
    variation = pairs.select(((doy - doy.mean().over("species", "phase")) ** 2).sum()).item()
    spans = pairs.drop_nulls(["earliest", "latest"])
    return {
        "n": len(pairs),
        "mae": mean_of_defined(np.abs(errors)),
        "rmse": math.sqrt(mean_of_defined(errors**2)),
        "bias": mean_of_defined(errors),
        "r2": 1 - float(errors @ errors) / variation if variation else math.nan,
        "coverage": mean_of_defined(spans["seen"].is_between(spans["earliest"], spans["latest"])),
        "interval_days": mean_of_defined((spans["latest"] - spans["earliest"]).dt.total_days()),
    }
