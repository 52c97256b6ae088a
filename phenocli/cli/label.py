from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import Device, FrameOptions, FramePaths, RoiFrame, Rois, Workers


def label(
    paths: FramePaths,
    frames: FrameOptions,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="Default: the model's. The page can add more."),
    ] = None,
    points: Annotated[
        bool, typer.Option("--points", help="Click spots of each class, for a cover model.")
    ] = False,
    count: Annotated[
        int | None, typer.Option(metavar="N", help="Pictures. Default: 200, and 12 with --points.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR|FILE.onnx",
            help="Pick frames that it is unsure of, or show what it counts.",
        ),
    ] = None,
    roi: Rois = None,
    roi_frame: RoiFrame = None,
    picture_size: Annotated[
        int | None,
        typer.Option(metavar="PX", help="Their long side. Default: 640, and 2048 with --points."),
    ] = None,
    device: Device = "auto",
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the picks.")] = 0,
    workers: Workers = None,
) -> None:
    """Write a page for labelling the most useful frames, or spots in them.

    Example: phenocli label good.csv --classes flowering,not_flowering --out labels.html
    """
    pc.label(
        paths,
        **vars(frames),
        out=out,
        classes=classes,
        points=points,
        count=count,
        model=model,
        roi=roi,
        roi_frame=roi_frame,
        picture_size=picture_size,
        device=device,
        seed=seed,
        workers=workers,
    )
