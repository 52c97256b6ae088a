"""What a comparison of date models shows: a ranked table for the terminal, and a page."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from phenocli.forecasting.data import Target
from phenocli.forecasting.scores import (
    HeldOut,
    RankRow,
    error_days,
    ranking,
    ranking_by_target,
    with_observations,
)
from phenocli.reports.pages import write_page

_HEADERS = ("method", "RMSE", "sd", "MAE", "R2", "never reached")


class _SiteErrors(NamedTuple):
    site: str
    n: int
    rmse: float
    bias: float


@dataclass(frozen=True)
class _Section:
    """One season under one split: every method's scores, and a closer look at one method."""

    ranks: list[RankRow]
    method: str
    plot: str
    sites: list[_SiteErrors]
    ranks_by_target: dict[Target, dict[str, RankRow]]  # by method, best first


def ranking_text(held_out: Sequence[HeldOut]) -> str:
    """Return a table for each season and split, best method first. Errors are in days."""
    return "\n\n".join(map(_table_text, _tables(held_out)))


def _tables(held_out: Sequence[HeldOut]) -> list[list[RankRow]]:
    grouped = groupby(ranking(held_out), lambda row: (row.season, row.split))
    return [list(ranks) for _, ranks in grouped]


def _table_text(ranks: Sequence[RankRow]) -> str:
    lines: list[Sequence[str]] = [_HEADERS]
    for row in ranks:
        numbers = row.mean.rmse, row.sd.rmse, row.mean.mae, row.mean.r2
        lines.append([row.method, *map(_spell, numbers), str(row.never_reached)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = (
        "  ".join([method.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for method, *cells in lines
    )
    return "\n".join([f"{_heading(ranks)} ({_extent(ranks)}; errors in days)", *aligned])


def _heading(ranks: Sequence[RankRow]) -> str:
    return f"{ranks[0].season.capitalize()}, {ranks[0].split} split"


def _extent(ranks: Sequence[RankRow]) -> str:
    counts = {"target": max(row.targets for row in ranks), "run": max(row.runs for row in ranks)}
    return ", ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items())


def _spell(number: float, decimals: int = 2) -> str:
    return "-" if math.isnan(number) else f"{number:z.{decimals}f}"


def write_study_report(
    title: str,
    held_out: Sequence[HeldOut],
    saved: Mapping[str, str],
    attention: Mapping[Target, tuple[ArrayLike, ArrayLike]],
    target: Path,
) -> None:
    """Write the page. `saved` is each season's method, and `attention` has days and weights."""
    from phenocli.reports.study_plots import plot_attention  # matplotlib is slow to import

    comparisons = defaultdict(list)
    for result in with_observations(held_out):
        comparisons[result.season, result.split].append(result)
    write_page(
        "study.html",
        target,
        title=title,
        saved=saved,
        sections=[
            _section(ranks, comparisons[ranks[0].season, ranks[0].split], saved)
            for ranks in _tables(held_out)
        ],
        attention=plot_attention(attention) if attention else None,
        heading=_heading,
        extent=_extent,
        spell=_spell,
    )


def _section(
    ranks: list[RankRow], results: Sequence[HeldOut], saved: Mapping[str, str]
) -> _Section:
    from phenocli.reports.study_plots import plot_errors

    method = next((row for row in ranks if row.method == saved.get(row.season)), ranks[0]).method
    own = [result for result in results if result.method == method]
    observed, predicted, errors, years, sites = map(
        np.concatenate,
        zip(
            *(
                (
                    h.observed + h.doy_shift,
                    h.predicted + h.doy_shift,
                    error_days(h),
                    h.years,
                    h.sites,
                )
                for h in own
            ),
            strict=True,
        ),
    )
    names, site_of, counts = np.unique(sites, return_inverse=True, return_counts=True)
    rmse = np.sqrt(np.bincount(site_of, errors**2) / counts)
    bias = np.bincount(site_of, errors) / counts
    return _Section(
        ranks,
        method,
        plot_errors(observed, predicted, errors, years),
        sorted(map(_SiteErrors, names.tolist(), counts, rmse, bias), key=lambda site: -site.rmse),
        {
            target: {row.method: row for row in rows}
            for target, rows in ranking_by_target(results).items()
        },
    )
