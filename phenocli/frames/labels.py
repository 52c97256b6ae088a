"""`LABELLED`: class folders, a `path,label` table, or frames with field notes."""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from phenocli.errors import InputError, UsageError, logger_of, setting
from phenocli.frames.cameras import commonest_spellings
from phenocli.frames.finding import is_junk_folder
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, identify_frames, list_frames, load_frames
from phenocli.frames.manifest import (
    ROOT,
    TABLE,
    frames_of,
    listed_at,
    optional,
    rejected_only_for,
    unscreened_infrared,
)
from phenocli.tables.cells import cell_to_path, match_names, name_key, readable
from phenocli.tables.reader import Source, name_of, read_table

log = logger_of(__name__)


@dataclass(frozen=True, order=True)
class Period:
    start: datetime
    end: datetime  # included
    label: str
    listed_at: str


def read_periods(source: Source, region: str = "") -> dict[str, list[Period]]:
    """Return each camera's periods in time order, under its `name_key` or under ''.

    With a `region`, the periods whose `roi` names another one are left out.
    """
    table = read_table(source, ["start", "end", "label"])
    if not len(table):
        raise InputError(f"{table.name} has no periods.")
    if region:
        names = table.names("roi")
        table = table.filter(
            names.is_null() | names.is_in([*match_names(names.drop_nulls(), [region])])
        )
    starts, ends = table.times("start", "end")
    by_camera: dict[str, list[Period]] = {}
    rows = zip(starts, ends, table.names("label"), table.names("camera"), strict=True)
    for row, (start, end, label, camera) in enumerate(rows):
        if not (start and end and label):
            raise table.error(row, "a period needs a start, an end and a label.")
        if end.time() == time():
            end = datetime.combine(end, time.max)
        if end < start:
            raise table.error(row, f"the period ends on {end.date()}, before it starts.")
        period = Period(start, end, label, table.place(row))
        by_camera.setdefault(name_key(camera or ""), []).append(period)
    return by_camera


def label_by_periods(
    frames: Sequence[Frame], source: Source, otherwise: str | None, region: str = ""
) -> list[str]:
    """Return each frame's label, which is empty where the notes say nothing about it."""
    if not (noted := read_periods(source, region)):
        log.warning(
            "%s has no period for the region %s, which is left out.", name_of(source), region
        )
        return [""] * len(frames)
    cameras = sorted({frame.camera for frame in frames})
    listing = ", ".join(cameras[:8])
    if "" in noted and len(cameras) > 1:
        raise InputError(
            f"{noted[''][0].listed_at}: the frames come from several cameras ({listing}). "
            "Say in a camera column which one the period is for, "
            f"or give {setting('camera')} if they are one."
        )
    periods = {
        camera: _in_order(noted.get("", []) + noted.get(name_key(camera), [])) for camera in cameras
    }
    if not any(periods.values()):
        raise InputError(f"{name_of(source)} names none of the frames' cameras ({listing}).")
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


@dataclass(frozen=True)
class Labelled:
    frames: list[Frame]
    targets: NDArray[np.intp]  # each frame's index into `classes`
    classes: tuple[str, ...]
    otherwise: str | None = None
    regions: Sequence[str] = ()  # of each row, where a frame is listed once for each named region

    def region_of(self, row: int) -> str:
        return self.regions[row] if self.regions else ""

    @property
    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.targets, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def subset(self, indices: NDArray[np.intp]) -> Self:
        regions = [self.regions[i] for i in indices if self.regions]
        frames = [self.frames[i] for i in indices]
        return replace(self, frames=frames, targets=self.targets[indices], regions=regions)

    def only(self, measured: Iterable[Frame]) -> Self:
        """Drop the frames that could not be measured. No class may be lost that way."""
        paths = {frame.path for frame in measured}
        return self.only_rows([row for row, one in enumerate(self.frames) if one.path in paths])

    def only_rows(self, measured: ArrayLike) -> Self:
        rest = self.subset(np.asarray(measured, np.intp))
        for name, count in rest.counts.items():
            if not count:
                raise InputError(f"No frame of the class {name!r} could be measured.")
        if lost := len(self.frames) - len(rest.frames):
            log.info("%d frame(s) could not be measured, and are left out.", lost)
        return rest


