"""`LABELLED`: class folders, a `path,label` table, or frames with field notes."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError, UsageError
from phenocli.frames.cameras import is_infrared_twin
from phenocli.frames.finding import is_junk_folder
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, identify_frames, list_frames, load_frames
from phenocli.frames.manifest import Manifest
from phenocli.frames.periods import label_by_periods
from phenocli.tables.cells import name_key, readable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    frames: list[Frame]
    targets: NDArray[np.intp]  # each frame's index into `classes`
    classes: tuple[str, ...]
    otherwise: str | None = None

    @property
    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.targets, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def subset(self, indices: NDArray[np.intp]) -> Self:
        return replace(
            self, frames=[self.frames[i] for i in indices], targets=self.targets[indices]
        )

    def only(self, measured: Iterable[Frame]) -> Self:
        """Drop the frames that could not be measured. No class may be lost that way."""
        paths = {frame.path for frame in measured}
        rest = self.subset(np.flatnonzero([frame.path in paths for frame in self.frames]))
        for name, count in rest.counts.items():
            if not count:
                raise InputError(f"No frame of the class {name!r} could be measured.")
        if lost := len(self.frames) - len(rest.frames):
            log.info("%d frame(s) could not be measured, and are left out.", lost)
        return rest


def load_labelled(
    inputs: Inputs,
    periods: Path | None = None,
    otherwise: str | None = None,
    *,
    rejudged: Collection[str] = (),
) -> Labelled:
    """Return the kept frames that have a label, and those rejected for a reason in `rejudged`."""
    if otherwise is not None and not (periods and otherwise.strip()):
        raise UsageError("--otherwise names the class of frames outside --periods. Give both.")
    manifest = load_frames(inputs, need="local") if periods else _list_labelled(inputs)
    frames = [
        frame
        for frame in manifest.frames
        if all(reason in rejudged for reason in frame.reasons) and not is_unscreened_infrared(frame)
    ]
    if not frames:
        raise InputError(f"All {len(manifest.frames)} frames are rejected, so none can be used.")
    if periods:
        labels = label_by_periods(frames, periods, otherwise and otherwise.strip())
    else:
        labels = [readable(_label(frame)) for frame in frames]
    spelling = _one_spelling(labels)
    classes = tuple(sorted(set(spelling.values())))
    if len(classes) < 2:
        hint = " --otherwise names the class outside the periods." * bool(periods and not otherwise)
        found = f"only {classes[0]!r}" if classes else "no label"
        raise InputError(f"Training needs two classes or more, and the frames have {found}.{hint}")
    index = {label: classes.index(name) for label, name in spelling.items()}
    chosen = [(frame, index[label]) for frame, label in zip(frames, labels, strict=True) if label]
    for frame, _ in chosen:
        if frame.listed_at and not os.path.lexists(frame.path):
            raise InputError(f"{frame.listed_at}: {frame.path} does not exist. Fix or remove it.")
    labelled = Labelled(
        [frame for frame, _ in chosen],
        np.array([target for _, target in chosen]),
        classes,
        spelling.get((otherwise or "").strip()),
    )
    log.info(
        "Labelled frames: %s. Left out: %d rejected, %d without a label.",
        ", ".join(f"{count} {name}" for name, count in labelled.counts.items()),
        len(manifest.frames) - len(frames),
        len(frames) - len(chosen),
    )
    return labelled


def is_unscreened_infrared(frame: Frame) -> bool:
    """Tell an infrared twin, unless score-exposure has seen it and was told to keep it."""
    return is_infrared_twin(frame.path) and not frame.cells.get("exposure_score")


def _label(frame: Frame) -> str:
    return frame.cells.get("label", "").strip()


def _list_labelled(inputs: Inputs) -> Manifest:
    manifest = list_frames(inputs)
    for frame in manifest.frames:
        top, *below = frame.path[len(frame.root) :].strip(os.sep).split(os.sep)
        if below and not frame.listed_at:
            frame.cells["label"] = top
    labels = {_label(frame) for frame in manifest.frames} - {""}
    if not labels:
        raise InputError(
            f"{inputs.paths[0]} has no labels. Give a folder with a sub-folder for each class, "
            "a table with the columns path and label, or frames with --periods."
        )
    excluded = {os.path.abspath(path) for path in inputs.exclude}
    for folder in (child for path in inputs.paths if path.is_dir() for child in path.iterdir()):
        is_class = folder.is_dir() and not is_junk_folder(folder.name)
        if is_class and folder.name not in labels and os.path.abspath(folder) not in excluded:
            raise InputError(f"The class folder {folder} has no frames. Fill it or remove it.")
    identify_frames(manifest, inputs, need="optional", classes=labels)
    return manifest


def _one_spelling(labels: Sequence[str]) -> dict[str, str]:
    """Map `Flowering` and `flowering` to whichever is the commoner."""
    counts = Counter(label for label in labels if label)
    commonest: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], not label.islower())):
        commonest.setdefault(name_key(label), label)
    return {label: commonest[name_key(label)] for label in counts}
