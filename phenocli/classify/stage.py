"""Prediction as a frame stage."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from phenocli.classify.crops import Cropper
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame
from phenocli.frames.manifest import unscreened_infrared
from phenocli.frames.pictures import Picture, Pixels
from phenocli.models.loading import ImageModel
from phenocli.models.records import CLASSIFIER, Record, reading_model
from phenocli.tables.cells import name_key
from phenocli.tables.schema import OTHERWISE, PREDICTION, UNFAMILIAR
from phenocli.views.regions import Region

_GPU_BATCH_SIZE = 32


class PredictStage(Stage[Pixels]):
    """Gives each frame its class, the probabilities, and whether it is unfamiliar."""

    name = "predict"
    activity = "Predicting"
    batch_size = 4

    def __init__(self, model: ImageModel, region: Region | None) -> None:
        self._model, self.device = model, model.loaded().device
        if self.device == "cuda":
            self.batch_size = _GPU_BATCH_SIZE
        with reading_model(model.path, CLASSIFIER):
            self.classes = [str(name) for name in model.record["classes"]]
            self.cropper = Cropper.of_model(model.record, region)
            self.otherwise = str(model.record["otherwise"] or "")
        self.columns = (
            *PREDICTION,
            UNFAMILIAR,
            *([OTHERWISE] if self.otherwise else []),
            *(f"p_{name}" for name in self.classes),
        )

    def is_outdated(self, column: str) -> bool:
        # `P_total` is the user's phosphorus, unless a class has that name.
        own = map(name_key, (*self.columns, OTHERWISE))
        return column.startswith("p_") or name_key(column) in own

    def screen(self, manifest: pl.DataFrame) -> pl.Expr:
        return pl.when(unscreened_infrared(manifest)).then(pl.lit(INFRARED))

    def measure(self, picture: Picture, frame: Frame) -> Pixels:
        return self.cropper.crop(picture, frame)

    def conclude(self, measurements: list[Pixels]) -> list[Verdict]:
        probabilities, novelties = self._model.loaded().outputs(np.stack(measurements))
        absent = [self.otherwise] if self.otherwise else []
        return [
            Verdict([self.classes[np.argmax(row)], max(row), novelty > 1, *absent, *row])
            for row, novelty in zip(probabilities.tolist(), novelties.tolist(), strict=True)
        ]


def load_predictor(path: Path, device: str = "auto", region: Region | None = None) -> PredictStage:
    """Open an ONNX file, or with torch a model folder. `region` replaces the model's own."""
    return PredictStage(ImageModel(path, CLASSIFIER, device, _load_folder), region)


def _load_folder(folder: Path) -> tuple[Any, Record]:
    from phenocli.classify.network import load_classifier

    return load_classifier(folder)
