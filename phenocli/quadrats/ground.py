"""Bare ground, drawn or found in pictures, from which a model learns what is not a plant."""

import colorsys
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels, resize

_CORNER = 0.3  # of a picture's shorter side
_CORNER_SIZE = 128, 128


def draw_ground(random: Generator, size_px: int) -> Pixels:
    """Return soil, sand, gravel or rock, from smooth to stony, at times with a frame's slat."""
    side = int(size_px * random.uniform(0.4, 1.2))
    colour = _earth_colour(random)
    ground = np.full((side, side, 3), colour, np.float32)
    if random.random() < 0.45:
        _scatter_stones(random, ground, colour)
    if random.random() < 0.1:
        start, end = (random.random((2, 2)) * side).astype(int).tolist()
        cv2.line(ground, start, end, _earth_colour(random).tolist(), max(side // 12, 1))
    for cells in (3, 9, 27, 81, side):
        if random.random() < 0.6:
            channels = 3 if random.random() < 0.25 else 1
            noise = random.standard_normal((cells, cells, channels), np.float32)
            grain = cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)
            ground += np.atleast_3d(grain) * (random.uniform(0, 5) ** 2 / channels**0.5)
    return resize(ground.clip(0, 255).astype(np.uint8), (size_px, size_px))


def earthy_corners(picture: Pixels) -> list[Pixels]:
    """Return the corners that have only the colours of earth. The plant is in the middle."""
    side = max(round(_CORNER * min(picture.shape[:2])), 1)
    places = product((slice(side), slice(-side, None)), repeat=2)
    return [resize(picture[p], _CORNER_SIZE).copy() for p in places if _is_earthy(picture[p])]


def patch_ground(corners: Sequence[Pixels], random: Generator, size_px: int) -> Pixels:
    across = int(random.integers(1, 4))
    chosen = random.integers(len(corners), size=(across, across))
    rows = [np.hstack([np.rot90(corners[n], int(random.integers(4))) for n in r]) for r in chosen]
    return resize(np.vstack(rows), (size_px, size_px))


def _is_earthy(pixels: Pixels) -> bool:
    hue, saturation, value = cv2.split(cv2.cvtColor(resize(pixels, (32, 32)), cv2.COLOR_RGB2HSV))
    is_brown = (hue <= 24) & ((saturation < 150) | (value < 140))  # hues run to 180
    is_grey = (saturation < 30) | (value < 30)
    is_petal = (saturation < 30) & (value > 200)
    return bool(np.mean((is_brown | is_grey) & ~is_petal) >= 0.95 and np.median(value) > 45)


def _earth_colour(random: Generator) -> NDArray[np.float32]:
    hue, saturation = random.uniform(0.02, 0.14), max(random.uniform(-0.15, 0.65), 0)
    rgb = colorsys.hsv_to_rgb(hue, saturation, np.clip(random.normal(0.48, 0.22), 0, 1))
    return 255 * np.array(rgb, np.float32)


def _scatter_stones(
    random: Generator, ground: NDArray[np.float32], colour: NDArray[np.float32]
) -> None:
    side = len(ground)
    radius = side * np.exp(random.uniform(np.log(0.015), np.log(0.15)))
    count = int(random.uniform(0.05, 0.8) * (side / radius) ** 2) + 1
    angles = np.linspace(0, 2 * np.pi, 7, endpoint=False) + random.uniform(0, 0.8, (count, 7))
    reach = radius * random.lognormal(0, 0.3, (count, 1)) * random.uniform(0.6, 1.2, (count, 7))
    outlines = np.stack([np.cos(angles), np.sin(angles)], axis=2) * reach[..., None]
    outlines += random.uniform(0, side, (count, 1, 2))
    palette = np.array([colour, colour, _earth_colour(random), _earth_colour(random)])
    tints = palette[random.integers(4, size=count)] * random.lognormal(0, 0.25, (count, 1))
    for outline, tint in zip(outlines.astype(np.int32), tints, strict=True):
        cv2.fillPoly(ground, [outline + int(radius / 5) + 1], (0.5 * colour).tolist())  # a shadow
        cv2.fillPoly(ground, [outline], tint.tolist())
    cv2.GaussianBlur(ground, (0, 0), random.uniform(0.4, 0.5 + radius / 8), ground)
