import logging
from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.options import FrameOptions, Workers
from phenocli.cli.outputs import check_output_file
from phenocli.errors import UsageError

log = logging.getLogger(__name__)


def export_onnx(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A model folder from train or train-forecast.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    int8: Annotated[
        bool, typer.Option("--int8", help="Run in 8 bits, if that keeps the model's answers.")
    ] = False,
    frames: Annotated[
        list[Path] | None,
        typer.Option(metavar="INPUT", help="Frames for --int8. Default: those of training."),
    ] = None,
    workers: Workers = None,
) -> None:
    """Write a trained model as one ONNX file that runs without torch.

    Example: phenocli export-onnx lime/ --out lime.onnx
    """
    check_output_file(out)
    if frames and not int8:
        raise UsageError("--frames names the frames that --int8 is checked on. Give both.")
    from phenocli.models.records import DATES, SPECIES, exportable_kind

    kind = exportable_kind(folder, out)
    if out.is_file() and out.suffix.lower() != ".onnx":
        raise UsageError(f"--out {out} is not an ONNX file, and would be lost. Name a .onnx file.")
    inputs = FrameOptions().inputs(frames, workers=workers) if frames else None
    if kind == DATES:
        if int8:
            raise UsageError(f"--int8 is for models of pictures, and {folder} is a date model.")
        from phenocli.forecasting.exporting import export_forecaster

        summary = f"Its days are within {export_forecaster(folder, out):.1e} of the original's."
    elif kind == SPECIES:
        from phenocli.quadrats.export import export_species

        summary = export_species(folder, out, int8=int8, frames=inputs, workers=workers)
    else:
        from phenocli.classify.export import export_classifier

        summary = export_classifier(folder, out, int8=int8, frames=inputs, workers=workers)
    log.info("Wrote %s. %s", out, summary)
