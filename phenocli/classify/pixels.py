"""A cover model at work: the features of a pixel, and the class that each pixel is counted as."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels
from phenocli.models.loading import ImageModel, LoadedModel
from phenocli.models.records import COVER, read_record, read_weights, reading_model
from phenocli.numeric import Floats, Indices
from phenocli.views.regions import Area

Rows = NDArray[np.float32]
FeatureSet = Literal["colour", "surroundings", "texture"]

# Each set begins with the one before it, and costs more to compute.
FEATURE_COUNTS: dict[FeatureSet, int] = {"colour": 3, "surroundings": 6, "texture": 28}
COLOUR_FEATURES = 18  # the first ones are triples of Y, Cr and Cb, and the rest are contrasts
TO_LUMA_CHROMA = np.array(  # ITU-R BT.601, as in JPEG
    [[0.299, 0.587, 0.114], [0.5, -0.418688, -0.081312], [-0.168736, -0.331264, 0.5]], np.float32
)
_SCALES = (4, 1, 2, 3, 5)  # halvings of the picture; the first gives the surroundings
_MARGIN_PX = 128  # read around a region, and a multiple of the coarsest scale
_GRID_POINTS = 2**15  # a share of 1 % then has a sampling error of 0.06 points


def pixel_features(pixels: Pixels, ys: Indices, xs: Indices, which: FeatureSet) -> Rows:
    """Return a row for each of the pixels (ys, xs) of an RGB frame.

    A row has the pixel's colour, the mean colours around it at five scales of 2 to 32 px, and the
    logarithm of the contrast in luma and in red chroma at each of those scales.
    """
    parts = [pixels[ys, xs].astype(np.float32) @ TO_LUMA_CHROMA.T]
    if which == "colour":
        return parts[0]
    top, left = (max(int(at.min()) // _MARGIN_PX - 1, 0) * _MARGIN_PX for at in (ys, xs))
    window = pixels[top : ys.max() + _MARGIN_PX, left : xs.max() + _MARGIN_PX]
    pyramid = [cv2.cvtColor(window, cv2.COLOR_RGB2YCrCb)]
    for _ in _SCALES:
        pyramid.append(cv2.pyrDown(pyramid[-1]))

    def at(image: NDArray[np.generic], scale: int) -> Rows:
        rows = np.minimum((ys - top + 2**scale // 2) >> scale, image.shape[0] - 1)
        columns = np.minimum((xs - left + 2**scale // 2) >> scale, image.shape[1] - 1)
        return np.asarray(image[rows, columns], np.float32)

    scales = _SCALES if which == "texture" else _SCALES[:1]
    parts += [at(pyramid[scale], scale) - np.array([0, 128, 128], np.float32) for scale in scales]
    for scale in range(len(_SCALES) if which == "texture" else 0):
        fine = pyramid[scale]
        detail = cv2.absdiff(fine, cv2.pyrUp(pyramid[scale + 1], dstsize=fine.shape[1::-1]))
        amount = at(cv2.boxFilter(detail, cv2.CV_32F, (7, 7)), scale)[:, :2]
        parts.append(np.log((amount + 0.3) / (parts[1][:, :1] + 10)))  # the same in any light
    return np.hstack(parts)


def grid_in(area: Area, most: int) -> tuple[Indices, Indices, int]:
    """Return the rows and columns of a grid over an area's box, row by row, and its step in px."""
    x, y, width, height = area.box
    filled = width * height if area.mask is None else cv2.countNonZero(area.mask)
    step = min(math.ceil(math.sqrt(filled / most)), width, height)
    ys, xs = np.mgrid[y + step // 2 : y + height : step, x + step // 2 : x + width : step]
    return ys, xs, step


class CoverNetwork(NamedTuple):
    """Gaussian radial basis functions of the features, and a linear layer on them.

    The first output is the logit that a pixel is of any class but `other`. The rest tell those
    classes apart.
    """

    basis: Rows  # (2 x features, functions), applied to the features and their squares
    basis_bias: Rows
    weights: Rows  # (functions, outputs)
    bias: Rows

    def outputs(self, features: NDArray[np.generic]) -> list[Rows]:
        rows = features.astype(np.float32, copy=False)
        nearness = np.exp(np.hstack([rows, rows * rows]) @ self.basis + self.basis_bias)
        return [nearness @ self.weights + self.bias]


def load_cover_network(folder: Path) -> tuple[CoverNetwork, LoadedModel]:
    record = read_record(folder, COVER)
    with reading_model(folder, COVER):
        network = CoverNetwork(**safetensors.numpy.load(read_weights(folder, record)))
    return network, LoadedModel(record, network.outputs, "cpu")


class Counted(NamedTuple):
    """The classes of an area's box, at every pixel or on a grid."""

    labels: Pixels
    inside: Pixels | None  # None if all of the box counts

    def shares(self, classes: int) -> Floats:
        counts = cv2.calcHist([self.labels], [0], self.inside, [classes], [0, classes]).ravel()
        return np.asarray(counts.astype(float) / max(counts.sum(dtype=float), 1))


@dataclass
class PixelClassifier:
    """Labels pixels by their place in the model's classes, of which `other` is the last."""

    model: ImageModel

    def __post_init__(self) -> None:
        with reading_model(self.model.path, COVER):
            self.features: FeatureSet = self.model.record["features"]
            self._classes = len(self.model.record["classes"])
            self._thresholds = np.array(self.model.record["thresholds"], float).reshape(
                self._classes - 1
            )
            blank = np.zeros((1, FEATURE_COUNTS[self.features]), np.float32)
            if self._outputs(blank)[0].shape != (1, self._classes) or self._classes > 255:
                raise ValueError("the outputs do not fit the record")

    def count(self, pixels: Pixels, area: Area) -> Counted:
        """Label every pixel of an area if colour alone decides, and else a grid of them."""
        x, y, width, height = area.box
        if self.features == "colour":
            codes = cv2.cvtColor(pixels[y : y + height, x : x + width], cv2.COLOR_RGB2BGR565)
            return Counted(self._by_colour.take(codes.view(np.uint16)[..., 0]), area.mask)
        ys, xs, _ = grid_in(area, _GRID_POINTS)
        inside = area.inside[ys - y, xs - x] > 0
        labels = np.full(ys.shape, self._classes - 1, np.uint8)
        if inside.any():
            rows = pixel_features(pixels, ys[inside], xs[inside], self.features)
            labels[inside] = self._label(rows)
        return Counted(labels, inside.astype(np.uint8))

    @cached_property
    def _by_colour(self) -> Pixels:
        """The label of each 16-bit colour, judged at the middle of its cell."""
        codes = np.arange(2**16, dtype=np.uint16).view(np.uint8).reshape(1, -1, 2)
        middles = cv2.cvtColor(codes, cv2.COLOR_BGR5652RGB)[0] + np.array([3.5, 1.5, 3.5])
        return self._label((middles @ TO_LUMA_CHROMA.T).astype(np.float32))

    @property
    def _outputs(self) -> Callable[[NDArray[np.generic]], Sequence[Rows]]:
        return self.model.loaded().outputs

    def _label(self, features: Rows) -> Pixels:
        logits = self._outputs(features)[0]
        best = logits[:, 1:].argmax(axis=1)
        labels = np.where(logits[:, 0] > self._thresholds[best], best, self._classes - 1)
        return labels.astype(np.uint8)
