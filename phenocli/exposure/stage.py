"""The exposure model, and scoring with it as a frame stage.

The model is XGBoost's JSON, evaluated with NumPy. Importing XGBoost takes as long as scoring a
night's frames, and it cannot share a process with torch on macOS. Only fitting needs it.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from phenocli.exposure.measuring import MODEL_INPUTS, Measurement, feature_rows, measure_exposure
from phenocli.frames.cameras import is_infrared_twin
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame
from phenocli.frames.pictures import MAX_PIXELS, Picture
from phenocli.models.records import EXPOSURE, RECORD_KEY, check_record, read_json, reading_model
from phenocli.models.trees import Tree, Trees
from phenocli.numeric import Floats
from phenocli.tables import schema
from phenocli.views.regions import Region

BAD_EXPOSURE = "bad_exposure"
CLASSES = ("bad", "good")
DEFAULT_MODEL = Path(__file__).with_name("default-model.json")
_TREE_KEYS = ("left_children", "right_children", "split_indices", "split_conditions")


class ExposureModel:
    """A model from `train-exposure`, or the shipped one."""

    def __init__(self, path: Path = DEFAULT_MODEL) -> None:
        with reading_model(path, EXPOSURE):
            learner = read_json(path)["learner"]
            record = check_record(json.loads(learner["attributes"][RECORD_KEY]), EXPOSURE, path)
            size_px = record["size_px"]
            self.size_px = None if size_px is None else int(size_px)  # None: full size
            if self.size_px is not None and not 0 < self.size_px <= MAX_PIXELS:
                raise ValueError("no such size")
            self.region = Region.from_record(record["region"])
            self._inputs: list[str] = learner["feature_names"]
            prior = float(learner["learner_model_param"]["base_score"].strip("[]"))
            if not 0 < prior < 1:
                raise ValueError("the base score is no probability")
            self._bias = np.log(prior / (1 - prior))
            trees = learner["gradient_booster"]["model"]["trees"]
            self._trees = Trees.join(
                [Tree(*(tree[key] for key in _TREE_KEYS)) for tree in trees], len(self._inputs)
            )
            self.probabilities([dict.fromkeys(MODEL_INPUTS, 0.0)])  # fails now if it ever will

    def probabilities(self, rows: Sequence[dict[str, float]]) -> Floats:
        """Return the probability of `good` for each row of features."""
        inputs = np.array([[row[name] for name in self._inputs] for row in rows], np.float32)
        return np.asarray(1 / (1 + np.exp(-(self._trees.predict(inputs) + self._bias))))


@dataclass(frozen=True)
class _Measured:
    shown: Measurement
    scored: Measurement  # always at the size that the model was trained at
    is_infrared: bool


@dataclass
class ExposureStage(Stage[_Measured]):
    """Adds the twelve features and `exposure_score`, and rejects frames that score too low."""

    model: ExposureModel = field(default_factory=ExposureModel)
    region: Region | None = None  # None is the model's own
    threshold: float = 0.5  # frames that score above it are kept
    full_size: bool = False
    keep_infrared: bool = False

    name = "exposure"
    activity = "Scoring"
    may_fork = True
    columns = schema.EXPOSURE
    reasons = frozenset((BAD_EXPOSURE, INFRARED))

    def measure(self, picture: Picture, frame: Frame) -> _Measured:
        area = (self.region or self.model.region).area_for(frame.time, picture.size)
        shown = scored = measure_exposure(picture, area, self.model.size_px)
        if self.full_size and scored.is_reduced:
            shown = measure_exposure(picture, area, None)
        return _Measured(shown, scored, scored.is_grey or is_infrared_twin(frame.path))

    def conclude(self, measurements: list[_Measured]) -> list[Verdict]:
        rows = feature_rows([measured.scored for measured in measurements])
        scores = self.model.probabilities(rows)
        if self.full_size:
            rows = feature_rows([measured.shown for measured in measurements])
        verdicts = []
        for measured, row, score in zip(measurements, rows, scores, strict=True):
            reason = None if score > self.threshold else BAD_EXPOSURE
            if measured.is_infrared and not self.keep_infrared:
                reason = INFRARED
            values = [float(row[name]) for name in schema.EXPOSURE_FEATURES]
            verdicts.append(Verdict([*values, float(score)], reason))
        return verdicts
