"""Judging the light, the air, the lens and the colour by the whole scene.

A camera may show mostly sky, sea or snow. So the scene is cut into cells, and most features are
quantiles over them: a frame is clear if its best cells are, however few those are.
"""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from cv2.typing import MatLike

from phenocli.exposure.features import halo_features
from phenocli.frames.pictures import Pixels, halved, resize
from phenocli.models.logistic import Features, quantiles

SCENE_SIZE = 256, 192  # px: blur still shows, and the smallest webcam archives have this size
_GRID = 16, 12
_BEST_CELLS = 16
_SECOND_DIFFERENCE = np.array([[-1, 2, -1]], np.float32)
_ROUNDING_DETAIL = 0.6  # the mean second difference that 8-bit rounding leaves in a smooth slope
_BURNT = 248
_WIDE_HALO = 0.06  # a share of the picture; a wider one says no more
_BAND_PX = 8
# In the real frames at hand, colour has at most 0.24 of the fine detail of luma. In bands of
# noise it has 0.65 or more.
_NOISY_COLOUR = 0.45
_SENSOR_NOISE = 5  # in colour detail; a poor sensor in an even sky stays below it
_SMEARED = 0.1  # change down the columns, over that along the rows; real frames have over 0.4
_FILLS_RGB = np.array([(128, 128, 128), (0, 135, 0)])  # what decoders paint where data ran out


def scene_of(picture: Pixels) -> Pixels:
    """Reduce a picture to `SCENE_SIZE` or a little less. A smaller one is not enlarged."""
    picture = halved(picture, SCENE_SIZE[0] * 3 // 2)
    size = min(picture.shape[1], SCENE_SIZE[0]), min(picture.shape[0], SCENE_SIZE[1])
    return cast(Pixels, cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR))


def scene_features(scenes: Sequence[Pixels]) -> Features:
    """Return the inputs of the shipped model. Those that vary by factors are logarithms."""
    greys = [cast(Pixels, cv2.cvtColor(scene, cv2.COLOR_RGB2GRAY)) for scene in scenes]
    features = _detail_features(greys) | _light_features(scenes) | _colour_features(scenes)
    # The sun and lit fog fade out from white. Any sky fades from a lower level.
    whiteness = ((np.exp(features["luma_95"]) - 200) / 40).clip(0, 1)
    for name in "halo_across", "halo_down":
        features[name] = np.zeros(len(scenes))
    for n in np.flatnonzero(whiteness):
        for name, share in halo_features(greys[n], None).items():
            features[name][n] = whiteness[n] * min(share, _WIDE_HALO)
    return features


def _cells(plane: MatLike, scenes: int = 1) -> MatLike:
    """Average a plane over the grid. It may have several scenes, one below the other."""
    return cv2.resize(plane, (_GRID[0], scenes * _GRID[1]), interpolation=cv2.INTER_AREA)


def _detail(plane: MatLike, kernel: MatLike = _SECOND_DIFFERENCE) -> MatLike:
    return np.abs(cv2.filter2D(plane, cv2.CV_32F, kernel))


def _detail_cells(grey: Pixels) -> list[MatLike]:
    """Return the detail across and down at each of three scales, and then the level."""
    plane: MatLike = grey.astype(np.float32)
    cells = []
    for _ in range(3):
        cells += [_cells(_detail(plane, k)) for k in (_SECOND_DIFFERENCE, _SECOND_DIFFERENCE.T)]
        plane = cv2.pyrDown(plane)
    return [*cells, _cells(plane)]


def _detail_features(greys: Sequence[Pixels]) -> Features:
    """Measure contrast at three scales. Texture has it both ways, unlike a skyline or a streak."""
    cells = np.array(list(map(_detail_cells, greys))).reshape(len(greys), 7, -1).swapaxes(0, 1)
    across, down, level = cells[0:6:2], cells[1:6:2], cells[6] + 12  # noise in black is no contrast
    texture, edges = np.minimum(across, down), across + down
    best = np.argsort(texture[1] / level)[None, :, -_BEST_CELLS:]
    fine, medium, coarse = np.take_along_axis(edges, best, axis=2)
    top, _, bottom = np.hsplit(np.log(edges[0] / level + 0.02), 3)
    return {
        **quantiles("focus", (fine - 2 * _ROUNDING_DETAIL) / (medium + 1), 20, 50, 80),
        **quantiles("coarse_focus", medium / (coarse + 1), 50),
        **quantiles("texture", np.log(texture[0] / level + 0.02), 93),
        **quantiles("edges", np.log(edges[1] / level + 0.02), 90, 96),
        **quantiles("top_edges", top, 85),
        **quantiles("bottom_edges", bottom, 50, 85),
        **quantiles("grain", np.log1p(texture[0] / (texture[2] + 0.5)), 10, 50),
    }


