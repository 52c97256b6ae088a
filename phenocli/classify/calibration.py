"""Temperature scaling (Guo et al. 2017): of the answers given with 0.9, nine in ten are right."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from phenocli.models.metrics import Floats
from phenocli.models.splits import Indices, Split

Logits = NDArray[np.floating]

_LOG_RANGE = -3.0, 3.0
_NEVER_LEARNT = -1e3  # a logit below this belongs to a class that the fold did not train on


def log_loss(logits: Logits, truth: Indices, weights: Floats) -> float:
    return float(-np.mean(log_softmax(logits, axis=1)[np.arange(len(truth)), truth] * weights))


def fit_temperature(logits: Logits, truth: Indices) -> float:
    """Return the divisor of held-out `logits` that makes `truth` likeliest."""
    learnt = logits[np.arange(len(truth)), truth] > _NEVER_LEARNT
    logits, truth = logits[learnt].astype(float), truth[learnt]
    if not len(truth):
        return 1.0
    # As in Platt's method, n right answers only show a chance of (n + 1) / (n + 2).
    possible = logits > _NEVER_LEARNT
    doubt = 1 / (len(truth) + 2)
    targets = doubt * possible / np.maximum(possible.sum(axis=1, keepdims=True) - 1, 1)
    targets[np.arange(len(truth)), truth] = 1 - doubt

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_RANGE, method="bounded").x))


def held_out_probabilities(logits: Logits, truth: Indices, split: Split) -> Floats:
    """Calibrate each fold on the others, so that the calibration is held out too."""
    probabilities = np.zeros(logits.shape)
    for others, test in split:
        others = np.intersect1d(others, split.tested)
        temperature = fit_temperature(logits[others], truth[others])
        probabilities[test] = softmax(logits[test].astype(float) / temperature, axis=1)
    return probabilities
