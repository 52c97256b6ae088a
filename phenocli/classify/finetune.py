"""Fine-tuning all weights, with early stopping. A fit resumes after its last whole epoch."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from phenocli.classify.calibration import log_loss
from phenocli.classify.checkpoints import Checkpoints, Tensors, copied, prefixed, under
from phenocli.classify.fits import FoldFit
from phenocli.classify.network import Network
from phenocli.classify.novelty import Rows, distances, spread_over
from phenocli.classify.settings import TrainingSettings
from phenocli.classify.steps import Stepper
from phenocli.classify.store import CropStore
from phenocli.errors import InputError
from phenocli.frames.parallel import usable_cores
from phenocli.models.evaluation import FoldCost
from phenocli.models.metrics import balancing_weights
from phenocli.models.splits import Split, SplitKind, validation_split
from phenocli.numeric import Indices

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_PATIENCE_EPOCHS = 4
_VALIDATION_PARTS = 5
_COMPILING_PAYS_FROM = 500_000  # pictures shown to a network; compiling takes about a minute


@dataclass(frozen=True)
class _Course:
    losses: list[list[float]]
    best_epoch: int
    seconds: float


class Tuner:
    def __init__(
        self,
        network: Network,
        store: CropStore,
        settings: TrainingSettings,
        checkpoints: Checkpoints,
    ) -> None:
        self.network, self._store = network, store
        self._settings, self._checkpoints = settings, checkpoints
        self._pretrained = copied(network.state_dict())
        on_gpu, frames = network.mean.is_cuda, len(store.pixels)
        has_batch_norm = any(isinstance(m, torch.nn.BatchNorm2d) for m in network.modules())
        self.recipe = settings.recipe.settled(frames, on_gpu=on_gpu, has_batch_norm=has_batch_norm)
        pays = on_gpu and frames * settings.folds * self.recipe.epochs >= _COMPILING_PAYS_FROM
        assert self.recipe.batch_size
        self._stepper = Stepper(network, store, self.recipe.batch_size, compiled=pays)
        torch.set_num_threads(settings.workers or usable_cores())
        torch.backends.cudnn.benchmark = True
        store.move_to(network.mean.device)

    def fit_folds(self, split: Split) -> list[FoldFit]:
        return [
            self._fit_fold(train, test, split.kind, f"{split.kind} fold {number} of {len(split)}")
            for number, (train, test) in enumerate(split, start=1)
        ]

    def fit_all(self, folds: Sequence[FoldFit]) -> tuple[Rows, int]:
        # With every frame in training none is left to stop on, so the folds set the length.
        best = [fold.cost.best_epoch for fold in folds if fold.cost.best_epoch]
        epochs = math.ceil(np.median(best or self.recipe.epochs))
        everything = np.arange(len(self._store.pixels))
        self._within_memory(lambda: self._fit(everything, everything[:0], epochs, "all frames"))
        return self._within_memory(lambda: self._stepper.embed(everything)), epochs

    def _fit_fold(self, frames: Indices, test: Indices, kind: SplitKind, title: str) -> FoldFit:
        data, epochs = self._store.data.subset(frames), self.recipe.epochs
        inner = validation_split(data, kind, _VALIDATION_PARTS, self._settings.seed)
        train, held = (frames[part] for part in next(iter(inner), (slice(None), slice(0))))
        key = self._key(train, held, epochs)
        saved = under("fold", self._checkpoints.load(key))
        if saved:
            log.info("%s: done earlier.", title.capitalize())
        else:
            saved = self._within_memory(lambda: self._fit_and_test(train, held, test, title))
            self._checkpoints.save(key, prefixed("fold", saved))  # in place of the weights
        train_s, test_s = saved["seconds"].tolist()
        cost = FoldCost(train_s, test_s, saved["losses"].tolist(), int(saved["best_epoch"]))
        return FoldFit(saved["logits"].numpy(), saved["distances"].numpy(), cost)

    def _fit_and_test(self, train: Indices, held: Indices, test: Indices, title: str) -> Tensors:
        course = self._fit(train, held, self.recipe.epochs, title)
        start = time.perf_counter()
        embeddings = self._stepper.embed(test)
        logits = self._stepper.logits(embeddings)
        seconds = course.seconds, time.perf_counter() - start
        seen = self._stepper.embed(train[spread_over(self._store.data.targets[train])])
        results = {"logits": logits, "distances": distances(embeddings, seen), "seconds": seconds}
        results |= {"losses": course.losses, "best_epoch": course.best_epoch}
        return {name: torch.tensor(values) for name, values in results.items()}

    def _fit(self, train: Indices, held: Indices, epochs: int, title: str) -> _Course:
        """Leave the best epoch's weights in the network, or the last one's without `held`."""
        key, optimiser = self._key(train, held, epochs), self._stepper.new_optimiser()
        saved = self._checkpoints.load(key)
        self.network.load_state_dict(under("now", saved) or self._pretrained)
        best, course = under("best", saved), _Course([], 0, 0.0)
        if saved:
            _restore(optimiser, under("adam", saved))
            course = _Course(saved["losses"].tolist(), int(saved["epoch"]), float(saved["seconds"]))
            log.info("%s: resuming after epoch %d.", title.capitalize(), len(course.losses))
        while len(course.losses) < min(epochs, course.best_epoch + _PATIENCE_EPOCHS):
            start, epoch = time.perf_counter(), len(course.losses) + 1
            losses = [*course.losses, self._run_epoch(optimiser, train, held, epoch, epochs)]
            best_epoch = int(np.argmin([loss for _, loss in losses])) + 1 if len(held) else epoch
            if best_epoch == epoch:
                best = copied(self.network.state_dict())
            course = _Course(losses, best_epoch, course.seconds + time.perf_counter() - start)
            state = {"losses": losses, "epoch": best_epoch, "seconds": course.seconds}
            saved = {name: torch.tensor(value) for name, value in state.items()}
            if epoch < epochs:
                saved |= prefixed("now", self.network.state_dict())
                saved |= prefixed("adam", _moments(optimiser))
            self._checkpoints.save(key, saved | prefixed("best", best))
            validated = f", {losses[-1][1]:.3f} in validation" if len(held) else ""
            log.info(
                "%s, epoch %d: loss %.3f%s.", title.capitalize(), epoch, losses[-1][0], validated
            )
        self.network.load_state_dict(best)
        return course

    def _run_epoch(
        self, optimiser: torch.optim.Optimizer, train: Indices, held: Indices, epoch: int, of: int
    ) -> list[float]:
        def rates_at(share: float) -> tuple[float, float]:
            return self.recipe.rates((epoch - 1 + share) / of)

        # Each epoch has its own seed, so a resumed fit ends as an unbroken one does.
        random = np.random.default_rng([self._settings.seed, epoch])
        torch.manual_seed(random.integers(2**31))
        loss = self._stepper.train_epoch(optimiser, train, rates_at, random)
        logits = self._stepper.logits(self._stepper.embed(held if len(held) else train[:2]))
        if not (math.isfinite(loss) and np.isfinite(logits).all()):
            raise InputError("Training diverged. Give a lower --learning-rate.")
        if not len(held):
            return [loss, math.nan]
        truth = self._store.data.targets[held]
        return [loss, log_loss(logits, truth, balancing_weights(truth))]

    def _within_memory(self, work: Callable[[], Result]) -> Result:
        """Halve the batch until `work` fits. It goes on from its last checkpoint."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                if self._stepper.batch_size >= 4:
                    self._stepper.batch_size //= 2
                elif not self._store.release():
                    raise
            self.network.zero_grad()
            torch.cuda.empty_cache()
            log.info("Out of memory. Going on in batches of %d.", self._stepper.batch_size)

    def _key(self, train: Indices, held: Indices, epochs: int) -> str:
        network, frames = self.network, (train.tolist(), held.tolist())
        settings = network.backbone, network.design, self.recipe, epochs, self._settings.seed
        return repr((self._store.digest, frames, settings))


def _moments(optimiser: torch.optim.Optimizer) -> Tensors:
    state = optimiser.state_dict()["state"]
    return {f"{index}/{name}": value for index in state for name, value in state[index].items()}


def _restore(optimiser: torch.optim.Optimizer, moments: Tensors) -> None:
    state = {int(i): under(i, moments) for i in {name.partition("/")[0] for name in moments}}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    # Fused Adam walks a weight and its moments in memory order, which a file does not keep.
    for weight, own in optimiser.state.items():
        for name in ("exp_avg", "exp_avg_sq"):
            own[name] = torch.empty_like(weight).copy_(own[name])
