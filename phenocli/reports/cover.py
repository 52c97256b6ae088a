"""A cover model's report: its held-out points, and what it counts in the training frames."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from phenocli.classify.cover import CoverFit
from phenocli.classify.stage import CoverStage
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture, Pixels
from phenocli.models.evaluation import metrics_table
from phenocli.models.records import METRICS_FILE, REPORT_FILE
from phenocli.reports.explanations import cover_panels
from phenocli.reports.pages import write_page
from phenocli.reports.training import page_values
from phenocli.reports.views import class_colour, picture_uri
from phenocli.tables.writer import write_table

_FRAMES_SHOWN, _ENLARGEMENT = 6, 5


@dataclass
class _PanelReader(Reader[str, str]):
    stage: CoverStage

    def measure(self, picture: Picture, frame: Frame) -> str:
        return picture_uri(cover_panels(self.stage, picture, frame)[0][0])

    def conclude(self, measurements: list[str]) -> list[str]:
        return measurements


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
