"""Logistic regressions on named features, as the shipped exposure and snow models are."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from phenocli.numeric import Floats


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

    def probabilities(self, rows: Sequence[Mapping[str, float]]) -> Floats:
        """Return an array of shape (rows, regressions)."""
        inputs = np.array([[row[name] for name in self._features] for row in rows])
        return logistic(inputs.reshape(-1, len(self._features)) @ self._weights + self._intercepts)


def quantiles(name: str, values: ArrayLike, *percents: int) -> dict[str, float]:
    """Return features such as `name_90`. On few values, sorting is quicker than `np.quantile`."""
    ordered = np.sort(values, axis=None)
    return {f"{name}_{n}": float(ordered[(len(ordered) - 1) * n // 100]) for n in percents}


def logistic(log_odds: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))
