"""The plot of a forecast: dates year by year, and the season's chill and heat."""

import math
import textwrap
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from phenocli.errors import logger_of
from phenocli.forecasting.data import Target
from phenocli.forecasting.observations import NAMES
from phenocli.forecasting.outlook import Row
from phenocli.forecasting.season_sums import CHILL, HEAT, sums_in_words
from phenocli.reports.figures import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE_BLUE,
    add_panels,
    drawing,
    label,
    render,
    target_label,
)
from phenocli.tables.files import write_file
from phenocli.tables.times import MONTHS

log = logger_of(__name__)

_MOST_PANELS = 12
_WIDTH_IN = 7.2  # a journal's two columns
# All years are drawn on this one's calendar. Neither it nor its neighbours have a leap day.
_NEW_YEAR = date(2002, 1, 1)
_LEAST_SPAN_DAYS = 14
_FURTHEST_MARK_DAYS = 75  # an earlier end of the weather would squash the dates
_SCATTER = 0.618  # the golden ratio's multiples spread evenly, and show no trend
_MOST_TICKS = 7
# Months and days of the month, from the finest ticks to the coarsest.
_TICK_CHOICES = ((1, (1, 5, 10, 15, 20, 25)), (1, (1, 10, 20)), (1, (1, 15)), (1, (1,)), (3, (1,)))


