import logging
from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.options import Device, FrameOptions, FramePaths, Roi, Workers
from phenocli.cli.outputs import check_output_file
from phenocli.errors import UsageError

log = logging.getLogger(__name__)


def label(
    paths: FramePaths,
    frames: FrameOptions,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="Default: the model's. The page can add more."),
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=2000, metavar="N", help="Frames to pick.")] = 200,
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR|FILE.onnx", help="Pick frames that this model is unsure of."),
    ] = None,
    roi: Roi = None,
    picture_size: Annotated[
        int, typer.Option(min=64, max=2048, metavar="PX", help="The long side of each picture.")
    ] = 640,
    device: Device = "auto",
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Seeds the picks.")] = 0,
    workers: Workers = None,
) -> None:
    """Write a page for labelling the most useful frames in a browser.

    Example: phenocli label good.csv --classes flowering,not_flowering --out labels.html
    """
    check_output_file(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--out {out} must end in .html. The page itself saves the CSV.")
    from phenocli.classify.labelling import choose_frames
    from phenocli.classify.stage import load_predictor
    from phenocli.reports.labelling import write_labelling_page
    from phenocli.views.regions import load_region

    masks = roi, frames.setting("roi", None)
    region = load_region(frames.setting("roi", roi))
    stage = None
    if model:
        stage = load_predictor(model, device, None if roi is None else region)
        region = stage.cropper.region
    inputs = frames.inputs(paths, *masks, workers=workers)
    choice = choose_frames(inputs, count, (classes or "").split(","), stage, seed)
    shown = write_labelling_page(out, choice, region, picture_size, workers)
    log.info(
        "Wrote %s, with %d of %d frames%s. Open it in a browser.",
        out,
        shown,
        choice.candidates,
        f", picked by the model on {stage.device}" if stage else "",
    )
