from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

import phenocli as pc
from phenocli.cli.options import (
    Device,
    Folds,
    FrameOptions,
    RoiFrame,
    Rois,
    Seed,
    SplitChoice,
    Workers,
)

_FINETUNING, _SPECIES = "Fine-tuning", "Species models, for survey"


@dataclass
class SpeciesOptions:
    taxonomy: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV",
            help="Train a species model: species,genus,family, or PlantCLEF's metadata. --arch is "
            "then dinov2_vit_s_14 by default, and dinov2_vit_b_14 at 518 px on a GPU.",
            rich_help_panel=_SPECIES,
        ),
    ] = None
    views: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Augmented views of each picture. Default: more for fewer pictures.",
            rich_help_panel=_SPECIES,
        ),
    ] = None
    backbone: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Build on this species model, as from import-checkpoint, and not on --arch.",
            rich_help_panel=_SPECIES,
        ),
    ] = None
    mosaics: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Mosaics on which the threshold is set. Default: more for a faster network.",
            rich_help_panel=_SPECIES,
        ),
    ] = None
    non_plant: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Pictures of your sites' rock, soil and litter, beside the drawn ground.",
            rich_help_panel=_SPECIES,
        ),
    ] = None


def train(
    labelled: Annotated[
        list[Path],
        typer.Argument(
            metavar="LABELLED",
            help="Class folders, a CSV of path,label or path,x,y,label, or frames and --periods.",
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
    roi: Rois = None,
    roi_frame: RoiFrame = None,
    size: Annotated[
        int | None,
        typer.Option(metavar="PX", help="The network's input. Default: 224."),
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
            metavar="N",
            help="The most epochs to run. Default: 12.",
            rich_help_panel=_FINETUNING,
        ),
    ] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Frames in a step. Default: 16 to 128, more for more frames.",
            rich_help_panel=_FINETUNING,
        ),
    ] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="Adam's, at its peak. Default: one that suits the network.",
            rich_help_panel=_FINETUNING,
        ),
    ] = None,
    device: Device = "auto",
    seed: Seed = 0,
    workers: Workers = None,
) -> None:
    """Train a phase classifier or a cover model, and score it on unseen days.

    Example: phenocli train good.csv --periods notes.csv --otherwise not_flowering --out lime/
    """
    pc.train(
        labelled,
        **vars(frames),
        **vars(species),
        out=out,
        periods=periods,
        otherwise=otherwise,
        arch=arch,
        mode=mode,
        roi=roi,
        roi_frame=roi_frame,
        size=size,
        colour_constancy=colour_constancy,
        folds=folds,
        split=split,
        one_split=one_split,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        device=device,
        seed=seed,
        workers=workers,
    )
