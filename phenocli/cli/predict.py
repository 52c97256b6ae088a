from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import (
    Device,
    FrameOptions,
    FramePaths,
    ManifestOptions,
    RoiFrame,
    Rois,
    Workers,
)


def predict(
    paths: FramePaths,
    frames: FrameOptions,
    output: ManifestOptions,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR|FILE.onnx", help="From train or export-onnx.")
    ] = None,
    roi: Rois = None,
    roi_frame: RoiFrame = None,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Classify frames, or measure cover in them, with a trained model.

    Example: phenocli predict good.csv --model lime.onnx --out phases.csv
    """
    pc.predict(
        paths,
        **vars(frames),
        **vars(output),
        model=model,
        roi=roi,
        roi_frame=roi_frame,
        device=device,
        workers=workers,
    )
