"""Arguments and flags that several commands have. The functions in api/ check their ranges."""

from pathlib import Path

from phenocli.cli.command import Argument, Flag, Panel

_REGION = (
    "The part of the picture to measure: a regions file, a mask (black inside), "
    "a PhenoCam ROI list, or x,y,w,h in pixels."
)

INPUT = Argument(
    "inputs", "INPUT...", "Folders, image files, tables from an earlier command, or - for a pipe."
)
OUT = Flag("--out", "FILE", "Write the table here, not to standard output.", default="-")
MODEL_FOLDER = Flag("--out", "DIR", "The model folder to write.", type=Path, required=True)

ROI = Flag("--roi", "REGION", _REGION)
ROIS = Flag("--roi", "[NAME=]REGION", f"{_REGION} Repeat it for several.", repeats=True)
ROI_FRAME = Flag(
    "--roi-frame",
    "FRAME",
    "The frame that a mask or box was drawn on, so that it follows when the camera moves.",
    type=Path,
)

LAT = Flag("--lat", "DEG", "The latitude in degrees; south is negative.", type=float)
LON = Flag("--lon", "DEG", "The longitude in degrees; west is negative.", type=float)
TZ = Flag("--tz", "ZONE", "The time zone of the camera's clock: Europe/Warsaw, UTC-5 or -05:00.")

WORKERS = Flag(
    "--workers",
    "N",
    "The number of processor cores to use. Default: all.",
    type=int,
    panel=Panel.RUNNING,
)
DEVICE = Flag(
    "--device",
    ("auto", "cpu", "cuda"),
    "Where a neural network runs; cuda is an NVIDIA graphics card.",
    default="auto",
    panel=Panel.RUNNING,
)
SCHEDULER = Flag(
    "--scheduler", "ADDRESS", "Read the frames on this Dask cluster.", panel=Panel.CLUSTER
)
SEED = Flag(
    "--seed",
    "N",
    "Starts the random choices. The same seed gives the same result.",
    type=int,
    default=0,
    panel=Panel.RESEARCH,
)
HELD_OUT = (
    Flag(
        "--folds",
        "K",
        "Score the model on K parts of the frames, each left out of training in turn.",
        type=int,
        default=5,
        panel=Panel.RESEARCH,
    ),
    Flag(
        "--split",
        ("blocked", "random"),
        "Leave out whole days or cameras (blocked), or single frames (random).",
        default="blocked",
        panel=Panel.RESEARCH,
    ),
)

CONFIG = Flag(
    "--config",
    "FILE",
    "Take the settings of --camera from the nightly run's YAML file.",
    type=Path,
    panel=Panel.TIMES,
)
DATE_ORDER = Flag(
    "--date-order",
    ("dmy", "mdy", "ymd"),
    "The order of day, month and year in a date that is printed on the picture.",
    panel=Panel.TIMES,
)
# Of every command that reads a camera's frames.
FRAMES = (
    Flag(
        "--camera",
        "NAME",
        "The camera of all frames. Default: from their names or folders.",
        panel=Panel.TIMES,
    ),
    CONFIG,
    Flag(
        "--events",
        "FILE",
        "Your log of events, with clocks to correct and days to exclude.",
        type=Path,
        panel=Panel.TIMES,
    ),
    Flag(
        "--time-format",
        "CODES",
        "How the file names spell the time, such as %d-%m-%Y_%H%M.",
        panel=Panel.TIMES,
    ),
    Flag(
        "--time-from",
        ("name", "exif", "mtime", "banner"),
        "Where to look first for a frame's time: its name, its EXIF data, the time its file was "
        "last changed, or the text printed on it.",
        panel=Panel.TIMES,
    ),
    DATE_ORDER,
    WORKERS,
    SCHEDULER,
)
# Of every command that writes a manifest.
MANIFEST = (
    OUT,
    Flag("--kept-only", None, "Leave rejected frames out of the table.", panel=Panel.KEPT),
    Flag("--link-to", "DIR", "Link the kept frames into this folder.", type=Path, panel=Panel.KEPT),
    Flag("--copy-to", "DIR", "Copy the kept frames into this folder.", type=Path, panel=Panel.KEPT),
)
