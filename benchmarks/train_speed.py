"""Time `train` with defaults beside the baseline, on one core, with an empty embedding cache.

Usage: python benchmarks/train_speed.py SHARED_FOLDER
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from speed import PHENOCLI, cost


def main(shared, scratch):
    os.environ |= {"OMP_NUM_THREADS": "1", "PHENOCLI_CACHE": str(scratch / "cache")}
    seedlings = shared / "data/plants/seedlings/labels.csv"
    options = "--device", "cpu", "--workers", 1, "--quiet", "--out", scratch / "model"

    def show(job, *command):
        spent = cost(*command, repeats=1)
        print(f"| {job} | {spent.cpu_s:.0f} | {spent.peak_mb:.0f} |", flush=True)
        return spent.cpu_s

    print("| job | CPU s | peak MB |\n|---|---|---|")
    snow = shared / "data/frames/canadaojp/labels.csv"
    show("`train`, canadaojp", *PHENOCLI, "train", snow, *options)
    ours = show("`train`, seedlings", *PHENOCLI, "train", seedlings, *options)
    held_out = json.loads((scratch / "model/model.json").read_text())["held_out"]
    # The baseline needs a test table too. A single picture adds nothing to its time.
    header, first = seedlings.read_text().splitlines()[:2]
    (scratch / "test.csv").write_text(f"{header}\n{seedlings.parent}/{first}\n")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    baseline = shared / "baselines/train.py", seedlings, scratch / "test.csv"
    plain = show("baseline, seedlings", sys.executable, *baseline, "mobilenetv3_large_100.ra_in1k")
    print(f"\n`train` takes {ours / plain:.2f} of the baseline's CPU time.")
    print(f"Its macro F1 in folds of all 540 pictures is {held_out['scores']['f1']:.3f}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
