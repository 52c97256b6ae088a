"""Choosing the frames that are most worth a label."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from phenocli.classify.stage import PredictStage
from phenocli.errors import InputError
from phenocli.exposure.stage import CLASSES as EXPOSURE_CLASSES
from phenocli.exposure.stage import ExposureStage
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, load_frames
from phenocli.frames.manifest import (
    frames_of,
    optional,
    paths_of,
    rejected_only_for,
    unscreened_infrared,
)
from phenocli.frames.pictures import Picture, Pixels, resize
from phenocli.numeric import Floats
from phenocli.tables.cells import name_key
from phenocli.tables.schema import UNFAMILIAR

_CANDIDATES_PER_PICK = 25
_LOOK_PX = 4
log = logging.getLogger(__name__)


def pick_spread(
    frames: Sequence[Frame], count: int, seed: int = 0, labelled: Sequence[Frame] = ()
) -> list[Frame]:
    """Pick evenly from the days of `frames`, which are in order of camera and time.

    No day gives a second frame before all have given one, counting those that are `labelled`.
    """
    random = np.random.default_rng(seed)
    given: defaultdict[object, int] = defaultdict(int)
    for frame in labelled:
        given[_day(frame)] += 1
    rounds = defaultdict(list)
    for index in random.permutation(len(frames)).tolist():
        day = _day(frames[index])
        rounds[given[day]].append(index)
        given[day] += 1
    picks: list[int] = []
    for _, indices in sorted(rounds.items()):
        wanted = min(count - len(picks), len(indices))
        places = (np.arange(wanted) + random.random()) * len(indices) // max(wanted, 1)
        picks += np.sort(indices)[places.astype(int)].tolist()
    return [frames[index] for index in sorted(picks)]


def _day(frame: Frame) -> object:
    return (frame.camera, frame.time.date()) if frame.time else frame.path


@dataclass(frozen=True)
class Opinion:
    probabilities: Floats
    is_unfamiliar: bool
    look: Floats


def look_of(crop: Pixels) -> Floats:
    """Return the crop's colours on a coarse grid."""
    return resize(crop, (_LOOK_PX, _LOOK_PX)).ravel().astype(float)


@dataclass
class _OpinionReader(Reader[Pixels, Opinion]):
    stage: PredictStage

    activity = "Predicting"

    def measure(self, picture: Picture, frame: Frame) -> Pixels:
        return self.stage.measure(picture, frame)

    def conclude(self, measurements: list[Pixels]) -> list[Opinion]:
        opinions = []
        for crop, verdict in zip(measurements, self.stage.conclude(measurements), strict=True):
            values = dict(zip(self.stage.columns, verdict.values, strict=True))
            probabilities = np.array([values[f"p_{name}"] for name in self.stage.classes], float)
            opinions.append(Opinion(probabilities, bool(values[UNFAMILIAR]), look_of(crop)))
        return opinions


def pick_with_model(
    frames: Sequence[Frame], count: int, stage: PredictStage, seed: int, workers: int | None
) -> list[Frame]:
    candidates = pick_spread(frames, _CANDIDATES_PER_PICK * count, seed)
    judged = read_frames(candidates, _OpinionReader(stage), workers)
    frames, opinions = zip(*judged, strict=True)
    return pick_uncertain(frames, opinions, count)


def pick_uncertain(frames: Sequence[Frame], opinions: Sequence[Opinion], count: int) -> list[Frame]:
    """Pick, again and again, the frame with the most doubt times distance from those picked."""
    probabilities = np.array([opinion.probabilities for opinion in opinions])
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    doubts = 1 - (first - second) + 1e-6
    # The model's confidence in such a frame means little.
    unfamiliar = np.array([opinion.is_unfamiliar for opinion in opinions])
    doubts[unfamiliar] = np.maximum(doubts[unfamiliar], 0.5)
    traits = [np.sqrt(probabilities), np.array([opinion.look for opinion in opinions])]
    if any(frame.time for frame in frames):
        days = np.unique(
            [f"{f.camera} {f.time and f.time.date()}" for f in frames], return_inverse=True
        )
        traits.append(days[1][:, None].astype(float))
    places = np.hstack([trait / (np.sqrt(trait.var(axis=0).sum()) + 1e-9) for trait in traits])
    distances = np.full(len(frames), np.sqrt(2 * len(traits)))  # that of two frames at random
    picks = []
    for _ in range(min(count, len(frames))):
        picks.append(int(np.argmax(doubts * (distances + 1e-9))))
        distances = np.minimum(distances, np.linalg.norm(places - places[picks[-1]], axis=1))
        distances[picks[-1]] = -1
    return [frames[index] for index in sorted(picks)]


@dataclass(frozen=True)
class Choice:
    frames: list[Frame]
    classes: list[str]
    earlier: dict[str, str]  # labels by path
    candidates: int


def choose_frames(
    inputs: Inputs,
    count: int,
    classes: Sequence[str] = (),
    stage: PredictStage | None = None,
    seed: int = 0,
) -> Choice:
    """Pick among the kept frames that have no `label` yet."""
    names = [*classes, *(stage.classes if stage else ())]
    manifest = load_frames(inputs, classes=names)
    manifest = manifest.with_columns(label=optional(manifest, "label"))
    done = manifest.drop_nulls("label")
    spellings: dict[str, str] = {}
    for name in (*names, *sorted(set(done["label"]))):
        spellings.setdefault(name_key(name), name.strip())
    spellings.pop("", None)
    # train-exposure learns most from the frames that an earlier model rejected.
    rejudged = ExposureStage.reasons if set(spellings) == set(EXPOSURE_CLASSES) else frozenset()
    is_usable = rejected_only_for(rejudged) & ~unscreened_infrared(manifest)
    labelled = frames_of(done)
    candidates = frames_of(manifest.filter(is_usable, pl.col("label").is_null()))
    if not candidates:
        raise InputError(
            f"Nothing is left to label: of {len(manifest)} frames, {len(labelled)} have a label "
            "and the others are rejected."
        )
    if stage:
        picks = pick_with_model(candidates, count, stage, seed, inputs.workers)
    else:
        picks = pick_spread(candidates, count, seed, labelled)
    if labelled:
        log.info("%d frames have a label already. The page saves those too.", len(labelled))
    earlier = dict(zip(paths_of(done), done["label"], strict=True))
    return Choice(picks, list(spellings.values()), earlier, len(candidates))
