"""Keeping what a run would write over: edited tables, and rows that the store has lost."""

import filecmp
import hashlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from phenocli.config import TABLES
from phenocli.errors import InputError, logger_of
from phenocli.frames.frame import INFRARED, NO_REGION, UNREADABLE, WRONG_SIZE
from phenocli.frames.manifest import MTIME, read_manifest
from phenocli.nightly.health.days import Day, Look
from phenocli.nightly.health.findings import Finding
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.rows import MISSING
from phenocli.nightly.stages import Keys, Step
from phenocli.nightly.store import (
    UNDATED,
    File,
    Result,
    Store,
    StoredFrame,
)
from phenocli.nightly.thumbnails import NOON
from phenocli.reports.morning import PICTURES, picture_name
from phenocli.tables.cells import cell_to_path
from phenocli.tables.files import file_stamp, replacing, write_file
from phenocli.tables.schema import STALE
from phenocli.views.events import CLOCK, CORRECTED

log = logger_of(__name__)

UNPUBLISHED = "unpublished"  # a fact: the store holds rows that frames.csv does not
FRAMES_STAMP = "frames_stamp"  # a fact: the size and time of frames.csv as the store wrote it
EDITED, OUTLIVED = "edited", "of"  # in the names of copies: frames-of-20240501-021500.csv
_RECOVERED = "recovered"  # a revision that no stage has, so that frames at hand are read again
_FOLLOWED = f"{_RECOVERED} @"  # the same, marked like `Part.placement`: it has missed no move
_TOLD_FOR = timedelta(days=7)  # long enough for whoever opens the report once a week


class Ledger:
    """What runs have written into a folder, so that anything else is copied before it is replaced.

    It is a file of its own, since it must outlast the store.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / ".written.json"
        self.notes: dict[str, Any] = {}
        with suppress(FileNotFoundError, ValueError):
            self.notes = json.loads(self._path.read_bytes())

    def note(self, name: str, value: object) -> None:
        if self.notes.get(name) != (plain := json.loads(json.dumps(value, default=str))):
            self.notes[name] = plain
            write_file(self._path, json.dumps(self.notes).encode())

    def adopt(self, name: str) -> None:
        """Take a file for a run's own, if the ledger is too young to know."""
        if name not in self.notes and (self.folder / name).is_file():
            self.note(name, [_digest((self.folder / name).read_bytes())])

    def write(self, name: str, data: bytes) -> None:
        target = self.folder / name
        earlier = target.read_bytes() if target.exists() else b""
        if earlier and earlier != data and _digest(earlier) not in self.notes.get(name, ()):
            keep_copy(target, EDITED)
        if earlier != data or name not in self.notes:
            # Both are noted first, since a killed run may leave either.
            self.note(name, [_digest(earlier), _digest(data)])
        if earlier != data:
            write_file(target, data)
            self.note(name, [_digest(data)])


