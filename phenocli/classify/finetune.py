"""Fine-tuning all weights, with early stopping. A fit resumes after its last whole epoch."""

import hashlib
import math
import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors.torch
import torch
from scipy.special import log_softmax
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from phenocli.classify.fitting import CropStore, FoldFit, TrainingSettings
from phenocli.classify.network import PhaseNetwork, Rows, distances, spread_over
from phenocli.errors import InputError, logger_of, setting
from phenocli.frames.parallel import usable_cores
from phenocli.models.evaluation import FoldCost
from phenocli.models.metrics import balancing_weights
from phenocli.models.splits import Split, SplitKind, validation_split
from phenocli.numeric import Indices
from phenocli.tables.files import replacing

Tensors = dict[str, Tensor]
_LEAST_ZOOMED_SIDE = 0.8
_LABEL_SMOOTHING = 0.1
_WEIGHT_DECAY = 0.01
_SETTLING_FRAMES = 128
log = logger_of(__name__)
Result = TypeVar("Result")
_PATIENCE_EPOCHS = 4
_VALIDATION_PARTS = 5
_COMPILING_PAYS_FROM = 500_000  # pictures shown to a network; compiling takes about a minute


class Checkpoints:
    """Tensors to resume from, by key. A thread writes them, so that a GPU does not wait."""

    def __init__(self, model_folder: Path) -> None:
        self._folder = model_folder / ".unfinished"
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def load(self, key: str) -> Tensors:
        """Return nothing for a file that is absent or damaged: that work is done again."""
        self.wait()
        try:
            return safetensors.torch.load(self._path(key).read_bytes())
        except (OSError, safetensors.SafetensorError):
            return {}

    def save(self, key: str, tensors: Mapping[str, Tensor]) -> None:
        self.wait()
        self._writing = self._writer.submit(self._write, self._path(key), copied(tensors))

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._writer.shutdown()

    def clear(self) -> None:
        self.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, key: str) -> Path:
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.safetensors"

    def _write(self, path: Path, tensors: Tensors) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            try:
                safetensors.torch.save_file(tensors, draft)
            except safetensors.SafetensorError as error:
                raise InputError(f"Cannot write a checkpoint in {path.parent}: {error}") from error


def copied(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name: tensor.contiguous().to("cpu", copy=True) for name, tensor in tensors.items()}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    """Undo `prefixed`."""
    start = f"{prefix}/"
    return {k.removeprefix(start): tensor for k, tensor in tensors.items() if k.startswith(start)}


