"""The events file: the operator's log of what happened to each camera. It is only ever read."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from phenocli.errors import suggest
from phenocli.frames.manifest import CORRECTED as CORRECTED
from phenocli.frames.manifest import judge, paths_of
from phenocli.tables.cells import name_key, readable
from phenocli.tables.reader import Source, read_table
from phenocli.tables.schema import TIME
from phenocli.tables.table import Table

KINDS = ("exclude", "snow", "replaced", "clock", "seen", "retired")
EXCLUDE, SNOW, REPLACED, CLOCK, SEEN, RETIRED = KINDS
HEADER = "camera,start,end,event,value,note"
EXCLUDED = "excluded"  # a frame's reason

_SHIFT = re.compile(
    r"'?([-+\u2212]?) *(?:(\d{1,5}) *d(?:ays?)?,? *)?(?:(\d{1,4}):([0-5]\d)(?::([0-5]\d))?)?",
    re.IGNORECASE | re.ASCII,
)
_UPLOAD_DELAY = timedelta(days=2)  # a file's time is on any zone's clock, and may be a night late
_MAX_EVENTS = 100_000


class Event(NamedTuple):
    camera: str  # empty for every camera
    start: datetime
    end: datetime  # included
    kind: str
    value: str = ""  # for `seen`, the finding
    shift: timedelta = timedelta()  # for `clock`, what to add
    note: str = ""


@dataclass(frozen=True)
class Events:
    """Events in their file's order. A `clock` event spans times as stamped, any other true ones."""

    all: Sequence[Event] = ()

    def __iter__(self) -> Iterator[Event]:
        return iter(self.all)

    def __len__(self) -> int:
        return len(self.all)

    def of(self, camera: str | None, kind: str | None = None) -> Self:
        """Return the events that hold for one camera, of one kind or of all."""
        names = "", name_key(camera or "")
        own = (one for one in self.all if name_key(one.camera) in names)
        return type(self)([one for one in own if kind in (None, one.kind)])

    def covers(self, kind: str, cameras: pl.Series, times: pl.Series) -> pl.Series:
        """Tell for each row whether an event of `kind` holds for its camera at its time.

        `times` may be dates, each of which stands for its noon. No event holds for a null.
        """
        if times.dtype == pl.Date:
            times = times.cast(TIME.dtype) + timedelta(hours=12)
        moments = times.cast(TIME.dtype).to_numpy()
        is_covered = np.zeros(len(moments), bool)
        for camera in cameras.unique() if self.all else ():
            spans = sorted((one.start, one.end) for one in self.of(camera, kind))
            if spans:
                starts, ends = np.array(spans, "datetime64[us]").T
                rows = cameras.eq_missing(camera).to_numpy()
                latest = np.searchsorted(starts, moments[rows], "right") - 1
                reach = np.maximum.accumulate(ends)[latest]
                is_covered[rows] = (latest >= 0) & (moments[rows] <= reach)
        return pl.Series(kind, is_covered)

    def confirms(self, cameras: pl.Series, times: pl.Series) -> pl.Series:
        """Tell the times that a `clock` event calls right, by adding nothing to them."""
        return Events([one for one in self.all if not one.shift]).covers(CLOCK, cameras, times)

    def clock_shift(self, stamped: datetime, modified_s: float | None) -> timedelta:
        """Return what to add to a frame's time. These must be the events of its camera.

        After two resets, two events span the same stamps. The one that leads to the file's
        modification time [s since 1970] is then taken, and if neither does, none is.
        """
        stamped = stamped.replace(tzinfo=None)
        shifts = {e.shift for e in self.all if e.kind == CLOCK and e.start <= stamped <= e.end}
        if len(shifts) > 1:
            modified = datetime.fromtimestamp(modified_s or 0, UTC).replace(tzinfo=None)
            nearest = min(shifts, key=lambda shift: abs(stamped + shift - modified))
            shifts = {nearest} if abs(stamped + nearest - modified) <= _UPLOAD_DELAY else set()
        return shifts.pop() if shifts else timedelta()


