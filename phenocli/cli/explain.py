import logging
from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.options import Device, FrameOptions, FramePaths, ModelRoi, Workers
from phenocli.errors import InputError

log = logging.getLogger(__name__)


def explain(
    paths: FramePaths,
    frames: FrameOptions,
    model: Annotated[Path, typer.Option(metavar="DIR", help="A model folder from train.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the pictures.")],
    wanted: Annotated[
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
    from phenocli.frames.driver import run_stages
    from phenocli.frames.inputs import load_frames
    from phenocli.models.records import CLASSIFIER, model_path, read_record
    from phenocli.tables.files import check_folder
    from phenocli.views.regions import load_region

    model = model_path(model)
    if model.is_file():
        raise InputError(f"{model} is a file. explain needs the folder that train wrote.")
    check_folder(out)
    classes = read_record(model, CLASSIFIER).get("classes", ())
    region = None if roi is None else load_region(roi)
    inputs = frames.inputs(paths, roi, frames.setting("roi", None), workers=workers)
    manifest = load_frames(inputs, classes=classes)

    from phenocli.classify.saliency import Explainer
    from phenocli.reports.explanations import ExplainStage

    explainer = Explainer(model, device, region, wanted)
    run_stages(manifest, [ExplainStage(explainer, manifest.frames, out)], workers)
    manifest.write(None)
    drawn = sum(frame.keep for frame in manifest.frames)
    log.info(
        "Explained %d of %d frames on %s. The pictures are in %s.",
        *(drawn, len(manifest.frames), explainer.device, out),
    )
