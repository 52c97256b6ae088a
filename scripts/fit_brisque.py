"""Fit phenocli/exposure/brisque.json to the scores of the `brisque` package (extra `refit`).

Usage: python scripts/fit_brisque.py FRAMES_FOLDER

The regressor learns from the open sets and their degraded versions. Its agreement with the package
is then printed for real frames of other cameras, and for degraded versions of those.
"""

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from brisque import BRISQUE
from degradations import FAULTS, harmless, write_jpeg
from exposure_frames import OPEN_SETS, labelled_frames, open_frames, read_scene
from sklearn.neural_network import MLPRegressor

from phenocli.exposure import brisque
from phenocli.exposure.masks import Mask

TARGET = Path(brisque.__file__).with_name("brisque.json")


class Reference(BRISQUE):
    def scale_features(self, features):
        # Some of the package's features are arrays of one value, which NumPy 2.4 refuses there.
        return super().scale_features(np.hstack(features))


def moments_and_score(path):
    rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    with np.errstate(all="ignore"):
        return brisque.contrast_moments(grey, Mask(grey.shape)), Reference().score(rgb)


def measure(paths):
    with ProcessPoolExecutor() as pool:
        moments, scores = map(np.array, zip(*pool.map(moments_and_score, paths), strict=True))
    return moments[np.isfinite(scores)], scores[np.isfinite(scores)]


def fit(moments, scores):
    inputs = brisque.regressor_inputs(moments)
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
    net = MLPRegressor(
        hidden_layer_sizes=[32],
        activation="tanh",
        solver="lbfgs",
        alpha=0.3,
        max_iter=3000,
        random_state=0,
    ).fit((inputs - mean) / spread, scores / 30)
    hidden_weights = net.coefs_[0] / spread[:, None]
    return {
        "low": inputs.min(axis=0),
        "high": inputs.max(axis=0),
        "hidden_weights": hidden_weights,
        "hidden_bias": net.intercepts_[0] - mean @ hidden_weights,
        "weights": 30 * net.coefs_[1][:, 0],
        "bias": 30 * net.intercepts_[1][0],
    }


def report(name, paths):
    moments, scores = measure(paths)
    ours = brisque.brisque_scores(moments)
    error = np.abs(ours - scores)
    print(
        f"{name}: {len(scores)} frames, r = {np.corrcoef(ours, scores)[0, 1]:.3f}, "
        f"mean error {error.mean():.1f}, median {np.median(error):.1f}"
    )


def write_version(path, frame, random, fault=None):
    """Save a frame at about 640 px in another light, and with a fault if one is named."""
    picture = harmless(read_scene(frame).astype(np.float32), random).clip(0, 255)
    picture = FAULTS[fault](picture, random, random.random()) if fault else picture
    write_jpeg(path, picture, random.choice([65, 75, 82, 90, 96]))
    return path


def main(frames_folder):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        real, random = [row[0] for row in open_frames(frames_folder)], np.random.default_rng(1)
        versions = [
            write_version(folder / f"{n}.jpg", frame, random, n % 2 and random.choice(list(FAULTS)))
            for n, frame in enumerate(random.choice(real, 1600))
        ]
        network = fit(*measure(real + versions))
        record = {
            "credit": "Fitted to scores of the brisque package (Apache-2.0) on PhenoCam Network "
            "and NEON imagery (CC BY 4.0) by scripts/fit_brisque.py.",
            "network": {key: np.round(values, 6).tolist() for key, values in network.items()},
        }
        TARGET.write_text(json.dumps(record) + "\n")

        unseen = [row for row in labelled_frames(frames_folder) if not row[1].startswith(OPEN_SETS)]
        report("other cameras", [row[0] for row in unseen])
        random, degraded = np.random.default_rng(0), []
        for number, row in enumerate(row for row in unseen if row[2] == "good"):
            fault = ("blur", "fog", "noise", "dark")[number % 4]
            degraded.append(write_version(folder / f"unseen{number}.jpg", row[0], random, fault))
        report("other cameras, degraded", degraded)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
