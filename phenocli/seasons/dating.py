"""From tables of greenness or probabilities to the dates table and the smoothed series."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from phenocli.errors import logger_of
from phenocli.seasons.calendar import EPOCH, as_dates
from phenocli.seasons.cover import cover_curves
from phenocli.seasons.numbering import DATE_COLUMNS
from phenocli.seasons.phases import phase_curves
from phenocli.seasons.reading import read_series
from phenocli.seasons.series import BREAK_DAYS, Curve, Greenness, Probabilities, Reason, Season
from phenocli.tables.reader import Source
from phenocli.tables.schema import DATES, SEASONS, SERIES
from phenocli.tables.writer import as_written
from phenocli.views.events import Events
from phenocli.views.reasons import CAUSES, REMEDIES

log = logger_of(__name__)

_MOST_NAMED = 6
# The reasons that the user can do something about.
_REMEDIES = {CAUSES[word]: remedy for word, remedy in REMEDIES.items()} | {
    Reason.UNFAMILIAR: "Label some frames of this camera, and train again.",
    Reason.FAINT: "If the frames show flowers, draw a region that they fill more of.",
}


@dataclass(frozen=True)
class Found:
    """The curves of some series, and the tables that `dates` writes of them."""

    curves: Sequence[Curve]

    @cached_property
    def dates(self) -> pl.DataFrame:
        """A row for each site, year, phase, cycle and threshold."""
        parts = [pl.DataFrame(schema=DATES.dtypes(DATE_COLUMNS)), *(c.dates for c in self.curves)]
        return pl.concat(parts).sort("site", "year", maintain_order=True)

    @cached_property
    def seasons(self) -> pl.DataFrame:
        """A row for each season that has a start or an end."""
        rows = [_season_row(curve, season) for curve in self.curves for season in curve.seasons]
        table = pl.DataFrame(rows, SEASONS.dtypes()).sort("site", "year", maintain_order=True)
        return as_written(table.filter(pl.coalesce("start", "end").is_not_null()), SEASONS)

    @cached_property
    def series(self) -> pl.DataFrame:
        """A row for every day of each curve, but for the gaps of over half a year."""
        parts = [pl.DataFrame(schema=SERIES.dtypes()), *map(_every_day, self.curves)]
        return as_written(pl.concat(parts), SERIES)


def find_dates(
    tables: Sequence[Source],
    *,
    species: str | Mapping[str, str] = "",
    threshold: float | Sequence[float] = 25,
    column: str | None = None,
    smooth_days: int = 1,
    events: Events | None = None,
) -> Found:
    """Date the seasons of daily or per-frame tables. Tables without rows give no dates."""
    series = read_series(tables, column=column, species=species, events=events)
    return Found(curves_of(series, threshold=threshold, smooth_days=smooth_days))


def curves_of(
    series: Iterable[Greenness | Probabilities],
    *,
    threshold: float | Sequence[float] = 25,
    smooth_days: int = 1,
) -> list[Curve]:
    """Smooth and date each series. `threshold` is in percent of a season's amplitude."""
    curves, thresholds = [], np.unique(threshold).astype(float).tolist()
    for one in series:
        if isinstance(one, Greenness):
            from phenocli.seasons.greenness import greenness_curve  # SciPy is slow to import

            curves.append(greenness_curve(one, thresholds=thresholds))
        elif one.kind == "cover":
            curves += cover_curves(one)
        else:
            curves += phase_curves(one, smooth_days=smooth_days)
    return curves


def _season_row(curve: Curve, season: Season) -> dict[str, object]:
    start, end = (season.transitions[index] for index in season.bounds)
    thresholds = curve.dates["threshold"].drop_nulls().unique().sort()
    row: dict[str, object] = {
        "site": curve.site,
        "year": season.year,
        "species": curve.series.species,
        "series": curve.name,
        "cycle": season.cycle,
        "threshold": thresholds[season.bounds[0]] if len(thresholds) else None,
        "start": start.day - EPOCH if start.interval else None,
        "end": end.day - EPOCH if end.interval else None,
        "length": end.day - start.day if start.interval and end.interval else None,
        "provisional": start.is_provisional or end.is_provisional or end.reason == Reason.UNDER_WAY,
    }
    if size := season.measures:
        row |= {"base": size.base, "top": size.top, "amplitude": size.top - size.base}
        row |= {"peak_date": size.peak_day - EPOCH, "integral": size.integral}
        for name, rate in (
            ("fastest_rise", size.fastest_rise),
            ("fastest_fall", size.fastest_fall),
        ):
            row |= {name: rate[0], f"{name}_date": rate[1] - EPOCH} if rate else {}
    return row


def _every_day(curve: Curve) -> pl.DataFrame:
    values = np.full(len(curve.smooth), np.nan)
    is_outlier, steps = values.copy(), np.diff(curve.days, append=curve.days[-1:] + 1)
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
    ).filter(~np.repeat(steps > BREAK_DAYS, steps) | ~np.isnan(values))


def log_findings(found: Found) -> None:
    """Say how many dates were found, and why others are missing or vague."""
    outliers = sum(int(curve.is_outlier.sum()) for curve in found.curves)
    log.info(
        "Found %d date(s) for %d site(s).%s",
        found.dates["date"].count(),
        len({curve.site for curve in found.curves}),
        f" Left out {outliers} day(s) as snow, fog or other outliers." if outliers else "",
    )
    level = pl.format("at {} %", pl.col("threshold").cast(pl.String).str.strip_suffix(".0"))
    level = pl.when(pl.col("threshold").drop_nulls().n_unique() > 1).then(level)
    name = pl.concat_str("site", "phase", "year", level, separator=" ", ignore_nulls=True)
    by_reason = (
        found.dates.with_columns(name=name)
        .drop_nulls("reason")
        .group_by(pl.col("date").is_not_null(), "reason")
        .agg(pl.col("name").unique(maintain_order=True))
        .sort("date", "reason")
    )
    for is_dated, reason, names in by_reason.iter_rows():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        listed = ", ".join(names[:_MOST_NAMED]) + more
        log.log(
            logging.WARNING if reason in _REMEDIES else logging.INFO,
            "%s for %s: %s.%s",
            *("Less sure" if is_dated else "No date", listed, reason),
            f" {_REMEDIES[reason]}" if reason in _REMEDIES else "",
        )
    if count := found.dates.drop_nulls("date")["provisional"].sum():
        log.info("%d date(s) are provisional: the days to come may move them.", count)
