"""Probe mode: a linear head on the embeddings of a frozen backbone."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import torch
from threadpoolctl import threadpool_limits

from phenocli.classify.fitting import CropStore, FoldFit, TrainingSettings
from phenocli.classify.network import PhaseNetwork, distances, spread_over
from phenocli.errors import logger_of
from phenocli.frames.parallel import parallel_map, with_progress
from phenocli.models.evaluation import FoldCost
from phenocli.models.metrics import balancing_weights
from phenocli.models.scratch import EmbeddingCache, Embeddings, ScratchRows
from phenocli.models.splits import Split
from phenocli.numeric import Floats, Indices

log = logger_of(__name__)

_PENALTY = 0.1  # times the squared length of a typical embedding
_INDEPENDENT_FRAMES = 500  # more are mostly near twins, which must not weaken the penalty
_LOGITS_PER_UNIT = 10  # about what calibration asks for
_FEW_FRAMES = 1000  # up to here, a second view of each is worth its time
_NEVER = -1e4
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 4, 128


@dataclass(frozen=True)
class LinearHead:
    weights: Floats  # (classes, features)
    bias: Floats

    def logits(self, embeddings: Embeddings) -> Embeddings:
        return np.asarray(embeddings @ self.weights.T + self.bias, np.float32)

    def install(self, network: PhaseNetwork) -> None:
        state = {"weight": torch.from_numpy(self.weights), "bias": torch.from_numpy(self.bias)}
        network.head.load_state_dict(state)


def fit_head(embeddings: Embeddings, targets: Indices, classes: int) -> LinearHead:
    """Fit ridge regression to the classes' indicators, with every class weighing the same."""
    count, width = embeddings.shape
    weights, spread = balancing_weights(targets).astype(np.float32), embeddings.std(axis=0)
    mean, root = weights @ embeddings / count, np.sqrt(weights)[:, None]
    # The floor keeps a feature that hardly varied in training from deciding later.
    scale = np.hypot(spread, spread.mean()) + 1e-6
    rows = embeddings - mean
    rows /= scale
    rows *= root
    present = np.bincount(targets, minlength=classes) > 0
    wanted = (np.eye(classes)[targets] - present / present.sum()) * root
    gram = (rows @ rows.T if count < width else rows.T @ rows).astype(float)
    penalty = _PENALTY * gram.trace() / min(count, _INDEPENDENT_FRAMES) + 1e-6
    gram[np.diag_indices_from(gram)] += penalty
    factor = scipy.linalg.cho_factor(gram, overwrite_a=True)
    if count < width:
        slopes = rows.T @ scipy.linalg.cho_solve(factor, wanted)
    else:
        slopes = scipy.linalg.cho_solve(factor, rows.T @ wanted.astype(np.float32))
    slopes = _LOGITS_PER_UNIT * slopes.T / scale
    return LinearHead(slopes, np.where(present, -slopes @ mean, _NEVER))


class Prober:
    def __init__(self, network: PhaseNetwork, store: CropStore, settings: TrainingSettings) -> None:
        self.network, self._data, self._workers = network, store.data, settings.workers
        start = time.perf_counter()
        self._embeddings = self._embed(store.pixels)
        self._frame_s = (time.perf_counter() - start) / len(store.pixels)
        self._views = [self._embeddings]
        if network.design.pooling == "patches" and len(store.pixels) <= _FEW_FRAMES:
            self._views.append(self._embed(store.pixels, upside_down=True))

    def fit_folds(self, split: Split) -> list[FoldFit]:
        with threadpool_limits(1):
            workers = min(self._workers or 2, 2)  # each fit holds a copy of the embeddings
            fits = parallel_map(lambda parts: self._fit_fold(*parts), split, workers)
            return list(with_progress(fits, len(split), "Fitting"))

    def fit_all(self, folds: Sequence[FoldFit]) -> tuple[Embeddings, None]:
        with threadpool_limits(1):
            self._fit(np.arange(len(self._embeddings))).install(self.network)
        return self._embeddings, None

    def _fit(self, frames: Indices) -> LinearHead:
        rows = np.concatenate([view[frames] for view in self._views])
        targets = np.tile(self._data.targets[frames], len(self._views))
        return fit_head(rows, targets, len(self._data.classes))

    def _fit_fold(self, train: Indices, test: Indices) -> FoldFit:
        start, tested = time.perf_counter(), self._embeddings[test]
        head = self._fit(train)
        # The folds share one pass of the backbone, so each is charged for its test frames' part.
        test_s = self._frame_s * len(test)
        train_s = time.perf_counter() - start + test_s * len(self._views)
        apart = distances(tested, self._embeddings[train[spread_over(self._data.targets[train])]])
        return FoldFit(head.logits(tested), apart, FoldCost(train_s, test_s))

    def _embed(self, crops: ScratchRows, *, upside_down: bool = False) -> Embeddings:
        network, on_gpu = self.network, self.network.mean.is_cuda
        size, workers = (_GPU_BATCH_SIZE, 1) if on_gpu else (_CPU_BATCH_SIZE, self._workers)
        torch.set_num_threads(1)  # each worker embeds its own batch
        starts, step = range(0, len(crops), size), -1 if upside_down else 1
        name = repr((network.backbone, network.design))
        with closing(EmbeddingCache(name, network.embeddings)) as cache:
            parts = parallel_map(
                lambda start: cache.embed(crops[start : start + size][:, ::step, ::step]),
                starts,
                workers,
            )
            rows = np.concatenate(list(with_progress(parts, len(starts), "Embedding")))
        log.info("Embedded %d frames, %d of them from the cache.", len(rows), cache.hits)
        return rows
