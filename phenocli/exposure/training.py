"""Fitting the exposure model: randomized search for XGBoost, scored on folds it did not see."""

import json
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import polars as pl
import xgboost
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.exposure.measuring import (
    MODEL_INPUTS,
    WORKING_SIZE_PX,
    Measurement,
    feature_columns,
    measure_exposure,
)
from phenocli.exposure.scene import is_corrupt
from phenocli.exposure.stage import CLASSES, SHIPPED_MODEL, ExposureStage, shipped_scores
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs
from phenocli.frames.labels import Labelled, load_labelled
from phenocli.frames.parallel import parallel_map, with_progress
from phenocli.frames.pictures import Picture, Pixels
from phenocli.models.evaluation import Evaluation
from phenocli.models.logistic import Regressions
from phenocli.models.metrics import balancing_weights, overall_scores
from phenocli.models.records import EXPOSURE, RECORD_KEY, new_record
from phenocli.models.splits import SplitKind, make_split, validation_split
from phenocli.numeric import Floats, Indices
from phenocli.views.following import follow_quietly
from phenocli.views.regions import Region

Features = NDArray[np.float32]
Parameters = dict[str, Any]
_Measured = tuple[Measurement, Pixels]  # of the region, and the scene

_INNER_FOLDS = 3  # of the search within each held-out fold; more would only take longer
_ONE_SIDED_95 = 1.645  # standard errors
_FEWEST_FRAMES = 5  # of each class: one for each of the default folds


@dataclass(frozen=True)
class ExposureSettings:
    region: Region
    full_size: bool = False
    split: SplitKind = "blocked"
    folds: int = 5
    trials: int = 20
    seed: int = 0


@dataclass(frozen=True)
class ExposureFit:
    model_json: bytes
    evaluation: Evaluation
    region: Region  # as it followed the camera
    gains: dict[str, list[float]]  # by feature: in the saved model, then in each fold's
    shipped: Evaluation  # what the shipped model says of the same frames

    def comparison(self) -> str:
        """Say whether the model beats the shipped one by more than chance would."""
        tested = self.evaluation.tested
        truth = self.evaluation.data.targets[tested]
        own, shipped = (
            each.probabilities[tested].argmax(axis=1) == truth
            for each in (self.evaluation, self.shipped)
        )
        gains = balancing_weights(truth) * (own.astype(int) - shipped)
        margin = _ONE_SIDED_95 * np.linalg.norm(gains)
        verdict = "It is not clearly better than the shipped model, so you may not need it"
        if abs(gains.sum()) > margin:
            is_better = gains.sum() > 0
            verdict = "It beats the shipped model" if is_better else "Keep to the shipped model"
        scores = (each.pooled["balanced_accuracy"] for each in (self.evaluation, self.shipped))
        return "{}: balanced accuracy {:.3f}, against the shipped model's {:.3f}.".format(
            verdict, *scores
        )

    def gains_table(self) -> pl.DataFrame:
        """Return each feature's gain in the saved model, the folds' median, and each fold's."""
        folds = [f"fold_{number + 1}" for number in range(len(self.evaluation.split))]
        rows = [
            (name, final, median(by_fold or [np.nan]), *by_fold)
            for name, (final, *by_fold) in self.gains.items()
        ]
        return pl.DataFrame(rows, ["feature", "gain", "median_gain", *folds], orient="row")


@dataclass
class _FeatureReader(Reader[_Measured, tuple[list[float], float]]):
    """Gives each frame's inputs, and the shipped model's score."""

    region: Region
    size_px: int | None

    may_fork = True

    def measure(self, picture: Picture, frame: Frame) -> _Measured:
        area = self.region.area_for(frame, picture.size)
        measurement, overview = measure_exposure(picture, area, self.size_px)
        return measurement, overview.scene

    def conclude(self, measurements: list[_Measured]) -> list[tuple[list[float], float]]:
        regions, scenes = zip(*measurements, strict=True)
        features = feature_columns(regions)
        scores = shipped_scores(Regressions(SHIPPED_MODEL), scenes, features)
        scores[list(map(is_corrupt, scenes))] = 0
        inputs = np.column_stack([features[name] for name in MODEL_INPUTS]).tolist()
        return list(zip(inputs, scores.tolist(), strict=True))


