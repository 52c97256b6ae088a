"""Measure the classifier: its defaults, fine-tuning, its options, and `unfamiliar`.

Usage: python benchmarks/classifier_accuracy.py SHARED_FOLDER [defaults|finetune|options|unfamiliar]
"""

import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from accuracy import phenocli, read, write
from sklearn.metrics import f1_score

MOBILENET = "--arch", "mobilenet_v3_large"
TEST_PICTURES = 10  # of each species. No setting was chosen on them.


def labelled(folder):
    return sorted((folder / row["path"], row["label"]) for row in read(folder / "labels.csv"))


def seedlings(data):
    rows, random, test = labelled(data / "plants/seedlings"), np.random.default_rng(0), []
    for species in sorted({label for _, label in rows}):
        places = [place for place, (_, label) in enumerate(rows) if label == species]
        test += [rows[place] for place in random.permutation(places)[:TEST_PICTURES]]
    return [row for row in rows if row not in test], test


def snow(data):
    rows = labelled(data / "frames/canadaojp")
    test = [row for row in rows if row[0].name[10:14] in ("2019", "2020", "2021")]
    return [row for row in rows if row not in test], test


def train(scratch, rows, *options):
    table = write(scratch / "train.csv", [("path", "label"), *rows])
    phenocli("train", table, "--workers", 1, "--out", scratch / "model", *options)
    phenocli("export-onnx", scratch / "model", "--out", scratch / "model.onnx")
    return json.loads((scratch / "model/model.json").read_text())


def predict(scratch, rows):
    table = write(scratch / "test.csv", [("path", "label"), *rows])
    return phenocli("predict", table, "--model", scratch / "model.onnx", "--workers", 1)


def macro_f1(rows):
    return f1_score([r["label"] for r in rows], [r["predicted"] for r in rows], average="macro")


def altered(scratch, rows, change):
    scratch.mkdir(exist_ok=True)
    for path, label in rows:
        picture = change(cv2.imread(str(path))).clip(0, 255).astype(np.uint8)
        cv2.imwrite(str(scratch / path.name), picture)
        yield scratch / path.name, label


def score(scratch, title, rows, test, *options):
    record = train(scratch, rows, *options)
    answers = predict(scratch, test)
    right = np.mean([row["predicted"] == row["label"] for row in answers])
    print(
        f"| {title} | {record['training']['arch']} | {record['held_out']['scores']['f1']:.3f} "
        f"| {macro_f1(answers):.3f} | {right:.3f} "
        f"| {np.mean([float(row['confidence']) for row in answers]):.3f} "
        f"| {sum(row['unfamiliar'] == 'true' for row in answers)} of {len(answers)} |",
        flush=True,
    )


def defaults(data, scratch):
    print("| | network | F1, folds | F1, test | right | mean confidence | unfamiliar |")
    score(scratch, "seedlings, defaults", *seedlings(data))
    score(scratch, "seedlings, probe", *seedlings(data), *MOBILENET, "--mode", "probe")
    score(scratch, "canadaojp, defaults", *snow(data))


def finetune(data, scratch):
    score(scratch, "seedlings, fine-tuned", *seedlings(data), "--mode", "finetune", "--folds", 2)


def options(data, scratch):
    """Score on the folds, and on frames left out whose white balance is then shifted."""
    print("| set | options | F1, folds | F1, left out | warm cast | cool cast |")
    rows = seedlings(data)[0]
    sets = {"seedlings": ([r for r in rows if r not in rows[::4]], rows[::4]), "snow": snow(data)}
    for name, (seen, left_out) in sets.items():
        for option in ((), ("--size", 128), ("--size", 320), ("--colour-constancy",)):
            record = train(scratch, seen, *MOBILENET, "--mode", "probe", *option)
            scores = [record["held_out"]["scores"]["f1"], macro_f1(predict(scratch, left_out))]
            for gains in ((0.7, 0.9, 1.0), (1.0, 0.9, 0.7)):  # blue, green, red
                cast = altered(scratch, left_out, np.array(gains).__mul__)
                scores.append(macro_f1(predict(scratch, cast)))
            cells = name, " ".join(map(str, option)), *(f"{each:.3f}" for each in scores)
            print(f"| {' | '.join(cells)} |", flush=True)


def turned(picture, degrees=0, shift=0.0):
    height, width = picture.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    matrix[0, 2] += shift * width
    return cv2.warpAffine(picture, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def unfamiliar(data, scratch):
    """The limits were chosen with canadaojp in view, and without the town webcams."""
    faults = {
        "as they are": lambda picture: picture,
        "nudged by 2 %": lambda picture: turned(picture, 1, 0.02),
        "panned by a third": lambda picture: turned(picture, shift=1 / 3),
        "tilted by 30°": lambda picture: turned(picture, 30),
        "upside down": lambda picture: turned(picture, 180),
        "lens covered": lambda picture: cv2.GaussianBlur(picture, (0, 0), 60) * (0.4, 0.6, 0.8),
    }
    sets, towns = {"canadaojp": snow(data)}, labelled(data / "frames/amos_daynight")
    for camera in ("cam09", "cam11", "cam14", "cam16"):
        rows = [row for row in towns if row[0].parent.name == camera]
        test = [
            row for label in ("day", "night") for row in [r for r in rows if r[1] == label][-3:]
        ]
        sets[camera] = [row for row in rows if row not in test], test
    elsewhere = [(path, "") for path in sorted((data / "frames/neon_sites").rglob("*.jpg"))[::3]]
    print(f"| unfamiliar | {' | '.join(faults)} | other sites |")
    for name, (seen, test) in sets.items():
        train(scratch, seen)
        groups = [list(altered(scratch / kind, test, fault)) for kind, fault in faults.items()]
        answers = predict(scratch, [row for rows in (*groups, elsewhere) for row in rows])
        flagged = {Path(row["path"]) for row in answers if row["unfamiliar"] == "true"}
        counts = (
            f"{sum(path in flagged for path, _ in rows)} of {len(rows)}"
            for rows in (*groups, elsewhere)
        )
        print(f"| {name} | {' | '.join(counts)} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (defaults, finetune, options, unfamiliar)}
    for part in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(sys.argv[1], "data").resolve(), Path(folder))
