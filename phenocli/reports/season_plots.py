"""Greenness and phase curves with their dates, for a paper or a page."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib import rc_context, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from phenocli.numeric import Floats
from phenocli.reports.figures import BLUE, GREY, INK, ORANGE, drawing, label, render
from phenocli.seasons.calendar import (
    DAYS,
    EPOCH,
    YEAR_DAYS,
    as_dates,
    as_ordinals,
    circular_mean,
    year_and_day,
    year_start,
)
from phenocli.seasons.series import GAP_DAYS, Curve, main_threshold
from phenocli.tables.files import write_file

_WIDTH_IN, _PANEL_IN, _LEGEND_IN = 7.2, 2.6, 0.3
_AXES_IN = 0.75, 0.35, 6.3, 1.55  # left, bottom, width and height within a panel
_PAGE_PANELS, _COLUMN_PANELS = 5, 12  # on a page of a PDF, and in a picture of one column
_MOST_PIXELS = 40e6
_LEAST_COVER = 0.05  # on the axis, so that noise does not look like a season
_MOST_LABELS = 24
_MOST_LEVEL_LABELS = 4
_YEAR_COLOURS = LinearSegmentedColormap.from_list("years", ["#f0b429", "#3a9e78", "#1b3a8a"])
_MARKS = {  # by the last word of the phase
    "rise": ("^", BLUE),
    "fall": ("v", ORANGE),
    "greenup": ("^", BLUE),
    "senescence": ("v", ORANGE),
    "start": ("^", BLUE),
    "peak": ("D", INK),
    "end": ("v", ORANGE),
}
_LEGEND = ("observed", "left out", "smoothed", "gap", *_MARKS, "provisional", "90 % interval")


def plot_curves(curves: Sequence[Curve], target: Path, *, overlay: bool = False) -> None:
    """Draw a panel for each curve that has dates or reasons: so not the `otherwise` class.

    A PDF has pages. In a picture, many panels stand in a grid.
    """
    shown = [curve for curve in curves if len(curve.dates)] or curves
    file_format = target.suffix.lower()[1:]
    if file_format != "pdf":
        columns = 1 if len(shown) <= _COLUMN_PANELS else math.ceil(math.sqrt(len(shown) / 4))
        with _page(shown, columns, overlay) as figure:
            dots = math.sqrt(_MOST_PIXELS / math.prod(figure.get_size_inches()))
            with rc_context({"savefig.dpi": min(dots, rcParams["savefig.dpi"])}):
                write_file(target, render(figure, file_format))
        return
    with PdfPages(content := io.BytesIO(), metadata={"CreationDate": None}) as pages:
        for first in range(0, len(shown), _PAGE_PANELS):
            with _page(shown[first : first + _PAGE_PANELS], 1, overlay) as figure:
                pages.savefig(figure)
    write_file(target, content.getvalue())


@contextmanager
def _page(curves: Sequence[Curve], columns: int, overlay: bool) -> Iterator[Figure]:
    """Yield a figure with a panel for each curve, and one legend.

    The margins are fixed, since fitting them to hundreds of panels would take minutes.
    """
    rows = math.ceil(len(curves) / columns)
    width, height = _WIDTH_IN * columns, _PANEL_IN * rows + _LEGEND_IN
    with drawing(width, height) as figure:
        figure.set_layout_engine("none")
        entries: dict[str, Artist] = {}
        for index, curve in enumerate(curves):
            row, column = divmod(index, columns)
            left, bottom, wide, high = _AXES_IN
            left, bottom = left + column * _WIDTH_IN, bottom + (rows - 1 - row) * _PANEL_IN
            place = left / width, (bottom + _LEGEND_IN) / height, wide / width, high / height
            axes = figure.add_axes(place)
            (_draw_years if overlay and len(curve.days) else _draw_record)(axes, curve)
            _name_axes(axes, curve)
            handles, names = axes.get_legend_handles_labels()
            entries |= dict(zip(names, handles, strict=True))
        if names := [name for name in _LEGEND if name in entries]:
            figure.legend(
                [entries[name] for name in names],
                names,
                loc="lower center",
                ncols=len(names),
                fontsize=7.5,
                handlelength=1.3,
                handletextpad=0.4,
                columnspacing=1,
            )
        yield figure


def _dated(curve: Curve) -> pl.DataFrame:
    """Return the rows that have a date, with the `kind` of mark and whether it `is_main`."""
    thresholds = curve.dates["threshold"].drop_nulls()
    return curve.dates.drop_nulls("date").with_columns(
        kind=pl.col("phase").str.extract("[^_]*$", 0),
        is_main=pl.col("threshold").eq_missing(
            main_threshold(thresholds) if len(thresholds) else None
        ),
    )


def _draw_record(axes: Axes, curve: Curve) -> None:
    """Draw the points, the smoothed curve, and each date with its interval."""
    days, good = as_dates(curve.days).to_numpy(), ~curve.is_outlier
    size = 9 if len(days) < 400 else 3
    axes.scatter(days[good], curve.values[good], size, GREY, lw=0, alpha=0.6, label="observed")
    if not good.all():
        axes.scatter(
            days[~good], curve.values[~good], 1.5 * size, GREY, marker="x", lw=0.6, label="left out"
        )
    _draw_line(axes, curve)
    dated = _dated(curve)
    _draw_marks(axes, curve, dated, dated["date"].to_numpy())
    main = dated.filter("is_main")
    for (kind,), own in main.group_by("kind", maintain_order=True):
        _draw_intervals(axes, curve, kind, own)
    locator = AutoDateLocator(minticks=4, maxticks=13)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.margins(x=0.01)
    if 0 < len(main) <= _MOST_LABELS:
        _label_dates(axes, sorted(main.select("date", "kind").rows()))


def _draw_years(axes: Axes, curve: Curve) -> None:
    """Draw each year's curve over one axis of twelve months, which begins in the dormant season."""
    peaks = [(season.first + season.last) / 2 - year_start(2001) for season in curve.seasons]
    is_south = bool(peaks) and abs(circular_mean(peaks)) < YEAR_DAYS / 4
    first, last = (year_and_day(int(day), is_south)[0] for day in curve.days[[0, -1]])
    years = ScalarMappable(
        Normalize(first - 0.5, last + 0.5), _YEAR_COLOURS.resampled(last - first + 1)
    )
    for year in range(first, last + 1):
        days = curve.every_day - year_start(year, is_south) + 1
        own = (days > 0) & (days <= DAYS + 1)
        width = 1.8 if year == last else 0.9
        axes.plot(days[own], curve.smooth[own], color=years.to_rgba(np.array(year)), lw=width)
    dated = _dated(curve).filter("is_main")
    places = [year_and_day(day.toordinal(), is_south)[1] for day in dated["date"]]
    _draw_marks(axes, curve, dated, np.array(places))
    months = [
        date(2001 + (month >= 12), month % 12 + 1, 1) for month in np.arange(12) + 6 * is_south
    ]
    ticks = [month.toordinal() - months[0].toordinal() + 1 for month in months]
    axes.set_xticks(ticks, [f"{month:%b}" for month in months], ha="left")
    axes.set_xlim(1, DAYS + 1)
    bar = axes.figure.colorbar(years, axes.inset_axes((0.5, 1.04, 0.5, 0.04)), location="top")
    bar.set_ticks(MaxNLocator(8, integer=True, min_n_ticks=1))
    bar.ax.tick_params(labelsize=7, length=0)


