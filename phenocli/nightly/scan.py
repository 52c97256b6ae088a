"""Bringing a camera's store into line with its folder and settings. No picture is decoded.

Whatever changes a frame marks its day as due, and `measure` then works through those days.
"""

import hashlib
import marshal
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from phenocli.frames.dating import date_frames
from phenocli.frames.finding import frames_by_folder
from phenocli.frames.frame import Frame
from phenocli.frames.manifest import WHY_UNDATED, frames_of, manifest_of_frames
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.stages import digest
from phenocli.nightly.store import UNDATED, File, Retry, Store, StoredFrame

_BATCH_FRAMES = 5000
_Listed = tuple[bytes, int, int]  # as a File, which would take longer to make than to list


@dataclass
class Scan:
    """What a look at the camera's folder has found."""

    new: int = 0  # files that are new or changed
    unlistable: list[str] = field(default_factory=list)  # a message for each such folder


def scan(store: Store, plan: CameraPlan, output: str, workers: int | None) -> Scan:
    """Record the new and changed files, but none under the folder `output`."""
    _follow_root(store, plan.root)
    if store.set_fact("settings", plan.fingerprint):
        _redo_every_day(store, plan)
    store.mark_due({day for day, _ in store.waiting(Retry.EVERY_RUN)})
    # Kept by folder: one that is away when these settings change is dated again on its return.
    clock = digest(plan.settings.time_format, plan.settings.time_from)

    found, earlier = Scan(), store.folders()
    for folder, files in _listings(plan.root, {output, *plan.masks}, found.unlistable):
        listing = hashlib.sha1(marshal.dumps(files, 2), usedforsecurity=False).digest()
        earlier_listing, earlier_clock = earlier.pop(folder, (None, clock))
        if earlier_clock != clock:
            _date_again(store, plan, folder, set(files), workers)
        if (earlier_listing, earlier_clock) != (listing, clock):
            _mark_waiting(store, folder, set(files))
            added = _add_new_files(store, plan, folder, files, workers)
            is_complete = all(file.mtime_ns != -1 for file in added)
            store.set_folder(folder, listing if is_complete else None, clock)
            found.new += len(added)
    for folder, (gone_listing, earlier_clock) in earlier.items():
        if gone_listing:
            store.set_folder(folder, None, earlier_clock)
            _mark_waiting(store, folder, set())
    return found


def forget(store: Store, root: str, patterns: Sequence[str]) -> int:
    """Drop the frames whose files are gone and whose paths match a pattern, and count them."""
    count = 0
    for day in store.days() if patterns else ():
        for frame in store.frames_of_day(day):
            is_named = any(fnmatchcase(frame.path_under(root), pattern) for pattern in patterns)
            if is_named and not frame.is_at_hand(root):
                store.remove(frame)
                count += 1
    return count


def merge_copies(store: Store, frames: Sequence[StoredFrame], root: str) -> list[StoredFrame]:
    """Return a day's frames without those whose file is gone and lives on under another path.

    That is so after a file was renamed, moved, or copied and then deleted. The copy inherits the
    results.
    """
    alike = defaultdict(list)
    for frame in frames:
        alike[frame.time, frame.file.size, frame.time or frame.file.name].append(frame)
    merged = set()
    for group in (group for group in alike.values() if len(group) > 1):
        present = {frame.id: frame for frame in group if frame.is_at_hand(root)}
        for frame in group:
            copies = (other for other in present.values() if _is_copy(frame, other))
            if frame.id not in present and (heir := next(copies, None)):
                store.merge(frame, heir)
                merged.add(frame.id)
        for frame in (frame for frame in group if frame.id not in merged):
            if frame.retry != Retry.EVERY_RUN:
                has_copy = frame.id in present and len(present) > 1
                frame.retry = Retry.WHEN_GONE if has_copy else Retry.NO
            store.save(frame)
    return [frame for frame in frames if frame.id not in merged]


def _is_copy(one: StoredFrame, other: StoredFrame) -> bool:
    """Tell a copy from another picture of a burst, which may share its time and even its size."""
    if one.look and other.look and one.look != other.look:
        return False
    return one.file.name == other.file.name or one.file.mtime_ns == other.file.mtime_ns


