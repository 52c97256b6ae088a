"""Fit phenocli/exposure/default-model.json as `phenocli train-exposure` does.

Usage: python scripts/fit_exposure.py FRAMES_FOLDER

Prints, for each kind of fault, what the folds said about cameras that they had not seen.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from exposure_frames import write_training_set

from phenocli.exposure.stage import DEFAULT_MODEL
from phenocli.exposure.training import ExposureSettings, fit_exposure
from phenocli.frames.inputs import Inputs
from phenocli.views.regions import Region

CREDIT = "Fitted on PhenoCam Network and NEON imagery (CC BY 4.0) by scripts/fit_exposure.py."


def main(frames_folder):
    with tempfile.TemporaryDirectory() as folder:
        table = write_training_set(frames_folder, Path(folder), versions_per_camera=300)
        fit = fit_exposure(Inputs([table]), ExposureSettings(Region(), trials=12))
    model = json.loads(fit.model_json)
    model["learner"]["attributes"]["credit"] = CREDIT
    DEFAULT_MODEL.write_text(json.dumps(model, separators=(",", ":")) + "\n")

    held_out = fit.evaluation
    is_right = held_out.probabilities.argmax(axis=1) == held_out.data.targets
    kinds = np.array(
        [
            f"{'generated' if frame.path.startswith(folder) else 'real'} "
            f"{frame.cells['fault'] or 'good'}"
            for frame in held_out.data.frames
        ]
    )
    print(f"balanced accuracy {held_out.rows[0].scores['balanced_accuracy']:.3f}")
    for kind in np.unique(kinds):
        print(f"{kind}: {is_right[kinds == kind].sum()} of {(kinds == kind).sum()} right")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
