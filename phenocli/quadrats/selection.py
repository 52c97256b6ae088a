"""From tile scores to species lists, and the threshold at which a species is listed.

Reference: Herasimchyk, Labryga and Prusina (2025), arXiv:2508.10457.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import logger_of
from phenocli.quadrats.tiles import Tiling

Scores = NDArray[np.float32]

POOLING = 0.5
_LEAST_ROOT = 1e-15  # the square of anything smaller is subnormal, and slow
log = logger_of(__name__)
Listed = NDArray[np.bool_]  # (photos, species)
_ROUNDS = 50
_LEAST = float(np.finfo(np.float32).tiny)
USUAL_THRESHOLD = 0.1  # of pooled scores; what mosaics of flowers gave
_THRESHOLDS = USUAL_THRESHOLD * 1.1 ** np.arange(-40, 21)
_SMOOTHING_STEPS = 3
_PULL = 0.1  # the F1 of one mosaic that a threshold e times the usual one must gain


class TileScores(NamedTuple):
    species: Scores  # (tiles, species)
    plant: Scores  # (tiles,): the probability that a plant is in view
    unknown: Scores | None = None  # and that it is unlike all that were learnt, if the model tells


class Evidence(NamedTuple):
    """All that selection needs, at a fraction of the size of the scores."""

    claim: Scores  # a species' best score among the tiles that name it, else 0
    total: Scores  # its sum over all tiles
    peak: Scores  # its best score in any tile
    tile_species: NDArray[np.intp]  # each tile's best species
    tile_score: Scores
    needs_a_species: bool  # it shows plants, and the model cannot call them unknown
    is_unknown: NDArray[np.bool_] | None  # for each tile

    def naming(self, threshold: float) -> NDArray[np.intp]:
        """Return the species that each tile names at `threshold`, or -1."""
        is_sure = (self.tile_score >= threshold) & (self.tile_score > 0)
        return np.where(is_sure, self.tile_species, -1)

    def unknown_tiles(self, threshold: float) -> NDArray[np.bool_] | None:
        """Tell the tiles with unlearnt plants, unless those around them settle the species."""
        return None if self.is_unknown is None else self.is_unknown & (self.naming(threshold) < 0)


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
            tiles.unknown is None and bool(tiles.plant.max() >= 0.5),
            None if tiles.unknown is None else (tiles.unknown >= 0.5) & (tiles.plant >= 0.5),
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
    species, plant = (
        np.mean(parts, axis=0) for parts in zip(*(run[:2] for run in runs), strict=True)
    )
    unknown = [run.unknown for run in runs if run.unknown is not None]
    return TileScores(species, plant, np.mean(unknown, axis=0) if unknown else None)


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


@dataclass(frozen=True)
class ListRule:
    mean_species: float | None = None  # replaces the threshold by the one that gives this mean
    min_species: int | None = None  # None is 0, or 1 where the evidence needs a species
    max_species: int | None = None
    blend: float = 0.0  # the share of a score that comes from the plot's best visit
    merge: int | None = None  # a species listed on this many visits is listed on all


def select(
    photos: Sequence[Evidence],
    threshold: float,
    rule: ListRule,
    visits: Sequence[Sequence[int]] = (),
) -> tuple[Listed, float]:
    """Return the lists and their threshold. `visits` holds the photos of each plot."""
    claims = np.array([photo.claim for photo in photos])
    if rule.blend:
        for plot in map(list, visits):
            claims[plot] += rule.blend * (claims[plot].max(axis=0) - claims[plot])
    fewest = np.array([_fewest(photo, rule) for photo in photos])
    most = rule.max_species or claims.shape[1]
    if rule.mean_species is not None:
        threshold = _bisect(claims, fewest, most, rule.mean_species)
    listed = claims >= max(threshold, _LEAST)
    for row, photo, least in zip(listed, photos, fewest, strict=True):
        if (count := np.count_nonzero(row)) > most:
            row[_ranked(photo.total, row)[most:]] = False
        elif count < least:
            row[_ranked(photo.total, ~row & (photo.peak > 0))[: least - count]] = True
    if rule.merge:
        for plot in map(list, visits):
            listed[plot] |= listed[plot].sum(axis=0) >= rule.merge
    return listed, threshold


def f1_scores(listed: Listed, truth: Listed) -> NDArray[np.float64]:
    """Return each photo's F1. Two empty lists agree, and score 1."""
    lengths = listed.sum(axis=-1) + truth.sum(axis=-1)
    return np.where(lengths, 2 * (listed & truth).sum(axis=-1) / np.maximum(lengths, 1), 1.0)


def _fewest(photo: Evidence, rule: ListRule) -> int:
    wanted = photo.needs_a_species if rule.min_species is None else rule.min_species
    return min(int(wanted), int(np.count_nonzero(photo.peak > 0)))


def _ranked(totals: Scores, among: NDArray[np.bool_]) -> NDArray[np.intp]:
    species = np.flatnonzero(among)
    return species[np.argsort(-totals[species], kind="stable")]


def _bisect(claims: Scores, fewest: NDArray[np.intp], most: int, target: float) -> float:
    def mean_length(threshold: float) -> float:
        lengths = np.count_nonzero(claims >= max(threshold, _LEAST), axis=1)
        return float(lengths.clip(fewest, most).mean())

    low, high = 0.0, 1.001 * float(claims.max()) + _LEAST
    shortest, longest = mean_length(high), mean_length(low)
    if not shortest <= target <= longest:
        log.warning(
            "A mean of %g species is out of reach: these photos give %.3g to %.3g.",
            *(target, shortest, longest),
        )
        return high if target < shortest else low
    for _ in range(_ROUNDS):
        middle = (low + high) / 2
        if (length := mean_length(middle)) == target:
            return middle
        low, high = (low, middle) if length < target else (middle, high)
    return min(high, low, key=lambda end: abs(mean_length(end) - target))


class Calibration(NamedTuple):
    threshold: float
    f1: float
    curve: list[tuple[float, float]]  # threshold and mean F1


def calibrate(
    mosaics: Sequence[Evidence], truth: NDArray[np.bool_], fixed: float | None = None
) -> Calibration:
    """Score each threshold, and take the `fixed` one or else that with the best mean F1.

    The curve is smoothed, and few mosaics move the threshold little.
    """
    lists = (select(mosaics, threshold, ListRule())[0] for threshold in _THRESHOLDS)
    curve = np.array([f1_scores(listed, truth).mean() for listed in lists])
    steps = np.arange(len(curve))
    weights = np.exp(-0.5 * ((steps[:, None] - steps) / _SMOOTHING_STEPS) ** 2)
    pull = _PULL * np.log(_THRESHOLDS / USUAL_THRESHOLD) ** 2 / len(mosaics)
    merits = weights @ curve / weights.sum(axis=1) - pull
    best = np.argmax(-np.abs(_THRESHOLDS - fixed) if fixed else merits)
    points = list(zip(_THRESHOLDS.tolist(), curve.tolist(), strict=True))
    return Calibration(float(f"{_THRESHOLDS[best]:.3g}"), float(curve[best]), points)
