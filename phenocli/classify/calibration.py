"""Temperature scaling (Guo et al. 2017): of the answers given with 0.9, nine in ten are right."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from phenocli.models.splits import Split
from phenocli.numeric import Floats, Indices

Logits = NDArray[np.floating]

_LOG_RANGE = -3.0, 3.0
_MULTIPLES = 0.0, 2.0
_NEVER_LEARNT = -1e3  # a logit below this belongs to a class that the fold did not train on


def log_loss(logits: Logits, truth: Indices, weights: Floats) -> float:
    return float(-np.mean(log_softmax(logits, axis=1)[np.arange(len(truth)), truth] * weights))


class Calibration(NamedTuple):
    temperature: float
    offsets: Floats  # one for each class

    def probabilities(self, logits: Logits) -> Floats:
        return np.asarray(softmax(logits.astype(float) / self.temperature + self.offsets, axis=1))


def calibrate(logits: Logits, truth: Indices) -> Calibration:
    """Fit what makes `truth` likeliest under held-out `logits`.

    Training weighs all classes the same, so it names a rare one too readily. The offsets undo that,
    as a multiple of the logarithm of each class's share.
    """
    counts = np.bincount(truth, minlength=logits.shape[1]) + 1
    rarity = np.log(counts / counts.max())
    learnt = logits[np.arange(len(truth)), truth] > _NEVER_LEARNT
    logits, truth = logits[learnt].astype(float), truth[learnt]
    if not len(truth):
        return Calibration(1.0, 0 * rarity)
    # As in Platt's method, n right answers only show a chance of (n + 1) / (n + 2).
    possible = logits > _NEVER_LEARNT
    doubt = 1 / (len(truth) + 2)
    targets = doubt * possible / np.maximum(possible.sum(axis=1, keepdims=True) - 1, 1)
    targets[np.arange(len(truth)), truth] = 1 - doubt

    def loss(fitted: Floats) -> float:
        scaled = logits / np.exp(fitted[0]) + fitted[1] * rarity
        return float(-(targets * log_softmax(scaled, axis=1)).sum())

    log_temperature, multiple = minimize(loss, [0, 0], bounds=[_LOG_RANGE, _MULTIPLES]).x
    return Calibration(float(np.exp(log_temperature)), multiple * rarity)


def held_out_probabilities(logits: Logits, truth: Indices, split: Split) -> Floats:
    """Calibrate each fold on the others, so that the calibration is held out too."""
    probabilities = np.zeros(logits.shape)
    for others, test in split:
        others = np.intersect1d(others, split.tested)
        probabilities[test] = calibrate(logits[others], truth[others]).probabilities(logits[test])
    return probabilities
