"""Several networks, resuming, and the choice of the default network."""

import re

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, log_loss

from phenocli.classify.finetune import Stepper
from phenocli.errors import InputError
from tests.classify.test_training import BARE, GREEN, labels, record
from tests.support import SAMPLES, read_csv, run, save

SMALL = "--size", 64, "--workers", 1, "--device", "cpu"
TUNING = *SMALL, "--mode", "finetune", "--folds", 2, "--epochs", 2, "--batch-size", 4


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return labels(tmp_path_factory.mktemp("labels"), bare=BARE, green=GREEN[:8])


def test_two_networks_on_the_same_folds(season, tmp_path):
    notes = "--periods", SAMPLES / "field-notes.csv", "--otherwise", "not_flowering"
    archs = "resnet50", "mobilenet_v3_large"
    result = run("train", season, *notes, *SMALL, "--arch", *archs, "--out", tmp_path)
    metrics = read_csv(tmp_path / "metrics.csv")
    pooled = {(r["arch"], r["split"]): r for r in metrics if (r["fold"], r["class"]) == ("all", "")}
    assert set(pooled) == {(arch, split) for arch in archs for split in ("blocked", "random")}

    frames = {arch: read_csv(tmp_path / f"networks/{arch}/training-frames.csv") for arch in archs}
    assert len({tuple(row["fold"] for row in rows) for rows in frames.values()}) == 1
    f1 = {}
    for arch, rows in frames.items():
        truth, predicted = ([row[name] for row in rows] for name in ("label", "predicted"))
        f1[arch] = f1_score(truth, predicted, average="macro")
        of_second = [
            float(r["runner_up" if r["predicted"] == "flowering" else "confidence"]) for r in rows
        ]
        row = pooled[arch, "blocked"]
        assert float(row["f1"]) == pytest.approx(f1[arch], abs=1e-5)
        assert float(row["log_loss"]) == pytest.approx(log_loss(truth, of_second), rel=0.01)
        assert float(row["train_s"]) > 0

    model = record(tmp_path)
    best = model["training"]["arch"]
    assert f1[best] == max(f1.values())
    assert model["weights"] == record(tmp_path / "networks" / best)["weights"]
    assert set(model["held_out"]["choice"]["among"]) == set(archs)
    assert "flatters" in result.err
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/jpeg") == sum(r["label"] != r["predicted"] for r in frames[best])
    assert not re.search(r'(src|href)="(?!data:)', page)


def count_epochs(monkeypatch, fails):
    """Note each epoch's batch size. `fails` gives the error, if any, for the sizes so far."""
    sizes, train_epoch = [], Stepper.train_epoch

    def watched(stepper, *arguments):
        sizes.append(stepper.batch_size)
        if error := fails(sizes):
            raise error
        return train_epoch(stepper, *arguments)

    monkeypatch.setattr(Stepper, "train_epoch", watched)
    return sizes


def test_a_killed_study_resumes_and_ends_as_an_unbroken_one(table, tmp_path, monkeypatch):
    train = "train", table, *TUNING, "--one-split", "--out"
    sizes = count_epochs(monkeypatch, lambda sizes: len(sizes) == 4 and InputError("killed"))
    assert run(*train, tmp_path / "broken").fails(1, "killed")
    resumed = run(*train, tmp_path / "broken")
    assert "fold 1 of 2: done earlier" in resumed.err
    assert "fold 2 of 2: resuming after epoch 1" in resumed.err
    with_the_kill = len(sizes)
    run(*train, tmp_path / "whole")
    assert with_the_kill - 1 == len(sizes) - with_the_kill
    assert record(tmp_path / "broken") == record(tmp_path / "whole")
    assert not list(tmp_path.glob("*/.*"))
    assert "Loss curves" in (tmp_path / "broken/report.html").read_text()


def test_other_settings_do_not_resume(table, tmp_path, monkeypatch):
    count_epochs(monkeypatch, lambda sizes: len(sizes) % 2 == 0 and InputError("killed"))
    run("train", table, *TUNING, "--out", tmp_path)
    again = run("train", table, *TUNING, "--learning-rate", 0.0002, "--out", tmp_path)
    assert "fold 1 of 2, epoch 1" in again.err


def test_out_of_memory_means_a_smaller_batch(table, tmp_path, monkeypatch):
    room = [3]
    sizes = count_epochs(
        monkeypatch, lambda sizes: sizes[-1] > room[0] and torch.OutOfMemoryError()
    )
    train = "train", table, *TUNING, "--one-split", "--epochs", 1, "--batch-size", 8
    assert run(*train, "--out", tmp_path / "m").status == 0
    assert sizes == [8, 4, 2, 2, 2]
    room[0] = 1
    assert run(*train, "--out", tmp_path / "none").fails(1, "no room", "--size")


def test_the_gpus_way_of_feeding_gives_the_same_model(table, tmp_path, monkeypatch):
    train = "train", table, *TUNING, "--one-split", "--epochs", 1, "--out"
    run(*train, tmp_path / "mapped")
    monkeypatch.setattr("phenocli.classify.fitting._free_bytes", lambda _: 2**40)
    run(*train, tmp_path / "resident")
    assert record(tmp_path / "resident") == record(tmp_path / "mapped")


def test_an_easy_task_keeps_the_quick_network(table, tmp_path):
    result = run("train", table, *SMALL, "--out", tmp_path)
    assert "dinov2" not in result.err
    assert record(tmp_path)["backbone"].startswith("mobilenetv3")


def test_a_hard_task_tries_the_stronger_network_if_it_can_be_had(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    for number in range(40):
        save(tmp_path / f"noise/{number % 4}/{number}.png", random.integers(256, size=(8, 8, 3)))
    train = "train", tmp_path / "noise", *SMALL, "--out", tmp_path / "m"
    run(*train)
    assert len(record(tmp_path / "m")["held_out"]["choice"]["among"]) == 2

    monkeypatch.setattr("phenocli.classify.study._PILOT_FRAMES", 19)
    assert run(*train).err.count("Embedded 19 frames") == 3  # the stronger takes two views

    monkeypatch.setattr("phenocli.classify.study._STRONG_ARCH", "resnet101")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "Keeping the quick network. Cannot download" in run(*train).err
    assert record(tmp_path / "m")["held_out"]["choice"] is None


def test_the_labels_are_never_overwritten(lime_folder):
    listed = lime_folder / "training-frames.csv"
    assert run("train", listed, "--out", lime_folder).fails(2, "would replace")
