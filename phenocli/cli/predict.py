from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.options import (
    Device,
    FrameOptions,
    FramePaths,
    ManifestOptions,
    ModelRoi,
    Workers,
)


def predict(
    paths: FramePaths,
    frames: FrameOptions,
    output: ManifestOptions,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR|FILE.onnx", help="From train or export-onnx.")
    ] = None,
    roi: ModelRoi = None,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Classify frames with a trained model.

    Example: phenocli predict good.csv --model lime.onnx --out phases.csv
    """
    model = frames.required_setting("model", model)
    from phenocli.classify.stage import load_predictor
    from phenocli.frames.columns import UNFAMILIAR
    from phenocli.frames.driver import run_stages
    from phenocli.frames.inputs import load_frames
    from phenocli.views.regions import load_region

    stage = load_predictor(model, device, None if roi is None else load_region(roi))
    masks = roi, frames.setting("roi", None)
    inputs = frames.inputs(paths, *output.folders, *masks, workers=workers)
    manifest = load_frames(inputs, classes=stage.classes)
    run_stages(manifest, [stage], workers)
    counts = Counter(frame.cells["predicted"] for frame in manifest.frames if frame.keep)
    found = ", ".join(f"{count} {name}" for name, count in counts.most_common(8))
    remark = f" Predicted on {stage.device}: {found or 'nothing'}."
    if unfamiliar := sum(frame.cells.get(UNFAMILIAR) == "true" for frame in manifest.frames):
        remark += f" {unfamiliar} unfamiliar: unlike the training frames, so look at the camera."
    output.deliver(manifest, inputs, remark)
