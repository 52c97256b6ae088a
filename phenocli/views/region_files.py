"""Reading what `roi` names: a regions file, a mask, a ROI list, xROI's polygons or a box."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from functools import cache
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import polars as pl

from phenocli.errors import InputError, UsageError, setting
from phenocli.frames.dating import Clock
from phenocli.frames.exif import DAMAGE
from phenocli.frames.finding import has_image_suffix
from phenocli.frames.frame import FrameError
from phenocli.frames.pictures import MAX_PIXELS, Picture, Size
from phenocli.numeric import Floats
from phenocli.tables.cells import match_names, name_key, tidy_name
from phenocli.tables.files import digest, replacing
from phenocli.tables.reader import FilePath, read_bytes, read_lines, read_table
from phenocli.views.masks import read_mask
from phenocli.views.matching import Thumbnail
from phenocli.views.regions import BOX, Area, Reference, Region, union

_One = FilePath | tuple[int, int, int, int]  # a file, or a box
Roi = _One | Sequence[_One] | Mapping[str, _One] | None

FORMAT_VERSION = 1
MAX_REGIONS = 400  # their columns then fit a spreadsheet
_NAMED = re.compile(r"(\w[\w.-]*)=(.+)", re.DOTALL)
_FRACTION_BITS = 4  # of a corner's coordinates, as OpenCV takes them


class Outline(NamedTuple):
    """A region as a regions file has it."""

    name: str
    species: str
    polygons: Sequence[Floats]  # (x, y) px from the top left; one inside another is a hole


@dataclass(frozen=True)
class RegionsFile:
    """Named polygons, and the view that they were drawn on."""

    view: Reference
    outlines: Sequence[Outline]

    def to_record(self) -> dict[str, Any]:
        regions = [
            {"name": name, "species": species, "polygons": [p.round(1).tolist() for p in polygons]}
            for name, species, polygons in self.outlines
        ]
        return {"version": FORMAT_VERSION, "regions": regions, "view": self.view.to_record()}

    def write(self, path: Path) -> None:
        """Write automatic regions, a line for each, so that names are easy to edit."""
        record = self.to_record()
        regions = ",\n".join(json.dumps(one, ensure_ascii=False) for one in record["regions"])
        text = f'"version": {FORMAT_VERSION},\n"automatic": "{_digest(record)}",\n'
        text += f'"regions": [\n{regions}\n],\n'
        with replacing(path) as draft:
            draft.write_text(f'{{{text}"view": {json.dumps(record["view"])}}}\n', "utf-8")

    @staticmethod
    def is_automatic(path: Path) -> bool:
        """Tell a file that is still as `write` left it, so that nobody's work is in it."""
        try:
            record = json.loads(read_bytes(path))
            return bool(record["automatic"] == _digest(record))
        except (ValueError, KeyError, TypeError, RecursionError):
            return False

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            record = json.loads(read_bytes(path))
            if int(record["version"]) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer phenocli. Upgrade this one.")
            view = Reference.from_record(record["view"])
            outlines = list(map(_outline, record["regions"]))
            _check_size(view.size)
            if not 0 < len(outlines) <= MAX_REGIONS:
                raise ValueError(f"it must have 1 to {MAX_REGIONS} regions")
        except (KeyError, TypeError, AttributeError, RecursionError, FrameError, *DAMAGE) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{path} is not a sound regions file: {cause}. Write one with phenocli regions."
            ) from error
        return cls(view, outlines)

    def regions(self, path: Path) -> list[tuple[str, Region]]:
        return [
            (name, Region((_area(f"{path} ({name})", polygons, self.view.size),), kind, self.view))
            for name, kind, polygons in self.outlines
        ]


def name_regions(roi: Roi) -> dict[str, str]:
    """Return each `[NAME=]REGION` by its name. Where there are several, a file lends its own."""
    return _by_name((name or lent, text) for name, lent, text in _split(roi))


