from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import Device, FrameOptions, FramePaths, Roi, Workers


def label(
    paths: FramePaths,
    frames: FrameOptions,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="Default: the model's. The page can add more."),
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="Frames to pick.")] = 200,
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR|FILE.onnx", help="Pick frames that this model is unsure of."),
    ] = None,
    roi: Roi = None,
    picture_size: Annotated[
        int, typer.Option(metavar="PX", help="The long side of each picture.")
    ] = 640,
    device: Device = "auto",
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the picks.")] = 0,
    workers: Workers = None,
) -> None:
    """Write a page for labelling the most useful frames in a browser.

    Example: phenocli label good.csv --classes flowering,not_flowering --out labels.html
    """
    pc.label(
        paths,
        **vars(frames),
        out=out,
        classes=classes,
        count=count,
        model=model,
        roi=roi,
        picture_size=picture_size,
        device=device,
        seed=seed,
        workers=workers,
    )
