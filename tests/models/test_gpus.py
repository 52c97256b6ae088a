"""GPUs that are too old or too small, and every torch path under CUDA's device rules."""

import json
import os
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from subprocess import PIPE, Popen

import numpy as np
import pytest
import torch

from phenocli.models import sessions
from phenocli.models.devices import run_on_gpu
from tests.classify.test_training import BARE, GREEN, labels
from tests.forecasting.climate import day_of, temperatures, warm_day, write_dates, write_weather
from tests.quadrats.test_training import write_plants
from tests.support import ROOT, SHARED, TREE, Result, needs_real_data, put, run, to_csv

SPOTS = [(320, 200, "leaf"), (300, 180, "leaf"), (20, 10, "other"), (600, 20, "other")]


@pytest.fixture
def old_card(monkeypatch):
    ones = torch.ones

    def failing(*shape, **options):
        if options.get("device") == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution")
        return ones(*shape, **options)

    monkeypatch.setattr(torch, "ones", failing)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (6, 1))


def test_a_card_without_kernels_is_named_and_the_cpu_takes_over(lime_folder, old_card, tmp_path):
    lime_folder = shutil.copytree(lime_folder, tmp_path / "lime")  # a process loads a folder once
    result = run("predict", TREE, "--model", lime_folder)
    assert result.row["predicted"] == "not_flowering"
    assert "no kernels for the card (compute capability 6.1)" in result.err
    assert run("predict", TREE, "--model", lime_folder, "--device", "cuda").fails(1, "6.1")


def test_doctor_gives_each_librarys_own_cause(old_card, monkeypatch):
    monkeypatch.setattr("phenocli.models.sessions._why_no_cuda", lambda: "the driver is too old")
    report = run("doctor")
    assert "ONNX Runtime runs on the CPU: the driver is too old" in report.out + report.err
    assert "torch runs on the CPU: this build of torch has no kernels" in report.out + report.err


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), Exception("Failed to allocate memory")]
)
def test_workers_take_turns_and_halve_a_batch_that_does_not_fit(error):
    busy = threading.Lock()

    def double(batch):
        assert busy.acquire(blocking=False)
        time.sleep(0.001)
        busy.release()
        if len(batch) > 2:
            raise error
        return [2 * batch]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: run_on_gpu(double, np.arange(7))[0].tolist(), range(8)))
    assert results == [[0, 2, 4, 6, 8, 10, 12]] * 8


def test_an_onnx_file_runs_in_halves_on_a_gpu_that_is_short_of_memory(lime_onnx, monkeypatch):
    def on_cuda(model):
        session = sessions._open(model, ["CPUExecutionProvider"])
        outputs = session.run

        def cramped(names, inputs):
            if len(inputs["crops"]) > 2:
                raise RuntimeError(f"{'bfc_arena.cc ' * 30} Failed to allocate memory for buffer")
            return outputs(names, inputs)

        session.run = cramped
        return session, None

    predict = "predict", *BARE[:5], "--model", lime_onnx
    expected = run(*predict, "--device", "cpu").rows
    monkeypatch.setattr(sessions, "_why_no_cuda", lambda: None)
    monkeypatch.setattr(sessions, "_on_cuda", on_cuda)
    result = run(*predict)
    assert result.rows == expected
    assert "Predicted on cuda" in result.err


# Runs each line of standard input as a command, and answers with its outcome and its GPU steps.
_PRETEND_GPU = """
import contextlib, json, runpy, sys
tool = runpy.run_path(sys.argv[1])
import timm, torch, torchvision
from phenocli.classify import network
from phenocli.quadrats import heads
from tests.support import run
heads._EPOCHS = heads._MOST_EPOCHS = network._POOLED_BLOCKS = 1
torch.autocast = lambda *_, **__: contextlib.nullcontext()  # half precision crawls on a CPU
create = timm.create_model
def shallow(name, **options):  # the steps are the same in every block, and pretending is slow
    body = create(name, **options)
    if name.startswith("vit"):
        body.blocks = body.blocks[:1]
    else:
        body.blocks = torch.nn.Sequential(*(stage[:1] for stage in body.blocks))
    return body
timm.create_model = shallow
for line in sys.stdin:
    tool["ops"][0] = 0
    with tool["Devices"](), tool["Rules"]():
        result = run(*json.loads(line), "--debug")
    print(json.dumps([result.status, result.out, result.err, tool["ops"][0]]), flush=True)
"""
QUICK = "--size", 32, "--folds", 2, "--one-split"


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory):
    """Run commands in one process under CUDA's device rules. It says nothing of real kernels."""
    command = sys.executable, "-c", _PRETEND_GPU, SHARED / "tools/pretend_cuda.py"
    # Its cut-down networks must not leave their embeddings in the other tests' cache.
    env = os.environ | {"PHENOCLI_CACHE": str(tmp_path_factory.mktemp("cache"))}
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True, cwd=ROOT, env=env) as process:

        def call(*arguments, uses_it=True):
            print(json.dumps(list(map(str, arguments))), file=process.stdin, flush=True)
            *outcome, steps = json.loads(process.stdout.readline())
            result = Result(*outcome)
            assert result.status == 0, result.err
            assert (steps > 10) == uses_it  # a few only try the card
            return result

        yield call


