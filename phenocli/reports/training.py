"""What a training run leaves beside its model: metrics.csv and a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from phenocli.models.metrics import COLUMNS, METRICS, Evaluation
from phenocli.reports.pages import write_page
from phenocli.tables.cells import format_number
from phenocli.tables.writer import write_table

_MISTAKES_SHOWN = 25


def write_metrics(evaluation: Evaluation, target: Path) -> None:
    write_table(COLUMNS, evaluation.table(), target)


def write_gains(gains: Mapping[str, Sequence[float]], target: Path) -> None:
    """Write each feature's gain in the saved model, the folds' median, and each fold's."""
    folds = len(next(iter(gains.values()))) - 1
    columns = ["feature", "gain", "median_gain", *(f"fold_{n + 1}" for n in range(folds))]
    rows = (
        [name, *map(format_number, [final, median(by_fold or [float("nan")]), *by_fold])]
        for name, (final, *by_fold) in gains.items()
    )
    write_table(columns, rows, target)


def write_report(
    title: str,
    evaluation: Evaluation,
    target: Path,
    gains: Mapping[str, Sequence[float]] | None = None,
) -> None:
    mistakes = evaluation.mistakes()
    write_page(
        "training.html",
        target,
        title=title,
        evaluation=evaluation,
        training_data=evaluation.to_record()["training_data"],
        confusion=evaluation.confusion.tolist(),
        metrics=METRICS,
        mistakes=mistakes[:_MISTAKES_SHOWN],
        mistake_count=len(mistakes),
        gains={name: values[0] for name, values in (gains or {}).items()},
    )
