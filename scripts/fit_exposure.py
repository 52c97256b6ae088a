"""Fit phenocli/exposure/faults.json: a logistic regression for each kind of fault.

Usage: python scripts/fit_exposure.py FRAMES_FOLDER

Each regression sees only the few features that bear on its fault, so a sharp frame cannot make up
for a cast, and little of the generated faults' own look is learnt.
"""

import json
import sys
from pathlib import Path

import numpy as np
from exposure_frames import training_set
from sklearn.linear_model import LogisticRegression

from phenocli.exposure.scene import scene_features
from phenocli.exposure.stage import SHIPPED_MODEL

CREDIT = "Fitted on PhenoCam Network and NEON imagery (CC BY 4.0) by scripts/{}."
REAL_WEIGHT = 10  # of a real frame, against a generated one
# Of all frames with a fault, against all good ones: 0.5, since losing a good frame costs more.
# These were lowered until the validation cameras of benchmarks/exposure_accuracy.py kept theirs.
FAULT_WEIGHTS = {"glare": 0.07, "fog": 0.3, "colour_noise": 0.04, "smoke": 0.2}
# By regression: the faults that it learns, and its features.
REGRESSIONS = {
    "dark": ("dark night", "luma_50 luma_75 luma_95"),
    "burnt_out": ("overexposed blown_out", "ground_burnt burnt luma_3 ground_luma_10"),
    "glare": (
        "glare backlight",
        "halo_across halo_down burnt luma_3 luma_95 ground_luma_10 local_veil_5 local_veil_50 "
        "saturation_90",
    ),
    "fog": (
        "fog",
        "edges_90 edges_96 top_edges_85 bottom_edges_85 veil_5 local_veil_5 halo_down luma_95 "
        "focus_50",
    ),
    "lens": (
        "blur drops mist",
        "focus_20 focus_50 focus_80 coarse_focus_50 texture_93 edges_90 edges_96 "
        "bottom_edges_50 bottom_edges_85",
    ),
    "noise": ("noise", "grain_10 grain_50"),
    "colour_noise": ("colour_noise", "colour_grain_10"),
    "smoke": (
        "smoke",
        "orange_2 orange_15 orange_50 orange_98 green_2 warm_2 burnt edges_90",
    ),
    "magenta": (
        "magenta infrared_leak",
        "green_2 green_50 green_85 green_98 magenta_50 highlight_magenta shadow_magenta warm_50",
    ),
}


def fit_regression(features, names, targets, weights, freedom=0.1):
    """Return a regression on the features `names`, as `Regressions` reads it."""
    inputs = np.column_stack([features[name] for name in names]).astype(float)
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
    fitted = LogisticRegression(C=freedom).fit((inputs - mean) / spread, targets, weights)
    slopes = fitted.coef_[0] / spread
    return {
        "intercept": round(float(fitted.intercept_[0] - mean @ slopes), 4),
        "weights": dict(zip(names, slopes.round(4).tolist(), strict=True)),
    }


def save_regressions(regressions, target, script):
    record = {"credit": CREDIT.format(script), "regressions": regressions}
    target.write_text(json.dumps(record, indent=1) + "\n")


def fit_faults(examples):
    """Fit to (scene, fault, whether the frame is real)."""
    regressions = {}
    for name, (faults, names) in REGRESSIONS.items():
        own = [example for example in examples if example[1] in ("", *faults.split())]
        is_good = np.array([not fault for _, fault, _ in own])
        weights = np.array([REAL_WEIGHT if is_real else 1.0 for *_, is_real in own])
        weights[~is_good] *= (
            FAULT_WEIGHTS.get(name, 0.5) * weights[is_good].sum() / weights[~is_good].sum()
        )
        features = scene_features([scene for scene, *_ in own])
        regressions[name] = fit_regression(features, names.split(), is_good, weights)
    return regressions


if __name__ == "__main__":
    frames = training_set(Path(sys.argv[1]), versions_per_camera=300)
    examples = [(scene, fault, is_real) for scene, _, fault, is_real in frames]
    save_regressions(fit_faults(examples), SHIPPED_MODEL, "fit_exposure.py")
