"""What a user can choose in training, and what stands where they did not."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from phenocli.models.splits import SplitKind
from phenocli.views.regions import Region

Mode = Literal["probe", "finetune"]

_STEPS_PER_EPOCH = 32
_WARM_UP = 0.1  # of the schedule
_BRISK_RATE, _GENTLE_RATE = 1e-3, 5e-5


@dataclass(frozen=True)
class Recipe:
    """For fine-tuning."""

    epochs: int = 12
    batch_size: int | None = None
    learning_rate: float | None = None  # the schedule's peak

    def settled(self, frames: int, *, on_gpu: bool, has_batch_norm: bool) -> Self:
        """Few frames need small batches to get enough steps; a GPU needs large ones to be busy."""
        fitting = 2 ** round(math.log2(max(frames / _STEPS_PER_EPOCH, 16)))
        return replace(
            self,
            batch_size=self.batch_size or min(fitting, 128 if on_gpu else 32),
            # Without batch normalisation, a high rate wrecks what the network knows.
            learning_rate=self.learning_rate or (_BRISK_RATE if has_batch_norm else _GENTLE_RATE),
        )

    def rates(self, done: float) -> tuple[float, float]:
        """Return the body's and the head's learning rates, when a share of the schedule is done."""
        assert self.learning_rate
        body = self.learning_rate
        head = max(body, min(10 * body, _BRISK_RATE))  # it starts from nothing
        factor = min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
        return body * factor, head * factor


@dataclass(frozen=True)
class TrainingSettings:
    region: Region = field(default_factory=Region)
    archs: tuple[str, ...] = ()  # none: the quick network, or a stronger one where that pays
    mode: Mode | None = None  # None: finetune on a GPU, else probe
    split: SplitKind = "blocked"
    folds: int = 5
    both_splits: bool = True  # score dated frames on the other kind of split too
    size_px: int | None = None
    colour_constancy: bool = False
    recipe: Recipe = field(default_factory=Recipe)
    device: str = "auto"
    seed: int = 0
    workers: int | None = None
