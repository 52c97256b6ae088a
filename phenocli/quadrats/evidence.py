"""From one photo's tile scores to what each species has in its favour.

Reference: Herasimchyk, Labryga and Prusina (2025), arXiv:2508.10457.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenocli.quadrats.tiles import Tiling

Scores = NDArray[np.float32]

POOLING = 0.5
_LEAST_ROOT = 1e-15  # the square of anything smaller is subnormal, and slow


class TileScores(NamedTuple):
    species: Scores  # (tiles, species)
    plant: Scores  # (tiles,): the probability that a plant is in view


class Evidence(NamedTuple):
    """All that selection needs, at a fraction of the size of the scores."""

    claim: Scores  # a species' best score among the tiles that name it, else 0
    total: Scores  # its sum over all tiles
    peak: Scores  # its best score in any tile
    tile_species: NDArray[np.intp]  # each tile's best species
    tile_score: Scores
    has_plants: bool

    def naming(self, threshold: float) -> NDArray[np.intp]:
        """Return the species that each tile names at `threshold`, or -1."""
        is_sure = (self.tile_score >= threshold) & (self.tile_score > 0)
        return np.where(is_sure, self.tile_species, -1)


@dataclass(frozen=True)
class TileRule:
    pooling: float = 0.0  # how far neighbours count, in tile widths
    kernel: bool = False
    z_score: bool = False
    top_k: int | None = 1  # species that a tile names; None is all of them
    prior: Scores | None = None

    def weigh(self, tiles: TileScores, tiling: Tiling) -> Evidence:
        scores = tiles.species if self.prior is None else tiles.species * self.prior
        if self.pooling:
            roots = _nearness(tiling, self.pooling) @ (np.sqrt(scores) * tiles.plant[:, None])
            scores = np.square(roots * (roots > _LEAST_ROOT))
        else:
            scores = scores * tiles.plant[:, None]
        if self.kernel:
            scores = _kernel(tuple(tiling.grids)) @ scores
        if self.z_score:
            scores = standardise(scores) * (tiles.plant[:, None] >= 0.5)
        best, peak = scores.argmax(axis=1), scores.max(axis=0)
        return Evidence(
            self._claims(scores, best) if self.top_k else peak,
            scores.sum(axis=0),
            peak,
            best,
            scores[np.arange(len(best)), best],
            bool(tiles.plant.max() >= 0.5),
        )

    def _claims(self, scores: Scores, best: NDArray[np.intp]) -> Scores:
        count = min(self.top_k or 1, scores.shape[1])
        named = best[:, None] if count == 1 else np.argpartition(-scores, count - 1)[:, :count]
        claims = np.zeros(scores.shape[1], np.float32)
        np.maximum.at(claims, named, np.take_along_axis(scores, named, axis=1))
        return claims


def bagged(runs: Sequence[TileScores]) -> TileScores:
    """Average runs with one tile layout and one order of species."""
    if len(runs) == 1:
        return runs[0]
    return TileScores(*(np.mean(parts, axis=0) for parts in zip(*runs, strict=True)))


def standardise(scores: Scores) -> Scores:
    """Return each tile's z-scores across species. A constant row becomes zeros."""
    varies = np.ptp(scores, axis=1, keepdims=True) > 0
    spread = scores.std(axis=1, keepdims=True, dtype=np.float64)
    centred = scores - scores.mean(axis=1, keepdims=True)
    return np.asarray(centred / np.where(varies, spread, np.inf), np.float32)


@cache
def _nearness(tiling: Tiling, pooling: float) -> Scores:
    """Return Gaussian weights between the tiles of all scales. Each row adds up to 1.

    Tiles that overlap see one plant, and a mistake seldom repeats in all of them.
    """
    boxes = np.array(tiling.boxes((100_000, 100_000)), float)
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    distances = np.linalg.norm(centres[:, None] - centres, axis=2) / boxes[:, 2].mean()
    weights = np.exp(-0.5 * (distances / pooling) ** 2)
    weights[weights < 1e-6] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


@cache
def _kernel(grids: tuple[int, ...]) -> Scores:
    """Add half of each edge neighbour and a quarter of each corner one, within a scale."""
    cells = [(n, *cell) for n, side in enumerate(grids) for cell in np.ndindex(side, side)]
    apart = np.abs(np.array(cells)[:, None] - cells)
    touches = (apart[..., 0] == 0) & (apart.max(axis=2) <= 1)
    return np.asarray(touches * 0.5 ** apart.sum(axis=2), np.float32)
