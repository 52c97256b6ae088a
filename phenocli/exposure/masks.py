"""Which pixels of a patch each exposure feature counts."""

from functools import cached_property
from typing import cast

import cv2
import numpy as np

from phenocli.frames.pictures import Pixels, every_nth

SAMPLE_STEP = 3  # px, between the pixels that stand for a reduced patch's colours
_BAND_PX = 40  # wide enough that BRISQUE's window seldom reaches over a seam


class Mask:
    """The inside of a patch. A camera's frames share one, so what follows from it is kept."""

    def __init__(self, shape: tuple[int, ...], inside: Pixels | None = None) -> None:
        """`inside` is 255 in the patch's own pixels, or None if all are."""
        self.shape, self.inside = shape, inside
        self.count = shape[0] * shape[1] if inside is None else cv2.countNonZero(inside)
        self._eroded: dict[int, Mask] = {}

    def of_rows(self, rows: slice) -> Pixels | None:
        return None if self.inside is None else self.inside[rows]

    def eroded(self, reach_px: int) -> "Mask":
        """Leave out the pixels from which a filter would reach over the edge."""
        if self.inside is not None and reach_px not in self._eroded:
            inside = cv2.erode(self.inside, np.ones((2 * reach_px + 1,) * 2, np.uint8))
            self._eroded[reach_px] = Mask(self.shape, cast(Pixels, inside))
        return self._eroded.get(reach_px, self)

    @cached_property
    def halved(self) -> "Mask":
        shape = max(self.shape[0] // 2, 1), max(self.shape[1] // 2, 1)
        if self.inside is None:
            return Mask(shape)
        inside = cv2.resize(self.inside, shape[::-1], interpolation=cv2.INTER_NEAREST)
        return Mask(shape, cast(Pixels, inside))

    @cached_property
    def sampled(self) -> "Mask":
        """The mask of `every_nth(patch, SAMPLE_STEP)`."""
        inside = every_nth(self._whole, SAMPLE_STEP)
        return Mask(inside.shape, None if self.inside is None else inside)

    @cached_property
    def banded(self) -> "Mask | None":
        """The mask of `bands(patch)`, or None if they have too little of the inside."""
        if len(_band_starts(self.shape[1])) < 4:
            return None
        inside = bands(self._whole)
        inside[:, ::_BAND_PX] = 0  # a seam is no edge in the picture
        mask = Mask(inside.shape, inside)
        return mask if mask.count >= inside.size // 4 else None

    @property
    def _whole(self) -> Pixels:
        return np.full(self.shape, 255, np.uint8) if self.inside is None else self.inside


def bands(patch: Pixels) -> Pixels:
    """Join upright bands, which are two fifths of a patch."""
    return np.hstack([patch[:, start : start + _BAND_PX] for start in _band_starts(patch.shape[1])])


def _band_starts(width: int) -> range:
    return range(_BAND_PX * 3 // 4, width - _BAND_PX, _BAND_PX * 5 // 2)
