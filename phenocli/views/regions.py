"""A region of interest: the part of each frame that is measured."""

import base64
import io
import re
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from phenocli.errors import UsageError, setting
from phenocli.frames.exif import read_header
from phenocli.frames.frame import NO_REGION, WRONG_SIZE, Frame, FrameError
from phenocli.frames.pictures import MAX_PIXELS, Picture, Pixels, Size, check_pixel_count, resize
from phenocli.numeric import Floats
from phenocli.views.matching import THUMBNAIL_PX, Thumbnail, shifting, transform

BOX = re.compile(",".join([r"\s*(\d{1,9})\s*"] * 4))  # x,y,width,height
_START = attrgetter("start")
_MOVED_AREAS_KEPT = 4  # frames come in time order, so only the latest are asked for again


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

    @classmethod
    def of_mask(
        cls, name: str, inside: NDArray[Any], frame_size: Size | None, corner: Size = (0, 0)
    ) -> Self | None:
        """Make an area of the true pixels of `inside`, if any. It begins at `corner` (x, y)."""
        x, y, width, height = cv2.boundingRect(inside.astype(np.uint8, copy=False))
        if not width:
            return None
        part = inside[y : y + height, x : x + width] > 0
        mask = None if part.all() else part.astype(np.uint8) * np.uint8(255)
        return cls(name, (corner[0] + x, corner[1] + y, width, height), frame_size, mask)

    @property
    def size(self) -> Size:
        return self.box[2], self.box[3]

    def cut(self, picture: Picture, shrink: int) -> Pixels:
        """Return the box's pixels at 1/`shrink` of the size."""
        pixels = picture.pixels(shrink)
        return pixels if self.size == picture.size else pixels[self.window(shrink)]

    def window(self, shrink: int) -> tuple[slice, slice]:
        """Return the rows and columns that lie wholly in the box, at 1/`shrink` of the size."""
        x, y, width, height = self.box
        left, top = -(-x // shrink), -(-y // shrink)
        return slice(top, (y + height) // shrink), slice(left, (x + width) // shrink)

    def mask_at(self, size: Size) -> Pixels | None:
        """Return the mask for the box scaled to `size`. A pixel partly outside is outside."""
        if self.mask is None:
            return None
        if size not in self._scaled_masks:
            share = resize(self.mask, size)
            inside = share >= max(share.max(), 1)  # a thin mask may cover no pixel wholly
            self._scaled_masks[size] = inside.astype(np.uint8) * np.uint8(255)
        return self._scaled_masks[size]

    @property
    def inside(self) -> Pixels:
        """The mask, also of a plain box."""
        return np.full(self.size[::-1], 255, np.uint8) if self.mask is None else self.mask

    def moved(self, matrix: Floats, size: Size) -> Self | None:
        """Return what a frame of `size` shows of the area once a homography has moved it."""
        x, y, width, height = self.box
        edges = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (width, height) + (x - 0.5, y - 0.5)
        corners = transform(matrix, edges)
        left, top = np.floor(corners.min(axis=0)).clip(0, size).astype(int).tolist()
        right, bottom = np.ceil(corners.max(axis=0) + 1).clip(0, size).astype(int).tolist()
        if right <= left or bottom <= top:
            return None
        between_boxes = shifting(-left, -top) @ matrix @ shifting(x, y)
        shape = right - left, bottom - top
        inside = cv2.warpPerspective(self.inside, between_boxes, shape, flags=cv2.INTER_NEAREST)
        return self.of_mask(self.name, inside, size, (left, top))


class Reference(NamedTuple):
    """The frame that a region was drawn on."""

    jpeg: bytes  # its thumbnail
    size: Size
    time: datetime | None = None  # on the camera's clock

    @classmethod
    def of(cls, thumbnail: Thumbnail, time: datetime | None = None) -> Self:
        return cls(thumbnail.jpeg, thumbnail.size, time and time.replace(tzinfo=None))

    def to_record(self) -> dict[str, Any]:
        return {
            "width": self.size[0],
            "height": self.size[1],
            "time": self.time and self.time.isoformat(" ", "seconds"),
            "jpeg": base64.b64encode(self.jpeg).decode("ascii"),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        jpeg = base64.b64decode(record["jpeg"])
        thumbnail = Thumbnail(jpeg, (int(record["width"]), int(record["height"])))
        if max(read_header(io.BytesIO(jpeg)).size) > THUMBNAIL_PX or not thumbnail.rgb.size:
            raise ValueError(f"the view's picture is over {THUMBNAIL_PX} px")
        return cls.of(thumbnail, record.get("time") and datetime.fromisoformat(record["time"]))


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a region lies in a camera's frames, from a time on."""

    start: datetime
    size: Size
    matrix: Floats | None  # a homography from the frame that it was drawn on; None is as drawn


class Stretch(NamedTuple):
    """A run of a camera's frames in which a region's values can be compared."""

    start: datetime
    view: int  # from 1; stretches that can be compared with each other have the same number
    reason: str | None


@dataclass(frozen=True)
class Region:
    """Areas in time order. Without any, the region is the whole frame.

    `views.following` fills in `placements` and `stretches`, which are by camera.
    """

    areas: tuple[Area, ...] = ()
    species: str = ""
    drawn_on: Reference | None = None
    placements: dict[str, Sequence[Placement]] = field(default_factory=dict, compare=False)
    stretches: dict[str, Sequence[Stretch]] = field(default_factory=dict, compare=False)
    _moved: dict[Placement, Area | None] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def area_for(self, frame: Frame, size: Size) -> Area:
        """Return the region's part of a frame of `size`, wherever the camera has moved it."""
        if not self.areas:
            return Area("the whole frame", (0, 0, *size))
        area = self._moved_area(frame)
        x, y, width, height = area.box
        meant_size = area.frame_size or (self.drawn_on.size if self.drawn_on else size)
        if meant_size != size:
            raise FrameError(
                WRONG_SIZE,
                f"the frame is {_spell(size)} px but {area.name} is for "
                f"{_spell(meant_size)} px; name the frame that it was drawn on, "
                "or draw it on these frames",
            )
        if x + width > size[0] or y + height > size[1]:
            raise FrameError(WRONG_SIZE, f"{area.name} reaches outside the {_spell(size)} px frame")
        return area

    def covers(self, frame: Frame) -> bool:
        """Tell that the frame is in the dates of a ROI list, and shows some of the region."""
        try:
            return not self.areas or bool(self._moved_area(frame))
        except FrameError:
            return False

    def area_at(self, taken: datetime | None) -> Area:
        """Return the area as it was drawn for that time."""
        if taken is None and len(self.areas) == 1:
            return self.areas[0]
        for area in reversed(self.areas):
            if taken and area.start <= taken.replace(tzinfo=None) <= area.end:
                return area
        raise FrameError(NO_REGION, "no row of the ROI list covers the frame's time")

    def row_at(self, taken: datetime | None) -> int:
        """Return the row of the ROI list that holds at that time, from 1."""
        return self.areas.index(self.area_at(taken)) + 1 if len(self.areas) > 1 else 1

    def placement_of(self, frame: Frame) -> Placement | None:
        """Return where the region has moved to in a frame, or None if it lies as drawn."""
        placements = self.placements.get(frame.camera)
        if not placements or not frame.time:
            return None
        begun = bisect_right(placements, clock_time(frame), key=_START)
        placement = placements[max(begun - 1, 0)]
        return None if placement.matrix is None else placement

    def stretch_of(self, frame: Frame) -> Stretch:
        """Return the stretch that a dated frame of a followed camera is in."""
        stretches = self.stretches[frame.camera]
        return stretches[max(bisect_right(stretches, clock_time(frame), key=_START) - 1, 0)]

    def _moved_area(self, frame: Frame) -> Area:
        area, placement = self.area_at(frame.time), self.placement_of(frame)
        if placement is None or placement.matrix is None:
            return area
        try:
            moved = self._moved[placement]
        except KeyError:
            if len(self._moved) >= _MOVED_AREAS_KEPT:
                self._moved.clear()
            moved = self._moved[placement] = area.moved(placement.matrix, placement.size)
        if moved is None:
            raise FrameError(NO_REGION, f"the camera has turned away from {area.name}")
        return moved

    def unfollowed(self) -> Self:
        """Return a copy that lies as drawn in every frame."""
        return replace(self, placements={}, stretches={})

    def bound_to(self, size: Size) -> Self:
        """Tie boxes to one frame size: on another they would show something else."""
        bound = (replace(area, frame_size=area.frame_size or size) for area in self.areas)
        return replace(self, areas=tuple(bound))

    def to_record(self) -> list[dict[str, Any]]:
        """Return the region as a model's file holds it."""
        known = {"species": self.species, "view": self.drawn_on and self.drawn_on.to_record()}
        return [
            {
                "name": Path(area.name).name,
                "box": area.box,
                "frame_size": area.frame_size,
                "mask_png": None if area.mask is None else _encode(area.mask),
                "start": area.start.isoformat(),
                "end": area.end.isoformat(),
                **{key: value for key, value in known.items() if value},
            }
            for area in self.areas
        ]

    @classmethod
    def from_record(cls, record: list[dict[str, Any]]) -> Self:
        first = record[0] if record else {}
        areas, view = tuple(map(_area_from_record, record)), first.get("view")
        return cls(areas, str(first.get("species", "")), view and Reference.from_record(view))


def areas_in(regions: Mapping[str, Region], frame: Frame, size: Size) -> dict[str, Area]:
    """Return the regions that a frame shows. If it shows none, the FrameError says why."""
    shown = {}
    for count, (name, region) in enumerate(regions.items(), 1):
        try:
            shown[name] = region.area_for(frame, size)
        except FrameError as error:
            if error.reason != NO_REGION or (count == len(regions) and not shown):
                raise
    return shown


def is_box(text: str) -> bool:
    return BOX.fullmatch(text) is not None


def clock_time(frame: Frame) -> datetime:
    """Return a dated frame's time on the camera's clock."""
    assert frame.time
    return frame.time.replace(tzinfo=None)


def union(regions: Collection[Region]) -> Region:
    """Join regions into one, for a stage that has one result for a frame."""
    if len(regions) < 2:
        return next(iter(regions), Region())
    areas = [area for region in regions for area in region.areas]
    sizes = {area.frame_size for area in areas} - {None}
    views = {region.drawn_on for region in regions}
    if len(sizes) > 1 or len(views) > 1 or any(area.start > datetime.min for area in areas):
        raise UsageError(
            f"The regions in {setting('roi')} are for different views or dates, and cannot be "
            "measured as one. Give one of them."
        )
    first = next(iter(regions))
    return Region((join_areas(areas),), "", first.drawn_on, dict(first.placements))


def join_areas(areas: Sequence[Area]) -> Area:
    """Return the pixels that are in any of some areas of one frame."""
    boxes = np.array([area.box for area in areas])
    left, top = boxes[:, :2].min(axis=0).tolist()
    right, bottom = (boxes[:, :2] + boxes[:, 2:]).max(axis=0).tolist()
    if (right - left) * (bottom - top) > MAX_PIXELS:
        raise UsageError(f"A box in {setting('roi')} lies outside any frame.")
    inside = np.zeros((bottom - top, right - left), np.uint8)
    for area in areas:
        x, y, width, height = area.box
        inside[y - top :, x - left :][:height, :width] |= area.inside
    size = next(filter(None, (area.frame_size for area in areas)), None)
    joined = Area.of_mask(areas[0].name, inside, size, (left, top))
    assert joined
    return joined


def _spell(size: Size) -> str:
    return "x".join(map(str, size))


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
