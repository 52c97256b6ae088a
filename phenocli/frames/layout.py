"""Laying the kept frames out as a folder of links or copies."""

import os
import shutil
from pathlib import Path

import polars as pl

from phenocli.errors import InputError, logger_of, setting
from phenocli.frames.cameras import above_layout_folders
from phenocli.frames.dating import Clock
from phenocli.frames.finding import LIST_OF_COPIES
from phenocli.frames.manifest import ROOT, TABLE, paths_of
from phenocli.tables.cells import cell_to_path
from phenocli.tables.files import replacing, write_file

log = logger_of(__name__)


def lay_out(manifest: pl.DataFrame, folder: Path, clock: Clock, *, copy: bool) -> None:
    """Link or copy the kept frames into `folder`, with their sub-folders.

    A link to a frame that is now rejected is removed, and so is a copy that was made here. No other
    file is ever removed, or replaced unless it is a copy of an upload that was still unfinished.
    """
    paths, base = paths_of(manifest), _base_folder(manifest, clock)
    frames = [
        (Path(path), folder / os.path.relpath(path, base), keep)
        for path, keep in zip(paths, manifest["keep"], strict=True)
    ]
    sources = {_location(Path(path)) for path in paths} | set(map(_real, paths))
    present = set()
    for source, target, keep in frames:
        if _location(target) in sources:
            raise InputError(f"{folder} holds the source frames themselves. Name another folder.")
        if os.path.lexists(target) and _stands_for(target, source):
            present.add(target)
        elif keep and os.path.lexists(target):
            raise InputError(
                f"{target} exists and is not {source}. Name another folder, or move it away."
            )
    folder.mkdir(parents=True, exist_ok=True)
    # Equal bytes do not make a file ours: it may be the user's backup, or the original.
    copies = _read_copies(folder)
    rejected = {target for _, target, keep in frames if not keep and target in present}
    removable = {target for target in rejected if target.is_symlink() or target in copies}
    for target in removable:
        target.unlink()
    if left := rejected - removable:
        log.warning(
            "%d rejected frame(s) stay in %s, since phenocli did not put them there, such as %s.",
            len(left),
            folder,
            min(left),
        )
    kept = [(source, target) for source, target, keep in frames if keep and os.path.isfile(source)]
    fresh = {target for _, target in kept if copy and (target.is_symlink() or not target.exists())}
    if fresh or copies & removable:
        _write_copies(folder, (copies - removable) | fresh)
    for source, target in kept:
        target.parent.mkdir(parents=True, exist_ok=True)
        (_copy if copy else _link)(source, target)


def _read_copies(folder: Path) -> set[Path]:
    listing = folder / LIST_OF_COPIES
    names = listing.read_bytes().split(b"\0") if listing.exists() else []
    return {folder / os.fsdecode(name) for name in names if name}


def _write_copies(folder: Path, copies: set[Path]) -> None:
    names = sorted(os.fsencode(copy.relative_to(folder)) for copy in copies)
    write_file(folder / LIST_OF_COPIES, b"\0".join(names))


def _base_folder(manifest: pl.DataFrame, clock: Clock) -> str:
    """Return the folder that sub-folders are kept from. Those that date a frame are kept too."""
    roots = manifest.select(ROOT, TABLE).unique().iter_rows()
    bases = {
        above_layout_folders(cell_to_path(top)) if table else cell_to_path(top)
        for top, table in roots
    }
    for path in paths_of(manifest):
        stamp, _ = clock.stamp(path)
        if stamp and stamp.folders:
            bases.add(str(Path(path).parents[stamp.folders]))
    try:
        return os.path.commonpath(bases)
    except ValueError as error:
        raise InputError("The frames lie on several drives. Lay out one at a time.") from error


def _location(path: Path) -> Path:
    """Return where the folder entry lies, without following it if it is a link."""
    return _real(path.parent) / path.name


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises for a link to itself


def _stands_for(target: Path, source: Path) -> bool:
    if target.is_symlink():
        return _real(target) == _real(source)
    if not (target.is_file() and source.is_file()):
        return False
    return _is_unchanged_copy(target, source) or source.read_bytes().startswith(target.read_bytes())


def _is_unchanged_copy(target: Path, source: Path) -> bool:
    """Compare sizes, times and last bytes, which spares reading the archive on every run."""
    copied, original = target.stat(), source.stat()
    # FAT keeps a file's time to 2 s.
    if copied.st_size != original.st_size or abs(copied.st_mtime - original.st_mtime) > 2:
        return False
    ends = []
    for path in target, source:
        with path.open("rb", buffering=0) as stream:
            stream.seek(max(copied.st_size - 1024, 0))
            ends.append(stream.read())
    return ends[0] == ends[1]


def _link(source: Path, target: Path) -> None:
    if os.path.lexists(target):
        return
    try:
        target.symlink_to(source)
    except OSError as error:  # memory cards have no links, and Windows asks for a privilege
        raise InputError(
            f"Cannot link {target}: {error.strerror}. Try {setting('copy_to')}."
        ) from error


def _copy(source: Path, target: Path) -> None:
    if target.is_symlink():
        target.unlink()
    if not target.exists() or target.stat().st_size != source.stat().st_size:
        with replacing(target) as draft:
            shutil.copy2(source, draft)
