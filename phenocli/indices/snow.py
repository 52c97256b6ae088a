"""The probability that snow lies in a region, from a sample of its pixels."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels, Size
from phenocli.models.logistic import Regressions, quantiles
from phenocli.views.regions import Area, join_areas

SNOW_MODEL = Path(__file__).with_name("snow.json")
_SAMPLE_SIZE = 48, 32  # px, each the mean of four picked ones
# Shares of a frame's height, chosen for cameras that look at or below the horizon.
_SKY_END, _GROUND_START, _BANNER_START = 0.35, 0.7, 0.93
_MOST_JUDGED_APART, _ZONES = 12, (2, 3)  # regions; zones across and down the frame

Features = dict[str, float]


@lru_cache(maxsize=4)
def snow_zones(areas: tuple[Area, ...], size: Size) -> dict[Area, Area]:
    """Return for each area the one in which its snow is judged: itself, unless there are many.

    Judging costs as much for a small area as for a large one, so many are joined with neighbours.
    """
    if len(areas) <= _MOST_JUDGED_APART:
        return {area: area for area in areas}
    neighbours = defaultdict(list)
    for area in areas:
        centre = np.add(area.box[:2], np.divide(area.size, 2))
        neighbours[tuple(centre * _ZONES // size)].append(area)
    joined = ((own, join_areas(own)) for own in neighbours.values())
    return {area: zone for own, zone in joined for area in own}


def snow_samples(frame: Pixels, area: Area) -> list[Features]:
    """Return the features of each part of a frame that must show snow, if the area is to have any.

    Sky looks like snow. So an area's top is left out where that may be sky, and an area high in
    the frame, such as a bare crown, needs snow on the ground as well.
    """
    x, y, width, height = area.box
    skipped = int(np.clip(_SKY_END * len(frame) - y, 0, height // 2))
    if area.mask is None and y + height > _BANNER_START * len(frame) > y + skipped + height / 4:
        height = int(_BANNER_START * len(frame)) - y
    mask = None if area.mask is None else area.mask[skipped:]
    samples = [snow_features(frame[y + skipped : y + height, x : x + width], mask)]
    ground = frame[int(_GROUND_START * len(frame)) : int(_BANNER_START * len(frame))]
    if 2 * y + area.size[1] < len(frame) and len(ground):
        samples.append(snow_features(ground))
    return samples


def snow_features(pixels: Pixels, mask: Pixels | None = None) -> Features:
    """Describe how much is bright, colourless or blue, and even, and what colour the rest has.

    The limits are choices; scripts/fit_snow.py fits the weight of each feature.
    """
    doubled = 2 * _SAMPLE_SIZE[0], 2 * _SAMPLE_SIZE[1]
    picked = cv2.resize(pixels, doubled, interpolation=cv2.INTER_NEAREST)
    small = cv2.resize(picked, _SAMPLE_SIZE, interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    roughness = cv2.absdiff(grey, cv2.blur(grey, (3, 3)))
    rows = np.arange(grey.size) // _SAMPLE_SIZE[0]
    planes = np.vstack([small.reshape(-1, 3).T, grey.ravel(), roughness.ravel(), rows], dtype="f4")
    if mask is not None:
        is_inside = cv2.resize(mask, _SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST).ravel() > 0
        planes = planes[:, is_inside] if is_inside.any() else planes
    red, green, blue, luma, rough, row = planes[:, np.argsort(planes[3])]
    total = red + green + blue + 30
    warm, greenness = (red - blue) / total, (green - (red + blue) / 2) / total
    is_white = (warm < 0.015) & (greenness < 0.015)
    brightest = slice(len(luma) * 17 // 20, None)
    is_near = row >= 0.7 * row.max()
    return {
        "white_130": _share(is_white & (luma > 130)),
        "white_190": _share(is_white & (luma > 190)),
        "even_white": _share(is_white & (luma > 70) & (rough < 0.02 * luma)),
        "near_white": _share((is_white & (luma > 70))[is_near]),
        "near_bright_white": _share(is_white[is_near][-max(len(row) // 25, 1) :]),
        "blue": _share((warm < -0.06) & (greenness < 0.02) & (luma > 50)),
        "leafy": _share((greenness > 0.025) & (green > red) & (luma > 60)),
        "bright_warm": float(warm[brightest].mean().clip(-0.04, 0.1)),
        "bright_green": float(greenness[brightest].mean().clip(-0.01, 0.06)),
        "bright_rough": float(rough[brightest].sum() / (luma[brightest].sum() + 1)),
        **quantiles("green", greenness, 50),
        **quantiles("luma", luma / 255, 20, 50, 90),
    }


def snow_probabilities(samples: Sequence[Sequence[Features]]) -> list[float]:
    """Return a probability for each area's `snow_samples`.

    The model tells snow from bare ground, from sky and from stones. It must be none of the three.
    """
    distinct = {id(own): own for own in samples}  # the areas of one zone share their list
    parts = iter(_model().probabilities([*chain.from_iterable(distinct.values())]).prod(axis=1))
    answers = {key: float(min(next(parts) for _ in own)) for key, own in distinct.items()}
    return [answers[id(own)] for own in samples]


def _share(flags: NDArray[np.bool_]) -> float:
    """Return the root of a share, since the first patches of snow matter most."""
    return math.sqrt(np.count_nonzero(flags) / len(flags))


@cache
def _model() -> Regressions:
    return Regressions(SNOW_MODEL)