def plot_forecasts(
    forecasts: pl.DataFrame, observed: pl.DataFrame, sums: pl.DataFrame, target: Path
) -> None:
    """Draw a panel for each site, species and phase of `forecasts`, with its `observed` dates.

    Below them come the `sums` of `season_sums`.
    """
    named = forecasts.with_columns(pl.col(NAMES).fill_null(""))
    seen = observed.partition_by(NAMES, as_dict=True)
    panels = [
        (own, seen.get(key, observed.clear()))
        for key, own in named.partition_by(NAMES, as_dict=True).items()
    ]
    note = "" if panels else "There are no forecasts to draw."
    if len(panels) > _MOST_PANELS:
        note = f"The first {_MOST_PANELS} of {len(panels)} combinations of site and target."
        log.warning("%s shows only %s", target, note.lower())
    panels, by_site = panels[:_MOST_PANELS], sums.partition_by("site")
    columns = 1 if len(panels) < 3 else 2
    rows = max(math.ceil(len(panels) / columns), 1)
    heights = [0.8 + 2.3 * rows, *([0.4 + 2 * len(by_site)] if by_site else [])]
    with drawing(_WIDTH_IN, sum(heights)) as figure:
        dates, *below = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat
        for axes, panel in zip(
            add_panels(dates, len(panels), columns) if panels else (), panels, strict=True
        ):
            _draw_panel(axes, *panel, text_width=84 // columns)
        for part in below:
            for pair, own in zip(
                part.subplots(len(by_site), 2, squeeze=False), by_site, strict=True
            ):
                for axes, quantity in zip(pair, (CHILL, HEAT), strict=True):
                    _draw_sums(
                        axes,
                        own.filter(quantity=quantity),
                        f"{label(own['site'][0], 20)}: {quantity}",
                    )
        for part in (dates, *below):
            _add_legend(part)
        if note:
            figure.suptitle(note, size=8, color=GREY)
        write_file(target, render(figure, target.suffix.lower()[1:]))


def _add_legend(part: SubFigure) -> None:
    entries: dict[str, Artist] = {}
    for axes in part.axes:
        handles, names = axes.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    if entries:
        part.legend(
            entries.values(), entries.keys(), loc="outside lower center", ncols=3, fontsize=8
        )


def _draw_sums(axes: Axes, sums: pl.DataFrame, title: str) -> None:
    axes.set_title(title, pad=16)
    if sums.is_empty():
        axes.set_axis_off()
        return
    days = sums["date"].to_numpy()
    if sums["usual"].count():
        axes.fill_between(
            days,
            sums["low"],
            sums["high"],
            color=PALE_BLUE,
            lw=0,
            alpha=0.6,
            label="range of past years",
        )
        axes.plot(days, sums["usual"], color=BLUE, lw=1, label="their median")
    for is_forecast, style, name in ((False, "-", "this season"), (True, ":", "weather forecast")):
        if len(own := sums.filter(is_forecast=is_forecast).drop_nulls("value")):
            axes.plot(own["date"].to_numpy(), own["value"], style, color=ORANGE, lw=1.8, label=name)
    _write_below_title(axes, sums_in_words(sums))
    months = [day for day in sums["date"] if day.day == 1]
    months = months[:: len(months) // _MOST_TICKS + 1]
    axes.set_xticks(np.array(months, "M8[D]"), [MONTHS[day.month - 1].title() for day in months])
    axes.margins(x=0)
    axes.set_ylim(bottom=0)


def _write_below_title(axes: Axes, text: str) -> None:
    axes.annotate(text, (0, 1), (0, 5), "axes fraction", "offset points", size=7, color=GREY)


def _draw_panel(
    axes: Axes, forecasts: pl.DataFrame, observed: pl.DataFrame, text_width: int
) -> None:
    rows, years = forecasts.to_dicts(), [*forecasts["year"], *observed["year"]]
    span = max(years) - min(years) + 2
    size = float(np.clip(3 * text_width / span, 2, 5))  # of markers, so that years do not overlap
    _draw_forecasts(axes, rows, size)
    seen = [(year, _height(day, year)) for year, day in observed.select("year", "date").rows()]
    if seen:
        axes.plot(*zip(*seen, strict=True), "D", c=INK, mfc="none", ms=size, label="observed")
    for row in rows:
        _draw_season_under_way(axes, row, width_years=0.02 * span)
    margin = 0.06 * span + 0.5
    axes.set_xlim(min(years) - margin, max(years) + margin)
    ticks = MaxNLocator(text_width // 8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    axes.xaxis.set_major_locator(ticks)
    _mark_dates(axes)
    _write_heading(
        axes, next((row for row in rows if row["chance_14d"] is not None), rows[-1]), text_width
    )


def _write_heading(axes: Axes, latest: Row, text_width: int) -> None:
    target = Target(latest["species"], latest["phase"])
    names = label(latest["site"], text_width), target_label(target, text_width)
    lines = [_summary(latest), _chances(latest), latest["remark"]]
    lines = [textwrap.shorten(one, int(1.3 * text_width), placeholder=" …") for one in lines if one]
    axes.set_title("\n".join(filter(None, names)), pad=7 + 9 * len(lines))
    _write_below_title(axes, "\n".join(lines))


def _chances(row: Row) -> str:
    if not row["chance_14d"]:
        return ""
    week, fortnight = row["chance_7d"], row["chance_14d"]
    return f"{week:.0%} chance within 7 days of {_spell(row['today'])}, {fortnight:.0%} within 14"


def _draw_forecasts(axes: Axes, forecasts: Sequence[Row], size: float) -> None:
    intervals = [
        (row["year"], _height(row["earliest"], row["year"]), _height(row["latest"], row["year"]))
        for row in forecasts
        if row["earliest"] and row["latest"]
    ]
    if intervals:
        years, earliest, latest = zip(*intervals, strict=True)
        axes.vlines(years, earliest, latest, PALE_BLUE, lw=size, label="90 % interval", zorder=1)
    if dated := [
        (row["year"], _height(row["date"], row["year"])) for row in forecasts if row["date"]
    ]:
        axes.plot(*zip(*dated, strict=True), "o", color=BLUE, ms=size, label="forecast")
    if undated := [row["year"] for row in forecasts if row["date"] is None]:
        on_the_axis = axes.get_xaxis_transform()
        [marks] = axes.plot(undated, [0] * len(undated), "x", transform=on_the_axis, clip_on=False)
        marks.set(color=GREY, markersize=size, label="no date")


def _draw_season_under_way(axes: Axes, row: Row, width_years: float) -> None:
    heights = [_height(day, row["year"]) for day in row["scenarios"] or ()]
    if heights:
        # Spread sideways, so that scenarios with the same date can be counted.
        years = row["year"] + width_years * (0.8 + 1.4 * (np.arange(len(heights)) * _SCATTER % 1))
        axes.plot(years, heights, ".", color=ORANGE, ms=3, label="as in a past year")
    if row["weather_until"] and heights:
        until = _height(row["weather_until"], row["year"])
        if min(heights) - until <= _FURTHEST_MARK_DAYS:
            axes.plot(row["year"], until, "^", color=ORANGE, ms=5, label="last measured day")


def _summary(row: Row) -> str:
    text = f"{row['year']}: {_spell(row['date']) if row['date'] else 'no date'}"
    if row["earliest"] and row["latest"]:
        text += f" ({_spell(row['earliest'])} to {_spell(row['latest'])})"
    if row["weather_until"]:
        text += f", as of {_spell(row['weather_until'])}"
    return ", ".join(filter(None, [text, row["method"], row["reason"]]))


def _mark_dates(axes: Axes) -> None:
    """Label the vertical axis with days of the year."""
    if not np.isfinite(axes.dataLim.intervaly).all():
        axes.set_yticks([])
        return
    low, high = axes.dataLim.intervaly
    margin = max((_LEAST_SPAN_DAYS - (high - low)) / 2, 0.07 * (high - low))
    heights = range(math.ceil(low - margin), math.floor(high + margin) + 1)
    days = {height: _NEW_YEAR + timedelta(height) for height in heights}
    for month_step, days_of_month in _TICK_CHOICES:
        ticks = {
            height: _spell(day)
            for height, day in days.items()
            if (day.month - 1) % month_step == 0 and day.day in days_of_month
        }
        if len(ticks) <= _MOST_TICKS:
            break
    axes.set_yticks(list(ticks), ticks.values())
    axes.set_ylim(low - margin, high + margin)
    axes.grid(axis="y", color="#e6eae7", linewidth=0.6)
    axes.set_axisbelow(True)


def _height(day: date, season_year: int) -> int:
    """Return days from the season's New Year, so that December lies just below January."""
    month_start = date(_NEW_YEAR.year + day.year - season_year, day.month, 1)
    return (month_start - _NEW_YEAR).days + day.day - 1


def _spell(day: date) -> str:
    return f"{day.day} {MONTHS[day.month - 1].title()}"
