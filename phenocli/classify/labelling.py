"""What a round of labelling is about: its frames, its classes and the labels given so far."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from phenocli.classify.picking import pick_spread, pick_with_model
from phenocli.classify.stage import PredictStage
from phenocli.errors import InputError
from phenocli.exposure.stage import CLASSES as EXPOSURE_CLASSES
from phenocli.exposure.stage import ExposureStage
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, load_frames
from phenocli.frames.labels import is_unscreened_infrared
from phenocli.tables.cells import name_key

log = logging.getLogger(__name__)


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
    frames = load_frames(inputs, classes=names).frames
    labels = {frame.path: frame.cells.get("label", "").strip() for frame in frames}
    spellings: dict[str, str] = {}
    for name in (*names, *sorted(set(labels.values()))):
        spellings.setdefault(name_key(name), name.strip())
    spellings.pop("", None)
    # train-exposure learns most from the frames that an earlier model rejected.
    rejudged = ExposureStage.reasons if set(spellings) == set(EXPOSURE_CLASSES) else frozenset()
    usable = [f for f in frames if rejudged.issuperset(f.reasons) and not is_unscreened_infrared(f)]
    labelled = [frame for frame in frames if labels[frame.path]]
    candidates = [frame for frame in usable if not labels[frame.path]]
    if not candidates:
        raise InputError(
            f"Nothing is left to label: of {len(frames)} frames, {len(labelled)} have a label "
            "and the others are rejected."
        )
    if stage:
        picks = pick_with_model(candidates, count, stage, seed, inputs.workers)
    else:
        picks = pick_spread(candidates, count, seed, labelled)
    if labelled:
        log.info("%d frames have a label already. The page saves those too.", len(labelled))
    earlier = {frame.path: labels[frame.path] for frame in labelled}
    return Choice(picks, list(spellings.values()), earlier, len(candidates))
