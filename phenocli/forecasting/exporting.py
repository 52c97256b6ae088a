"""Writing a date model that holds a network as one ONNX file."""

import base64
import tempfile
from pathlib import Path

from phenocli.errors import InputError
from phenocli.forecasting.forecaster import Forecaster, pack
from phenocli.forecasting.methods import NETWORKS
from phenocli.models.records import DATES, new_record


def export_forecaster(folder: Path, target: Path) -> float:
    """Return the largest difference in days between the file and the folder."""
    forecaster = Forecaster.load(folder)
    if all(model.method not in NETWORKS for model in forecaster.seasons.values()):
        raise InputError(f"{folder} holds no network: forecast reads it as it is, without torch.")
    from phenocli.forecasting.phenoformer.model import PhenoFormer, export_onnx

    record, arrays = forecaster.to_record()
    predictors = {season: model.predictor for season, model in forecaster.seasons.items()}
    outer = next(model for model in predictors.values() if isinstance(model, PhenoFormer))
    differences = []
    for season, model in predictors.items():
        if model is outer:
            continue
        inner = pack(arrays[season])
        if isinstance(model, PhenoFormer):
            with tempfile.TemporaryDirectory() as scratch:
                differences.append(export_onnx(model, new_record(DATES), Path(scratch, "inner")))
                inner = Path(scratch, "inner").read_bytes()
        record["seasons"][season]["embedded"] = base64.b64encode(inner).decode("ascii")
    return max([*differences, export_onnx(outer, record, target)])
