"""The plots of a study's page, as data URIs."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from phenocli.forecasting.data import Target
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

_WIDTH_IN = 9
_MOST_POINTS = 1000  # more are counted in cells
_DENSITY = LinearSegmentedColormap.from_list("density", ["#dcebf6", BLUE, "#08233a"])
_ATTENTION_COLUMNS = 3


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
