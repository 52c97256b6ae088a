from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.options import FrameOptions, OutTable
from phenocli.cli.outputs import check_outputs, output_file
from phenocli.errors import UsageError


def dates(
    tables: Annotated[
        list[Path],
        typer.Argument(
            metavar="TABLE...", help="From greenness, predict or PhenoCam, or - for a pipe."
        ),
    ],
    threshold: Annotated[
        float,
        typer.Option(metavar="PERCENT", help="The share of a season's greenness that dates it."),
    ] = 25,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The greenness to use. Default: gcc_90.")
    ] = None,
    smooth_days: Annotated[
        int,
        typer.Option(min=0, max=30, metavar="N", help="Average probabilities over ±N days."),
    ] = 1,
    species: Annotated[
        str | None, typer.Option(metavar="NAME", help="Fills the species column.")
    ] = None,
    camera: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Names the only camera, or picks one of several."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take --camera's species from a YAML file.")
    ] = None,
    series: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the smoothed daily series here.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the seasons, as PNG, SVG or PDF.")
    ] = None,
    out: OutTable = None,
) -> None:
    """Find season dates, with a 90 % interval, in greenness or in class probabilities.

    Example: phenocli dates gcc.csv --plot season.png --out my-dates.csv
    """
    if not 5 <= threshold <= 90:
        raise UsageError(f"--threshold is {threshold:g}. Give a percentage from 5 to 90, as 25.")
    species = FrameOptions(camera, config).setting("species", species)
    out = output_file(out)
    if series and not output_file(series) and not out:
        raise UsageError("--series - and the dates would both go to standard output. Give --out.")
    check_outputs({"--out": out, "--series": output_file(series)}, tables)

    from phenocli.reports.plot_files import check_plot_path
    from phenocli.reports.seasons import plot_curves
    from phenocli.seasons import rows
    from phenocli.seasons.dating import curves_of, log_findings
    from phenocli.seasons.reading import read_series
    from phenocli.tables.writer import write_table

    if plot:
        check_plot_path(plot)
    found = read_series(tables, camera=camera, column=column)
    curves = curves_of(found, threshold_percent=threshold, smooth_days=smooth_days)
    if plot:
        plot_curves(curves, plot)
    if series:
        write_table(rows.SERIES_COLUMNS, rows.series_rows(curves), output_file(series))
    write_table(rows.DATE_COLUMNS, rows.date_rows(curves, species or ""), out)
    log_findings(curves)