def load_regions(roi: Roi, roi_frame: FilePath | None = None) -> dict[str, Region]:
    """Return the regions by name. The only one is named '', unless `roi` gives it a name.

    `roi_frame` is the frame on which those were drawn that do not know their view.
    """
    view = None if roi_frame is None else _read_reference(Path(roi_frame))
    if view and not roi:
        raise UsageError(f"{setting('roi_frame')} needs {setting('roi')}.")
    found: list[tuple[str, Region]] = []
    given = _split(roi)
    for name, lent, text in given:
        if not text.lower().endswith(".json"):
            found.append((name or lent, _read_region(text, view)))
            continue
        own = _by_name(RegionsFile.read(Path(text)).regions(Path(text)))
        if name:  # it picks one of the file's regions, or else names them all together
            picked = match_names([name], own).values()
            found.append((name, union([own[key] for key in picked or own])))
        else:
            is_alone = len(own) == len(given) == 1
            found += [("" if is_alone else key, region) for key, region in own.items()]
    return _by_name(found)


def load_region(roi: Roi, roi_frame: FilePath | None = None) -> Region:
    """Return all the regions as one. Without any, that is the whole frame."""
    return union(load_regions(roi, roi_frame).values())


def _split(roi: Roi) -> list[tuple[str, str, str]]:
    """Return for each region the name given, the name to use failing that, and the rest."""
    if isinstance(roi, Mapping):
        return [(str(name), "", _spelt(one)) for name, one in roi.items()]
    several: Any = roi or []
    is_one = not isinstance(several, tuple | list) or any(isinstance(n, Real) for n in several)
    texts = list(map(_spelt, [roi] if is_one else several))
    parts = []
    for number, text in enumerate(texts, 1):
        lent = Path(text).stem if os.path.exists(text) else f"roi{number}"
        named = None if os.path.exists(text) else _NAMED.fullmatch(text)
        parts.append((named[1], "", named[2]) if named else ("", lent * (len(texts) > 1), text))
    return parts


def _spelt(one: Any) -> str:
    return ",".join(map(str, one)) if isinstance(one, tuple | list) else str(one)


def _by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named: dict[str, tuple[str, Any]] = {}
    for name, value in pairs:
        if name_key(name) in named:
            example = setting("roi", "oak=mask.png")
            raise UsageError(f"Two regions are named {name!r}. Name each, as {example}.")
        if name_key(name).partition("_")[0] == "reason":
            raise UsageError(f"The name {name!r} would be taken for view_reason. Choose another.")
        named[name_key(name)] = name, value
    return dict(named.values())


def _read_region(text: str, view: Reference | None) -> Region:
    painted_on = None
    if found := BOX.fullmatch(text):
        x, y, width, height = map(int, found.groups())
        if not width or not height:
            raise UsageError(f"{setting('roi', text)} is empty. Give x,y,width,height in pixels.")
        area = Area(f"the box {text}", (x, y, width, height))
        if view and (x + width > view.size[0] or y + height > view.size[1]):
            raise InputError(f"{setting('roi', text)} reaches outside {setting('roi_frame')}.")
    elif not os.path.isfile(text):
        raise InputError(
            f"{setting('roi', text)} is neither a file nor x,y,width,height in whole pixels."
        )
    elif has_image_suffix(text):
        area, painted_on = read_mask(Path(text))
    elif text.lower().endswith("_vector.csv"):
        area = _read_xroi_polygons(Path(text))
    else:
        return _read_roi_list(Path(text))
    if view and area.frame_size not in (None, view.size):
        raise InputError(
            f"{text} has another size than {setting('roi_frame')}. "
            "Name the frame that it was drawn on."
        )
    return Region((area,), drawn_on=view or painted_on)


def _read_reference(path: Path) -> Reference:
    try:
        thumbnail = Thumbnail.of(Picture(str(path)))
    except FrameError as error:
        raise InputError(f"Cannot read {setting('roi_frame', path)}: {error.detail}.") from error
    stamp, _ = Clock().stamp(str(path.absolute()))
    return Reference.of(thumbnail, stamp and stamp.time)


