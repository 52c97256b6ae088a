import json
import os

import numpy as np
import pytest
import torch

from tests.support import (
    DATA,
    SAMPLES,
    needs_real_data,
    pixels_of,
    put,
    read_csv,
    run,
    run_process,
    save,
    to_csv,
)

FRAMES = sorted(SAMPLES.glob("dump/*_120000.jpg"))
BARE, GREEN, YELLOW = FRAMES[:6], FRAMES[15:19] + FRAMES[34:44], FRAMES[50:54]
PROBE = "--mode", "probe"


def labels(folder, **classes):
    rows = [(path, name) for name, paths in classes.items() for path in paths]
    return put(folder / "labels.csv", to_csv([("path", "label"), *rows]))


def record(folder):
    return json.loads((folder / "model.json").read_text())


def test_the_model_folder(lime_folder):
    model = record(lime_folder)
    assert model["classes"] == ["flowering", "not_flowering"]
    assert model["training_data"]["frames"] == {"flowering": 12, "not_flowering": 49}
    assert model["held_out"]["blocks"].startswith("runs of")
    assert model["held_out"]["scores"]["balanced_accuracy"] > 0.9
    files = {path.name for path in lime_folder.iterdir()}
    assert files == {
        "model.json",
        model["weights"],
        "metrics.csv",
        "report.html",
        "training-frames.csv",
    }
    assert read_csv(lime_folder / "metrics.csv")[0]["n"] == "61"


def test_three_classes_from_folders_then_again_from_the_cache(tmp_path):
    hostile = "<b>&=x"
    for name, paths in {"bare": BARE, "green": GREEN, hostile: YELLOW}.items():
        for path in paths[1:]:
            put(tmp_path / "sorted" / name / path.name, path)
    put(tmp_path / "sorted/bare/broken.jpg")
    for seed in (0, 1):
        result = run("train", tmp_path / "sorted", *PROBE, "--seed", seed, "--out", tmp_path / "m")
    assert "21 frames, 21 of them from the cache" in result.err
    assert len(list(tmp_path.glob("m/*.safetensors"))) == 1
    assert hostile not in (tmp_path / "m/report.html").read_text()
    rows = run("predict", BARE[0], GREEN[0], YELLOW[0], "--model", tmp_path / "m").rows
    assert [row["predicted"] for row in rows] == ["bare", "green", hostile]


def test_a_class_of_one_in_25_is_found(tmp_path):
    flowering = [path for path in FRAMES if "0614" <= path.name[9:13] <= "0703"]
    rest = [path for path in FRAMES if path not in flowering][:48]
    table = labels(tmp_path, rare=[flowering[0], flowering[-1]], common=rest)
    run("train", table, *PROBE, "--roi", SAMPLES / "ROI/crown.png", "--out", tmp_path / "m")
    predicted = run("predict", *flowering[1:-1], "--model", tmp_path / "m").column("predicted")
    assert list(predicted.values()).count("rare") >= 8


def test_one_day_of_a_class_gives_no_score_and_says_so(tmp_path):
    one_day = [put(tmp_path / f"lime_20221011_1{n}0000.jpg", p) for n, p in enumerate(YELLOW)]
    table = labels(tmp_path, green=GREEN, yellow=one_day)
    result = run("train", table, *PROBE, "--quiet", "--out", tmp_path / "m")
    assert result.status == 0
    assert "'yellow' has no honest held-out score" in result.err
    assert record(tmp_path / "m")["held_out"]["scores"] == {}
    assert "no honest" in (tmp_path / "m/report.html").read_text()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_finetuning_learns(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    table = labels(tmp_path, bare=BARE[1:], green=GREEN[1:9])
    recipe = "--mode", "finetune", "--folds", 2, "--epochs", 3, "--batch-size", 4
    recipe += "--size", 96, "--workers", 1, "--one-split"
    result = run("train", table, *recipe, "--device", device, "--out", tmp_path / "m")
    assert f"finetune mode on {device}" in result.err
    rows = run("predict", BARE[0], GREEN[0], "--model", tmp_path / "m").rows
    assert [row["predicted"] for row in rows] == ["bare", "green"]


def test_a_box_is_tied_to_the_frame_size_it_was_drawn_on(tmp_path):
    table = labels(tmp_path, bare=BARE, green=GREEN)
    run("train", table, *PROBE, "--roi", "150,20,340,340", "--out", tmp_path / "m")
    larger = save(tmp_path / "large.jpg", pixels_of(BARE[0]).repeat(2, 0).repeat(2, 1))
    predict = "predict", larger, "--model", tmp_path / "m"
    assert run(*predict).fails(1, "1280x960", "640x480")
    assert run(*predict, "--roi", "300,40,680,680").row["predicted"] == "bare"


def test_weights_that_cannot_be_downloaded_are_an_error(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    table = labels(tmp_path, bare=BARE, green=GREEN)
    result = run_process("train", table, "--out", tmp_path / "m", env=offline)
    assert result.fails(1, "Cannot download", "mobilenetv3")
    assert not (tmp_path / "m").exists()


def test_wrong_settings(tmp_path):
    train = "train", labels(tmp_path, bare=BARE, green=GREEN), "--out"
    assert run(*train, tmp_path / "m", "--arch", "resnet5O").fails(2, "resnet50")
    assert run(*train, tmp_path / "m", "--arch", "vgg16", "resnet5O").fails(2, "resnet50")
    assert run(*train, tmp_path / "labels.csv").fails(1, "is a file")
    if not torch.cuda.is_available():
        assert run(*train, tmp_path / "m", "--device", "cuda").fails(1, "GPU")


@needs_real_data
def test_snow_in_years_left_out(tmp_path):
    site = DATA / "frames/canadaojp"
    rows = [(site / row["path"], row["label"]) for row in read_csv(site / "labels.csv")]
    left_out = [row for row in rows if row[0].name[10:14] in ("2019", "2020", "2021")]
    train, test = (
        put(tmp_path / name, to_csv([("path", "label"), *part]))
        for name, part in (
            ("train.csv", [r for r in rows if r not in left_out]),
            ("test.csv", left_out),
        )
    )
    run("train", train, "--out", tmp_path / "m")
    predicted = run("predict", test, "--model", tmp_path / "m").rows
    assert len(predicted) > 20
    assert np.mean([row["predicted"] == row["label"] for row in predicted]) >= 0.95
