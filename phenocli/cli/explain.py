from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import Device, FrameOptions, FramePaths, RoiFrame, Rois, Workers


def explain(
    paths: FramePaths,
    frames: FrameOptions,
    model: Annotated[
        Path, typer.Option(metavar="DIR", help="A folder from train, or a cover model's file.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the pictures.")],
    class_: Annotated[
        str | None,
        typer.Option("--class", metavar="NAME", help="Default: each frame's predicted class."),
    ] = None,
    roi: Rois = None,
    roi_frame: RoiFrame = None,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Draw where a classifier looked, or what a cover model counted.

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
        roi_frame=roi_frame,
        device=device,
        workers=workers,
    )
    write_table(manifest, STANDARD_OUTPUT, FRAMES)
