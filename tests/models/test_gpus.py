"""GPUs that are too old or too small, and every torch path under CUDA's device rules."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from phenocli.models.devices import run_on_gpu
from tests.classify.test_training import BARE, GREEN, labels
from tests.quadrats.test_training import write_plants
from tests.support import SHARED, TREE, needs_real_data, put, run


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


def test_a_card_without_kernels_is_named_and_the_cpu_takes_over(lime_folder, old_card):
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


_ON_PRETEND_GPU = """
import contextlib, json, runpy, sys
tool = runpy.run_path(sys.argv[1])
import timm, torch, torchvision
from phenocli.cli.app import main
from phenocli.quadrats import heads
heads._EPOCHS = heads._MOST_EPOCHS = 1
torch.autocast = lambda *_, **__: contextlib.nullcontext()  # half precision crawls on a CPU
with tool["Devices"](), tool["Rules"]():
    for command in json.loads(sys.argv[2]):
        assert main([*command, "--device", "cuda", "--debug"]) == 0
"""


@needs_real_data
def test_training_and_running_keep_to_cudas_device_rules(tmp_path):
    table, small = labels(tmp_path, bare=BARE[:4], green=GREEN[:4]), ("--size", "32")
    taxonomy = put(tmp_path / "taxonomy.csv", write_plants(tmp_path / "plants"))
    quick = *small, "--folds", "2", "--one-split"
    commands = [
        ["train", table, *quick, "--epochs", "1", "--out", "tuned"],
        [
            "train",
            table,
            *quick,
            "--mode",
            "probe",
            "--arch",
            "vit_small_patch14_dinov2",
            "--out",
            "probed",
        ],
        ["predict", TREE, "--model", "probed"],
        ["explain", TREE, "--model", "tuned", "--out", "why"],
        [
            "train",
            "plants",
            "--taxonomy",
            taxonomy,
            "--arch",
            "mobilenet_v3_large",
            *small,
            "--views",
            "0",
            "--mosaics",
            "1",
            "--out",
            "flora",
        ],
        ["survey", TREE, "--model", "flora", "--scales", "2"],
    ]
    arguments = SHARED / "tools/pretend_cuda.py", json.dumps(commands, default=str)
    done = subprocess.run(
        [sys.executable, "-c", _ON_PRETEND_GPU, *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert done.stderr.count("on cuda") == len(commands)
