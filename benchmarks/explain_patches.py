"""For each network: does ONNX agree with torch, and does `explain` find a patch that decides?

A flower photo of a sixteenth of the area is pasted on half of the forest frames, at random places.
The test frames have other backgrounds, flowers and places than those of training.

Usage: python benchmarks/explain_patches.py SHARED_FOLDER [ARCH[:MODE]...]
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from accuracy import phenocli, read

from phenocli.classify.saliency import Explainer

NETWORKS = (
    *("mobilenet_v3_large", "resnet50", "convnext_tiny", "vit_b_16", "vgg16", "efficientnet_b3"),
    *("swin_tiny", "dinov2_vit_s_14", "mobilenet_v3_large:finetune"),
)
SIDE, PATCH, FRAMES = 224, 56, 24


def draw(data, scratch):
    """Write the frames, and return the corner of the patch in each test frame."""
    random = np.random.default_rng(1)
    site = data / "frames/canadaojp"
    lit = [site / row["path"] for row in read(site / "labels.csv") if row["label"] != "too_dark"]
    forests = iter(random.permutation(lit))
    flowers = iter(random.permutation(sorted((data / "plants/flowers17").rglob("*.jpg"))))
    corners = {}
    for folder in ("train/plain", "train/flower", "test"):
        (scratch / folder).mkdir(parents=True)
        for number in range(FRAMES):
            frame = cv2.resize(cv2.imread(str(next(forests))), (SIDE, SIDE))
            path, (top, left) = (
                scratch / folder / f"{number}.png",
                random.integers(SIDE - PATCH, size=2),
            )
            if folder != "train/plain":
                flower = cv2.imread(str(next(flowers)))
                patch = cv2.resize(flower, (PATCH, PATCH), interpolation=cv2.INTER_AREA)
                frame[top : top + PATCH, left : left + PATCH] = patch
            if folder == "test":
                corners[path] = top, left
            cv2.imwrite(str(path), frame)
    return corners


def main(data, scratch, networks):
    corners = draw(data, scratch)
    model, exported = scratch / "model", scratch / "model.onnx"
    print(
        "| network | ONNX against torch | called flower | peak on the patch | heat on the patch |"
    )
    print("|---|---|---|---|---|")
    for network in networks:
        arch, _, mode = network.partition(":")
        options = "--arch", arch, "--mode", mode or "probe", "--folds", 2, "--workers", 1
        phenocli("train", scratch / "train", *options, "--out", model)
        phenocli("export-onnx", model, "--out", exported)
        rows = phenocli("predict", scratch / "test", "--model", exported, "--workers", 1)
        explainer = Explainer(model, "cpu", wanted="flower")
        differences, hits, shares = [], 0, []
        for row in rows:
            (found,) = explainer.evidence(cv2.imread(row["path"], cv2.IMREAD_COLOR_RGB)[None])
            differences.append(abs(found.probabilities[found.shown] - float(row["p_flower"])))
            heat = cv2.resize(found.heat, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).clip(0)
            top, left = corners[Path(row["path"])]
            inside = heat[top : top + PATCH, left : left + PATCH]
            hits += inside.max() == heat.max()
            shares.append(inside.sum() / heat.sum())
        called = sum(row["predicted"] == "flower" for row in rows)
        print(
            f"| {network} | {max(differences):.0e} | {called} of {FRAMES} | {hits} of {FRAMES} "
            f"| {np.mean(shares):.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1], "data"), Path(folder), sys.argv[2:] or NETWORKS)
