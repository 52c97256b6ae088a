"""The heads of a species model: fitting them on streamed embeddings, and choosing their depth."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phenocli.frames.parallel import with_progress
from phenocli.models.scratch import ScratchRows
from phenocli.numeric import Indices
from phenocli.quadrats.specimens import NO_ORGAN
from phenocli.quadrats.taxonomy import LEVELS, Flora

PLANT, ORGAN = "plant", "organ"
_BATCH_ROWS = 256
_LEARNING_RATE = 2e-3
_EPOCHS, _FEWEST_STEPS, _MOST_EPOCHS = 3, 600, 150
_TOTAL_DECAY = 1.2  # the learning rate times the weight decay, summed over the steps
_SAMPLE_ROWS = 8192
_MOST_PLANT_ROWS = 20_000
_PLANTS_PER_GROUND = 3
_VIEWS_LOST = 0.03  # about as many show little but ground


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
    store: ScratchRows
    device: torch.device
    seed: int
    most_steps: int | None = None

    def fit(self, examples: Examples, classes: int, layers: int, start: Head | None = None) -> Head:
        """Minimise cross-entropy with AdamW. A head of one layer may begin at `start`."""
        torch.manual_seed(self.seed)
        random = np.random.default_rng(self.seed)
        mean, scale = self._spread(random.permutation(examples.rows)[:_SAMPLE_ROWS])
        width = self.store.shape[1]
        hidden = min(width, 768, max(128, 8 * classes))
        head = Head([width, *[hidden] * (layers - 1), classes]).to(self.device)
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
        return torch.from_numpy(self.store[rows]).to(self.device).float()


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


class Task(NamedTuple):
    examples: Examples
    is_held_out: NDArray[np.bool_]
    classes: int

    def part(self, *, held_out: bool) -> Examples:
        return Examples(*(column[self.is_held_out == held_out] for column in self.examples))


class HeadTrial(NamedTuple):
    level: str
    layers: int
    examples: int  # held out
    score: HeadScore
    is_chosen: bool


@dataclass(frozen=True)
class HeadSearch:
    """Fits each level's head with one layer and with two, and keeps the better."""

    fitter: HeadFitter
    tasks: Mapping[str, Task]
    species_start: Head | None = None

    def compare(self) -> tuple[dict[str, Head], list[HeadTrial]]:
        """Return each level's head of least validation loss, fitted without the held-out rows."""
        best, trials = {}, []
        for level, task in self.tasks.items():
            train, held_out = task.part(held_out=False), task.part(held_out=True)
            if not (len(held_out.rows) and len(train.rows)):
                best[level] = self._fit(level, task.examples, 1)
                continue
            heads = {layers: self._fit(level, train, layers) for layers in (1, 2)}
            scores = {n: self.fitter.score(head, held_out)[0] for n, head in heads.items()}
            chosen = min(scores, key=scores.__getitem__)
            best[level] = heads[chosen]
            trials += [
                HeadTrial(level, n, len(held_out.rows), s, n == chosen) for n, s in scores.items()
            ]
        return best, trials

    def refit(self, chosen: Mapping[str, Head]) -> dict[str, Head]:
        """Fit heads of the chosen shapes on all rows."""
        return {
            level: self._fit(level, self.tasks[level].examples, len(head.widths) - 1)
            for level, head in chosen.items()
        }

    def _fit(self, level: str, examples: Examples, layers: int) -> Head:
        start = self.species_start if level == "species" else None
        return self.fitter.fit(examples, self.tasks[level].classes, layers, start)

    def tighten_plant(self, heads: Mapping[str, Head]) -> None:
        """Lower the plant head's bias until 3 % of plant views count as ground.

        It is trained on drawn ground, and would otherwise call real stones plants.
        """
        rows, is_plant = self.tasks[PLANT].part(held_out=False)
        self.fitter.tighten(heads[PLANT], rows[is_plant == 1], _VIEWS_LOST)


def taxon_tasks(flora: Flora, species: Indices, is_held_out: NDArray[np.bool_]) -> dict[str, Task]:
    """Return the tasks of species, genus and family. The arrays describe the store's first rows."""
    rows, groups = np.arange(len(species)), {level: flora.groups(level) for level in LEVELS}
    return {
        level: Task(Examples(rows, group_of[species]), is_held_out, int(group_of.max()) + 1)
        for level, group_of in groups.items()
    }


def organ_task(organs: Indices, is_held_out: NDArray[np.bool_], classes: int) -> dict[str, Task]:
    rows = np.flatnonzero(organs != NO_ORGAN)
    task = Task(Examples(rows, organs[rows]), is_held_out[rows], classes)
    return {ORGAN: task} if classes > 1 and len(rows) else {}


def plant_task(is_held_out: NDArray[np.bool_], stored: int, seed: int) -> dict[str, Task]:
    """Return the task of telling plants from ground, whose rows follow the plants' in the store."""
    plants = np.random.default_rng(seed).permutation(len(is_held_out))[:_MOST_PLANT_ROWS]
    ground = np.arange(len(is_held_out), stored)
    ground = np.tile(ground, max(len(plants) // (_PLANTS_PER_GROUND * len(ground)), 1))
    rows = np.concatenate([plants, ground])
    held_out = np.concatenate([is_held_out[plants], ground % 5 == 0])
    return {PLANT: Task(Examples(rows, (rows < len(is_held_out)).astype(np.intp)), held_out, 2)}
