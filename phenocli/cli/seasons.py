"""The commands that lead from frames to season dates."""

from pathlib import Path
from typing import Any

import phenocli as pc
from phenocli.cli import flags
from phenocli.cli.command import Argument, Flag, Panel, command


@command(
    flags.INPUT,
    flags.LAT,
    flags.LON,
    flags.TZ,
    Flag(
        "--window",
        ("civil", "daylight"),
        "Keep frames from dawn to dusk (civil), or from sunrise to sunset (daylight).",
        default="civil",
    ),
    Flag(
        "--min-elevation",
        "DEG",
        "Keep frames with the sun above this height, in place of --window.",
        type=float,
    ),
    *flags.MANIFEST,
    *flags.FRAMES,
)
def sunfilter(**given: Any) -> None:
    """Date frames and keep those taken in the light.

    Example: phenocli sunfilter dump/ --lat 52.43 --lon 16.89 --tz Europe/Warsaw
    """
    pc.sunfilter(**given)


@command(
    flags.INPUT,
    flags.ROI,
    flags.ROI_FRAME,
    Flag(
        "--threshold",
        "P",
        "Keep frames that score above this, from 0 to 1.",
        type=float,
        default=0.5,
    ),
    Flag("--model", "FILE", "Your own model, from train-exposure.", type=Path),
    Flag("--keep-infrared", None, "Judge black-and-white frames like any other."),
    Flag(
        "--full-size",
        None,
        "Take the feature columns from every pixel. The score stays the same.",
        panel=Panel.RESEARCH,
    ),
    *flags.MANIFEST,
    *flags.FRAMES,
)
def score_exposure(**given: Any) -> None:
    """Score image quality, and reject dark, foggy, blurred, tinted, corrupt and infrared frames.

    Example: phenocli score-exposure dump/ --roi mask.png --out good.csv
    """
    pc.score_exposure(**given)


@command(
    flags.INPUT,
    Flag(
        "--out",
        "FILE",
        "A regions file (.json), or a page to draw on (.html).",
        type=Path,
        required=True,
    ),
    Flag(
        "--count",
        "N",
        "Split the vegetation into up to N parts by their seasons.",
        type=int,
        default=1,
    ),
    Flag("--roi", "FILE", "Start from this earlier regions file.", type=Path),
    Flag("--plot", "FILE", "Draw the regions here. Default: beside the .json file.", type=Path),
    *flags.FRAMES,
)
def regions(**given: Any) -> None:
    """Find the vegetation, or write a page on which to draw regions.

    Example: phenocli regions dump/ --out plants.json
    """
    pc.regions(**given)


@command(
    flags.INPUT,
    flags.ROIS,
    flags.ROI_FRAME,
    Flag("--days", (1, 3), "Write a row for each day or each three days, not for each frame."),
    Flag(
        "--min-elevation",
        "DEG",
        "With --days, leave out frames in a lower sun.",
        type=float,
        default=10.0,
    ),
    flags.LAT,
    flags.LON,
    flags.TZ,
    Flag(
        "--format",
        ("csv", "phenocam"),
        "phenocam writes the PhenoCam Network's file, or all of them if --out is a folder.",
        default="csv",
    ),
    *flags.MANIFEST,
    *flags.FRAMES,
)
def greenness(**given: Any) -> None:
    """Measure GCC and other colour indices, per frame or per period.

    Example: phenocli greenness good.csv --roi canopy.tif --days 3 --out gcc.csv
    """
    pc.greenness(**given)


@command(
    Argument(
        "tables",
        "TABLE...",
        "Tables from greenness, predict or PhenoCam, a folder of them, or - for a pipe.",
    ),
    flags.OUT,
    Flag("--plot", "FILE", "Draw the seasons here, as PNG, SVG or PDF.", type=Path),
    Flag("--overlay", None, "In the plot, draw the years on top of each other."),
    Flag(
        "--threshold",
        "PERCENT",
        "Date a season where it passes this much of its rise. Give several as 10,25,50. "
        "Default: 25.",
    ),
    Flag("--column", "NAME", "The index to date, such as ndvi_90. Default: gcc_90."),
    Flag("--species", "NAME", "The species of regions that name none."),
    Flag(
        "--seasons",
        "FILE",
        "Write each season's length, amplitude, peak and integral here.",
        type=Path,
    ),
    Flag("--series", "FILE", "Write the smoothed daily values here.", type=Path),
    Flag(
        "--format",
        ("csv", "phenocam"),
        "phenocam writes the PhenoCam Network's file of transition dates.",
        default="csv",
    ),
    Flag("--camera", "NAME", "Names the only camera, or picks one of several.", panel=Panel.TIMES),
    flags.CONFIG,
    Flag(
        "--events",
        "FILE",
        "Your log of events, with days to exclude, snow and replaced cameras.",
        type=Path,
        panel=Panel.TIMES,
    ),
    Flag(
        "--smooth-days",
        "N",
        "Average a classifier's probabilities over N days either side. Default: 1.",
        type=int,
        panel=Panel.RESEARCH,
    ),
)
def dates(**given: Any) -> None:
    """Find season dates, with a 90 % interval, in greenness, phases or flower cover.

    Example: phenocli dates gcc.csv --plot season.png --out my-dates.csv
    """
    pc.dates(**given)


COMMANDS = sunfilter, score_exposure, regions, greenness, dates
