"""From `INPUT...` to a manifest of named, dated and ordered frames."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path

from phenocli.errors import InputError, UsageError
from phenocli.frames import columns as known
from phenocli.frames.cameras import camera_name
from phenocli.frames.dating import (
    MTIME,
    TIME_FORMAT,
    Clock,
    TimeNeed,
    date_frames,
    warn_of_unset_clocks,
)
from phenocli.frames.finding import (
    FILM,
    OTHER_FILE,
    count_files,
    find_frames,
    has_image_suffix,
    is_junk_folder,
    kind_of_non_frame,
)
from phenocli.frames.frame import Frame
from phenocli.frames.manifest import Manifest, read_manifest
from phenocli.tables.cells import name_key
from phenocli.tables.reader import STANDARD_INPUT
from phenocli.tables.times import format_time


@dataclass(frozen=True)
class Inputs:
    """Any mix of folders, image files, manifests and `-`, and how to name and date them."""

    paths: Sequence[Path]
    camera: str | None = None
    clock: Clock = field(default_factory=Clock)
    exclude: Sequence[Path] = ()  # masks and output folders that may lie among the frames
    workers: int | None = None  # None is one for each core
    read: Callable[[Path], Manifest] = read_manifest


def load_frames(
    inputs: Inputs, *, need: TimeNeed = "optional", classes: Collection[str] = ()
) -> Manifest:
    """List, date, name and order the frames. Folders named as `classes` are not cameras."""
    manifest = list_frames(inputs)
    identify_frames(manifest, inputs, need=need, classes=classes)
    return manifest


def list_frames(inputs: Inputs) -> Manifest:
    """List each frame once, however many inputs lead to it."""
    manifest = Manifest()
    exclude = {os.path.abspath(path) for path in inputs.exclude}
    found: dict[str, Frame] = {}
    listed: dict[str, Frame] = {}
    junk_folders = _junk_folders(inputs.paths) if len(inputs.paths) > 1 else set()
    for source in inputs.paths:
        path = os.path.abspath(source)
        if source in junk_folders:
            manifest.skipped[OTHER_FILE] += count_files(path)
        elif source != STANDARD_INPUT and source.is_dir():
            for file in find_frames(path, manifest.skipped, exclude - {path}):
                found.setdefault(file, Frame(file, path))
        elif source != STANDARD_INPUT and not os.path.lexists(path):
            raise InputError(f"{source} does not exist.")
        elif _is_table(source, alone=len(inputs.paths) == 1):
            table = inputs.read(source)
            manifest.add_columns(table.columns)
            for frame in table.frames:
                _merge(listed.setdefault(frame.path, frame), frame)
        elif kind := kind_of_non_frame(source.name):
            manifest.skipped[kind] += 1
        elif path not in exclude:
            found.setdefault(path, Frame(path, os.path.dirname(path)))
    manifest.frames = list((found | listed).values())
    if not manifest.frames:
        films = " Films are not supported: extract their frames first." * bool(
            manifest.skipped[FILM]
        )
        names = ", ".join(map(str, inputs.paths[:3]))
        raise InputError(f"No frames in {'standard input' if names == '-' else names}.{films}")
    return manifest


def identify_frames(
    manifest: Manifest, inputs: Inputs, *, need: TimeNeed, classes: Collection[str]
) -> None:
    frames = manifest.frames
    rereads = need == "instant" or not inputs.clock.is_default
    stamps = [
        inputs.clock.stamp(frame.path)
        if rereads or not (frame.time and frame.camera)
        else (None, "")
        for frame in frames
    ]
    listed_times = [frame.time for frame in frames]
    if (codes := inputs.clock.time_format) and all(source != TIME_FORMAT for _, source in stamps):
        raise UsageError(
            f"--time-format {codes.text!r} matches no frame, such as {frames[0].path}."
        )
    date_frames(frames, stamps, inputs.clock, inputs.workers, need=need)
    warn_of_unset_clocks(frames)
    manifest.add_columns(known.IDENTITY)
    for frame, (stamp, _), listed_time in zip(frames, stamps, listed_times, strict=True):
        if frame.time and (frame.time != listed_time or not frame.cells.get("time_local")):
            frame.cells["time_local"] = format_time(frame.time)
            # sunfilter does not read these sources again, so the table must hold the instant.
            if frame.time.tzinfo and frame.time_source in (MTIME, TIME_FORMAT):
                frame.cells["time_utc"] = format_time(frame.time.astimezone(UTC))
        frame.camera = (
            inputs.camera
            or frame.camera
            or camera_name(frame.path, frame.root, stamp.prefix if stamp else "", classes)
        )
    if any("time_utc" in frame.cells for frame in frames):
        manifest.add_columns(["time_utc"])
    manifest.sort()


def _junk_folders(sources: Sequence[Path]) -> set[Path]:
    """Pick out what a shell's `dump/*` brings along. A hidden folder was named on purpose."""
    return {s for s in sources if is_junk_folder(s.name) and s.name[0] != "." and s.is_dir()}


def _is_table(source: Path, *, alone: bool) -> bool:
    """Tell a manifest from the sidecars and junk that a shell's `dump/*` brings along."""
    if has_image_suffix(source.name) or kind_of_non_frame(source.name) == FILM:
        return False
    junk_suffixes = (".meta", ".part", ".filepart", ".tmp", ".thumb", ".db", ".ini", ".log")
    return alone or source.suffix.lower() not in junk_suffixes


def _merge(first: Frame, again: Frame) -> None:
    """Join two rows of one frame: a rejection in either stands, and labels must agree."""
    if first is again:
        return
    labels = [frame.cells.get("label", "").strip() for frame in (first, again)]
    if all(labels) and name_key(labels[0]) != name_key(labels[1]):
        raise InputError(
            f"{again.listed_at}: {again.path} is labelled {labels[1]!r}, "
            f"but {labels[0]!r} at {first.listed_at}. Keep one."
        )
    first.cells = again.cells | {name: cell for name, cell in first.cells.items() if cell}
    first.reasons = first.reasons or again.reasons
    first.camera = first.camera or again.camera
    if not first.time:
        first.time, first.time_source = again.time, again.time_source
