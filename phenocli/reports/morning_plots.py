"""The morning report's calendars and curves, as SVG paths: matplotlib would cost seconds a night.

Every drawing is 366 days wide, so that a year's calendar and curves share one axis.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import groupby
from typing import NamedTuple, TypeVar

Value = TypeVar("Value")

_HEIGHT = 100
_LONGEST_JOINED_GAP_DAYS = 20


class Curve(NamedTuple):
    line: str
    dots: str  # the points that no line reaches


def by_year(series: Mapping[date, Value]) -> dict[int, dict[date, Value]]:
    years = groupby(sorted(series), lambda day: day.year)
    return {year: {day: series[day] for day in days} for year, days in years}


def position(day: date, year: int) -> int:
    """Return the days since the start of `year`."""
    return day.toordinal() - date(year, 1, 1).toordinal()


def calendar(days: Mapping[date, tuple[int, int]]) -> dict[str, str]:
    """Return a year's days as paths by their level: a column for each seven days."""
    usual = sorted(kept for _, kept in days.values() if kept) or [0]
    cells = defaultdict(list)
    for day, (_, kept) in days.items():
        level = "useless" if not kept else "few" if 2 * kept < usual[len(usual) // 2] else "full"
        week, row = divmod(position(day, day.year), 7)
        cells[level].append(f"M{7 * week} {7 * row + 3}h6")
    return {level: "".join(marks) for level, marks in sorted(cells.items())}


def scale_for(values: Iterable[float]) -> tuple[float, float]:
    """Return whole hundredths around the values."""
    known = [value for value in values if math.isfinite(value)] or [0]
    low = math.floor(100 * min(known))
    return low / 100, max(low + 2, math.ceil(100 * max(known))) / 100


def curve(series: Mapping[date, float], scale: tuple[float, float]) -> Curve | None:
    low, high = scale
    runs: list[list[str]] = []
    previous = -math.inf
    for day, value in series.items():
        if not math.isfinite(value):
            continue
        x = position(day, day.year)
        if x - previous > _LONGEST_JOINED_GAP_DAYS:
            runs.append([])
        runs[-1].append(f"{x},{_HEIGHT * (high - value) / (high - low):.0f}")
        previous = x
    if not runs:
        return None
    return Curve(
        "".join(f"M{' '.join(run)}" for run in runs if len(run) > 1),
        "".join(f"M{run[0]}h0" for run in runs if len(run) == 1),
    )
