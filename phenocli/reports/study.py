"""What a comparison of date models shows: a ranked table for the terminal, and a page."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from phenocli.forecasting.data import Season, Target
from phenocli.forecasting.methods import MEAN_DATE
from phenocli.forecasting.scores import (
    DATE_KEYS,
    ENOUGH_DATES,
    ERROR_DAYS,
    first_split,
    is_clearly_better,
    ranking,
    tested_dates,
)
from phenocli.numeric import Floats, Indices
from phenocli.reports.figures import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE_BLUE,
    add_panels,
    data_uri,
    drawing,
    target_label,
)
from phenocli.reports.pages import write_page

Row = dict[str, Any]

_HEADERS = ("method", "RMSE", "sd", "MAE", "R2", "never reached")
_WIDTH_IN = 9
_WORST_LISTED = 10
_MOST_POINTS = 1000  # more are counted in cells
_DENSITY = LinearSegmentedColormap.from_list("density", ["#dcebf6", BLUE, "#08233a"])
_ATTENTION_COLUMNS = 3


@dataclass(frozen=True)
class _Section:
    """One season under one split: every method's scores, and a closer look at one method."""

    ranks: list[Row]  # of `ranking`
    method: str
    plot: str
    sites: list[Row]  # the largest RMSE first
    worst: list[Row]  # the predictions that were furthest off
    ranks_by_target: dict[Target, dict[str, Row]]  # by method, best first


def ranking_text(held_out: pl.DataFrame) -> str:
    """Return a table for each season and split, best method first. Errors are in days."""
    return "\n\n".join(map(_table_text, _tables(held_out)))


def verdicts(held_out: pl.DataFrame, saved: Mapping[Season, str]) -> list[str]:
    """Say in plain words how well each season's saved method did, and how sure that is."""
    said = []
    for season, method in saved.items():
        tests = first_split(held_out, season)
        rmse = dict(ranking(tests).select("method", "rmse").rows())
        if method not in rmse:
            said.append(
                f"{season.capitalize()}: {method} was not tested, so its error is not known."
            )
            continue
        count = tested_dates(tests)
        text = f"{season.capitalize()}: {method} was typically {rmse[method]:.1f} days off on "
        text += f"{count} date{'s' * (count > 1)} that it had not seen."
        if method != MEAN_DATE and MEAN_DATE in rmse:
            text += f" The mean date was {rmse[MEAN_DATE]:.1f} days off"
            if rmse[method] >= rmse[MEAN_DATE]:
                text += ", so the model did no better than that."
            elif is_clearly_better(tests, method, MEAN_DATE):
                text += ", so the model is clearly better."
            else:
                text += ", but the model's lead may be chance."
        if count < ENOUGH_DATES:
            text += f" That is too few dates to judge by; it takes about {ENOUGH_DATES}."
        if (best := next(iter(rmse))) not in (method, MEAN_DATE):
            text += f" {best} scored {rmse[best]:.1f}, which is not clearly better."
        said.append(text)
    return said


def _tables(held_out: pl.DataFrame) -> list[list[Row]]:
    return [ranks.to_dicts() for ranks in ranking(held_out).partition_by("season", "split")]


