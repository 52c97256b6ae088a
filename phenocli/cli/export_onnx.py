import logging
from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.options import check_output_file

log = logging.getLogger(__name__)


def export_onnx(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A model folder from train or train-forecast.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
) -> None:
    """Write a trained model as one ONNX file that runs without torch.

    Example: phenocli export-onnx lime/ --out lime.onnx
    """
    check_output_file(out)
    from phenocli.models.folders import exportable_kind
    from phenocli.models.records import DATES

    if exportable_kind(folder, out) == DATES:
        from phenocli.forecast.exporting import export_forecaster

        outputs, difference = "days", export_forecaster(folder, out)
    else:
        from phenocli.classify.export import export_classifier

        outputs, difference = "probabilities", export_classifier(folder, out)
    log.info("Wrote %s. Its %s are within %.1e of the original's.", out, outputs, difference)
