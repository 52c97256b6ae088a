"""The paper's tile filter: a random forest that tells plants from ground by their colours."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, list_frames
from phenocli.frames.pictures import Picture, Pixels, largest_shrink, resize
from phenocli.quadrats.tiles import Tiling

Histogram = NDArray[np.float64]

_CLASSES = ("non-plant", "plant")
_SIZE_PX = 128  # shares of colours need no more
_ALWAYS_KEPT = 2
_MOST_EXAMPLES = 2000
_STEPS = np.round(10 * np.arange(256) / 255).astype(np.intp)
_FITTING = threading.Lock()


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

    def conclude(self, measurements: list[Histogram]) -> list[Histogram]:
        return measurements


@lru_cache(maxsize=1)
def _fit(folder: Path) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    if not all((folder / name).is_dir() for name in _CLASSES):
        raise InputError(f"--tile-filter {folder} needs the sub-folders plant and non-plant.")
    listed = [list_frames(Inputs([folder / name])).frames for name in _CLASSES]
    count = min(*map(len, listed), _MOST_EXAMPLES)
    histograms, is_plant = [], []
    for target, frames in enumerate(listed):
        chosen = [frames[number * len(frames) // count] for number in range(count)]
        for _, histogram in read_frames(chosen, _HistogramReader(), None):
            histograms.append(histogram)
            is_plant.append(target)
    return RandomForestClassifier(random_state=0).fit(histograms, is_plant)
