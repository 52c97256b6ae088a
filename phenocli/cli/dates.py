from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import OutTable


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
    pc.dates(
        tables,
        threshold=threshold,
        column=column,
        smooth_days=smooth_days,
        species=species,
        camera=camera,
        config=config,
        series=series,
        plot=plot,
        out=out or "-",
    )
