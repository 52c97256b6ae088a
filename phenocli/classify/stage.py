"""Prediction as a frame stage."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phenocli.classify.crops import Cropper
from phenocli.frames import columns as known
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame
from phenocli.frames.labelled import is_unscreened_infrared
from phenocli.frames.pictures import Picture, Pixels
from phenocli.frames.regions import Region
from phenocli.models.folders import model_path, read_record
from phenocli.models.records import CLASSIFIER, Record, reading_model
from phenocli.tables.cells import format_probability, name_key

_GPU_BATCH_SIZE = 32


class PredictStage(Stage[Pixels]):
    activity = "Predicting"
    batch_size = 4

    def __init__(
        self,
        record: Record,
        run: Callable[[Pixels], NDArray[np.float32]],
        device: str,
        region: Region | None,
    ) -> None:
        self.classes = [str(name) for name in record["classes"]]
        self.columns = (*known.PREDICTION, *(f"p_{name}" for name in self.classes))
        self.device = device
        if device == "cuda":
            self.batch_size = _GPU_BATCH_SIZE
        region = region or Region.from_record(record["region"])
        self._cropper = Cropper(region, int(record["preprocessing"]["size_px"]))
        self._run = run

    def is_outdated(self, column: str) -> bool:
        # `P_total` is the user's phosphorus, unless a class has that name.
        return column.startswith("p_") or name_key(column) in map(name_key, self.columns)

    def screen(self, frame: Frame) -> str | None:
        return INFRARED if is_unscreened_infrared(frame) else None

    def measure(self, picture: Picture, frame: Frame) -> Pixels:
        return self._cropper.crop(picture, frame)

    def conclude(self, measurements: list[Pixels]) -> list[Verdict]:
        return [
            Verdict([self.classes[row.argmax()], *map(format_probability, (row.max(), *row))])
            for row in self._run(np.stack(measurements))
        ]


def load_predictor(path: Path, device: str = "auto", region: Region | None = None) -> PredictStage:
    """Open an ONNX file, or with torch a model folder. `region` replaces the model's own."""
    path = model_path(path)
    if path.is_dir():
        read_record(path, CLASSIFIER)  # a wrong folder should not have to wait for torch
        record, run, device = _load_folder(path, device)
    else:
        from phenocli.models.sessions import Session

        session = Session(path, CLASSIFIER, device)
        record, run, device = session.record, session.run, session.device
    with reading_model(path, CLASSIFIER):
        return PredictStage(record, run, device, region)


def _load_folder(
    folder: Path, choice: str
) -> tuple[Record, Callable[[Pixels], NDArray[np.float32]], str]:
    import torch

    from phenocli.classify.network import Classifier
    from phenocli.models.devices import torch_device

    device = torch_device(choice)
    classifier = Classifier.load(folder)
    torch.set_num_threads(1)  # each of the driver's workers runs its own batch
    return classifier.record, classifier.network.to(device).probabilities, device.type
