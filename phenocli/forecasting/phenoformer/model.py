"""PhenoFormer's six variants, as a method of predicting dates."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from phenocli.errors import InputError
from phenocli.forecasting.data import FIRST_DAY, Dataset, Windows
from phenocli.forecasting.methods import Arrays, DateModel, FitSettings
from phenocli.forecasting.phenoformer.coding import Coding, Singles, mean_days
from phenocli.forecasting.phenoformer.network import Transformer
from phenocli.forecasting.phenoformer.training import Samples, Trainer, small_matrices
from phenocli.frames.parallel import parallel_map, usable_cores
from phenocli.models.devices import torch_device
from phenocli.models.records import DATES, Record
from phenocli.numeric import Floats
from phenocli.seasons.calendar import DAYS
from phenocli.tables.files import write_file

_PREDICTED_AT_ONCE = 32
_TOLERANCE_DAYS = 0.01  # of an export; 32-bit rounding stays well within it


class Variant(NamedTuple):
    network_per_target: bool = False
    helpers: bool = False
    site_data: bool = False
    spring_days: bool = False


VARIANTS = {
    "phenoformer-a": Variant(network_per_target=True),
    "phenoformer-b": Variant(),
    "phenoformer-c": Variant(helpers=True),
    "phenoformer-d": Variant(site_data=True),
    "phenoformer-e": Variant(helpers=True, site_data=True),
    "phenoformer-f": Variant(network_per_target=True, spring_days=True),
}


class Wiring(NamedTuple):
    """Which of the coding's channels one network reads, and which outputs it gives."""

    channels: list[int]
    outputs: slice


class Transformers(torch.nn.Module):
    """All of a model's networks: from (samples, channels, DAYS) to (samples, outputs)."""

    def __init__(self, wirings: list[Wiring], coding: Coding, parameters: Singles) -> None:
        super().__init__()
        self._channels = [wiring.channels for wiring in wirings]
        self._network = Transformer(*_shape(wirings[0], coding))
        if parameters.shape != (len(wirings), sum(self._network.sizes)):
            raise ValueError("the parameters are those of another network")
        self._vectors = [torch.tensor(vector, dtype=torch.float32) for vector in parameters]

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._network.outputs(*each) for each in self._fed(inputs)], dim=1)

    def attention(self, inputs: Tensor) -> Tensor:
        """Return (samples, outputs, HEADS, DAYS)."""
        return torch.cat([self._network.attention(*each) for each in self._fed(inputs)], dim=1)

    def _fed(self, inputs: Tensor) -> list[tuple[Tensor, Tensor]]:
        sequences = self._network.sequences(inputs)
        return [
            (vector, sequences[:, channels])
            for vector, channels in zip(self._vectors, self._channels, strict=True)
        ]


class PhenoFormer(DateModel):
    """`device` is where it was trained, or `cpu` once restored. Predicting needs no GPU."""

    def __init__(self, method: str, coding: Coding, parameters: Singles, device: str) -> None:
        self.coding, self.device = coding, device
        self.networks = Transformers(_wirings(VARIANTS[method], coding), coding, parameters)
        self._parameters = parameters

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        variant, device = VARIANTS[method], torch_device(settings.device)
        if not (train.target_of < train.wanted).any():
            raise InputError(f"{method} has no dates to learn from. Give more observations.")
        coding = Coding.fit(
            train,
            helpers=variant.helpers,
            site_data=variant.site_data,
            spring_days=variant.spring_days,
        )

        def fit_network(wiring: Wiring) -> Singles:
            trainer = Trainer(
                Transformer(*_shape(wiring, coding), device),
                drivers=len(coding.drivers),
                day_spreads=coding.day_spreads[wiring.outputs],
                most_epochs=settings.epochs,
                seed=(settings.seed, coding.targets[wiring.outputs.start]),
                device=device,
            )
            held_out = None if validation is None else _samples(validation, coding, wiring)
            return trainer.fit(_samples(train, coding, wiring), held_out)

        wirings = _wirings(variant, coding)
        workers = min(len(wirings), settings.workers or usable_cores())
        with small_matrices():  # before any fork: a child cannot use its parent's thread pool
            if workers > 1 and device.type == "cpu":
                vectors = list(parallel_map(fit_network, wirings, workers, may_fork=True))
            else:
                vectors = [fit_network(wiring) for wiring in wirings]
        return cls(method, coding, np.stack(vectors), device.type)

    def predict(self, windows: Windows) -> Floats:
        outputs = torch.cat([self.networks(batch) for batch in self._batches(windows)])
        return self.coding.decode_days(outputs.numpy())

    def attention(self, windows: Windows) -> Floats:
        """Return (wanted targets, DAYS): a token's weights, averaged over heads and windows.

        A row sums to less than 1, since a token also attends to the tokens.
        """
        totals = torch.zeros(len(self.coding.targets), DAYS)
        for batch in self._batches(windows):
            totals += self.networks.attention(batch).mean(dim=2).sum(dim=0)
        return self.coding.by_wanted_target((totals / len(windows)).numpy().T).T

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return asdict(self.coding), {"parameters": self._parameters}

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        return cls(method, Coding.restore(values), arrays["parameters"], "cpu")

    def _batches(self, windows: Windows) -> tuple[Tensor, ...]:
        self.coding.require_inputs(windows)
        return torch.split(torch.from_numpy(self.coding.encode(windows)), _PREDICTED_AT_ONCE)


def _wirings(variant: Variant, coding: Coding) -> list[Wiring]:
    shared, outputs = list(range(len(coding.drivers) + len(coding.site_data))), len(coding.targets)
    if not variant.network_per_target:
        return [Wiring(shared, slice(0, outputs))]
    return [
        Wiring([*shared, len(shared) + own] if variant.spring_days else shared, slice(own, own + 1))
        for own in range(outputs)
    ]


def _shape(wiring: Wiring, coding: Coding) -> tuple[int, int, int]:
    """Return a network's inputs, tokens and first day."""
    return len(wiring.channels), len(coding.targets[wiring.outputs]), FIRST_DAY[coding.season]


def _samples(data: Dataset, coding: Coding, wiring: Wiring) -> Samples:
    rows, days = mean_days(data, coding.targets)
    days_coded = coding.encode_days(days)[:, wiring.outputs]
    dated = ~np.isnan(days_coded).all(axis=1)
    windows = data.windows.take(rows[dated])
    inputs = coding.encode(windows).take(wiring.channels, axis=1)
    return Samples(inputs, days_coded[dated], windows.years)


def export_onnx(model: PhenoFormer, record: Record, target: Path) -> float:
    """Return the largest difference in days between the file and the model.

    The graph maps standardised inputs to standardised dates. `Coding` holds the scales.
    """
    from phenocli.models.exporting import trace
    from phenocli.models.sessions import Runner

    shape = 5, len(model.coding.input_means), DAYS
    trial = np.random.default_rng(0).standard_normal(shape, np.float32)
    names = "inputs", "dates", "site_years"
    graph = trace(
        model.networks, trial, {**record, "kind": DATES}, title="PhenoFormer", names=names
    )
    original = model.networks(torch.from_numpy(trial)).numpy()
    errors = np.abs(Runner(graph).run(trial) - original) * model.coding.day_spreads
    if not (difference := float(errors.max())) <= _TOLERANCE_DAYS:
        raise InputError(
            f"{target} was not written: its dates differ from the model's by "
            f"{difference:.2f} days. Forecast from the model's folder."
        )
    write_file(target, graph)
    return difference
