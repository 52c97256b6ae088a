"""A classifier's held-out answers, and the tables of scores that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from phenocli.errors import logger_of
from phenocli.frames.labels import Labelled
from phenocli.models.metrics import (
    METRICS,
    Assessment,
    assess,
    calibration_scores,
    class_scores,
    confusion_matrix,
    deviation_of_defined,
    mean_of_defined,
    overall_scores,
)
from phenocli.models.splits import Split
from phenocli.numeric import Floats, Indices
from phenocli.tables.schema import CLASS_METRICS
from phenocli.tables.writer import as_written

log = logger_of(__name__)

COSTS = ("train_s", "test_s", "epochs", "best_epoch")


@dataclass(frozen=True)
class FoldCost:
    train_s: float
    test_s: float
    losses: Sequence[Sequence[float]] = ()  # in training and in validation, for each epoch
    best_epoch: int | None = None

    def scores(self) -> dict[str, float]:
        values = self.train_s, self.test_s, len(self.losses) or np.nan, self.best_epoch or np.nan
        return dict(zip(COSTS, values, strict=True))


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
    costs: Sequence[FoldCost] = ()
    unit: str = "frames"  # what a row of `data` is

    @property
    def tested(self) -> Indices:
        return self.split.tested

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
        costs = [cost.scores() for cost in self.costs]
        times = {name: sum(cost[name] for cost in costs) for name in COSTS[:2] if costs}
        rows = [ScoreRow("all", "", len(truth), self._scores(self.tested) | times)]
        by_class = class_scores(truth, pooled)
        for index, label in enumerate(self.data.classes):
            scores = {name: float(values[index]) for name, values in by_class.items()}
            rows.append(ScoreRow("all", label, int((truth == index).sum()), scores))
        folds = []
        for number, (_, test) in enumerate(self.split, start=1):
            scores = self._scores(test) | (costs[number - 1] if costs else {})
            rows.append(ScoreRow(str(number), "", len(test), scores))
            folds.append(scores)
        for fold, reduce in (("mean", mean_of_defined), ("sd", deviation_of_defined)):
            scores = {name: reduce([scores[name] for scores in folds]) for name in folds[0]}
            rows.append(ScoreRow(fold, "", None, scores))
        return rows

    @property
    def pooled(self) -> dict[str, float]:
        return self.rows[0].scores if self.rows else {}

    def _scores(self, frames: Indices) -> dict[str, float]:
        answers = self.data.targets[frames], self.probabilities[frames]
        return overall_scores(*answers) | calibration_scores(*answers)

    @cached_property
    def assessment(self) -> Assessment:
        truth, frames = self.data.targets[self.tested], self.data.frames
        days = None
        if self.unit == "frames" and all(frame.time for frame in frames):
            dates = np.array([frame.time.toordinal() for frame in frames if frame.time])
            days = [len(set(dates[self.tested][truth == c])) for c in range(len(self.data.classes))]
        answers = self.probabilities[self.tested].argmax(axis=1)
        return assess(truth, answers, self.data.classes, self.unit, days)

    def mistakes(self) -> Indices:
        """Return the frames that were answered wrongly, the boldest mistake first."""
        tested = self.tested
        is_wrong = self.probabilities[tested].argmax(axis=1) != self.data.targets[tested]
        wrong: Indices = tested[is_wrong]
        return wrong[np.argsort(-self.probabilities[wrong].max(axis=1), kind="stable")]

    def to_record(self) -> dict[str, Any]:
        """Describe the training data and the held-out scores, for a model's record."""
        days = sorted({frame.time.date().isoformat() for frame in self.data.frames if frame.time})
        pooled = self._scores(self.tested) if self.split else {}
        return {
            "training_data": {
                self.unit: self.data.counts,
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
                *(self.pooled[name] for name in ("accuracy", "balanced_accuracy", "f1")),
            )
        for caveat in self.split.caveats:
            log.warning("%s", caveat)
        log.info("%s %s", self.assessment.headline, " ".join(self.assessment.findings))


def metrics_table(
    evaluations: Sequence[Evaluation], names: Sequence[str] = METRICS
) -> pl.DataFrame:
    """Return the scores `names` of each evaluation's classes and folds, as in metrics.csv."""
    rows = [
        (
            each.arch,
            each.split.kind,
            row.fold,
            row.label,
            row.count or None,
            *map(row.scores.get, names),
        )
        for each in evaluations
        for row in each.rows
    ]
    columns = CLASS_METRICS.dtypes(("arch", "split", "fold", "class", "n", *names))
    return as_written(pl.DataFrame(rows, columns, orient="row"))