def _table_text(ranks: Sequence[Row]) -> str:
    lines: list[Sequence[str]] = [_HEADERS]
    for row in ranks:
        numbers = (_spell(row[name]) for name in ("rmse", "sd", "mae", "r2"))
        lines.append([row["method"], *numbers, str(row["never_reached"])])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = (
        "  ".join([method.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for method, *cells in lines
    )
    return "\n".join([f"{_heading(ranks)} ({_extent(ranks)}; errors in days)", *aligned])


def _heading(ranks: Sequence[Row]) -> str:
    return f"{ranks[0]['season'].capitalize()}, {ranks[0]['split']} split"


def _extent(ranks: Sequence[Row]) -> str:
    counts = {noun: max(row[f"{noun}s"] for row in ranks) for noun in ("target", "run")}
    return ", ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items())


def _spell(number: float | None, decimals: int = 2) -> str:
    return "-" if number is None else f"{number:z.{decimals}f}"


def write_study_report(
    title: str,
    held_out: pl.DataFrame,
    saved: Mapping[Season, str],
    attention: Mapping[Target, tuple[ArrayLike, ArrayLike]],
    target: Path,
) -> None:
    """Write the page. `saved` is each season's method, and `attention` has days and weights."""
    write_page(
        "study.html",
        target,
        title=title,
        saved=saved,
        verdicts=verdicts(held_out, saved),
        mean_date=MEAN_DATE,
        enough_dates=ENOUGH_DATES,
        sections=[_section(ranks, held_out, saved) for ranks in _tables(held_out)],
        attention=plot_attention(attention) if attention else None,
        heading=_heading,
        extent=_extent,
        spell=_spell,
    )


def _section(ranks: list[Row], held_out: pl.DataFrame, saved: Mapping[Season, str]) -> _Section:
    results = held_out.filter(season=ranks[0]["season"], split=ranks[0]["split"])
    method = next((r for r in ranks if r["method"] == saved.get(r["season"])), ranks[0])["method"]
    as_doy = pl.col("observed", "predicted") + pl.col("doy_shift")
    own = results.filter(method=method).with_columns(ERROR_DAYS, as_doy)
    error = pl.col("error")
    sites = own.group_by("site").agg(n=pl.len(), rmse=error.pow(2).mean().sqrt(), bias=error.mean())
    worst = own.sort(-error.abs(), maintain_order=True).unique(
        DATE_KEYS, keep="first", maintain_order=True
    )
    by_target: dict[Target, dict[str, Row]] = defaultdict(dict)
    for row in ranking(results, *Target._fields).to_dicts():
        by_target[Target(row["species"], row["phase"])][row["method"]] = row
    return _Section(
        ranks,
        method,
        plot_errors(*(own[name].to_numpy() for name in ("observed", "predicted", "error", "year"))),
        sites.sort(-pl.col("rmse"), "site").to_dicts(),
        worst.head(_WORST_LISTED).to_dicts(),
        by_target,
    )


def plot_errors(observed: Floats, predicted: Floats, errors: Floats, years: Indices) -> str:
    with drawing(_WIDTH_IN, 3.8) as figure:
        agreement, by_year = figure.subplots(
            1, 2, width_ratios=[4, 5], gridspec_kw={"wspace": 0.06}
        )
        _draw_agreement(agreement, observed, predicted)
        _draw_years(by_year, errors, years)
        return data_uri(figure)


def _draw_agreement(axes: Axes, observed: Floats, predicted: Floats) -> None:
    came = ~np.isnan(predicted)
    days = np.concatenate([observed, predicted[came]])
    margin = 3 + 0.04 * np.ptp(days)
    low, high = days.min() - margin, days.max() + margin
    if came.sum() <= _MOST_POINTS:
        axes.scatter(observed[came], predicted[came], s=18, color=BLUE, alpha=0.6, linewidths=0)
    else:
        cells = axes.hexbin(
            observed[came],
            predicted[came],
            gridsize=40,
            extent=(low, high, low, high),
            mincnt=1,
            cmap=_DENSITY,
            linewidths=0.2,
        )
        scale = axes.inset_axes((1.02, 0, 0.03, 1))
        axes.figure.colorbar(cells, scale, label="predictions", ticks=MaxNLocator(5, integer=True))
    if not came.all():
        missed = np.unique(observed[~came])
        axes.plot(missed, np.full(len(missed), high - margin / 2), "x", color=ORANGE, ms=5)
        axes.set_title(f"{(~came).sum():,} never reached", loc="right", color=ORANGE, size=8)
    axes.plot([low, high], [low, high], color=GREY, linewidth=0.8)
    axes.set(xlim=(low, high), ylim=(low, high), xlabel="observed day", ylabel="predicted day")
    axes.set_title("Observed and predicted")
    axes.locator_params(integer=True, nbins=6)


def _draw_years(axes: Axes, errors: Floats, years: Indices) -> None:
    distinct = np.unique(years)
    groups = [errors[years == year] for year in distinct]
    low, high = np.transpose([np.percentile(group, [5, 95]) for group in groups])
    axes.axhline(0, color=GREY, linewidth=0.8)
    if (high > low).any():
        axes.vlines(distinct, low, high, color=PALE_BLUE, linewidth=2.5, label="middle 90 %")
    axes.plot(distinct, [group.mean() for group in groups], "o", color=INK, ms=3.5, label="mean")
    axes.set(xlim=(distinct[0] - 0.9, distinct[-1] + 0.9), xlabel="year")
    axes.set(title="Errors by year", ylabel="predicted minus observed (days)")
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0, fontsize=8)


def plot_attention(attention: Mapping[Target, tuple[ArrayLike, ArrayLike]]) -> str:
    columns = min(len(attention), _ATTENTION_COLUMNS)
    with drawing(_WIDTH_IN, 0.6 + 1.5 * math.ceil(len(attention) / columns)) as figure:
        panels = add_panels(figure, len(attention), columns)
        for axes, (target, (days, weights)) in zip(panels, attention.items(), strict=True):
            axes.fill_between(days, weights, color=PALE_BLUE, edgecolor=BLUE, linewidth=0.6)
            axes.set_title(target_label(target, 40), size=8)
            axes.margins(x=0)
            axes.set_ylim(bottom=0)
            axes.locator_params(axis="x", nbins=4)
            axes.locator_params(axis="y", nbins=3)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.supxlabel("day", size=9)
        figure.supylabel("attention", size=9)
        return data_uri(figure)
