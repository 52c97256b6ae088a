"""Time `survey` beside a plain timm loop, as whole processes, and compare their lists.

Usage: python benchmarks/survey_speed.py SHARED_FOLDER WORK_FOLDER ARCH [COUNT] [int8]

WORK_FOLDER is that of survey_accuracy.py, whose flowers17 model is used.
"""

import json
import sys
from pathlib import Path

from speed import PHENOCLI, cost
from survey_accuracy import phenocli, prepare


def main(shared, work, arch, count="72", int8=""):
    mosaics, folder, exported = prepare(Path(shared), Path(work), "flowers17", arch, int(count))
    models = {"float": exported}
    if int8:
        models["int8"] = exported.with_suffix(".int8.onnx")
        if not models["int8"].exists():
            phenocli("export-onnx", folder, "--int8", "--out", models["int8"])
    scales = json.loads((folder / "model.json").read_text())["survey"]["scales"]
    tiles = int(count) * sum(scale**2 for scale in scales)
    photos, theirs, ours = mosaics / "photos", mosaics / "plain.csv", mosaics / "ours.csv"
    script = Path(__file__).with_name("survey_baseline.py")
    plain = cost(sys.executable, script, photos, folder, theirs, repeats=1)
    print("| network | tiles a CPU second | plain loop | ratio | F1 between the lists | peak MB |")
    for precision, model in models.items():
        flags = "--model", model, "--no-cache", "--workers", 1, "--quiet", "--out", ours
        run = cost(*PHENOCLI, "survey", photos, *flags, repeats=1)
        agreement = phenocli("evaluate", ours, theirs).decode().splitlines()[2].split(",")[1]
        print(
            f"| {arch}, {precision} | {tiles / run.cpu_s:.1f} | {tiles / plain.cpu_s:.1f} "
            f"| {plain.cpu_s / run.cpu_s:.1f} | {float(agreement):.3f} | {run.peak_mb:.0f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
