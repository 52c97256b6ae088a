"""The probability that snow lies in a region, from a sample of its pixels."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels, Size
from phenocli.models.logistic import Features, Regressions, quantiles
from phenocli.numeric import Floats
from phenocli.views.regions import Area, join_areas

SNOW_MODEL = Path(__file__).with_name("snow.json")
_SAMPLE_SIZE = 48, 32  # px, each the mean of four picked ones
# Shares of a frame's height, chosen for cameras that look at or below the horizon.
_SKY_END, _GROUND_START, _BANNER_START = 0.35, 0.7, 0.93
_MOST_JUDGED_APART, _ZONES = 12, (2, 3)  # regions; zones across and down the frame


class Sample(NamedTuple):
    """A part of a frame at `_SAMPLE_SIZE`."""

    rgb: Pixels
    is_inside: NDArray[np.bool_]

    @classmethod
    def of(cls, pixels: Pixels, mask: Pixels | None = None) -> "Sample":
        doubled = 2 * _SAMPLE_SIZE[0], 2 * _SAMPLE_SIZE[1]
        picked = cv2.resize(pixels, doubled, interpolation=cv2.INTER_NEAREST)
        small = cast(Pixels, cv2.resize(picked, _SAMPLE_SIZE, interpolation=cv2.INTER_AREA))
        if mask is not None:
            is_inside = cv2.resize(mask, _SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST) > 0
            if is_inside.any():
                return cls(small, is_inside)
        return cls(small, np.ones(small.shape[:2], bool))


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


def snow_samples(frame: Pixels, area: Area) -> list[Sample]:
    """Return each part of a frame that must show snow, if the area is to have any.

    Sky looks like snow. So an area's top is left out where that may be sky, and an area that
    reaches above the foreground, such as a bare crown, needs snow in the foreground as well.
    """
    x, y, width, height = area.box
    skipped = min(max(int(_SKY_END * len(frame)) - y, 0), height // 2)
    if area.mask is None and y + height > _BANNER_START * len(frame) > y + skipped + height / 4:
        height = max(int(_BANNER_START * len(frame)) - y, skipped + 1)
    mask = None if area.mask is None else area.mask[skipped:]
    samples = [Sample.of(frame[y + skipped : y + height, x : x + width], mask)]
    ground = frame[int(_GROUND_START * len(frame)) : int(_BANNER_START * len(frame))]
    if y < _GROUND_START * len(frame) and len(ground):
        samples.append(Sample.of(ground))
    return samples


def snow_features(samples: Sequence[Sample]) -> Features:
    """Describe how much is bright, colourless or blue, and even, and what colour the rest has.

    The limits are choices; scripts/fit_snow.py fits the weight of each feature.
    """
    greys = [cv2.cvtColor(sample.rgb, cv2.COLOR_RGB2GRAY) for sample in samples]
    roughness = [cv2.absdiff(grey, cv2.blur(grey, (3, 3))) for grey in greys]
    planes = *cv2.split(np.vstack([one.rgb for one in samples])), np.vstack(greys)
    stacked = np.array([*planes, np.vstack(roughness)], np.float32)
    red, green, blue, luma, rough = stacked.reshape(5, len(samples), -1)
    inside = np.array([sample.is_inside.ravel() for sample in samples])
    counts, row = inside.sum(axis=1), np.arange(inside.shape[1]) // _SAMPLE_SIZE[0]
    is_near = inside & (row >= 0.7 * (row * inside).max(axis=1, keepdims=True))
    total = red + green + blue + 30
    warm, greenness = (red - blue) / total, (green - (red + blue) / 2) / total
    is_white = (warm < 0.015) & (greenness < 0.015)
    is_lit_white = is_white & (luma > 70)

    def brightest(among: NDArray[np.bool_], share: float) -> NDArray[np.bool_]:
        """Choose a share of the inside's count. Of equally bright pixels the nearer come first."""
        rank = (luma + np.arange(len(row), dtype=np.float32) / len(row)) * among
        least = np.sort(rank)[np.arange(len(rank)), -np.ceil(share * counts).astype(int)]
        return cast(NDArray[np.bool_], among & (rank >= least[:, None]))

    def mean(values: NDArray[Any], among: NDArray[np.bool_]) -> Floats:
        return cast(Floats, (values * among).sum(axis=1, dtype=np.float32) / among.sum(axis=1))

    def share(flags: NDArray[np.bool_], among: NDArray[np.bool_] = inside) -> Floats:
        return np.sqrt(mean(flags, among))  # the first patches of snow matter most

    bright, last = brightest(inside, 0.15), ~inside * np.float32(9)  # the outside sorts last
    return {
        "white_130": share(is_white & (luma > 130)),
        "white_190": share(is_white & (luma > 190)),
        "even_white": share(is_lit_white & (rough < 0.02 * luma)),
        "near_white": share(is_lit_white, is_near),
        "near_bright_white": share(is_white, brightest(is_near, 0.04)),
        "blue": share((warm < -0.06) & (greenness < 0.02) & (luma > 50)),
        "leafy": share((greenness > 0.025) & (green > red) & (luma > 60)),
        "bright_warm": mean(warm, bright).clip(-0.04, 0.1),
        "bright_green": mean(greenness, bright).clip(-0.01, 0.06),
        "bright_rough": mean(rough, bright) / (mean(luma, bright) + 0.01),
        **quantiles("green", greenness + last, 50, counts=counts),
        **quantiles("luma", luma / 255 + last, 20, 50, 90, counts=counts),
    }


def snow_probabilities(samples: Sequence[Sequence[Sample]]) -> list[float]:
    """Return a probability for each area's `snow_samples`.

    The model tells snow from bare ground, from sky and from stones. It must be none of the three.
    """
    if not samples:
        return []
    distinct = {id(own): own for own in samples}  # the areas of one zone share their list
    features = snow_features([*chain.from_iterable(distinct.values())])
    parts = iter(_model().probabilities(features).prod(axis=1))
    answers = {key: float(min(next(parts) for _ in own)) for key, own in distinct.items()}
    return [answers[id(own)] for own in samples]


@cache
def _model() -> Regressions:
    return Regressions(SNOW_MODEL)
