"""From the photos' evidence to their species lists."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phenocli.quadrats.evidence import Evidence, Scores

log = logging.getLogger(__name__)

Listed = NDArray[np.bool_]  # (photos, species)

_ROUNDS = 50
_LEAST = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class ListRule:
    mean_species: float | None = None  # replaces the threshold by the one that gives this mean
    min_species: int | None = None  # None is 1, but 0 for bare ground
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
    wanted = photo.has_plants if rule.min_species is None else rule.min_species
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
