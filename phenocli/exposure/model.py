"""The exposure model: XGBoost's JSON, evaluated with NumPy.

Importing XGBoost takes as long as scoring a night's frames, and it cannot share a process with
torch on macOS. Only fitting needs it.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from phenocli.exposure.features import Floats
from phenocli.exposure.measuring import MODEL_INPUTS
from phenocli.frames.regions import Region
from phenocli.models.records import EXPOSURE, RECORD_KEY, check_record, read_json, reading_model

DEFAULT_MODEL = Path(__file__).with_name("default-model.json")
_MAX_DEPTH = 32


class ExposureModel:
    def __init__(self, path: Path = DEFAULT_MODEL) -> None:
        with reading_model(path, EXPOSURE):
            learner = read_json(path)["learner"]
            record = check_record(json.loads(learner["attributes"][RECORD_KEY]), EXPOSURE, path)
            size_px = record["size_px"]
            self.size_px = None if size_px is None else max(int(size_px), 1)  # None: full size
            self.region = Region.from_record(record["region"])
            self._inputs: list[str] = learner["feature_names"]
            prior = float(learner["learner_model_param"]["base_score"].strip("[]"))
            self._bias = np.log(prior / (1 - prior))
            self._load_trees(learner["gradient_booster"]["model"]["trees"])
            self.probabilities([dict.fromkeys(MODEL_INPUTS, 0.0)])  # fails now if it ever will

    def _load_trees(self, trees: list[dict[str, Any]]) -> None:
        """Number the nodes of all trees together. A leaf leads to itself."""

        def joined(key: str, dtype: type) -> Any:
            return np.concatenate([np.array(tree[key], dtype) for tree in trees])

        sizes = [len(tree["left_children"]) for tree in trees]
        self._roots = np.cumsum([0, *sizes[:-1]])
        children = np.stack([joined("left_children", int), joined("right_children", int)])
        self._is_leaf = children[0] < 0
        own, offsets = np.arange(sum(sizes)), np.repeat(self._roots, sizes)
        self._children = own[np.where(self._is_leaf, own, children + offsets)]
        self._feature = np.arange(len(self._inputs))[joined("split_indices", int)]
        self._value = joined("split_conditions", np.float32)  # a threshold, or a leaf's output

    def probabilities(self, rows: Sequence[dict[str, float]]) -> Floats:
        """Return the probability of `good` for each row of features."""
        inputs = np.array([[row[name] for name in self._inputs] for row in rows], np.float32)
        frames = np.arange(len(rows))[:, None]
        nodes = np.tile(self._roots, (len(rows), 1))
        for _ in range(_MAX_DEPTH):
            if self._is_leaf[nodes].all():
                break
            goes_right = inputs[frames, self._feature[nodes]] >= self._value[nodes]
            nodes = self._children[goes_right.astype(np.intp), nodes]
        margin = self._value[nodes].sum(axis=1, dtype=np.float64) + self._bias
        return np.asarray(1 / (1 + np.exp(-margin)))
