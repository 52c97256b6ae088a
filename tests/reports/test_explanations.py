"""explain, on pictures where one known patch decides the class."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.support import SAMPLES, TREE, pixels_of, put, run, save

PATCH, BOX = 56, (140, 60, 224, 160)
TREES = sorted((SAMPLES / "dump").glob("lime_20220[578]*_120000.jpg"))


def tree(number, corner=None):
    pixels = pixels_of(TREES[number])
    if corner:
        left, top = np.add(corner, BOX[:2])
        checks = (np.indices((PATCH, PATCH)) // 7).sum(axis=0)[..., None] % 2
        pixels[top : top + PATCH, left : left + PATCH] = np.where(checks, (255, 0, 200), 255)
    return pixels


# One of each layout of the last map. benchmarks/explain_patches.py tries all the networks.
@pytest.mark.parametrize("arch", ["mobilenet_v3_large", "dinov2_vit_s_14", "swin_tiny"])
def test_the_heat_lies_on_the_patch_and_onnx_agrees(arch, tmp_path):
    for number, corner in enumerate([(20, 90), (80, 50), (150, 10), (100, 100)]):
        save(tmp_path / f"train/plain/{number}.png", tree(number))
        save(tmp_path / f"train/marked/{number}.png", tree(number, corner))
    model, region = tmp_path / "model", ",".join(map(str, BOX))
    options = "--arch", arch, "--mode", "probe", "--folds", 2, "--roi", region
    trained = run("train", tmp_path / "train", *options, "--out", model)
    assert trained.status == 0, trained.err
    corners = {"a": (10, 10), "b": (155, 95), "c": (150, 15)}
    for number, (name, corner) in enumerate(corners.items()):
        save(tmp_path / f"new/{name}.png", tree(5 + number, corner))

    rows = run("explain", tmp_path / "new", "--model", model, "--out", tmp_path / "why").rows
    for row, corner in zip(rows, corners.values(), strict=True):
        assert row["explained"] == "marked"
        overlay = pixels_of(row["explanation"])[: 640 * BOX[3] // BOX[2], 640:].astype(int)
        warmth = overlay[..., 0] - overlay[..., 2]  # the grey picture cancels
        weights = (warmth - warmth.max() / 2).clip(0)
        centre = [(axis * weights).sum() / weights.sum() for axis in np.indices(weights.shape)]
        offset = np.array(centre[::-1]) * BOX[2] / 640 - corner
        assert ((offset > 0) & (offset < PATCH)).all(), offset

    if arch != "dinov2_vit_s_14":  # tracing is slow, and other tests export MobileNetV3
        return
    assert run("export-onnx", model, "--out", tmp_path / "model.onnx").status == 0
    exported = run("predict", tmp_path / "new", "--model", tmp_path / "model.onnx").rows
    expected = [float(row["explained_probability"]) for row in rows]
    assert [float(row["p_marked"]) for row in exported] == pytest.approx(expected, abs=1e-4)


def test_every_frame_gets_a_row_and_its_own_picture(lime_folder, tmp_path):
    for name in ("a/1.jpg", "b/1.jpg", os.fsdecode(b"caf\xe9\n.jpg")):
        put(tmp_path / name, TREE)
    put(tmp_path / "broken.jpg", "no picture")
    command = "explain", tmp_path, "--model", lime_folder, "--out", tmp_path / "why"
    rows = run(*command, "--class", "Flowering").rows
    assert sorted(row["explained"] or row["reason"] for row in rows) == [
        *["flowering"] * 3,
        "unreadable",
    ]
    pictures = {Path(row["explanation"]) for row in rows if row["explanation"]}
    assert pictures == set((tmp_path / "why").iterdir())
    assert len(pictures) == 3
    assert {row["explained"] for row in run(*command).rows} == {"not_flowering", ""}


def test_mistakes_are_named_and_cost_no_picture(lime_folder, lime_onnx, tmp_path):
    frame, mine = put(tmp_path / "x.jpg", TREE), put(tmp_path / "why/x_explained.jpg", TREE)
    command = "explain", frame, "--model", lime_folder, "--out"
    assert run(*command, mine.parent).fails(1, "x_explained.jpg", "not drawn by explain")
    assert mine.read_bytes() == TREE.read_bytes()
    assert [len(run(*command, tmp_path).rows) for _ in range(2)] == [1, 1]  # no picture is a frame
    assert run(*command, frame).fails(1, "is a file")
    assert run(*command, tmp_path / "new", "--class", "snow").fails(2, "not_flowering")
    assert run("explain", frame, "--model", lime_onnx, "--out", tmp_path).fails(1, "folder")
    assert not (tmp_path / "new").exists()
