"""Training one network as Garnot et al. did: noise, dropout, Adam and early stopping."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.optim.adam import adam

from phenocli.errors import logger_of
from phenocli.forecasting.phenoformer.coding import Singles
from phenocli.forecasting.phenoformer.network import Transformer
from phenocli.numeric import Indices
from phenocli.seasons.calendar import DAYS

log = logger_of(__name__)

BATCH = 16
DROPOUT = 0.1
NOISE = 0.05  # in standard deviations of each driver
LEARNING_RATE = 1e-4
PATIENCE = 30  # epochs without a better validation score
_HELD_OUT = 0.15  # of the years, where no validation dates are given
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
        self, network: Transformer, drivers: int, random: np.random.Generator, device: torch.device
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


@dataclass(frozen=True)
class Samples:
    """Standardised site-years, each with at least one date."""

    inputs: Singles  # (samples, inputs, DAYS)
    days: Singles  # (samples, tokens); NaN where not observed
    years: Indices

    def __len__(self) -> int:
        return len(self.years)

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        return type(self)(self.inputs[chosen], self.days[chosen], self.years[chosen])


@dataclass(frozen=True)
class Trainer:
    network: Transformer
    drivers: int  # the first so many inputs are weather
    day_spreads: list[float]  # days per unit of each output
    most_epochs: int
    seed: tuple[int, ...]
    device: torch.device

    def fit(self, train: Samples, validation: Samples | None) -> Singles:
        """Return the parameters. Without `validation`, the latest years say how long to train."""
        with small_matrices():
            if validation:
                _, parameters = self._best_epoch(train, validation)
            else:
                epochs = self.most_epochs
                if len(train) > 1:
                    late = _is_late(train.years)
                    epochs, _ = self._best_epoch(train.where(~late), train.where(late))
                parameters = next(itertools.islice(self._epochs(train), epochs, None))
        return parameters.cpu().numpy()

    def _best_epoch(self, train: Samples, validation: Samples) -> tuple[int, Tensor]:
        sequences, days = self._on_device(validation)
        epochs = self._epochs(train)
        best_rmse, best_epoch, best = math.inf, 0, next(epochs)
        for epoch, parameters in enumerate(itertools.islice(epochs, self.most_epochs), start=1):
            rmse = self._rmse_days(parameters, sequences, days)
            if rmse < best_rmse:
                best_rmse, best_epoch, best = rmse, epoch, parameters
            elif epoch - best_epoch >= PATIENCE:
                break
        log.debug("PhenoFormer was best after %d epochs: RMSE %.2f days.", best_epoch, best_rmse)
        return best_epoch, best

    def _epochs(self, train: Samples) -> Iterator[Tensor]:
        """Yield the parameters at the start, and after each epoch."""
        random = np.random.default_rng(self.seed)
        stepper = Stepper(self.network, self.drivers, random, self.device)
        sequences, days = self._on_device(train)
        observed, days = ~days.isnan(), days.nan_to_num()
        size = min(BATCH, len(train))
        while True:
            yield stepper.parameters.clone()
            order = random.permutation(len(train))[: len(train) // size * size]
            batches = torch.from_numpy(order.reshape(-1, size)).to(self.device)
            steps = zip(batches, days[batches], loss_weights(observed[batches]), strict=True)
            for rows, batch_days, weights in steps:
                stepper.step(sequences.index_select(0, rows), batch_days, weights)

    def _rmse_days(self, parameters: Tensor, sequences: Tensor, days: Tensor) -> float:
        """Return the mean over the targets that were observed."""
        batches = torch.split(sequences, BATCH)
        outputs = [self.network.outputs(parameters, batch) for batch in batches]
        rmse = (torch.cat(outputs) - days).square().nanmean(dim=0).sqrt()
        return float((rmse.cpu() * torch.tensor(self.day_spreads)).nanmean())

    def _on_device(self, samples: Samples) -> tuple[Tensor, Tensor]:
        inputs, days = (torch.from_numpy(x).to(self.device) for x in (samples.inputs, samples.days))
        return self.network.sequences(inputs), days


def _is_late(years: Indices) -> NDArray[np.bool_]:
    """Choose the latest years, or the last samples if all are of one year."""
    order = years if np.ptp(years) else np.arange(len(years))
    distinct = np.unique(order)
    return np.asarray(order >= distinct[-max(1, round(_HELD_OUT * len(distinct)))])


@contextmanager
def small_matrices() -> Iterator[None]:
    """Use one thread, since more would only wait for each other, and no subnormal numbers.

    Adam's moments for an idle unit decay into those, and the processor is many times slower there.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
