"""Giving each frame its time, from its path, its EXIF block or its manifest."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import itemgetter
from typing import Literal, Self

from phenocli.errors import UsageError
from phenocli.frames import cluster
from phenocli.frames.exif import exif_time
from phenocli.frames.frame import Frame, FrameError
from phenocli.frames.names import PathStamp, TimeFormat, stamp_in_path
from phenocli.frames.parallel import parallel_map
from phenocli.tables.times import format_time

log = logging.getLogger(__name__)

TimeFrom = Literal["name", "exif", "mtime"]
# What a command asks of times: any that are known, local ones that it can trust, or instants.
TimeNeed = Literal["optional", "local", "instant"]
NAME, EXIF, TIME_FORMAT, MTIME, MANIFEST = "name", "exif", "time_format", "mtime", "manifest"


@dataclass(frozen=True)
class Clock:
    """Where times come from."""

    time_format: TimeFormat | None = None
    time_from: TimeFrom | None = None

    @classmethod
    def from_settings(cls, time_format: str | None, time_from: TimeFrom | None) -> Self:
        return cls(TimeFormat(time_format) if time_format else None, time_from)

    def stamp(self, path: str) -> tuple[PathStamp | None, str]:
        """Return the stamp in a path, and the `time_source` that it stands for."""
        if self.time_format and (stamp := self.time_format.stamp_in_path(path)):
            return stamp, TIME_FORMAT
        return stamp_in_path(path), NAME

    @property
    def is_default(self) -> bool:
        return self.time_format is None and self.time_from is None


def date_frames(
    frames: Sequence[Frame],
    stamps: Sequence[tuple[PathStamp | None, str]],
    clock: Clock,
    workers: int | None,
    need: TimeNeed,
) -> None:
    """Set `time` and `time_source` of `frames`, whose paths hold `stamps`.

    A time that a manifest gave stands, unless the clock options ask for a new reading. For an
    instant its source is read again all the same, since a table has lost the UTC offset. Names that
    EXIF contradicts are an error, unless times are optional: then their frames stay undated.
    """
    due = [
        (frame, stamp, source)
        for frame, (stamp, source) in zip(frames, stamps, strict=True)
        if not (clock.is_default and _time_stands(frame, need))
    ]
    if clock.time_from == MTIME:
        for frame, _, _ in due:
            with suppress(OSError):
                frame.time = datetime.fromtimestamp(int(os.stat(frame.path).st_mtime), UTC)
                frame.time_source = MTIME
        return

    to_open, named_folders = _plan_openings(due, clock, need)
    paths = [frame.path for frame in to_open] + [folder[0].path for folder in named_folders]
    taken = dict(zip(paths, _exif_times(paths, workers), strict=True))
    from_exif = {frame.path for frame in to_open}
    for frame, stamp, source in due:
        if frame.path in from_exif and taken[frame.path]:
            frame.time, frame.time_source = taken[frame.path], EXIF
        elif stamp and not (frame.path in from_exif and frame.time):
            frame.time, frame.time_source = stamp.time, source
    for folder in named_folders:
        _check_names(folder, taken[folder[0].path], need)


def _plan_openings(
    due: Sequence[tuple[Frame, PathStamp | None, str]], clock: Clock, need: TimeNeed
) -> tuple[list[Frame], list[list[Frame]]]:
    """Return the frames to date by EXIF, and by folder those whose names are yet to be checked."""
    to_open = []
    named: dict[str, list[Frame]] = {}
    for frame, stamp, _ in due:
        if not (frame.keep or need == "instant" or not clock.is_default):
            continue
        if not stamp or clock.time_from == EXIF or (clock.is_default and frame.time_source == EXIF):
            to_open.append(frame)
        elif clock.is_default and not frame.time_source:
            folder = named.setdefault(frame.path.rpartition(os.sep)[0], [])
            folder.append(frame)
            if stamp.time.hour == 12:  # the first is the one to open, and night frames never are
                folder[0], folder[-1] = frame, folder[0]
    return to_open, list(named.values())


def _time_stands(frame: Frame, need: TimeNeed) -> bool:
    if need == "instant":
        return frame.time is not None and frame.time_source not in (NAME, EXIF)
    return frame.time is not None


def _exif_times(paths: Sequence[str], workers: int | None) -> list[datetime | None]:
    batches = [paths[start : start + 64] for start in range(0, len(paths), 64)]
    if cluster.is_connected():
        return list(chain.from_iterable(cluster.cluster_map(_read_times, batches, itemgetter(0))))
    return list(chain.from_iterable(parallel_map(_read_times, batches, workers)))


def _read_times(paths: Sequence[str]) -> list[datetime | None]:
    return list(map(_exif_time, paths))


def _exif_time(path: str) -> datetime | None:
    try:
        return exif_time(path)
    except FrameError:
        return None


def _check_names(folder: list[Frame], taken: datetime | None, need: TimeNeed) -> None:
    """Compare one frame's name with its EXIF: names may hold the day that a card was copied."""
    named = folder[0].time
    if not named or not taken or not _is_plausible(taken):
        return
    if abs(named.replace(tzinfo=None) - taken.replace(tzinfo=None)) <= timedelta(days=1):
        return
    conflict = (
        f"{folder[0].path} is named {format_time(named)} but its EXIF says {format_time(taken)}. "
        "Say which is right with --time-from name or --time-from exif."
    )
    if need != "optional":
        raise UsageError(conflict)
    log.warning("%s That folder's frames are left undated.", conflict)
    for frame in folder:
        frame.time, frame.time_source = None, ""


def _is_plausible(time: datetime) -> bool:
    # A clock that lost its battery starts again in 1970, 1980, 1999 or 2000.
    today = datetime.now(UTC).toordinal()
    return time.year > 2000 and time.toordinal() <= today + 1


def warn_of_unset_clocks(frames: Sequence[Frame]) -> None:
    dated = [(frame.time, frame.path) for frame in frames if frame.time and not frame.listed_at]
    by_day = {time.toordinal(): (time, path) for time, path in dated}
    odd_days = sorted(day for day, (time, _) in by_day.items() if not _is_plausible(time))
    if odd_days:
        time, path = by_day[odd_days[0]]
        log.warning(
            "The camera's clock looks unset or in the future on %d day(s): %s is dated %s.",
            len(odd_days),
            path,
            format_time(time),
        )
