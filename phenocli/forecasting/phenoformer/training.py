"""Training one network, for as many epochs as held-out dates keep improving."""

import itertools
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor

from phenocli.forecasting.phenoformer.coding import Singles
from phenocli.forecasting.phenoformer.network import Network
from phenocli.forecasting.phenoformer.stepping import BATCH, Stepper, loss_weights
from phenocli.numeric import Indices

log = logging.getLogger(__name__)

PATIENCE = 30
_HELD_OUT = 0.15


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
    network: Network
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