def fit_exposure(inputs: Inputs, settings: ExposureSettings) -> ExposureFit:
    """Fit a model to frames labelled good and bad, and score it on held-out folds."""
    # What an earlier model rejected is just what the user has labelled.
    data = _good_and_bad(load_labelled(inputs, rejudged=ExposureStage.reasons))
    size_px = None if settings.full_size else WORKING_SIZE_PX
    reader = _FeatureReader(follow_quietly(data.frames, settings.region, inputs.workers), size_px)
    measured = list(read_frames(data.frames, reader, inputs.workers))
    data = data.only(frame for frame, _ in measured)
    if min(data.counts.values()) < _FEWEST_FRAMES:
        raise InputError(f"Give {_FEWEST_FRAMES} or more of both good and bad frames.")
    features = np.array([row for _, (row, _) in measured], np.float32)

    split = make_split(data, settings.split, settings.folds, settings.seed)
    probabilities = np.zeros((len(features), 2))
    search = partial(_search, settings=settings, workers=inputs.workers)
    boosters = []
    for train, test in with_progress(split, len(split), "Searching"):
        boosters.append(search(features[train], data.subset(train), _INNER_FOLDS)[0])
        probabilities[test] = _predict(boosters[-1], features[test])
    evaluation = Evaluation("xgboost", data, split, probabilities)
    good = np.array([score for _, (_, score) in measured])
    shipped = Evaluation("shipped", data, split, np.column_stack([1 - good, good]))

    final, parameters = search(features, data, settings.folds)
    scores = [booster.get_score(importance_type="gain") for booster in (final, *boosters)]
    gains = {
        name: [np.sum(score.get(name, 0.0)).item() for score in scores] for name in MODEL_INPUTS
    }
    gains = dict(sorted(gains.items(), key=lambda item: -item[1][0]))
    record = new_record(EXPOSURE) | {
        "size_px": size_px,
        "region": settings.region.to_record(),
        "parameters": parameters,
        "gains": {name: round(values[0], 3) for name, values in gains.items()},
        **evaluation.to_record(),
    }
    final.set_attr(**{RECORD_KEY: json.dumps(record)})
    return ExposureFit(bytes(final.save_raw("json")), evaluation, reader.region, gains, shipped)


def _good_and_bad(data: Labelled) -> Labelled:
    names = [name.lower() for name in data.classes]
    if sorted(names) != list(CLASSES):
        raise InputError(f"The labels must be good and bad, not {', '.join(data.classes[:6])}.")
    order = np.array([CLASSES.index(name) for name in names])
    return replace(data, classes=CLASSES, targets=order[data.targets])


def _search(
    features: Features, data: Labelled, folds: int, settings: ExposureSettings, workers: int | None
) -> tuple[xgboost.Booster, Parameters]:
    """Fit with the trial that cross-validates best on balanced accuracy and AUC-PR."""
    random = np.random.default_rng(settings.seed)
    trials = [_draw_parameters(random, settings.seed) for _ in range(settings.trials)]
    split = list(validation_split(data, settings.split, folds, settings.seed))
    merit = partial(_merit, features, data.targets, split)
    best = trials[np.argmax(list(parallel_map(merit, trials, workers))) if split else 0]
    booster = _fit(features, data.targets, best)
    booster.feature_names = list(MODEL_INPUTS)  # only now, or they are checked at every tree
    return booster, best


def _draw_parameters(random: np.random.Generator, seed: int) -> Parameters:
    def between(low: float, high: float) -> float:
        return round(float(np.exp(random.uniform(np.log(low), np.log(high)))), 3)

    return {
        "trees": int(between(60, 300)),
        "max_depth": int(random.integers(2, 7)),
        "eta": between(0.04, 0.25),
        "subsample": between(0.6, 1),
        "colsample_bynode": between(0.25, 0.8),
        "min_child_weight": between(0.2, 4),
        "lambda": between(0.5, 10),
        "seed": seed,
    }


def _merit(
    features: Features, targets: Indices, split: list[tuple[Indices, Indices]], trial: Parameters
) -> float:
    probabilities = [
        _predict(_fit(features[train], targets[train], trial), features[test])
        for train, test in split
    ]
    truth = np.concatenate([targets[test] for _, test in split])
    scores = overall_scores(truth, np.concatenate(probabilities))
    return scores["balanced_accuracy"] + scores["auc_pr"]


def _fit(features: Features, targets: Indices, trial: Parameters) -> xgboost.Booster:
    parameters = trial | {"objective": "binary:logistic", "base_score": 0.5, "nthread": 1}
    trees = parameters.pop("trees")
    # A frame weighs at most 0.25, so on few frames a higher limit would allow no split at all.
    parameters["min_child_weight"] = min(trial["min_child_weight"], len(targets) / 32)
    frames = xgboost.DMatrix(features, targets, weight=balancing_weights(targets), nthread=1)
    return xgboost.train(parameters, frames, trees)


def _predict(booster: xgboost.Booster, features: Features) -> Floats:
    good = booster.inplace_predict(features, validate_features=False)
    return np.column_stack([1 - good, good]).astype(np.float64)
