"""The reports of phase classifiers and of species models, with their plots."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator

from phenocli.classify.study import Study
from phenocli.models.evaluation import Evaluation
from phenocli.models.metrics import reliability
from phenocli.models.records import FRAMES_FILE, METRICS_FILE, REPORT_FILE, Record
from phenocli.quadrats.selection import Calibration
from phenocli.quadrats.training import Validation
from phenocli.reports.figures import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE_BLUE,
    add_panels,
    data_uri,
    drawing,
    label,
)
from phenocli.reports.pages import write_page
from phenocli.reports.training import page_values
from phenocli.tables.cells import path_to_cell
from phenocli.tables.schema import TRAINING_FRAMES
from phenocli.tables.writer import write_table

_WIDTH_IN = 8.5
_FILLS = {"blocked": PALE_BLUE, "random": "#f3c8a6"}
_CONFUSIONS_SHOWN = 25


def write_study(study: Study, folder: Path) -> None:
    write_table(study.metrics, folder / METRICS_FILE)
    scored = [each for each in study.evaluations if each.split]
    networks = [each for each in scored if each.split.kind == study.chosen.split.kind]
    tuned = [each for each in networks if each.costs[0].losses]
    write_page(
        "training_study.html",
        folder / REPORT_FILE,
        title=f"Phase classifier {folder.resolve().name}: {study.chosen.arch}",
        study=study,
        scored=scored,
        networks=networks,
        f1_plot=scored and _f1_boxes(scored),
        loss_plot=tuned and _loss_curves(tuned),
        reliability_plot=scored and _reliability_curve(study.chosen),
        gains={},
        **page_values(study.chosen, study.crops.__getitem__),
    )


def _f1_boxes(evaluations: Sequence[Evaluation]) -> str:
    """A box of the folds' macro F1 for each network and split, with the folds as dots."""
    archs = list(dict.fromkeys(each.arch for each in evaluations))
    kinds = list(dict.fromkeys(each.split.kind for each in evaluations))
    with drawing(_WIDTH_IN, 0.9 + 0.3 * len(archs) * len(kinds)) as figure:
        axes, boxes = figure.add_subplot(), {}
        for each in evaluations:
            scores = [row.scores["f1"] for row in each.rows if row.fold.isdigit()]
            shift = 0.38 * (kinds.index(each.split.kind) - (len(kinds) - 1) / 2)
            place = archs.index(each.arch) + shift
            boxes[each.split.kind] = axes.boxplot(
                scores,
                positions=[place],
                widths=0.3,
                orientation="horizontal",
                patch_artist=True,
                showfliers=False,
                boxprops={"facecolor": _FILLS[each.split.kind], "edgecolor": GREY},
                medianprops={"color": INK},
            )["boxes"][0]
            axes.plot(scores, [place] * len(scores), ".", color=INK, zorder=3)
        axes.set_yticks(range(len(archs)), [label(arch, 34) for arch in archs])
        axes.set(xlabel="macro F1 of each fold", ylim=(len(archs) - 0.5, -0.5))
        axes.set_xlim(right=min(axes.get_xlim()[1], 1.005))
        names = [f"{kind} folds" for kind in boxes]
        figure.legend(boxes.values(), names, loc="outside upper right", ncols=2)
        return data_uri(figure)


def _loss_curves(evaluations: Sequence[Evaluation]) -> str:
    """A panel for each network, with two lines for each fold and a dot on the epoch it kept."""
    columns = min(len(evaluations), 3)
    with drawing(_WIDTH_IN, 0.4 + 2.3 * math.ceil(len(evaluations) / columns)) as figure:
        panels = add_panels(figure, len(evaluations), columns)
        for axes, each in zip(panels, evaluations, strict=True):
            for cost in each.costs:
                training, validation = np.array(cost.losses).T
                epochs, kept = np.arange(len(training)) + 1, cost.best_epoch or 1
                lines = axes.plot(epochs, training, ".-", color=BLUE, linewidth=1, markersize=2)
                lines += axes.plot(epochs, validation, "--", color=ORANGE, linewidth=1)
                lines += axes.plot(kept, validation[kept - 1], "o", color=ORANGE, markersize=4)
            axes.set(title=label(each.arch, 34), xlabel="epoch", ylabel="cross-entropy")
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        names = "training", "validation", "epoch kept"
        figure.legend(lines, names, loc="outside upper right", ncols=3)
        return data_uri(figure)


def _reliability_curve(evaluation: Evaluation) -> str:
    tested = evaluation.tested
    points = reliability(evaluation.data.targets[tested], evaluation.probabilities[tested])
    with drawing(4, 3.4) as figure:
        axes = figure.add_subplot()
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        axes.plot(*points[:2], "o", color=BLUE, clip_on=False)
        for confidence, share, count in zip(*points, strict=True):
            place = confidence, share
            axes.annotate(str(count), place, (0, 6), textcoords="offset points", ha="center")
        axes.set(xlabel="confidence", ylabel="share right", xlim=(0, 1.02), ylim=(0, 1.08))
        return data_uri(figure)


def write_species_report(record: Record, validation: Validation, folder: Path) -> None:
    """Write the list of held-out pictures, metrics.csv and report.html."""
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
        curve=validation.calibration and _threshold_curve(validation.calibration),
        confusions=[
            (*pair, count, tested[pair[0]])
            for pair, count in confused.most_common(_CONFUSIONS_SHOWN)
        ],
        untested=[name for name in names if name not in tested],
        shown=_CONFUSIONS_SHOWN,
    )


def _threshold_curve(calibration: Calibration) -> str:
    with drawing(6, 2.6) as figure:
        axes = figure.add_subplot(xlabel="threshold", ylabel="mean F1", xscale="log", ylim=(0, 1))
        axes.plot(*zip(*calibration.curve, strict=True), color=BLUE)
        axes.axvline(calibration.threshold, color=ORANGE, linestyle="--")
        axes.xaxis.set_major_formatter("{x:g}")
        return data_uri(figure)
