"""What probes and fine-tuning have in common: each fits folds, and then the network to keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from phenocli.classify.network import Network
from phenocli.classify.novelty import Rows
from phenocli.models.evaluation import FoldCost
from phenocli.models.splits import Split


@dataclass(frozen=True)
class FoldFit:
    logits: Rows  # of the fold's test frames
    distances: Rows  # from those to its training frames, for the limit of `unfamiliar`
    cost: FoldCost


class Learner(Protocol):
    network: Network

    def fit_folds(self, split: Split) -> list[FoldFit]: ...

    def fit_all(self, folds: Sequence[FoldFit]) -> tuple[Rows, int | None]:
        """Fit `network` on every frame. Return their embeddings, and the epochs that it took."""
