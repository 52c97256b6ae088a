from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import Workers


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
    pc.export_onnx(folder, out=out, int8=int8, frames=frames, workers=workers)
