"""Prediction as a frame stage."""

import hashlib
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phenocli.classify.crops import Cropper
from phenocli.errors import InputError
from phenocli.frames import columns as known
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame
from phenocli.frames.labels import is_unscreened_infrared
from phenocli.frames.pictures import Picture, Pixels
from phenocli.models.records import CLASSIFIER, Record, model_path, read_record, reading_model
from phenocli.tables.cells import format_probability, name_key
from phenocli.views.regions import Region

_GPU_BATCH_SIZE = 32
_LOADING = threading.Lock()


@dataclass(frozen=True)
class _Model:
    record: Record
    outputs: Callable[[Pixels], Sequence[NDArray[np.float32]]]  # probabilities, then novelty
    device: str

    @property
    def fingerprint(self) -> bytes:
        return hashlib.sha256(json.dumps(self.record).encode()).digest()


class PredictStage(Stage[Pixels]):
    """Pickles without its network, which another process loads when it first needs it."""

    name = known.PREDICT_STAGE
    activity = "Predicting"
    batch_size = 4

    def __init__(self, path: Path, device: str, region: Region | None) -> None:
        model = _load(path, device)
        self._model: _Model | None = model
        self._source = path.absolute(), device, model.fingerprint
        self.device = model.device
        if self.device == "cuda":
            self.batch_size = _GPU_BATCH_SIZE
        with reading_model(path, CLASSIFIER):
            self.classes = [str(name) for name in model.record["classes"]]
            self.cropper = Cropper.of_model(model.record, region)
            self.otherwise = str(model.record["otherwise"] or "")
        self.columns = (
            *known.PREDICTION,
            known.UNFAMILIAR,
            *([known.OTHERWISE] if self.otherwise else []),
            *(f"p_{name}" for name in self.classes),
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": None}

    def is_outdated(self, column: str) -> bool:
        # `P_total` is the user's phosphorus, unless a class has that name.
        own = map(name_key, (*self.columns, known.OTHERWISE))
        return column.startswith("p_") or name_key(column) in own

    def screen(self, frame: Frame) -> str | None:
        return INFRARED if is_unscreened_infrared(frame) else None

    def measure(self, picture: Picture, frame: Frame) -> Pixels:
        return self.cropper.crop(picture, frame)

    def conclude(self, measurements: list[Pixels]) -> list[Verdict]:
        with _LOADING:
            model = self._model or _load_once(*self._source)
        probabilities, novelties = model.outputs(np.stack(measurements))
        return [
            Verdict(
                [
                    self.classes[row.argmax()],
                    format_probability(row.max()),
                    "true" if novelty > 1 else "false",
                    *filter(None, [self.otherwise]),
                    *map(format_probability, row),
                ]
            )
            for row, novelty in zip(probabilities, novelties, strict=True)
        ]


def load_predictor(path: Path, device: str = "auto", region: Region | None = None) -> PredictStage:
    """Open an ONNX file, or with torch a model folder. `region` replaces the model's own."""
    return PredictStage(model_path(path), device, region)


@lru_cache(maxsize=4)
def _load_once(path: Path, device: str, fingerprint: bytes) -> _Model:
    model = _load(path, device)
    if model.fingerprint != fingerprint:
        raise InputError(f"The model {path} changed during the run. Run it again.")
    return model


def _load(path: Path, device: str) -> _Model:
    if path.is_dir():
        read_record(path, CLASSIFIER)  # a wrong folder should not have to wait for torch
        return _load_folder(path, device)
    from phenocli.models.sessions import Session

    session = Session(path, CLASSIFIER, device)
    return _Model(session.record, session.outputs, session.device)


def _load_folder(folder: Path, choice: str) -> _Model:
    import torch

    from phenocli.classify.network import Classifier
    from phenocli.models.devices import torch_device

    device = torch_device(choice)
    classifier = Classifier.load(folder)
    torch.set_num_threads(1)  # each of the driver's workers runs its own batch
    return _Model(classifier.record, classifier.network.to(device).outputs, device.type)