def _digest(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def keep_copy(table: Path, why: str) -> None:
    """Copy a table to a name with the time at which it was written."""
    written = datetime.fromtimestamp(table.stat().st_mtime)
    stem = f"{table.stem}-{why}-{written:%Y%m%d-%H%M%S}"
    copy, number = table.with_stem(stem), 1
    while copy.exists() and not filecmp.cmp(copy, table, shallow=False):
        copy = table.with_stem(f"{stem}-{(number := number + 1)}")
    with replacing(copy) as draft:
        shutil.copyfile(table, draft)


def copy_findings(folder: Path) -> Iterator[Finding]:
    """Tell of the copies that were kept in the last days."""
    for why in (OUTLIVED, EDITED):
        copies = sorted(folder.glob(f"*-{why}-{'[0-9]' * 8}-*.csv"))
        made = {copy: date.fromtimestamp(copy.stat().st_mtime) for copy in copies}
        names = [copy.name for copy, day in made.items() if date.today() - day < _TOLD_FOR]
        if why == EDITED and names:
            yield Finding(
                "table_edited",
                max(made.values()),
                f"A table in {folder} was changed by hand, and run has written it anew. "
                f"The changed one is kept as {', '.join(names)}.",
                "To leave days out or to correct times, use the events file. Then delete the copy.",
                occasion=" ".join(names),
            )
        elif lost := [name for name in names if name.startswith("frames")]:
            yield Finding(
                "store_lost",
                max(made.values()),
                f"The store in {folder} was missing, emptied or older than frames.csv, and has "
                f"taken back that table's rows. The earlier tables are kept: {', '.join(names)}.",
                "Find out why, and back up the whole output folder. Then delete the copies.",
                occasion=" ".join(lost),
            )


def note_frames(store: Store, plan: CameraPlan, days: Mapping[date, Day], ledger: Ledger) -> None:
    """Note that frames.csv is the store's, and what taking its rows back would have to know."""
    store.set_fact(FRAMES_STAMP, stamp := file_stamp(ledger.folder / "frames.csv"))
    sizes = [(day, (one.width, one.height)) for day, one in days.items() if one.width]
    ledger.note("root", plan.root)
    ledger.note("keys", plan.keys)
    parts = ((step.stage.name, *item) for step in plan.steps for item in step.parts.items())
    ledger.note("following", [[stage, name] for stage, name, part in parts if part.region.drawn_on])
    ledger.note("sizes", [next(run) for _, run in groupby(sizes, itemgetter(1))])
    ledger.note(FRAMES_STAMP, stamp)


def recover(store: Store, plan: CameraPlan, ledger: Ledger) -> None:
    """If frames.csv is not as the store wrote it, keep a copy, and take back the rows it lacks."""
    table = ledger.folder / "frames.csv"
    stamp, sizes = file_stamp(table), store.fact("sizes", [])  # only format 1 has the sizes
    for name, size in zip(TABLES[1:], sizes[1:], strict=False):
        if (file_stamp(ledger.folder / name) or [])[:1] == [size]:
            ledger.adopt(name)
    if stamp and stamp == store.fact(FRAMES_STAMP):
        return
    if stamp and stamp[0] and _holds(table, store.csv_rows()):
        store.set_fact(FRAMES_STAMP, stamp)
        return
    store.set_fact(UNPUBLISHED, True)
    if not (stamp and stamp[0]):
        return
    is_new_store = not store.days()
    try:
        rows = read_manifest(table).sort("time_local").iter_rows(named=True)
        count = _take_rows(store, plan, rows, ledger)
    except InputError as error:
        log.info("%s", error.message)
        count = 0
    if count or is_new_store:
        for name in filter(lambda name: (ledger.folder / name).is_file(), TABLES):
            keep_copy(ledger.folder / name, OUTLIVED)
            ledger.adopt(name)
        store.list_again()
        _take_pictures(store, plan, ledger.folder / PICTURES)
        log.info("%s: took back %d row(s) from %s.", plan.name, count, table)
    else:
        keep_copy(table, EDITED)
    store.set_fact(FRAMES_STAMP, stamp)


def _take_pictures(store: Store, plan: CameraPlan, folder: Path) -> None:
    """Take back from the report the noon thumbnails of the days that have lost theirs."""
    pictured = store.pictured_frames(NOON)
    for day in (date.fromisoformat(day) for day in store.due_days() if day != UNDATED):
        if day not in pictured and (file := folder / picture_name(day)).is_file():
            frames = store.frames_of_day(str(day))
            kept = (f for f in frames if f.look and not any(r.reason for r in f.results.values()))
            for frame in sorted(kept, key=lambda frame: _hours_from_noon(frame, plan))[:1]:
                store.add_picture(NOON, frame, file.read_bytes())


def _hours_from_noon(frame: StoredFrame, plan: CameraPlan) -> int:
    return abs(plan.local(plan.true_time(frame) or datetime.min).hour - 12)


def _holds(table: Path, rows: Iterable[bytes]) -> bool:
    with table.open("rb") as stream:
        stream.readline()
        return all(stream.read(len(part)) == part for part in rows) and not stream.read(1)


def _take_rows(
    store: Store, plan: CameraPlan, rows: Iterable[dict[str, Any]], ledger: Ledger
) -> int:
    """Add those of `rows`, in time order, that the store lacks or has no results of. Count them."""
    is_behind = ledger.notes.get(FRAMES_STAMP) != store.fact(FRAMES_STAMP, "none")
    count = 0
    found = (_stored_frame(row, plan, ledger) for row in rows)
    for day, frames in groupby(found, attrgetter("day")):
        unmatched = defaultdict(list)
        for stored in store.frames_of_day(day):
            unmatched[stored.time and plan.local(stored.time)].append(stored)
        lost = []
        for frame in frames:
            known = unmatched[frame.time and plan.local(frame.time)]
            if match := next((one for one in known if one.file.name == frame.file.name), None):
                known.remove(match)
                count += _complete(store, match, frame, is_behind)
            else:
                lost.append(frame)
        for frame in lost:
            if known := unmatched[frame.time and plan.local(frame.time)]:  # since renamed
                count += _complete(store, known.pop(0), frame, is_behind)
            # If the store wrote the last table and knows the path, the row's time was edited.
            elif frame.time and (is_behind or not store.frames_at(frame.folder, frame.file.name)):
                store.save(frame)
                store.mark_due([day])
                count += 1
    return count


def _complete(store: Store, stored: StoredFrame, found: StoredFrame, is_behind: bool) -> bool:
    """Give a stored frame the results and path that only the table has. Tell if there were any."""
    lacking = {
        key: one
        for key, one in found.results.items()
        if key not in stored.results or (is_behind and _is_newer(one, stored.results[key]))
    }
    if stored.look and all(key.startswith(STALE) for key in lacking):
        lacking = {}
    has_moved = (stored.folder, stored.file.name) != (found.folder, found.file.name)
    has_moved &= is_behind and not os.path.isabs(found.folder)
    if lacking:
        stored.results |= lacking
        stored.look, stored.is_unreadable = stored.look or found.look, False
    if has_moved:
        stored.folder, stored.file = found.folder, stored.file._replace(name=found.file.name)
    if lacking or has_moved:
        store.save(stored)
        store.mark_due([stored.day])
    return bool(lacking) or has_moved


def _is_newer(found: Result, stored: Result) -> bool:
    """Tell that a frame was measured again after the store's backup, as for a late `.meta` file."""
    return any(stored.values.get(name) != value for name, value in found.values.items())


def _stored_frame(row: Mapping[str, Any], plan: CameraPlan, ledger: Ledger) -> StoredFrame:
    """Turn a row of frames.csv back into a frame whose file is not known."""
    folder, name = os.path.split(cell_to_path(row["path"]))
    if Path(folder).is_relative_to(plan.root):
        folder = folder[len(plan.root) :].lstrip(os.sep)
    time, source = row["time_local"], row["time_source"] or ""
    # A size and time that no file has. The time tells two resets of the clock apart.
    modified_ns = int(time.replace(tzinfo=UTC).timestamp()) * 10**9 + 1 if time else -2
    frame = StoredFrame(os.fsencode(folder), File(os.fsencode(name), -1, modified_ns), time=time)
    frame.time_source = source.removesuffix(CORRECTED)
    if time and source.endswith(CORRECTED):
        clocks = plan.events.of(plan.name, CLOCK)
        frame.time = next(
            (time - e.shift for e in clocks if e.start <= time - e.shift <= e.end), time
        )
    elif source == MTIME and row.get("time_utc"):
        frame.time = row["time_utc"].replace(tzinfo=UTC)
    frame.day, frame.is_unreadable = plan.day_of(frame), row["reason"] == UNREADABLE
    if row["reason"] != MISSING:
        frame.results = dict(_results(row, plan, ledger))
    if frame.results:
        sizes = (size for since, size in ledger.notes.get("sizes", [])[::-1] if since <= frame.day)
        frame.look = Look.of_size(*next(sizes, (0, 0)))
    return frame


def _results(
    row: Mapping[str, Any], plan: CameraPlan, ledger: Ledger
) -> Iterator[tuple[str, Result]]:
    """Yield a row's results, under the keys that they had when the table was written."""
    keys, following = ledger.notes.get("keys", plan.keys), ledger.notes.get("following", [])
    stale, reason = (row.get(STALE) or "").split(), row["reason"]
    for step in plan.steps:
        name, own_reasons = step.stage.name, step.stage.reasons | {WRONG_SIZE, NO_REGION, INFRARED}
        verdict = reason if reason in own_reasons else None
        found = {
            region: {stored_as: row.get(column) for column, stored_as in part.columns.items()}
            for region, part in step.parts.items()
        }
        has_values = any(v is not None for values in found.values() for v in values.values())
        is_last = not any(row.get(c) is not None for c in _later_columns(plan, step))
        for region, values in found.items() if has_values or verdict else ():
            known = keys.get(name, {}).get(region) if name not in stale else None
            key = Keys(*known).at(row["time_local"]) if known else f"{STALE} {name} {region}"
            revision = _FOLLOWED if [name, region] in following else _RECOVERED
            yield key, Result(name, revision, verdict if is_last else None, values)
        if verdict and is_last:
            return


def _later_columns(plan: CameraPlan, step: Step) -> Iterator[str]:
    return (c for later in plan.steps[plan.steps.index(step) + 1 :] for c in later.stage.columns)
