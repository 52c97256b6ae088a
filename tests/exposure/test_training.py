"""train-exposure runs in a process of its own: xgboost may not share one with torch."""

import json
import re
import subprocess
import sys

import pytest

from phenocli.exposure.measuring import MODEL_INPUTS
from phenocli.exposure.stage import ExposureModel
from tests.support import SAMPLES, TREE, pixels_of, put, read_csv, run, run_process, save, to_csv

FRAMES = sorted(SAMPLES.glob("dump/*_120000.jpg"))


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    """A user for whom hazy frames are good and clear ones bad, against the shipped model."""
    folder = tmp_path_factory.mktemp("own")
    for path in FRAMES[::3]:
        save(folder / "sorted/Good" / path.name, 0.2 * pixels_of(path) + 170)
        put(folder / "sorted/bad" / path.name, path)
    result = run_process(
        "train-exposure", folder / "sorted", "--out", folder / "own.json", "--trials", 3
    )
    assert result.status == 0, result.err
    assert "It beats the shipped model: balanced accuracy 1.000, against" in result.err
    return folder / "own.json"


def test_the_users_model_decides(own_model, tmp_path):
    hazy = save(tmp_path / "hazy.jpg", 0.2 * pixels_of(FRAMES[1]) + 170)
    kept = run("score-exposure", hazy, FRAMES[1], "--model", own_model).column("keep")
    assert kept == {"hazy.jpg": "true", FRAMES[1].name: "false"}


def test_full_size_takes_large_and_small_frames_together(own_model, tmp_path):
    save(tmp_path / "large.jpg", pixels_of(FRAMES[1]).repeat(2, axis=0).repeat(2, axis=1))
    scored = run("score-exposure", tmp_path, FRAMES[1], "--model", own_model, "--full-size")
    large, small = (float(row["l_mean"]) for row in scored.rows)
    assert large == pytest.approx(small, abs=0.2)


def test_scores_confusion_and_gains_are_written(own_model):
    rows = read_csv(own_model.with_name("own-metrics.csv"))
    assert [row["fold"] for row in rows] == ["all"] * 3 + [*"12345", "mean", "sd"]
    assert float(rows[0]["balanced_accuracy"]) == 1
    gains = read_csv(own_model.with_name("own-gains.csv"))
    assert {row["feature"] for row in gains} == set(MODEL_INPUTS)
    assert float(gains[0]["gain"]) > 0
    assert "Confusion matrix" in own_model.with_name("own-report.html").read_text()


def test_our_tree_walk_equals_xgboosts(own_model):
    code = """
import json, sys, numpy, xgboost
booster = xgboost.Booster(model_file=sys.argv[1])
inputs = numpy.random.default_rng(0).lognormal(-1, 3, (200, booster.num_features()))
print(json.dumps([inputs.tolist(), booster.inplace_predict(inputs.astype("f4")).tolist()]))
"""
    inputs, expected = json.loads(subprocess.check_output([sys.executable, "-c", code, own_model]))
    features = dict(zip(MODEL_INPUTS, zip(*inputs, strict=True), strict=True))
    assert ExposureModel(own_model).probabilities(features) == pytest.approx(expected, abs=1e-5)


def test_frames_that_the_shipped_model_rejected_are_learnt(tmp_path):
    rows = [(path, "good", "false", "bad_exposure") for path in FRAMES[:6]]
    rows += [(path, "bad", "true", "") for path in FRAMES[30:36]]
    table = put(tmp_path / "l.csv", to_csv([("path", "label", "keep", "reason"), *rows]))
    result = run_process("train-exposure", table, "--out", tmp_path / "m.json", "--trials", 1)
    assert result.status == 0
    assert "6 bad, 6 good" in result.err


def test_the_report_shows_mistakes_and_says_when_the_shipped_model_will_do(tmp_path):
    for number, path in enumerate(FRAMES[::4]):
        save(tmp_path / "sorted/bad" / path.name, 0.1 * pixels_of(path))
        put(tmp_path / "sorted" / ("bad" if number == 7 else "good") / f"b{path.name}", path)
    flags = "--out", tmp_path / "m.json", "--trials", 1, "--folds", 2
    result = run_process("train-exposure", tmp_path / "sorted", *flags)
    page = (tmp_path / "m-report.html").read_text()
    assert "you may not need it" in result.err
    assert "you may not need it" in page
    figures = re.findall("<figure>.*?</figure>", page, re.S)
    (figure,) = (figure for figure in figures if f"b{FRAMES[28].name}" in figure)
    assert 'src="data:image/jpeg' in figure
    assert "<b>bad</b> taken for good" in figure


def test_other_labels_are_refused(tmp_path):
    table = put(tmp_path / "l.csv", f"path,label\n{FRAMES[0]},good\n{FRAMES[1]},fog\n")
    assert run_process("train-exposure", table, "--out", tmp_path / "m.json").fails(1, "fog")


def test_a_wrong_model_is_named(tmp_path, own_model):
    assert run("score-exposure", TREE, "--model", tmp_path / "x.json").fails(1, "x.json")
    for content in ("{}", "[1]", "x", own_model.read_text()[:999]):
        wrong = put(tmp_path / "wrong.json", content)
        assert run("score-exposure", TREE, "--model", wrong).fails(1, "wrong.json", "exposure")
    newer = own_model.read_text().replace('format_version\\": 1', 'format_version\\": 99')
    assert run("score-exposure", TREE, "--model", put(tmp_path / "n.json", newer)).fails(1, "newer")
