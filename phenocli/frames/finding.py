"""Finding the frames in a folder, among what else a camera or a NAS leaves there."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

from phenocli.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif")
_FILM_SUFFIXES = (".avi", ".mp4", ".mov", ".mkv", ".dav", ".m4v", ".mts", ".wmv", ".mpg")
_RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".rw2", ".raf", ".pef", ".raw")
_NEWEST_FRAME_ALIASES = ("lastsnap.jpg", "latest.jpg")
_USUAL_ENDS = {
    f"{digit}.{jpg}" for digit in range(10) for jpg in ("jpg", "JPG")
}  # frames, at a glance
_JUNK_FOLDER = re.compile(
    r"\..*|@eaDir|@Recycle|#recycle|#snapshot|__MACOSX|\$RECYCLE\.BIN|System Volume Information"
    r"|lost\+found|ROI",
    re.IGNORECASE,
)
_DRAWN_BY_US = "_explained.jpg", ".overlay.jpg", ".thumb.jpg"
EXPLANATION_SUFFIX, OVERLAY_SUFFIX, THUMBNAIL_SUFFIX = _DRAWN_BY_US
FILM, RAW, OTHER_FILE = "film", "raw", "other"
FILM_RECORD = ".phenocli-film.json"  # what was made of a film, in the folder of its frames
LIST_OF_COPIES = ".phenocli-copies"  # what `copy_to` wrote in a folder, and so may remove


ADVICE = {
    FILM: "films: extract-frames makes frames of them",
    RAW: "RAW files: export them as JPEG or TIFF, all with the same white balance",
}


class Listing(NamedTuple):
    """The names in one folder, in no order."""

    folder: str
    frames: list[str]
    others: dict[str, str]  # the kind of each other file

    @property
    def films(self) -> list[str]:
        return [name for name, kind in self.others.items() if kind == FILM]


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_junk_folder(name: str) -> bool:
    return _JUNK_FOLDER.fullmatch(name) is not None


def count_files(folder: str) -> int:
    return sum(len(files) for _, _, files in os.walk(folder))


def kind_of_non_frame(name: str) -> str | None:
    """Return FILM, RAW or OTHER_FILE for a file that is not a frame, and None for a frame."""
    lower = name.lower()
    if lower.endswith(IMAGE_SUFFIXES):
        is_other = lower[0] == "." or lower in _NEWEST_FRAME_ALIASES or lower.endswith(_DRAWN_BY_US)
        return OTHER_FILE if is_other else None
    if lower[0] != "." and lower.endswith(_FILM_SUFFIXES + _RAW_SUFFIXES):
        return FILM if lower.endswith(_FILM_SUFFIXES) else RAW
    return OTHER_FILE


def find_frames(root: str, skipped: Counter[str], exclude: Collection[str] = ()) -> Iterator[str]:
    """Yield the frames under `root` without opening them, and count other files in `skipped`."""
    for folder, names, others in list_folders(root, exclude, skipped=skipped):
        skipped.update(others.values())
        start = os.path.join(folder, "")
        yield from (start + name for name in sorted(names))


def list_folders(
    root: str,
    exclude: Collection[str] = (),
    *,
    unlistable: list[str] | None = None,
    skipped: Counter[str] | None = None,
) -> Iterator[Listing]:
    """List `root` and each folder under it. Links to folders are followed, each folder once.

    `exclude` holds paths to pass over. The files in junk folders are counted in `skipped`.
    A folder that cannot be listed is an error, unless there is an `unlistable` to tell it to.
    """
    visited: set[tuple[int, int | str]] = set()
    excluded = [os.path.split(path) for path in exclude]
    folders = [root]
    linked: list[str] = []
    while folders or linked:
        # Real folders go first, so that a link such as `today` never lends frames its name.
        folder = folders.pop() if folders else linked.pop(0)
        try:
            status = os.stat(folder)
            # Some network drives give every folder the number 0.
            identity = status.st_dev, status.st_ino or os.path.realpath(folder)
            if identity in visited:
                continue
            visited.add(identity)
            files, subfolders = _list(folder)
        except OSError as error:
            problem = f"Cannot list the folder {folder}: {error.strerror}."
            if unlistable is None:
                raise InputError(problem) from error
            unlistable.append(problem)
            continue
        for entry in subfolders:
            if entry.path in exclude:
                continue
            if not is_junk_folder(entry.name):
                (linked if entry.is_symlink() else folders).append(entry.path)
            elif skipped is not None:
                skipped[OTHER_FILE] += count_files(entry.path)
        unwanted = {LIST_OF_COPIES, FILM_RECORD, *(name for top, name in excluded if top == folder)}
        unusual = [name for name in files if name[-5:] not in _USUAL_ENDS or name[0] == "."]
        others = {name: kind for name in unusual if (kind := kind_of_non_frame(name))}
        if passed_over := unwanted.union(others).intersection(files):
            files = [name for name in files if name not in passed_over]
        yield Listing(folder, files, {name: others[name] for name in others.keys() - unwanted})


def _list(folder: str) -> tuple[list[str], list[os.DirEntry[str]]]:
    files, subfolders = [], []
    for entry in os.scandir(folder):
        if entry.is_file(follow_symlinks=False) or not os.path.isdir(entry.path):
            files.append(entry.name)
        else:
            subfolders.append(entry)
    return files, sorted(subfolders, key=attrgetter("name"))
