"""Which camera a frame belongs to, as far as its path tells."""

import os
import re
from collections.abc import Collection, Mapping
from functools import lru_cache

import polars as pl

from phenocli.tables.cells import name_key, readable

_NUMBERED_WORDS = (
    "image|img|pxl|mvimg|dsc[a-z]?|pict?|picture|photo|burst|snap|snapshot|frame|capture"
    "|timelapse|screenshot|event|whatsapp"
)
# `cam` says nothing, but `cam2` tells one camera from another.
_NO_SITE = re.compile(rf"(?:{_NUMBERED_WORDS}|[\d\W_])*|cam|camera|webcam", re.IGNORECASE)
_MAKERS_ENDING = re.compile(r"(?:_00|_\d{6,})$")  # Reolink's only channel; a serial or a counter
_ADDRESS_AND_CHANNEL = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}(?:_\d\d)?")
INFRARED_MARK = r"_IR_\d{4}_\d\d_\d\d_\d{6}"
_NUMBERS_TRIED = 3  # from the end of a name's prefix
_FEWEST_SHORT_COUNTS = 30  # a choice: up to so many, `plot12` and `plot13` are two cameras
CARD_FOLDER = r"([1-9]\d\d)[A-Z_][A-Z\d_]{4}"  # on a memory card, such as 100RECNX
_LAYOUT_FOLDER = re.compile(
    r"0\d\d|(?:19|20)\d\d(?:[-_.]?\d\d){0,2}|\d\d[-_.]\d\d[-_.]\d{2,4}"  # dates and channels
    r"|pic_\d+|jpg|ch(?:annel)?[-_]?\d+"
    rf"|DCIM|(?-i:{CARD_FOLDER})",
    re.IGNORECASE,
)


def is_infrared_twin(path: str) -> bool:
    """Tell PhenoCam's `site_IR_...` name."""
    return re.search(INFRARED_MARK, os.path.basename(path)) is not None


def camera_name(path: str, root: str, prefix: str, classes: Collection[str] = ()) -> str:
    """Name the camera of the frame at `path`, found under `root`.

    `prefix` is what the file's name has before its time stamp. `classes` are never cameras.
    """
    return readable(_name_in_path(path, root, prefix, classes))


def without_counters(frames: pl.DataFrame) -> pl.Series:
    """Return the frames' `prefix` without a running number, as `lime_0012_` has it.

    A number is taken for one if, among the like names of a camera's `folder`, few frames share a
    value of it, and no two values share a `time_local`.
    """
    homes = {folder: above_layout_folders(folder) for folder in frames["folder"].unique()}
    frames = frames.with_columns(pl.col("folder").replace(homes))
    for later_numbers in range(_NUMBERS_TRIED if frames["prefix"].n_unique() > 2 else 0):
        pattern = rf"^(?<start>.*?)[-_ .]?(?<number>\d+)(?<end>\D*(?:\D\d+\D*){{{later_numbers}}})$"
        parts = frames.hstack(frames["prefix"].str.extract_groups(pattern).struct.unnest())
        number = pl.col("number")
        values = number.n_unique()
        least = pl.when(number.str.len_chars().min() >= 4).then(3).otherwise(_FEWEST_SHORT_COUNTS)
        is_counter = (values >= least) & (2 * values > pl.len())
        is_counter &= pl.col("time_local").n_unique() >= values
        shortened = pl.when(is_counter.over("folder", "start", "end")).then(
            pl.col("start") + pl.col("end")
        )
        frames = frames.with_columns(parts.select(prefix=shortened.otherwise("prefix")))
    return frames["prefix"]


def commonest_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map `LIME` and `lime` to whichever is the commoner, or else is in lower case."""
    commonest: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], not name.islower(), name)):
        commonest.setdefault(name_key(name), name)
    return {name: commonest[name_key(name)] for name in counts}


def _name_in_path(path: str, root: str, prefix: str, classes: Collection[str]) -> str:
    site = site_in_name(prefix)
    if site and site not in classes:
        return site
    folder = root
    for name in path[len(root) :].split(os.sep)[:-1]:
        folder = os.path.join(folder, name)
        if name.upper() == "DCIM":
            break
        if name and name not in classes and not _is_layout_folder(folder):
            return name
    if address := _ADDRESS_AND_CHANNEL.match(prefix):
        return address[0]
    if os.path.basename(root) in classes:
        root = os.path.dirname(root)
    return os.path.basename(above_layout_folders(root)) or "camera"


@lru_cache(maxsize=1024)
def above_layout_folders(folder: str) -> str:
    """Climb out of date, channel and card folders: `lime/2024/05` gives `lime`."""
    card, dcim, _ = f"{folder}{os.sep}".partition(f"{os.sep}DCIM{os.sep}")
    folder = card if dcim and card else folder
    while _is_layout_folder(folder):
        folder = os.path.dirname(folder)
    return folder


@lru_cache(maxsize=4096)
def _is_layout_folder(folder: str) -> bool:
    parent, name = os.path.split(folder)
    if name.isdigit() and len(name) <= 3 and _is_layout_folder(parent):
        return True  # a month, day or hour; on its own a number is a station's name
    return _LAYOUT_FOLDER.fullmatch(name) is not None


@lru_cache(maxsize=1024)
def site_in_name(prefix: str) -> str:
    site = re.sub(r"_(?:19|20)\d\d_\d{3}$", "", prefix.strip("-_ ."))  # SITES' year and day
    site = _MAKERS_ENDING.sub("", site.removesuffix("_IR"))
    return "" if _NO_SITE.fullmatch(site) else site
