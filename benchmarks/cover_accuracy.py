"""Score cover models that learn from simulated clicks on the cwfid photos.

Usage: python benchmarks/cover_accuracy.py SHARED_FOLDER [test|validation] [RUNS]

Each run clicks 10 pixels of each class at random, in 10 of 25 photos. `validation` scores the other
15 of those, on which the settings were chosen. `test` scores the remaining 15 of the 40.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

import phenocli as pc

CLASSES = ("other", "crop", "weed")


def clicks(folder, paths, random):
    rows = []
    for path in paths:
        annotation = Image.open(folder / "annotations" / f"{Path(path).stem}.png").convert("RGB")
        red, green, _ = np.moveaxis(np.asarray(annotation) > 127, 2, 0)
        for name, mask in zip(CLASSES, (~red & ~green, green, red & ~green), strict=True):
            places = random.permutation(np.argwhere(mask))[:10]
            rows += [(path, x, y, name) for y, x in places.tolist()]
    return pl.DataFrame(rows, ["path", "x", "y", "label"], orient="row")


def main(shared, part="test", runs="6"):
    folder = Path(shared, "data/plants/cwfid").resolve()
    truth = pl.read_csv(folder / "cover.csv").with_columns(path=f"{folder}/" + pl.col("path"))
    truth = truth[np.random.default_rng(0).permutation(len(truth))]
    errors = []
    for seed in range(int(runs)):
        random = np.random.default_rng(seed)
        known = truth[random.permutation(25)]
        scored = truth[25:] if part == "test" else known[10:]
        with tempfile.TemporaryDirectory() as model:
            metrics = pc.train(clicks(folder, known["path"][:10], random), out=model)
            found = pc.predict(scored, model=model)
        misses = (
            (100 * found[f"cover_{name}"] - found[f"{name}_percent"]).abs().mean()
            for name in CLASSES[1:]
        )
        errors.append(list(misses))
        print(
            f"run {seed}, {metrics['arch'][0]}: crop {errors[-1][0]:.2f}, weed {errors[-1][1]:.2f}"
        )
    for name, values in (("mean", np.mean(errors, 0)), ("worst", np.max(errors, 0))):
        print(f"{name} error in points of cover: crop {values[0]:.2f}, weed {values[1]:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
