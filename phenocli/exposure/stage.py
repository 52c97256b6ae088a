"""Scoring exposure as a frame stage, with the shipped model or with the user's own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phenocli.exposure.measuring import (
    MODEL_INPUTS,
    WORKING_SIZE_PX,
    Measurement,
    feature_columns,
    measure_exposure,
)
from phenocli.exposure.scene import is_corrupt, scene_features
from phenocli.frames.cameras import is_infrared_twin
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame
from phenocli.frames.pictures import MAX_PIXELS, Picture, Pixels
from phenocli.models.logistic import Features, Regressions, logistic
from phenocli.models.records import EXPOSURE, RECORD_KEY, check_record, read_json, reading_model
from phenocli.models.trees import Tree, Trees
from phenocli.numeric import Floats
from phenocli.tables import schema
from phenocli.views.regions import Region

BAD_EXPOSURE, CORRUPT = "bad_exposure", "corrupt"
CLASSES = ("bad", "good")
SHIPPED_MODEL = Path(__file__).with_name("faults.json")
# A choice. Trees against a bright sky are often nine tenths black in a sound frame.
_MOST_CLIPPED, _CLIPPED_MARGIN = 0.95, 0.01
_TREE_KEYS = ("left_children", "right_children", "split_indices", "split_conditions")


class ExposureModel:
    """A model from `train-exposure`: XGBoost's JSON, evaluated with NumPy.

    Importing XGBoost takes as long as scoring a night's frames, and it cannot share a process with
    torch on macOS. Only fitting needs it.
    """

    def __init__(self, path: Path) -> None:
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
            self.probabilities(dict.fromkeys(MODEL_INPUTS, np.zeros(1)))  # fails now, if ever

    def probabilities(self, features: Features) -> Floats:
        """Return for each frame the probability of `good`."""
        inputs = np.column_stack([features[name] for name in self._inputs]).astype(np.float32)
        return np.asarray(1 / (1 + np.exp(-(self._trees.predict(inputs) + self._bias))))


@dataclass(frozen=True)
class _Measured:
    shown: Measurement
    scored: Measurement  # always at the size that the model was trained at
    scene: Pixels
    is_infrared: bool


class ExposureStage(Stage[_Measured]):
    """Adds the twelve features and `exposure_score`, and rejects frames that score too low."""

    name = "exposure"
    version = 2
    activity = "Scoring"
    may_fork = True
    batch_size = 16
    columns = schema.EXPOSURE
    reasons = frozenset((BAD_EXPOSURE, CORRUPT, INFRARED))

    def __init__(
        self,
        model: ExposureModel | None = None,
        region: Region | None = None,
        *,
        threshold: float = 0.5,
        full_size: bool = False,
        keep_infrared: bool = False,
    ) -> None:
        """Without a `model` the shipped one judges. Without a `region`, the model's own serves."""
        self._model, self._shipped = model, Regressions(SHIPPED_MODEL)
        self.region = region or (model.region if model else Region())
        self._size_px = model.size_px if model else WORKING_SIZE_PX
        self._threshold, self._full_size, self._keep_infrared = threshold, full_size, keep_infrared

    def measure(self, picture: Picture, frame: Frame) -> _Measured:
        area = self.region.area_for(frame, picture.size)
        scored, overview = measure_exposure(
            picture, area, self._size_px, for_trees=bool(self._model)
        )
        shown = scored
        if self._full_size and scored.is_reduced:
            shown, _ = measure_exposure(picture, area, None, for_trees=bool(self._model))
        is_infrared = not self._keep_infrared and (overview.is_grey or is_infrared_twin(frame.path))
        return _Measured(shown, scored, overview.scene, is_infrared)

    def conclude(self, measurements: list[_Measured]) -> list[Verdict]:
        features = feature_columns([measured.scored for measured in measurements])
        if self._model:
            scores = self._model.probabilities(features)
        else:
            scores = shipped_scores(self._shipped, [m.scene for m in measurements], features)
        if self._full_size:
            features = feature_columns([measured.shown for measured in measurements])
        rows = np.column_stack([*(features[name] for name in schema.EXPOSURE_FEATURES), scores])
        verdicts = []
        for measured, (*values, score) in zip(measurements, rows.tolist(), strict=True):
            reason = None if score > self._threshold else BAD_EXPOSURE
            if measured.is_infrared:
                reason = INFRARED
            elif is_corrupt(measured.scene):
                reason, score = CORRUPT, 0.0
            verdicts.append(Verdict([*values, score], reason))
        return verdicts


def shipped_scores(faults: Regressions, scenes: Sequence[Pixels], regions: Features) -> Floats:
    """Return the probability that each frame is free of its likeliest fault.

    The region only has to be exposed: it may be dark, plain or soft in a perfectly good frame.
    """
    clipped = regions["clip_low"] + regions["clip_high"]
    is_exposed = logistic((_MOST_CLIPPED - clipped) / _CLIPPED_MARGIN)
    is_sound = faults.probabilities(scene_features(scenes)).min(axis=1)
    return np.asarray(np.minimum(is_sound, is_exposed))