def probabilities(result):
    return [float(row["p_bare"]) for row in result.rows]


@needs_real_data
@pytest.mark.parametrize(
    "options",
    [
        ("--epochs", 1),
        ("--arch", "dinov2_vit_s_14", "--epochs", 1, "--colour-constancy"),
        ("--arch", "dinov2_vit_s_14", "--mode", "probe"),
    ],
    ids=["fine-tuned MobileNetV3", "fine-tuned transformer", "probed transformer"],
)
def test_classifiers_keep_to_cudas_rules(on_gpu, options, tmp_path):
    table, model = labels(tmp_path, bare=BARE[:4], green=GREEN[:4]), tmp_path / "model"
    assert "mode on cuda" in on_gpu("train", table, *QUICK, *options, "--out", model).err
    predict = "predict", BARE[0], GREEN[0], "--model", model
    expected = probabilities(on_gpu(*predict, "--device", "cpu", uses_it=False))
    assert probabilities(on_gpu(*predict)) == pytest.approx(expected, abs=1e-5)
    assert "on cuda" in on_gpu("explain", TREE, "--model", model, "--out", tmp_path / "why").err
    page = "--count", 1, "--out", tmp_path / "page.html"
    assert "on cuda" in on_gpu("label", TREE, "--model", model, *page).err


@needs_real_data
def test_species_models_keep_to_cudas_rules(on_gpu, tmp_path):
    plants, first, second = tmp_path / "plants", tmp_path / "first", tmp_path / "second"
    taxonomy = put(tmp_path / "taxonomy.csv", write_plants(plants))
    train = "train", plants, "--taxonomy", taxonomy, "--views", 1, "--mosaics", 1
    small = "--arch", "dinov2_vit_s_14", "--size", 32
    assert "on cuda" in on_gpu(*train, *small, "--out", first).err
    assert "on cuda" in on_gpu(*train, "--backbone", first, "--out", second).err
    assert "1 on cuda" in on_gpu("survey", TREE, "--model", second, "--scales", 2).err


@needs_real_data
def test_a_cover_model_stays_on_the_cpu_and_says_so(on_gpu, tmp_path):
    spots = [(path, x, y, name) for path in GREEN[:2] for x, y, name in SPOTS]
    points = put(tmp_path / "points.csv", to_csv([("path", "x", "y", "label"), *spots]))
    train = "train", points, "--folds", 2, "--out", tmp_path / "cover", "--device", "cuda"
    predict = "predict", TREE, "--model", tmp_path / "cover", "--device", "cuda"
    for command in (train, predict):
        assert "on cpu" in on_gpu(*command, uses_it=False).err
        if not torch.cuda.is_available():
            assert run(*command).fails(1, "cannot use a GPU")


@needs_real_data
def test_phenoformer_keeps_to_cudas_rules_and_its_export_needs_no_gpu(on_gpu, tmp_path):
    days = temperatures(2010, 2020)
    leaves = [warm_day(days, date(year, 1, 1), 200) for year in range(2011, 2021)]
    dates = write_dates(tmp_path / "dates.csv", [("a", "beech", "leaf", day) for day in leaves])
    weather = "--weather", write_weather(tmp_path / "weather.csv", days), "--lat", 47
    model, exported = tmp_path / "model", tmp_path / "model.onnx"
    method = "--method", "phenoformer", "--epochs", 2, "--runs", 1
    on_gpu("train-forecast", *weather, "--observations", dates, *method, "--out", model)
    on_gpu("export-onnx", model, "--out", exported, uses_it=False)
    forecast = "forecast", *weather, "--year", 2020, "--model"
    ours, theirs = (on_gpu(*forecast, path, uses_it=False).row for path in (model, exported))
    assert ours == theirs
    assert abs(day_of(ours) - leaves[-1]).days < 30
