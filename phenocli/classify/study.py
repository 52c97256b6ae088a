"""A study: one network or several on the same folds, of which the best is the folder's model."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import torch

from phenocli.classify.finetune import Checkpoints
from phenocli.classify.fitting import TrainingSettings
from phenocli.classify.training import Candidate, Trainer, Trial
from phenocli.errors import InputError, logger_of, setting
from phenocli.frames.labels import Labelled
from phenocli.frames.manifest import manifest_of_frames
from phenocli.models.evaluation import COSTS, Evaluation, metrics_table
from phenocli.models.metrics import CALIBRATION, METRICS, balancing_weights, macro_f1
from phenocli.models.networks import STUDY_NETWORKS, save_network
from phenocli.models.records import (
    CLASSIFIER,
    FRAMES_FILE,
    Record,
    read_record,
    read_weights,
    write_model,
)
from phenocli.models.scratch import ScratchRows
from phenocli.numeric import Indices
from phenocli.tables.schema import IDENTITY, TRAINING_FRAMES
from phenocli.tables.writer import as_written, write_table

# Choices: when a network that takes ten times as long is tried, and when it is kept.
_GOOD_ENOUGH_F1 = 0.95
_FEW_MISTAKES = 5  # no other network could show that it is better
_WORTHWHILE_F1 = 0.02
_RESAMPLES = 200
log = logger_of(__name__)
QUICK_ARCH, _STRONG_ARCH = "mobilenet_v3_large", "vit_small_patch14_dinov2"
_PILOT_FRAMES = 600


def best_of(evaluations: Sequence[Evaluation], frames: Indices | None = None) -> int:
    """Return the place of the highest macro F1. Of equals, the first wins."""
    return int(np.argmax([_f1(evaluation, frames) for evaluation in evaluations]))


def is_worth_improving(evaluation: Evaluation) -> bool:
    """Tell whether a slower network is worth a try."""
    return len(evaluation.mistakes()) >= _FEW_MISTAKES and _f1(evaluation) < _GOOD_ENOUGH_F1


def gains_clearly(quick: Evaluation, slow: Evaluation, frames: Indices | None = None) -> bool:
    """Tell whether `slow` gains enough, and more than the standard error of that gain."""
    frames = quick.tested if frames is None else frames
    if not len(frames):
        return False
    resamples = np.random.default_rng(0).choice(frames, (_RESAMPLES, len(frames)))
    error = float(np.std([_f1(slow, drawn) - _f1(quick, drawn) for drawn in resamples]))
    return _f1(slow, frames) - _f1(quick, frames) > max(_WORTHWHILE_F1, error)


def choose(evaluations: Sequence[Evaluation], *, prefer_first: bool) -> tuple[int, float]:
    """Return the chosen place, and the macro F1 of the choosing itself.

    With `prefer_first` there are two networks, and the second has to gain clearly.
    The winner's own score is partly the luck that made it win. For the second figure, each fold is
    answered by the network that the other folds would have chosen.
    """

    def chosen_on(frames: Indices) -> int:
        if prefer_first:
            return int(gains_clearly(evaluations[0], evaluations[1], frames))
        return best_of(evaluations, frames)

    first = evaluations[0]
    answers = np.zeros(len(first.probabilities), np.intp)
    for others, test in first.split:
        winner = evaluations[chosen_on(np.intersect1d(others, first.tested))]
        answers[test] = winner.probabilities[test].argmax(axis=1)
    truth, classes = first.data.targets[first.tested], len(first.data.classes)
    return chosen_on(first.tested), macro_f1(truth, answers[first.tested], classes)


def _f1(evaluation: Evaluation, frames: Indices | None = None) -> float:
    frames = evaluation.tested if frames is None else frames
    predicted = evaluation.probabilities[frames].argmax(axis=1)
    return macro_f1(evaluation.data.targets[frames], predicted, len(evaluation.data.classes))


def try_stronger(trainer: Trainer, quick: Trial) -> Iterator[Trial]:
    """Yield the stronger network's trial, unless it is needless or cannot be downloaded."""
    if not is_worth_improving(quick.evaluation):
        return
    log.info("Macro F1 is %.3f, so a slower network gets a try.", quick.evaluation.pooled["f1"])
    strong = Candidate.named(_STRONG_ARCH, "probe", trainer.settings)
    try:
        strong.backbone.weights_file()
    except InputError as error:
        log.warning("Keeping the quick network. %s", error)
        return
    store = trainer.store(strong)
    if len(store.pixels) > 2 * _PILOT_FRAMES and trainer.device.type == "cpu":
        log.info("First on %d frames, since all of them take long.", _PILOT_FRAMES)
        weights, random = balancing_weights(store.data.targets), np.random.default_rng(0)
        drawn = random.choice(len(weights), _PILOT_FRAMES, replace=False, p=weights / weights.sum())
        quick_pilot, strong_pilot = (
            trainer.trial(candidate, trainer.store(candidate).subset(np.sort(drawn))).evaluation
            for candidate in (quick.candidate, strong)
        )
        if not gains_clearly(quick_pilot, strong_pilot):
            log.info("It gains too little.")
            return
    yield trainer.trial(strong)


