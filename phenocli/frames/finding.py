"""Finding the frames in a folder, among what else a camera or a NAS leaves there."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from operator import attrgetter

from phenocli.errors import InputError

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic", ".heif")
_FILM_SUFFIXES = (".avi", ".mp4", ".mov", ".mkv", ".dav")
_NEWEST_FRAME_ALIASES = ("lastsnap.jpg", "latest.jpg")
_JUNK_FOLDER = re.compile(
    r"\..*|@eaDir|@Recycle|#recycle|#snapshot|__MACOSX|\$RECYCLE\.BIN|System Volume Information"
    r"|lost\+found|ROI",
    re.IGNORECASE,
)
FILM, OTHER_FILE = "film", "other"
LIST_OF_COPIES = ".phenocli-copies"  # what --copy-to wrote in a folder, and so may remove


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES)


def is_junk_folder(name: str) -> bool:
    return _JUNK_FOLDER.fullmatch(name) is not None


def count_files(folder: str) -> int:
    return sum(len(files) for _, _, files in os.walk(folder))


def kind_of_non_frame(name: str) -> str | None:
    """Return FILM or OTHER_FILE for a file that is not a frame, and None for a frame."""
    lower = name.lower()
    if lower.endswith(_IMAGE_SUFFIXES):
        return OTHER_FILE if lower[0] == "." or lower in _NEWEST_FRAME_ALIASES else None
    return FILM if lower.endswith(_FILM_SUFFIXES) else OTHER_FILE


def find_frames(root: str, skipped: Counter[str], exclude: Collection[str] = ()) -> Iterator[str]:
    """Yield the frames under `root` without opening them, and count other files in `skipped`."""
    for _, entries in frames_by_folder(root, skipped, exclude):
        yield from map(attrgetter("path"), entries)


def frames_by_folder(
    root: str, skipped: Counter[str], exclude: Collection[str]
) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """Links to folders are followed, each folder once. `exclude` holds paths to pass over."""
    visited: set[tuple[int, int]] = set()
    folders = [root]
    linked: list[str] = []
    while folders or linked:
        # Real folders go first, so that a link such as `today` never lends frames its name.
        folder = folders.pop() if folders else linked.pop(0)
        try:
            status = os.stat(folder)
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            entries = sorted(os.scandir(folder), key=attrgetter("name"))
        except OSError as error:
            raise InputError(f"Cannot list the folder {folder}: {error.strerror}.") from error
        frames = []
        for entry in entries:
            if entry.path in exclude or entry.name == LIST_OF_COPIES:
                continue
            is_link = entry.is_symlink()
            if not (os.path.isdir(entry.path) if is_link else entry.is_dir()):
                if kind := kind_of_non_frame(entry.name):
                    skipped[kind] += 1
                else:
                    frames.append(entry)
            elif is_junk_folder(entry.name):
                skipped[OTHER_FILE] += count_files(entry.path)
            else:
                (linked if is_link else folders).append(entry.path)
        yield folder, frames
