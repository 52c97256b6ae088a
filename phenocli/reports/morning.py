"""The morning report: a page for the network, and one for each camera with its noon pictures.

The pages are static and work offline. Pictures are files beside them, loaded as they are shown.
"""

import base64
import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

import polars as pl

from phenocli.frames.finding import THUMBNAIL_SUFFIX
from phenocli.reports import year_plots
from phenocli.reports.pages import render_page
from phenocli.reports.year_plots import Scale
from phenocli.tables.files import write_if_changed

PAGE, PICTURES, LATEST, YEARS_FIGURE = "index.html", "pictures", "latest", "years.svg"
_YEARS_SHOWN = 2  # earlier ones are folded away
_YEARS_DRAWN = 30  # a failing clock can scatter frames over a century
_STRAY_DAYS = 7  # a year with fewer days, and none before it, is taken for a wrong clock's
_MOVES_SHOWN, _CARD_ROWS = 6, 3
_TITLES = {"gcc": "greenness", "rcc": "redness", "ndvi": "camera NDVI"}
_TITLES |= {"p": "probability", "cover": "cover"}
_DATE_COLUMNS = {"threshold": pl.Float64(), "provisional": pl.Boolean()}  # forecasts may lack them


class Trouble(Protocol):
    @property
    def title(self) -> str: ...
    @property
    def since(self) -> date | None: ...
    @property
    def evidence(self) -> str: ...
    @property
    def next_step(self) -> str: ...
    @property
    def needs_action(self) -> bool: ...


@dataclass(frozen=True)
class Thumbnail:
    jpeg: bytes | None  # None for a frame that cannot be read
    time: datetime | None
    name: str  # of the frame's file
    reason: str = ""  # why the frame was rejected

    @property
    def address(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg or b"").decode()


class View(NamedTuple):
    """The noon pictures from a day on, in which the regions lie alike."""

    since: date
    outlines: Mapping[str, str]  # by region: an SVG path in thousandths of the frame's sides
    cause: str = ""  # of the change from the view before it; empty if that is too slight to show


@dataclass(frozen=True)
class CameraReport:
    """All that a camera's page is drawn from, besides its findings."""

    name: str
    coverage: Mapping[date, tuple[int, int]]  # each day's frames, and kept frames
    series: pl.DataFrame  # as series.csv
    dates: pl.DataFrame  # as dates.csv
    forecast: pl.DataFrame  # as forecast.csv, with its reasons in words
    no_forecast: str  # the reason, if that has no rows
    pictured: Sequence[date]  # the days that have a noon picture, in order
    views: Sequence[View]
    latest: Thumbnail | None  # the latest kept frame
    rejected: Sequence[Thumbnail]  # one of each of the latest days that had any
    season_sums: pl.DataFrame | None = None  # chill and heat, as `season_sums` gives them
    weather_credit: str = ""


class Sections(NamedTuple):
    """A camera's HTML, which is kept from night to night and outlasts a failed run."""

    page: str = ""
    card: str = ""


class CameraEntry(NamedTuple):
    name: str
    folder: str
    findings: Sequence[Trouble]
    sections: Sections

    @property
    def is_in_need(self) -> bool:
        return any(finding.needs_action for finding in self.findings)


class _Line(NamedTuple):
    label: str
    curve: dict[int, str]  # paths by year
    dots: dict[int, str]


class _Plot(NamedTuple):
    title: str
    scale: Scale
    lines: list[_Line]
    is_of_classes: bool


class _Year(NamedTuple):
    number: int
    frames: int
    kept: int
    calendar: dict[str, str]
    dates: list[dict[str, Any]]


def picture_name(day: date | str) -> str:
    """Name the file of a day's noon picture, or of LATEST."""
    return f"{day}{THUMBNAIL_SUFFIX}"


def draw_camera(report: CameraReport, folder: Path) -> Sections:
    """Write a camera's figure of years, and return its HTML. Neither depends on today's date."""
    dates = _labelled(_worth_listing(report.dates), report.name)
    real = _real_years(report.coverage)
    years, plots = _years(report.coverage, dates, real), list(_plots(report.series, report.name))
    recent = real[-_YEARS_SHOWN:]
    last_day = max((day for day in report.coverage if day.year in recent), default=date.min)
    forecast = _labelled(report.forecast, report.name).sort("year", maintain_order=True)
    forecast = forecast.unique(("site", "species", "phase", "threshold"), keep="last")
    is_learnt = pl.col("phase").is_in(dates.drop_nulls("date")["phase"].implode())
    forecast = forecast.filter(pl.col("date").is_not_null() | is_learnt | ~_is_of_class())
    figure = _years_figure(plots[0], real) if plots else ""
    if figure:
        write_if_changed(folder / YEARS_FIGURE, figure.encode())
    shared = {
        "report": report,
        "figure": YEARS_FIGURE if figure else "",
        "latest": f"{PICTURES}/{picture_name(LATEST)}" if report.latest else "",
        "base": quote(os.fsencode(folder.name)),
    }
    page = render_page(
        "morning_camera.html",
        **shared,
        forecasts=_in_order(forecast),
        sums=year_plots.sum_plots(report.season_sums),
        recent=[year for year in years if year.number in recent],
        other=[year for year in years if year.number not in recent],
        plots=plots,
        moves=list(_moves(report))[::-1][:_MOVES_SHOWN],
        position=year_plots.position,
        picture=lambda day: f"{PICTURES}/{picture_name(day)}",
        viewer={
            "days": list(map(str, report.pictured)),
            "views": [[str(view.since), list(view.outlines.items())] for view in report.views],
            "address": f"{PICTURES}/{picture_name('DAY')}",
        },
    )
    card = render_page(
        "morning_card.html",
        **shared,
        found=_in_order(dates.drop_nulls("date"))[-_CARD_ROWS:],
        coming=_in_order(forecast.filter(pl.col("date") > last_day))[:_CARD_ROWS],
    )
    return Sections(page, card)