def label_column(region: str) -> str:
    return f"phenocli:label:{region}"


def load_labelled(
    inputs: Inputs,
    periods: Source | None = None,
    otherwise: str | None = None,
    *,
    rejudged: Collection[str] = (),
    regions: Sequence[str] = ("",),
) -> Labelled:
    """Return the kept frames that have a label, and those rejected for a reason in `rejudged`.

    A frame is listed for each of `regions`. A label in `label_column` holds for that one alone.
    """
    by_periods = periods is not None
    if otherwise is not None and not (by_periods and otherwise.strip()):
        raise UsageError(
            f"{setting('otherwise')} names the class of frames outside {setting('periods')}. "
            "Give both."
        )
    manifest = load_frames(inputs, need="local") if by_periods else _list_labelled(inputs)
    usable = manifest.filter(rejected_only_for(rejudged) & ~unscreened_infrared(manifest))
    frames = frames_of(usable)
    if not frames:
        raise InputError(f"All {manifest.height} frames are rejected, so none can be used.")
    by_region = [
        label_by_periods(frames, periods, otherwise and otherwise.strip(), region)
        if periods is not None
        else usable.select(pl.coalesce(optional(usable, label_column(region)), "label")).to_series()
        for region in regions
    ]
    labels = [readable(label or "") for own in zip(*by_region, strict=True) for label in own]
    spelling = commonest_spellings(Counter(filter(None, labels)))
    classes = tuple(sorted(set(spelling.values())))
    if len(classes) < 2:
        hint = f" {setting('otherwise')} names the class outside the periods."
        hint = hint if by_periods and not otherwise else ""
        found = f"only {classes[0]!r}" if classes else "no label"
        raise InputError(f"Training needs two classes or more, and the frames have {found}.{hint}")
    index = {label: classes.index(name) for label, name in spelling.items()}
    chosen = [(*divmod(n, len(regions)), index[label]) for n, label in enumerate(labels) if label]
    for row, _, _ in chosen:
        if (place := listed_at(usable, row)) and not os.path.lexists(frames[row].path):
            raise InputError(f"{place}: {frames[row].path} does not exist. Fix or remove it.")
    labelled = Labelled(
        [frames[row] for row, _, _ in chosen],
        np.array([target for _, _, target in chosen]),
        classes,
        spelling.get((otherwise or "").strip()),
        [regions[place] for _, place, _ in chosen] if any(regions) else (),
    )
    log.info(
        "Labelled frames: %s. Left out: %d rejected, %d without a label.",
        ", ".join(f"{count} {name}" for name, count in labelled.counts.items()),
        manifest.height - len(frames),
        len(labels) - len(chosen),
    )
    return labelled


def _list_labelled(inputs: Inputs) -> pl.DataFrame:
    """List the frames with a `label`: a table's, or the name of the top sub-folder."""
    manifest = list_frames(inputs)
    below_root = pl.col("path").str.strip_prefix(pl.col(ROOT)).str.strip_chars_start(os.sep)
    top_folder = below_root.str.splitn(os.sep, 2).struct[0]
    in_class_folder = pl.col(TABLE).is_null() & below_root.str.contains(os.sep, literal=True)
    label = pl.when(in_class_folder).then(top_folder).otherwise(optional(manifest, "label"))
    manifest = manifest.with_columns(label=label.str.strip_chars())
    columns = manifest.select("label", pl.selectors.starts_with(label_column("")))
    labels = {cell_to_path(label) for own in columns for label in own.drop_nulls().unique()}
    if not labels:
        raise InputError(
            f"{name_of(inputs.sources[0])} has no labels. Give a folder with a sub-folder for "
            "each class, a table with the columns path and label, "
            f"or frames with {setting('periods')}."
        )
    excluded = {os.path.abspath(path) for path in inputs.exclude}
    for folder in (child for path in inputs.paths if path.is_dir() for child in path.iterdir()):
        is_class = folder.is_dir() and not is_junk_folder(folder.name)
        if is_class and folder.name not in labels and os.path.abspath(folder) not in excluded:
            raise InputError(f"The class folder {folder} has no frames. Fill it or remove it.")
    return identify_frames(manifest, inputs, need="optional", classes=labels)
