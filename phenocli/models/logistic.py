"""Logistic regressions on named features, as the shipped exposure and snow models are."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from phenocli.numeric import Floats

Features = dict[str, Floats]  # by name, a value for each picture of a batch


class Regressions:
    """Those in a JSON file's `regressions`: by name, an `intercept` and each feature's weight."""

    def __init__(self, path: Path) -> None:
        regressions = json.loads(path.read_bytes())["regressions"]
        self.names = list(regressions)
        self._features = sorted({name for one in regressions.values() for name in one["weights"]})
        self._intercepts = np.array([one["intercept"] for one in regressions.values()])
        self._weights = np.array(
            [
                [one["weights"].get(name, 0) for one in regressions.values()]
                for name in self._features
            ]
        )

    def probabilities(self, features: Features) -> Floats:
        """Return an array of shape (pictures, regressions)."""
        inputs = np.column_stack([features[name] for name in self._features])
        return logistic(inputs @ self._weights + self._intercepts)


def quantiles(name: str, values: ArrayLike, *percents: int, counts: ArrayLike = 0) -> Features:
    """Return features such as `name_90` of (pictures, ...) values. Sorting beats `np.quantile`.

    With `counts`, only so many of each picture's lowest values are taken.
    """
    ordered = np.sort(np.reshape(values, (np.shape(values)[0], -1)))
    last = np.where(counts, counts, ordered.shape[1]) - 1
    return {f"{name}_{n}": ordered[np.arange(len(ordered)), last * n // 100] for n in percents}


def logistic(log_odds: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))
