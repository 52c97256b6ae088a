"""Field notes: labels by date range."""

import logging
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import pairwise
from pathlib import Path

from phenocli.errors import InputError
from phenocli.frames.frame import Frame
from phenocli.tables.cells import name_key
from phenocli.tables.reader import read_table
from phenocli.tables.times import read_times

log = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class Period:
    start: datetime
    end: datetime  # included
    label: str
    listed_at: str


def read_periods(path: Path) -> dict[str, list[Period]]:
    """Return each camera's periods in time order, under its `name_key` or under ''."""
    table = read_table(path, ["start", "end", "label"])
    starts, ends = read_times(table, ["start", "end"])
    by_camera: dict[str, list[Period]] = {}
    rows = zip(starts, ends, table.words("label"), table.words("camera"), strict=True)
    for row, (start, end, label, camera) in enumerate(rows):
        if not (start and end and label):
            raise table.error(row, "a period needs a start, an end and a label.")
        if end.time() == time():
            end = datetime.combine(end, time.max)
        start, end = start.replace(tzinfo=None), end.replace(tzinfo=None)
        if end < start:
            raise table.error(row, f"the period ends on {end.date()}, before it starts.")
        period = Period(start, end, label, table.place(row))
        by_camera.setdefault(name_key(camera), []).append(period)
    if not by_camera:
        raise InputError(f"{path} has no periods.")
    return by_camera


def label_by_periods(frames: Sequence[Frame], path: Path, otherwise: str | None) -> list[str]:
    """Return each frame's label, which is empty where the notes say nothing about it."""
    noted = read_periods(path)
    cameras = sorted({frame.camera for frame in frames})
    listing = ", ".join(cameras[:8])
    if "" in noted and len(cameras) > 1:
        raise InputError(
            f"{noted[''][0].listed_at}: the frames come from several cameras ({listing}). "
            "Say in a camera column which one the period is for, or give --camera if they are one."
        )
    periods = {
        camera: _in_order(noted.get("", []) + noted.get(name_key(camera), [])) for camera in cameras
    }
    if not any(periods.values()):
        raise InputError(f"{path} names none of the frames' cameras ({listing}).")
    for name in sorted(noted.keys() - {"", *map(name_key, cameras)}):
        log.warning("%s: no frame is from the camera %r.", noted[name][0].listed_at, name)
    years = {
        (camera, year)
        for camera, own in periods.items()
        for period in own
        for year in range(period.start.year, period.end.year + 1)
    }
    labels = []
    for frame in frames:
        label = ""
        if frame.time:
            taken, own = frame.time.replace(tzinfo=None), periods[frame.camera]
            index = bisect_right(own, taken, key=lambda period: period.start) - 1
            if index >= 0 and taken <= own[index].end:
                label = own[index].label
            elif otherwise and (frame.camera, taken.year) in years:
                label = otherwise
        labels.append(label)
    _check_every_label_is_used(periods, labels)
    return labels


def _in_order(periods: list[Period]) -> list[Period]:
    periods.sort()
    for earlier, later in pairwise(periods):
        if later.start <= earlier.end:
            raise InputError(
                f"{later.listed_at}: the period from {later.start.date()} overlaps the one to "
                f"{earlier.end.date()} ({earlier.listed_at}). A period includes its last day."
            )
    return periods


def _check_every_label_is_used(periods: dict[str, list[Period]], labels: list[str]) -> None:
    used = {name_key(label) for label in set(labels)}
    for own in periods.values():
        for period in own:
            if name_key(period.label) not in used:
                raise InputError(
                    f"{period.listed_at}: no kept frame is dated within a {period.label!r} period. "
                    "Check the dates, or remove the period."
                )
