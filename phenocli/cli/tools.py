"""The commands that are needed now and then: for films, maps, scores and the exposure model."""

from pathlib import Path
from typing import Any

import phenocli as pc
from phenocli.cli import flags
from phenocli.cli.command import Argument, Flag, Panel, command


@command(
    Argument("films", "FILM...", "Films, or folders that hold them."),
    Flag("--out", "DIR", "The folder for the frames.", type=Path, required=True),
    Flag("--start", "TIME", "The time of the first frame, for a film with no time printed on it."),
    Flag("--interval", "STEP", "With --start, the time between frames, such as 30m."),
    Flag("--manifest", "FILE", "List the frames here, not on standard output.", default="-"),
    Flag("--camera", "NAME", "The camera of all films.", panel=Panel.TIMES),
    flags.DATE_ORDER,
    flags.WORKERS,
)
def extract_frames(**given: Any) -> None:
    """Write the frames of time-lapse films as JPEG files, dated by their banners.

    Example: phenocli extract-frames card/ --out frames/ > frames.csv
    """
    pc.extract_frames(**given)


@command(
    flags.INPUT,
    Flag("--out", "FILE", "The map to draw, as PNG, SVG or PDF.", type=Path, required=True),
    Flag("--phase", ("greenup", "senescence"), "The date to map.", default="greenup"),
    Flag("--year", "Y", "The year to map. Default: the latest that has the date.", type=int),
    Flag(
        "--threshold",
        "PERCENT",
        "Date each block where it passes this much of its rise.",
        type=float,
        default=25,
    ),
    Flag("--block", "PX", "The side of a block. Default: an 80th of the frame's.", type=int),
    Flag("--table", "FILE", "Write the blocks' dates here, not to standard output.", default="-"),
    *flags.FRAMES,
)
def season_map(**given: Any) -> None:
    """Draw the date of each small block of the view.

    Example: phenocli season-map good.csv --out greenup.png --table greenup.csv
    """
    pc.season_map(**given)


@command(
    Argument(
        "predicted",
        "PREDICTED",
        "A table from predict, survey, dates or forecast, or - for a pipe.",
    ),
    Argument("truth", "TRUTH", "Your labels, field notes, species lists or dates."),
    Flag("--otherwise", "LABEL", "The class of frames outside the field notes' periods."),
    flags.OUT,
    Flag(
        "--transect-pattern",
        "REGEX",
        "Finds the transect in a quadrat's name.",
        panel=Panel.RESEARCH,
    ),
)
def evaluate(**given: Any) -> None:
    """Score predicted classes, species lists or dates against the truth.

    Example: phenocli evaluate my-dates.csv field-dates.csv
    """
    pc.evaluate(**given)


@command(
    Argument("labelled", "LABELLED...", "A folder with good/ and bad/, or a CSV of path,label."),
    Flag("--out", "FILE", "The model to write, as JSON.", type=Path, required=True),
    flags.ROI,
    flags.ROI_FRAME,
    Flag("--full-size", None, "Learn from the features of every pixel.", panel=Panel.RESEARCH),
    *flags.HELD_OUT,
    Flag(
        "--trials",
        "N",
        "The number of model settings to try.",
        type=int,
        default=20,
        panel=Panel.RESEARCH,
    ),
    flags.SEED,
    *flags.FRAMES,
)
def train_exposure(**given: Any) -> None:
    """Fit the exposure model to your own good and bad frames.

    Example: phenocli train-exposure sorted/ --out lime-exposure.json
    """
    pc.train_exposure(**given)


COMMANDS = extract_frames, season_map, evaluate, train_exposure
