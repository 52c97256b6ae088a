"""Time whole commands beside their baselines, in one run and on the same files.

Usage: python benchmarks/speed.py SHARED_FOLDER
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path

PHENOCLI = sys.executable, "-m", "phenocli"
FRAMES, MANY_FRAMES, NAMES = 240, 2400, 100_000


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


def cost(*command, repeats=2, allowed=(0,)):
    """Run a command as a whole process, and return its quickest run."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in allowed:
            sys.exit(f"failed: {command}")
        cpu_s = usage.ru_utime + usage.ru_stime
        peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        runs.append(Cost(time.perf_counter() - start, cpu_s, peak_mb))
    return min(runs, key=lambda run: run.wall_s)


def make_dump(folder, sources, count):
    """Lay out `count` half-hourly frames as the PhenoCam Network does, cycling over `sources`."""
    for number, source in zip(range(count), cycle(sources)):
        taken = datetime(2015, 1, 1) + timedelta(minutes=30 * number)
        path = folder / f"{taken:%Y/%m}/site_{taken:%Y_%m_%d_%H%M%S}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(source, path) if source else path.touch()
    return folder


def compare(job, count, ours, baseline):
    print(
        f"| {job} | {count:,} | {1000 * ours.cpu_s / count:.3g} "
        f"| {1000 * baseline.cpu_s / count:.3g} "
        f"| {baseline.cpu_s / ours.cpu_s:.1f} | {baseline.wall_s / ours.wall_s:.1f} "
        f"| {ours.peak_mb:.0f} |",
        flush=True,
    )


def main(shared, scratch):
    def baseline(name, *arguments):
        return cost(sys.executable, shared / "baselines" / name, *arguments, repeats=1)

    def phenocli(*arguments, workers=1):
        return cost(*PHENOCLI, *arguments, "--quiet", "--workers", workers)

    real = shared / "data/frames"
    sources = [
        shutil.copy(path, scratch)
        for name in ("dukehw", "neon_cper")
        for path in sorted((real / name / "images").glob("*.jpg"))
    ]
    dump = make_dump(scratch / "dump", sources, FRAMES)
    print("| job | frames | CPU ms a frame | baseline | CPU ratio | wall ratio | peak MB |")
    print("|---|---|---|---|---|---|---|")

    plain = baseline("exposure.py", dump)
    compare("`score-exposure`", FRAMES, phenocli("score-exposure", dump), plain)
    full_size = phenocli("score-exposure", dump, "--full-size")
    compare("`score-exposure --full-size`", FRAMES, full_size, plain)

    names = make_dump(scratch / "names", [None], NAMES)
    ours = phenocli("sunfilter", names, "--lat", 36, "--lon", -79, "--tz", "Etc/GMT+5")
    compare("`sunfilter`", NAMES, ours, baseline("sunfilter.py", names, 36, -79, "Etc/GMT+5"))

    model, exported = scratch / "model", scratch / "model.onnx"
    for arguments in (
        ("train", real / "canadaojp/labels.csv", "--mode", "probe", "--out", model),
        ("export-onnx", model, "--out", exported),
    ):
        subprocess.run([*PHENOCLI, *arguments, "--quiet"], check=True)
    ours = phenocli("predict", dump, "--model", exported, "--device", "cpu")
    plain = baseline("predict.py", dump, "mobilenetv3_large_100.ra_in1k")
    compare("`predict`, MobileNetV3", FRAMES, ours, plain)

    many = make_dump(scratch / "many", sources, MANY_FRAMES)
    one, two = (phenocli("score-exposure", many, workers=workers) for workers in (1, 2))
    print(
        f"\n`score-exposure` on {MANY_FRAMES:,} frames: {1000 * one.cpu_s / MANY_FRAMES:.1f} CPU "
        f"ms a frame, {one.peak_mb:.0f} MB; "
        f"two workers are {one.wall_s / two.wall_s:.2f} times as fast."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
