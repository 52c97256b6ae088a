"""Check the GPU path, then time ResNet50's five folds on a season of frames beside the baseline.

Usage: python benchmarks/gpu.py [--baseline train.py] [--frames 19720] [--device cpu]

It needs nothing but this repository. The season is drawn from the sample frames, so its scores
mean nothing, and it may stop sooner than a real one: the time for all epochs is shown too.
"""

import argparse
import json
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import torch
from accuracy import phenocli, read, write
from train_speed import epoch_seconds

from phenocli.classify.fitting import Recipe
from phenocli.models.networks import SHORT_NAMES

SAMPLES = sorted((Path(__file__).parent.parent / "sample_images/dump").glob("*_120000.jpg"))
IN_LEAF, IN_BLOOM = ("0425", "1020"), ("0614", "0703")


def make_season(folder, count, first, last):
    """Write 224 px crops over 240 days, which spares the baseline the decoding of whole frames."""
    folder.mkdir()
    random, rows = np.random.default_rng(0), [("path", "label")]
    sources = [cv2.resize(cv2.imread(str(path)), (240, 240)) for path in SAMPLES]
    for number in range(count):
        index, (top, left) = number * len(sources) // count, random.integers(16, size=2)
        crop = sources[index][top : top + 224, left : left + 224]
        taken = datetime(2022, 3, 1) + timedelta(days=240 * number / count)
        path = folder / f"lime_{taken:%Y%m%d_%H%M%S}.jpg"
        cv2.imwrite(str(path), cv2.convertScaleAbs(crop, alpha=random.uniform(0.7, 1.2)))
        rows.append((path, "inside" if first <= SAMPLES[index].name[9:13] <= last else "outside"))
    return write(folder / "labels.csv", rows)


def finetune(table, out, arch, device, *options):
    chosen = "--arch", arch, "--mode", "finetune", "--device", device, "--one-split"
    phenocli("train", table, *chosen, *options, "--out", out)
    return [row for row in read(out / "metrics.csv") if row["fold"].isdigit()]


def check(scratch, arch, device):
    """Fine-tune briefly, and compare the answers of torch and ONNX Runtime with the CPU's."""
    table = make_season(scratch / "few", 120, *IN_LEAF)
    model, exported = scratch / "model", scratch / "model.onnx"
    finetune(table, model, arch, device, "--folds", 2, "--epochs", 4)
    phenocli("export-onnx", model, "--out", exported)
    reference, *others = (
        phenocli("predict", table, "--model", path, "--device", where)
        for path, where in ((model, "cpu"), (model, device), (exported, device))
    )
    right = np.mean([row["predicted"] == row["label"] for row in reference])
    gap = max(
        abs(float(row["p_inside"]) - float(expected["p_inside"]))
        for rows in others
        for row, expected in zip(rows, reference, strict=True)
    )
    print(f"Check: {right:.2f} of the training frames right, probabilities within {gap:.1e}.")
    if right < 0.85 or gap > 0.01:
        sys.exit("The check failed.")


def benchmark(scratch, arch, device, frames, baseline):
    table, start = make_season(scratch / "season", frames, *IN_BLOOM), time.perf_counter()
    folds = finetune(table, scratch / "study", arch, device)
    wall_s = time.perf_counter() - start
    seconds, epochs = (sum(float(fold[name]) for fold in folds) for name in ("train_s", "epochs"))
    final = json.loads((scratch / "study/model.json").read_text())["training"]["epochs"]
    print(f"{len(folds)} folds: {seconds:.0f} s in {epochs:.0f} epochs.")
    print(f"Without early stopping: {seconds / epochs * len(folds) * Recipe.epochs:.0f} s.")
    print(f"The whole command, with a final fit of {final} epochs: {wall_s:.0f} s.")
    if baseline:
        rows = read(scratch / "study/training-frames.csv")
        fold = [(row["path"], row["label"]) for row in rows if row["fold"] != "1"]
        train = write(scratch / "fold.csv", [("path", "label"), *fold])
        plain_s, _ = epoch_seconds(baseline, train, train, SHORT_NAMES[arch], epoch=2)
        ours_s = seconds / epochs
        print(f"An epoch: {ours_s:.2f} s, baseline {plain_s:.2f} s, ratio {plain_s / ours_s:.1f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--arch", default="resnet50", choices=SHORT_NAMES)
    parser.add_argument("--device", default="cuda", choices=("cuda", "cpu"))
    parser.add_argument("--frames", default=19_720, type=int, help="0 runs only the check")
    parser.add_argument("--baseline", type=Path, help="the plain training script to compare with")
    given = parser.parse_args()
    if given.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU.")
    print(torch.cuda.get_device_name() if given.device == "cuda" else "CPU", torch.__version__)
    with tempfile.TemporaryDirectory() as temporary:
        check(Path(temporary), given.arch, given.device)
        if given.frames:
            benchmark(Path(temporary), given.arch, given.device, given.frames, given.baseline)
