import logging
from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.options import (
    Folds,
    FrameOptions,
    Roi,
    Seed,
    SplitChoice,
    Workers,
)
from phenocli.cli.outputs import check_output_file
from phenocli.errors import UsageError

log = logging.getLogger(__name__)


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
    check_output_file(out)
    if out.is_file() and any(path.is_file() and path.samefile(out) for path in labelled):
        raise UsageError(f"--out {out} holds the labels. Name a .json file for the model.")
    from phenocli.exposure import training
    from phenocli.reports.training import write_gains, write_metrics, write_report
    from phenocli.tables.files import write_file
    from phenocli.views.regions import load_region

    roi = frames.setting("roi", roi)
    settings = training.ExposureSettings(load_region(roi), full_size, split, folds, trials, seed)
    fit = training.train_exposure(frames.inputs(labelled, roi, workers=workers), settings)
    report = out.with_name(f"{out.stem}-report.html")
    write_file(out, fit.model_json)
    write_metrics(fit.evaluation, out.with_name(f"{out.stem}-metrics.csv"))
    write_gains(fit.gains, out.with_name(f"{out.stem}-gains.csv"))
    write_report(f"Exposure model {out.name}", fit.evaluation, report, fit.gains)
    fit.evaluation.log_summary()
    log.info("Wrote %s. The confusion matrix and the feature gains are in %s.", out, report)
