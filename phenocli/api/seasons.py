"""`dates` and `evaluate`."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from phenocli.api.outputs import check_outputs, check_plot_path, deliver
from phenocli.api.parameters import camera_config, public
from phenocli.errors import InputError, UsageError, check_range, setting
from phenocli.seasons.dating import Found, curves_of, log_findings
from phenocli.seasons.reading import read_series
from phenocli.tables.headers import Expected
from phenocli.tables.reader import STANDARD_INPUT, FilePath, Source, as_sources, name_of, read_table
from phenocli.tables.schema import DATES, SCORES, SERIES

# The first kind whose columns the predictions have is the one that is scored.
_KINDS = {
    ("quadrat_id", "species|species_ids"): "quadrats",
    ("path", "predicted"): "classes",
    ("phase", "date|doy"): "dates",
    ("quadrat_id",): "quadrats",
}


@public
def dates(
    tables: Source | Sequence[Source],
    *,
    threshold: float = 25,
    column: str | None = None,
    smooth_days: int = 1,
    species: str | None = None,
    camera: str | None = None,
    config: FilePath | None = None,
    series: FilePath | None = None,
    plot: FilePath | None = None,
    out: FilePath | None = None,
) -> pl.DataFrame:
    """Find season dates, with a 90 % interval, in greenness or in class probabilities.

    Args:
        tables: Tables from `greenness`, `predict` or the PhenoCam Network; one or a list.
        threshold: The share of a season's amplitude that dates it, in percent (5 to 90).
        column: The greenness to use. Default: `gcc_90`, or else `gcc`.
        smooth_days: Probabilities are averaged over this many days either side (0 to 30).
        species: Fills the `species` column.
        camera: Names the only camera, or picks one of several.
        config: A nightly YAML file, from which the species of `camera` is taken.
        series: Write the smoothed daily series here.
        plot: Draw the seasons here, as PNG, SVG or PDF.

    Returns:
        A row for each site, year, phase and cycle: `site year species phase doy date earliest
        latest cycle reason`.
    """
    if not 5 <= threshold <= 90:
        raise UsageError(
            f"{setting('threshold')} is {threshold:g}. Give a percentage from 5 to 90, as 25."
        )
    check_range("smooth_days", smooth_days, 0, 30)
    configured = camera_config(config, camera).get("species")
    sources = as_sources(tables)
    sources = list({s if isinstance(s, Path) else id(s): s for s in sources}.values())
    check_outputs({"out": out, "series": series}, sources)
    if plot:
        check_plot_path(Path(plot))
    read = read_series(sources, camera=camera, column=column)
    if not read:
        names = ", ".join(map(name_of, sources))
        raise InputError(f"No row of {names} is kept, dated and measured, so there are no dates.")
    curves = curves_of(read, threshold=threshold, smooth_days=smooth_days)
    found = Found(curves, (configured if species is None else species) or "")
    if plot:
        from phenocli.reports.season_plots import plot_curves  # matplotlib is slow to import

        plot_curves(curves, Path(plot))
    if series:
        deliver(found.series, SERIES, series)
    table = deliver(found.dates, DATES, out)
    log_findings(found)
    return table


@public
def evaluate(
    predicted: Source,
    truth: Source,
    *,
    otherwise: str | None = None,
    transect_pattern: str | None = None,
    out: FilePath | None = None,
) -> pl.DataFrame:
    """Score predicted classes, species lists or dates against the truth.

    Args:
        predicted: A table from `predict`, `survey`, `dates` or `forecast`. Its columns tell
            what is scored.
        truth: Labels, a folder for each class, field notes, species lists or dates seen.
        otherwise: The class of frames outside the field notes' periods.
        transect_pattern: A regular expression that finds the transect in a quadrat's id.

    Returns:
        `metric value`. Errors of dates are in days, and late is positive.
    """
    if name_of(predicted) == name_of(truth) == name_of(STANDARD_INPUT):
        raise UsageError("Only one of the predictions and the truth can come from standard input.")
    check_outputs({"out": out}, [predicted, truth])
    table = read_table(predicted, Expected.any_of(*_KINDS))
    kind = next(kind for columns, kind in _KINDS.items() if all(map(table.find, columns)))
    if kind == "classes":
        from phenocli.evaluation.classes import score_classes

        scores = score_classes(table, truth, otherwise)
    elif kind == "dates":
        from phenocli.evaluation.dates import score_dates

        scores = score_dates(table, truth)
    else:
        from phenocli.evaluation.species import evaluate_quadrats

        scores = evaluate_quadrats(table, truth, transect_pattern)
    return deliver(pl.DataFrame(scores, SCORES.dtypes(), orient="row"), SCORES, out)
