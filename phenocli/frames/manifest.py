"""The manifest: one row per frame, read from and written to CSV."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from operator import itemgetter
from pathlib import Path

from phenocli.frames import columns as known
from phenocli.frames.dating import MANIFEST, MTIME, TIME_FORMAT
from phenocli.frames.finding import has_image_suffix
from phenocli.frames.frame import Frame
from phenocli.tables.cells import name_key
from phenocli.tables.reader import STANDARD_INPUT, Table, read_table
from phenocli.tables.times import format_time, read_times
from phenocli.tables.writer import write_table


@dataclass
class Manifest:
    frames: list[Frame] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # files that are not frames, by kind

    def add_columns(self, columns: Iterable[str]) -> None:
        """Append those of `columns` that are not there yet."""
        self.columns = list(dict.fromkeys([*self.columns, *columns]))

    def reset_columns(self, columns: Sequence[str], is_outdated: Callable[[str], bool]) -> None:
        """Empty a stage's `columns`, and drop those that an earlier run of it wrote besides."""
        stale = [name for name in self.columns if name in columns or is_outdated(name)]
        for frame in self.frames:
            for name in stale:
                frame.cells.pop(name, None)
        place = self.columns.index(stale[0]) if stale else len(self.columns)
        self.columns = [name for name in self.columns if name not in stale]
        self.columns[place:place] = columns

    def sort(self) -> None:
        self.frames.sort(key=frame_order)

    def write(self, target: Path | None, *, kept_only: bool = False) -> None:
        frames = [frame for frame in self.frames if frame.keep or not kept_only]
        columns = [name for name in self.columns if name != known.LATER_REASONS]
        if any(len(frame.reasons) > 1 for frame in frames):
            columns.append(known.LATER_REASONS)
        write_table(columns, rows_of(frames, columns), target)


def frame_order(frame: Frame) -> tuple[str, str, str]:
    """Order by camera, time and path. Undated frames come last."""
    time = frame.cells.get("time_utc") or frame.cells.get("time_local") or "~"
    return frame.camera, time, frame.path


def rows_of(frames: Iterable[Frame], columns: Sequence[str]) -> Iterator[list[str]]:
    blanks = [""] * len(columns)
    return (list(map(_cells(frame).get, columns, blanks)) for frame in frames)


def _cells(frame: Frame) -> dict[str, str]:
    return frame.cells | {
        "path": frame.path,
        "camera": frame.camera,
        "time_source": frame.time_source,
        "keep": "false" if frame.reasons else "true",
        "reason": frame.reason,
        known.LATER_REASONS: " ".join(frame.reasons[1:]),
    }


def read_manifest(source: Path) -> Manifest:
    return manifest_of(read_table(source, ["path"]), source)


def manifest_of(table: Table, source: Path) -> Manifest:
    """Take over a table with a `path` column, undoing what a spreadsheet did to it."""
    table.restore_decimal_points(known.NUMBERS, known.NAMES)
    if any(name[0] == "P" and name_key(name) == "predicted" for name in table.columns):
        table.columns = [re.sub("^P_", "p_", name) for name in table.columns]  # recased with it
    table.columns = [
        name_key(name) if name_key(name) in known.KNOWN else name for name in table.columns
    ]
    if "reason" in table.columns and "keep" not in table.columns:
        # Without `keep` beside it this column is the user's own, and must not be overwritten.
        table.columns[table.columns.index("reason")] = "user_reason"
    times = _restore_times(table)
    folder = os.getcwd() if source == STANDARD_INPUT else os.path.abspath(source.parent)
    paths = [_absolute(table, row, cell, folder) for row, cell in enumerate(table.cells("path"))]
    table.words("label")
    root = _common_folder(paths)
    frames = []
    for row, (path, keep, time) in enumerate(
        zip(paths, table.booleans("keep"), times, strict=True)
    ):
        cells = dict(zip(table.columns, table.rows[row], strict=True))
        frame = Frame(path, root, cells, table.place(row), cells.pop("camera", "").strip(), time)
        source_of_time = cells.pop("time_source", "").strip().lower()
        frame.time_source = (source_of_time or MANIFEST) if time else ""
        reason, later = cells.pop("reason", "").strip(), cells.pop(known.LATER_REASONS, "")
        if keep is False:
            frame.reasons = (reason, *later.split())
        frames.append(frame)
    return Manifest(frames, table.columns)


def _restore_times(table: Table) -> list[datetime | None]:
    """Spell all time columns our way, and return each row's time."""
    names = [name for name in known.TIMES if name in table.columns]
    parsed = dict(zip(names, read_times(table, names), strict=True))
    for name, times in parsed.items():
        index = table.columns.index(name)
        cells = set(map(itemgetter(index), table.rows)) - {""}
        if all(len(cell) == 19 and cell[4::3] == "-- ::" for cell in cells):
            continue
        for row, time in zip(table.rows, times, strict=True):
            row[index] = format_time(time) if time else ""
    undated = [None] * len(table.rows)
    clocks = parsed.get("time_local", undated), parsed.get("time_utc", undated)
    return list(map(_row_time, *clocks, table.cells("time_source"), table.cells("light")))


def _row_time(
    local: datetime | None, utc: datetime | None, source: str, light: str
) -> datetime | None:
    """Return the wall clock, with its offset if the source fixed the instant and not --tz."""
    if not (local and utc):
        return local or (utc and utc.replace(tzinfo=utc.tzinfo or UTC))
    offset = local.replace(tzinfo=None) - utc.replace(tzinfo=None)
    is_instant = source == MTIME or (source == TIME_FORMAT and not light)
    if is_instant and abs(offset) < timedelta(days=1):
        return local.replace(tzinfo=timezone(offset))
    return local


def _absolute(table: Table, row: int, cell: str, folder: str) -> str:
    if not cell or "\0" in cell:
        raise table.error(row, "there is no path. Fill it in, or delete the row.")
    path = os.path.normpath(os.path.join(folder, cell))
    if not has_image_suffix(cell) and not os.path.lexists(path):
        raise table.error(row, f"{cell[:80]!r} is not a picture's path. Fix or delete the row.")
    if (not cell.isascii() or "\\" in cell) and not os.path.lexists(path):
        table.check_decoded(row, "path", cell)
        return os.path.normpath(os.path.join(folder, cell.replace("\\", "/")))  # from Windows
    return path


def _common_folder(paths: Sequence[str]) -> str:
    try:
        return os.path.commonpath({os.path.dirname(path) for path in paths})
    except ValueError:  # no rows, or several drives
        return ""
