"""Held-out scores of a classifier."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phenocli.frames.labelled import Labelled
from phenocli.models.averages import deviation_of_defined, mean_of_defined
from phenocli.models.splits import NEVER_TESTED, Indices, Split
from phenocli.tables.cells import format_number

log = logging.getLogger(__name__)

Floats = NDArray[np.float64]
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
COLUMNS = ("arch", "split", "fold", "class", "n", *METRICS)


def balancing_weights(targets: Indices) -> Floats:
    """Weigh frames so that every class counts the same. The weights average 1."""
    counts = np.bincount(targets)
    return np.asarray(len(targets) / (np.count_nonzero(counts) * counts[targets]))


def confusion_matrix(truth: Indices, predicted: Indices, classes: int) -> Indices:
    """Rows are the true classes."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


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


@dataclass(frozen=True)
class ScoreRow:
    fold: str  # a number from 1, `mean`, `sd`, or `all` for the folds pooled
    label: str  # empty for all classes together
    count: int | None
    scores: dict[str, float]


@dataclass(frozen=True)
class Evaluation:
    """What a model said about each frame while that frame was held out."""

    arch: str
    data: Labelled
    split: Split
    probabilities: Floats  # (frames, classes); rows that were never tested mean nothing

    @property
    def tested(self) -> Indices:
        return np.flatnonzero(self.split.fold_of != NEVER_TESTED)

    @property
    def confusion(self) -> Indices:
        predicted = self.probabilities[self.tested].argmax(axis=1)
        return confusion_matrix(self.data.targets[self.tested], predicted, len(self.data.classes))

    @cached_property
    def rows(self) -> list[ScoreRow]:
        """The pooled scores first, then those of classes, folds, and the folds' mean and sd."""
        if not self.split:
            return []
        truth, pooled = self.data.targets[self.tested], self.probabilities[self.tested]
        rows = [ScoreRow("all", "", len(truth), overall_scores(truth, pooled))]
        by_class = class_scores(truth, pooled)
        for index, label in enumerate(self.data.classes):
            scores = {name: float(values[index]) for name, values in by_class.items()}
            rows.append(ScoreRow("all", label, int((truth == index).sum()), scores))
        folds = []
        for number, (_, test) in enumerate(self.split, start=1):
            scores = overall_scores(self.data.targets[test], self.probabilities[test])
            rows.append(ScoreRow(str(number), "", len(test), scores))
            folds.append(scores)
        for fold, reduce in (("mean", mean_of_defined), ("sd", deviation_of_defined)):
            scores = {name: reduce([scores[name] for scores in folds]) for name in METRICS}
            rows.append(ScoreRow(fold, "", None, scores))
        return rows

    def table(self) -> list[list[str]]:
        """Return the rows of metrics.csv, under COLUMNS."""
        return [
            [self.arch, self.split.kind, row.fold, row.label, str(row.count or "")]
            + [format_number(row.scores.get(name, np.nan)) for name in METRICS]
            for row in self.rows
        ]

    def mistakes(self) -> list[tuple[str, str, str, float]]:
        """Return path, label, prediction and confidence of each mistake, the boldest first."""
        classes, mistakes = self.data.classes, []
        for index in self.tested:
            truth, predicted = self.data.targets[index], self.probabilities[index].argmax()
            if predicted != truth:
                path, confidence = self.data.frames[index].path, self.probabilities[index].max()
                mistakes.append((path, classes[truth], classes[predicted], float(confidence)))
        return sorted(mistakes, key=lambda mistake: -mistake[3])

    def to_record(self) -> dict[str, Any]:
        """Describe the training data and the held-out scores, for a model's record."""
        days = sorted({frame.time.date().isoformat() for frame in self.data.frames if frame.time})
        pooled = self.rows[0].scores if self.rows else {}
        return {
            "training_data": {
                "frames": self.data.counts,
                "cameras": sorted({frame.camera for frame in self.data.frames}),
                "first_day": days[0] if days else None,
                "last_day": days[-1] if days else None,
            },
            "held_out": {
                "split": self.split.kind,
                "blocks": self.split.blocks,
                "folds": len(self.split),
                "caveats": list(self.split.caveats),
                "scores": {k: round(v, 6) for k, v in pooled.items() if not np.isnan(v)},
                "confusion": self.confusion.tolist(),
            },
        }

    def log_summary(self) -> None:
        if self.rows:
            log.info(
                "Held out in %d folds of %s: accuracy %.3f, balanced accuracy %.3f, macro F1 %.3f.",
                len(self.split),
                self.split.blocks,
                *(self.rows[0].scores[name] for name in ("accuracy", "balanced_accuracy", "f1")),
            )
        for caveat in self.split.caveats:
            log.warning("%s", caveat)
