import csv
import shutil

import pytest

from tests.support import SAMPLES, TREE, put, read_csv, run


@pytest.fixture
def moved(lime_folder, tmp_path):
    """A model folder whose training frames are no longer where it saw them."""
    folder = shutil.copytree(lime_folder, tmp_path / "lime")
    listing = folder / "training-frames.csv"
    listing.write_text(listing.read_text().replace(str(SAMPLES), str(tmp_path / "gone")))
    return folder


def test_eight_bits_keep_the_answers_of_another_season(moved, season, lime_onnx, tmp_path):
    small = tmp_path / "small.onnx"
    export = "export-onnx", moved, "--int8", "--out", small
    assert run(*export).fails(1, "moved", "gone", "--frames")
    assert run(*export, "--frames", TREE).fails(1, "20 pictures")
    result = run(*export, "--frames", season)
    assert result.status == 0, result.err
    assert len(result.err.splitlines()) == 1
    assert "0.00 % of the answers change" in result.err
    assert small.stat().st_size < 0.8 * lime_onnx.stat().st_size
    frames = sorted((SAMPLES / "tonight").glob("*_120000.jpg"))
    before, after = (run("predict", *frames, "--model", m).rows for m in (lime_onnx, small))
    for exact, rough in zip(before, after, strict=True):
        assert (rough["predicted"], rough["unfamiliar"]) == (
            exact["predicted"],
            exact["unfamiliar"],
        )
        assert float(rough["p_flowering"]) == pytest.approx(float(exact["p_flowering"]), abs=0.05)


def test_a_model_of_close_calls_is_refused_with_the_figure(lime_folder, tmp_path):
    folder, quick = tmp_path / "lime", ("--arch", "mobilenet_v3_large", "--size", 64)
    run("train", lime_folder / "training-frames.csv", *quick, "--mode", "probe", "--out", folder)
    rows = read_csv(folder / "training-frames.csv")[::3]
    with (folder / "training-frames.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"confidence": 0.51, "runner_up": 0.49} for row in rows)
    earlier = put(tmp_path / "lime.onnx", "earlier")
    result = run("export-onnx", folder, "--int8", "--out", earlier)
    assert result.fails(1, "% of the answers", "the limit is 0.5 %")
    assert earlier.read_text() == "earlier"


def test_usage(lime_folder, season, tmp_path):
    target = tmp_path / "x.onnx"
    assert run("export-onnx", lime_folder, "--frames", season, "--out", target).fails(2, "--int8")
    assert run("export-onnx", lime_folder, "--out", season).fails(2, "would be lost")
