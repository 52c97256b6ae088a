"""Writing a classifier as one ONNX file, and the checks that its 8-bit version must pass."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phenocli.classify.annotations import Annotations
from phenocli.classify.crops import CropReader, regions_of
from phenocli.classify.network import load_classifier
from phenocli.errors import InputError, setting
from phenocli.frames.driver import read_frames
from phenocli.frames.inputs import Inputs, load_frames
from phenocli.frames.manifest import frames_of, unscreened_infrared
from phenocli.frames.pictures import Pixels, resize
from phenocli.models.exporting import Gate, export_image_model
from phenocli.models.int8.quantise import CHANGED_ANSWERS, MOVED_PROBABILITIES, Check
from phenocli.models.records import CLASSIFIER, FRAMES_FILE, reading_model
from phenocli.models.sessions import Outputs
from phenocli.tables.reader import read_table

_MOST_FRAMES = 1200
_CLOSE_CALL_LOGITS = 1.0
_MOST_HELD_OUT = 0.75
_CHANGED_FLAGS = Check(
    "of the unfamiliar flags change",
    0.02,
    lambda before, after: float(np.mean((before[1] > 1) != (after[1] > 1))),
)
# Training frames are hardly ever flagged, so their flags alone would prove little.
_MOVED_NOVELTY = Check(
    "of the novelty score moves",
    0.05,
    lambda before, after: float(np.abs(before[1] - after[1]).mean()),
)


def export_classifier(
    folder: Path,
    target: Path,
    *,
    int8: bool = False,
    frames: Inputs | None = None,
    workers: int | None = None,
) -> str:
    """Return a sentence on how well the file agrees. `frames` replace those of training."""
    network, record = load_classifier(folder)
    with reading_model(folder, CLASSIFIER):
        reader = CropReader(regions_of(record), network.backbone.size_px)
    gate = None
    if int8:
        gate = Gate(_gate_crops(folder, reader, frames, workers), _checks(folder), workers)
    del record["weights"]
    names = "crops", "probabilities", "novelty", "frames"
    trial = _random_crops(reader.size_px)
    return export_image_model(network, record, trial, target, names=names, gate=gate)


def _random_crops(size_px: int) -> Pixels:
    """Return pictures from smooth to grainy, so that a float export needs no frames."""
    random = np.random.default_rng(0)
    grids = (random.integers(256, size=(n, n, 3), dtype=np.uint8) for n in (1, 3, 8, 24, 64))
    return np.stack([resize(grid, (size_px, size_px)) for grid in grids])


def _gate_crops(
    folder: Path, reader: CropReader, inputs: Inputs | None, workers: int | None
) -> list[Pixels]:
    """Return a batch of one crop for each of the given frames, or else of the training frames."""
    advice = f"Name frames of this camera with {setting('frames')}."
    if not (inputs or (folder / FRAMES_FILE).is_file()):
        raise InputError(
            f"{setting('int8')} needs frames, and {folder} has no {FRAMES_FILE}. {advice}"
        )
    manifest = load_frames(
        inputs or Annotations(Inputs([folder / FRAMES_FILE], workers=workers)).unlabelled()
    )
    frames = frames_of(manifest.filter("keep", ~unscreened_infrared(manifest)))
    if len(frames) > (most := max(_MOST_FRAMES // len(reader.regions), 1)):
        frames = [frames[i] for i in np.linspace(0, len(frames) - 1, most).astype(int)]
    missing = [frame.path for frame in frames if not os.path.exists(frame.path)]
    if not inputs and len(missing) > len(frames) / 2:
        raise InputError(
            f"{setting('int8')} needs the training frames, which have moved: {missing[0]} is gone. "
            f"{advice}"
        )
    read = read_frames(frames, reader, workers)
    return [crop[None] for _, (crops, _) in read for crop in crops.values()]


def _checks(folder: Path) -> list[Check]:
    checks = [CHANGED_ANSWERS, MOVED_PROBABILITIES, _CHANGED_FLAGS, _MOVED_NOVELTY]
    margins = _held_out_margins(folder / FRAMES_FILE)
    if not len(margins):
        return checks

    def overturned(before: Outputs, after: Outputs) -> float:
        """A model is too sure of its own frames. Set their error against the folds' margins."""
        rivals = before[0][0].argsort()[-2:]
        error = np.ptp(_logarithm(before[0][0, rivals]) - _logarithm(after[0][0, rivals]))
        # Close calls are few, so their density is taken over a wider window.
        window = max(error, _CLOSE_CALL_LOGITS)
        return float(np.mean(margins < window) * error / window / 2)  # half the errors confirm

    what = "of the answers in a new season would change"
    return [*checks, replace(CHANGED_ANSWERS, what=what, measure=overturned)]


def _held_out_margins(listing: Path) -> NDArray[np.float64]:
    """Return by how much, in logits, each held-out answer beat the next class."""
    if not listing.is_file():
        return np.empty(0)
    table = read_table(listing, ["path"])
    first, second = (table.numbers(name).to_numpy() for name in ("confidence", "runner_up"))
    margins = _logarithm(first) - _logarithm(second)
    # A fold that held out nearly all of a class hardly knew it, unlike the saved model.
    folds = pl.DataFrame({name: table.text(name) for name in ("label", "fold")})
    was_learnt = pl.len().over("label", "fold") <= _MOST_HELD_OUT * pl.len().over("label")
    return np.extract(~np.isnan(margins) & folds.select(was_learnt).to_series().to_numpy(), margins)


def _logarithm(probabilities: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.asarray(np.log(probabilities + 1e-30), float)
