"""One camera's SQLite store: each frame's results, and what is derived from them by day.

The `frame` and `picture` tables are the record, since a frame's file may be gone. All else can be
worked out again from them. A frame that has been measured leaves the store in two ways only:
`merge` hands its results to another row of the same picture, and `forget` is the user's order.
"""

import io
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from phenocli.errors import InputError
from phenocli.frames.frame import Value
from phenocli.nightly.health.days import Day, Look
from phenocli.tables.schema import FRAMES

FILE_NAME = "store.sqlite"
FORMAT_VERSION = 2
FILM_FRAMES = "film-frames"  # the folder beside the store that films are extracted to
UNDATED = "~"  # the day of frames without a time, which sorts last
_PAGE_FRAMES = 5000

# Folders are relative to the camera's, so that it can move. One that the camera has left behind is
# absolute, and so is that of a film's frames. Paths may hold any bytes.
_FORMAT_1 = """
CREATE TABLE fact (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE folder (path BLOB PRIMARY KEY, listing BLOB, clock TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE frame (
    id INTEGER PRIMARY KEY AUTOINCREMENT, folder BLOB NOT NULL, name BLOB NOT NULL,
    size INTEGER NOT NULL, mtime_ns INTEGER NOT NULL, day TEXT NOT NULL, time TEXT,
    time_source TEXT NOT NULL, retry INTEGER NOT NULL, results TEXT NOT NULL
);
CREATE INDEX frame_by_file ON frame (folder, name, size, mtime_ns);
CREATE INDEX frame_by_day ON frame (day, name);
CREATE INDEX frame_to_retry ON frame (retry, folder) WHERE retry;
CREATE TABLE due (day TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE summary (day TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE csv (day TEXT PRIMARY KEY, rows BLOB NOT NULL);
CREATE TABLE picture (
    role TEXT, day TEXT, frame INTEGER NOT NULL, jpeg BLOB, PRIMARY KEY (role, day)
);
CREATE TABLE comparison (
    earlier TEXT, later TEXT, json TEXT NOT NULL, PRIMARY KEY (earlier, later)
) WITHOUT ROWID
"""
_FORMAT_2 = """
CREATE TABLE column_list (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE cache (key TEXT PRIMARY KEY, value BLOB NOT NULL);
DROP TABLE comparison;
CREATE INDEX picture_by_frame ON picture (frame);
DELETE FROM summary;
DELETE FROM fact WHERE name IN ('settings', 'published', 'forecast', 'section')
"""
FORMAT_1_COLUMNS = "columns"  # a fact: the columns of each key that format 1 has used


class Retry(IntEnum):
    """When a frame's day must be looked at again, although no new file has come."""

    NO = 0
    WHEN_LISTED = 1  # it lacks results, and its file is away
    EVERY_RUN = 2  # its file is there, and the system would not let it be read
    WHEN_GONE = 3  # another file may be a copy of it


class File(NamedTuple):
    name: bytes
    size: int
    mtime_ns: int


class Result(NamedTuple):
    """What one stage gave for one region of a frame."""

    stage: str
    revision: str  # how it was computed; see `stages`
    reason: str | None
    values: Mapping[str, Value]


@dataclass(slots=True)
class StoredFrame:
    folder: bytes
    file: File
    day: str = UNDATED  # on the site's clock
    time: datetime | None = None  # as stamped
    time_source: str = ""
    retry: int = Retry.NO
    id: int | None = None
    why_undated: str = ""
    look: Look | None = None  # once it has been decoded
    is_unreadable: bool = False
    is_stub: bool = False  # its file has been replaced by a pointer, or a damaged or smaller copy
    results: dict[str, Result] = field(default_factory=dict)  # by the key of their settings

    def path_under(self, root: str) -> str:
        return os.path.join(root, os.fsdecode(self.folder), os.fsdecode(self.file.name))

    @property
    def is_of_film(self) -> bool:
        home = os.path.basename(os.path.dirname(self.folder))
        return os.path.isabs(self.folder) and home == FILM_FRAMES.encode()

    def is_at_hand(self, root: str) -> bool:
        """Tell that its picture can be read from its path under `root`."""
        return not self.is_stub and self.is_listed(root)

    def is_listed(self, root: str) -> bool:
        """Tell that its path, under `root`, still holds the very file that was listed."""
        if os.path.isabs(self.folder) and not self.is_of_film:
            return False
        try:
            status = os.stat(self.path_under(root))
        except OSError:  # a dangling link is listed as empty
            return self.file[1:] == (0, 0) and os.path.islink(self.path_under(root))
        return (status.st_size, status.st_mtime_ns) == self.file[1:]


