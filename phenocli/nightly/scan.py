"""Bringing a camera's store into line with its folder and settings.

Whatever changes a frame marks its day as due, and `measure` then works through those days.
"""

import hashlib
import marshal
import os
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice
from pathlib import Path

from phenocli import __version__
from phenocli.errors import UsageError
from phenocli.frames.dating import Clock, date_frames, name_conflict
from phenocli.frames.driver import read_outcomes
from phenocli.frames.exif import exif_time
from phenocli.frames.finding import list_folders
from phenocli.frames.frame import UNREADABLE, Failure, Frame, FrameError
from phenocli.frames.manifest import (
    BANNER,
    MTIME,
    NAME,
    TIME_FORMAT,
    WHY_UNDATED,
    frames_of,
    manifest_of_frames,
)
from phenocli.frames.resets import file_order
from phenocli.indices.ndvi import SIDECAR_SUFFIX
from phenocli.nightly.films import extract_new
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.screening import note_resets
from phenocli.nightly.store import FORMAT_1_COLUMNS, UNDATED, File, Retry, Store, StoredFrame
from phenocli.nightly.thumbnails import LookReader
from phenocli.tables.files import digest
from phenocli.views.events import EXCLUDE

_BATCH_FRAMES = 5000
_Listed = tuple[bytes, int, int]  # as a File, which would take longer to make than to list


@dataclass
class Scan:
    """What a look at the camera's folder has found."""

    new: int = 0  # files that are new or changed
    unlistable: list[str] = field(default_factory=list)  # a message for each such folder
    unread_films: list[str] = field(default_factory=list)  # and for each such film


def follow_settings(store: Store, plan: CameraPlan) -> None:
    """Mark the days that a change of the config or of the events file bears on."""
    for step in plan.steps:
        store.key_aliases |= step.key_aliases(store.fact(FORMAT_1_COLUMNS, {}))
    _follow_root(store, plan.root)
    if store.set_fact("version", __version__):
        _try_again(store, plan.root)
    if store.set_fact("settings", plan.fingerprint):
        _redo_every_day(store, plan)
    spans = {(str(one.start), str(one.end)) for one in plan.events.of(plan.name, EXCLUDE)}
    if changed := spans ^ set(map(tuple, store.fact("excluded", []))):
        store.set_fact("excluded", sorted(spans))
        days = store.days()
        for start, end in changed:
            store.mark_due(days[bisect_left(days, start[:10]) : bisect_right(days, end[:10])])


def scan(
    store: Store,
    plan: CameraPlan,
    output: str,
    workers: int | None,
    film_frames: Path | None = None,
) -> Scan:
    """Record the new and changed files, but none under the folder `output`.

    New films are extracted to the folder `film_frames`, if it is given.
    """
    store.mark_due({day for day, _ in store.waiting(Retry.EVERY_RUN)})
    # Kept by folder: one that is away when these settings change is dated again on its return.
    clock = digest(
        plan.settings.time_format,
        plan.settings.time_from,
        *filter(None, [plan.settings.date_order]),
    )
    found, earlier = Scan(), store.folders()
    intake = _Intake(store, plan, workers)
    for folder, files, sidecars in _listings(store, plan, output, film_frames, workers, found):
        listing = hashlib.sha1(marshal.dumps(files, 2), usedforsecurity=False).digest()
        earlier_listing, earlier_clock = earlier.pop(folder, (None, clock))
        if earlier_clock != clock:
            intake.date_again(folder, set(files))
        if (earlier_listing, earlier_clock) != (listing, clock):
            _mark_waiting(store, folder, set(files))
            added = intake.add_new_files(folder, files)
            is_complete = all(file.mtime_ns != -1 for file in added)
            store.set_folder(folder, listing if is_complete else None, clock)
            found.new += len(added)
        _mark_late_sidecars(store, folder, sidecars)
    for folder, (gone_listing, earlier_clock) in earlier.items():
        if gone_listing:
            store.set_folder(folder, None, earlier_clock)
            _mark_waiting(store, folder, set())
    note_resets(store, plan, intake.numbered)
    if plan.clock.is_default:
        for day in sorted(intake.days):
            _check_names(store.frames_of_day(day), plan.root)
    return found


def forget(store: Store, root: str, patterns: Sequence[str]) -> int:
    """Drop the frames whose pictures are gone and whose paths match a pattern, and count them."""
    count = 0
    for day in store.days() if patterns else ():
        for frame in store.frames_of_day(day):
            is_named = any(fnmatchcase(frame.path_under(root), pattern) for pattern in patterns)
            if is_named and not frame.is_at_hand(root):
                store.forget(frame)
                count += 1
    if count:
        store.list_again()  # a forgotten frame's stub is a new file
    return count


