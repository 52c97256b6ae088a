"""Real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest

from tests.nightly.networks import make_network, night, outputs_of, watching
from tests.quadrats.plants import write_colour_model
from tests.support import POZNAN, SAMPLES, run, with_exif

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self._folder, self.workers = stack, folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]
        self.client = stack.enter_context(distributed.Client(self.address, set_as_default=False))

    def add_workers(self, count):
        flags = "--nthreads", "1", "--no-nanny", "--local-directory", self._folder
        self.workers += [self._start("worker", self.address, *flags) for _ in range(count)]
        self.client.wait_for_workers(len(self.workers), timeout=120)

    def _start(self, role, *flags):
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", "dask", role, *local, *flags]
        impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=impatient)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        started = Cluster(stack, tmp_path_factory.mktemp("dask"))
        started.add_workers(2)
        yield started


def on_cluster(cluster, *arguments):
    with watching() as opened_here:
        result = run(*arguments, "--scheduler", cluster.address)
    assert opened_here == []
    return result


def test_every_stage_gives_the_local_output(cluster, lime_onnx, tmp_path):
    with_exif(tmp_path / "IMG_1.jpg", "2023:07:01 12:00:00")
    for command, *flags in (
        ("sunfilter", tmp_path, *POZNAN),
        ("score-exposure",),
        ("greenness", "--roi", SAMPLES / "ROI/crown.png"),
        ("predict", "--model", lime_onnx),
    ):
        arguments = command, SAMPLES / "dump", *flags
        assert on_cluster(cluster, *arguments).rows == run(*arguments).rows


def test_training_gives_the_local_model(cluster, season, tmp_path):
    notes = "--periods", SAMPLES / "field-notes.csv", "--otherwise", "not_flowering"
    arguments = "train", season, *notes, "--roi", "200,50,250,250", "--size", 64, "--mode", "probe"
    arguments += "--arch", "mobilenet_v3_large"
    assert on_cluster(cluster, *arguments, "--out", tmp_path / "far").status == 0
    assert run(*arguments, "--out", tmp_path / "near").status == 0
    far, near = (
        json.loads((tmp_path / name / "model.json").read_text()) for name in ("far", "near")
    )
    assert (far["weights"], far["region"]) == (near["weights"], near["region"])


def test_survey_gives_the_local_output(cluster, tmp_path):
    model = write_colour_model(tmp_path / "colours.onnx")
    arguments = "survey", SAMPLES / "tonight", "--model", model, "--no-cache"
    assert on_cluster(cluster, *arguments).rows == run(*arguments).rows


def test_run_gives_the_local_output(cluster, tmp_path):
    night(config := make_network(tmp_path))
    local = outputs_of(tmp_path / "results")
    shutil.rmtree(tmp_path / "results")
    on_cluster(cluster, "run", config)
    assert outputs_of(tmp_path / "results") == local


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_a_worker_that_cannot_see_the_frames_is_an_error(cluster, tmp_path):
    with (SAMPLES / "ROI/crown.png").open("rb") as stream:
        only_here = tmp_path / "a.png"
        only_here.symlink_to(f"/proc/self/task/{threading.get_native_id()}/fd/{stream.fileno()}")
        assert on_cluster(cluster, "greenness", only_here).fails(1, "worker cannot read", "a.png")


def test_a_killed_worker_changes_nothing(cluster, tmp_path):
    for number, frame in enumerate(sorted((SAMPLES / "dump").glob("*.jpg")) * 6):
        (tmp_path / f"{number}.jpg").symlink_to(frame)

    def kill_one_at_work():
        while sum(bool(tasks) for tasks in cluster.client.processing().values()) < 2:
            time.sleep(0.01)
        cluster.workers[0].kill()

    killer = threading.Thread(target=kill_one_at_work, daemon=True)
    killer.start()
    result = on_cluster(cluster, "score-exposure", tmp_path)
    assert cluster.workers[0].poll() is not None
    assert result.rows == run("score-exposure", tmp_path).rows


def test_a_scheduler_that_dies_is_an_error(cluster, monkeypatch):
    monkeypatch.setattr("phenocli.frames.cluster._CONNECT_S", 2)
    original = distributed.Client.submit

    def submit(*arguments, **options):
        future = original(*arguments, **options)
        cluster.scheduler.kill()
        return future

    monkeypatch.setattr(distributed.Client, "submit", submit)
    assert on_cluster(cluster, "greenness", SAMPLES / "dump").fails(1, "scheduler")
    assert not logging.getLogger("distributed.client").isEnabledFor(logging.ERROR)  # a traceback


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr("phenocli.frames.cluster._CONNECT_S", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert run("greenness", SAMPLES, "--scheduler", address).fails(1, address)
    assert run("greenness", SAMPLES, "--scheduler", "nonsense://").fails(2, "--scheduler")
