import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import filelock
import pytest

from tests.nightly.networks import (
    findings_of,
    frames_of,
    make_network,
    night,
    tables_of,
)
from tests.support import PHENOCLI, ROOT, SAMPLES, TREE, put, run, run_process, with_exif

NEW = "lime/lime_20230701_120000.jpg"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_twenty_kills_lose_and_double_no_row(tmp_path):
    night(config := make_network(tmp_path))
    shutil.copytree(tmp_path / "results", tmp_path / "earlier")
    for frame in sorted((SAMPLES / "dump").glob("*.jpg"))[::5]:
        put(tmp_path / "lime" / frame.name, frame)
    command = [sys.executable, "-m", "tests.nightly.killing", config, tmp_path / "earlier"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    killed, clean = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    assert clean == ("True",) * 20
    assert "True" in killed


def test_a_second_run_leaves_at_once(tmp_path):
    night(config := make_network(tmp_path))
    with filelock.FileLock(tmp_path / "results/.lock"):
        assert run_process("run", config, "--quiet").fails(1, "Another run")


@pytest.mark.parametrize("limit", [3000, 60_000])
def test_a_full_disk_costs_no_earlier_result(tmp_path, limit):
    resource = pytest.importorskip("resource")
    night(config := make_network(tmp_path))
    before = tables_of(tmp_path / "results/lime")
    put(tmp_path / NEW, TREE)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    assert run_process("run", config, preexec_fn=small_disk).fails(1)
    assert tables_of(tmp_path / "results/lime") == before
    night(config)
    assert frames_of(config)[-1]["path"] == str(tmp_path / NEW)


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ("{frames: lime, roi: lost.png}", "lost.png"),
        ("{frames: lime, model: crown.png}", "crown.png"),
        ("{frames: lime, model: lime}", "export-onnx"),
        ("{frames: lime, tz: Mars/Olympus}", "Mars"),
        ("{}", "frames"),
    ],
)
def test_a_broken_camera_costs_no_other(tmp_path, settings, word):
    config = make_network(tmp_path)
    put(config, config.read_text().replace("cameras:", f"cameras:\n  broken: {settings}"))
    result = run("run", config, "--quiet")
    assert (result.status, word in result.err, "bug" in result.err) == (3, True, False)
    assert ("broken", "run_failed") in findings_of(config)
    assert any(row["gcc"] for row in frames_of(config))


def test_broken_weather_leaves_the_earlier_forecast(tmp_path):
    weather = put(tmp_path / "weather.csv", SAMPLES / "weather.csv")
    more = f"    weather: weather.csv\n    observations: {SAMPLES / 'dates.csv'}\n"
    night(config := make_network(tmp_path, more))
    before = (tmp_path / "results/lime/forecast.csv").read_text()
    put(weather, "<html>503</html>")
    put(tmp_path / NEW, TREE)
    night(config)
    assert ("lime", "forecast_failed") in findings_of(config)
    assert (tmp_path / "results/lime/forecast.csv").read_text() == before
    assert frames_of(config)[-1]["path"] == str(tmp_path / NEW)


def test_a_newer_damaged_or_lost_store_costs_no_table(tmp_path):
    night(config := make_network(tmp_path))
    folder = tmp_path / "results/lime"
    before = tables_of(folder)
    with closing(sqlite3.connect(folder / "store.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")
    assert "newer phenocli" in run("run", config).err
    put(folder / "store.sqlite", "not a database" * 99)
    assert "backup" in run("run", config).err
    assert tables_of(folder) == before
    (folder / "store.sqlite").unlink()
    shutil.rmtree(tmp_path / "lime/tonight")
    night(config)
    assert before["frames.csv"] in tables_of(folder).values()


def test_any_camera_name_stays_inside_the_output(tmp_path):
    cameras = ["../up", "=cmd()", "health.csv", "<b>", "."]
    more = "".join(f'  "{name}": {{frames: lime}}\n' for name in cameras)
    night(make_network(tmp_path, more))
    assert len(list((tmp_path / "results").glob("*/frames.csv"))) == len(cameras) + 1
    assert "\n'=cmd()," in (tmp_path / "results/health.csv").read_text()
    assert "<b><" not in (tmp_path / "results/index.html").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="names must be valid text elsewhere")
def test_it_works_in_crons_bare_environment_with_any_file_name(tmp_path):
    config = make_network(tmp_path)
    put(tmp_path / os.fsdecode(b"lime/\xff,\n/\xc3\xa9_20230701_120000.jpg"), TREE)
    result = run_process("run", config, "--quiet", env={}, cwd="/")
    assert (result.status, "failed" in result.err) == (3, False), result.err
    assert b"\xff,\n/\xc3\xa9_2023" in (tmp_path / "results/lime/frames.csv").read_bytes()


def test_an_input_is_never_an_output(tmp_path):
    config = make_network(tmp_path, "    observations: results/lime/dates.csv\n")
    assert run("run", config).fails(1, "observations", "overwrite")


def test_it_is_an_error_every_night_if_no_camera_can_run(tmp_path):
    config = make_network(tmp_path)
    (tmp_path / "crown.png").unlink()
    assert all(run("run", config, "--quiet").fails(1, "crown.png") for _ in range(2))


@pytest.mark.skipif(not shutil.which("setpriv"), reason="setpriv is absent")
def test_what_a_permission_hid_is_read_once_it_is_mended(tmp_path):
    def as_mortal():
        shed = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
        return subprocess.run([*shed, *PHENOCLI, "run", config], capture_output=True, text=True)

    config = make_network(tmp_path)
    named = put(tmp_path / NEW, TREE)
    unnamed = with_exif(tmp_path / "lime/IMG_1.jpg", "2023:07:02 12:00:00")
    closed = put(tmp_path / "lime/closed/lime_20230703_120000.jpg", TREE).parent
    for path in (named, unnamed, closed):
        path.chmod(0)
    assert "Folder unlistable" in as_mortal().stderr
    assert [row["reason"] for row in frames_of(config)[-2:]] == ["unreadable"] * 2
    for path in (named, unnamed, closed):
        path.chmod(0o700)
    as_mortal()
    last = frames_of(config)[-3:]
    assert [row["time_local"][:10] for row in last] == ["2023-07-01", "2023-07-02", "2023-07-03"]
    assert "unreadable" not in [row["reason"] for row in last]
