"""What species training leaves beside its model: metrics.csv, a page, and its held-out pictures."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from phenocli.models.records import FRAMES_FILE, Record
from phenocli.reports.figures import BLUE, ORANGE, data_uri, drawing
from phenocli.reports.pages import write_page
from phenocli.tables.cells import format_number
from phenocli.tables.writer import write_table

if TYPE_CHECKING:
    from phenocli.quadrats.selection import Calibration
    from phenocli.quadrats.training import Validation

_SHOWN = 25


def write_species_report(record: Record, validation: "Validation", folder: Path) -> None:
    data = validation.specimens
    names = [taxon.species for taxon in data.flora.taxa]
    answers = [
        (data.frames[number].path, names[data.species[number]], names[predicted])
        for number, predicted in zip(validation.held_out, validation.predicted, strict=True)
    ]
    write_table(("path", "label", "predicted"), answers, folder / FRAMES_FILE)
    rows = (
        [level, str(layers), str(is_chosen).lower(), str(count), *map(format_number, score)]
        for level, layers, count, score, is_chosen in validation.trials
    )
    write_table(
        ("level", "layers", "chosen", "n", "loss", "accuracy"), rows, folder / "metrics.csv"
    )
    tested = Counter(label for _, label, _ in answers)
    confused = Counter((label, predicted) for _, label, predicted in answers if label != predicted)
    write_page(
        "species.html",
        folder / "report.html",
        title=f"Species model {folder.name}",
        record=record,
        trials=validation.trials,
        curve=validation.calibration and _curve(validation.calibration),
        confusions=[
            (*pair, count, tested[pair[0]]) for pair, count in confused.most_common(_SHOWN)
        ],
        untested=[name for name in names if name not in tested],
        shown=_SHOWN,
    )


def _curve(calibration: "Calibration") -> str:
    with drawing(6, 2.6) as figure:
        axes = figure.add_subplot(xlabel="threshold", ylabel="mean F1", xscale="log", ylim=(0, 1))
        axes.plot(*zip(*calibration.curve, strict=True), color=BLUE)
        axes.axvline(calibration.threshold, color=ORANGE, linestyle="--")
        axes.xaxis.set_major_formatter("{x:g}")
        return data_uri(figure)