class Store:
    """Nothing is kept until `commit`, so a killed run leaves the state of its last one."""

    def __init__(self, path: Path | None, *, is_trial: bool = False) -> None:
        """Open or create the file, or a store in memory if there is no `path`.

        An older format is migrated, as part of the first commit. A trial never touches the file,
        and must not commit.
        """
        self._database = sqlite3.connect(path or ":memory:")
        self._execute = self._database.execute
        self.commit = self._database.commit
        self.close = self._database.close
        self.key_aliases: dict[str, str] = {}  # the present keys of those from format 1
        self._column_lists: list[tuple[str, ...]] = []
        try:
            self._execute(f"PRAGMA cache_spill = {not is_trial}")
            (version,) = self._execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer phenocli. Upgrade this one.")
            if version < FORMAT_VERSION:
                self._migrate(version)
            rows = self._execute("SELECT json FROM column_list ORDER BY id")
            self._column_lists = [tuple(json.loads(text)) for (text,) in rows]
        except BaseException:
            self.close()
            raise

    def _migrate(self, version: int) -> None:
        self._execute("PRAGMA page_size = 16384")  # of a new file; each night reads all its rows
        self._execute("BEGIN")
        for script in (_FORMAT_1, _FORMAT_2)[version:]:
            for statement in script.split(";"):
                self._execute(statement)
        columns, last = self.fact(FORMAT_1_COLUMNS), 0
        query = "SELECT id, results FROM frame WHERE id > ? ORDER BY id LIMIT ?"
        while rows := self._execute(query, (last, _PAGE_FRAMES)).fetchall():
            for last, text in rows:
                record = self._encode(_frame_of_format_1(json.loads(text), columns))
                self._execute("UPDATE frame SET results = ? WHERE id = ?", (record, last))
        self._execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    # Facts and cached work

    def fact(self, name: str, default: Any = None) -> Any:
        row = self._execute("SELECT json FROM fact WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def set_fact(self, name: str, value: Any) -> bool:
        """Store any JSON value, and tell whether it is new. An unchanged store is not written."""
        changed: bool = self.fact(name) != json.loads(text := json.dumps(value))
        if changed:
            self._execute("REPLACE INTO fact VALUES (?, ?)", (name, text))
        return changed

    def cached(self, key: str) -> bytes | None:
        row = self._execute("SELECT value FROM cache WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def cache(self, key: str, value: bytes | None) -> None:
        """Keep something that can be worked out again, or with None drop it."""
        self._execute("DELETE FROM cache WHERE key = ?", (key,))
        if value is not None:
            self._execute("INSERT INTO cache VALUES (?, ?)", (key, value))

    def cached_table(self, key: str) -> pl.DataFrame | None:
        return pl.read_ipc(data) if (data := self.cached(key)) else None

    def cache_table(self, key: str, table: pl.DataFrame) -> None:
        table.write_ipc(data := io.BytesIO(), compression="lz4")
        self.cache(key, data.getvalue())

    # Folders

    def folders(self) -> dict[bytes, tuple[bytes | None, str]]:
        """Return for each folder the digests of its last listing and of its clock settings."""
        return {row[0]: row[1:] for row in self._execute("SELECT * FROM folder")}

    def set_folder(self, folder: bytes, listing: bytes | None, clock: str) -> None:
        self._execute("REPLACE INTO folder VALUES (?, ?, ?)", (folder, listing, clock))

    def leave_root(self, root: str) -> None:
        """Tie the stored frames to `root`, which is no longer the camera's folder."""
        for (folder,) in self._execute("SELECT DISTINCT folder FROM frame").fetchall():
            place = os.path.join(os.fsencode(root), folder)
            self._execute("UPDATE frame SET folder = ? WHERE folder = ?", (place, folder))
        self.list_again()

    def list_again(self) -> None:
        """Have the next scan compare every folder with the store, changed or not."""
        self._execute("UPDATE folder SET listing = NULL")

    def files_in(self, folder: bytes) -> Iterable[tuple[bytes, int, int]]:
        return self._execute("SELECT name, size, mtime_ns FROM frame WHERE folder = ?", (folder,))

    # Frames

    def frames_of_day(self, day: str) -> list[StoredFrame]:
        return self._frames("day = ?", day)

    def frames_at(self, folder: bytes, name: bytes) -> list[StoredFrame]:
        """Return every frame that has had this path."""
        return self._frames("folder = ? AND name = ?", folder, name)

    def frames_named(self, day: str, name: bytes) -> list[StoredFrame]:
        return self._frames("day = ? AND name = ?", day, name)

    def frames_with(self, ids: Iterable[int]) -> Iterator[StoredFrame]:
        return (frame for number in ids for frame in self._frames("id = ?", number))

    def lost_ids(self, ids: Iterable[int]) -> list[int]:
        """Return those that no frame has any more."""
        query = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM frame)"
        return [number for (number,) in self._execute(query, (json.dumps(list(ids)),))]

    def ids_by_name_and_size(self) -> dict[tuple[bytes, int], list[int]]:
        ids: dict[tuple[bytes, int], list[int]] = {}
        for name, size, number in self._execute("SELECT name, size, id FROM frame"):
            ids.setdefault((name, size), []).append(number)
        return ids

    def days_of_stem(self, folder: bytes, stem: bytes) -> list[str]:
        """Return the days of a folder's frames whose names are `stem` and any extension."""
        query = "SELECT day FROM frame WHERE folder = ? AND name > ? AND name < ?"
        return [day for (day,) in self._execute(query, (folder, stem + b".", stem + b"/"))]

    def frames_in(self, folder: bytes) -> Iterator[list[StoredFrame]]:
        """Yield a folder's frames, some thousand at a time."""
        last: int | None = 0
        query = "folder = ? AND id > ? ORDER BY id LIMIT ?"
        while page := self._frames(query, folder, last, _PAGE_FRAMES):
            last = page[-1].id
            yield page

    def waiting(self, retry: Retry, folder: bytes | None = None) -> list[tuple[str, File]]:
        """Return the day and file of each frame that has `retry`, in one folder or in all."""
        query = "SELECT day, name, size, mtime_ns FROM frame WHERE retry AND retry = ?"
        if folder is None:
            rows = self._execute(query, (retry,))
        else:
            rows = self._execute(f"{query} AND folder = ?", (retry, folder))
        return [(day, File(*file)) for day, *file in rows]

    def count_frames(self, day: str) -> int:
        return int(self._execute("SELECT count(*) FROM frame WHERE day = ?", (day,)).fetchone()[0])

    def save(self, frame: StoredFrame) -> None:
        time = frame.time and frame.time.isoformat()
        values = frame.id, frame.folder, *frame.file, frame.day, time, frame.time_source
        frame.id = self._execute(
            "REPLACE INTO frame VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*values, frame.retry, self._encode(frame)),
        ).lastrowid

    def discard(self, frame: StoredFrame) -> None:
        """Remove a frame that has never been measured."""
        if frame.look:
            raise AssertionError(f"the results of {frame.file.name!r} would be lost")
        self.forget(frame)

    def merge(self, frame: StoredFrame, heir: StoredFrame) -> None:
        """Remove `frame`, and give `heir` its thumbnails, and the results that it lacks."""
        own_stages = {result.stage for result in heir.results.values()}
        lacking = {key: one for key, one in frame.results.items() if one.stage not in own_stages}
        heir.results = lacking | heir.results
        if not heir.look:
            heir.look, heir.is_stub = frame.look, heir.is_stub or frame.is_stub
        heir.is_unreadable = not heir.look and (heir.is_unreadable or frame.is_unreadable)
        self.save(heir)
        self._execute("UPDATE picture SET frame = ? WHERE frame = ?", (heir.id, frame.id))
        self.forget(frame)

    def forget(self, frame: StoredFrame) -> None:
        self._execute("DELETE FROM frame WHERE id = ?", (frame.id,))
        self.mark_due([frame.day])

    def _frames(self, condition: str, *values: object) -> list[StoredFrame]:
        rows = self._execute(f"SELECT * FROM frame WHERE {condition}", values)
        frames = []
        for number, folder, name, size, mtime_ns, day, time, source, retry, record in rows:
            file, time = File(name, size, mtime_ns), time and datetime.fromisoformat(time)
            fields = self._decode(record)
            frames.append(StoredFrame(folder, file, day, time, source, retry, number, **fields))
        return frames

    def _encode(self, frame: StoredFrame) -> str:
        """Spell as JSON the fields that no query needs. One that is empty is left out."""
        results = {
            key: [*result[:3], self._column_list(tuple(result.values)), *result.values.values()]
            for key, result in frame.results.items()
        }
        record = {
            "why_undated": frame.why_undated,
            "look": frame.look,
            "is_unreadable": frame.is_unreadable,
            "is_stub": frame.is_stub,
            "results": results,
        }
        return json.dumps({name: one for name, one in record.items() if one}, separators=(",", ":"))

    def _decode(self, text: str) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(text)
        if "look" in fields:
            fields["look"] = Look(*fields["look"])
        results = {}
        for key, (stage, revision, reason, number, *values) in fields.get("results", {}).items():
            named = dict(zip(self._column_lists[number], values, strict=True))
            results[self.key_aliases.get(key, key)] = Result(stage, revision, reason, named)
        return fields | {"results": results}

    def _column_list(self, columns: tuple[str, ...]) -> int:
        """Return the number of a list of names, which would take more room than their values."""
        if columns not in self._column_lists:
            values = len(self._column_lists), json.dumps(columns)
            self._execute("INSERT INTO column_list VALUES (?, ?)", values)
            self._column_lists.append(columns)
        return self._column_lists.index(columns)

    # Days

    def days(self) -> list[str]:
        rows = self._execute(  # from day to day through the index; DISTINCT visits every frame
            "WITH RECURSIVE days (day) AS (SELECT min(day) FROM frame UNION ALL "
            "SELECT (SELECT min(day) FROM frame WHERE day > days.day) FROM days WHERE day NOTNULL) "
            "SELECT day FROM days WHERE day NOTNULL"
        )
        return [day for (day,) in rows]

    def mark_due(self, days: Iterable[str]) -> None:
        """Note that these days' rows must be worked out again."""
        self._database.executemany("REPLACE INTO due VALUES (?)", ((day,) for day in days))

    def due_days(self) -> list[str]:
        return [day for (day,) in self._execute("SELECT day FROM due ORDER BY day")]

    def finish_day(self, day: str, rows: bytes, health: Day | None) -> bool:
        """Store a due day's lines of frames.csv and its health. Tell whether the lines changed.

        Formatting every row each night would take longer than all the rest of the night's work.
        """
        earlier = self._execute("SELECT rows FROM csv WHERE day = ?", (day,)).fetchone()
        if changed := bool(earlier != (rows,)):
            self._execute("REPLACE INTO csv VALUES (?, ?)", (day, rows))
        self._execute("DELETE FROM summary WHERE day = ?", (day,))
        if health:
            self._execute("INSERT INTO summary VALUES (?, ?)", (day, json.dumps(health)))
        self._execute("DELETE FROM due WHERE day = ?", (day,))
        return changed

    def csv_rows(self) -> Iterator[bytes]:
        return (rows for (rows,) in self._execute("SELECT rows FROM csv ORDER BY day"))

    def health(self) -> dict[date, Day]:
        rows = self._execute("SELECT day, json FROM summary ORDER BY day")
        return {date.fromisoformat(day): Day(*json.loads(text)) for day, text in rows}

    # Thumbnails

    def take_pictures(
        self, day: str, roles: Sequence[str], frames: Sequence[StoredFrame]
    ) -> list[tuple[str, int, bytes | None]]:
        """Remove the thumbnails of a day or of its frames. Return their roles, frames and JPEGs."""
        where = (
            f"WHERE (role IN ({_marks(roles)}) AND day = ?) "
            "OR frame IN (SELECT value FROM json_each(?))"
        )
        values = *roles, day, json.dumps([frame.id for frame in frames])
        pictures = self._execute(
            f"SELECT role, frame, jpeg FROM picture {where}", values
        ).fetchall()
        self._execute(f"DELETE FROM picture {where}", values)
        return pictures

    def add_picture(self, role: str, frame: StoredFrame, jpeg: bytes | None) -> None:
        self._execute("REPLACE INTO picture VALUES (?, ?, ?, ?)", (role, frame.day, frame.id, jpeg))

    def keep_newest_pictures(self, role: str, count: int) -> None:
        newest = "SELECT day FROM picture WHERE role = ?1 ORDER BY day DESC LIMIT ?2"
        self._execute(
            f"DELETE FROM picture WHERE role = ?1 AND day NOT IN ({newest})", (role, count)
        )

    def pictured_frames(self, role: str) -> dict[date, int]:
        """Return for each day that has a thumbnail the id of its frame."""
        rows = self._execute("SELECT day, frame FROM picture WHERE role = ? ORDER BY day", (role,))
        return {date.fromisoformat(day): frame for day, frame in rows}

    def picture_sizes(self, role: str) -> dict[date, tuple[int, int]]:
        """Return for each day that has a thumbnail the width and height of its frame."""
        rows = self._execute(
            "SELECT picture.day, json_extract(results, '$.look[0]', '$.look[1]') FROM picture "
            "JOIN frame ON frame.id = picture.frame WHERE role = ? ORDER BY picture.day",
            (role,),
        )
        return {date.fromisoformat(day): tuple(json.loads(size)) for day, size in rows}

    def picture(self, role: str, day: date) -> bytes | None:
        query = "SELECT jpeg FROM picture WHERE role = ? AND day = ?"
        row = self._execute(query, (role, day.isoformat())).fetchone()
        return row[0] if row else None

    def newest_pictures(
        self, roles: Sequence[str], count: int, today: date
    ) -> list[tuple[StoredFrame, bytes | None]]:
        """Return the pictures of the latest days, with their frames. Future days come last."""
        rows = self._execute(
            f"SELECT frame, jpeg FROM picture WHERE role IN ({_marks(roles)}) "
            "ORDER BY day > ?, day DESC, role LIMIT ?",
            (*roles, today.isoformat(), count),
        ).fetchall()
        return [(frame, jpeg) for number, jpeg in rows for frame in self._frames("id = ?", number)]


def stored_origin(path: Path) -> tuple[str | None, list[StoredFrame]]:
    """Return a store's frames folder and latest files, in any format and without a change."""
    query = "SELECT folder, name, size, mtime_ns FROM frame ORDER BY id DESC LIMIT 20"
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=0)) as database:
        for (root,) in database.execute("SELECT json FROM fact WHERE name = 'root'"):
            latest = [StoredFrame(folder, File(*file)) for folder, *file in database.execute(query)]
            return json.loads(root), latest
    return None, []


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _frame_of_format_1(record: dict[str, Any], columns: Mapping[str, Sequence[str]]) -> StoredFrame:
    """Read a frame's results as format 1 has them: by stage, [key, reason, cells as text]."""
    frame = StoredFrame(b"", File(b"", 0, 0), why_undated=record.pop("undated", ""))
    look = record.pop("look", ())
    frame.look, frame.is_unreadable = Look(*look) if look else None, look is None
    for stage, (key, reason, text) in record.items():
        types = _python_types(tuple(columns[key]))
        cells = zip(types.items(), text.split("\x1f"), strict=True) if text else ()
        values = {
            name: None if not cell else cell == "true" if kind is bool else kind(cell)
            for (name, kind), cell in cells
        }
        frame.results[key] = Result(stage, "1", reason, values)
    return frame


@cache
def _python_types(columns: tuple[str, ...]) -> dict[str, Any]:
    return {name: dtype.to_python() for name, dtype in FRAMES.dtypes(columns).items()}
