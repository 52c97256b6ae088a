from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import DateOrder, Workers


def extract_frames(
    films: Annotated[
        list[Path], typer.Argument(metavar="FILM...", help="Films, or folders that hold them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the frames.")],
    start: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Without a banner: the time of a film's first frame."),
    ] = None,
    interval: Annotated[
        str | None,
        typer.Option(metavar="STEP", help="With --start: the time between frames, such as 30m."),
    ] = None,
    date_order: DateOrder = None,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="The camera of all films.")
    ] = None,
    manifest: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write the manifest here, not to standard output."),
    ] = None,
    workers: Workers = None,
) -> None:
    """Write the frames of time-lapse films as JPEG files, dated by their banners.

    Example: phenocli extract-frames card/ --out frames/ > frames.csv
    """
    pc.extract_frames(
        films,
        out=out,
        start=start,
        interval=interval,
        date_order=date_order,
        camera=camera,
        manifest=manifest or "-",
        workers=workers,
    )