def _name_axes(axes: Axes, curve: Curve) -> None:
    title = label(curve.site, 40)
    if len(curve.dates) and not curve.dates["date"].count():
        title += f": no dates ({curve.dates['reason'][0]})"
    axes.set_title(title, fontweight="bold", y=1.33, pad=0)
    name = curve.name.replace("_", " ")
    axes.set_ylabel(f"P({label(name[2:], 24)})" if curve.is_probability else _index_name(name))
    if curve.is_probability:
        axes.set_ylim(-0.04, 1.04)
    elif name.startswith("cover"):
        top = max(axes.get_ylim()[1], _LEAST_COVER)
        axes.set_ylim(-0.04 * top, top)


def _index_name(name: str) -> str:
    if name.startswith("cover"):
        return f"cover of {label(name[6:], 24)}"
    index, _, statistic = label(name, 24).partition(" ")
    statistic += "th percentile" * statistic.isdigit()
    return ", ".join(filter(None, (index.upper(), statistic)))


def _draw_line(axes: Axes, curve: Curve) -> None:
    seen, every_day = curve.days[~curve.is_outlier], curve.every_day
    solid = curve.smooth.copy()
    for index in np.flatnonzero(np.diff(seen) > GAP_DAYS):
        solid[seen[index] + 1 - every_day[0] : seen[index + 1] - every_day[0]] = np.nan
    days = as_dates(every_day).to_numpy()
    axes.plot(days, solid, color=INK, lw=1.1, label="smoothed")
    if (np.isnan(solid) & ~np.isnan(curve.smooth)).any():
        axes.plot(days, curve.smooth, ":", color=INK, lw=0.8, label="gap")


