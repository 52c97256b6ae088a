"""The commands that list the species in photos of plots."""

from functools import partial
from pathlib import Path
from typing import Any

import phenocli as pc
from phenocli.cli import flags
from phenocli.cli.command import Argument, Flag, Panel, command
from phenocli.errors import UsageError, setting

_research = partial(Flag, panel=Panel.RESEARCH)
_visits = partial(Flag, panel=Panel.VISITS)


@command(
    flags.INPUT,
    Flag(
        "--model",
        "DIR|FILE.onnx",
        "A species model. Repeat it to average several.",
        type=Path,
        repeats=True,
        required=True,
    ),
    Flag("--species-list", "FILE", "The species that grow at the site.", type=Path),
    flags.OUT,
    Flag(
        "--format",
        ("long", "wide", "plantclef"),
        "Write a row for each species, a plot-by-species matrix, or a PlantCLEF submission.",
        default="long",
    ),
    Flag("--values", ("presence", "cover", "score"), "What the matrix holds.", default="presence"),
    Flag("--overlay", "DIR", "Draw in this folder where each species was seen.", type=Path),
    Flag("--threshold", "SCORE", "List species from this score. Default: the model's.", type=float),
    _visits(
        "--blend-visits",
        "SHARE",
        "Take this much of a species' score from the plot's best visit.",
        type=float,
        default=0.0,
    ),
    _visits("--merge-visits", "N", "List a species on all visits if it is on N.", type=int),
    _visits(
        "--plot-pattern",
        "REGEX",
        "Finds the plot's name in a photo's. Default: all of it but the date.",
    ),
    _visits("--by-year", None, "Keep the years of a plot apart."),
    _research(
        "--crop",
        "SHARE,...",
        "Cut this much off the photo's edges. Several are averaged. Default: 0.1.",
        repeats=True,
    ),
    _research(
        "--scales",
        "N,...",
        "Cut the photo into N by N tiles, such as 4,5. Default: the model's.",
        repeats=True,
    ),
    _research("--overlap", "SHARE", "How far neighbouring tiles overlap.", type=float, default=0.0),
    _research(
        "--resize",
        ("area", "bilinear", "lanczos"),
        "How tiles are brought to the network's size.",
        default="area",
    ),
    _research("--jpeg-quality", "Q", "Pass each tile through JPEG at this quality.", type=int),
    _research(
        "--tile-filter",
        "DIR",
        "Drop tiles by their colours, as learnt from DIR/plant and DIR/non-plant.",
        type=Path,
    ),
    _research(
        "--plant-threshold",
        "SHARE",
        "The probability of a plant that --tile-filter asks of a tile.",
        type=float,
        default=0.5,
    ),
    _research("--no-cache", None, "Neither read nor store the tiles' scores."),
    _research(
        "--mean-species",
        "N",
        "Make the lists this long on average. A photo's list then depends on the others.",
        type=float,
    ),
    _research("--min-species", "N", "The shortest list. Default: 0 for a trained model.", type=int),
    _research("--max-species", "N", "The longest list.", type=int),
    _research("--top-k", "K", "The number of species that a tile may name.", type=int, default=1),
    _research("--max-over-tiles", None, "Score each species by its best tile."),
    _research(
        "--pooling",
        "WIDTHS",
        "Average scores over this many tile widths; 0 is none. Default: the model's.",
        type=float,
    ),
    _research("--kernel", None, "Add a share of the neighbouring tiles' scores to each tile."),
    _research("--z-score", None, "Standardise each tile's scores."),
    _research(
        "--unlisted-weight",
        "SHARE",
        "The weight of species that are not in --species-list.",
        type=float,
        default=0.0,
    ),
    flags.DEVICE,
    flags.WORKERS,
    flags.SCHEDULER,
)
def survey(*, crop: list[str] | None, scales: list[str] | None, **given: Any) -> None:
    """List the species in photos of plots. Cover is the share of tiles, not of the ground.

    Example: phenocli survey plots/ --model flora.onnx --overlay pictures/ --out species.csv
    """
    pc.survey(crop=_numbers("crop", crop, float), scales=_numbers("scales", scales, int), **given)


def _numbers(name: str, given: list[str] | None, kind: type) -> list[Any]:
    try:
        return [kind(word) for word in ",".join(given or []).replace(",", " ").split()]
    except ValueError:
        raise UsageError(f"{setting(name)} takes numbers, with commas between them.") from None


@command(
    Argument("checkpoint", "FILE", "model_best.pth.tar, or the same as safetensors."),
    flags.MODEL_FOLDER,
    Flag(
        "--class-mapping",
        "FILE",
        "The species id of each output. Default: class_mapping.txt.",
        type=Path,
    ),
    Flag(
        "--names",
        "CSV",
        "The names, as species_id,species. Default: species_id_to_name.txt.",
        type=Path,
    ),
    Flag(
        "--taxonomy",
        "CSV",
        "The families, as species,genus,family or PlantCLEF's metadata.",
        type=Path,
    ),
)
def import_checkpoint(**given: Any) -> None:
    """Make a species model of the PlantCLEF 2024 checkpoint.

    Example: phenocli import-checkpoint model_best.pth.tar --out plantclef/
    """
    pc.import_checkpoint(**given)


COMMANDS = survey, import_checkpoint
