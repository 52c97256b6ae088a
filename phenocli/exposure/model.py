"""The exposure model: XGBoost's JSON, evaluated with NumPy.

Importing XGBoost takes as long as scoring a night's frames, and it cannot share a process with
torch on macOS. Only fitting needs it.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from phenocli.exposure.measuring import MODEL_INPUTS
from phenocli.frames.pictures import MAX_PIXELS
from phenocli.models.records import EXPOSURE, RECORD_KEY, check_record, read_json, reading_model
from phenocli.models.trees import Tree, Trees
from phenocli.numeric import Floats
from phenocli.views.regions import Region

DEFAULT_MODEL = Path(__file__).with_name("default-model.json")
_TREE_KEYS = ("left_children", "right_children", "split_indices", "split_conditions")


class ExposureModel:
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
