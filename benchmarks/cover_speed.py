"""Time a colour-led cover model: training, and `predict` beside `greenness`, on one core.

Usage: python benchmarks/cover_speed.py SHARED_FOLDER
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from speed import PHENOCLI, cost, make_dump

FRAMES = 400


def write_points(frames, target):
    """Call the palest pixels of the canopy a class, and as many others `other`."""
    random, rows = np.random.default_rng(0), [("path", "x", "y", "label")]
    for path in frames:
        grey = np.asarray(Image.open(path).convert("L"))[400:]
        is_pale = grey >= np.quantile(grey, 0.99)
        for label, mask in (("pale", is_pale), ("other", ~is_pale)):
            rows += [(path, x, y + 400, label) for y, x in random.choice(np.argwhere(mask), 15)]
    with target.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)


def main(shared, scratch):
    real = sorted((shared / "data/frames/dukehw/images").glob("*.jpg"))
    sources = [shutil.copy(path, scratch) for path in real]
    write_points(sources[:10], scratch / "points.csv")
    quiet, model = ("--workers", 1, "--quiet"), scratch / "model.onnx"
    train = cost(
        *PHENOCLI, "train", scratch / "points.csv", "--out", scratch / "m", *quiet, repeats=1
    )
    cost(*PHENOCLI, "export-onnx", scratch / "m", "--out", model, "--quiet", repeats=1)
    dump = make_dump(scratch / "dump", sources, FRAMES)
    greenness = cost(*PHENOCLI, "greenness", dump, *quiet, repeats=1)
    predict = cost(*PHENOCLI, "predict", dump, "--model", model, *quiet, repeats=1)
    print(
        f"Training on 300 points in 10 frames: {train.cpu_s:.1f} CPU s (target 30).\n"
        f"{FRAMES} whole frames: predict {predict.cpu_s:.1f} CPU s, greenness "
        f"{greenness.cpu_s:.1f}, ratio {predict.cpu_s / greenness.cpu_s:.2f} (target 3)."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
