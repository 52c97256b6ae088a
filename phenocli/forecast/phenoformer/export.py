"""Writing a PhenoFormer as one ONNX file, checked against the original."""

from pathlib import Path

import numpy as np
import torch

from phenocli.errors import InputError
from phenocli.forecast.data import DAYS
from phenocli.forecast.phenoformer.model import PhenoFormer
from phenocli.models.exporting import exporting
from phenocli.models.records import DATES, Record

_TOLERANCE_DAYS = 0.01


def export_onnx(model: PhenoFormer, record: Record, target: Path) -> float:
    """Return the largest difference in days between the file and the model.

    The graph maps standardised inputs to standardised dates. `Coding` holds the scales.
    """
    shape = 5, len(model.coding.input_means), DAYS
    trial = np.random.default_rng(0).standard_normal(shape, np.float32)
    with exporting(
        model.networks,
        trial,
        {**record, "kind": DATES},
        target,
        title="PhenoFormer",
        names=("inputs", "dates", "site_years"),
    ) as exported:
        original = model.networks(torch.from_numpy(trial)).numpy()
        difference = float((np.abs(exported - original) * model.coding.day_spreads).max())
        if not difference <= _TOLERANCE_DAYS:
            raise InputError(
                f"{target} was not written: its dates differ from the model's by "
                f"{difference:.2f} days. Forecast from the model's folder."
            )
    return difference
