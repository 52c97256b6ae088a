"""The morning report of a camera network: one static page, cameras in need first.

Calendars and curves are SVG paths, since matplotlib would cost seconds a night. Every drawing is
366 days wide, so that a year's calendar and curves share one axis.
"""

import base64
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import polars as pl

from phenocli.reports.pages import render_page, write_page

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


_YEARS_SHOWN = 2  # earlier ones are folded away
_YEARS_DRAWN = 30  # a failing clock can scatter frames over a century


class Trouble(Protocol):
    @property
    def title(self) -> str: ...
    @property
    def since(self) -> date | None: ...
    @property
    def evidence(self) -> str: ...
    @property
    def next_step(self) -> str: ...


@dataclass(frozen=True)
class Thumbnail:
    jpeg: bytes | None  # None for a frame that cannot be read
    time: datetime | None
    name: str  # of the frame's file
    reason: str = ""  # why the frame was rejected
    outline: str = ""  # of the region: an SVG path in thousandths of the frame's sides

    @property
    def address(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg or b"").decode()


@dataclass(frozen=True)
class CameraReport:
    """All that a camera's part of the report is drawn from, besides its findings."""

    name: str
    coverage: Mapping[date, tuple[int, int]]  # each day's frames, and kept frames
    series: pl.DataFrame  # as series.csv
    dates: pl.DataFrame  # as dates.csv
    forecast: pl.DataFrame  # as forecast.csv, with its reasons in words
    no_forecast: str  # the reason, if that has no rows
    latest: Thumbnail | None  # the latest kept frame
    rejected: Sequence[Thumbnail]  # one of each of the latest days that had any


@dataclass(frozen=True)
class CameraEntry:
    name: str
    findings: Sequence[Trouble]
    section: str  # from `render_section`


@dataclass(frozen=True)
class _Year:
    number: int
    frames: int
    kept: int
    calendar: dict[str, str]
    greenness: Curve | None
    phases: list[Curve | None]
    dates: list[dict[str, Any]]


def render_section(report: CameraReport) -> str:
    """Return a camera's part of the page. It does not depend on the day of the run."""
    measured = report.series.drop_nulls("value").group_by("series", maintain_order=True)
    series = {str(name): dict(rows.select("date", "value").rows()) for (name,), rows in measured}
    classes = {name[2:]: by_year(series.pop(name)) for name in list(series) if name[:2] == "p_"}
    greenness = next(iter(series.values()), {})
    scale, greenness_by_year = scale_for(greenness.values()), by_year(greenness)
    calendar_year = pl.col("date").dt.year().fill_null(pl.col("year"))
    years = [
        _Year(
            year,
            sum(frames for frames, _ in days.values()),
            sum(kept for _, kept in days.values()),
            calendar(days),
            curve(greenness_by_year.get(year, {}), scale),
            [curve(points.get(year, {}), (0, 1)) for points in classes.values()],
            _in_order(report.dates.filter(calendar_year == year)),
        )
        for year, days in sorted(by_year(report.coverage).items(), reverse=True)[:_YEARS_DRAWN]
    ]
    return render_page(
        "morning_camera.html",
        report=report,
        classes=list(classes),
        forecasts=_in_order(report.forecast.unique("phase", keep="last")),
        recent=years[:_YEARS_SHOWN],
        earlier=years[_YEARS_SHOWN:],
        scale=scale,
        position=position,
    )


def write_morning_report(target: Path, cameras: Sequence[CameraEntry], today: date) -> None:
    ordered = sorted(cameras, key=lambda one: (not one.findings, one.name.casefold(), one.name))
    write_page("morning.html", target, title="Morning report", cameras=ordered, today=today)


def _in_order(dates: pl.DataFrame) -> list[dict[str, Any]]:
    return dates.sort("date", "year", "phase", nulls_last=True).to_dicts()
