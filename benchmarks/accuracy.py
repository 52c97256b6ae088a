"""Score the shipped exposure model and the default classifier on frames that they never saw.

Usage: python benchmarks/accuracy.py SHARED_FOLDER
"""

import csv
import io
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

# The exposure model was fitted on neither group, but its recipe was chosen by looking at the first.
VALIDATION_CAMERAS = tuple(f"amos_daynight/images/cam0{n}" for n in (1, 3, 5, 7, 9))
UNSEEN_SETS = ("amos_daynight", "cath08")
# Plainer than the faults that the model was fitted on, and written apart from those.
FAULTS = {
    "heavy blur": lambda frame: cv2.GaussianBlur(frame, (0, 0), frame.shape[1] / 160),
    "heavy fog": lambda frame: 0.25 * frame + 0.75 * 205,
    "underexposed": lambda frame: 0.12 * frame,
    "overexposed": lambda frame: 4.0 * frame + 40,
    "noise": lambda frame: frame + np.random.default_rng(0).normal(0, 40, frame.shape),
}


def phenocli(*arguments):
    command = [sys.executable, "-m", "phenocli", *map(str, arguments), "--quiet"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return list(csv.DictReader(io.StringIO(output)))


def read(table):
    with table.open(newline="") as stream:
        return list(csv.DictReader(stream))


def write(table, rows):
    with table.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return table


def exposure(frames, scratch):
    rows = [("path", "group", "kind")]
    for number, row in enumerate(read(frames / "exposure_labels.csv")):
        if row["path"].startswith(UNSEEN_SETS):
            path = frames.resolve() / row["path"]
            group = "validation" if row["path"].startswith(VALIDATION_CAMERAS) else "test"
            rows.append((path, group, f"real {row['reason'] or 'good'}"))
            for kind, fault in FAULTS.items() if row["label"] == "good" else ():
                faulty = scratch / f"{kind} {number}.jpg"
                cv2.imwrite(str(faulty), fault(cv2.imread(str(path))).clip(0, 255).astype(np.uint8))
                rows.append((faulty, group, kind))
    right = defaultdict(list)
    for row in phenocli("score-exposure", write(scratch / "exposure.csv", rows), "--keep-infrared"):
        is_right = (row["keep"] == "true") == (row["kind"] == "real good")
        right[row["kind"], row["group"]].append(is_right)
        if row["kind"].startswith("real") and row["kind"] != "real good":
            right["real bad, all kinds", row["group"]].append(is_right)
    groups = "validation", "test"
    print("| frames judged rightly | validation cameras | test cameras |\n|---|---|---|")
    for kind in sorted({kind for kind, _ in right}, key=lambda kind: ("real" not in kind, kind)):
        counts = [f"{sum(right[kind, group])} of {len(right[kind, group])}" for group in groups]
        print(f"| {kind} | {' | '.join(counts)} |")
    balanced = [
        (np.mean(right["real good", group]) + np.mean(right["real bad, all kinds", group])) / 2
        for group in groups
    ]
    print(f"| balanced accuracy, real frames | {balanced[0]:.3f} | {balanced[1]:.3f} |\n")


def classifier(frames, scratch):
    """Leave out each year in turn, train with defaults, and predict from the ONNX file."""
    site = frames.resolve() / "canadaojp"
    rows = [(site / row["path"], row["label"]) for row in read(site / "labels.csv")]
    year = {path: path.name.split("_")[1] for path, _ in rows}
    right = []
    print("| year left out | right |\n|---|---|")
    for left_out in sorted(set(year.values())):
        train, test = (
            write(
                scratch / f"{is_test}.csv",
                [("path", "label"), *(r for r in rows if (year[r[0]] == left_out) == is_test)],
            )
            for is_test in (False, True)
        )
        phenocli("train", train, "--out", scratch / "model")
        phenocli("export-onnx", scratch / "model", "--out", scratch / "model.onnx")
        predicted = phenocli("predict", test, "--model", scratch / "model.onnx")
        hits = [row["predicted"] == row["label"] for row in predicted]
        print(f"| {left_out} | {sum(hits)} of {len(hits)} |", flush=True)
        right += hits
    print(f"| all | {sum(right)} of {len(right)}: {np.mean(right):.3f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for benchmark in (exposure, classifier):
            benchmark(Path(sys.argv[1], "data/frames"), Path(folder))
