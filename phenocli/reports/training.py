"""Pages of held-out scores and mistakes, and those of exposure and cover models."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import polars as pl

from phenocli.classify.cover import CoverFit
from phenocli.classify.stage import CoverStage
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture, Pixels, resize
from phenocli.models.evaluation import Evaluation, metrics_table
from phenocli.models.metrics import METRICS
from phenocli.models.records import METRICS_FILE, REPORT_FILE
from phenocli.reports.explanations import cover_panels
from phenocli.reports.pages import write_page
from phenocli.reports.views import class_colour, picture_uri, region_view
from phenocli.tables.writer import write_table

if TYPE_CHECKING:  # XGBoost may not share a process with torch
    from phenocli.exposure.training import ExposureFit

_MISTAKES_SHOWN = 25
_THUMBNAIL_PX = 224, 224
_FRAMES_SHOWN, _ENLARGEMENT = 6, 5


def write_exposure_report(fit: "ExposureFit", title: str, target: Path) -> None:
    """Write the page of an exposure model, with the shipped model's scores beside its own."""

    def picture_of(row: int) -> Pixels:
        frame = fit.evaluation.data.frames[row]
        picture = Picture(frame.path)
        area = fit.region.area_for(frame, picture.size)
        return region_view(picture, area, max(_THUMBNAIL_PX), enlarge=True)

    write_page(
        "training_exposure.html",
        target,
        title=title,
        fit=fit,
        gains={name: values[0] for name, values in fit.gains.items()},
        **page_values(fit.evaluation, picture_of),
    )


def page_values(evaluation: Evaluation, picture_of: Callable[[int], Pixels]) -> dict[str, Any]:
    """Return what training.html shows. `picture_of` shows a row of the evaluation's data."""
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
                "picture": picture_uri(resize(picture_of(index), _THUMBNAIL_PX)),
            }
            for index in mistakes[:_MISTAKES_SHOWN]
        ],
    }


@dataclass
class _PanelReader(Reader[str, str]):
    stage: CoverStage

    def measure(self, picture: Picture, frame: Frame) -> str:
        return picture_uri(cover_panels(self.stage, picture, frame)[0][0])


def write_cover_report(
    fit: CoverFit, stage: CoverStage, folder: Path, workers: int | None
) -> pl.DataFrame:
    """Write metrics.csv and report.html, and return the metrics."""
    metrics = metrics_table([fit.evaluation])
    write_table(metrics, folder / METRICS_FILE)
    frames = list(dict.fromkeys(fit.evaluation.data.frames))
    spread = np.unique(np.linspace(0, len(frames) - 1, _FRAMES_SHOWN).round().astype(int))
    panels = read_frames([frames[index] for index in spread], _PanelReader(stage), workers)
    write_page(
        "training_cover.html",
        folder / REPORT_FILE,
        title=f"Cover model {folder.resolve().name}",
        fit=fit,
        panels=[(Path(frame.path).name, picture) for frame, picture in panels],
        legend=[(name, class_colour(place)) for place, name in enumerate(fit.shares)],
        gains={},
        **page_values(fit.evaluation, lambda point: _ringed(fit.close_ups[point])),
    )
    return metrics


def _ringed(close_up: Pixels) -> Pixels:
    large = close_up.repeat(_ENLARGEMENT, 0).repeat(_ENLARGEMENT, 1)
    for colour, width in (((0, 0, 0), 4), ((255, 0, 255), 2)):
        cv2.circle(large, (len(large) // 2,) * 2, 2 * _ENLARGEMENT, colour, width, cv2.LINE_AA)
    return large
