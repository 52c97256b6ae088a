import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest

from phenocli.cli.app import COMMANDS
from tests.support import (
    PHENOCLI,
    POZNAN,
    ROOT,
    SAMPLES,
    TREE,
    modules_loaded_by,
    put,
    run,
    run_process,
)


def test_version():
    assert run("--version").out == f"phenocli {version('phenocli')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_and_manual_show_every_command(name):
    pages = (page for page in ROOT.glob("docs/**/*.md") if page.name != "reference.md")
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    assert f"phenocli {name}" in run("--help").out
    assert f"Example: phenocli {name}" in run(name, "--help").out
    assert f"phenocli {name}" in manual
    flags = [flag.option for flag in COMMANDS[name].flags]
    assert [flag for flag in flags if not re.search(f"{flag}(?![-a-z])", manual)] == []


def test_help_loads_no_heavy_package():
    heavy = {"numpy", "cv2", "torch", "timm", "onnxruntime", "xgboost", "sklearn", "polars"}
    assert modules_loaded_by("train", "--help") & heavy == set()


def test_a_frame_command_loads_only_what_it_needs():
    needless = {"pydantic", "yaml", "rich", "scipy", "matplotlib", "jinja2", "onnxruntime"}
    assert modules_loaded_by("greenness", TREE) & needless == set()


def test_help_has_everyday_flags_first_and_research_flags_apart():
    everyday, research = run("train", "--help").out.split("For research:")
    assert everyday.index("--periods CSV") < everyday.index("--time-format CODES")
    assert "--learning-rate" not in everyday
    assert research.index("--learning-rate") < research.index("For a cluster:\n  --scheduler")


def test_wrong_usage_is_status_2():
    assert run("sunfilter", SAMPLES, "--latt", "3").fails(2, "--latt")
    assert run("sunfilter", SAMPLES, "--lon", "3").fails(2, "--lat")
    assert run("sunfilter", SAMPLES, "--lat", "nan", "--lon", "3").fails(2, "--lat")
    assert run("score-exposure", SAMPLES, "--workers", "0").fails(2, "--workers")
    assert run("score-exposure", SAMPLES, "--workers", "1.5").fails(2, "--workers", "whole")
    assert run("sunfilter", SAMPLES, "--lat", "52,4").fails(2, "--lat", "'52,4'")
    assert run("greenness", SAMPLES, "--days", "2").fails(2, "--days", "1, 3")
    assert run("greenness", SAMPLES, "--days").fails(2, "--days")
    assert run("greenness").fails(2, "INPUT... is missing")
    assert run("regions", SAMPLES).fails(2, "--out is missing")
    assert run("evaluate", "a.csv", "b.csv", "c.csv").fails(2, "c.csv")


def test_missing_or_empty_input_is_status_1(tmp_path):
    assert run("score-exposure", tmp_path / "nothing").fails(1, "nothing", "does not exist")
    assert run("score-exposure", tmp_path).fails(1, "No frames")
    assert run("score-exposure", "-").fails(1, "standard input is empty")


def test_debug_shows_the_traceback(tmp_path):
    assert "Traceback" in run_process("--debug", "score-exposure", tmp_path).err
    assert "Traceback" in run_process("score-exposure", tmp_path, "--debug").err


def test_quiet_is_silent_even_with_a_cut_off_frame(tmp_path):
    result = run_process("score-exposure", SAMPLES / "dump", "-q", "--out", tmp_path / "all.csv")
    assert (result.status, result.out, result.err) == (0, "", "")
    assert ",unreadable," in (tmp_path / "all.csv").read_text()


def test_a_closed_pipe_ends_quietly(tmp_path):
    table = put(
        tmp_path / "m.csv", "path\n" + "".join(f"c{n}_20240514_120000.jpg\n" for n in range(3000))
    )
    command = [*PHENOCLI, "sunfilter", table, *POZNAN]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"path,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_a_plain_error():
    with open("/dev/full", "wb") as full:
        done = subprocess.run(
            [*PHENOCLI, "score-exposure", TREE], stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert done.stderr.decode().splitlines() == [
        "Error: Cannot write the output: No space left on device."
    ]


def test_a_failed_write_leaves_the_earlier_output(tmp_path):
    resource = pytest.importorskip("resource")
    out = put(tmp_path / "out.csv", "earlier")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    result = run_process("sunfilter", SAMPLES, *POZNAN, "--out", out, preexec_fn=small_disk)
    assert result.fails(1, "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_out_is_checked_before_the_work(tmp_path):
    frame = put(tmp_path / "a.jpg", TREE)
    assert run("score-exposure", frame, "--out", frame).fails(2, "never overwritten")
    assert run("score-exposure", frame, "--out", tmp_path).fails(1, "is a folder")
    assert run("score-exposure", frame, "--out", tmp_path / "no/a.csv").fails(1, "no folder")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the workers are threads")
def test_a_killed_run_leaves_no_worker_holding_the_pipe(tmp_path):
    for number in range(2000):
        (tmp_path / f"{number}.jpg").symlink_to(TREE)
    command = [*PHENOCLI, "score-exposure", tmp_path, "--workers", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while len(children.read_text().split()) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        assert process.communicate(timeout=30)[0] == b""
