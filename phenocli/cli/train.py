import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from phenocli.cli.options import Device, Folds, FrameOptions, Roi, Seed, SplitChoice, Workers
from phenocli.errors import UsageError

log = logging.getLogger(__name__)

_FINETUNING = "Fine-tuning"


def train(
    labelled: Annotated[
        list[Path],
        typer.Argument(
            metavar="LABELLED",
            help="A folder of class folders, a CSV with path,label, or any frames with --periods.",
        ),
    ],
    frames: FrameOptions,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    periods: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Field notes with start,end,label.")
    ] = None,
    otherwise: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The class of frames outside all periods.")
    ] = None,
    arch: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="mobilenet_v3_large (default), resnet50, convnext_tiny, vit_b_16, vgg16, "
            "efficientnet_b3, swin_tiny, or any timm name.",
        ),
    ] = None,
    mode: Annotated[
        Literal["probe", "finetune"] | None,
        typer.Option(help="Fit the last layer, or all. Default: probe, and finetune on a GPU."),
    ] = None,
    roi: Roi = None,
    folds: Folds = 5,
    split: SplitChoice = "blocked",
    epochs: Annotated[
        int,
        typer.Option(
            min=1, metavar="N", help="The most epochs to run.", rich_help_panel=_FINETUNING
        ),
    ] = 20,
    batch_size: Annotated[
        int, typer.Option(min=2, metavar="N", help="Frames in a step.", rich_help_panel=_FINETUNING)
    ] = 32,
    learning_rate: Annotated[
        float,
        typer.Option(min=1e-8, max=1, metavar="RATE", help="Adam's.", rich_help_panel=_FINETUNING),
    ] = 1e-4,
    device: Device = "auto",
    seed: Seed = 0,
    workers: Workers = None,
) -> None:
    """Train a phase classifier, and score it on days that it did not see.

    Example: phenocli train good.csv --periods notes.csv --otherwise not_flowering --out lime/
    """
    from phenocli.frames.labelled import load_labelled
    from phenocli.frames.regions import load_region
    from phenocli.models.folders import check_model_folder

    if arch and len(arch) > 1:
        raise UsageError("Give one --arch. To compare networks, train each into its own folder.")
    check_model_folder(out)
    roi = frames.setting("roi", roi)
    region = load_region(roi)
    data = load_labelled(frames.inputs(labelled, roi, out, workers=workers), periods, otherwise)

    from phenocli.classify.finetune import Recipe
    from phenocli.classify.training import TrainingSettings, train_classifier
    from phenocli.reports.training import write_metrics, write_report

    name = arch[0] if arch else TrainingSettings.arch
    recipe = Recipe(epochs, batch_size, learning_rate)
    settings = TrainingSettings(region, name, mode, split, folds, recipe, device, seed, workers)
    model, evaluation = train_classifier(data, settings)
    model.save(out)
    write_metrics(evaluation, out / "metrics.csv")
    write_report(f"Phase classifier {out.name}: {evaluation.arch}", evaluation, out / "report.html")
    evaluation.log_summary()
    log.info("Wrote %s. The scores are in %s.", out, out / "report.html")
