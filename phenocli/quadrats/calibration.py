"""Setting a model's threshold on mosaics of pictures that its heads have not seen."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from phenocli.frames.pictures import Picture, Pixels, largest_shrink, resize
from phenocli.quadrats.evidence import Evidence
from phenocli.quadrats.ground import draw_ground
from phenocli.quadrats.selection import ListRule, f1_scores, select
from phenocli.quadrats.tiles import Box

USUAL_THRESHOLD = 0.1  # of pooled scores; what mosaics of flowers gave
_MOST_SPECIES = 6
_THRESHOLDS = USUAL_THRESHOLD * 1.1 ** np.arange(-40, 21)
_SMOOTHING_STEPS = 3
_PULL = 0.1  # the F1 of one mosaic that a threshold e times the usual one must gain


class Mosaic(NamedTuple):
    pixels: Pixels
    species: set[int]


class Calibration(NamedTuple):
    threshold: float
    f1: float
    curve: list[tuple[float, float]]  # threshold and mean F1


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


def calibrate(mosaics: Sequence[Evidence], truth: NDArray[np.bool_]) -> Calibration:
    """Find the best mean F1. The curve is smoothed, and few mosaics move the threshold little."""
    lists = (select(mosaics, threshold, ListRule())[0] for threshold in _THRESHOLDS)
    curve = np.array([f1_scores(listed, truth).mean() for listed in lists])
    steps = np.arange(len(curve))
    weights = np.exp(-0.5 * ((steps[:, None] - steps) / _SMOOTHING_STEPS) ** 2)
    pull = _PULL * np.log(_THRESHOLDS / USUAL_THRESHOLD) ** 2 / len(mosaics)
    best = np.argmax(weights @ curve / weights.sum(axis=1) - pull)
    points = list(zip(_THRESHOLDS.tolist(), curve.tolist(), strict=True))
    return Calibration(float(f"{_THRESHOLDS[best]:.3g}"), float(curve[best]), points)