def _heights(curve: Curve, dates: pl.Series) -> Floats:
    return curve.smooth.take(as_ordinals(dates) - curve.days[:1])


def _draw_marks(axes: Axes, curve: Curve, dated: pl.DataFrame, places: NDArray[Any]) -> None:
    """Mark dates on the curve: hollow if provisional, and small at the other thresholds."""
    groups = dated.with_row_index().group_by("kind", "provisional", "is_main", maintain_order=True)
    for (kind, is_provisional, is_main), own in groups:
        marker, colour = _MARKS[kind]
        solid: dict[str, Any] = {"mfc": colour, "mec": "white", "mew": 0.5}
        hollow: dict[str, Any] = {"mfc": "white", "mec": colour, "mew": 0.8}
        axes.plot(
            places[own["index"].to_numpy()],
            _heights(curve, own["date"]),
            marker,
            ms=6 if is_main else 3.5,
            zorder=4,
            label="provisional" if is_provisional and is_main else None,
            **(hollow if is_provisional else solid),
        )
        axes.plot([], [], marker, ms=6, label=kind, **solid)  # for the legend


def _draw_intervals(axes: Axes, curve: Curve, kind: str, dated: pl.DataFrame) -> None:
    colour = _MARKS[kind][1]
    days, earliest, latest = (dated[name].to_numpy() for name in ("date", "earliest", "latest"))
    if kind == "peak":  # its interval may be most of the phase, and a band would hide the others
        axes.hlines(
            _heights(curve, dated["date"]), earliest, latest, color=colour, lw=4, alpha=0.25
        )
        return
    whole_height = axes.get_xaxis_transform()
    spans = list(zip(earliest, latest - earliest, strict=True))
    style: dict[str, Any] = {"color": colour, "transform": whole_height}
    axes.broken_barh(spans, (0, 1), alpha=0.22, lw=0, label="90 % interval", **style)
    axes.vlines(days, 0, 1, lw=0.5, **style)


def _label_dates(axes: Axes, days: Sequence[tuple[date, str]]) -> None:
    """Write the dates above the panel, moved apart where they would touch."""
    left, right = axes.get_xlim()
    is_level = len(days) <= _MOST_LEVEL_LABELS
    room = (right - left) * (0.075 if is_level else 0.022)
    wanted = np.array([day.toordinal() - EPOCH for day, _ in days]) - room * np.arange(len(days))
    pushed = np.maximum.accumulate(wanted) + np.minimum.accumulate(wanted[::-1])[::-1]
    top = axes.secondary_xaxis("top")
    places = np.clip(pushed / 2 + room * np.arange(len(days)), left, right)
    names = [f"{when.day} {when:%b}" for when, _ in days]
    top.set_ticks(places, names, rotation=0 if is_level else 90, fontsize=8 if is_level else 7)
    top.tick_params(length=0, pad=2)
    top.spines["top"].set_visible(False)
    for text, (_, kind) in zip(top.get_xticklabels(), days, strict=True):
        text.set_color(_MARKS[kind][1])