def _follow_root(store: Store, root: str) -> None:
    """Let the frames move with the camera's folder, unless the earlier folder is still there."""
    earlier = store.fact("root")
    is_left = earlier and os.path.isdir(earlier) and os.path.isdir(root)
    if store.set_fact("root", root) and is_left and not os.path.samefile(earlier, root):
        store.leave_root(earlier)


def _try_again(store: Store, root: str) -> None:
    """Take for new the files that another release could not read or date."""
    for day in store.days():
        for frame in store.frames_of_day(day):
            has_failed = frame.is_unreadable or not frame.time
            if has_failed and not frame.look and frame.is_at_hand(root):
                store.discard(frame)
    store.list_again()


def _redo_every_day(store: Store, plan: CameraPlan) -> None:
    for step in plan.steps:
        store.cache(step.stage.name, None)
    store.mark_due(days := store.days())
    for day in days:
        for frame in store.frames_of_day(day):
            if frame.day != plan.day_of(frame):  # in another zone, or by a corrected clock
                frame.day = plan.day_of(frame)
                store.save(frame)
                store.mark_due([frame.day])


def _mark_waiting(store: Store, folder: bytes, listed: Collection[_Listed]) -> None:
    """Mark the days of the frames that waited for their file to come back, or to go."""
    for retry, if_listed in (Retry.WHEN_LISTED, True), (Retry.WHEN_GONE, False):
        waiting = store.waiting(retry, folder)
        store.mark_due({day for day, file in waiting if (file in listed) == if_listed})


def _mark_late_sidecars(store: Store, folder: bytes, sidecars: Mapping[bytes, int]) -> None:
    """Mark the days of the frames whose `.meta` files have come or changed since the last scan."""
    key = f"sidecars {folder.hex()}"
    last_ns = int(store.cached(key) or 0) if sidecars else 0
    if late := {stem: changed_ns for stem, changed_ns in sidecars.items() if changed_ns > last_ns}:
        store.mark_due({day for stem in late for day in store.days_of_stem(folder, stem)})
        store.cache(key, b"%d" % max(late.values()))


def _listings(
    store: Store,
    plan: CameraPlan,
    output: str,
    film_frames: Path | None,
    workers: int | None,
    found: Scan,
) -> Iterator[tuple[bytes, list[_Listed], dict[bytes, int]]]:
    """Yield each folder that has frames, as the store names it, with their files and sidecars.

    The sidecars are by stem, each with the time at which it was last written or moved.
    """
    root, films, has_stills = plan.root, [], False
    listings = list_folders(root, {output, *plan.masks}, unlistable=found.unlistable)
    for listing in listings if os.path.isdir(root) else ():
        folder, sidecars = listing.folder, {}
        for name in (name for name in listing.others if name.endswith(SIDECAR_SUFFIX)):
            with suppress(OSError):
                stem = os.fsencode(name.removesuffix(SIDECAR_SUFFIX))
                sidecars[stem] = os.stat(f"{folder}{os.sep}{name}").st_ctime_ns
        films += [os.path.join(folder, name) for name in listing.films]
        if listing.frames:
            has_stills, files = True, _files(folder, listing.frames)
            yield os.fsencode(folder[len(root) :].lstrip(os.sep)), files, sidecars
    if film_frames and films and plan.settings.films is not False:
        found.unread_films = extract_new(
            store, plan, films, film_frames, workers, has_stills=has_stills
        )
    if film_frames and film_frames.is_dir():
        for folder, names, _ in list_folders(os.path.abspath(film_frames)):
            if names:
                yield os.fsencode(folder), _files(folder, names), {}


def _files(folder: str, names: Sequence[str]) -> list[_Listed]:
    # Looking a name up in the open folder spares the system a walk along each file's path.
    opened = os.open(folder, os.O_RDONLY) if os.stat in os.supports_dir_fd else None
    start, files = os.fsencode(os.path.join(folder, "")) if opened is None else b"", []
    for name in os.fsencode("/".join(names)).split(b"/"):
        try:
            status = os.stat(start + name, dir_fd=opened)
            files.append((name, status.st_size, status.st_mtime_ns))
        except OSError:  # a dangling link
            files.append((name, 0, 0))
    if opened is not None:
        os.close(opened)
    return files


