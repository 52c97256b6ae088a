"""Predicting with a PhenoFormer's ONNX file, without torch."""

from typing import Any

import numpy as np

from phenocli.forecasting.data import Windows
from phenocli.forecasting.methods import Predictor
from phenocli.forecasting.phenoformer.coding import Coding
from phenocli.models.sessions import Session
from phenocli.numeric import Floats

_PREDICTED_AT_ONCE = 64


class ExportedPhenoFormer(Predictor):
    """`values` is the JSON part of `PhenoFormer.state()`."""

    def __init__(self, session: Session, values: dict[str, Any]) -> None:
        self._session, self._coding = session, Coding.restore(values)
        self.drivers, self.device = self._coding.drivers, session.device

    def predict(self, windows: Windows) -> Floats:
        """Return day numbers of shape (windows, wanted targets)."""
        self._coding.require_inputs(windows)
        inputs = self._coding.encode(windows)
        outputs = np.empty((len(inputs), len(self._coding.targets)), np.float32)
        for start in range(0, len(inputs), _PREDICTED_AT_ONCE):
            batch = slice(start, start + _PREDICTED_AT_ONCE)
            outputs[batch] = self._session.run(inputs[batch])
        return self._coding.decode_days(outputs)
