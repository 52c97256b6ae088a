"""Greenness and phase curves with their dates, for a paper or a page."""

import logging
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from phenocli.errors import setting
from phenocli.reports.figures import BLUE, GREY, INK, ORANGE, add_panels, drawing, label, render
from phenocli.seasons.calendar import EPOCH
from phenocli.seasons.series import GAP_DAYS, Curve
from phenocli.tables.files import write_file

log = logging.getLogger(__name__)

_WIDTH_IN, _PANEL_IN = 7.2, 2.3
_MOST_PANELS = 12
_MOST_LABELS = 24
_MOST_LEVEL_LABELS = 4
_MARKS = {  # by the last word of the phase
    "greenup": ("^", BLUE),
    "senescence": ("v", ORANGE),
    "start": ("^", BLUE),
    "peak": ("D", INK),
    "end": ("v", ORANGE),
}
_LEGEND = ("observed", "left out", "smoothed", "gap", *_MARKS, "90 % interval")


def plot_curves(curves: Sequence[Curve], target: Path) -> None:
    """Draw a panel for each curve that has dates or reasons: so not the `otherwise` class."""
    shown = [curve for curve in curves if len(curve.dates)] or curves
    if len(shown) > _MOST_PANELS:
        log.warning(
            "%s shows the first %d of %d series. %s picks one camera.",
            *(target, _MOST_PANELS, len(shown), setting("camera")),
        )
    shown = shown[:_MOST_PANELS]
    with drawing(_WIDTH_IN, 0.5 + _PANEL_IN * len(shown)) as figure:
        draw_curves(figure, shown)
        write_file(target, render(figure, target.suffix.lower()[1:]))


def draw_curves(figure: Figure, curves: Sequence[Curve]) -> None:
    """Draw a panel for each curve, and one legend. Call it inside `figures.drawing`."""
    entries: dict[str, Artist] = {}
    for axes, curve in zip(add_panels(figure, len(curves), 1), curves, strict=True):
        draw_curve(axes, curve)
        handles, names = axes.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    names = [name for name in _LEGEND if name in entries]
    figure.legend(
        [entries[name] for name in names],
        names,
        loc="outside lower center",
        ncols=len(names),
        fontsize=7.5,
        handlelength=1.3,
        handletextpad=0.4,
        columnspacing=1,
    )


def draw_curve(axes: Axes, curve: Curve) -> None:
    """Draw the points, the smoothed curve, and each date with its interval."""
    days, good = _times(curve.days), ~curve.is_outlier
    size = 9 if len(days) < 400 else 3
    axes.scatter(days[good], curve.values[good], size, GREY, lw=0, alpha=0.6, label="observed")
    if not good.all():
        axes.scatter(
            days[~good], curve.values[~good], 1.5 * size, GREY, marker="x", lw=0.6, label="left out"
        )
    _draw_line(axes, curve)
    if curve.is_probability:
        axes.set_ylim(-0.04, 1.04)
    dated = curve.dates.drop_nulls("date").with_columns(
        kind=pl.col("phase").str.extract("[^_]*$", 0)
    )
    for row in dated.select("kind", "date", "earliest", "latest").iter_rows():
        _draw_date(axes, curve, *row)
    if 0 < len(dated) <= _MOST_LABELS:
        _label_dates(axes, sorted(dated.select("date", "kind").rows()))
    title = label(curve.site, 40)
    if len(curve.dates) and not len(dated):
        title += f": no dates ({curve.dates['reason'][0]})"
    axes.set_title(title, fontweight="bold")
    name = curve.name.replace("_", " ")
    axes.set_ylabel(f"P({label(name[2:], 24)})" if curve.is_probability else _index_name(name))
    locator = AutoDateLocator(minticks=4, maxticks=13)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.margins(x=0.01)


def _times(days: ArrayLike) -> NDArray[np.datetime64]:
    return (np.asarray(days, np.int64) - EPOCH).astype("datetime64[D]")


def _index_name(name: str) -> str:
    index, _, statistic = label(name, 24).partition(" ")
    statistic += "th percentile" * statistic.isdigit()
    return ", ".join(filter(None, (index.upper(), statistic)))


def _draw_line(axes: Axes, curve: Curve) -> None:
    seen, every_day = curve.days[~curve.is_outlier], curve.every_day
    solid = curve.smooth.copy()
    for index in np.flatnonzero(np.diff(seen) > GAP_DAYS):
        solid[seen[index] + 1 - every_day[0] : seen[index + 1] - every_day[0]] = np.nan
    axes.plot(_times(every_day), solid, color=INK, lw=1.1, label="smoothed")
    if (np.isnan(solid) & ~np.isnan(curve.smooth)).any():
        axes.plot(_times(every_day), curve.smooth, ":", color=INK, lw=0.8, label="gap")


def _draw_date(axes: Axes, curve: Curve, kind: str, *when: date) -> None:
    marker, colour = _MARKS[kind]
    day, earliest, latest = _times([one.toordinal() for one in when])
    height = curve.smooth[when[0].toordinal() - curve.days[0]]
    axes.plot(day, height, marker, color=colour, ms=6, mec="white", mew=0.6, zorder=4, label=kind)
    if kind == "peak":  # its interval may be most of the phase, and a band would hide the others
        axes.plot([earliest, latest], [height] * 2, color=colour, lw=4, alpha=0.25)
    else:
        axes.axvspan(earliest, latest, color=colour, alpha=0.22, lw=0, label="90 % interval")
        axes.axvline(day, color=colour, lw=0.5)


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
