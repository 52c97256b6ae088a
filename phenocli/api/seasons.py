"""`dates` and `evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import polars as pl

from phenocli.api.outputs import check_outputs, check_plot_path, deliver, names_folder, table_target
from phenocli.api.parameters import camera_config, public
from phenocli.errors import InputError, UsageError, check_range, setting
from phenocli.seasons import network_file
from phenocli.seasons.dating import Found, curves_of, log_findings
from phenocli.seasons.reading import read_series
from phenocli.seasons.series import USUAL_THRESHOLD, parse_thresholds
from phenocli.tables.headers import Expected
from phenocli.tables.reader import STANDARD_INPUT, FilePath, Source, as_sources, name_of, read_table
from phenocli.tables.schema import DATES, SCORES, SEASONS, SERIES
from phenocli.views.events import read_events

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
    threshold: float | Sequence[float] | str | None = None,
    column: str | None = None,
    smooth_days: int | None = None,
    species: str | None = None,
    camera: str | None = None,
    config: FilePath | None = None,
    events: Source | None = None,
    seasons: FilePath | None = None,
    series: FilePath | None = None,
    plot: FilePath | None = None,
    overlay: bool = False,
    format: Literal["csv", "phenocam"] = "csv",
    out: FilePath | None = None,
) -> pl.DataFrame:
    """Find season dates, with a 90 % interval, in greenness or in class probabilities.

    Args:
        tables: Tables from `greenness`, `predict` or the PhenoCam Network, or folders of them; one
            or a list.
        threshold: The share of a season's amplitude that dates it, in percent (5 to 90); one or a
            list. Default: 25.
        column: The index to date, such as `ndvi_90` or `rcc_90`. Default: `gcc_90`, or else `gcc`.
        smooth_days: Probabilities are averaged over this many days either side (0 to 30).
            Default: 1.
        species: The species of the regions that have none of their own.
        camera: Names the only camera, or picks one of several.
        config: A nightly YAML file, from which the settings of `camera` are taken.
        events: The operator's log, for its `exclude`, `snow`, `replaced` and `clock` events.
        seasons: Write a row for each season here, with its length, amplitude, peak and integral.
        series: Write the smoothed daily series here.
        plot: Draw the seasons here, as PNG, SVG or PDF.
        overlay: Draw the years on top of each other.
        format: `phenocam` writes `out` as the network's transition-dates file, at 10, 25 and 50 %.
            For several series `out` is a folder.

    Returns:
        A row for each site, year, phase, cycle and threshold: `site year species phase doy date
        earliest latest cycle reason threshold provisional`.
    """
    given: dict[str, Any] = {"threshold": threshold, "column": column, "smooth_days": smooth_days}
    given |= {"species": species, "events": events}
    settings: dict[str, Any] = {"threshold": USUAL_THRESHOLD, "smooth_days": 1} | {
        name: value
        for name, value in (*camera_config(config, camera).items(), *given.items())
        if value is not None
    }
    thresholds, events = parse_thresholds(settings["threshold"]), settings.get("events")
    check_range("smooth_days", smooth_days, 0, 30)
    if overlay and not plot:
        raise UsageError(f"{setting('overlay')} needs {setting('plot', 'FILE')}.")
    is_network = format == "phenocam"
    if is_network and threshold and not set(thresholds) <= set(network_file.THRESHOLDS):
        raise UsageError(
            f"The network's file has 10, 25 and 50 %. Leave out {setting('threshold')}."
        )
    folder = Path(out) if out and is_network and names_folder(out) else None
    sources = list({s if isinstance(s, Path) else id(s): s for s in as_sources(tables)}.values())
    check_outputs(
        {"out": None if folder else out, "seasons": seasons, "series": series}, [*sources, events]
    )
    if plot:
        check_plot_path(Path(plot))
    read = read_series(
        sources,
        camera=camera,
        column=settings.get("column"),
        species=settings.get("species", ""),
        events=read_events(events),
        clocks=True,
        statistics=is_network,
        outputs=[Path(target) for target in (out, seasons, series) if target and not folder],
    )
    if not read:
        names = ", ".join(map(name_of, sources[:8]))
        raise InputError(f"No row of {names} is kept, dated and measured, so there are no dates.")
    thresholds = network_file.THRESHOLDS if is_network else thresholds
    curves = curves_of(read, threshold=thresholds, smooth_days=settings["smooth_days"])
    if is_network:
        files = network_file.transition_files(curves)
        _write_transition_files(files, out, folder)
        curves = [file.curves[0] for file in files]
    found = Found(curves)
    if plot:
        from phenocli.reports.season_plots import plot_curves  # matplotlib is slow to import

        plot_curves(curves, Path(plot), overlay=overlay)
    if seasons:
        deliver(found.seasons, SEASONS, seasons)
    if series:
        deliver(found.series, SERIES, series)
    table = deliver(found.dates, DATES, None if is_network else out)
    log_findings(found)
    return table


def _write_transition_files(
    files: Sequence[network_file.TransitionFile], out: FilePath | None, folder: Path | None
) -> None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            file.write(folder / file.name)
    elif target := table_target(out):
        if len(files) > 1:
            raise UsageError(
                "A network file holds one region of one camera. "
                f"Let {setting('out')} be a folder, such as dates/."
            )
        files[0].write(target)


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
