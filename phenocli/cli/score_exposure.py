from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import FrameOptions, FramePaths, ManifestOptions, Roi, RoiFrame, Workers


def score_exposure(
    paths: FramePaths,
    frames: FrameOptions,
    output: ManifestOptions,
    roi: Roi = None,
    roi_frame: RoiFrame = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A model from train-exposure. Default: the shipped one."),
    ] = None,
    threshold: Annotated[
        float, typer.Option(min=0, max=1, metavar="P", help="Keep frames that score above this.")
    ] = 0.5,
    full_size: Annotated[
        bool, typer.Option("--full-size", help="Take the features from every pixel.")
    ] = False,
    keep_infrared: Annotated[
        bool, typer.Option("--keep-infrared", help="Judge grey frames like any other.")
    ] = False,
    workers: Workers = None,
) -> None:
    """Score image quality, and reject dark, foggy, blurred, tinted, corrupt and infrared frames.

    Example: phenocli score-exposure dump/ --roi mask.png --out good.csv
    """
    pc.score_exposure(
        paths,
        roi=roi,
        roi_frame=roi_frame,
        model=model,
        threshold=threshold,
        full_size=full_size,
        keep_infrared=keep_infrared,
        workers=workers,
        **vars(frames),
        **vars(output),
    )
