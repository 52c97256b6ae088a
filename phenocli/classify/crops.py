"""The regions of a model, and the square crops of them that a network sees."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from phenocli.frames.driver import Reader
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture, Pixels, Size, largest_shrink, resize
from phenocli.models.records import Record
from phenocli.tables.cells import readable
from phenocli.views.regions import Area, Region, areas_in

MIN_SIZE_PX, MAX_SIZE_PX = 28, 1036  # 32 and 1024, rounded to whole patches
OUTSIDE_RGB = (124, 116, 104)  # ImageNet's mean colour

Crops = tuple[dict[str, Pixels], Size]  # by region, with the size of their frame


def regions_record(regions: Mapping[str, Region], frame_sizes: Collection[Size]) -> Record:
    """Return the part of a model's record that holds its regions."""
    records = {
        name: (region.bound_to(*frame_sizes) if len(frame_sizes) == 1 else region).to_record()
        for name, region in regions.items()
    }
    return {"regions": records} if any(records) else {"region": records[""]}


def regions_of(record: Record) -> dict[str, Region]:
    """Undo `regions_record`."""
    records = record.get("regions") or {"": record["region"]}
    return {name: Region.from_record(areas) for name, areas in records.items()}


def region_name(region: Region) -> str:
    """Name a region that the user did not name: by its file, or as its box is written."""
    name = re.sub(r"^the model's region \((.*)\)$", r"\1", region.areas[0].name)
    return readable(
        name.removeprefix("the box ") if name.startswith("the box ") else Path(name).stem
    )


def crop(picture: Picture, area: Area, size_px: int) -> Pixels:
    """Stretch an area's box to a square, and blank what is outside its mask."""
    size = size_px, size_px
    square = resize(area.cut(picture, largest_shrink(min(area.size) / size_px)), size)
    inside = area.mask_at(size)
    if inside is None:
        return square
    return cast(Pixels, cv2.copyTo(square, inside, np.full_like(square, OUTSIDE_RGB)))


@dataclass
class CropReader(Reader[Crops, Crops]):
    regions: Mapping[str, Region]
    size_px: int

    def measure(self, picture: Picture, frame: Frame) -> Crops:
        areas = areas_in(self.regions, frame, picture.size)
        crops = {name: crop(picture, area, self.size_px) for name, area in areas.items()}
        return crops, picture.size
