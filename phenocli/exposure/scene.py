"""Judging the light, the air, the lens and the colour by the whole scene.

A camera may show mostly sky, sea or snow. So the scene is cut into cells, and most features are
quantiles over them: a frame is clear if its best cells are, however few those are.
"""

import math
from typing import cast

import cv2
import numpy as np
from cv2.typing import MatLike

from phenocli.exposure.features import halo_features, halved
from phenocli.frames.pictures import Pixels
from phenocli.models.logistic import quantiles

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


def scene_features(scene: Pixels) -> dict[str, float]:
    """Return the inputs of the shipped model. Those that vary by factors are logarithms."""
    grey = cast(Pixels, cv2.cvtColor(scene, cv2.COLOR_RGB2GRAY))
    features = _detail_features(grey) | _light_features(scene) | _colour_features(scene)
    # The sun and lit fog fade out from white. Any sky fades from a lower level.
    whiteness = min(max((math.exp(features["luma_95"]) - 200) / 40, 0), 1)
    halos = halo_features(grey, None).items()
    return features | {name: whiteness * min(share, _WIDE_HALO) for name, share in halos}


def _cells(plane: MatLike) -> MatLike:
    return cv2.resize(plane, _GRID, interpolation=cv2.INTER_AREA)


def _detail(plane: MatLike, kernel: MatLike = _SECOND_DIFFERENCE) -> MatLike:
    return np.abs(cv2.filter2D(plane, cv2.CV_32F, kernel))


def _detail_features(grey: Pixels) -> dict[str, float]:
    """Measure contrast at three scales. Texture has it both ways, unlike a skyline or a streak."""
    plane: MatLike = grey.astype(np.float32)
    scales = []
    for _ in range(3):
        scales.append(
            [_cells(_detail(plane, k)) for k in (_SECOND_DIFFERENCE, _SECOND_DIFFERENCE.T)]
        )
        plane = cv2.pyrDown(plane)
    level = _cells(plane) + 12  # so that noise in black is no contrast
    texture, edges = np.min(scales, axis=1), np.sum(scales, axis=1)
    best = np.argsort(texture[1] / level, axis=None)[-_BEST_CELLS:]
    fine, medium, coarse = edges.reshape(3, -1)[:, best]
    top, _, bottom = np.split(np.log(edges[0] / level + 0.02), 3)
    return {
        **quantiles("focus", (fine - 2 * _ROUNDING_DETAIL) / (medium + 1), 20, 50, 80),
        **quantiles("coarse_focus", medium / (coarse + 1), 50),
        **quantiles("texture", np.log(texture[0] / level + 0.02), 93),
        **quantiles("edges", np.log(edges[1] / level + 0.02), 90, 96),
        **quantiles("top_edges", top, 85),
        **quantiles("bottom_edges", bottom, 50, 85),
        **quantiles("grain", np.log1p(texture[0] / (texture[2] + 0.5)), 10, 50),
    }


def _light_features(scene: Pixels) -> dict[str, float]:
    """Measure brightness, clipping, and the veil that lifts each cell's darkest value."""
    sample = cv2.resize(scene, (6 * _GRID[0], 6 * _GRID[1]), interpolation=cv2.INTER_NEAREST)
    red, green, blue = cv2.split(sample)
    luma = cv2.cvtColor(sample, cv2.COLOR_RGB2GRAY).astype(np.float32)
    levels = np.log(luma[::2, ::2] + 5)
    is_burnt = cv2.max(cv2.max(red, green), blue) > _BURNT
    darkest = cv2.erode(cv2.min(cv2.min(red, green), blue), np.ones((6, 6), np.uint8))[3::6, 3::6]
    colour_detail = _detail(cv2.subtract(red, green, dtype=cv2.CV_32F))
    features = quantiles("luma", levels, 3, 50, 75, 95)
    return features | {
        **quantiles("ground_luma", levels[len(levels) // 2 :], 10),
        **quantiles("veil", darkest / np.exp(features["luma_95"]), 5),
        **quantiles("local_veil", darkest / (_cells(luma) + 4), 5, 50),
        **quantiles("colour_grain", np.log(_cells(colour_detail) + 4), 10),
        "burnt": np.count_nonzero(is_burnt) / is_burnt.size,
        "ground_burnt": 2 * np.count_nonzero(is_burnt[len(is_burnt) // 2 :]) / is_burnt.size,
    }


def _colour_features(scene: Pixels) -> dict[str, float]:
    """Measure the range of hues. Under a cast, even the pixels least like it are tinted."""
    small = cv2.resize(scene, (4 * _GRID[0], 4 * _GRID[1]), interpolation=cv2.INTER_AREA)
    red, green, blue = small.reshape(-1, 3).T.astype(np.float32)
    total = red + green + blue
    # Orange needs both steps, so that neither yellow-green leaves nor red litter have much of it.
    orange = np.minimum(red - green, green - blue)
    hues = np.array([red - blue, green - (red + blue) / 2, np.minimum(red, blue) - green, orange])
    hues /= total + 30
    order = np.argsort(total)
    shadow, highlight = hues[:, order[:300]].mean(axis=1), hues[:, order[-150:]].mean(axis=1)
    is_midtone = (total > 45) & (total < 660)
    warm, greenness, magenta, orange = hues[:, is_midtone] if is_midtone.any() else hues
    return {
        **quantiles("warm", warm, 2, 50),
        **quantiles("orange", orange, 2, 15, 50, 98),
        **quantiles("green", greenness, 2, 50, 85, 98),
        **quantiles("magenta", magenta, 50),
        **quantiles("saturation", np.hypot(warm, greenness), 90),
        "highlight_magenta": float(highlight[2]),
        "shadow_magenta": float(shadow[2]),
    }


def is_corrupt(scene: Pixels) -> bool:
    """Tell that a part of the rows is no picture, though the file is whole.

    Such rows are coloured noise, or at the foot one row repeated or a decoder's plain fill.
    """
    count = len(scene) // _BAND_PX
    if count < 8 or scene.shape[1] < 2 * _GRID[0]:
        return False
    planes = cv2.cvtColor(scene[len(scene) % _BAND_PX :][::2], cv2.COLOR_RGB2YCrCb)
    luma = planes[..., 0].astype(np.float32)

    def by_band(plane: MatLike, columns: int = 1) -> MatLike:
        return cv2.resize(plane, (columns, count), interpolation=cv2.INTER_AREA).squeeze()

    detail = by_band(_detail(planes))
    luma_detail, colour_detail = detail[:, 0], detail[:, 1:].min(axis=1)
    structure = np.abs(np.diff(by_band(luma, _GRID[0]), axis=1)).mean(axis=1)
    is_noise = colour_detail > _NOISY_COLOUR * np.maximum(luma_detail + 2, 3 * structure + 3)
    is_noise &= colour_detail > _SENSOR_NOISE
    downwards = by_band(np.abs(np.diff(luma, axis=0, prepend=luma[1:2])))
    is_smear = downwards < _SMEARED * (luma_detail - 2)
    foot = scene[-3 * _BAND_PX :: 4, ::8, None, :].astype(np.int16)
    is_filled = (np.abs(foot - _FILLS_RGB) <= 3).all(axis=(0, 1, 3)).any()
    has_picture = np.mean(is_noise | is_smear | (luma_detail < _ROUNDING_DETAIL)) < 0.9
    return bool(has_picture and (is_noise.sum() >= 2 or is_smear[-3:].all() or is_filled))
