from pathlib import Path
from typing import Annotated, Literal

import typer

import phenocli as pc


def dates(
    tables: Annotated[
        list[Path],
        typer.Argument(
            metavar="TABLE...",
            help="From greenness, predict or PhenoCam, a folder of them, or - for a pipe.",
        ),
    ],
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT",
            help="The share of the amplitude that dates a season, or 10,25,50. Default: 25.",
        ),
    ] = None,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The index to date. Default: gcc_90.")
    ] = None,
    smooth_days: Annotated[
        int | None,
        typer.Option(
            min=0, max=30, metavar="N", help="Average probabilities over ±N days. Default: 1."
        ),
    ] = None,
    species: Annotated[
        str | None, typer.Option(metavar="NAME", help="The species of regions that have none.")
    ] = None,
    camera: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Names the only camera, or picks one of several."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take --camera's settings from a YAML file.")
    ] = None,
    events: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The log of exclusions, snow and new cameras."),
    ] = None,
    seasons: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write each season's length, amplitude, peak and integral here."
        ),
    ] = None,
    series: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the smoothed daily series here.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the seasons, as PNG, SVG or PDF.")
    ] = None,
    overlay: Annotated[
        bool, typer.Option("--overlay", help="Draw the years on top of each other.")
    ] = False,
    format: Annotated[
        Literal["csv", "phenocam"],
        typer.Option(help="phenocam writes the network's transition-dates file."),
    ] = "csv",
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write the dates here, not to standard output."),
    ] = None,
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
        events=events,
        seasons=seasons,
        series=series,
        plot=plot,
        overlay=overlay,
        format=format,
        out=out or "-",
    )
