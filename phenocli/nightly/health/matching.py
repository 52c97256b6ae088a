"""How far the scene has moved between two thumbnails.

Cross-correlation of the fine detail, which light and colour hardly change.
Tiles are matched one by one, so that a swaying branch or a printed banner has one vote among many,
and a turn or a zoom shows as well as a pan.
"""

from itertools import product
from statistics import correlation
from typing import Any, NamedTuple, cast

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
_MIN_STRENGTH = 6.0
_MIN_LEAD, _PEAK_PX = 1.3, 4  # over the best fit that is further away than this
_TURNS_DEG = [sign * 1.5 * step for step in range(1, 11) for sign in (1, -1)]
_NOISE_LEVELS = 2.0
_SNOW_LEVEL, _SNOW_SHARE = 130, 0.1  # of the lowest third


class _Peak(NamedTuple):
    right: float
    down: float
    strength: float  # in standard deviations of the correlation surface
    is_clear: bool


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
        turn_deg = max(_TURNS_DEG, key=lambda deg: _peak(old, _turned(new, deg)[0]).strength)
        moves = _tile_moves(old, new, turn_deg) / width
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


def _tile_moves(old: Plane, new: Plane, turn_deg: float = 0) -> NDArray[np.float64]:
    """Return (right, down) in pixels for each tile that is found again, once `new` is turned."""
    height, width = old.shape
    new, turn = _turned(new, turn_deg)
    whole = _peak(old, new)
    right, down = (round(whole.right), round(whole.down)) if whole.is_clear else (0, 0)
    tall, wide = (height - abs(down)) // _TILES, (width - abs(right)) // _TILES
    undo, moves = cv2.invertAffineTransform(turn), []
    for row, column in product(range(_TILES), repeat=2):
        x, y = max(0, -right) + column * wide, max(0, -down) + row * tall
        peak = _peak(old[y:, x:][:tall, :wide], new[y + down :, x + right :][:tall, :wide])
        if peak.is_clear:
            x, y = x + wide // 2, y + tall // 2
            moves.append(undo @ (x + right + peak.right, y + down + peak.down, 1) - (x, y))
    return np.array(moves, np.float64).reshape(-1, 2)


def _turned(plane: Plane, turn_deg: float) -> tuple[Plane, NDArray[Any]]:
    height, width = plane.shape
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), turn_deg, 1)
    return cast(Plane, cv2.warpAffine(plane, turn, (width, height))), turn


def _peak(old: Plane, new: Plane) -> _Peak:
    height, width = map(cv2.getOptimalDFTSize, old.shape)
    first, second = (
        cv2.dft(np.pad(plane, ((0, height - old.shape[0]), (0, width - old.shape[1]))))
        for plane in (old, new)
    )
    surface = np.fft.fftshift(cv2.idft(cv2.mulSpectrums(second, first, 0, conjB=True)))
    _, top, _, (x, y) = cv2.minMaxLoc(surface)
    if top <= 0 or not (0 < x < width - 1 and 0 < y < height - 1):
        return _Peak(0, 0, 0, is_clear=False)
    right = x - width // 2 + _vertex(*surface[y, x - 1 : x + 2])
    down = y - height // 2 + _vertex(*surface[y - 1 : y + 2, x])
    strength = float(top / surface.std())
    # A straight skyline or a row of posts fits in many places.
    surface[max(0, y - _PEAK_PX) : y + _PEAK_PX + 1, max(0, x - _PEAK_PX) : x + _PEAK_PX + 1] = 0
    is_clear = strength > _MIN_STRENGTH and top > _MIN_LEAD * surface.max()
    return _Peak(right, down, strength, is_clear)


def _vertex(before: float, peak: float, after: float) -> float:
    """Place a peak between pixels, by the parabola through three of them."""
    bend = 2 * peak - before - after
    return float((after - before) / (2 * bend)) if bend > 0 else 0.0


def _unlikeness(first: Pixels, second: Pixels) -> float:
    """Return one minus the correlation of the coarse layouts, or 0 if weather may be the cause."""
    layouts = []
    for picture in (first, second):
        layout = resize(picture, (16, 12)).astype(np.float64)
        _, green, blue = resize(picture, (64, 48))[32:].T
        is_white = (green > _SNOW_LEVEL) & (blue > 0.9 * green)
        if is_white.mean() > _SNOW_SHARE or layout[..., 1].std() < _NOISE_LEVELS:
            return 0.0
        layouts.append(layout[..., 1].ravel().tolist())
    return round(float(1 - correlation(*layouts)), 3)
