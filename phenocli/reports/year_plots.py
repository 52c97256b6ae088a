"""Calendars and curves of one year as SVG paths, since matplotlib would cost seconds a night.

Every drawing is a unit wide for each day, so that a year's calendar and curves share one axis.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import polars as pl

HEIGHT = 100
_LONGEST_JOINED_GAP_DAYS = 20


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, values: pl.Series) -> "Scale":
        """Return whole hundredths around the values."""
        known = values.drop_nulls().to_list() or [0]
        low = math.floor(100 * min(known))
        return cls(low / 100, max(low + 2, math.ceil(100 * max(known))) / 100)


def position(day: date, year: int) -> int:
    """Return the days since the start of `year`."""
    return day.toordinal() - date(year, 1, 1).toordinal()


def calendar(days: Mapping[date, tuple[int, int]]) -> dict[str, str]:
    """Draw a year's frames and kept frames as paths by level, with a column for each seven days."""
    usual = sorted(kept for _, kept in days.values() if kept) or [0]
    cells = defaultdict(list)
    for day, (_, kept) in days.items():
        level = "useless" if not kept else "few" if 2 * kept < usual[len(usual) // 2] else "full"
        week, row = divmod(position(day, day.year), 7)
        cells[level].append(f"M{7 * week} {7 * row + 3}h6")
    return {level: "".join(marks) for level, marks in sorted(cells.items())}


def paths(days: pl.DataFrame, column: str, scale: Scale, *, joined: bool) -> dict[int, str]:
    """Draw a column against `date`, as a line or as dots. Return a path for each year."""
    x, year = pl.col("date").dt.ordinal_day().cast(pl.Int32) - 1, pl.col("date").dt.year()
    y = (HEIGHT * (scale.high - pl.col(column)) / (scale.high - scale.low)).clip(-5, HEIGHT + 5)
    point = pl.format("{},{}", x, y.round(1))
    step = (x - x.shift()).over(year)
    goes_on = pl.lit(joined) & (step <= _LONGEST_JOINED_GAP_DAYS)
    marks = pl.when(goes_on).then("L" + point).otherwise("M" + point + "h0")
    drawn = days.drop_nulls(column).select(year=year, mark=marks)
    return dict(drawn.group_by("year").agg(pl.col("mark").str.join()).sort("year").rows())


class SumPlot(NamedTuple):
    """A season's running sum over those of past years, a unit wide for each day."""

    quantity: str
    caption: str
    top: float
    days: int
    months: list[tuple[int, str]]  # where each begins, and its name
    points: dict[str, str]  # of `range`, `usual`, `measured` and `forecast`


def sum_plots(sums: pl.DataFrame | None) -> list[SumPlot]:
    """Draw each quantity of one site's `season_sums`."""
    if sums is None or sums.is_empty():
        return []
    return list(map(_sum_plot, sums.partition_by("quantity")))


def _sum_plot(sums: pl.DataFrame) -> SumPlot:
    from phenocli.forecasting.season_sums import sums_in_words

    sums = sums.with_row_index("x")
    top = max(sums.select(pl.max_horizontal("value", "high").max()).item() or 0, 1)

    def points(rows: pl.DataFrame, column: str) -> str:
        drawn = rows.select("x", HEIGHT * (1 - pl.col(column) / top)).drop_nulls()
        return " ".join(f"{x},{y:.1f}" for x, y in drawn.rows())

    lines = {
        "range": f"{points(sums, 'low')} {points(sums.reverse(), 'high')}",
        "usual": points(sums, "usual"),
        "measured": points(sums.filter(is_forecast=False), "value"),
        "forecast": points(sums.filter(is_forecast=True), "value"),
    }
    months = [(x, f"{day:%b}") for x, day in enumerate(sums["date"]) if day.day == 1]
    return SumPlot(sums["quantity"][0], sums_in_words(sums), top, len(sums), months, lines)