def _light_features(scenes: Sequence[Pixels]) -> Features:
    """Measure brightness, clipping, and the veil that lifts each cell's darkest value."""
    count, size = len(scenes), (6 * _GRID[0], 6 * _GRID[1])
    samples = np.vstack([cv2.resize(one, size, interpolation=cv2.INTER_NEAREST) for one in scenes])
    red, green, blue = cv2.split(samples)
    luma = cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY).astype(np.float32)
    levels = np.log(luma[::2, ::2] + 5).reshape(count, 2, -1)  # the upper and the lower half
    is_burnt = cv2.max(cv2.max(red, green), blue) > _BURNT
    burnt = np.array([np.count_nonzero(half) / half.size for half in np.split(is_burnt, 2 * count)])
    darkest = cv2.erode(cv2.min(cv2.min(red, green), blue), np.ones((6, 6), np.uint8))[3::6, 3::6]
    colour_detail = _detail(cv2.subtract(red, green, dtype=cv2.CV_32F))
    darkest, level, colour_grain = (
        cells.reshape(count, -1)
        for cells in (darkest, _cells(luma, count), _cells(colour_detail, count))
    )
    features = quantiles("luma", levels, 3, 50, 75, 95)
    return features | {
        **quantiles("ground_luma", levels[:, 1], 10),
        **quantiles("veil", darkest / np.exp(features["luma_95"])[:, None], 5),
        **quantiles("local_veil", darkest / (level + 4), 5, 50),
        **quantiles("colour_grain", np.log(colour_grain + 4), 10),
        "burnt": (burnt[::2] + burnt[1::2]) / 2,
        "ground_burnt": burnt[1::2],
    }


def _colour_features(scenes: Sequence[Pixels]) -> Features:
    """Measure the range of hues. Under a cast, even the pixels least like it are tinted."""
    size = 4 * _GRID[0], 4 * _GRID[1]
    small = [resize(halved(scene, 2 * size[0] - 1), size) for scene in scenes]
    red, green, blue = np.array(cv2.split(np.vstack(small)), "f4").reshape(3, len(scenes), -1)
    total = red + green + blue
    scale = 1 / (total + 30)
    magenta = (np.minimum(red, blue) - green) * scale
    ends = quantiles("total", total, 10, 95)
    is_shadow, is_highlight = total <= ends["total_10"][:, None], total >= ends["total_95"][:, None]
    is_midtone = (total > 45) & (total < 660)
    is_midtone |= ~is_midtone.any(axis=1, keepdims=True)
    midtones, last = is_midtone.sum(axis=1), ~is_midtone * np.float32(9)  # others sort after them
    warm, greenness = (red - blue) * scale, (green - (red + blue) / 2) * scale
    # Orange needs both steps, so that neither yellow-green leaves nor red litter have much of it.
    orange = np.minimum(red - green, green - blue) * scale
    return {
        **quantiles("warm", warm + last, 2, 50, counts=midtones),
        **quantiles("orange", orange + last, 2, 15, 50, 98, counts=midtones),
        **quantiles("green", greenness + last, 2, 50, 85, 98, counts=midtones),
        **quantiles("magenta", magenta + last, 50, counts=midtones),
        **quantiles("saturation", cv2.magnitude(warm, greenness) + last, 90, counts=midtones),
        "highlight_magenta": (magenta * is_highlight).sum(axis=1) / is_highlight.sum(axis=1),
        "shadow_magenta": (magenta * is_shadow).sum(axis=1) / is_shadow.sum(axis=1),
    }


def is_corrupt(scene: Pixels) -> bool:
    """Tell that a part of the rows is no picture, though the file is whole.

    Such rows are coloured noise, or at the foot one row repeated or a decoder's plain fill.
    """
    count = len(scene) // _BAND_PX
    if count < 8 or scene.shape[1] < 2 * _GRID[0]:
        return False
    planes = cv2.split(cv2.cvtColor(scene[len(scene) % _BAND_PX :][::2], cv2.COLOR_RGB2YCrCb))
    luma = planes[0].astype(np.float32)

    def by_band(plane: MatLike) -> MatLike:
        return cv2.reduce(plane.reshape(count, -1), 1, cv2.REDUCE_AVG).ravel()

    luma_detail, *chroma_details = (by_band(_detail(plane)) for plane in planes)
    colour_detail = np.minimum(*chroma_details)
    is_noise = colour_detail > _SENSOR_NOISE
    if is_noise.any():
        cells = cv2.resize(luma, (_GRID[0], count), interpolation=cv2.INTER_AREA)
        structure = by_band(np.abs(np.diff(cells)))
        is_noise &= colour_detail > _NOISY_COLOUR * np.maximum(luma_detail + 2, 3 * structure + 3)
    downwards = by_band(cv2.absdiff(luma, np.concatenate([luma[1:2], luma[:-1]])))
    is_smear = downwards < _SMEARED * (luma_detail - 2)
    foot = scene[-3 * _BAND_PX :: 4, ::8].reshape(-1, 1, 3)
    is_filled = any(cv2.inRange(foot, fill - 3, fill + 3).all() for fill in _FILLS_RGB)
    if not (np.count_nonzero(is_noise) >= 2 or is_smear[-3:].all() or is_filled):
        return False
    return bool(np.mean(is_noise | is_smear | (luma_detail < _ROUNDING_DETAIL)) < 0.9)
