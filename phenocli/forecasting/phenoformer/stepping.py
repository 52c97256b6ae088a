"""One training step: noise, dropout, the masked loss and Adam."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from phenocli.forecasting.data import DAYS
from phenocli.forecasting.phenoformer.network import Network

BATCH = 16
DROPOUT = 0.1
NOISE = 0.05  # in standard deviations of each driver
LEARNING_RATE = 1e-4
_POOL_OFFSETS = 2**17


def loss_weights(observed: Tensor) -> Tensor:
    """Weigh the squared errors of (..., samples, targets) into the mean of the targets' MSEs.

    A target counts only where it was observed, and only in batches that have it.
    """
    counts = observed.sum(dim=-2, keepdim=True)
    targets_present = (counts > 0).sum(dim=-1, keepdim=True)
    return observed / (counts * targets_present).clamp(min=1)


class RandomPool:
    """Random numbers drawn once, and read from a random offset.

    Drawing them afresh would take longer than all the rest of a step.
    """

    def __init__(self, draw: Callable[[int], Tensor], random: np.random.Generator) -> None:
        self._draw, self._random = draw, random
        self._numbers = draw(0)

    def take(self, shape: Sequence[int]) -> Tensor:
        count = math.prod(shape)
        if self._numbers.numel() < count + _POOL_OFFSETS:
            self._numbers = self._draw(count + _POOL_OFFSETS)
        start = int(self._random.random() * _POOL_OFFSETS)
        return self._numbers[start : start + count].view(shape)


class Stepper:
    """A network's parameters while it is trained. Its first `drivers` inputs get noise."""

    def __init__(
        self, network: Network, drivers: int, random: np.random.Generator, device: torch.device
    ) -> None:
        generator = torch.Generator().manual_seed(int(random.integers(2**63)))

        def draw_noise(count: int) -> Tensor:
            return torch.randn(count, generator=generator).to(device)

        def draw_kept(count: int) -> Tensor:
            return (torch.rand(count, generator=generator).to(device) >= DROPOUT) / (1 - DROPOUT)

        self._network = network
        self.parameters = network.initial_parameters(generator).to(device)
        self._moments = [torch.zeros_like(self.parameters) for _ in range(2)]
        self._steps_taken = torch.zeros((), device=device)
        self._noise, self._kept = RandomPool(draw_noise, random), RandomPool(draw_kept, random)
        noise_levels = torch.zeros(network.inputs, DAYS, device=device)
        noise_levels[:drivers] = NOISE
        self._noise_levels = network.sequences(noise_levels)

    def step(self, sequences: Tensor, days: Tensor, weights: Tensor) -> None:
        noisy = sequences.addcmul(self._noise.take(sequences.shape), self._noise_levels)
        gradient = self._network.gradient(self.parameters, noisy, days, weights, self._kept.take)
        # The optimiser class would add its hooks to every step, and seconds of imports.
        adam(
            [self.parameters],
            [gradient],
            self._moments[:1],
            self._moments[1:],
            [],
            [self._steps_taken],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=LEARNING_RATE,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