def _follow_root(store: Store, root: str) -> None:
    """Let the frames move with the camera's folder, unless the earlier folder is still there."""
    earlier = store.fact("root")
    is_left = earlier and os.path.isdir(earlier) and os.path.isdir(root)
    if store.set_fact("root", root) and is_left and not os.path.samefile(earlier, root):
        store.leave_root(earlier)


def _redo_every_day(store: Store, plan: CameraPlan) -> None:
    for step in plan.steps:
        store.cache(step.stage.name, None)
    store.mark_due(days := store.days())
    for day in days:
        for frame in store.frames_of_day(day):
            if frame.day != _day_of(frame, plan):  # a time with an offset, in another zone
                frame.day = _day_of(frame, plan)
                store.save(frame)
                store.mark_due([frame.day])


def _day_of(frame: StoredFrame, plan: CameraPlan) -> str:
    return plan.day_of(frame.time).isoformat() if frame.time else UNDATED


def _mark_waiting(store: Store, folder: bytes, listed: Collection[_Listed]) -> None:
    """Mark the days of the frames that waited for their file to come back, or to go."""
    for retry, if_listed in (Retry.WHEN_LISTED, True), (Retry.WHEN_GONE, False):
        waiting = store.waiting(retry, folder)
        store.mark_due({day for day, file in waiting if (file in listed) == if_listed})


def _listings(
    root: str, exclude: Collection[str], unlistable: list[str]
) -> Iterator[tuple[bytes, list[_Listed]]]:
    """Yield each folder that has frames, relative to `root`, with their files."""
    if os.path.isdir(root):
        for folder, names in frames_by_folder(root, Counter(), exclude, unlistable):
            if names:
                relative = folder[len(root) :].lstrip(os.sep)
                yield os.fsencode(relative), _files(folder, names)


def _files(folder: str, names: Sequence[str]) -> list[_Listed]:
    start, files = os.fsencode(os.path.join(folder, "")), []
    for name in os.fsencode("/".join(names)).split(b"/"):
        try:
            status = os.stat(start + name)
            files.append((name, status.st_size, status.st_mtime_ns))
        except OSError:  # a dangling link
            files.append((name, 0, 0))
    return files


def _add_new_files(
    store: Store, plan: CameraPlan, folder: bytes, files: list[_Listed], workers: int | None
) -> list[File]:
    """Date and store the files that the store does not know, and return them as stored."""
    fresh = sorted(set(files).difference(store.files_in(folder)))
    added = []
    for start in range(0, len(fresh), _BATCH_FRAMES):
        batch = [StoredFrame(folder, File(*file)) for file in fresh[start : start + _BATCH_FRAMES]]
        _date(batch, plan, workers)
        for frame in batch:
            if not (frame.time or os.access(frame.path_under(plan.root), os.R_OK)):
                frame.file = frame.file._replace(mtime_ns=-1)  # so it is new again next time
            _add(store, frame)
            added.append(frame.file)
    return added


def _add(store: Store, new: StoredFrame) -> None:
    """Store a file that was not known: as a new frame, or in the place of an old one."""
    earlier = store.frames_at(new.folder, new.file.name)
    if not new.file.size and any(old.look for old in earlier):
        return  # a stub or a dangling link, such as archiving leaves
    for old in earlier:
        # Any other frame that had this path was overwritten, and its results stay.
        if old.time == new.time or not old.time or old.is_unreadable:
            store.remove(old)
    store.save(new)
    store.mark_due([new.day])


def _date_again(
    store: Store, plan: CameraPlan, folder: bytes, listed: set[_Listed], workers: int | None
) -> None:
    for page in store.frames_in(folder):
        present = [frame for frame in page if frame.file in listed]
        store.mark_due({frame.day for frame in present})
        _date(present, plan, workers)
        for frame in present:
            store.save(frame)
        store.mark_due({frame.day for frame in present})


def _date(batch: Sequence[StoredFrame], plan: CameraPlan, workers: int | None) -> None:
    manifest = manifest_of_frames([Frame(one.path_under(plan.root), plan.name) for one in batch])
    dated = date_frames(manifest, plan.clock, workers, need="instant")
    columns = frames_of(dated), dated["time_source"], dated[WHY_UNDATED]
    for stored, frame, source, why_undated in zip(batch, *columns, strict=True):
        stored.time, stored.time_source = frame.time, source or ""
        stored.day, stored.why_undated = _day_of(stored, plan), why_undated or ""
