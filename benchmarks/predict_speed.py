"""Time `predict` from ONNX beside the plain ResNet50 script, on one core and the same frames.

Usage: python benchmarks/predict_speed.py SHARED_FOLDER
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import FRAMES, PHENOCLI, cost, make_dump

MODELS = {
    "ResNet50": (("--arch", "resnet50", "--mode", "probe"), ()),
    "ResNet50, `--int8`": (("--arch", "resnet50", "--mode", "probe"), ("--int8",)),
    "default": (("--device", "cpu"), ()),
}


def main(shared, scratch):
    real = shared / "data/frames"
    sources = [
        shutil.copy(path, scratch)
        for name in ("dukehw", "neon_cper")
        for path in sorted((real / name / "images").glob("*.jpg"))
    ]
    dump, single = (make_dump(scratch / str(count), sources, count) for count in (FRAMES, 1))
    files = {name: scratch / f"{number}.onnx" for number, name in enumerate(MODELS)}
    for name, (training, exporting) in MODELS.items():
        for arguments in (
            ("train", real / "canadaojp/labels.csv", *training, "--out", scratch / "model"),
            ("export-onnx", scratch / "model", *exporting, "--out", files[name]),
        ):
            subprocess.run([*PHENOCLI, *arguments, "--quiet"], check=True)

    def predict(frames, name, workers=1):
        options = "--device", "cpu", "--workers", workers, "--quiet"
        return cost(*PHENOCLI, "predict", frames, "--model", files[name], *options)

    def further_ms(whole, start):
        return 1000 * (whole.cpu_s - start.cpu_s) / (FRAMES - 1)

    os.environ["OMP_NUM_THREADS"] = "1"  # torch's idle threads would count against the baseline
    script = sys.executable, shared / "baselines/predict.py"
    plain, plain_start = (cost(*script, frames, "resnet50.a1_in1k") for frames in (dump, single))
    plain_ms = further_ms(plain, plain_start)
    print(
        f"| model | one frame, s | CPU ms a further frame | ratio | ratio on {FRAMES} frames, "
        "with start-up | gain from a second worker | peak MB |\n|---|---|---|---|---|---|---|\n"
        f"| baseline | {plain_start.wall_s:.2f} | {plain_ms:.1f} | | | | {plain.peak_mb:.0f} |"
    )
    for name in MODELS:
        whole, start, two = predict(dump, name), predict(single, name), predict(dump, name, 2)
        ours_ms = further_ms(whole, start)
        gain = (whole.wall_s - start.wall_s) / (two.wall_s - start.wall_s)
        print(
            f"| {name} | {start.wall_s:.2f} | {ours_ms:.1f} | {plain_ms / ours_ms:.1f} "
            f"| {plain.cpu_s / whole.cpu_s:.1f} | {gain:.2f} | {whole.peak_mb:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
