"""Passes of a network over stored crops. The same code runs on a CPU and on a GPU."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from phenocli.classify.network import Network
from phenocli.classify.novelty import Rows
from phenocli.classify.store import CropStore
from phenocli.models.metrics import balancing_weights
from phenocli.numeric import Indices

_LEAST_ZOOMED_SIDE = 0.8
_LABEL_SMOOTHING = 0.1
_WEIGHT_DECAY = 0.01
_SETTLING_FRAMES = 128


@dataclass
class Stepper:
    network: Network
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
        if self.compiled:
            torch.compiler.reset()  # a study's networks would use up the allowance of recompiles
            # Without a C compiler or Triton, torch then runs the network as it is.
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
