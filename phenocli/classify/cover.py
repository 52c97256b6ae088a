"""Training a cover model from clicked points, and writing it as ONNX.

Two classifiers are fitted: whether a pixel is of any class but `other`, and of which. Each gets the
cheapest set of features that does about as well on held-out frames as the others.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import safetensors.numpy
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from phenocli.classify.annotations import Points
from phenocli.classify.crops import regions_record
from phenocli.classify.pixels import (
    COLOUR_FEATURES,
    FEATURE_COUNTS,
    TO_LUMA_CHROMA,
    CoverNetwork,
    FeatureSet,
    Rows,
    grid_in,
    load_cover_network,
    pixel_features,
)
from phenocli.errors import InputError, logger_of
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture, Pixels, Size
from phenocli.models.evaluation import Evaluation
from phenocli.models.metrics import balancing_weights
from phenocli.models.records import COVER, new_record, write_model
from phenocli.models.splits import Split, SplitKind, make_split
from phenocli.numeric import Floats, Indices
from phenocli.views.regions import Area, Region

log = logger_of(__name__)

# Chosen on 25 of the 40 cwfid photos and on rendered flowers; see benchmarks/cover_accuracy.py.
_FUNCTIONS, _SHARPNESS, _INVERSE_PENALTY = 64, 0.5, 30
_BRIGHTNESS_SD, _WHITE_BALANCE_SD = 0.15, 0.03  # of the logarithm of the light's gain
_ROWS_FITTED = 2000
_WORTHWHILE_GAIN = 0.02  # in balanced accuracy, for features that cost more
_COLOUR_LED = 0.9  # the balanced accuracy from which colours are taken to tell classes apart
_PURE_ABOVE = np.array([0.25, 0.5, 0.67])  # quantiles of the logits of a class's clicks
_RIM_PURITY = 0.7  # chosen on flowers of 3 px that were drawn into JPEG frames
_SAMPLE_POINTS = 50_000  # of all frames together, from which the true proportions are estimated
_CLOSE_UP_PX = 41


@dataclass(frozen=True)
class CoverFit:
    evaluation: Evaluation
    points: pl.DataFrame
    close_ups: Pixels  # (points, side, side, 3), each around its point
    features: list[tuple[str, FeatureSet, float, bool]]  # task, set, balanced accuracy, chosen
    shares: dict[str, float]  # the cover of each class in the training frames


class _FramePoints(NamedTuple):
    clicked: Rows
    close_ups: Pixels
    sample: Rows  # of pixels that nobody chose
    size: Size


@dataclass
class _PointReader(Reader[_FramePoints, _FramePoints]):
    points: Mapping[str, pl.DataFrame]  # by path
    regions: Sequence[Region]
    clicked_box: tuple[int, int, int, int]

    batch_size = 1
    may_travel = False

    def measure(self, picture: Picture, frame: Frame) -> _FramePoints:
        pixels, own = picture.pixels(), self.points[frame.path]
        for x, y, place in own.select("x", "y", "place").rows():
            if x >= picture.size[0] or y >= picture.size[1]:
                raise InputError(
                    f"{place}: the point {x},{y} lies outside its frame of {picture.size[0]}x"
                    f"{picture.size[1]} px. Give pixels from the top left of the upright frame."
                )
        ys, xs = own["y"].to_numpy(), own["x"].to_numpy()
        around = np.arange(_CLOSE_UP_PX) - _CLOSE_UP_PX // 2
        close_ups = pixels[
            (ys[:, None, None] + around[:, None]).clip(0, picture.size[1] - 1),
            (xs[:, None, None] + around).clip(0, picture.size[0] - 1),
        ]
        for area in self._areas(picture, frame):
            rows, columns, _ = grid_in(area, max(_SAMPLE_POINTS // len(self.points), 100))
            inside = area.inside[rows - area.box[1], columns - area.box[0]] > 0
            ys, xs = np.append(ys, rows[inside]), np.append(xs, columns[inside])
        features = pixel_features(pixels, ys, xs, "texture")
        return _FramePoints(features[: len(own)], close_ups, features[len(own) :], picture.size)

    def _areas(self, picture: Picture, frame: Frame) -> list[Area]:
        """Return the regions, or else the part of the view in which the user clicked."""
        if any(region.areas for region in self.regions):
            return [one.area_for(frame, picture.size) for one in self.regions if one.covers(frame)]
        left, top, right, bottom = self.clicked_box
        right, bottom = min(right + 1, picture.size[0]), min(bottom + 1, picture.size[1])
        return [Area("the clicked part", (left, top, right - left, bottom - top))]


def train_cover(
    points: Points,
    regions: Mapping[str, Region],
    folder: Path,
    *,
    split: SplitKind,
    folds: int,
    seed: int,
    workers: int | None,
) -> CoverFit:
    """Fit a cover model and save it in `folder`."""
    frames, table = points.data.frames, points.table
    rows_of: dict[Frame, list[int]] = {}
    for row, frame in enumerate(frames):
        rows_of.setdefault(frame, []).append(row)
    box = table.select(pl.col("x", "y").min(), pl.col("x", "y").max().name.suffix("2")).row(0)
    by_path = {frame.path: table[rows] for frame, rows in rows_of.items()}
    reader = _PointReader(by_path, list(regions.values()), box)
    read = dict(read_frames(list(rows_of), reader, workers))
    order = np.array([row for frame in read for row in rows_of[frame]])
    data = points.data.only_rows(order)
    clicked, close_ups, sample = (
        np.concatenate([one[part] for one in read.values()]) for part in range(3)
    )

    held_out, other = make_split(data, split, folds, seed), len(data.classes) - 1
    is_class = data.targets != other
    presence = _Task(clicked, is_class.astype(np.intp), np.ones_like(is_class), held_out, seed)
    identity = _Task(clicked, data.targets, is_class, held_out, seed, _COLOUR_LED)
    thresholds, offsets, counted = _correct_for_shares(
        presence, identity, clicked, data.targets, sample
    )

    any_class = softmax(presence.held_out, axis=1)
    probabilities = np.hstack([any_class[:, 1:] * softmax(identity.held_out, 1), any_class[:, :1]])
    features = max(presence.chosen, identity.chosen, key=FEATURE_COUNTS.__getitem__)
    evaluation = Evaluation(features, data, held_out, probabilities, unit="points")
    shares = dict(zip(data.classes, counted.tolist(), strict=False))
    record = new_record(COVER) | {
        "classes": list(data.classes),
        "features": features,
        "thresholds": thresholds,
        "training": {"seed": seed, "cover": shares},
        **evaluation.to_record(),
        **regions_record(regions, {one.size for one in read.values()}),
    }
    network = _joined(presence.network, identity.network, [0, *offsets], features)
    write_model(folder, record, safetensors.numpy.save(network._asdict()))
    tasks = {"a class, or other": presence} | ({"which class": identity} if other > 1 else {})
    compared = [
        (name, which, accuracy, which == task.chosen)
        for name, task in tasks.items()
        for which, accuracy in task.accuracies.items()
    ]
    return CoverFit(evaluation, table[order], close_ups, compared, shares)


class _Task:
    """A classifier of the points in `takes_part`, with the features that it needs."""

    def __init__(
        self,
        features: Rows,
        targets: Indices,
        takes_part: np.ndarray,
        split: Split,
        seed: int,
        least_for_speed: float = 0,
    ) -> None:
        """Below the accuracy `least_for_speed`, texture is used unless it is clearly worse."""
        self._least_for_speed = least_for_speed
        self._features, self._targets, self._seed = features, targets, seed
        self._rows, self._classes = np.flatnonzero(takes_part), int(targets[takes_part].max()) + 1
        self.chosen: FeatureSet = "colour"
        self.held_out, self.sharpening = np.zeros((len(targets), self._classes)), 1.0
        self.accuracies: dict[FeatureSet, float] = {}
        tested = np.intersect1d(split.tested, self._rows)
        if len(tested) and self._classes > 1:
            self._choose(split, tested)
        self.network = self._fit(self._rows, self.chosen)

    def _choose(self, split: Split, tested: Indices) -> None:
        truth = self._targets[tested]
        weights, best = balancing_weights(truth), np.zeros(len(tested))
        for which in FEATURE_COUNTS:
            logits = np.zeros_like(self.held_out)
            for train, test in split:
                network = self._fit(np.intersect1d(train, self._rows), which)
                logits[test] = network.outputs(self._features[test])[0]
            right = weights * (logits[tested].argmax(axis=1) == truth)
            self.accuracies[which], gains = float(right.mean()), right - best
            error = float(gains.std()) / math.sqrt(len(gains))
            if which == "colour" or gains.mean() > max(_WORTHWHILE_GAIN, error):
                self.chosen, self.held_out, best = which, logits, right
        if best.mean() < self._least_for_speed and gains.mean() > -error:
            self.chosen, self.held_out = which, logits

        def loss(factor: float) -> float:
            scaled = log_softmax(factor * self.held_out[tested], axis=1)
            return float(-weights @ scaled[np.arange(len(truth)), truth])

        # The penalty leaves clear classes too unsure, and a rare one would be estimated as absent
        # among the others.
        self.sharpening = float(minimize_scalar(loss, bounds=(1, 3)).x)

    def _fit(self, rows: Indices, which: FeatureSet) -> CoverNetwork:
        """Fit a kernel logistic regression in which every class weighs the same."""
        from sklearn.linear_model import LogisticRegression

        random, count = np.random.default_rng(self._seed), FEATURE_COUNTS[which]
        drawn = random.permutation(np.resize(rows, max(len(rows), _ROWS_FITTED)))
        features = _in_other_light(self._features[drawn], random)[:, :count].astype(float)
        targets, precisions = self._targets[drawn], 1 / (features.var(axis=0) + 1e-3)
        precisions *= _SHARPNESS / count
        chances = balancing_weights(targets)
        centres = features[random.choice(len(drawn), _FUNCTIONS, False, chances / chances.sum())]
        basis = np.zeros((2, self._features.shape[1], _FUNCTIONS))
        basis[0, :count], basis[1, :count] = (2 * centres * precisions).T, -precisions[:, None]
        basis_bias = -(centres**2) @ precisions

        def nearness(points: Floats) -> Floats:
            exponents = points @ basis[0, :count] + points**2 @ basis[1, :count] + basis_bias
            return np.asarray(np.exp(exponents))

        weights, bias = np.zeros((_FUNCTIONS, self._classes)), np.full(self._classes, -30.0)
        present = np.unique(targets)
        bias[present] = 0
        if len(present) > 1:
            values, vectors = np.linalg.eigh(nearness(centres))
            whitening = vectors / np.sqrt(np.maximum(values, 1e-3))  # Nyström's approximation
            strength = _INVERSE_PENALTY * len(rows) / len(drawn)
            model = LogisticRegression(C=strength, class_weight="balanced", max_iter=300)
            model.fit(nearness(features) @ whitening, targets)
            own = present[-len(model.coef_) :]  # of two classes, the second has the coefficients
            weights[:, own], bias[own] = whitening @ model.coef_.T, model.intercept_
        parts = basis.reshape(-1, _FUNCTIONS), basis_bias, weights, bias
        return CoverNetwork(*(part.astype(np.float32) for part in parts))


def _in_other_light(features: Rows, random: np.random.Generator) -> Rows:
    """Return features as they would be with another exposure and white balance."""
    count = len(features)
    colours = features[:, :COLOUR_FEATURES].reshape(count, -1, 3)
    gains = random.normal(0, _BRIGHTNESS_SD, (count, 1, 1))
    gains = np.exp(gains + random.normal(0, _WHITE_BALANCE_SD, (count, 1, 3)))
    rgb = (colours @ np.linalg.inv(TO_LUMA_CHROMA).T * gains).clip(0, 255)
    relit = (rgb @ TO_LUMA_CHROMA.T).reshape(count, -1)
    return np.hstack([relit, features[:, COLOUR_FEATURES:]], dtype=np.float32)


def _correct_for_shares(
    presence: _Task, identity: _Task, clicked: Rows, targets: Indices, sample: Rows
) -> tuple[list[float], Floats, Floats]:
    """Undo the equal weights of training, by the classes' shares in a sample of unclicked pixels.

    Return the logit of presence that each class needs, the offsets of the logits that tell the
    classes apart, and the share of the sample that each class then gets.
    """
    logits, kinds = (task.network.outputs(sample)[0] for task in (presence, identity))
    other, present = estimate_shares(logits)
    leads, thresholds = np.diff(logits)[:, 0], []
    background = np.median(sample[leads <= max(leads.min(), 0), :3], axis=0)
    for one in range(kinds.shape[1]):
        own = np.where(kinds.argmax(axis=1) == one, leads, leads.min(initial=0))
        highest = _highest_threshold(presence.network, clicked[targets == one], own, background)
        thresholds.append(min(math.log(other / present), highest))
    found = kinds[leads > np.take(thresholds, kinds.argmax(axis=1))]
    of_classes = identity.network.outputs(clicked[targets < kinds.shape[1]])[0]
    found = np.vstack([found, of_classes])
    offsets = matching_offsets(found, estimate_shares(found * identity.sharpening))
    best = (kinds + offsets).argmax(axis=1)
    counted = np.bincount(best, leads > np.take(thresholds, best), kinds.shape[1]) / len(sample)
    return thresholds, offsets, counted


def _highest_threshold(
    network: CoverNetwork, clicked: Rows, leads: Rows, background: Rows
) -> float:
    """Return the most that may be asked of a class's pixels, since clicks are no fair sample.

    `leads` are the logits of presence of unclicked pixels, and `background` their usual colour.
    """
    # People click the middles of flowers, but a pixel at the rim is mostly flower too.
    rims = clicked.copy()
    rims[:, :3] += (1 - _RIM_PURITY) * (background - rims[:, :3])
    of_clicks, of_rims = (np.diff(network.outputs(rows)[0])[:, 0] for rows in (clicked, rims))
    # They also click look-alikes as other far more often than those occur, which can make a class
    # seem absent. Its share is at least what the pixels that score like its own clicks imply.
    marks = np.quantile(of_clicks, _PURE_ABOVE)
    least = ((leads[:, None] > marks).mean(axis=0) / (1 - _PURE_ABOVE)).min().clip(max=1)
    needed = min(np.quantile(leads, 1 - least), marks[1])
    # Clicks that missed inflate that share, so go no lower than nearly all of those that hit.
    hits = of_clicks > min(0, float(np.median(of_clicks)) - 1e-6)
    lowest = np.quantile(of_clicks[hits], 0.1)
    return max(float(min(max(needed, lowest), np.median(of_rims[hits]))), 0)


def estimate_shares(logits: Rows) -> Floats:
    """Return the classes' shares among unlabelled rows, from logits that assume equal shares.

    Reference: Saerens, Latinne and Decaestecker (2002), Neural Computation 14.
    """
    likelihoods = softmax(logits.astype(float), axis=1)
    shares = np.full(logits.shape[1], 1 / logits.shape[1])
    for _ in range(100 if len(logits) else 0):
        shares = (shares * ((1 / (likelihoods @ shares)) @ likelihoods) / len(logits)).clip(1e-4)
    return shares


def matching_offsets(logits: Rows, shares: Floats) -> Floats:
    """Return what to add to each class's logit so that it wins about its share of the rows.

    Of classes that look alike, the rarer would otherwise win too few.
    """
    offsets = np.log(shares).clip(-3)
    for step in np.linspace(0.5, 0.02, 40):
        won = np.bincount((logits + offsets).argmax(axis=1), minlength=len(shares)) / len(logits)
        offsets += step * np.log((shares + 0.01) / (won + 0.01)).clip(-0.5, 0.5)
    return offsets


def _joined(
    presence: CoverNetwork, identity: CoverNetwork, offsets: Sequence[float], which: FeatureSet
) -> CoverNetwork:
    """Return one network with both tasks' outputs, which reads only the features in use."""
    basis = np.hstack([presence.basis, identity.basis]).reshape(2, -1, 2 * _FUNCTIONS)
    weights = np.zeros((2 * _FUNCTIONS, len(offsets)))
    weights[:_FUNCTIONS, :1], weights[_FUNCTIONS:, 1:] = np.diff(presence.weights), identity.weights
    used = weights.any(axis=1)
    parts = (
        basis[:, : FEATURE_COUNTS[which], used].reshape(-1, used.sum()),
        np.append(presence.basis_bias, identity.basis_bias)[used],
        weights[used],
        np.append(np.diff(presence.bias), identity.bias) + offsets,
    )
    return CoverNetwork(*(np.ascontiguousarray(part, np.float32) for part in parts))


def export_cover(folder: Path, target: Path) -> str:
    """Write a cover model as ONNX, and return a sentence on how well the file agrees."""
    from onnx import TensorProto, helper, numpy_helper

    from phenocli.models.exporting import agreement, with_record
    from phenocli.tables.files import write_file

    network, (record, outputs, _) = load_cover_network(folder)
    count = len(network.basis) // 2
    graph = helper.make_graph(
        [
            helper.make_node("Mul", ["features", "features"], ["squares"]),
            helper.make_node("Concat", ["features", "squares"], ["both"], axis=1),
            helper.make_node("Gemm", ["both", "basis", "basis_bias"], ["exponents"]),
            helper.make_node("Exp", ["exponents"], ["nearness"]),
            helper.make_node("Gemm", ["nearness", "weights", "bias"], ["logits"]),
        ],
        "cover",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["pixels", count])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["pixels", len(network.bias)])],
        [numpy_helper.from_array(values, name) for name, values in network._asdict().items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    content = with_record(model, record)
    centres = -network.basis[:count] / (2 * network.basis[count:] - 1e-12)
    trial = np.ascontiguousarray(centres.T, np.float32)
    summary = agreement(content, trial, outputs(trial), ["logits"], target)
    write_file(target, content)
    return summary
