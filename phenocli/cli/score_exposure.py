from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.options import FrameOptions, FramePaths, ManifestOptions, Roi, Workers


def score_exposure(
    paths: FramePaths,
    frames: FrameOptions,
    output: ManifestOptions,
    roi: Roi = None,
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
    """Score image quality, and reject dark, burnt-out, foggy, blurred and infrared frames.

    Example: phenocli score-exposure dump/ --roi mask.png --out good.csv
    """
    from phenocli.exposure.model import DEFAULT_MODEL, ExposureModel
    from phenocli.exposure.stage import CLASSES, ExposureStage
    from phenocli.frames.driver import run_stages
    from phenocli.frames.inputs import load_frames
    from phenocli.views.regions import load_region

    roi = frames.setting("roi", roi)
    stage = ExposureStage(
        ExposureModel(frames.setting("exposure_model", model) or DEFAULT_MODEL),
        None if roi is None else load_region(roi),
        threshold=threshold,
        full_size=full_size,
        keep_infrared=keep_infrared,
    )
    inputs = frames.inputs(paths, *output.folders, roi, workers=workers)
    manifest = load_frames(inputs, classes=CLASSES)
    run_stages(manifest, [stage], workers)
    output.deliver(manifest, inputs)
