"""BRISQUE (Mittal, Moorthy and Bovik 2012): 36 statistics of local contrast, and a score."""

import json
import math
from functools import cache
from importlib.resources import files
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from phenocli.exposure.features import strips
from phenocli.exposure.masks import Mask
from phenocli.frames.pictures import Pixels
from phenocli.numeric import Floats

Plane = NDArray[np.float32]

WORST_SCORE = 100.0
_WINDOW = cv2.getGaussianKernel(7, 7 / 6, cv2.CV_32F)  # as in the authors' implementation
_SHAPES = np.geomspace(0.05, 10, 400)
# E[|x|]^2 / E[x^2] of a generalised Gaussian, for each shape.
_MOMENT_RATIOS = np.array(
    [math.exp(2 * math.lgamma(2 / a) - math.lgamma(1 / a) - math.lgamma(3 / a)) for a in _SHAPES]
)


def contrast_moments(grey: Pixels, mask: Mask) -> Floats:
    """Return (2 scales, 5 signals, 4 moments) of the locally normalised contrast.

    The signals are the contrast itself and its products with four neighbours. The moments are the
    means of |x|, x^2 and x|x|, and the share of x below 0.
    """
    height, width = mask.halved.shape
    even = grey[: 2 * height, : 2 * width].astype(np.float32)
    half = cast(Plane, cv2.resize(even, (width, height), interpolation=cv2.INTER_CUBIC))
    return np.array([_scale_moments(grey, mask), _scale_moments(half, mask.halved)])


def _scale_moments(plane: Plane | Pixels, mask: Mask) -> Floats:
    mask = mask.eroded(4)
    sums = np.zeros((5, 4))
    for strip, own, rows in strips(plane, overlap=3):
        contrast = _normalised_contrast(strip.astype(np.float32, copy=False))[own]
        inside = mask.of_rows(rows)
        sums += _sums(contrast if inside is None else cast(Plane, cv2.copyTo(contrast, inside)))
    return sums / max(mask.count, 1)


def _normalised_contrast(plane: Plane) -> Plane:
    mean = cast(Plane, cv2.sepFilter2D(plane, -1, _WINDOW, _WINDOW))
    spread = cast(Plane, cv2.sepFilter2D(plane * plane, -1, _WINDOW, _WINDOW))
    contrast = plane - mean
    mean *= mean
    cv2.absdiff(spread, mean, spread)
    cv2.sqrt(spread, spread)
    spread += 1
    contrast /= spread
    return contrast


def _sums(contrast: Plane) -> list[list[float]]:
    """Sum the moments without forming the products: each is a dot product of a shifted plane."""
    width = contrast.shape[1]
    contrast[:, -1] = 0  # so that no pair wraps round from one row to the next
    values = contrast.ravel()
    size = np.abs(values)
    planes = size, size * size, size * values
    negative = values < -1e-4  # flat areas are zero but for rounding
    own = cv2.norm(contrast, cv2.NORM_L1), float(size @ size), float(size @ values)
    sums = [[*own, float(np.count_nonzero(negative))]]
    for shift in (1, width, width + 1, width - 1):
        pairs = max(len(values) - shift, 0)
        products = [float(plane[:pairs] @ plane[shift:]) for plane in planes]
        sums.append([*products, float(np.count_nonzero(negative[:pairs] ^ negative[shift:]))])
    return sums


def statistics(moments: Floats) -> Floats:
    """Fit asymmetric generalised Gaussians to (frames, 2, 5, 4) moments: (frames, 36) values."""
    size, square, signed_square, negative = np.moveaxis(moments, -1, 0)
    tiny = 1e-9
    left = np.maximum((square - signed_square) / 2 / np.maximum(negative, tiny), tiny)
    right = np.maximum((square + signed_square) / 2 / np.maximum(1 - negative, tiny), tiny)
    skew = np.sqrt(left / right)
    ratio = size**2 / np.maximum(square, tiny) * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    ratio = ratio.clip(_MOMENT_RATIOS[0], _MOMENT_RATIOS[-1])
    shape = np.interp(ratio, _MOMENT_RATIOS, _SHAPES)
    mean = (np.sqrt(right) - np.sqrt(left)) * np.sqrt(ratio)
    own = np.stack([shape[..., 0], (left[..., 0] + right[..., 0]) / 2], axis=-1)
    pairs = np.stack([shape, mean, left, right], axis=-1)[..., 1:, :].reshape(-1, 2, 16)
    return np.concatenate([own, pairs], axis=-1).reshape(-1, 36)


def regressor_inputs(moments: Floats) -> Floats:
    """Even out the statistics, whose variances span several orders of magnitude."""
    values = statistics(moments)
    return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))


def brisque_scores(moments: Floats) -> Floats:
    """Score frames from their moments. Lower is better, and a flat frame is as bad as any."""
    net = _regressor()
    inputs = regressor_inputs(moments).clip(net["low"], net["high"])
    hidden = np.tanh(inputs @ net["hidden_weights"] + net["hidden_bias"])
    scores = hidden @ net["weights"] + net["bias"]
    return np.where(moments[:, 0, 0, 1] < 1e-6, WORST_SCORE, scores)


@cache
def _regressor() -> dict[str, Floats]:
    record = json.loads(files(__package__).joinpath("brisque.json").read_bytes())
    return {name: np.array(values) for name, values in record["network"].items()}
