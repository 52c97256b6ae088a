"""The exposure features of a patch of pixels. docs/methods/frames.md has their definitions."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from cv2.typing import MatLike

from phenocli.exposure.masks import Mask
from phenocli.frames.pictures import Pixels
from phenocli.numeric import Floats

_STRIP_PIXELS = 80_000  # as 32-bit RGB, about 1 MB
_BINS_PER_LIGHTNESS = 40
_LIGHTNESS = np.arange(100 * _BINS_PER_LIGHTNESS + 1) / _BINS_PER_LIGHTNESS
_LAPLACIAN_OFFSET = 1024  # makes it positive, so that a masked norm gives its sum
_GRADIENT_BINS = 1443  # a Sobel gradient of 8-bit values is at most 4 * 255 * sqrt(2)


def strips(pixels: MatLike, overlap: int = 0) -> Iterator[tuple[MatLike, slice, slice]]:
    """Cut a picture into strips that stay in the processor's cache while they are worked on.

    Yields a strip with `overlap` more rows on each side, where its own rows lie in that, and
    where they lie in the picture.
    """
    count = math.ceil(pixels.shape[0] * pixels.shape[1] / _STRIP_PIXELS)
    step = max(math.ceil(pixels.shape[0] / count), 32)
    for top in range(0, pixels.shape[0], step):
        above = min(top, overlap)
        strip = pixels[top - above : top + step + overlap]
        yield strip, slice(above, above + step), slice(top, top + step)


def tone_features(grey: Pixels, mask: Mask) -> dict[str, float]:
    """Return the shares of clipped and nearly clipped pixels, and the entropy [bits]."""
    shares = _histogram(grey, mask.inside, 256).astype(np.float64) / mask.count
    present = shares[shares > 0]
    return {
        "clip_low": shares[:13].sum(),  # 12 / 255 < 0.05 < 13 / 255
        "clip_high": shares[243:].sum(),
        "near_clip": shares[180:243].sum(),
        "entropy": -float(present @ np.log2(present)),
    }


def colour_features(rgb: Pixels, mask: Mask) -> dict[str, float]:
    """Return the statistics of lightness, saturation and colourfulness."""
    counts = np.zeros(len(_LIGHTNESS))
    sums = np.zeros(7)
    for strip, _, rows in strips(rgb):
        inside = mask.of_rows(rows)
        unit = strip.astype(np.float32)
        unit *= np.float32(1 / 255)
        lightness = cv2.cvtColor(unit, cv2.COLOR_RGB2Lab, unit)[..., 0] * _BINS_PER_LIGHTNESS
        counts += _histogram((lightness + 0.5).astype(np.uint16), inside, len(_LIGHTNESS))
        # Black adds nothing to any of the sums below.
        red, green, blue = cv2.split(strip if inside is None else cv2.copyTo(strip, inside))
        brightest = cv2.max(cv2.max(red, green), blue)
        chroma = cv2.subtract(brightest, cv2.min(cv2.min(red, green), blue))
        saturation = cv2.divide(chroma, cv2.max(brightest, np.ones_like(red)), dtype=cv2.CV_32F)
        pairs = (red, green), (red, blue), (green, blue)
        sums += [
            *(cv2.sumElems(plane)[0] for plane in (saturation, red, green, blue)),
            *(cv2.norm(first, second, cv2.NORM_L2SQR) for first, second in pairs),
        ]
    sat_mean, r, g, b, rg_square, rb_square, gb_square = sums / mask.count
    rg, yb = r - g, (r + g) / 2 - b
    yb_square = (rb_square + gb_square) / 2 - rg_square / 4
    spread = math.sqrt(max(rg_square - rg**2 + yb_square - yb**2, 0))
    return _lightness_features(counts / mask.count) | {
        "sat_mean": sat_mean,
        "colorfulness": spread + 0.3 * math.hypot(rg, yb),
    }


def _lightness_features(shares: Floats) -> dict[str, float]:
    mean = float(shares @ _LIGHTNESS)
    deviation = _LIGHTNESS - mean
    weighted_square = shares * deviation * deviation
    variance = float(weighted_square.sum())
    low, median, high = _LIGHTNESS[np.searchsorted(shares.cumsum(), [0.05, 0.5, 0.95])]
    return {
        "l_mean": mean,
        "dynrng": high - low,
        "gray_skew": float(weighted_square @ deviation) / variance**1.5 if variance > 1e-12 else 0,
        "rms_contrast": math.sqrt(variance),
        "l_low": low,
        "l_median": median,
    }


def sharpness_features(grey: Pixels, mask: Mask, *, with_quantiles: bool) -> dict[str, float]:
    """Return the variance of the Laplacian, and the mean and quantiles of the Sobel gradient."""
    mask = mask.eroded(1)
    counts = np.zeros(_GRADIENT_BINS)
    sums = np.zeros(3)
    for strip, own, rows in strips(grey, overlap=1):
        inside = mask.of_rows(rows)
        across, down = (plane[own].astype(np.float32) for plane in cv2.spatialGradient(strip))
        gradient = cv2.magnitude(across, down)
        laplacian = cv2.Laplacian(strip, cv2.CV_16S, delta=_LAPLACIAN_OFFSET)[own]
        sums += [
            cv2.norm(gradient, cv2.NORM_L1, inside),
            cv2.norm(laplacian, cv2.NORM_L1, inside),
            cv2.norm(laplacian, cv2.NORM_L2SQR, inside),
        ]
        if with_quantiles:
            sampled = None if inside is None else inside[::7]
            counts += _histogram(gradient[::7], sampled, _GRADIENT_BINS)
    gradient_mean, mean, square = sums / max(mask.count, 1)
    features = {"lap_var": max(square - mean**2, 0), "sobel_mean": gradient_mean / 255}
    if with_quantiles:
        levels = np.searchsorted(counts.cumsum(), counts.sum() * np.array([0.25, 0.5, 0.9, 0.99]))
        features |= zip(("sobel_25", "sobel_50", "sobel_90", "sobel_99"), levels / 255, strict=True)
    return features


def halo_features(grey: Pixels, inside: Pixels | None) -> dict[str, float]:
    """Return the shares of the picture where brightness fades steadily, across and downwards.

    The sun in the lens has such a halo, while a burnt-out sky ends at the skyline.
    """
    step = max(max(grey.shape) // 60, 1)
    coarse = grey[::step, ::step].astype(np.int16)
    is_lit = coarse > 110
    if inside is not None:
        is_lit &= inside[::step, ::step] > 0
    count = coarse.size if inside is None else np.count_nonzero(inside[::step, ::step])
    shares: dict[str, float] = {}
    for name, levels, lit in (("halo_across", coarse.T, is_lit.T), ("halo_down", coarse, is_lit)):
        slope = np.diff(levels, axis=0)
        sign = np.sign(slope) * ((abs(slope) > 3) & (abs(slope) < 45) & lit[1:] & lit[:-1])
        steady = abs(sign[:-3] + sign[1:-2] + sign[2:-1] + sign[3:]) == 4
        shares[name] = np.count_nonzero(steady) / max(int(count), 1)
    return shares


def _histogram(plane: MatLike, inside: Pixels | None, bins: int) -> MatLike:
    return cv2.calcHist([plane], [0], inside, [bins], [0, bins]).ravel()
