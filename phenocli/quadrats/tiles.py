"""Cutting a photo into square tiles, and the paper's colour filter of tiles without plants."""

import io
import math
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from phenocli.errors import InputError, setting
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame, FrameError
from phenocli.frames.inputs import Inputs, list_frames
from phenocli.frames.manifest import frames_of
from phenocli.frames.pictures import Picture, Pixels, Size, largest_shrink, resize

Resampling = Literal["area", "bilinear", "lanczos"]

TOO_SMALL = "too_small"
MIN_TILE_PX, MAX_TILES, MAX_SCALE = 24, 2000, 32
_BATCH_PIXELS = {"cpu": 224**2, "cuda": 8 * 518**2}
Histogram = NDArray[np.float64]
_CLASSES = ("non-plant", "plant")
_SIZE_PX = 128  # shares of colours need no more
_ALWAYS_KEPT = 2
_MOST_EXAMPLES = 2000
_STEPS = np.round(10 * np.arange(256) / 255).astype(np.intp)
_FITTING = threading.Lock()


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True)
class Tiling:
    """The defaults are those of Herasimchyk et al. (2025), but for antialiased resizing."""

    crop: float = 0.10  # of the width and of the height, half of it from each side
    scales: tuple[int, ...] = (4, 5)
    overlap: float = 0.0
    resampling: Resampling = "area"
    jpeg_quality: int | None = None

    @property
    def grids(self) -> list[int]:
        """Return each scale's number of tiles along one side."""
        return [math.ceil((scale - 1) / (1 - self.overlap) - 1e-9) + 1 for scale in self.scales]

    @property
    def count(self) -> int:
        return sum(side**2 for side in self.grids)

    def photo_side_px(self, size_px: int) -> int:
        """Return the side of a photo whose finest tiles have `size_px`."""
        return round(size_px * max(self.scales) / (1 - self.crop))

    def boxes(self, size: Size) -> list[Box]:
        """Return the tiles row by row, one scale after another."""
        boxes = []
        for scale, count in zip(self.scales, self.grids, strict=True):
            (lefts, width), (tops, height) = (self._windows(side, scale, count) for side in size)
            boxes += [Box(left, top, width, height) for top in tops for left in lefts]
        return boxes

    def _windows(self, side_px: int, scale: int, count: int) -> tuple[list[int], int]:
        kept = max(int(side_px * (1 - self.crop)), 1)
        margin, window = (side_px - kept) // 2, math.ceil(kept / scale)
        stride = math.ceil(window * (1 - self.overlap))
        # The last window moves inwards, so that no tile needs padding.
        return [margin + min(step * stride, kept - window) for step in range(count)], window

    def decode(self, picture: Picture, size_px: int) -> Pixels:
        """Decode a photo no larger than its finest tiles need."""
        finest_px = min(min(box.width, box.height) for box in self.boxes(picture.size))
        if finest_px < MIN_TILE_PX:
            raise FrameError(
                TOO_SMALL,
                f"at {picture.size[0]}x{picture.size[1]} px it is too small to tile, with tiles "
                f"under {MIN_TILE_PX} px. Give the full-size photo, or lower {setting('scales')}",
            )
        is_exact = self.resampling != "area"
        return picture.pixels(1 if is_exact else largest_shrink(finest_px / size_px))

    def cut(self, pixels: Pixels, size_px: int) -> Iterator[Pixels]:
        for left, top, width, height in self.boxes((pixels.shape[1], pixels.shape[0])):
            window = pixels[top : top + height, left : left + width]
            tile = _resample(window, (size_px, size_px), self.resampling)
            yield tile if self.jpeg_quality is None else _recompress(tile, self.jpeg_quality)


def in_batches(tiles: Iterable[Pixels], size_px: int, device: str) -> Iterator[Pixels]:
    """Group tiles so that memory is bounded, and on a CPU a layer's output stays in its cache."""
    tiles, count = iter(tiles), max(_BATCH_PIXELS[device] // size_px**2, 1)
    while batch := list(islice(tiles, count)):
        yield np.stack(batch)


def _resample(window: Pixels, size: Size, method: Resampling) -> Pixels:
    if method == "lanczos":  # OpenCV's does not widen its filter when it shrinks
        return np.asarray(Image.fromarray(window).resize(size, Image.Resampling.LANCZOS))
    if method == "bilinear":
        return cast(Pixels, cv2.resize(window, size, interpolation=cv2.INTER_LINEAR))
    return resize(window, size)


def _recompress(tile: Pixels, quality: int) -> Pixels:
    stream = io.BytesIO()
    Image.fromarray(tile).save(stream, "JPEG", quality=quality, subsampling="4:2:2")
    return np.asarray(Image.open(stream))


@dataclass(frozen=True)
class TileFilter:
    folder: Path  # holds plant/ and non-plant/
    threshold: float = 0.5

    def forest(self) -> Any:
        with _FITTING:
            return _fit(self.folder)

    def keeps(self, picture: Picture, tiling: Tiling) -> NDArray[np.bool_]:
        tiles = tiling.cut(tiling.decode(picture, _SIZE_PX), _SIZE_PX)
        plant = self.forest().predict_proba(list(map(colour_histogram, tiles)))[:, 1]
        kept: NDArray[np.bool_] = plant >= self.threshold
        kept[np.argsort(-plant, kind="stable")[:_ALWAYS_KEPT]] = True
        return kept


def colour_histogram(pixels: Pixels) -> Histogram:
    """Return the share of pixels in each of 11 x 11 x 11 colours."""
    bins = (_STEPS[pixels] @ (1, 11, 121)).ravel()
    return np.asarray(np.bincount(bins, minlength=11**3) / len(bins))


class _HistogramReader(Reader[Histogram, Histogram]):
    def measure(self, picture: Picture, frame: Frame) -> Histogram:
        pixels = picture.pixels(largest_shrink(min(picture.size) / _SIZE_PX))
        return colour_histogram(resize(pixels, (_SIZE_PX, _SIZE_PX)))


@lru_cache(maxsize=1)
def _fit(folder: Path) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    if not all((folder / name).is_dir() for name in _CLASSES):
        raise InputError(
            f"{setting('tile_filter', folder)} needs the sub-folders plant and non-plant."
        )
    listed = [frames_of(list_frames(Inputs([folder / name]))) for name in _CLASSES]
    count = min(*map(len, listed), _MOST_EXAMPLES)
    histograms, is_plant = [], []
    for target, frames in enumerate(listed):
        chosen = [frames[number * len(frames) // count] for number in range(count)]
        for _, histogram in read_frames(chosen, _HistogramReader(), None):
            histograms.append(histogram)
            is_plant.append(target)
    return RandomForestClassifier(random_state=0).fit(histograms, is_plant)
