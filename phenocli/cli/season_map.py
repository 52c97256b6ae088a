from pathlib import Path
from typing import Annotated, Literal

import typer

import phenocli as pc
from phenocli.cli.options import FrameOptions, FramePaths, Workers


def season_map(
    paths: FramePaths,
    frames: FrameOptions,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The map: .png, .svg or .pdf.")],
    phase: Annotated[
        Literal["greenup", "senescence"], typer.Option(help="The date to map.")
    ] = "greenup",
    year: Annotated[
        int | None, typer.Option(metavar="Y", help="Default: the latest that has the date.")
    ] = None,
    threshold: Annotated[
        float,
        typer.Option(
            min=5, max=90, metavar="PERCENT", help="Date each block at this much of its amplitude."
        ),
    ] = 25,
    block: Annotated[
        int | None,
        typer.Option(min=1, metavar="PX", help="A block's side. Default: an 80th of the frame's."),
    ] = None,
    table: Annotated[
        Path,
        typer.Option(metavar="FILE", help="Write the blocks' dates here; - is standard output."),
    ] = Path("-"),
    workers: Workers = None,
) -> None:
    """Draw the date of each small block of the view.

    Example: phenocli season-map good.csv --out greenup.png --table greenup.csv
    """
    pc.season_map(
        paths,
        out=out,
        phase=phase,
        year=year,
        threshold=threshold,
        block=block,
        table=table,
        workers=workers,
        **vars(frames),
    )
