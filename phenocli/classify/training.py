"""Training one network: score it on held-out folds, then fit it on everything and calibrate it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from phenocli.classify.crops import CropReader, regions_record
from phenocli.classify.finetune import Checkpoints, Tuner
from phenocli.classify.fitting import CropStore, FoldFit, Learner, Mode, TrainingSettings
from phenocli.classify.network import Design, PhaseNetwork
from phenocli.classify.probe import Prober
from phenocli.errors import InputError, UsageError, logger_of, setting
from phenocli.frames.labels import Labelled
from phenocli.models.devices import torch_device
from phenocli.models.evaluation import Evaluation
from phenocli.models.networks import Backbone, find_backbone
from phenocli.models.records import CLASSIFIER, Record, new_record
from phenocli.models.splits import Split, SplitKind, make_split
from phenocli.numeric import Floats, Indices

Logits = NDArray[np.floating]

_LOG_RANGE = -3.0, 3.0
_MULTIPLES = 0.0, 2.0
_NEVER_LEARNT = -1e3  # a logit below this belongs to a class that the fold did not train on
log = logger_of(__name__)


class Calibration(NamedTuple):
    """Temperature scaling (Guo et al. 2017): of answers given with 0.9, nine in ten are right."""

    temperature: float
    offsets: Floats  # one for each class

    def probabilities(self, logits: Logits) -> Floats:
        return np.asarray(softmax(logits.astype(float) / self.temperature + self.offsets, axis=1))


def calibrate(logits: Logits, truth: Indices) -> Calibration:
    """Fit what makes `truth` likeliest under held-out `logits`.

    Training weighs all classes the same, so it names a rare one too readily. The offsets undo that,
    as a multiple of the logarithm of each class's share.
    """
    counts = np.bincount(truth, minlength=logits.shape[1]) + 1
    rarity = np.log(counts / counts.max())
    learnt = logits[np.arange(len(truth)), truth] > _NEVER_LEARNT
    logits, truth = logits[learnt].astype(float), truth[learnt]
    if not len(truth):
        return Calibration(1.0, 0 * rarity)
    # As in Platt's method, n right answers only show a chance of (n + 1) / (n + 2).
    possible = logits > _NEVER_LEARNT
    doubt = 1 / (len(truth) + 2)
    targets = doubt * possible / np.maximum(possible.sum(axis=1, keepdims=True) - 1, 1)
    targets[np.arange(len(truth)), truth] = 1 - doubt

    def loss(fitted: Floats) -> float:
        scaled = logits / np.exp(fitted[0]) + fitted[1] * rarity
        return float(-(targets * log_softmax(scaled, axis=1)).sum())

    log_temperature, multiple = minimize(loss, [0, 0], bounds=[_LOG_RANGE, _MULTIPLES]).x
    return Calibration(float(np.exp(log_temperature)), multiple * rarity)


def held_out_probabilities(logits: Logits, truth: Indices, split: Split) -> Floats:
    """Calibrate each fold on the others, so that the calibration is held out too."""
    probabilities = np.zeros(logits.shape)
    for others, test in split:
        others = np.intersect1d(others, split.tested)
        probabilities[test] = calibrate(logits[others], truth[others]).probabilities(logits[test])
    return probabilities


@dataclass(frozen=True)
class Candidate:
    arch: str  # as the user spelt it
    mode: Mode
    backbone: Backbone
    design: Design

    @classmethod
    def named(cls, arch: str, mode: Mode, settings: TrainingSettings) -> "Candidate":
        backbone = find_backbone(arch, settings.size_px)
        design = Design(colour_constancy=settings.colour_constancy)
        if mode == "probe" and "dinov2" in backbone.name:
            design = replace(design, pooling="patches")
        return cls(arch, mode, backbone, design)


class Trial:
    """A candidate, scored on the folds."""

    def __init__(
        self,
        candidate: Candidate,
        store: CropStore,
        settings: TrainingSettings,
        device: torch.device,
        checkpoints: Checkpoints,
    ) -> None:
        self.candidate, self._store, self._settings = candidate, store, settings
        network = _pretrained(candidate, len(store.data.classes)).to(device)
        self._learner: Learner
        if candidate.mode == "probe":
            self._learner = Prober(network, store, settings)
        else:
            self._learner = Tuner(network, store, settings, checkpoints)
        self._folds, self.evaluation = self._score(self._split(settings.split))

    def finish(self) -> tuple[PhaseNetwork, Record, list[Evaluation]]:
        """Return the network to keep, its record and its scores, the requested split first."""
        settings, data, split = self._settings, self._store.data, self.evaluation.split
        evaluations, folds = [self.evaluation], self._folds
        if settings.both_splits and split and any(frame.time for frame in data.frames):
            other = self._split("random" if split.kind == "blocked" else "blocked")
            evaluations += [self._score(other)[1]] if other else []
        if not split:  # random folds give no honest score, but still a length and a temperature
            split = self._split("random")
            folds = self._learner.fit_folds(split)

        network = self._learner.network
        embeddings, epochs = self._learner.fit_all(folds)
        logits = _by_frame(folds, split, data)[split.tested]
        temperature, offsets = calibrate(logits, data.targets[split.tested])
        head = network.cpu().head
        bias = head.bias / temperature + torch.from_numpy(offsets)
        head.load_state_dict({"weight": head.weight / temperature, "bias": bias})
        held_out = np.full(len(embeddings), np.nan, np.float32)
        for fold, (_, test) in zip(folds, split, strict=True):
            held_out[test] = fold.distances
        network.novelty.fit(embeddings, self._store.layouts, data.targets, split.fold_of, held_out)

        training = {"arch": self.candidate.arch, "mode": self.candidate.mode, "epochs": epochs}
        record = new_record(CLASSIFIER) | {
            "classes": list(data.classes),
            "otherwise": data.otherwise,
            **network.describe(),
            "training": training | {"seed": settings.seed, "temperature": temperature},
            **self.evaluation.to_record(),
            **regions_record(settings.regions, self._store.frame_sizes),
        }
        return network, record, evaluations

    def _split(self, kind: SplitKind) -> Split:
        return make_split(self._store.data, kind, self._settings.folds, self._settings.seed)

    def _score(self, split: Split) -> tuple[list[FoldFit], Evaluation]:
        data, folds = self._store.data, self._learner.fit_folds(split)
        probabilities = held_out_probabilities(_by_frame(folds, split, data), data.targets, split)
        costs = [fold.cost for fold in folds]
        return folds, Evaluation(self.candidate.arch, data, split, probabilities, costs)


def _pretrained(candidate: Candidate, classes: int) -> PhaseNetwork:
    backbone = candidate.backbone
    try:
        return PhaseNetwork(backbone, classes, pretrained=True, design=candidate.design)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(
            f"{candidate.arch} does not run at {backbone.size_px} px ({cause}). Try another "
            f"{setting('size')}."
        ) from error


def _by_frame(folds: Sequence[FoldFit], split: Split, data: Labelled) -> np.ndarray:
    logits = np.zeros((len(data.frames), len(data.classes)))
    for fold, (_, test) in zip(folds, split, strict=True):
        logits[test] = fold.logits
    return logits


class Trainer:
    """Runs the trials of a study, which share the crops, the device and the checkpoints."""

    def __init__(self, data: Labelled, settings: TrainingSettings, checkpoints: Checkpoints):
        self.settings, self.device = settings, torch_device(settings.device)
        self.mode: Mode = settings.mode or ("finetune" if self.device.type == "cuda" else "probe")
        self._data, self._checkpoints = data, checkpoints
        self._stores: dict[int, CropStore] = {}

    def store(self, candidate: Candidate) -> CropStore:
        size_px = candidate.backbone.size_px
        if size_px not in self._stores:
            reader = CropReader(self.settings.regions, size_px)
            store = CropStore.read(self._data, reader, self.settings.workers)
            if self._stores and len(store.pixels) != len(self._data.frames):
                raise InputError("Some frames changed during the study. Run it again.")
            self._stores[size_px], self._data = store, store.data
        return self._stores[size_px]

    def trial(self, candidate: Candidate, store: CropStore | None = None) -> Trial:
        name = candidate.backbone.name
        log.info("Training %s in %s mode on %s.", name, candidate.mode, self.device.type)
        store = store or self.store(candidate)
        return Trial(candidate, store, self.settings, self.device, self._checkpoints)
