"""Held-out scores of a classifier."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from phenocli.numeric import Floats, Indices


def mean_of_defined(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return float(np.mean(defined)) if defined else math.nan


def deviation_of_defined(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return float(np.std(defined, ddof=1)) if len(defined) > 1 else math.nan


METRICS = (
    "accuracy",
    "balanced_accuracy",
    "precision",
    "sensitivity",
    "specificity",
    "f1",
    "mcc",
    "auc_pr",
)
CALIBRATION = ("log_loss", "calibration_error")  # lower is better
_CONFIDENCE_BINS = 10


def balancing_weights(targets: Indices) -> Floats:
    """Weigh frames so that every class counts the same. The weights average 1."""
    counts = np.bincount(targets)
    return np.asarray(len(targets) / (np.count_nonzero(counts) * counts[targets]))


def confusion_matrix(truth: Indices, predicted: Indices, classes: int) -> Indices:
    """Rows are the true classes."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def macro_f1(truth: Indices, predicted: Indices, classes: int) -> float:
    """Average over the classes that are in `truth`."""
    confusion = confusion_matrix(truth, predicted, classes)
    actual, claimed = confusion.sum(axis=1), confusion.sum(axis=0)
    return float(np.mean((2 * confusion.diagonal() / np.maximum(actual + claimed, 1))[actual > 0]))


def reliability(truth: Indices, probabilities: Floats) -> tuple[Floats, Floats, Indices]:
    """Return the mean confidence, the share right and the count in each tenth that has answers."""
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.intp)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return np.bincount(bins, confidence) / counts, np.bincount(bins, is_right) / counts, counts


def calibration_scores(truth: Indices, probabilities: Floats) -> dict[str, float]:
    confidence, share_right, counts = reliability(truth, probabilities)
    of_truth = probabilities[np.arange(len(truth)), truth]
    return {
        "log_loss": float(-np.log(of_truth.clip(min=1e-12)).mean()),
        "calibration_error": float(np.abs(confidence - share_right) @ counts / len(truth)),
    }


def class_scores(truth: Indices, probabilities: Floats) -> dict[str, Floats]:
    """Score each class against the rest. A class that is not in `truth` gets NaN."""
    classes = probabilities.shape[1]
    confusion = confusion_matrix(truth, probabilities.argmax(axis=1), classes)
    hits, actual, claimed = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    others = len(truth) - actual
    with np.errstate(invalid="ignore", divide="ignore"):
        scores = {
            "precision": hits / np.maximum(claimed, 1),
            "sensitivity": hits / actual,
            "specificity": (others - (claimed - hits)) / others,
            "f1": 2 * hits / (actual + claimed),
            "auc_pr": np.array(
                [_average_precision(truth == c, probabilities[:, c]) for c in range(classes)]
            ),
        }
    return {name: np.where(actual > 0, values, np.nan) for name, values in scores.items()}


def overall_scores(truth: Indices, probabilities: Floats) -> dict[str, float]:
    """Return METRICS. Those of single classes are averaged over the classes that are present."""
    scores = {
        name: mean_of_defined(values) for name, values in class_scores(truth, probabilities).items()
    }
    confusion = confusion_matrix(truth, probabilities.argmax(axis=1), probabilities.shape[1])
    actual, claimed = (confusion.sum(axis=axis) / len(truth) for axis in (1, 0))
    accuracy = float(confusion.trace() / len(truth))
    spread = float((1 - actual @ actual) * (1 - claimed @ claimed))
    mcc = (accuracy - float(actual @ claimed)) / spread**0.5 if spread > 0 else 0.0
    return scores | {
        "accuracy": accuracy,
        "balanced_accuracy": scores["sensitivity"],
        "mcc": mcc if actual.max() < 1 else np.nan,
    }


def _average_precision(is_positive: NDArray[np.bool_], scores: Floats) -> float:
    from sklearn.metrics import average_precision_score

    if is_positive.all() or not is_positive.any():
        return np.nan  # with nothing to rank against, any model would score 1
    return float(average_precision_score(is_positive, scores))
