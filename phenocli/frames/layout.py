"""Laying the kept frames out as a folder of links or copies."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from phenocli.errors import InputError
from phenocli.frames.cameras import above_layout_folders
from phenocli.frames.dating import Clock
from phenocli.frames.frame import Frame
from phenocli.tables.files import replacing


def lay_out(frames: Sequence[Frame], folder: Path, clock: Clock, *, copy: bool) -> None:
    """Link or copy the kept frames into `folder`, with their sub-folders.

    A link or copy of a frame that is now rejected is removed. No other file is ever replaced,
    except a copy of an upload that was still unfinished.
    """
    base = _base_folder(frames, clock)
    pairs = [(frame, folder / os.path.relpath(frame.path, base)) for frame in frames]
    sources = {_location(Path(frame.path)) for frame in frames}
    sources |= {Path(frame.path).resolve() for frame in frames}
    ours = set()
    for frame, target in pairs:
        if _location(target) in sources:
            raise InputError(f"{folder} holds the source frames themselves. Name another folder.")
        if os.path.lexists(target) and _stands_for(target, Path(frame.path)):
            ours.add(target)
        elif frame.keep and os.path.lexists(target):
            raise InputError(
                f"{target} exists and is not {frame.path}. Name another folder, or move it away."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for frame, target in pairs:
        if not frame.keep:
            if target in ours:
                target.unlink()
        elif os.path.isfile(frame.path):
            target.parent.mkdir(parents=True, exist_ok=True)
            (_copy if copy else _link)(Path(frame.path), target)


def _base_folder(frames: Sequence[Frame], clock: Clock) -> str:
    """Return the folder that sub-folders are kept from. Those that date a frame are kept too."""
    bases = {above_layout_folders(f.root) if f.listed_at else f.root for f in frames}
    for frame in frames:
        stamp, _ = clock.stamp(frame.path)
        if stamp and stamp.folders:
            bases.add(str(Path(frame.path).parents[stamp.folders]))
    return os.path.commonpath(bases)


def _location(path: Path) -> Path:
    """Return where the folder entry lies, without following it if it is a link."""
    return path.parent.resolve() / path.name


def _stands_for(target: Path, source: Path) -> bool:
    if target.is_symlink():
        return target.resolve() == source.resolve()
    return (
        target.is_file()
        and source.is_file()
        and source.read_bytes().startswith(target.read_bytes())
    )


def _link(source: Path, target: Path) -> None:
    if not os.path.lexists(target):
        target.symlink_to(source)


def _copy(source: Path, target: Path) -> None:
    if target.is_symlink():
        target.unlink()
    if not target.exists() or target.stat().st_size != source.stat().st_size:
        with replacing(target) as draft:
            shutil.copy2(source, draft)