@dataclass
class Stepper:
    """Passes of a network over stored crops, on a CPU or a GPU."""

    network: PhaseNetwork
    store: CropStore
    batch_size: int
    compiled: bool = False

    def __post_init__(self) -> None:
        self.device = self.network.mean.device
        on_gpu = self.device.type == "cuda"
        has_bfloat16 = not on_gpu or torch.cuda.is_bf16_supported(including_emulation=False)
        self._mixed, self._half = on_gpu, torch.bfloat16 if has_bfloat16 else torch.float16
        self._scaler = torch.amp.GradScaler(self.device.type, enabled=not has_bfloat16)
        self.network.to(memory_format=torch.channels_last)
        self._logits: Callable[[Tensor], Tensor] = self.network.logits
        if self.compiled and _can_compile():
            torch.compiler.reset()  # a study's networks would use up the allowance of recompiles
            # If compiling fails all the same, torch runs the network as it is.
            torch._dynamo.config.suppress_errors = True
            self._logits = torch.compile(self.network.logits, dynamic=False)

    def new_optimiser(self) -> torch.optim.Optimizer:
        groups = [{"params": part.parameters()} for part in (self.network.body, self.network.head)]
        return torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)

    def train_epoch(
        self,
        optimiser: torch.optim.Optimizer,
        frames: Indices,
        rates_at: Callable[[float], tuple[float, float]],
        random: np.random.Generator,
    ) -> float:
        """Return the mean loss. `rates_at` a share of the epoch are the body's and the head's."""
        size = min(self.batch_size, len(frames))
        steps = round(len(frames) / size)
        drawn = frames[_draw_evenly(self.store.data.targets[frames], steps * size, random)]
        total = torch.zeros((), device=self.device)
        self.network.train()
        for step, (crops, truth) in enumerate(self.store.batches(drawn, size, self.device)):
            body, head = optimiser.param_groups
            body["lr"], head["lr"] = rates_at((step + 0.5) / steps)
            augmented = _augment(crops, random)
            with self._precision():
                logits = self._logits(augmented).float()
            loss = torch.nn.functional.cross_entropy(
                logits, truth, label_smoothing=_LABEL_SMOOTHING
            )
            self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            self._scaler.step(optimiser)
            self._scaler.update()
            optimiser.zero_grad()
            total += torch.nn.functional.cross_entropy(logits.detach(), truth)
        self._settle_batch_norm(drawn[: max(_SETTLING_FRAMES // size, 4) * size], size)
        self.network.eval()
        return float(total) / steps

    @torch.no_grad()
    def embed(self, frames: Indices) -> Rows:
        self.network.eval()
        with self._precision():
            parts = [self.network.embed(crops) for crops in self._crops(frames, self.batch_size)]
        return torch.cat(parts).float().cpu().numpy()

    @torch.no_grad()
    def logits(self, embeddings: Rows) -> Rows:
        logits: Tensor = self.network.head(torch.from_numpy(embeddings).to(self.device))
        return logits.cpu().numpy()

    @torch.no_grad()
    def _settle_batch_norm(self, frames: Indices, size: int) -> None:
        """Measure the batch statistics afresh: the running ones lag behind the weights."""
        with self._precision():
            images = map(self.network.prepare, self._crops(frames, size))
            torch.optim.swa_utils.update_bn(images, self.network.body)

    def _crops(self, frames: Indices, size: int) -> Iterable[Tensor]:
        return (crops for crops, _ in self.store.batches(frames, size, self.device))

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, self._half, enabled=self._mixed)


def _can_compile() -> bool:
    """Without Triton and a C compiler, torch would print a traceback for each of its graphs."""
    compilers = os.environ.get("CC", "cc"), "gcc", "clang"
    return find_spec("triton") is not None and any(map(shutil.which, compilers))


def _draw_evenly(targets: Indices, count: int, random: np.random.Generator) -> Indices:
    """Draw a rare class as often as a common one, and no frame more often than it has to be.

    Weighing the loss instead would leave most batches without the rare class.
    """
    order = random.permutation(len(targets))
    ends = np.cumsum(balancing_weights(targets)[order])
    marks = (np.arange(count) + random.random()) * ends[-1] / count
    return random.permutation(order[np.searchsorted(ends, marks).clip(max=len(order) - 1)])


def _augment(crops: Tensor, random: np.random.Generator) -> Tensor:
    """Mirror half of the crops, and zoom in a little. Colours stay: they are the signal."""
    images, side = crops.permute(0, 3, 1, 2).float(), crops.shape[1]
    height, width = (round(side * random.uniform(_LEAST_ZOOMED_SIDE, 1)) for _ in range(2))
    top, left = (int(random.integers(side - length + 1)) for length in (height, width))
    images = transforms.resized_crop(
        images, top, left, height, width, [side, side], antialias=False
    )
    mirrored = torch.rand(len(crops), 1, 1, 1, device=crops.device) < 0.5
    images = torch.where(mirrored, transforms.horizontal_flip(images), images)
    return images.permute(0, 2, 3, 1).contiguous()


@dataclass(frozen=True)
class _History:
    losses: list[list[float]]
    best_epoch: int
    seconds: float


class Tuner:
    def __init__(
        self,
        network: PhaseNetwork,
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
        history = self._fit(train, held, self.recipe.epochs, title)
        start = time.perf_counter()
        embeddings = self._stepper.embed(test)
        logits = self._stepper.logits(embeddings)
        seconds = history.seconds, time.perf_counter() - start
        seen = self._stepper.embed(train[spread_over(self._store.data.targets[train])])
        results = {"logits": logits, "distances": distances(embeddings, seen), "seconds": seconds}
        results |= {"losses": history.losses, "best_epoch": history.best_epoch}
        return {name: torch.tensor(values) for name, values in results.items()}

    def _fit(self, train: Indices, held: Indices, epochs: int, title: str) -> _History:
        """Leave the best epoch's weights in the network, or the last one's without `held`."""
        key, optimiser = self._key(train, held, epochs), self._stepper.new_optimiser()
        saved = self._checkpoints.load(key)
        self.network.load_state_dict(under("now", saved) or self._pretrained)
        best, history = under("best", saved), _History([], 0, 0.0)
        if saved:
            _restore(optimiser, under("adam", saved))
            history = _History(
                saved["losses"].tolist(), int(saved["epoch"]), float(saved["seconds"])
            )
            log.info("%s: resuming after epoch %d.", title.capitalize(), len(history.losses))
        while len(history.losses) < min(epochs, history.best_epoch + _PATIENCE_EPOCHS):
            start, epoch = time.perf_counter(), len(history.losses) + 1
            losses = [*history.losses, self._run_epoch(optimiser, train, held, epoch, epochs)]
            best_epoch = int(np.argmin([loss for _, loss in losses])) + 1 if len(held) else epoch
            if best_epoch == epoch:
                best = copied(self.network.state_dict())
            history = _History(losses, best_epoch, history.seconds + time.perf_counter() - start)
            state = {"losses": losses, "epoch": best_epoch, "seconds": history.seconds}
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
        return history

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
            raise InputError(f"Training diverged. Give a lower {setting('learning_rate')}.")
        if not len(held):
            return [loss, math.nan]
        truth = self._store.data.targets[held]
        of_truth = log_softmax(logits, axis=1)[np.arange(len(truth)), truth]
        return [loss, float(-np.mean(of_truth * balancing_weights(truth)))]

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