def _outline(record: Mapping[str, Any]) -> Outline:
    name, species = (tidy_name(str(record.get(key) or "")) for key in ("name", "species"))
    polygons = [np.array(points, np.float64) for points in record["polygons"]]
    if not (name and polygons):
        raise ValueError("a region lacks its name or its polygons")
    if not all(p.shape[1:] == (2,) and len(p) > 2 and np.abs(p).max() < 1e6 for p in polygons):
        raise ValueError(f"a polygon of {name} is not a list of three or more [x, y]")
    return Outline(name, species, polygons)


def _digest(record: Mapping[str, Any]) -> str:
    return digest(*record["regions"])


def _check_size(size: Size) -> None:
    if min(size) < 1 or size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"no frame has {size[0]}x{size[1]} px")


def _area(name: str, polygons: Sequence[Floats], size: Size, *, has_holes: bool = True) -> Area:
    """Fill polygons whose coordinates run from 0 to `size`."""
    corners = np.vstack(polygons).clip(0, size)
    start, end = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))
    inside = np.zeros(np.maximum(end - start, 1).astype(int)[::-1], np.uint8)
    fixed = [((p - start - 0.5) * 2**_FRACTION_BITS).round().astype(np.int32) for p in polygons]
    for group in [fixed] if has_holes else [[one] for one in fixed]:
        cv2.fillPoly(inside, group, (255,), shift=_FRACTION_BITS)
    area = Area.of_mask(name, inside, size, (int(start[0]), int(start[1])))
    if not area or (start >= end).any():
        raise InputError(f"The region {name} has no pixel in the frame. Draw it again.")
    return area


def _read_xroi_polygons(path: Path) -> Area:
    """Read `height,width`, then corners as shares from the bottom left; `NA` parts polygons."""
    try:
        first, *rest = filter(None, read_lines(path))
        height, width = map(int, first.split(","))
        _check_size((width, height))
        blocks = re.split(r"^NA,NA$", "\n".join(rest), flags=re.MULTILINE)
        shares = [np.loadtxt(block.split(), delimiter=",") for block in blocks if block.strip()]
        corners = [(np.abs((0, 1) - points) * (width, height)).tolist() for points in shares]
        polygons = _outline({"name": path.name, "polygons": corners}).polygons
    except ValueError as error:
        raise InputError(
            f"{path} is not as xROI writes it, with height,width and then a corner's x,y on each "
            "line. Give xROI's own file, or its mask."
        ) from error
    return _area(str(path), polygons, (width, height), has_holes=False)


def _read_roi_list(path: Path) -> Region:
    table = read_table(path, ["start_date", "end_date", "maskfile"])
    stamps = {
        f"{side}_date": table.text(f"{side}_date") + " " + table.text(f"{side}_time").fill_null("")
        for side in ("start", "end")
    }
    starts, ends = replace(table, data=pl.DataFrame(stamps)).times(*stamps)
    areas, read_once = [], cache(read_mask)
    rows = zip(starts, ends, table.text("end_time"), table.names("maskfile"), strict=True)
    for row, (start, end, clock, name) in enumerate(rows):
        if end and end.time() == time() and not clock:
            end += timedelta(seconds=86_399)
        end = end or datetime.max
        if not start or not name or end < start:
            raise table.error(row, "a row needs a maskfile, and a start before its end.")
        areas.append(replace(read_once(path.parent / name)[0], start=start, end=end))
    if not areas:
        raise InputError(f"The ROI list {path} has no rows.")
    areas.sort(key=lambda area: area.start)
    for earlier, later in pairwise(areas):
        if later.start < earlier.end:
            raise InputError(f"{path}: the dates of {earlier.name} and {later.name} overlap.")
    return Region(tuple(areas))