class _Intake:
    """Dates files, and puts them into the store."""

    def __init__(self, store: Store, plan: CameraPlan, workers: int | None) -> None:
        self._store, self._plan, self._workers = store, plan, workers
        self.days: set[str] = set()  # of the frames that it has added
        self.numbered: set[bytes] = set()  # the folders of those whose names have a counter
        # `_check_names` compares names with EXIF, in a way that does not depend on what is new.
        self._clock = Clock(time_from="name") if plan.clock.is_default else plan.clock
        self._ids = cache(store.ids_by_name_and_size)  # few nights need them

    def add_new_files(self, folder: bytes, files: list[_Listed]) -> list[File]:
        """Date and store the files that the store does not know, and return them as stored."""
        fresh = sorted(set(files).difference(self._store.files_in(folder)))
        added = []
        for start in range(0, len(fresh), _BATCH_FRAMES):
            batch = [StoredFrame(folder, File(*f)) for f in fresh[start : start + _BATCH_FRAMES]]
            self._date(batch)
            if self._clock.time_from == MTIME:
                self._keep_first_times(batch)
            for frame in batch:
                if not (frame.time or os.access(frame.path_under(self._plan.root), os.R_OK)):
                    frame.file = frame.file._replace(mtime_ns=-1)  # so it is new again next time
                self._add(frame)
                added.append(frame.file)
        return added

    def date_again(self, folder: bytes, listed: Collection[_Listed]) -> None:
        for page in self._store.frames_in(folder):
            present = [frame for frame in page if frame.file in listed]
            self._store.mark_due({frame.day for frame in present})
            self._date(present)
            for frame in present:
                if not frame.is_stub or frame.time_source in (NAME, TIME_FORMAT):
                    self._store.save(frame)
                    self._store.mark_due([frame.day])

    def _date(self, batch: Sequence[StoredFrame]) -> None:
        frames = [Frame(one.path_under(self._plan.root), self._plan.name) for one in batch]
        is_of_film = any(one.is_of_film for one in batch)  # then its name has the banner's time
        clock = Clock(time_from="name") if is_of_film else self._clock
        dated = date_frames(manifest_of_frames(frames), clock, self._workers, need="instant")
        if is_of_film:
            dated = dated.with_columns(dated["time_source"].replace(NAME, BANNER))
        if batch and file_order(dated).height:
            self.numbered.add(batch[0].folder)
        columns = frames_of(dated), dated["time_source"], dated[WHY_UNDATED]
        for stored, frame, source, why_undated in zip(batch, *columns, strict=True):
            stored.time, stored.time_source = frame.time, source or ""
            stored.day, stored.why_undated = self._plan.day_of(stored), why_undated or ""

    def _namesakes(self, new: StoredFrame) -> Iterator[StoredFrame]:
        """Yield the frames that had a file of this name and size before the scan, anywhere."""
        return self._store.frames_with(self._ids().get(new.file[:2], ()))

    def _keep_first_times(self, batch: Sequence[StoredFrame]) -> None:
        """Where a file's own time dates it, let a touched or copied file keep the time it had."""
        pairs = [(new, old) for new in batch for old in self._namesakes(new)]
        frames = [Frame(new.path_under(self._plan.root)) for new, old in pairs if old.look]
        looks = read_outcomes(frames, [LookReader()], self._workers)
        for new, old in pairs:
            look = old.look and next(looks)[0]
            is_same = look == old.look or isinstance(look, Failure)
            if is_same and old.time_source == MTIME:
                new.time, new.day = old.time, old.day

    def _add(self, new: StoredFrame) -> None:
        """Store a new file. `copies` tells later whether it takes an old frame's place."""
        store, root = self._store, self._plan.root
        earlier = store.frames_at(new.folder, new.file.name)
        if not new.time and (owner := self._owner_of_stub(new, earlier)):
            owner.folder, owner.file, owner.is_stub = new.folder, new.file, True
            store.save(owner)
            store.mark_due([owner.day])
            return
        for old in earlier:
            if not old.look and (not old.time or old.is_unreadable):
                store.discard(old)
        for old in store.frames_named(UNDATED, new.file.name):  # half an upload, since moved
            if old.why_undated == UNREADABLE and not (old.look or old.is_listed(root)):
                store.discard(old)
        store.save(new)
        store.mark_due([new.day])
        self.days.add(new.day)

    def _owner_of_stub(self, new: StoredFrame, earlier: list[StoredFrame]) -> StoredFrame | None:
        """Return the frame that an undated file stands for. Its time was in the lost EXIF block."""
        if dated := [old for old in earlier if old.time]:
            return max(dated, key=lambda old: old.id or 0)
        moved = (old for old in self._namesakes(new) if old.is_stub)
        return next((old for old in moved if not old.is_listed(self._plan.root)), None)


def _check_names(frames: Sequence[StoredFrame], root: str) -> None:
    """Stop if two of a day's frames have names that EXIF contradicts, as on a card copied that day.

    One such frame may have been edited, and keeps the time in its name.
    """
    named = [(one.time, one.path_under(root), one) for one in frames if one.time_source == NAME]
    from_noon = sorted(
        named, key=lambda entry: (abs(entry[0].hour - 12) if entry[0] else 0, entry[1])
    )
    at_hand = ((time, path) for time, path, one in from_noon if time and one.is_at_hand(root))
    conflicts = []
    for time, path in islice(at_hand, 2):
        with suppress(FrameError):
            conflicts.append(name_conflict(path, time, exif_time(path)))
        if not all(conflicts):
            return
    if len(conflicts) == 2:
        raise UsageError(conflicts[0])
