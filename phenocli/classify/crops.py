"""Preprocessing: the square crop that a network sees, in training and in prediction alike."""

from dataclasses import dataclass
from typing import Self, cast

import cv2
import numpy as np

from phenocli.frames.driver import Reader
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture, Pixels, Size, largest_shrink, resize
from phenocli.models.records import Record
from phenocli.views.regions import Region

MIN_SIZE_PX, MAX_SIZE_PX = 32, 1036
OUTSIDE_RGB = (124, 116, 104)  # ImageNet's mean colour
_Crop = tuple[Pixels, Size]  # with the size of its frame


@dataclass(frozen=True)
class Cropper:
    region: Region
    size_px: int

    @classmethod
    def of_model(cls, record: Record, region: Region | None = None) -> Self:
        """`region` replaces the model's own."""
        size_px = int(record["preprocessing"]["size_px"])
        return cls(region or Region.from_record(record["region"]), size_px)

    def crop(self, picture: Picture, frame: Frame) -> Pixels:
        """Stretch the region's bounding box to a square, and blank what is outside its mask."""
        area = self.region.area_for(frame.time, picture.size)
        size = self.size_px, self.size_px
        crop = resize(area.cut(picture, largest_shrink(min(area.size) / self.size_px)), size)
        inside = area.mask_at(size)
        if inside is None:
            return crop
        return cast(Pixels, cv2.copyTo(crop, inside, np.full_like(crop, OUTSIDE_RGB)))


@dataclass
class CropReader(Reader[_Crop, _Crop]):
    cropper: Cropper

    def measure(self, picture: Picture, frame: Frame) -> _Crop:
        return self.cropper.crop(picture, frame), picture.size

    def conclude(self, measurements: list[_Crop]) -> list[_Crop]:
        return measurements
