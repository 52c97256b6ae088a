from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import Folds, FrameOptions, Roi, RoiFrame, Seed, SplitChoice, Workers


def train_exposure(
    labelled: Annotated[
        list[Path],
        typer.Argument(
            metavar="LABELLED", help="A folder with good/ and bad/, or a CSV with path,label."
        ),
    ],
    frames: FrameOptions,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model to write, as JSON.")],
    roi: Roi = None,
    roi_frame: RoiFrame = None,
    full_size: Annotated[
        bool, typer.Option("--full-size", help="Learn from features of every pixel.")
    ] = False,
    folds: Folds = 5,
    split: SplitChoice = "blocked",
    trials: Annotated[
        int, typer.Option(min=1, metavar="N", help="Settings to try in the randomized search.")
    ] = 20,
    seed: Seed = 0,
    workers: Workers = None,
) -> None:
    """Fit the exposure model to your own good and bad frames.

    Example: phenocli train-exposure sorted/ --out lime-exposure.json
    """
    pc.train_exposure(
        labelled,
        out=out,
        roi=roi,
        roi_frame=roi_frame,
        full_size=full_size,
        folds=folds,
        split=split,
        trials=trials,
        seed=seed,
        workers=workers,
        **vars(frames),
    )
