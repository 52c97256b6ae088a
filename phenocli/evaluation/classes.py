"""Scores of `predict`'s classes against labels, class folders or field notes."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from phenocli.errors import InputError, logger_of
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs
from phenocli.frames.labels import label_by_periods, load_labelled
from phenocli.frames.manifest import frames_of, manifest_of, paths_of
from phenocli.models import metrics
from phenocli.tables.cells import name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import STANDARD_INPUT, Source, is_path, name_of, read_table
from phenocli.tables.schema import OTHERWISE
from phenocli.tables.table import Table

log = logger_of(__name__)

_BY_CLASS = ("precision", "sensitivity", "f1")


def score_classes(
    table: Table, truth: Source, otherwise: str | None = None
) -> list[tuple[str, float]]:
    """Score the kept frames of `table` that have a true label."""
    manifest = manifest_of(table)
    answers = table.names("predicted").set(~manifest["keep"], None).fill_null("").to_list()
    otherwise = otherwise or next(iter(table.names(OTHERWISE).drop_nulls()), None)
    labels = _true_labels(frames_of(manifest), truth, otherwise)
    rows = [row for row, label in enumerate(labels) if label and answers[row]]
    if not rows:
        raise InputError(
            f"No kept frame with a prediction in {table.name} has a label in {name_of(truth)}. "
            "Frames are matched by path, or else by a file name that is unique."
        )
    spelling = {name_key(name): name for row in rows for name in (labels[row], answers[row])}
    classes = sorted(spelling)
    actual, claimed = (
        np.array([classes.index(name_key(names[row])) for row in rows])
        for names in (labels, answers)
    )
    if set(actual).isdisjoint(claimed) and len(set(actual)) > 1:
        log.warning(
            "No predicted class is among the labels of %s. Are they spelt alike?", name_of(truth)
        )
    chosen = np.eye(len(classes))[claimed]
    overall = metrics.overall_scores(actual, chosen)
    probabilities = np.column_stack([table.numbers(f"p_{key}") for key in classes])[rows]
    overall["auc_pr"] = (
        np.nan
        if np.isnan(probabilities).any()
        else metrics.overall_scores(actual, probabilities)["auc_pr"]
    )
    by_class = metrics.class_scores(actual, chosen)
    scores: list[tuple[str, float]] = [
        ("n", len(rows)),
        ("rejected", sum(map(bool, labels)) - len(rows)),
        ("unlabelled", sum(map(bool, answers)) - len(rows)),
        *((name, overall[name]) for name in metrics.METRICS),
    ]
    for index, key in enumerate(classes):
        scores.append((f"n_{spelling[key]}", int((actual == index).sum())))
        scores += [(f"{name}_{spelling[key]}", by_class[name][index]) for name in _BY_CLASS]
    return scores


def _true_labels(frames: Sequence[Frame], truth: Source, otherwise: str | None) -> list[str]:
    if is_path(truth) and Path(truth).is_dir():
        data = load_labelled(Inputs([Path(truth)]))
        pairs = zip(data.frames, data.targets, strict=True)
        return _matched(frames, {frame.path: data.classes[target] for frame, target in pairs})
    table = read_table(truth, Expected.any_of(["path", "label"], ["start", "end", "label"]))
    if not table.find("path"):
        if table.name == name_of(STANDARD_INPUT):
            raise InputError("Field notes cannot come from standard input. Name their file.")
        return label_by_periods(frames, truth, otherwise)
    labels: dict[str, str] = {}
    listed = manifest_of(table)
    for row, (path, label) in enumerate(zip(paths_of(listed), table.names("label"), strict=True)):
        if label and name_key(labels.setdefault(path, label)) != name_key(label):
            raise table.error(
                row, f"{path} is {label!r} here and {labels[path]!r} above. Correct one."
            )
    return _matched(frames, labels)


def _matched(frames: Sequence[Frame], labels: dict[str, str]) -> list[str]:
    """Find labels by path or, as frames are copied into class folders, by a unique file name."""
    paths = [frame.path for frame in frames]
    uses = Counter(map(os.path.basename, paths)), Counter(map(os.path.basename, labels))
    by_name = {
        name: label
        for path, label in labels.items()
        if uses[0][name := os.path.basename(path)] == uses[1][name] == 1
    }
    found = [labels.get(path) or by_name.get(os.path.basename(path), "") for path in paths]
    if (absent := len(labels) - sum(map(bool, found))) > 0:
        log.info("%d labelled frame(s) are not among the predictions.", absent)
    return found
