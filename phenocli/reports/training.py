"""What a training run leaves beside its model: metrics.csv and a page."""

import base64
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import simplejpeg

from phenocli.frames.pictures import Pixels, resize
from phenocli.models.evaluation import COSTS, Evaluation
from phenocli.models.metrics import CALIBRATION, METRICS
from phenocli.reports.pages import write_page
from phenocli.tables.cells import format_number
from phenocli.tables.writer import write_table

if TYPE_CHECKING:
    from phenocli.classify.study import Study

_MISTAKES_SHOWN = 25
_THUMBNAIL_PX = 224, 224


def write_metrics(evaluation: Evaluation, target: Path) -> None:
    _write_scores([evaluation], METRICS, target)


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
    title: str, evaluation: Evaluation, target: Path, gains: Mapping[str, Sequence[float]]
) -> None:
    final_gains = {name: values[0] for name, values in gains.items()}
    write_page("training.html", target, title=title, gains=final_gains, **_shown(evaluation))


def write_study(study: "Study", folder: Path) -> None:
    from phenocli.reports import training_plots as plots

    _write_scores(study.evaluations, (*METRICS, *CALIBRATION, *COSTS), folder / "metrics.csv")
    scored = [each for each in study.evaluations if each.split]
    networks = [each for each in scored if each.split.kind == study.chosen.split.kind]
    tuned = [each for each in networks if each.costs[0].losses]
    write_page(
        "training_study.html",
        folder / "report.html",
        title=f"Phase classifier {folder.resolve().name}: {study.chosen.arch}",
        study=study,
        scored=scored,
        networks=networks,
        f1_plot=scored and plots.f1_boxes(scored),
        loss_plot=tuned and plots.loss_curves(tuned),
        reliability_plot=scored and plots.reliability_curve(study.chosen),
        gains={},
        **_shown(study.chosen, study.crops),
    )


def _write_scores(evaluations: Sequence[Evaluation], names: Sequence[str], target: Path) -> None:
    rows = (
        [each.arch, each.split.kind, row.fold, row.label, str(row.count or "")]
        + [format_number(row.scores.get(name, math.nan)) for name in names]
        for each in evaluations
        for row in each.rows
    )
    write_table(("arch", "split", "fold", "class", "n", *names), rows, target)


def _shown(evaluation: Evaluation, crops: Pixels | None = None) -> dict[str, Any]:
    data, mistakes = evaluation.data, evaluation.mistakes()
    return {
        "evaluation": evaluation,
        "training_data": evaluation.to_record()["training_data"],
        "metrics": METRICS,
        "mistake_count": len(mistakes),
        "mistakes": [
            {
                "path": Path(data.frames[index].path),
                "label": data.classes[data.targets[index]],
                "predicted": data.classes[evaluation.probabilities[index].argmax()],
                "confidence": evaluation.probabilities[index].max(),
                "picture": None if crops is None else _thumbnail(crops[index]),
            }
            for index in mistakes[:_MISTAKES_SHOWN]
        ],
    }


def _thumbnail(crop: Pixels) -> str:
    jpeg = simplejpeg.encode_jpeg(resize(crop, _THUMBNAIL_PX), quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
