from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder that the cameras upload to.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file. Default: standard output.")
    ] = None,
) -> None:
    """Find the cameras under a folder, and write a config to fill in.

    Example: phenocli init /data/cameras --out phenocli.yaml
    """
    pc.init(folder, out=out or "-")
