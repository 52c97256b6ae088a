"""Writing a PhenoFormer as one ONNX file, checked against the original."""

from pathlib import Path

import numpy as np
import torch

from phenocli.errors import InputError
from phenocli.forecasting.phenoformer.model import PhenoFormer
from phenocli.models.exporting import trace
from phenocli.models.records import DATES, Record
from phenocli.models.sessions import Runner
from phenocli.seasons.calendar import DAYS
from phenocli.tables.files import write_file

_TOLERANCE_DAYS = 0.01


def export_onnx(model: PhenoFormer, record: Record, target: Path) -> float:
    """Return the largest difference in days between the file and the model.

    The graph maps standardised inputs to standardised dates. `Coding` holds the scales.
    """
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