@dataclass(frozen=True)
class Study:
    chosen: Evaluation
    evaluations: list[Evaluation]  # of each network on each split
    choice: Record | None  # if there was one: `among`, and `f1_of_choosing`
    crops: ScratchRows  # of `chosen.data`
    device: str

    @property
    def metrics(self) -> pl.DataFrame:
        return metrics_table(self.evaluations, (*METRICS, *CALIBRATION, *COSTS))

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
    report: Callable[[Study, Path], None],
) -> Study:
    """Train, and write the model and its `report`. After a kill, it goes on where it stopped."""
    with closing(Checkpoints(folder)) as checkpoints:
        trainer = Trainer(data, settings, checkpoints)
        names = [n for arch in settings.archs for n in _expanded(arch)]
        candidates = [
            Candidate.named(name, trainer.mode, settings) for name in names or [QUICK_ARCH]
        ]
        candidates = list({candidate.backbone: candidate for candidate in candidates}.values())
        for candidate in candidates:
            candidate.backbone.weights_file()  # a failed download should not come hours later
        try:
            if len(candidates) > 1:
                study = _compare(trainer, candidates, folder)
            else:
                may_escalate = not names and settings.mode != "finetune"
                study = _train_one(trainer, candidates[0], folder, may_escalate=may_escalate)
        except torch.OutOfMemoryError as error:  # smaller batches have been tried
            raise InputError(
                f"The GPU has no room for the network. Give a smaller {setting('arch')} or "
                f"{setting('size')}."
            ) from error
        report(study, folder)
        checkpoints.clear()
    return study


def _train_one(
    trainer: Trainer, candidate: Candidate, folder: Path, *, may_escalate: bool
) -> Study:
    trials = [trainer.trial(candidate)]
    if may_escalate:
        trials += try_stronger(trainer, trials[0])
    place, choice = _choose([trial.evaluation for trial in trials], prefer_first=True)
    winner = trials.pop(place)
    network, record, evaluations = winner.finish()
    save_network(folder, network, _noting(record, choice))
    _write_frames(winner.evaluation, folder)
    evaluations += [trial.evaluation for trial in trials]
    crops = trainer.store(winner.candidate).pixels
    return Study(winner.evaluation, evaluations, choice, crops, trainer.device.type)


def _compare(trainer: Trainer, candidates: Sequence[Candidate], folder: Path) -> Study:
    homes = [folder / "networks" / re.sub(r"[^\w.-]", "_", c.arch) for c in candidates]
    scored, sizes = [], []
    for candidate, home in zip(candidates, homes, strict=True):
        network, record, evaluations = trainer.trial(candidate).finish()
        save_network(home, network, record)
        _write_frames(evaluations[0], home)
        scored.append(evaluations)
        sizes.append(sum(weight.numel() for weight in network.parameters()))
        del network  # one network at a time is in memory
    by_size = np.argsort(sizes, kind="stable")  # of equal scores, the smallest network wins
    place, choice = _choose([scored[index][0] for index in by_size], prefer_first=False)
    best = by_size[place]
    record = read_record(homes[best], CLASSIFIER)
    write_model(folder, _noting(record, choice), read_weights(homes[best], record))
    chosen = scored[best][0]
    _write_frames(chosen, folder)
    evaluations = [each for own in [scored.pop(best), *scored] for each in own]
    crops = trainer.store(candidates[best]).pixels
    return Study(chosen, evaluations, choice, crops, trainer.device.type)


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
    """List the training frames, each with the answer that it got while it was held out."""
    data, ranked = evaluation.data, np.sort(evaluation.probabilities)
    classes, fold = pl.Series(data.classes), pl.Series(evaluation.split.fold_of + 1)
    answers = {
        "fold": fold,
        "predicted": classes.gather(evaluation.probabilities.argmax(axis=1)),
        "confidence": pl.Series(ranked[:, -1]),
        "runner_up": pl.Series(ranked[:, -2]),
    }
    table = manifest_of_frames(data.frames).select(
        *IDENTITY,
        label=classes.gather(data.targets),
        **{name: pl.when(fold > 0).then(values) for name, values in answers.items()},
    )
    if any(data.regions):
        table = table.with_columns(roi=pl.Series(data.regions))
    write_table(as_written(table, TRAINING_FRAMES), folder / FRAMES_FILE, TRAINING_FRAMES)
