import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from phenocli.cli.options import Device, Folds, FrameOptions, Roi, Seed, SplitChoice, Workers
from phenocli.cli.species_options import SpeciesOptions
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
    species: SpeciesOptions,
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
            metavar="NAME...",
            help="One or more of resnet50, convnext_tiny, vit_b_16, vgg16, efficientnet_b3, "
            "swin_tiny and mobilenet_v3_large; all for these seven; or any timm name. Default: "
            "mobilenet_v3_large, or DINOv2 where that scores clearly higher.",
        ),
    ] = None,
    mode: Annotated[
        Literal["probe", "finetune"] | None,
        typer.Option(help="Fit the last layer, or all. Default: probe, and finetune on a GPU."),
    ] = None,
    roi: Roi = None,
    size: Annotated[
        int | None,
        typer.Option(min=32, max=1024, metavar="PX", help="The network's input. Default: 224."),
    ] = None,
    colour_constancy: Annotated[
        bool, typer.Option("--colour-constancy", help="Take the light's colour out of each crop.")
    ] = False,
    folds: Folds = 5,
    split: SplitChoice = "blocked",
    one_split: Annotated[
        bool, typer.Option("--one-split", help="Save time: do not score on the other split too.")
    ] = False,
    epochs: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="The most epochs to run. Default: 12.",
            rich_help_panel=_FINETUNING,
        ),
    ] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(
            min=2,
            metavar="N",
            help="Frames in a step. Default: 16 to 128, more for more frames.",
            rich_help_panel=_FINETUNING,
        ),
    ] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(
            min=1e-8,
            max=1,
            metavar="RATE",
            help="Adam's, at its peak. Default: one that suits the network.",
            rich_help_panel=_FINETUNING,
        ),
    ] = None,
    device: Device = "auto",
    seed: Seed = 0,
    workers: Workers = None,
) -> None:
    """Train a phase classifier, and score it on days that it did not see.

    Example: phenocli train good.csv --periods notes.csv --otherwise not_flowering --out lime/
    """
    _check_out(out, [*labelled, *filter(None, [periods])])
    tuning = {"--epochs": epochs, "--batch-size": batch_size, "--learning-rate": learning_rate}
    if species.is_chosen():
        unused = {"--periods": periods, "--otherwise": otherwise, "--roi": roi, **tuning}
        flags = {"--mode finetune": mode == "finetune", "--colour-constancy": colour_constancy}
        inputs = frames.inputs(labelled, workers=workers)
        species.train(inputs, out, arch or [], size, device, seed, unused | flags)
        return
    from phenocli.classify.fitting import Recipe, TrainingSettings
    from phenocli.frames.labels import load_labelled
    from phenocli.models.records import CLASSIFIER, check_model_folder
    from phenocli.views.regions import load_region

    check_model_folder(out, CLASSIFIER)
    if given := next((flag for flag, value in tuning.items() if value), None):
        if mode == "probe":
            raise UsageError(f"{given} is for --mode finetune, and a probe has no use for it.")
        mode = "finetune"
    roi = frames.setting("roi", roi)
    settings = TrainingSettings(
        region=load_region(roi),
        archs=tuple(arch or ()),
        mode=mode,
        split=split,
        folds=folds,
        both_splits=not one_split,
        size_px=size,
        colour_constancy=colour_constancy,
        recipe=Recipe(epochs or Recipe.epochs, batch_size, learning_rate),
        device=device,
        seed=seed,
        workers=workers,
    )
    data = load_labelled(frames.inputs(labelled, roi, workers=workers), periods, otherwise)

    from phenocli.classify.study import run_study
    from phenocli.reports.training import write_study

    study = run_study(data, settings, out, report=write_study)
    study.log_summary()
    log.info("Wrote %s. The scores are in %s.", out, out / "report.html")


def _check_out(out: Path, inputs: list[Path]) -> None:
    from phenocli.models.records import FRAMES_FILE

    written = {(out / name).resolve() for name in (FRAMES_FILE, "metrics.csv")}
    for path in inputs:
        if path.resolve() in written:
            raise UsageError(f"Training into {out} would replace {path}. Copy it elsewhere first.")
