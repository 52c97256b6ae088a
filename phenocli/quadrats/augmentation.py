"""Drawn training pictures: bare ground, views of a single plant, and mosaics of several."""

import colorsys
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from phenocli.frames.pictures import Picture, Pixels, largest_shrink, resize
from phenocli.quadrats.tiles import Box

Floats = NDArray[np.float32]

_CORNER = 0.3  # of a picture's shorter side
_CORNER_SIZE = 128, 128
_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_WIDTHS = 0.3, 1.6  # of a view, in widths of the picture
_PERSPECTIVE, _MAX_TURN_DEG, _JITTER = 0.2, 20, 0.4
_MOST_SPECIES = 6


def draw_ground(random: Generator, size_px: int) -> Pixels:
    """Return soil, sand, gravel or rock, from smooth to stony, at times under a measuring tape."""
    side = int(size_px * random.uniform(0.4, 1.2))
    colour = _earth_colour(random)
    ground = np.full((side, side, 3), colour, np.float32)
    if random.random() < 0.45:
        _scatter_stones(random, ground, colour)
    if random.random() < 0.1:  # a twig, or a slat of the frame
        start, end = (random.random((2, 2)) * side).astype(int).tolist()
        cv2.line(ground, start, end, _earth_colour(random).tolist(), max(side // 12, 1))
    for cells in (3, 9, 27, 81, side):
        if random.random() < 0.6:
            channels = 3 if random.random() < 0.25 else 1
            grain = _noise(random, side, cells, channels)
            ground += grain * (random.uniform(0, 5) ** 2 / channels**0.5)
    if random.random() < 0.25:
        _heap_scree(random, ground)
    pixels = ground.clip(0, 255).astype(np.uint8)
    while random.random() < 0.2:
        _lay_tape(random, pixels)
    return resize(pixels, (size_px, size_px))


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


def _earth_colour(random: Generator) -> Floats:
    hue, saturation = random.uniform(0.02, 0.14), max(random.uniform(-0.15, 0.65), 0)
    rgb = colorsys.hsv_to_rgb(hue, saturation, np.clip(random.normal(0.48, 0.22), 0, 1))
    return 255 * np.array(rgb, np.float32)


def _scatter_stones(random: Generator, ground: Floats, colour: Floats) -> None:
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


def _heap_scree(random: Generator, ground: Floats) -> None:
    """Raise pale stones of several sizes out of dark soil, and light them from one side."""
    side = len(ground)
    height = np.zeros((side, side, 1), np.float32)
    for cells in np.exp(random.uniform(np.log(4), np.log(45), 3)).astype(int).tolist():
        relief = _noise(random, side, cells) + 0.2 * _noise(random, side, 4 * cells)
        height = np.maximum(height, (relief - random.uniform(0.2, 1.3)).clip(0) / cells**0.5)
    stone = (_earth_colour(random) + random.uniform(150, 255)) / 2 + random.uniform(0, 40)
    stone = stone * (1 + 0.12 * _noise(random, side, 16) + 0.08 * _noise(random, side, side // 2))
    ground *= 0.8 + 0.15 * _noise(random, side, side // 2)
    ground[:] = np.where(height > 0, stone, ground)
    upwind = np.roll(height, random.integers(-side // 40 - 1, side // 40 + 2, 2), (0, 1))
    ground *= (1 + random.uniform(3, 9) * (height - upwind)).clip(0.2, 1.15)


def _lay_tape(random: Generator, pixels: Pixels) -> None:
    side = len(pixels)
    width = max(round(side * random.uniform(0.08, 0.3)), 2)
    shade = random.uniform(215, 255) - random.uniform(0, 15, 3)
    strip = np.full((width, 2 * side, 3), shade, np.uint8)
    for number, x in enumerate(range(0, 2 * side, width)):
        ink = (220, 50, 80) if random.random() < 0.2 else random.integers(20, 150, 3).tolist()
        cv2.putText(strip, str(number), (x, round(0.8 * width)), 0, width / 70, ink)
        strip[: width // 5, x : x + width : max(width // 6, 2)] //= 2
    angle = random.choice((0, 90)) + random.normal(0, 15)
    turn = cv2.getRotationMatrix2D((side, width / 2), angle, 1)
    turn[:, 2] = turn[:, 2] + (random.uniform(0, side, 2) - (side, width / 2))
    cv2.warpAffine(strip, turn, (side, side), pixels, borderMode=cv2.BORDER_TRANSPARENT)


def _noise(random: Generator, side: int, cells: int, channels: int = 1) -> Floats:
    coarse = random.standard_normal((cells, cells, channels), np.float32)
    smooth = cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
    return np.asarray(smooth, np.float32).reshape(side, side, channels)


def draw_view(picture: Pixels, grounds: Sequence[Pixels], random: Generator) -> Pixels:
    """Crop, flip, tilt, turn and recolour a square picture, as Herasimchyk et al. (2025) do.

    The crop may reach beyond the picture, as a tile does beyond a plant, and then shows ground.
    """
    ground = grounds[int(random.integers(len(grounds)))]
    width = np.exp(random.uniform(*np.log(_WIDTHS)))
    corners = _SQUARE * np.where(random.random(2) < (0.5, 0.25), -1, 1)
    stretch = np.exp(random.uniform(-0.15, 0.15) * np.array([1, -1]))
    if random.random() < 0.5:
        corners = corners * (1 - random.uniform(0, _PERSPECTIVE, (4, 2)))
        turn = np.radians(random.uniform(-_MAX_TURN_DEG, _MAX_TURN_DEG))
        corners = corners @ np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    corners = corners * width * stretch + 0.5 + random.uniform(-0.35, 0.35, 2)
    warp = cv2.getPerspectiveTransform(
        (corners * len(picture)).astype(np.float32),
        ((_SQUARE + 0.5) * len(ground)).astype(np.float32),
    )
    view = ground.copy()
    cv2.warpPerspective(picture, warp, view.shape[:2], view, borderMode=cv2.BORDER_TRANSPARENT)
    return _recolour(view, random) if random.random() < 0.5 else view


def _recolour(view: Pixels, random: Generator) -> Pixels:
    brightness, contrast, saturation = random.uniform(1 - _JITTER, 1 + _JITTER, 3)
    luma = np.array([0.299, 0.587, 0.114])
    mixing = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * luma)
    offset = brightness * (1 - contrast) * (luma @ cv2.mean(view)[:3])
    return cast(Pixels, cv2.transform(view, np.column_stack([mixing, np.full(3, offset)])))


class Mosaic(NamedTuple):
    pixels: Pixels
    species: set[int]


def draw_mosaic(
    paths: dict[int, list[str]], number: int, side_px: int, random: Generator
) -> Mosaic:
    """Lay 1 to 6 species, by `number`, on bare ground. `paths` holds each species' pictures."""
    chosen = random.permutation(list(paths))[: number % _MOST_SPECIES + 1].tolist()
    cells = list(_uneven_cells(side_px, int(random.integers(2 + (len(chosen) > 3), 6)), random))
    count = max(round(len(cells) * random.uniform(0.2, 0.95)), len(chosen))
    shown = [*chosen, *random.choice(chosen, count - len(chosen)).tolist()]
    pixels = draw_ground(random, side_px).copy()
    for species, cell in zip(shown, random.permutation(cells), strict=False):
        size = np.ceil(cell[2:] * random.uniform(0.75, 1)).astype(int)
        left, top = cell[:2] + random.integers(cell[2:] - size + 1)
        picture = Picture(paths[species][random.integers(len(paths[species]))])
        plant = picture.pixels(largest_shrink(min(picture.size) / max(size)))
        pixels[top : top + size[1], left : left + size[0]] = resize(plant, tuple(size.tolist()))
    return Mosaic(pixels, set(chosen))


def _uneven_cells(side_px: int, across: int, random: Generator) -> Iterator[Box]:
    def cuts() -> list[int]:
        lengths = np.cumsum([0, *random.uniform(0.7, 1.3, across)])
        return [round(side_px * length / lengths[-1]) for length in lengths]

    for top, bottom in pairwise(cuts()):
        for left, right in pairwise(cuts()):
            yield Box(left, top, right - left, bottom - top)
