"""Writing a classifier as one ONNX file, checked against the original."""

from pathlib import Path

import numpy as np

from phenocli.classify.network import Classifier
from phenocli.errors import InputError
from phenocli.frames.pictures import Pixels, resize
from phenocli.models.exporting import exporting

_TOLERANCE = 0.001


def export_classifier(folder: Path, target: Path) -> float:
    """Return the largest difference in probability between the file and the folder."""
    classifier = Classifier.load(folder)
    network = classifier.network
    crops = _trial_crops(network.backbone.size_px)
    record = {key: value for key, value in classifier.record.items() if key != "weights"}
    names = "crops", "probabilities", "frames"
    title = network.backbone.name
    with exporting(network, crops, record, target, title=title, names=names) as exported:
        difference = float(np.abs(exported - network.probabilities(crops)).max())
        if not difference <= _TOLERANCE:
            raise InputError(
                f"{target} was not written: its probabilities differ from those of {folder} by "
                f"{difference:.4f}. Predict from the folder, or train another --arch."
            )
    return difference


def _trial_crops(size_px: int) -> Pixels:
    """Return random pictures, from smooth to grainy. A model folder holds no frames to try."""
    random = np.random.default_rng(0)
    grids = (random.integers(256, size=(n, n, 3), dtype=np.uint8) for n in (1, 3, 8, 24, 64))
    return np.stack([resize(grid, (size_px, size_px)) for grid in grids])
