"""What probes and fine-tuning share: the settings, the decoded crops, and what a fold gives."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Literal, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from phenocli.classify.crops import CropReader
from phenocli.classify.network import PhaseNetwork, Rows, layouts
from phenocli.frames.driver import read_frames
from phenocli.frames.labels import Labelled
from phenocli.frames.pictures import Size
from phenocli.models.evaluation import FoldCost
from phenocli.models.scratch import ScratchRows
from phenocli.models.splits import Split, SplitKind
from phenocli.numeric import Indices
from phenocli.views.regions import Region

Mode = Literal["probe", "finetune"]

_PART = 32  # crops in memory at once
_STEPS_PER_EPOCH = 32
_WARM_UP = 0.1  # of the schedule
_BRISK_RATE, _GENTLE_RATE = 1e-3, 5e-5
_SHARE_OF_GPU = 0.4  # the rest is for the network


@dataclass(frozen=True)
class Recipe:
    """The length, batch size and learning rate of fine-tuning."""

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
    regions: Mapping[str, Region]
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


@dataclass
class CropStore:
    """Each frame's crop, decoded once and shared by all folds and networks."""

    data: Labelled  # less the frames that could not be read
    pixels: ScratchRows  # (frames, height, width, 3); a season of them is gigabytes
    frame_sizes: set[Size]
    _resident: Tensor | None = None

    @classmethod
    def read(cls, data: Labelled, reader: CropReader, workers: int | None) -> Self:
        pixels, read, sizes, rows_of = ScratchRows(np.uint8), [], set(), defaultdict(list)
        for row, frame in enumerate(data.frames):
            rows_of[frame].append(row)
        for frame, (crops, size) in read_frames(list(rows_of), reader, workers):
            for row in rows_of[frame]:
                if (crop := crops.get(data.region_of(row))) is not None:
                    pixels.append(crop[None])
                    read.append(row)
            sizes.add(size)
        return cls(data.only_rows(read), pixels, sizes)

    def subset(self, frames: Indices) -> Self:
        pixels = ScratchRows(np.uint8)
        pixels.append(self.pixels[frames])
        return type(self)(self.data.subset(frames), pixels, self.frame_sizes)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in chain(self.pixels.parts(_PART), [self.data.targets]):
            digest.update(part.tobytes())
        return digest.hexdigest()

    @cached_property
    def layouts(self) -> Rows:
        return torch.cat([layouts(torch.from_numpy(p)) for p in self.pixels.parts(_PART)]).numpy()

    def move_to(self, device: torch.device) -> None:
        """Keep the crops on the GPU, if they leave it room."""
        if self._resident is None and self.pixels.nbytes < _SHARE_OF_GPU * _free_bytes(device):
            self._resident = torch.empty(self.pixels.shape, dtype=torch.uint8, device=device)
            for number, part in enumerate(self.pixels.parts(_PART)):
                self._resident[number * _PART :][:_PART] = torch.from_numpy(part)

    def release(self) -> bool:
        """Go back to the file. Tell whether that freed any memory."""
        was_resident, self._resident = self._resident is not None, None
        return was_resident

    def batches(
        self, frames: Indices, size: int, device: torch.device
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield crops and their classes on `device`, without ever waiting for it."""
        places = torch.tensor(frames, device=device)
        targets = torch.tensor(self.data.targets[frames], device=device)
        for start in range(0, len(frames), size):
            part = slice(start, start + size)
            if self._resident is not None:
                crops = self._resident[places[part]]
            else:
                crops = torch.from_numpy(self.pixels[frames[part]])
                if device.type == "cuda":
                    crops = crops.pin_memory().to(device, non_blocking=True)
            yield crops, targets[part]


def _free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


@dataclass(frozen=True)
class FoldFit:
    logits: Rows  # of the fold's test frames
    distances: Rows  # from those to its training frames, for the limit of `unfamiliar`
    cost: FoldCost


class Learner(Protocol):
    """Fits the folds, and then the network to keep."""

    network: PhaseNetwork

    def fit_folds(self, split: Split) -> list[FoldFit]: ...

    def fit_all(self, folds: Sequence[FoldFit]) -> tuple[Rows, int | None]:
        """Fit `network` on every frame. Return their embeddings, and the epochs that it took."""
