"""The commands that teach a model phases or cover, and use it."""

from functools import partial
from pathlib import Path
from typing import Any

import phenocli as pc
from phenocli.cli import flags
from phenocli.cli.command import Argument, Flag, Panel, command

_research = partial(Flag, panel=Panel.RESEARCH)
_species = partial(Flag, panel=Panel.SPECIES)


@command(
    flags.INPUT,
    Flag("--out", "FILE.html", "The page to write.", type=Path, required=True),
    Flag("--classes", "A,B,...", "The classes to choose from. The page can add more."),
    Flag("--points", None, "Click spots of each class, for a cover model."),
    Flag("--count", "N", "The number of pictures. Default: 200, and 12 with --points.", type=int),
    Flag(
        "--model",
        "DIR|FILE.onnx",
        "Take this model's classes, and pick frames that it is unsure of or show what it counts.",
        type=Path,
    ),
    flags.ROIS,
    flags.ROI_FRAME,
    Flag(
        "--picture-size",
        "PX",
        "The long side of each picture. Default: 640, and 2048 with --points.",
        type=int,
    ),
    flags.DEVICE,
    *flags.FRAMES,
    flags.SEED,
)
def label(**given: Any) -> None:
    """Write a page for labelling the most useful frames, or spots in them.

    Example: phenocli label good.csv --classes flowering,not_flowering --out labels.html
    """
    pc.label(**given)


@command(
    Argument(
        "labelled",
        "LABELLED...",
        "A folder for each class, a CSV of path,label or path,x,y,label, or frames with --periods.",
    ),
    flags.MODEL_FOLDER,
    Flag("--periods", "CSV", "Your field notes, as start,end,label.", type=Path),
    Flag("--otherwise", "LABEL", "The class of frames outside all periods."),
    flags.ROIS,
    flags.ROI_FRAME,
    _species(
        "--taxonomy",
        "CSV",
        "Train a species model on this table of species,genus,family, or on PlantCLEF's metadata.",
        type=Path,
    ),
    _species(
        "--non-plant", "DIR", "Also learn from pictures of your rock, soil and litter.", type=Path
    ),
    _species("--backbone", "DIR", "Build on this species model, in place of --arch.", type=Path),
    _species(
        "--views",
        "N",
        "Learn from N altered copies of each picture. Default: more for fewer pictures.",
        type=int,
    ),
    _species(
        "--mosaics",
        "N",
        "Set the threshold on N plots pieced together from the pictures. Default: more for a "
        "faster network.",
        type=int,
    ),
    _research(
        "--arch",
        "NAME",
        "The networks to compare: resnet50, convnext_tiny, vit_b_16, vgg16, efficientnet_b3, "
        "swin_tiny, mobilenet_v3_large, all for these seven, or any timm name. Default: "
        "mobilenet_v3_large, or DINOv2 where that scores clearly higher. A species model takes "
        "dinov2_vit_s_14, and dinov2_vit_b_14 at 518 px on a GPU.",
        is_list=True,
    ),
    _research(
        "--mode",
        ("probe", "finetune"),
        "Fit the network's last layer, or all of it. Default: probe, and finetune on a GPU.",
    ),
    _research("--size", "PX", "The side of the network's input. Default: 224.", type=int),
    _research("--colour-constancy", None, "Take the colour of the light out of each picture."),
    *flags.HELD_OUT,
    _research("--one-split", None, "Save time: do not score on the other kind of split too."),
    _research("--epochs", "N", "The most epochs of fine-tuning. Default: 12.", type=int),
    _research(
        "--batch-size",
        "N",
        "The frames in a step of fine-tuning. Default: 16 to 128, more for more frames.",
        type=int,
    ),
    _research(
        "--learning-rate",
        "RATE",
        "The highest learning rate of fine-tuning. Default: one that suits the network.",
        type=float,
    ),
    flags.DEVICE,
    *flags.FRAMES,
    flags.SEED,
)
def train(**given: Any) -> None:
    """Train a model of phases, cover or species, and score it on pictures it has not seen.

    Example: phenocli train good.csv --periods notes.csv --otherwise not_flowering --out lime/
    """
    pc.train(**given)


@command(
    Argument("folder", "DIR", "A model folder from train or train-forecast."),
    Flag("--out", "FILE.onnx", "The file to write.", type=Path, required=True),
    Flag("--int8", None, "Make the model smaller and faster, if that keeps its answers."),
    Flag(
        "--frames",
        "INPUT",
        "The frames on which --int8 is checked. Default: those of training.",
        type=Path,
        repeats=True,
    ),
    flags.WORKERS,
)
def export_onnx(**given: Any) -> None:
    """Write a trained model as one ONNX file that runs without torch.

    Example: phenocli export-onnx lime/ --out lime.onnx
    """
    pc.export_onnx(**given)


@command(
    flags.INPUT,
    Flag("--model", "DIR|FILE.onnx", "A model from train or export-onnx.", type=Path),
    flags.ROIS,
    flags.ROI_FRAME,
    *flags.MANIFEST,
    flags.DEVICE,
    *flags.FRAMES,
)
def predict(**given: Any) -> None:
    """Classify frames, or measure cover in them, with a trained model.

    Example: phenocli predict good.csv --model lime.onnx --out phases.csv
    """
    pc.predict(**given)


@command(
    flags.INPUT,
    Flag(
        "--model", "DIR", "A folder from train, or a cover model's file.", type=Path, required=True
    ),
    Flag("--out", "DIR", "The folder for the pictures.", type=Path, required=True),
    Flag("--class", "NAME", "Draw the evidence for this class. Default: the predicted one."),
    flags.ROIS,
    flags.ROI_FRAME,
    flags.DEVICE,
    *flags.FRAMES,
)
def explain(**given: Any) -> None:
    """Draw where a classifier looked, or what a cover model counted.

    Example: phenocli explain tonight/ --model lime/ --out why/
    """
    from phenocli.tables.schema import FRAMES
    from phenocli.tables.writer import STANDARD_OUTPUT, write_table

    write_table(pc.explain(**given), STANDARD_OUTPUT, FRAMES)


COMMANDS = label, train, export_onnx, predict, explain
