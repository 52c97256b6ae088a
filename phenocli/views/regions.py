"""The region of interest: a mask, masks by date, or a box."""

import base64
import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from PIL import Image, ImageOps

from phenocli.errors import InputError, UsageError, setting
from phenocli.frames.exif import open_file, read_header
from phenocli.frames.finding import has_image_suffix
from phenocli.frames.frame import NO_REGION, WRONG_SIZE, FrameError
from phenocli.frames.pictures import Picture, Pixels, Size, check_pixel_count, resize
from phenocli.tables.cells import name_key
from phenocli.tables.reader import FilePath, read_table

_NAMED = re.compile(r"(\w[\w.-]*)=(.+)", re.DOTALL)
_BOX = re.compile(",".join([r"\s*(\d{1,9})\s*"] * 4))


@dataclass(frozen=True, eq=False)
class Area:
    """A part of the frame, in pixels of the upright picture at full size."""

    name: str
    box: tuple[int, int, int, int]  # x, y, width, height
    frame_size: Size | None = None  # None fits any frame that holds the box
    mask: Pixels | None = None  # of the box's size, 255 inside
    start: datetime = datetime.min
    end: datetime = datetime.max
    _scaled_masks: dict[Size, Pixels] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> Size:
        return self.box[2], self.box[3]

    def cut(self, picture: Picture, shrink: int) -> Pixels:
        """Return the box's pixels at 1/`shrink` of the size."""
        pixels = picture.pixels(shrink)
        if self.size == picture.size:
            return pixels
        x, y, width, height = self.box
        left, top = -(-x // shrink), -(-y // shrink)
        return pixels[top : (y + height) // shrink, left : (x + width) // shrink]

    def mask_at(self, size: Size) -> Pixels | None:
        """Return the mask for the box scaled to `size`. A pixel partly outside is outside."""
        if self.mask is None:
            return None
        if size not in self._scaled_masks:
            share = resize(self.mask, size)
            inside = share >= max(share.max(), 1)  # a thin mask may cover no pixel wholly
            self._scaled_masks[size] = inside.astype(np.uint8) * np.uint8(255)
        return self._scaled_masks[size]


@dataclass(frozen=True)
class Region:
    """Areas in time order. Without any, the region is the whole frame."""

    areas: tuple[Area, ...] = ()

    def area_for(self, taken: datetime | None, size: Size) -> Area:
        if not self.areas:
            return Area("the whole frame", (0, 0, *size))
        area = self.area_at(taken)
        x, y, width, height = area.box
        if area.frame_size not in (None, size):
            raise FrameError(
                WRONG_SIZE,
                f"the frame is {_spell(size)} px but {area.name} is for "
                f"{_spell(area.frame_size)} px; give a region drawn on these frames",
            )
        if x + width > size[0] or y + height > size[1]:
            raise FrameError(WRONG_SIZE, f"{area.name} reaches outside the {_spell(size)} px frame")
        return area

    def area_at(self, taken: datetime | None) -> Area:
        if taken is None and len(self.areas) == 1:
            return self.areas[0]
        for area in reversed(self.areas):
            if taken and area.start <= taken.replace(tzinfo=None) <= area.end:
                return area
        raise FrameError(NO_REGION, "no row of the ROI list covers the frame's time")

    def covers(self, taken: datetime | None) -> bool:
        try:
            return not self.areas or bool(self.area_at(taken))
        except FrameError:
            return False

    def bound_to(self, size: Size) -> Self:
        """Tie boxes to one frame size: on another they would show something else."""
        bound = (replace(area, frame_size=area.frame_size or size) for area in self.areas)
        return type(self)(tuple(bound))

    def to_record(self) -> list[dict[str, Any]]:
        return [
            {
                "name": Path(area.name).name,
                "box": area.box,
                "frame_size": area.frame_size,
                "mask_png": None if area.mask is None else _encode(area.mask),
                "start": area.start.isoformat(),
                "end": area.end.isoformat(),
            }
            for area in self.areas
        ]

    @classmethod
    def from_record(cls, record: list[dict[str, Any]]) -> Self:
        return cls(tuple(map(_area_from_record, record)))


def is_box(text: str) -> bool:
    return _BOX.fullmatch(text) is not None


def name_regions(
    roi: FilePath | Sequence[FilePath] | Mapping[str, FilePath] | None,
) -> dict[str, str]:
    """Read each `[NAME=]REGION`. Where there are several, a file lends its name."""
    if isinstance(roi, Mapping):
        roi = [f"{name}={region}" if name else region for name, region in roi.items()]
    texts = [
        os.fspath(text) for text in ([roi] if isinstance(roi, str | os.PathLike) else roi or [])
    ]
    named: dict[str, str] = {}
    for number, text in enumerate(texts, 1):
        if (found := _NAMED.fullmatch(text)) and not os.path.exists(text):
            name, text = found[1], found[2]
        elif len(texts) == 1:
            name = ""
        else:
            name = Path(text).stem if os.path.exists(text) else f"roi{number}"
        if name_key(name) in map(name_key, named):
            example = setting("roi", "oak=mask.png")
            raise UsageError(f"Two regions are named {name!r}. Name each, as {example}.")
        named[name] = text
    return named


def load_region(text: str | None) -> Region:
    """Read a mask image (black inside), a PhenoCam ROI list, or `x,y,w,h`."""
    if text is None:
        return Region()
    if found := _BOX.fullmatch(text):
        x, y, width, height = map(int, found.groups())
        if not width or not height:
            raise UsageError(f"{setting('roi', text)} is empty. Give x,y,width,height in pixels.")
        return Region((Area(f"the box {text}", (x, y, width, height)),))
    if not os.path.isfile(text):
        raise InputError(
            f"{setting('roi', text)} is neither a file nor x,y,width,height in whole pixels."
        )
    if has_image_suffix(text):
        return Region((_read_mask(Path(text)),))
    return _read_roi_list(Path(text))


def _read_mask(path: Path) -> Area:
    try:
        with open_file(str(path)) as stream:
            header = read_header(stream)
            check_pixel_count(header)
            image = ImageOps.exif_transpose(header)
            # Where a paint program left the layer clear, the hidden colour is often black.
            inside = np.asarray(image.convert("L")) == 0
            if image.has_transparency_data:
                inside &= np.asarray(image.convert("RGBA"))[..., 3] > 0
    except FrameError as error:
        raise InputError(f"Cannot read the mask {path}: {error.detail}.") from error
    if not inside.any():
        raise InputError(f"The mask {path} has no black pixel. Paint the region pure black.")
    rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    inside = inside[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    box = int(columns[0]), int(rows[0]), inside.shape[1], inside.shape[0]
    mask = None if inside.all() else inside.astype(np.uint8) * np.uint8(255)
    return Area(str(path), box, image.size, mask)


def _read_roi_list(path: Path) -> Region:
    table = read_table(path, ["start_date", "end_date", "maskfile"])
    stamps = {
        f"{side}_date": table.text(f"{side}_date") + " " + table.text(f"{side}_time").fill_null("")
        for side in ("start", "end")
    }
    starts, ends = replace(table, data=pl.DataFrame(stamps)).times(*stamps)
    areas, read_mask = [], cache(_read_mask)
    rows = zip(starts, ends, table.text("end_time"), table.names("maskfile"), strict=True)
    for row, (start, end, clock, name) in enumerate(rows):
        if end and end.time() == time() and not clock:
            end += timedelta(seconds=86_399)
        end = end or datetime.max
        if not start or not name or end < start:
            raise table.error(row, "a row needs a maskfile, and a start before its end.")
        areas.append(replace(read_mask(path.parent / name), start=start, end=end))
    if not areas:
        raise InputError(f"The ROI list {path} has no rows.")
    areas.sort(key=lambda area: area.start)
    for earlier, later in pairwise(areas):
        if later.start < earlier.end:
            raise InputError(f"{path}: the dates of {earlier.name} and {later.name} overlap.")
    return Region(tuple(areas))


def _spell(size: Size | None) -> str:
    return "x".join(map(str, size or ()))


def _encode(mask: Pixels) -> str:
    png = io.BytesIO()
    Image.fromarray(mask > 0).save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode("ascii")


def _area_from_record(record: dict[str, Any]) -> Area:
    x, y, width, height = map(int, record["box"])
    size = record["frame_size"] and (int(record["frame_size"][0]), int(record["frame_size"][1]))
    mask = None
    if record["mask_png"]:
        image = read_header(io.BytesIO(base64.b64decode(record["mask_png"])))
        check_pixel_count(image)
        mask = np.asarray(image.convert("L"))
    if (
        min(x, y) < 0
        or min(width, height) < 1
        or (mask is not None and mask.shape != (height, width))
    ):
        raise ValueError("the box does not fit its mask")
    start, end = (datetime.fromisoformat(record[side]) for side in ("start", "end"))
    if start.tzinfo or end.tzinfo:
        raise ValueError("an area's times are those of the camera's clock")
    name = f"the model's region ({record['name']})"
    return Area(name, (x, y, width, height), size, mask, start, end)
