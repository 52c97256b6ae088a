from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import Device, FrameOptions, FramePaths, ModelRoi, Workers


def explain(
    paths: FramePaths,
    frames: FrameOptions,
    model: Annotated[Path, typer.Option(metavar="DIR", help="A model folder from train.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the pictures.")],
    class_: Annotated[
        str | None,
        typer.Option("--class", metavar="NAME", help="Default: each frame's predicted class."),
    ] = None,
    roi: ModelRoi = None,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Draw where a classifier found the evidence for its answers.

    Example: phenocli explain tonight/ --model lime/ --out why/
    """
    from phenocli.tables.schema import FRAMES
    from phenocli.tables.writer import STANDARD_OUTPUT, write_table

    manifest = pc.explain(
        paths,
        **vars(frames),
        model=model,
        out=out,
        class_=class_,
        roi=roi,
        device=device,
        workers=workers,
    )
    write_table(manifest, STANDARD_OUTPUT, FRAMES)
