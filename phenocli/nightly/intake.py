"""Bringing a camera's store into line with its folder and settings, by marking days as due."""

import hashlib
import marshal
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from phenocli.frames.dating import date_frames
from phenocli.frames.finding import frames_by_folder
from phenocli.frames.frame import Frame
from phenocli.frames.sunfilter import why_undated
from phenocli.nightly import results
from phenocli.nightly.plan import CameraPlan, digest
from phenocli.nightly.store import UNDATED, File, Retry, Store, StoredFrame

_BATCH = 5000
_Listed = tuple[bytes, int, int]  # as a File, which would take longer to make than to list


def take_in(
    store: Store, plan: CameraPlan, output: str, workers: int | None, unlistable: list[str]
) -> int:
    """Record the new and changed files, and return their number."""
    _follow_root(store, plan.root)
    if store.set_fact("settings", plan.fingerprint):
        _redo_every_day(store, plan)
    # A folder that is away when the clock settings change is dated again when it comes back.
    clock = digest(plan.settings.time_format, plan.settings.time_from)
    retried = store.execute("SELECT day FROM frame WHERE retry AND retry = ?", (Retry.EVERY_RUN,))
    store.mark_due({day for (day,) in retried})

    earlier = {row[0]: row[1:] for row in store.execute("SELECT * FROM folder")}
    count = 0
    for folder, files in _listings(plan.root, {output, *plan.masks}, unlistable):
        listing = hashlib.sha1(marshal.dumps(files, 2), usedforsecurity=False).digest()
        earlier_listing, earlier_clock = earlier.pop(folder, (None, clock))
        if earlier_clock != clock:
            _date_again(store, plan, folder, set(files), workers)
        if (earlier_listing, earlier_clock) != (listing, clock):
            store.execute("REPLACE INTO folder VALUES (?, ?, ?)", (folder, listing, clock))
            count += _take_in_folder(store, plan, folder, files, workers)
    for folder in (folder for folder, (listing, _) in earlier.items() if listing):
        _list_again(store, folder)
        _wake(store, folder, set())
    return count


def _follow_root(store: Store, root: str) -> None:
    """If the camera's earlier folder is still there, it has not moved, nor have its rows."""
    earlier = store.fact("root")
    is_left = earlier and os.path.isdir(earlier) and os.path.isdir(root)
    if store.set_fact("root", root) and is_left and not os.path.samefile(earlier, root):
        for (folder,) in store.execute("SELECT DISTINCT folder FROM frame").fetchall():
            place = os.path.join(os.fsencode(earlier), folder)
            store.execute("UPDATE frame SET folder = ? WHERE folder = ?", (place, folder))
        store.execute("DELETE FROM folder")


def _list_again(store: Store, folder: bytes) -> None:
    store.execute("UPDATE folder SET listing = NULL WHERE path = ?", (folder,))


def _wake(store: Store, folder: bytes, listed: set[_Listed]) -> None:
    """Mark the days of frames that wait for their file to come back, or to go."""
    query = "SELECT day, name, size, mtime_ns FROM frame WHERE retry AND retry = ? AND folder = ?"
    for retry, if_listed in (Retry.WHEN_LISTED, True), (Retry.WHEN_GONE, False):
        waiting = store.execute(query, (retry, folder))
        store.mark_due({row[0] for row in waiting if (row[1:] in listed) == if_listed})


def _redo_every_day(store: Store, plan: CameraPlan) -> None:
    store.execute("REPLACE INTO due SELECT DISTINCT day FROM frame")
    # A time with an offset may fall on another day in another zone.
    for day in store.due_days():
        for frame in store.frames("day = ? AND substr(time, -6, 1) IN ('+', '-')", day):
            frame.day = _day_of(frame, plan)
            store.save(frame)
            store.mark_due([frame.day])


def _day_of(frame: StoredFrame, plan: CameraPlan) -> str:
    return plan.day_of(frame.time).isoformat() if frame.time else UNDATED


def _listings(
    root: str, exclude: Collection[str], unlistable: list[str]
) -> Iterator[tuple[bytes, list[_Listed]]]:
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


def _take_in_folder(
    store: Store, plan: CameraPlan, folder: bytes, files: list[_Listed], workers: int | None
) -> int:
    listed = set(files)
    _wake(store, folder, listed)
    known = store.execute("SELECT name, size, mtime_ns FROM frame WHERE folder = ?", (folder,))
    fresh = [File(*file) for file in sorted(listed.difference(known))]
    for start in range(0, len(fresh), _BATCH):
        batch = [
            StoredFrame(None, folder, file, "", None, "") for file in fresh[start : start + _BATCH]
        ]
        _date(batch, plan, workers)
        for frame in batch:
            if not (frame.time or os.access(frame.path_under(plan.root), os.R_OK)):
                frame.file = frame.file._replace(mtime_ns=-1)  # so it is new again next time
                _list_again(store, folder)
            _place(store, frame)
    return len(fresh)


def _date_again(
    store: Store, plan: CameraPlan, folder: bytes, listed: set[_Listed], workers: int | None
) -> None:
    last = 0
    while batch := store.frames("folder = ? AND id > ? ORDER BY id LIMIT ?", folder, last, _BATCH):
        last = batch[-1].id or 0
        present = [frame for frame in batch if frame.file in listed]
        days = {frame.day for frame in present}
        _date(present, plan, workers)
        for frame in present:
            store.save(frame)
        store.mark_due(days | {frame.day for frame in present})


def _date(batch: Sequence[StoredFrame], plan: CameraPlan, workers: int | None) -> None:
    frames = [Frame(stored.path_under(plan.root), plan.root) for stored in batch]
    stamps = [plan.clock.stamp(frame.path) for frame in frames]
    date_frames(frames, stamps, plan.clock, workers, need="instant")
    for stored, frame in zip(batch, frames, strict=True):
        stored.time, stored.time_source = frame.time, frame.time_source
        stored.day = _day_of(stored, plan)
        if not frame.time:
            stored.results[results.WHY_UNDATED] = why_undated(frame)


def _place(store: Store, new: StoredFrame) -> None:
    """Store a file that was not known: as a new frame, or in the place of an old one."""
    days = {new.day}
    earlier = store.frames("folder = ? AND name = ?", new.folder, new.file.name)
    if not new.file.size and any(map(results.look_of, earlier)):
        return  # a stub or a dangling link, such as archiving leaves
    for old in earlier:
        # Any other frame that had this path was overwritten, and its results stay.
        if old.time == new.time or not old.time or results.is_unreadable(old):
            store.execute("DELETE FROM frame WHERE id = ?", (old.id,))
            days.add(old.day)
    store.save(new)
    store.mark_due(days)
