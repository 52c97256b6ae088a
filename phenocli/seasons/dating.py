"""From tables of greenness or probabilities to the dates table and the smoothed series."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from phenocli.seasons.calendar import as_dates
from phenocli.seasons.numbering import DATE_COLUMNS
from phenocli.seasons.phases import phase_curves
from phenocli.seasons.reading import read_series
from phenocli.seasons.series import Curve, Greenness, Probabilities
from phenocli.tables.reader import Source
from phenocli.tables.schema import DATES, SERIES
from phenocli.tables.writer import as_written

log = logging.getLogger(__name__)

_MOST_NAMED = 6


@dataclass(frozen=True)
class Found:
    """The curves of some series, and the tables that `dates` writes of them."""

    curves: Sequence[Curve]
    species: str = ""

    @cached_property
    def dates(self) -> pl.DataFrame:
        """A row for each site, year, phase and cycle."""
        rows = pl.concat(
            [pl.DataFrame(schema=DATES.dtypes(DATE_COLUMNS)), *(c.dates for c in self.curves)]
        )
        named = rows.with_columns(species=pl.lit(self.species or None, pl.String))
        return named.sort("site", "year", maintain_order=True)

    @cached_property
    def series(self) -> pl.DataFrame:
        """A row for every day of each curve."""
        parts = [pl.DataFrame(schema=SERIES.dtypes()), *map(_every_day, self.curves)]
        return as_written(pl.concat(parts), SERIES)


def find_dates(
    tables: Sequence[Source],
    *,
    species: str = "",
    threshold: float = 25,
    column: str | None = None,
    smooth_days: int = 1,
) -> Found:
    """Date the seasons of daily or per-frame tables. Tables without rows give no dates."""
    series = read_series(tables, column=column)
    return Found(curves_of(series, threshold=threshold, smooth_days=smooth_days), species)


def curves_of(
    series: Iterable[Greenness | Probabilities], *, threshold: float = 25, smooth_days: int = 1
) -> list[Curve]:
    """Smooth and date each series. `threshold` is in percent of a season's amplitude."""
    curves = []
    for one in series:
        if isinstance(one, Greenness):
            from phenocli.seasons.greenness import greenness_curve  # SciPy is slow to import

            curves.append(greenness_curve(one, threshold_percent=threshold))
        else:
            curves += phase_curves(one, smooth_days=smooth_days)
    return curves


def _every_day(curve: Curve) -> pl.DataFrame:
    values = np.full(len(curve.smooth), np.nan)
    is_outlier = values.copy()
    values[curve.days - curve.days[:1]] = curve.values
    is_outlier[curve.days - curve.days[:1]] = curve.is_outlier
    days = pl.DataFrame(
        {"value": values, "smoothed": curve.smooth, "outlier": is_outlier}, nan_to_null=True
    )
    return days.select(
        site=pl.lit(curve.site),
        series=pl.lit(curve.name),
        date=as_dates(curve.every_day),
        value="value",
        smoothed="smoothed",
        outlier=pl.col("outlier") > 0,
    )


def log_findings(found: Found) -> None:
    """Say how many dates were found, and why others are missing or vague."""
    outliers = sum(int(curve.is_outlier.sum()) for curve in found.curves)
    log.info(
        "Found %d date(s) for %d site(s).%s",
        found.dates["date"].count(),
        len({curve.site for curve in found.curves}),
        f" Left out {outliers} day(s) as snow, fog or other outliers." if outliers else "",
    )
    by_reason = (
        found.dates.drop_nulls("reason")
        .group_by(pl.col("date").is_not_null(), "reason")
        .agg(pl.concat_str("site", "phase", "year", separator=" "))
        .sort("date", "reason")
    )
    for is_dated, reason, names in by_reason.iter_rows():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        listed = ", ".join(names[:_MOST_NAMED]) + more
        log.info("%s for %s: %s.", "Wide interval" if is_dated else "No date", listed, reason)
