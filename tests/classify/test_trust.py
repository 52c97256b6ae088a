"""Calibration, the choice among networks, unfamiliar frames and colour constancy."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from phenocli.classify.network import spread_over
from phenocli.classify.probe import fit_head
from phenocli.classify.stage import load_predictor
from phenocli.classify.study import choose
from phenocli.classify.training import calibrate
from phenocli.frames.labels import Labelled
from phenocli.models.evaluation import Evaluation
from phenocli.models.splits import Split
from tests.classify.test_training import BARE, GREEN, labels, record
from tests.support import SAMPLES, TREE, pixels_of, run, save


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_a_known_temperature_is_found(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 3))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert calibrate(logits * temperature, truth).temperature == pytest.approx(
        temperature, rel=0.05
    )


def test_a_few_right_answers_do_not_prove_certainty():
    truth = np.arange(18) % 2
    logits = 3 * np.eye(2)[truth]
    assert calibrate(logits, truth).probabilities(logits)[0, 0] == pytest.approx(0.95, abs=0.001)


@pytest.mark.parametrize("width", [5, 80])
def test_the_head_is_balanced_ridge_regression(width):
    random, targets = np.random.default_rng(0), np.repeat([0, 1, 2], [5, 10, 25])
    rows = random.normal(size=(40, width))
    rows = ((rows - rows.mean(axis=0)) / rows.std(axis=0)).astype(np.float32)
    weights = (40 / 3 / np.bincount(targets))[targets]
    penalty = 0.1 * np.trace(np.cov(rows.T, aweights=weights, ddof=0))
    expected = Ridge(penalty).fit(rows, np.eye(3)[targets], weights).predict(rows)
    assert fit_head(rows, targets, 3).logits(rows) == pytest.approx(
        10 * (expected - 1 / 3), abs=0.01
    )


def guessers(seed, *shares_right):
    random, truth = np.random.default_rng(seed), np.arange(200) % 2
    data, split = Labelled([], truth, ("a", "b")), Split("random", "", np.arange(200) % 5)
    answers = (np.where(random.random(200) < share, truth, 1 - truth) for share in shares_right)
    return [Evaluation("", data, split, np.eye(2)[each]) for each in answers]


def test_the_score_of_choosing_holds_no_luck():
    own, of_choosing = [], []
    for seed in range(40):
        equals = guessers(seed, *[0.7] * 7)
        place, f1 = choose(equals, prefer_first=False)
        own.append(1 - len(equals[place].mistakes()) / 200)
        of_choosing.append(f1)
    assert np.mean(own) > 0.73
    assert np.mean(of_choosing) == pytest.approx(0.7, abs=0.015)


def test_the_slower_network_must_gain_clearly():
    assert choose(guessers(0, 0.75, 0.9), prefer_first=True)[0] == 1
    assert choose(guessers(0, 0.99, 1.0), prefer_first=True)[0] == 0


def test_a_turned_camera_and_a_covered_lens_are_unfamiliar(lime_onnx, lime_folder, tmp_path):
    rgb = pixels_of(TREE)
    save(tmp_path / "darker.jpg", 0.8 * rgb)
    save(tmp_path / "nudged.jpg", np.roll(rgb, 6, axis=1))
    save(tmp_path / "x_panned.jpg", np.roll(rgb, 250, axis=1))
    save(tmp_path / "x_fallen.jpg", rgb[::-1, ::-1])
    save(tmp_path / "x_covered.jpg", np.full_like(rgb, (90, 60, 30)))
    for model in (lime_onnx, lime_folder):
        result = run("predict", tmp_path, "--model", model)
        flags = result.column("unfamiliar")
        assert flags == {name: str(name.startswith("x_")).lower() for name in flags}
        assert set(result.column("keep").values()) == {"true"}
        assert "3 unfamiliar" in result.err
    assert set(result.column("otherwise").values()) == {"not_flowering"}


def test_ordinary_frames_are_familiar(lime_onnx, season):
    assert "true" not in run("predict", season, "--model", lime_onnx).column("unfamiliar").values()


def test_size_and_colour_constancy_travel_with_the_model(tmp_path):
    options = "--size", 96, "--colour-constancy", "--roi", SAMPLES / "ROI/crown.png"
    table = labels(tmp_path, bare=BARE, green=GREEN)
    run("train", table, *options, "--mode", "probe", "--out", tmp_path / "m")
    assert record(tmp_path / "m")["preprocessing"]["size_px"] == 96
    run("export-onnx", tmp_path / "m", "--out", tmp_path / "m.onnx")
    dim = 0.7 * pixels_of(TREE)
    casts = [
        save(tmp_path / f"{n}.png", dim * g) for n, g in enumerate([(1.2, 1, 0.8), (0.8, 1, 1.2)])
    ]
    table = "path,otherwise\n" + "".join(f"{path},rest\n" for path in casts)
    warm, cool = run("predict", "-", "--model", tmp_path / "m.onnx", stdin=table).rows
    assert float(warm["p_bare"]) == pytest.approx(float(cool["p_bare"]), rel=0.15)
    assert "otherwise" not in warm


def test_the_stage_pickles_without_its_network(lime_onnx):
    stage = load_predictor(lime_onnx, "cpu")
    sent, crops = pickle.dumps(stage), [pixels_of(TREE)[:224, :224]]
    assert len(sent) < 500_000
    assert pickle.loads(sent).values(crops) == stage.values(crops)


def test_a_rare_class_is_not_named_too_readily():
    random = np.random.default_rng(0)
    truth = (random.random(20_000) < 0.05).astype(int)
    sign = random.normal(2 * truth - 1.0)
    logits = np.column_stack([-sign, sign])  # right for classes of equal size
    rare = calibrate(logits, truth).probabilities(logits)[:, 1]
    assert truth[rare > 0.5].mean() == pytest.approx(rare[rare > 0.5].mean(), abs=0.05)


def test_every_frame_of_a_rare_class_is_remembered():
    targets = np.repeat([0, 1, 0], [1500, 12, 1500])
    assert np.bincount(targets[spread_over(targets)]).tolist() == [500, 12]
