from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import FrameOptions, FramePaths, Workers


def regions(
    paths: FramePaths,
    frames: FrameOptions,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="A regions file (.json), or a page to draw on (.html)."),
    ],
    count: Annotated[
        int,
        typer.Option(min=1, max=100, metavar="N", help="Split it into parts whose seasons differ."),
    ] = 1,
    roi: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from this earlier regions file.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The picture of the regions. Default: beside the .json."),
    ] = None,
    workers: Workers = None,
) -> None:
    """Find the vegetation, or write a page on which to draw regions.

    Example: phenocli regions dump/ --out plants.json
    """
    pc.regions(paths, out=out, count=count, roi=roi, plot=plot, workers=workers, **vars(frames))
