"""The tables that `dates` writes."""

from collections.abc import Iterable, Iterator
from datetime import date

import numpy as np

from phenocli.seasons.series import Curve
from phenocli.tables.cells import format_number

DATE_COLUMNS = (
    *("site", "year", "species", "phase", "doy", "date", "earliest", "latest"),
    *("cycle", "reason"),
)
SERIES_COLUMNS = ("site", "series", "date", "value", "smoothed", "outlier")


def date_rows(curves: Iterable[Curve], species: str = "") -> list[list[str]]:
    """Return rows under DATE_COLUMNS, by site and year. `doy` counts from 1 January of `year`."""
    found = [(curve.site, one) for curve in curves for one in curve.dates]
    rows = []
    for site, one in sorted(found, key=lambda pair: (pair[0], pair[1].year)):
        doy = str(one.day - date(one.year, 1, 1).toordinal() + 1) if one.day else ""
        days = map(_spelt, (one.day, one.earliest, one.latest))
        rows.append(
            [site, str(one.year), species, one.phase, doy, *days, str(one.cycle), one.reason]
        )
    return rows


def series_rows(curves: Iterable[Curve]) -> Iterator[list[str]]:
    """Yield a row under SERIES_COLUMNS for every day of each curve."""
    for curve in curves:
        values, verdicts = (
            np.full(len(curve.smooth), np.nan),
            np.full(len(curve.smooth), "", object),
        )
        values[curve.days - curve.days[:1]] = curve.values
        verdicts[curve.days - curve.days[:1]] = np.where(curve.is_outlier, "true", "false")
        columns = (column.tolist() for column in (curve.every_day, values, curve.smooth, verdicts))
        for day, value, smoothed, verdict in zip(*columns, strict=True):
            numbers = format_number(value), format_number(smoothed)
            yield [curve.site, curve.name, _spelt(day), *numbers, verdict]


def _spelt(day: int | None) -> str:
    return date.fromordinal(day).isoformat() if day else ""
