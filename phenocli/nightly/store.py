"""One camera's SQLite store: each frame's results, and each day's finished rows."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from phenocli.errors import InputError

FILE_NAME = "store.sqlite"
FORMAT_VERSION = 1
UNDATED = "~"  # the day of frames without a time, which sorts last

# Folders are relative to the camera's, so that it can move. One that the camera has left behind is
# absolute. Paths may hold any bytes.
_SCHEMA = f"""
BEGIN;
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
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Retry(IntEnum):
    NO = 0
    WHEN_LISTED = 1  # it lacks results, and its file is away
    EVERY_RUN = 2  # its file is there, and the system would not let it be read
    WHEN_GONE = 3  # another file may be a copy of it


class File(NamedTuple):
    name: bytes
    size: int
    mtime_ns: int


@dataclass(slots=True)
class StoredFrame:
    id: int | None
    folder: bytes
    file: File
    day: str
    time: datetime | None
    time_source: str
    retry: int = Retry.NO
    results: dict[str, Any] = field(default_factory=dict)  # by stage; see results.py

    def path_under(self, root: str) -> str:
        return os.path.join(root, os.fsdecode(self.folder), os.fsdecode(self.file.name))

    def is_at_hand(self, root: str) -> bool:
        """Tell that its path, under `root`, still holds the very file that was listed."""
        if os.path.isabs(self.folder):
            return False
        try:
            status = os.stat(self.path_under(root))
        except OSError:
            return False
        return (status.st_size, status.st_mtime_ns) == self.file[1:]


class Store:
    """Nothing is kept until `commit`, so a killed run leaves the state of its last one."""

    def __init__(self, path: Path | None) -> None:
        """Open or create the file. Without one, the store is in memory."""
        self._database = sqlite3.connect(path or ":memory:")
        self.execute = self._database.execute
        self.commit = self._database.commit
        self.close = self._database.close
        try:
            (version,) = self.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer phenocli. Upgrade this one.")
            if not version:
                self._database.executescript(_SCHEMA)
        except BaseException:
            self.close()
            raise

    def fact(self, name: str, default: Any = None) -> Any:
        row = self.execute("SELECT json FROM fact WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def set_fact(self, name: str, value: Any) -> bool:
        """Tell whether that changed it. An unchanged store is not written to."""
        changed: bool = self.fact(name) != json.loads(text := json.dumps(value))
        if changed:
            self.execute("REPLACE INTO fact VALUES (?, ?)", (name, text))
        return changed

    def frames(self, condition: str, *values: object) -> list[StoredFrame]:
        rows = self.execute(f"SELECT * FROM frame WHERE {condition}", values)
        return [
            StoredFrame(
                number,
                folder,
                File(name, size, mtime_ns),
                day,
                time and datetime.fromisoformat(time),
                source,
                retry,
                json.loads(results),
            )
            for number, folder, name, size, mtime_ns, day, time, source, retry, results in rows
        ]

    def save(self, frame: StoredFrame) -> None:
        time = frame.time and frame.time.isoformat()
        results = json.dumps(frame.results, separators=(",", ":"))
        values = frame.folder, *frame.file, frame.day, time, frame.time_source, frame.retry, results
        self.execute(
            "REPLACE INTO frame VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (frame.id, *values)
        )

    def mark_due(self, days: Iterable[str]) -> None:
        self._database.executemany("REPLACE INTO due VALUES (?)", ((day,) for day in days))

    def due_days(self) -> list[str]:
        return [day for (day,) in self.execute("SELECT day FROM due ORDER BY day")]

    def csv_rows(self) -> Iterator[bytes]:
        return (rows for (rows,) in self.execute("SELECT rows FROM csv ORDER BY day"))
