"""Time `predict` from ONNX beside the plain ResNet50 script, on one core and the same frames.

Usage: python benchmarks/predict_speed.py SHARED_FOLDER
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import PHENOCLI, cost, make_dump

FRAMES = 97  # one frame is timed too, and taken off with the start-up
RESNET = "--arch", "resnet50", "--mode", "probe"


def main(shared, scratch):
    real = shared / "data/frames"
    sources = [
        shutil.copy(path, scratch)
        for name in ("dukehw", "neon_cper")
        for path in sorted((real / name / "images").glob("*.jpg"))
    ]
    dump, single = (make_dump(scratch / str(count), sources, count) for count in (FRAMES, 1))
    snow = real / "canadaojp/labels.csv"
    for arguments in (
        ("train", snow, *RESNET, "--device", "cpu", "--out", scratch / "resnet"),
        ("train", snow, "--device", "cpu", "--out", scratch / "default"),
        ("export-onnx", scratch / "resnet", "--out", scratch / "ResNet50.onnx"),
        ("export-onnx", scratch / "resnet", "--int8", "--out", scratch / "ResNet50, int8.onnx"),
        ("export-onnx", scratch / "default", "--out", scratch / "default.onnx"),
    ):
        subprocess.run([*PHENOCLI, *arguments, "--quiet"], check=True)

    def further_ms(command, *options):
        whole, start = (cost(*command, frames, *options, repeats=1) for frames in (dump, single))
        return 1000 * (whole.cpu_s - start.cpu_s) / (FRAMES - 1), whole.peak_mb

    os.environ["OMP_NUM_THREADS"] = "1"  # torch's idle threads would count against the baseline
    script = sys.executable, shared / "baselines/predict.py"
    plain_ms, peak_mb = further_ms(script, "resnet50.a1_in1k")
    print("| model | CPU ms a further frame | ratio | peak MB |\n|---|---|---|---|")
    print(f"| baseline | {plain_ms:.1f} | | {peak_mb:.0f} |")
    for model in sorted(scratch.glob("*.onnx")):
        options = "--model", model, "--device", "cpu", "--workers", 1, "--quiet"
        ours_ms, peak_mb = further_ms((*PHENOCLI, "predict"), *options)
        print(f"| {model.stem} | {ours_ms:.1f} | {plain_ms / ours_ms:.1f} | {peak_mb:.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
