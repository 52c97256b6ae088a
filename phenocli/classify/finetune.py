"""Fine-tuning all weights: flips, cross-entropy, Adam, and early stopping on validation loss."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phenocli.classify.network import Network
from phenocli.errors import InputError
from phenocli.frames.parallel import with_progress
from phenocli.frames.pictures import Pixels
from phenocli.models.metrics import Floats, balancing_weights
from phenocli.models.splits import Indices

_PATIENCE_EPOCHS = 3


@dataclass(frozen=True)
class Recipe:
    epochs: int = 20
    batch_size: int = 32
    learning_rate: float = 1e-4


@dataclass(frozen=True)
class Tuner:
    start: Network  # pretrained, and never changed
    crops: Pixels
    targets: Indices
    recipe: Recipe
    seed: int

    def fit(self, train: Indices, validation: Indices | None, epochs: int) -> tuple[Network, int]:
        """Return the best epoch's network (the last without `validation`) and its number."""
        torch.manual_seed(self.seed)
        random = np.random.default_rng(self.seed)
        network = copy.deepcopy(self.start)
        optimiser = torch.optim.Adam(network.parameters(), self.recipe.learning_rate, fused=True)
        best_loss, best_epoch, best = math.inf, epochs, network
        for epoch in with_progress(range(1, epochs + 1), epochs, "Fine-tuning"):
            self._train_epoch(network, optimiser, train, random)
            if validation is None:
                continue
            loss = self._loss(network, validation)
            if loss < best_loss:
                best_loss, best_epoch, best = loss, epoch, copy.deepcopy(network)
            elif epoch - best_epoch >= _PATIENCE_EPOCHS:
                break
        if not np.isfinite(self.probabilities(best, train[:1])).all():
            raise InputError("Training diverged. Give a lower --learning-rate.")
        return best, best_epoch

    def probabilities(self, network: Network, frames: Indices) -> Floats:
        batches = self._batches(frames)
        return np.concatenate([network.probabilities(self.crops[b]) for b in batches], dtype=float)

    def _train_epoch(
        self,
        network: Network,
        optimiser: torch.optim.Optimizer,
        train: Indices,
        random: np.random.Generator,
    ) -> None:
        # A rare class is drawn as often as a common one. Weighing the loss instead would leave
        # most batches without it.
        weights = balancing_weights(self.targets[train])
        drawn = random.choice(train, len(train), p=weights / weights.sum())
        device = network.mean.device
        use_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        network.train()
        for batch in self._batches(drawn):
            crops = _flip_some(network.on_device(self.crops[batch]))
            with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
                truth = torch.from_numpy(self.targets[batch]).to(device)
                loss = torch.nn.functional.cross_entropy(network.logits(crops), truth)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        optimiser.zero_grad()
        self._settle_batch_norm(network, drawn)
        network.eval()

    @torch.no_grad()
    def _settle_batch_norm(self, network: Network, frames: Indices) -> None:
        """Measure the batch statistics afresh: after few steps they are still mostly ImageNet's."""
        batches = self._batches(frames)[:8]
        torch.optim.swa_utils.update_bn(
            (network.on_device(self.crops[b]) for b in batches), network
        )

    def _loss(self, network: Network, frames: Indices) -> float:
        truth = self.targets[frames]
        right = self.probabilities(network, frames)[np.arange(len(frames)), truth]
        return float(np.mean(-np.log(right + 1e-12) * balancing_weights(truth)))

    def _batches(self, frames: Indices) -> list[Indices]:
        """Split evenly, so that no last batch of one frame upsets batch normalisation."""
        return np.array_split(frames, max(round(len(frames) / self.recipe.batch_size), 1))


def _flip_some(crops: Tensor) -> Tensor:
    flipped = torch.rand(len(crops), 1, 1, 1, device=crops.device) < 0.5
    return torch.where(flipped, crops.flip(2), crops)
