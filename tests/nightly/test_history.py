"""No run makes a measured row disappear, nor the dates that rest on it."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from unittest import mock

import pytest

from phenocli.frames.frame import FrameError
from phenocli.frames.pictures import Picture
from tests.nightly.histories import History
from tests.nightly.networks import findings_of, frames_of, make_network, night
from tests.support import FOGGY_TREE, SAMPLES, TREE, put, read_csv, run, with_exif

OTHER_DAY = SAMPLES / "dump/lime_20220310_120000.jpg"


@pytest.fixture
def config(tmp_path):
    night(path := make_network(tmp_path))
    return path


@pytest.mark.parametrize("seed", [73, 113, 137])  # benchmarks/nightly_histories.py plays 200
def test_a_random_history_ends_as_a_fresh_run_does(tmp_path, seed):
    assert History(tmp_path, seed).play() == []


def test_an_older_backup_gets_the_later_rows_from_the_table(config):
    store = config.parent / "results/lime/store.sqlite"
    backup = store.read_bytes()
    put(config.parent / "lime/lime_20230701_120000.jpg", TREE)
    night(config)
    before, table = frames_of(config), (store.parent / "frames.csv").read_bytes()
    shutil.rmtree(config.parent / "lime")
    put(store, backup)
    pictures = {path: path.read_bytes() for path in store.parent.rglob("2023-*")}
    result = run("run", config, "--quiet")
    assert (result.status, "Store lost" in result.err) == (3, True)
    assert frames_of(config) == before
    assert {path: path.read_bytes() for path in store.parent.rglob("2023-*")} == pictures != {}
    assert [copy.read_bytes() for copy in store.parent.glob("frames-of-*.csv")] == [table]
    assert run("run", config, "--quiet").status == 0


def test_rows_taken_back_do_not_pass_for_those_of_a_new_region(config):
    before = frames_of(config)
    shutil.rmtree(config.parent / "lime/tonight")
    (config.parent / "results/lime/store.sqlite").unlink()
    first = config.read_text()
    night(put(config, first.replace("crown.png", "200,100,200,200")))
    assert {row["stale"] for row in frames_of(config) if row["gcc"]} == {"exposure greenness"}
    night(put(config, first))
    assert frames_of(config) == before


def test_the_days_that_a_new_mask_voids_are_kept_as_a_copy(config):
    daily = (config.parent / "results/lime/daily.csv").read_bytes()
    shutil.rmtree(config.parent / "lime/tonight")
    night(put(config, config.read_text().replace("crown.png", "200,100,200,200")))
    assert [copy.read_bytes() for copy in config.parent.glob("*/lime/daily-of-*")] == [daily]


def test_cameras_that_swap_names_keep_their_own_years(tmp_path):
    config = make_network(tmp_path, "  oak: {frames: oak}\n")
    put(tmp_path / "oak/20230701_120000.jpg", TREE)
    night(config)
    limes = len(frames_of(config))
    for folder in ("lime", "oak"):
        shutil.rmtree(tmp_path / folder)
    swapped = config.read_text().replace("  oak:", "  x:").replace("  lime:", "  oak:")
    night(put(config, swapped.replace("  x:", "  lime:")))
    assert (len(frames_of(config, "oak")), len(frames_of(config))) == (limes, 1)


def test_a_new_camera_is_told_of_results_that_no_camera_has(config):
    night(put(config, config.read_text().replace("lime", "linden")))
    assert ("linden", "results_left") in findings_of(config)
    assert frames_of(config)


def test_a_camera_pointed_at_a_removed_one_s_frames_gets_its_own_years_back(tmp_path):
    config = make_network(tmp_path)
    right = config.read_text()
    put(tmp_path / "oak/20230701_120000.jpg", TREE)
    night(put(config, right + "  oak: {frames: oak}\n"))
    before = frames_of(config)
    shutil.rmtree(tmp_path / "lime/tonight")
    night(put(config, right.replace("frames: lime", "frames: oak")))
    assert ("lime", "results_left") in findings_of(config)
    night(put(config, right))
    assert frames_of(config) == before


def test_a_second_reset_that_reuses_a_name_adds_a_row(config):
    for picture in (TREE, OTHER_DAY):
        put(config.parent / "lime/lime_20000101_120000.jpg", picture)
        night(config)
    reset = [row for row in frames_of(config) if row["reason"] == "clock_reset"]
    assert len({row["gcc"] for row in reset}) == len(reset) == 2


def test_a_foggy_picture_in_a_measured_frame_s_place_costs_nothing(config):
    before = frames_of(config)
    put(config.parent / "lime/tonight/lime_20230613_120000.jpg", FOGGY_TREE)
    night(config)
    assert frames_of(config) == before


def test_a_touch_moves_no_frame_that_its_file_s_time_dates(tmp_path):
    config = make_network(tmp_path, "    time_from: mtime\n", frames=())
    frame = put(tmp_path / "lime/a.jpg", TREE)
    os.utime(frame, (datetime(2023, 7, 1, 10, tzinfo=UTC).timestamp(),) * 2)
    night(config)
    frame.touch()
    night(config)
    assert [row["time_local"] for row in frames_of(config)] == ["2023-07-01 12:00:00"]


def test_a_late_meta_file_is_read_and_nothing_else(config):
    put(config.parent / "lime/tonight/lime_20230613_120000.meta", "exposure=99\nbalance=1\n")
    assert night(config) == ["lime_20230613_120000.jpg"]
    daily = read_csv(config.parent / "results/lime/daily.csv")
    assert [row["image_count"] for row in daily if row["date"] == "2023-06-13"] == ["0"]


def test_a_new_release_tries_again_what_the_last_could_not_read(tmp_path):
    config = make_network(tmp_path)
    with mock.patch.object(Picture, "pixels", side_effect=FrameError("unreadable", "odd")):
        night(config)
    assert night(config) == []
    with mock.patch("phenocli.nightly.scan.__version__", "99"):
        night(config)
    assert [row["reason"] for row in frames_of(config)] == ["", "", "night", "bad_exposure", "", ""]


def test_one_odd_exif_time_passes_and_a_copied_card_does_not(config):
    with_exif(config.parent / "lime/lime_20230701_120000.jpg", "2021:04:11 09:00:00")
    night(config)
    with_exif(config.parent / "lime/lime_20230701_120001.jpg", "2021:04:12 09:00:00")
    assert run("run", config).fails(1, "time_from: exif")


@pytest.mark.parametrize("table", ["lime/frames.csv", "lime/dates.csv", "daily.csv"])
def test_an_edited_table_is_kept_and_told_once(config, table):
    path = config.parent / "results" / table
    ours = path.read_text()
    put(path, edited := ours.replace("2023-06-13 12", "2023-06-13 11").replace("2023,", "2024,"))
    result = run("run", config, "--quiet")
    assert (result.status, "events file" in result.err) == (3, True)
    assert [copy.read_text() for copy in path.parent.glob("*-edited-*")] == [edited]
    assert path.read_text() == ours
    assert run("run", config, "--quiet").status == 0


def test_a_locked_store_is_not_called_damaged(config):
    connect = sqlite3.connect
    with closing(connect(config.parent / "results/lime/store.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with mock.patch("sqlite3.connect", lambda path, **_: connect(path, timeout=0)):
            said = run("run", config).err
    assert ("locked" in said, "move it away" in said) == (True, False)


def test_out_replaces_neither_a_store_nor_a_file_of_the_config(config):
    weather = put(config.parent / "weather.csv", SAMPLES / "weather.csv")
    put(config, config.read_text() + "    weather: weather.csv\n")
    own = "sunfilter", TREE, "--config", config, "--camera", "lime", "--out"
    assert run(*own, weather).fails(2, "weather of lime")
    backup = put(config.parent / "store.bak", config.parent / "results/lime/store.sqlite")
    assert run(*own, backup).fails(1, "is a store")
