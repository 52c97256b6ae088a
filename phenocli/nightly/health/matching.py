"""How far the scene has moved between two thumbnails.

Phase correlation (Kuglin and Hines 1975) of the fine detail, which light and colour hardly change.
Tiles are matched one by one, so that a swaying branch or a printed banner has one vote among many,
and a turn or a zoom shows as well as a pan.
"""

from itertools import product
from statistics import correlation
from typing import cast

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels, resize
from phenocli.nightly.health.shifts import Match

Plane = NDArray[np.float32]

_TILES = 3  # a side
_MIN_TILES = 3
_MIN_SIDE_PX = 48
_BANNER_SHARE = 0.08  # of the height, at the top and at the bottom
_MIN_PEAK = 6.0  # standard deviations above the rest of the correlation surface
_NOISE_LEVELS = 2.0
_SNOW_LEVEL, _SNOW_SHARE = 130, 0.1  # of the lower half


def compare_views(earlier: bytes, later: bytes) -> list[float]:
    """Return the fields of a `Match`."""
    first, second = (simplejpeg.decode_jpeg(jpeg) for jpeg in (earlier, later))
    height, width = first.shape[:2]
    if min(height, width) < _MIN_SIDE_PX:
        return list(Match())
    rows = slice(round(height * _BANNER_SHARE), round(height * (1 - _BANNER_SHARE)))
    old, new = (_detail(resize(picture, (width, height))[rows]) for picture in (first, second))
    moves = _tile_moves(old, new) / width
    if len(moves) < _MIN_TILES:
        return list(Match(unlikeness=_unlikeness(first, second)))
    right, down = np.median(moves, axis=0)
    numbers = right, down, np.median(np.hypot(*moves.T))
    return list(Match(len(moves), *(round(float(number), 6) for number in numbers)))


def _detail(picture: Pixels) -> Plane:
    """Return the fine detail at an even contrast, so that shade counts as much as the skyline."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 2)
    return cast(Plane, detail / (cv2.blur(np.abs(detail), (9, 9)) + _NOISE_LEVELS))


def _tile_moves(old: Plane, new: Plane) -> NDArray[np.float64]:
    """Return (right, down) in pixels for each tile that is found again."""
    whole = _move(old, new) or (0.0, 0.0)  # at most half the picture
    right, down = round(whole[0]), round(whole[1])
    height, width = old.shape[0] - abs(down), old.shape[1] - abs(right)
    old = old[max(0, -down) :, max(0, -right) :]
    new = new[max(0, down) :, max(0, right) :]
    tall, wide = height // _TILES, width // _TILES
    moves = []
    for row, column in product(range(_TILES), repeat=2):
        tile = slice(row * tall, (row + 1) * tall), slice(column * wide, (column + 1) * wide)
        if move := _move(old[tile], new[tile]):
            moves.append((move[0] + right, move[1] + down))
    return np.array(moves, np.float64).reshape(-1, 2)


def _move(old: Plane, new: Plane) -> tuple[float, float] | None:
    height, width = map(cv2.getOptimalDFTSize, old.shape)
    first, second = (
        cv2.dft(np.pad(plane, ((0, height - old.shape[0]), (0, width - old.shape[1]))))
        for plane in (old, new)
    )
    surface = np.fft.fftshift(cv2.idft(cv2.mulSpectrums(second, first, 0, conjB=True)))
    _, peak, _, (x, y) = cv2.minMaxLoc(surface)
    if peak <= _MIN_PEAK * surface.std() or not (0 < x < width - 1 and 0 < y < height - 1):
        return None
    return (
        x - width // 2 + _vertex(*surface[y, x - 1 : x + 2]),
        y - height // 2 + _vertex(*surface[y - 1 : y + 2, x]),
    )


def _vertex(before: float, peak: float, after: float) -> float:
    """Place a peak between pixels, by the parabola through three of them."""
    bend = 2 * peak - before - after
    return float((after - before) / (2 * bend)) if bend > 0 else 0.0


def _unlikeness(first: Pixels, second: Pixels) -> float:
    """Return one minus the correlation of the coarse layouts, or 0 if weather may be the cause."""
    layouts = []
    for picture in (first, second):
        layout = resize(picture, (16, 12)).astype(np.float64)
        _, green, blue = resize(picture, (64, 48))[24:].T
        is_white = (green > _SNOW_LEVEL) & (blue > 0.9 * green)
        if is_white.mean() > _SNOW_SHARE or layout[..., 1].std() < _NOISE_LEVELS:
            return 0.0
        layouts.append(layout[..., 1].ravel().tolist())
    return round(float(1 - correlation(*layouts)), 3)
