"""A run that dies before any one of its writes is finished by the next, file for file."""

import os
import re
import shutil
import sqlite3
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from unittest import mock

import pytest

from phenocli.nightly import measure
from tests.frames.test_films import brinno
from tests.nightly.networks import make_network, night, outputs_of
from tests.support import SAMPLES, put

SEASON = sorted((SAMPLES / "dump").glob("*.jpg"))[::12]


@contextmanager
def keeping_states(results):
    """Copy `results` before each rename and commit, as a kill would leave it."""
    states = []

    def after_a_copy(write):
        def spy(*arguments):
            states.append(shutil.copytree(results, results.with_name(f"state {len(states)}")))
            return write(*arguments)

        return spy

    class Connection(sqlite3.Connection):
        commit = after_a_copy(sqlite3.Connection.commit)

    with (
        mock.patch("os.replace", after_a_copy(os.replace)),
        mock.patch("os.rename", after_a_copy(os.rename)),
        mock.patch("sqlite3.connect", partial(sqlite3.connect, factory=Connection)),
    ):
        yield states


def files_of(results):
    """Return all but the store and the ledger, without the times that copies are named by."""
    timeless = partial(re.sub, rb"-\d{8}-\d{6}", b"")
    files = (file for file in results.rglob("*") if file.is_file())
    return sorted(
        (timeless(bytes(file.relative_to(results))), timeless(file.read_bytes()))
        for file in files
        if file.name not in ("store.sqlite", ".written.json")
    )


def archived_season(folder):
    config = make_network(folder)
    for frame in SEASON:
        put(folder / "lime/archived" / frame.name, frame)
    night(config)
    shutil.rmtree(folder / "lime/archived")
    return config


def first_night(folder):
    return make_network(folder, "    roi_frame: lime/tonight/lime_20230614_060000.jpg\n")


def new_frames_and_an_edited_table(folder):
    night(config := make_network(folder))
    for frame in SEASON:
        put(folder / "lime" / frame.name, frame)
    daily = folder / "results/lime/daily.csv"
    put(daily, daily.read_text().replace("0.", "1.", 1))
    return config


def new_film(folder):
    night(config := make_network(folder, "    date_order: dmy\n    films: true\n"))
    brinno(folder / "lime/TLC00001.AVI", [0, 1], "%d/%m/%Y %H:%M", datetime(2024, 5, 6, 9))
    return config


def new_region(folder):
    config = archived_season(folder)
    return put(config, config.read_text().replace("crown.png", "10,10,100,100"))


def new_name(folder):
    config = archived_season(folder)
    return put(config, config.read_text().replace("  lime:", "  linden:"))


def lost_store(folder):
    config = archived_season(folder)
    (folder / "results/lime/store.sqlite").unlink()
    return config


@pytest.mark.parametrize(
    "prepare",
    [first_night, new_frames_and_an_edited_table, new_film, new_region, new_name, lost_store],
)
def test_the_next_run_gives_a_clean_runs_files(tmp_path, monkeypatch, prepare):
    monkeypatch.setattr(measure, "_FRAMES_PER_COMMIT", 5)
    config, results = prepare(tmp_path), tmp_path / "results"
    with keeping_states(results) as states:
        night(config)
    clean = files_of(results)
    assert any(name.endswith(".part") for state in states for name in outputs_of(state))
    for state in states:
        shutil.rmtree(results)
        state.rename(results)
        night(config)
        assert files_of(results) == clean, state.name
