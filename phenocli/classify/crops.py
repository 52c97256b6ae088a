"""Preprocessing: the square crop that a network sees, in training and in prediction alike."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture, Pixels, largest_shrink, resize
from phenocli.frames.regions import Region

_OUTSIDE_RGB = (124, 116, 104)  # ImageNet's mean colour


@dataclass(frozen=True)
class Cropper:
    region: Region
    size_px: int

    def crop(self, picture: Picture, frame: Frame) -> Pixels:
        """Stretch the region's bounding box to a square, and blank what is outside its mask."""
        area = self.region.area_for(frame.time, picture.size)
        size = self.size_px, self.size_px
        crop = resize(area.cut(picture, largest_shrink(min(area.size) / self.size_px)), size)
        inside = area.mask_at(size)
        if inside is None:
            return crop
        return cast(Pixels, cv2.copyTo(crop, inside, np.full_like(crop, _OUTSIDE_RGB)))
