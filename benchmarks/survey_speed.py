"""Time `survey` beside a plain timm loop, and compare their lists.

Usage: python benchmarks/survey_speed.py SHARED_FOLDER WORK_FOLDER ARCH [COUNT] [int8]

`survey` is timed as a whole process on COUNT mosaics, and the plain loop without its start-up. The
model learns from one picture of each species, since its speed does not depend on that. For `int8`
it is that of survey_accuracy.py, which takes many minutes to train and check the first time.
"""

import csv
import json
import subprocess
import sys
from pathlib import Path

from mosaics import write_csv, write_mosaics
from speed import PHENOCLI, cost
from survey_accuracy import phenocli, prepare


def prepare_quickly(shared, work, arch, count):
    mosaics, folder = work / f"flowers17-{count}", work / f"quick-{arch}"
    write_mosaics(shared, "flowers17", mosaics, count)
    if not (exported := work / f"quick-{arch}.onnx").exists():
        with (mosaics / "train.csv").open(newline="") as stream:
            one_each = {label: (path, label) for path, label in csv.reader(stream)}
        write_csv(work / "few.csv", one_each.values())
        taxonomy = "--taxonomy", shared / "data/plants/flowers17/taxonomy.csv"
        phenocli(
            "train", work / "few.csv", *taxonomy, "--arch", arch, "--views", 2, "--out", folder
        )
        # After so few pictures every tile is unfamiliar, and empty lists would always agree.
        record = json.loads((folder / "model.json").read_text()) | {"least_cosine": -1}
        (folder / "model.json").write_text(json.dumps(record))
        phenocli("export-onnx", folder, "--out", exported)
    return mosaics, folder, exported


def main(shared, work, arch, count=12, int8=""):
    shared, work, count = Path(shared).resolve(), Path(work), int(count)
    if int8:
        mosaics, folder, exported = prepare(shared, work, "flowers17", arch, count)
        models = {"float": exported, "int8": exported.with_suffix(".int8.onnx")}
        if not models["int8"].exists():
            phenocli("export-onnx", folder, "--int8", "--out", models["int8"])
    else:
        mosaics, folder, exported = prepare_quickly(shared, work, arch, count)
        models = {"float": exported}
    scales = json.loads((folder / "model.json").read_text())["survey"]["scales"]
    tiles = count * sum(scale**2 for scale in scales)
    photos, theirs, ours = mosaics / "photos", mosaics / "plain.csv", mosaics / "ours.csv"
    script = sys.executable, Path(__file__).with_name("survey_baseline.py")
    plain_s = float(subprocess.check_output([*script, photos, folder, theirs]))
    print("| network | tiles a CPU second | plain loop | ratio | F1 between the lists | peak MB |")
    for precision, model in models.items():
        flags = "--model", model, "--no-cache", "--workers", 1, "--quiet", "--out", ours
        run = cost(*PHENOCLI, "survey", photos, *flags, repeats=1)
        agreement = phenocli("evaluate", ours, theirs).decode().splitlines()[2].split(",")[1]
        print(
            f"| {arch}, {precision} | {tiles / run.cpu_s:.1f} | {tiles / plain_s:.1f} "
            f"| {plain_s / run.cpu_s:.1f} | {float(agreement):.3f} | {run.peak_mb:.0f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
