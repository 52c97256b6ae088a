"""A study: one network or several on the same folds, of which the best is the folder's model."""

import logging
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from phenocli.classify.bench import Bench
from phenocli.classify.checkpoints import Checkpoints
from phenocli.classify.choosing import choose
from phenocli.classify.defaults import QUICK_ARCH, try_stronger
from phenocli.classify.settings import TrainingSettings
from phenocli.classify.training import Candidate
from phenocli.errors import InputError
from phenocli.frames.labels import Labelled
from phenocli.frames.pictures import Pixels
from phenocli.models.backbones import STUDY_NETWORKS
from phenocli.models.evaluation import Evaluation
from phenocli.models.records import (
    CLASSIFIER,
    FRAMES_FILE,
    Record,
    read_record,
    read_weights,
    write_model,
)
from phenocli.tables.cells import format_probability
from phenocli.tables.writer import write_table

log = logging.getLogger(__name__)

_FRAME_COLUMNS = "path", "camera", "time_local", "label"
_ANSWER_COLUMNS = "fold", "predicted", "confidence", "runner_up"


@dataclass(frozen=True)
class Study:
    chosen: Evaluation
    evaluations: list[Evaluation]  # of each network on each split
    choice: Record | None  # if there was one: `among`, and `f1_of_choosing`
    crops: Pixels  # of `chosen.data`
    device: str

    def log_summary(self) -> None:
        for each in self.evaluations[1:]:
            if each.split:
                f1 = each.pooled["f1"]
                log.info(
                    "To compare: %s on %s folds, macro F1 %.3f.", each.arch, each.split.kind, f1
                )
        if self.choice:
            log.info(
                "Chose %s among %d networks, which flatters its scores a little. Chosen without "
                "the fold that is scored, macro F1 is %.3f.",
                self.chosen.arch,
                len(self.choice["among"]),
                self.choice["f1_of_choosing"],
            )
        self.chosen.log_summary()


def run_study(
    data: Labelled,
    settings: TrainingSettings,
    folder: Path,
    report: Callable[[Study, Path], None] | None = None,
) -> Study:
    """Train, and write the model and its `report`. After a kill, it goes on where it stopped."""
    with closing(Checkpoints(folder)) as checkpoints:
        bench = Bench(data, settings, checkpoints)
        names = [n for arch in settings.archs for n in _expanded(arch)]
        candidates = [Candidate.named(name, bench.mode, settings) for name in names or [QUICK_ARCH]]
        candidates = list({candidate.backbone: candidate for candidate in candidates}.values())
        for candidate in candidates:
            candidate.backbone.weights_file()  # a failed download should not come hours later
        try:
            if len(candidates) > 1:
                study = _compare(bench, candidates, folder)
            else:
                may_escalate = not names and settings.mode != "finetune"
                study = _train_one(bench, candidates[0], folder, may_escalate=may_escalate)
        except torch.OutOfMemoryError as error:  # smaller batches have been tried
            raise InputError(
                "The GPU has no room for the network. Give a smaller --arch or --size."
            ) from error
        if report:
            report(study, folder)
        checkpoints.clear()
    return study


def _train_one(bench: Bench, candidate: Candidate, folder: Path, *, may_escalate: bool) -> Study:
    trials = [bench.trial(candidate)]
    if may_escalate:
        trials += try_stronger(bench, trials[0])
    place, choice = _choose([trial.evaluation for trial in trials], prefer_first=True)
    winner = trials.pop(place)
    model, evaluations = winner.finish()
    replace(model, record=_noting(model.record, choice)).save(folder)
    _write_frames(winner.evaluation, folder)
    evaluations += [trial.evaluation for trial in trials]
    crops = bench.store(winner.candidate).pixels
    return Study(winner.evaluation, evaluations, choice, crops, bench.device.type)


def _compare(bench: Bench, candidates: Sequence[Candidate], folder: Path) -> Study:
    homes = [folder / "networks" / re.sub(r"[^\w.-]", "_", c.arch) for c in candidates]
    scored, sizes = [], []
    for candidate, home in zip(candidates, homes, strict=True):
        model, evaluations = bench.trial(candidate).finish()
        model.save(home)
        _write_frames(evaluations[0], home)
        scored.append(evaluations)
        sizes.append(sum(weight.numel() for weight in model.network.parameters()))
        del model  # one network at a time is in memory
    by_size = np.argsort(sizes, kind="stable")  # of equal scores, the smallest network wins
    place, choice = _choose([scored[index][0] for index in by_size], prefer_first=False)
    best = by_size[place]
    record = read_record(homes[best], CLASSIFIER)
    write_model(folder, _noting(record, choice), read_weights(homes[best], record))
    chosen = scored[best][0]
    _write_frames(chosen, folder)
    evaluations = [each for network in [scored.pop(best), *scored] for each in network]
    crops = bench.store(candidates[best]).pixels
    return Study(chosen, evaluations, choice, crops, bench.device.type)


def _expanded(arch: str) -> Sequence[str]:
    return list(STUDY_NETWORKS) if arch.lower() == "all" else [arch]


def _choose(evaluations: list[Evaluation], *, prefer_first: bool) -> tuple[int, Record | None]:
    if len(evaluations) == 1:
        return 0, None
    if not evaluations[0].split:
        log.warning("Without scores to choose by, the smallest network is the folder's model.")
        return 0, None
    place, f1 = choose(evaluations, prefer_first=prefer_first)
    return place, {"among": [each.arch for each in evaluations], "f1_of_choosing": round(f1, 6)}


def _noting(record: Record, choice: Record | None) -> Record:
    return record | {"held_out": record["held_out"] | {"choice": choice}}


def _write_frames(evaluation: Evaluation, folder: Path) -> None:
    data, rows = evaluation.data, []
    for frame, target, fold, row in zip(
        data.frames, data.targets, evaluation.split.fold_of, evaluation.probabilities, strict=True
    ):
        known = [frame.path, frame.camera, frame.cells.get("time_local", ""), data.classes[target]]
        answer = [str(fold + 1), data.classes[row.argmax()]]
        answer += map(format_probability, np.sort(row)[::-1][:2])
        rows.append(known + (answer if fold >= 0 else [""] * len(answer)))
    write_table(_FRAME_COLUMNS + _ANSWER_COLUMNS, rows, folder / FRAMES_FILE)