def write_morning_report(output: Path, cameras: Sequence[CameraEntry], today: date) -> None:
    """Write the network's page, with the cameras in need first, and each camera's own."""
    for camera in cameras:
        if (output / camera.folder).is_dir() and os.access(output / camera.folder, os.W_OK):
            page = render_page("morning_page.html", title=camera.name, camera=camera)
            write_if_changed(output / camera.folder / PAGE, page.encode())
    ordered = sorted(cameras, key=lambda one: (not one.is_in_need, one.name.casefold(), one.name))
    addresses = {one.name: f"{quote(os.fsencode(one.folder))}/{PAGE}" for one in cameras}
    page = render_page(
        "morning.html", title="Morning report", cameras=ordered, addresses=addresses, today=today
    )
    write_if_changed(output / PAGE, page.encode())


def _is_of_class() -> pl.Expr:
    return pl.col("phase").str.contains("_(start|peak|end)$")


def _worth_listing(dates: pl.DataFrame) -> pl.DataFrame:
    """Leave out the classes, such as `too_dark`, that have no date in any year."""
    name = pl.col("phase").str.replace("_(start|peak|end)$", "")
    return dates.filter(~_is_of_class() | pl.col("date").is_not_null().any().over("site", name))


def _labelled(dates: pl.DataFrame, camera: str) -> pl.DataFrame:
    """Add `plant`, which names a row's region and species, and keep a threshold among several."""
    dates = pl.concat([dates, pl.DataFrame(schema=_DATE_COLUMNS)], how="diagonal_relaxed")
    region = pl.col("site").str.strip_prefix(camera).str.strip_prefix("/").replace("", None)
    species = pl.when(region.ne_missing(pl.col("species"))).then("species")
    return dates.with_columns(
        is_of_class=_is_of_class(),
        plant=pl.concat_str(region, species, separator=", ", ignore_nulls=True),
        threshold=pl.when(pl.col("threshold").drop_nulls().n_unique() > 1).then("threshold"),
    )


def _in_order(dates: pl.DataFrame) -> list[dict[str, Any]]:
    return dates.sort("date", "year", "plant", "phase", nulls_last=True).to_dicts()


def _real_years(coverage: Mapping[date, object]) -> list[int]:
    """Return the years of the record, without those of a few misdated frames."""
    real: list[int] = []
    for year, days in groupby(sorted(coverage), lambda day: day.year):
        if len(list(days)) >= _STRAY_DAYS or year - 1 in real:
            real.append(year)
    return real or sorted({day.year for day in coverage})


def _years(
    coverage: Mapping[date, tuple[int, int]], dates: pl.DataFrame, real: Sequence[int]
) -> list[_Year]:
    numbers = sorted({day.year for day in coverage})
    # A date is listed under the year that it falls in, or failing that under the nearest.
    listed: dict[int, list[dict[str, Any]]] = {number: [] for number in numbers}
    for row in _in_order(dates) if numbers else ():
        own = row["date"].year if row["date"] else row["year"]
        listed[min(numbers, key=lambda number: abs(number - own))].append(row)
    years = []
    for number, own_days in groupby(sorted(coverage), lambda day: day.year):
        days = {day: coverage[day] for day in own_days}
        frames, kept = map(sum, zip(*days.values(), strict=True))
        years.append(_Year(number, frames, kept, year_plots.calendar(days), listed[number]))
    drawn = sorted(years, key=lambda year: (year.number in real, year.number))[-_YEARS_DRAWN:]
    return sorted(drawn, key=lambda year: -year.number)


def _plots(series: pl.DataFrame, camera: str) -> Iterator[_Plot]:
    """Yield a plot for each index, with a line for each region, and one for each kind of class."""
    start = pl.col("series").str.extract("^([^_]*)")
    kind = pl.when(start.is_in(("p", "cover"))).then(start).otherwise("series")
    line = pl.coalesce("smoothed", pl.when(pl.col("outlier").ne_missing(True)).then("value"))
    series = series.with_columns(kind=kind, line=line)
    for (name,), rows in series.group_by("kind", maintain_order=True):
        is_of_classes = name in ("p", "cover")
        sound = rows.filter(pl.col("outlier").ne_missing(True))["value"]
        scale = Scale(0, 1) if name == "p" else Scale.around(pl.concat([sound, rows["line"]]))
        own_rows = rows.partition_by("site", "series", as_dict=True)
        lines = [
            _Line(
                " ".join([site[len(camera) + 1 :], column[len(name) + 1 :]]).strip(),
                year_plots.paths(own, "line", scale, joined=True),
                year_plots.paths(own, "value", scale, joined=False) if len(own_rows) == 1 else {},
            )
            for (site, column), own in own_rows.items()
        ]
        title = _TITLES.get(name.partition("_")[0], "index")
        yield _Plot(title if is_of_classes else f"{title} ({name})", scale, lines, is_of_classes)


def _years_figure(plot: _Plot, years: Sequence[int]) -> str:
    """Draw the first curve of the latest year over those of the earlier ones."""
    line = plot.lines[0]
    curves = {year: path for year, path in line.curve.items() if year in years}
    return render_page("years.svg", plot=plot, line=line, curves=curves) if curves else ""


def _moves(report: CameraReport) -> Iterator[tuple[date, View, View]]:
    """Yield the last pictured day before each change of view, with the views before and after."""
    for earlier, view in pairwise(report.views):
        if view.cause:
            yield report.pictured[bisect_left(report.pictured, view.since) - 1], earlier, view