def read_events(source: Source | None) -> Events:
    """Read `camera,start,end,event,value,note`. None is no events."""
    if source is None:
        return Events()
    table = read_table(source, ["camera", "start", "end", "event"])
    if len(table) > _MAX_EVENTS:
        raise table.error(_MAX_EVENTS, f"there are over {_MAX_EVENTS:,} events. Is this the file?")
    starts, ends = table.times("start", "end")
    for column, times in ("start", starts), ("end", ends):
        is_odd = times.dt.year() < 1900
        table.refuse(is_odd, column, "has a year that is not plausible. Correct the date.")
    texts = table.names("camera"), table.names("event"), table.text("value"), table.text("note")
    rows = zip(starts, ends, *(cells.fill_null("") for cells in texts), strict=True)
    return Events([_event(table, row, *cells) for row, cells in enumerate(rows)])


def _event(
    table: Table, row: int, start: datetime | None, end: datetime | None, *texts: str
) -> Event:
    camera, typed, value, note = texts
    if (kind := name_key(typed)) not in KINDS:
        hint = suggest(typed, KINDS) or f" The events are {', '.join(KINDS)}."
        raise table.error(row, f"there is no event {typed[:40]!r}.{hint}")
    if not start and (kind == REPLACED or (kind in (EXCLUDE, SNOW) and not end)):
        raise table.error(row, f"{kind} needs the day on which it began, under start.")
    if end and end.time() == time():
        end = datetime.combine(end, time.max)
    if start and end and end < start:
        raise table.error(row, "the end is before the start. Correct one, or leave the end empty.")
    if kind == SEEN and not value:
        raise table.error(row, "seen needs a finding of health.csv as its value, such as silent.")
    shift = _parse_shift(value) if kind == CLOCK else timedelta()
    if shift is None:
        raise table.error(
            row,
            f"the clock's value {readable(value)[:40]!r} is not a time to add. Write it as +01:00 "
            "or +2053d 09:50, in a spreadsheet after an apostrophe.",
        )
    finding = name_key(value) if kind == SEEN else ""
    return Event(camera, start or datetime.min, end or datetime.max, kind, finding, shift, note)


def _parse_shift(text: str) -> timedelta | None:
    found = _SHIFT.fullmatch(text)
    if not found or not any(found.groups()[1:]):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups()[1:])
    shift = timedelta(days, hours=hours, minutes=minutes, seconds=seconds)
    return shift if found[1] in "+" else -shift


def spell_shift(shift: timedelta) -> str:
    """Spell a time to add as a `clock` event has it, to the minute."""
    days, minutes = divmod(round(abs(shift).total_seconds() / 60), 1440)
    whole_days = f"{days}d " if days else ""
    return f"{'-' if shift < timedelta() else '+'}{whole_days}{minutes // 60:02}:{minutes % 60:02}"


def event_line(
    camera: str, start: date | None, end: date | None, kind: str, value: str = ""
) -> str:
    """Spell the line that a user would add to the events file."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([camera, start, end, kind, value, ""])
    return line.getvalue()


def correct_clocks(manifest: pl.DataFrame, events: Events) -> pl.DataFrame:
    """Apply the `clock` events to the frames that they have not yet corrected."""
    is_due = events.covers(CLOCK, manifest["camera"], manifest["time_local"])
    is_due &= ~manifest["time_source"].str.ends_with(CORRECTED).fill_null(False)
    due = manifest.filter(is_due)
    clocks = {camera: events.of(camera, CLOCK) for camera in due["camera"].unique()}
    found = [
        clocks[camera].clock_shift(stamped, _modified_s(path) if len(clocks[camera]) > 1 else None)
        for camera, stamped, path in zip(
            due["camera"], due["time_local"], paths_of(due), strict=True
        )
    ]
    if not any(found):
        return manifest
    shifts = pl.repeat(timedelta(), len(manifest), eager=True).scatter(is_due.arg_true(), found)
    is_moved, source = shifts != timedelta(), pl.col("time_source")
    return manifest.with_columns(
        pl.col("^time_(local|utc)$") + shifts,
        time_source=pl.when(is_moved).then(source + CORRECTED).otherwise(source),
    )


def _modified_s(path: str) -> float | None:
    with suppress(OSError):
        return os.stat(path).st_mtime
    return None


def exclude_frames(manifest: pl.DataFrame, events: Events) -> pl.DataFrame:
    """Reject the frames that an `exclude` event covers, and take back those that none does now."""
    is_excluded = events.covers(EXCLUDE, manifest["camera"], manifest["time_local"])
    return judge(manifest, pl.when(is_excluded).then(pl.lit(EXCLUDED)), {EXCLUDED})
