"""What species training leaves beside its model: metrics.csv, a page, and its held-out pictures."""

from collections import Counter
from pathlib import Path

import polars as pl

from phenocli.models.records import FRAMES_FILE, METRICS_FILE, REPORT_FILE, Record
from phenocli.quadrats.selection import Calibration
from phenocli.quadrats.training import Validation
from phenocli.reports.figures import BLUE, ORANGE, data_uri, drawing
from phenocli.reports.pages import write_page
from phenocli.tables.cells import path_to_cell
from phenocli.tables.schema import TRAINING_FRAMES
from phenocli.tables.writer import write_table

_SHOWN = 25


def write_species_report(record: Record, validation: Validation, folder: Path) -> None:
    data = validation.specimens
    names = [taxon.species for taxon in data.flora.taxa]
    answers = [
        (path_to_cell(data.frames[number].path), names[data.species[number]], names[predicted])
        for number, predicted in zip(validation.held_out, validation.predicted, strict=True)
    ]
    columns = TRAINING_FRAMES.dtypes(("path", "label", "predicted"))
    write_table(pl.DataFrame(answers, columns, orient="row"), folder / FRAMES_FILE)
    write_table(validation.metrics, folder / METRICS_FILE)
    tested = Counter(label for _, label, _ in answers)
    confused = Counter((label, predicted) for _, label, predicted in answers if label != predicted)
    write_page(
        "species.html",
        folder / REPORT_FILE,
        title=f"Species model {folder.name}",
        record=record,
        assessment=validation.assessment,
        trials=validation.trials,
        curve=validation.calibration and _curve(validation.calibration),
        confusions=[
            (*pair, count, tested[pair[0]]) for pair, count in confused.most_common(_SHOWN)
        ],
        untested=[name for name in names if name not in tested],
        shown=_SHOWN,
    )


def _curve(calibration: Calibration) -> str:
    with drawing(6, 2.6) as figure:
        axes = figure.add_subplot(xlabel="threshold", ylabel="mean F1", xscale="log", ylim=(0, 1))
        axes.plot(*zip(*calibration.curve, strict=True), color=BLUE)
        axes.axvline(calibration.threshold, color=ORANGE, linestyle="--")
        axes.xaxis.set_major_formatter("{x:g}")
        return data_uri(figure)
