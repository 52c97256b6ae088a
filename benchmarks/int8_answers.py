"""What `export-onnx --int8` says, and what then changes on pictures that the model never saw.

Usage: python benchmarks/int8_answers.py SHARED_FOLDER [SET:ARCH...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from accuracy import phenocli, read, write

CASES = "canadaojp:resnet50", "canadaojp:mobilenet_v3_large", "amos_daynight:resnet50"
CASES += "seedlings:mobilenet_v3_large", "canadaojp:convnext_tiny"
# Each set's folder, and what is held out together: years, cameras or pictures.
SETS = {
    "canadaojp": ("frames/canadaojp", lambda path: path.name.split("_")[1]),
    "amos_daynight": ("frames/amos_daynight", lambda path: path.parent.name),
    "seedlings": ("plants/seedlings", lambda path: path.name),
}


def split(data, name, scratch):
    folder, block_of = SETS[name]
    rows = [(data / folder / r["path"], r["label"]) for r in read(data / folder / "labels.csv")]
    held_out = sorted({block_of(path) for path, _ in rows})[-2::-2]
    for is_test in (False, True):
        part = [row for row in rows if (block_of(row[0]) in held_out) == is_test]
        yield write(scratch / f"{is_test}.csv", [("path", "label"), *part])


def main(data, scratch, cases):
    model, exact, small = scratch / "model", scratch / "float.onnx", scratch / "int8.onnx"
    for case in cases:
        name, arch = case.split(":")
        train, test = split(data, name, scratch)
        phenocli("train", train, "--arch", arch, "--mode", "probe", "--workers", 1, "--out", model)
        export = "export-onnx", model, "--int8", "--workers", "1", "--out", small
        gate = subprocess.run([sys.executable, "-m", "phenocli", *export], capture_output=True)
        print(f"{case}: {gate.stderr.decode().strip()}", flush=True)
        if gate.returncode:
            continue
        phenocli("export-onnx", model, "--out", exact)
        pairs = [phenocli("predict", test, "--model", m, "--workers", 1) for m in (exact, small)]
        answers, flags = (
            sum(before[column] != after[column] for before, after in zip(*pairs, strict=True))
            for column in ("predicted", "unfamiliar")
        )
        before, after = (
            np.array(
                [[cell for key, cell in row.items() if key[:2] == "p_"] for row in rows], float
            )
            for rows in pairs
        )
        moved = np.abs(before - after).sum(axis=1) / 2
        print(
            f"  Of {len(moved)} unseen pictures, {answers} answers and {flags} flags change. "
            f"Probabilities move by {moved.mean():.4f} on average, and {moved.max():.3f} at most. "
            f"{exact.stat().st_size / 1e6:.0f} MB become {small.stat().st_size / 1e6:.0f} MB.",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1], "data").resolve(), Path(folder), sys.argv[2:] or CASES)
