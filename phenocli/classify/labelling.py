"""Choosing the frames that are most worth a label."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from phenocli.classify.annotations import Annotations
from phenocli.classify.crops import crop
from phenocli.classify.stage import PhaseStage, Predictor
from phenocli.errors import InputError, logger_of
from phenocli.exposure.stage import CLASSES as EXPOSURE_CLASSES
from phenocli.exposure.stage import ExposureStage
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.manifest import (
    frames_of,
    paths_of,
    rejected_only_for,
    unscreened_infrared,
)
from phenocli.frames.pictures import Picture, Pixels, resize
from phenocli.numeric import Floats
from phenocli.quadrats.tiles import colour_histogram
from phenocli.tables.cells import name_key
from phenocli.tables.schema import OTHER
from phenocli.views.regions import Region, areas_in

_CANDIDATES_PER_PICK = 25
_LOOK_PX, _CROP_PX = 4, 224
log = logger_of(__name__)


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
class _OpinionReader(Reader[Opinion, Opinion]):
    """Gives a frame the model's opinion of its most doubtful region, if there is a model."""

    regions: Mapping[str, Region]
    stage: Predictor | None
    is_for_points: bool

    activity = "Looking"

    def measure(self, picture: Picture, frame: Frame) -> Opinion:
        areas = areas_in(self.regions, frame, picture.size).values()
        crops = [crop(picture, area, _CROP_PX) for area in areas]
        look = np.mean(list(map(look_of, crops)), axis=0)
        if self.is_for_points:  # small flowers show in the histogram, and not in the mean
            look = np.sqrt(np.mean(list(map(colour_histogram, crops)), axis=0))
        if not self.stage:
            return Opinion(np.full(2, 0.5), False, look)
        rows = self.stage.values(list(self.stage.measure(picture, frame).values()))
        shares = np.array([row[-len(self.stage.classes) :] for row in rows])
        is_unfamiliar = isinstance(self.stage, PhaseStage) and any(row[2] for row in rows)
        return Opinion(shares[shares.max(axis=1).argmin()], is_unfamiliar, look)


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
    """What a round of labelling is about."""

    frames: list[Frame]
    candidates: int
    is_for_points: bool
    classes: list[str]
    is_ordered: bool  # false if the classes' order is only a model's
    earlier: pl.DataFrame  # the labels or points that were given as input
    done: set[tuple[str, str]]  # the paths and regions that they cover


def choose_frames(
    annotations: Annotations,
    manifest: pl.DataFrame,
    regions: Mapping[str, Region],
    stage: Predictor | None,
    *,
    classes: Sequence[str],
    count: int,
    is_for_points: bool,
    seed: int,
    workers: int | None,
) -> Choice:
    """Pick among the kept frames of `manifest` that `annotations` do not cover yet."""
    earlier = annotations.points().drop("place") if is_for_points else annotations.labels()
    given = [*classes, *earlier["label"].drop_nulls().unique(maintain_order=True)]
    spellings: dict[str, str] = {}
    for name in (*given, *(stage.classes if stage else ()), *[OTHER] * is_for_points):
        spellings.setdefault(name_key(name), name.strip())
    spellings.pop("", None)
    # train-exposure learns most from the frames that an earlier model rejected.
    rejudged = ExposureStage.reasons if set(spellings) == set(EXPOSURE_CLASSES) else frozenset()
    frames = frames_of(manifest.filter(rejected_only_for(rejudged), ~unscreened_infrared(manifest)))
    files = {frame.path: _file_of(frame.path) for frame in frames}
    rois = earlier["roi"] if "roi" in earlier and any(regions) else [None] * len(earlier)
    covered = {
        (_file_of(path), name)
        for path, roi in set(zip(paths_of(earlier), rois, strict=True))
        for name in regions
        if not roi or name_key(roi) == name_key(name)
    }
    done = {(path, n) for path, file in files.items() for n in regions if (file, n) in covered}
    labelled = []
    candidates: dict[object, Frame] = {}
    for frame in frames:
        if all((frame.path, name) in done for name in regions):
            labelled.append(frame)
        else:
            candidates.setdefault(files[frame.path], frame)
    if not candidates:
        raise InputError(
            f"Nothing is left to label: of {len(manifest)} frames, {len(labelled)} have a label "
            "and the others are rejected."
        )
    count = math.ceil(count / len(regions))
    if stage or is_for_points:
        spread = pick_spread(list(candidates.values()), _CANDIDATES_PER_PICK * count, seed)
        judged = dict(read_frames(spread, _OpinionReader(regions, stage, is_for_points), workers))
        picks = pick_uncertain(list(judged), list(judged.values()), count)
    else:
        picks = pick_spread(list(candidates.values()), count, seed, labelled)
    if len(earlier):
        log.info("%d frames have a label already. The page saves those too.", len(labelled))
    names = list(spellings.values())
    is_ordered = any(classes) or (len(earlier) > 0 and earlier["label"].n_unique() >= len(names))
    return Choice(picks, len(candidates), is_for_points, names, is_ordered, earlier, done)


def _file_of(path: str) -> object:
    """Identify a frame's file, also through a link."""
    try:
        found = os.stat(path)
    except OSError:
        return path
    return (found.st_dev, found.st_ino) if found.st_ino else path
