"""Cross-validation folds that keep near twins on one side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from phenocli.frames.labels import Labelled
from phenocli.numeric import Indices

SplitKind = Literal["blocked", "random"]

NEVER_TESTED = -1
_RUN_LENGTHS_DAYS = (14, 7, 5, 3, 2, 1)


@dataclass(frozen=True)
class Split:
    kind: SplitKind
    blocks: str  # what stays together, in words
    fold_of: Indices  # the fold in which each frame is tested
    caveats: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.fold_of.max()) + 1

    @property
    def tested(self) -> Indices:
        return np.flatnonzero(self.fold_of != NEVER_TESTED)

    def __iter__(self) -> Iterator[tuple[Indices, Indices]]:
        """Yield each fold's training and test frames."""
        for fold in range(len(self)):
            yield np.flatnonzero(self.fold_of != fold), np.flatnonzero(self.fold_of == fold)


def make_split(data: Labelled, kind: SplitKind, folds: int, seed: int) -> Split:
    """Deal whole blocks to folds. A class within one block cannot be scored, and is only learnt.

    The split has no folds if that leaves fewer than two classes to score.
    """
    if kind == "random":
        blocks, block_of = "single frames", _pictures(data)
    else:
        blocks, block_of = _blocks(data, folds)
    counts = _class_counts(block_of, data)
    confined = (counts > 0).sum(axis=0) == 1
    testable = ~counts[:, confined].any(axis=1)
    unscored = counts[testable].sum(axis=0) == 0
    caveats = [
        f"{data.classes[index]!r} has no honest held-out score: its frames all come from one day "
        "or picture, or from the days of a class like that. Label it on more days."
        for index in np.flatnonzero(confined if confined.any() else unscored)
    ]
    fold_of_block = np.full(len(counts), NEVER_TESTED)
    if (~unscored).sum() >= 2:
        fold_of_block[testable] = _deal(counts[testable], folds, seed)
    else:
        caveats.append("No held-out scores are given.")
    if kind == "random" and any(frame.time for frame in data.frames):
        caveats.append("Random folds test on near twins, and overstate what a new season gives.")
    return Split(kind, blocks, fold_of_block[block_of], tuple(caveats))


def validation_split(data: Labelled, kind: SplitKind, folds: int, seed: int) -> Split:
    """Split for choosing settings, at random where blocks give no folds."""
    return make_split(data, kind, folds, seed) or make_split(data, "random", folds, seed)


def _blocks(data: Labelled, folds: int) -> tuple[str, Indices]:
    """Return the largest blocks that still spread every class over the folds."""

    def spread(block_of: Indices) -> Indices:
        return np.asarray((_class_counts(block_of, data) > 0).sum(axis=0).clip(max=folds))

    cameras = _numbered([frame.camera for frame in data.frames])
    if cameras.max() + 1 >= folds and spread(cameras).min() >= min(folds, 3):
        return "cameras", cameras
    days = np.array([frame.time.toordinal() if frame.time else 0 for frame in data.frames])
    alone = -1 - _pictures(data)
    if not days.any():
        return "single pictures, since they have no dates", _numbered(alone)
    runs = [_numbered(np.where(days, days // length, alone)) for length in _RUN_LENGTHS_DAYS]
    length, block_of = next(
        (length, block_of)
        for length, block_of in zip(_RUN_LENGTHS_DAYS, runs, strict=True)
        if (spread(block_of) == spread(runs[-1])).all()
    )
    return f"runs of {length} days" if length > 1 else "whole days", block_of


def _pictures(data: Labelled) -> Indices:
    """Number the files: one that is listed for several regions or points stays on one side."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(frame.path, len(numbers)) for frame in data.frames])


def _numbered(keys: Sequence[str] | Indices) -> Indices:
    return np.unique(keys, return_inverse=True)[1]


def _class_counts(block_of: Indices, data: Labelled) -> Indices:
    counts = np.zeros((block_of.max() + 1, len(data.classes)), np.intp)
    np.add.at(counts, (block_of, data.targets), 1)
    return counts


def _deal(counts: Indices, folds: int, seed: int) -> Indices:
    """Give each block to the fold that has least of its rarest class, rarest classes first."""
    spread = (counts > 0).sum(axis=0)
    rarest = np.where(counts > 0, spread, len(counts) + 1).argmin(axis=1)
    order = np.random.default_rng(seed).permutation(len(counts))
    order = order[np.argsort(spread[rarest[order]], kind="stable")]
    held = np.zeros((min(folds, len(counts)), counts.shape[1]), np.intp)
    fold_of_block = np.empty(len(counts), np.intp)
    for block in order:
        fold = np.lexsort((held.sum(axis=1), held[:, rarest[block]]))[0]
        fold_of_block[block] = fold
        held[fold] += counts[block]
    return fold_of_block
