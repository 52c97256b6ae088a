"""Heads of one or two layers, fitted on streamed embeddings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from phenocli.frames.parallel import with_progress
from phenocli.numeric import Indices
from phenocli.quadrats.store import EmbeddingStore

PLANT, ORGAN = "plant", "organ"
_BATCH_ROWS = 256
_LEARNING_RATE = 2e-3
_EPOCHS, _FEWEST_STEPS, _MOST_EPOCHS = 3, 600, 150
_TOTAL_DECAY = 1.2  # the learning rate times the weight decay, summed over the steps
_SAMPLE_ROWS = 8192


class Head(nn.Sequential):
    def __init__(self, widths: Sequence[int]) -> None:
        layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.GELU())]
        super().__init__(*layers[:-1])
        self.widths = tuple(widths)


class Examples(NamedTuple):
    rows: Indices  # of the store
    targets: Indices


class HeadScore(NamedTuple):
    loss: float
    accuracy: float


@dataclass(frozen=True)
class HeadFitter:
    store: EmbeddingStore
    device: torch.device
    seed: int
    most_steps: int | None = None

    def fit(self, examples: Examples, classes: int, layers: int, start: Head | None = None) -> Head:
        """Minimise cross-entropy with AdamW. A head of one layer may begin at `start`."""
        torch.manual_seed(self.seed)
        random = np.random.default_rng(self.seed)
        mean, scale = self._spread(random.permutation(examples.rows)[:_SAMPLE_ROWS])
        hidden = min(self.store.width, 768, max(128, 8 * classes))
        head = Head([self.store.width, *[hidden] * (layers - 1), classes]).to(self.device)
        if start is not None and layers == 1:
            head.load_state_dict(start.state_dict())
            _absorb(head, -mean / scale, 1 / scale)
        steps = self._steps(len(examples.rows))
        decay = _TOTAL_DECAY / (_LEARNING_RATE * steps)
        optimiser = torch.optim.AdamW(head.parameters(), weight_decay=decay, fused=True)
        batches = islice(_shuffled_batches(len(examples.rows), random), steps)
        for step, batch in enumerate(with_progress(batches, steps, "Fitting a head")):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
            inputs = (self._read(examples.rows[batch]) - mean) / scale
            inputs *= _dropout(inputs.shape, random).to(self.device)
            truth = torch.from_numpy(examples.targets[batch]).to(self.device)
            loss = nn.functional.cross_entropy(head(inputs), truth)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        optimiser.zero_grad()
        _absorb(head, mean, scale)
        return head.requires_grad_(False)

    def score(self, head: Head, examples: Examples) -> tuple[HeadScore, Indices]:
        """Return the mean loss and accuracy, and each example's predicted class."""
        loss, predicted = 0.0, []
        for first in range(0, len(examples.rows), _BATCH_ROWS):
            batch = slice(first, first + _BATCH_ROWS)
            logits = head(self._read(examples.rows[batch])).cpu()
            truth = torch.from_numpy(examples.targets[batch])
            loss += float(nn.functional.cross_entropy(logits, truth, reduction="sum"))
            predicted.append(logits.argmax(dim=1).numpy())
        answers = np.concatenate(predicted)
        return HeadScore(loss / len(answers), float(np.mean(answers == examples.targets))), answers

    def tighten(self, head: Head, rows: Indices, lost: float) -> None:
        """Move a two-class boundary towards `rows` of the second, until the share `lost` fails."""
        logits = head(self._read(rows[:_SAMPLE_ROWS]))
        bias = list(head.parameters())[-1]
        bias[1] -= (logits[:, 1] - logits[:, 0]).quantile(lost).clamp(min=0)

    def _steps(self, rows: int) -> int:
        epoch = math.ceil(rows / _BATCH_ROWS)
        steps = max(_EPOCHS * epoch, min(_FEWEST_STEPS, _MOST_EPOCHS * epoch))
        return min(steps, self.most_steps or steps)

    def _spread(self, rows: Indices) -> tuple[Tensor, Tensor]:
        sample = self._read(rows)
        spread = sample.std(dim=0, correction=0)
        # The floor keeps a feature that hardly varied in training from deciding later.
        return sample.mean(dim=0), spread.hypot(spread.mean()) + 1e-6

    def _read(self, rows: Indices) -> Tensor:
        return torch.from_numpy(self.store.rows(rows)).to(self.device).float()


def _shuffled_batches(rows: int, random: np.random.Generator) -> Iterator[Indices]:
    parts = math.ceil(rows / _BATCH_ROWS)
    return chain.from_iterable(np.array_split(random.permutation(rows), parts) for _ in count())


def _dropout(shape: torch.Size, random: np.random.Generator) -> Tensor:
    """Return 0 and 2 by halves. Torch's own dropout would take longer than a small head does."""
    return torch.from_numpy(random.integers(256, size=tuple(shape), dtype=np.uint8) & 2)


@torch.no_grad()
def _absorb(head: Head, mean: Tensor, scale: Tensor) -> None:
    """Make a head that took (x - mean) / scale take x itself."""
    weight, bias = head.get_parameter("0.weight"), head.get_parameter("0.bias")
    bias.sub_(weight.div_(scale) @ mean)
