"""Versions of each head on one frozen backbone, of which the best is kept for each level."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenocli.numeric import Indices
from phenocli.quadrats.heads import ORGAN, PLANT, Examples, Head, HeadFitter, HeadScore
from phenocli.quadrats.specimens import NO_ORGAN
from phenocli.quadrats.taxonomy import LEVELS, Flora

_MOST_PLANT_ROWS = 20_000
_PLANTS_PER_GROUND = 3
_VIEWS_LOST = 0.03  # about as many show little but ground


class Task(NamedTuple):
    examples: Examples
    is_held_out: NDArray[np.bool_]
    classes: int

    def part(self, *, held_out: bool) -> Examples:
        return Examples(*(column[self.is_held_out == held_out] for column in self.examples))


class Trial(NamedTuple):
    level: str
    layers: int
    examples: int  # held out
    score: HeadScore
    is_chosen: bool


@dataclass(frozen=True)
class Hydra:
    fitter: HeadFitter
    tasks: Mapping[str, Task]
    species_start: Head | None = None

    def compare(self) -> tuple[dict[str, Head], list[Trial]]:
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
                Trial(level, n, len(held_out.rows), s, n == chosen) for n, s in scores.items()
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
        """Real stones lie between drawn ground and plants, so the boundary must hug the plants."""
        rows, is_plant = self.tasks[PLANT].part(held_out=False)
        self.fitter.tighten(heads[PLANT], rows[is_plant == 1], _VIEWS_LOST)


def taxon_tasks(flora: Flora, species: Indices, is_held_out: NDArray[np.bool_]) -> dict[str, Task]:
    """The arrays have an entry for each of the store's first rows."""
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
    """The store's rows after those of plants show none. They repeat, to weigh enough."""
    plants = np.random.default_rng(seed).permutation(len(is_held_out))[:_MOST_PLANT_ROWS]
    ground = np.arange(len(is_held_out), stored)
    ground = np.tile(ground, max(len(plants) // (_PLANTS_PER_GROUND * len(ground)), 1))
    rows = np.concatenate([plants, ground])
    held_out = np.concatenate([is_held_out[plants], ground % 5 == 0])
    return {PLANT: Task(Examples(rows, (rows < len(is_held_out)).astype(np.intp)), held_out, 2)}
