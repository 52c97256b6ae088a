"""Time `train` with defaults beside the baseline, on one core, with an empty embedding cache.

Usage: python benchmarks/train_speed.py SHARED_FOLDER [whole]

The baseline takes 4 to 20 equal epochs, so only its first is timed, unless `whole` is given.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import PHENOCLI, cost

# Runs the baseline as it is, and leaves at the call of `train()` that follows the wanted epoch.
_ONE_EPOCH = """
import runpy, sys, time, timm
create, starts, epoch = timm.create_model, [], int(sys.argv.pop())
def timed(*given, **named):
    model = create(*given, **named)
    train = model.train
    def noting(mode=True):
        starts.extend([(time.perf_counter(), time.process_time())] * mode)
        if len(starts) > epoch:
            print(*(end - start for start, end in zip(*starts[-2:])))
            sys.exit()
        return train(mode)
    model.train = noting
    return model
timm.create_model = timed
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def epoch_seconds(*baseline, epoch):
    """Return the wall and CPU seconds of one epoch of the baseline, without its start-up."""
    command = sys.executable, "-c", _ONE_EPOCH, *baseline, str(epoch)
    return map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())


def main(shared, scratch, whole=""):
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
    network = "mobilenetv3_large_100.ra_in1k"
    baseline = shared / "baselines/train.py", seedlings, scratch / "test.csv", network
    if whole:
        plain = show("baseline, seedlings", sys.executable, *baseline)
        print(f"\n`train` takes {ours / plain:.2f} of the baseline's CPU time.")
    else:
        _, plain = epoch_seconds(*baseline, epoch=1)
        print(f"\n`train` costs {ours / plain:.1f} of the baseline's epochs, of {plain:.0f} CPU s.")
    print(f"Its macro F1 in folds of all 540 pictures is {held_out['scores']['f1']:.3f}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder), *sys.argv[2:])
