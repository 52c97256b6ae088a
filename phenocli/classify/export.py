"""Writing a classifier as one ONNX file, checked against the original."""

from pathlib import Path

import numpy as np

from phenocli.classify.crops import Cropper
from phenocli.classify.int8 import classifier_checks, read_trial_crops
from phenocli.classify.network import Classifier
from phenocli.errors import InputError
from phenocli.frames.inputs import Inputs
from phenocli.frames.pictures import Pixels, resize
from phenocli.models.exporting import trace
from phenocli.models.int8.quantise import quantise
from phenocli.models.records import CLASSIFIER, reading_model
from phenocli.models.sessions import Runner
from phenocli.tables.files import write_file

_TOLERANCE = 0.001
_NOVELTY_TOLERANCE = 0.01  # relative: the score has no upper end


def export_classifier(
    folder: Path,
    target: Path,
    *,
    int8: bool = False,
    frames: Inputs | None = None,
    workers: int | None = None,
) -> str:
    """Return a sentence on how well the file agrees. `frames` replace those of training."""
    classifier = Classifier.load(folder)
    with reading_model(folder, CLASSIFIER):
        cropper = Cropper.of_model(classifier.record, None)
    pictures = read_trial_crops(folder, cropper, frames, workers) if int8 else []
    network, crops = classifier.network, _random_crops(cropper.size_px)
    record = {key: value for key, value in classifier.record.items() if key != "weights"}
    record["precision"] = "int8" if int8 else "float32"
    names = "crops", "probabilities", "novelty", "frames"
    model = trace(network, crops, record, title=network.backbone.name, names=names)
    exported, original = Runner(model).outputs(crops), network.outputs(crops)
    difference = float(np.abs(exported[0] - original[0]).max())
    drift = float((np.abs(exported[1] - original[1]) / np.maximum(original[1], 1)).max())
    if not (difference <= _TOLERANCE and drift <= _NOVELTY_TOLERANCE):
        raise InputError(
            f"{target} was not written: its outputs differ from those of {folder} by "
            f"{max(difference, drift):.4f}. Predict from the folder, or train another --arch."
        )
    summary = f"Its probabilities are within {difference:.1e} of the original's."
    if int8:
        quantised = quantise(model, pictures, classifier_checks(folder), workers)
        model, summary = quantised.model, quantised.summary
    write_file(target, model)
    return summary


def _random_crops(size_px: int) -> Pixels:
    """Return pictures from smooth to grainy, so that a float export needs no frames."""
    random = np.random.default_rng(0)
    grids = (random.integers(256, size=(n, n, 3), dtype=np.uint8) for n in (1, 3, 8, 24, 64))
    return np.stack([resize(grid, (size_px, size_px)) for grid in grids])
