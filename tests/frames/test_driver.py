"""The driver and the public function, on tables in memory."""

from datetime import datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest

import phenocli as pc
from phenocli.frames.dating import Clock, date_frames
from phenocli.frames.driver import Stage, Verdict, run_stage
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, load_frames
from phenocli.frames.manifest import WHY_UNDATED, frames_of, manifest_of_frames, published
from tests.support import POZNAN, SAMPLES, put, run, save

SITE = {"lat": 52.43, "lon": 16.89, "tz": "Europe/Warsaw"}


class Thirds(Stage):
    name, columns, reasons, may_fork = "thirds", ("l_mean", "unfamiliar"), frozenset(["dark"]), True

    def measure(self, picture, frame):
        return picture.pixels().mean()

    def conclude(self, measurements):
        return [
            Verdict([level / 3, False], None if level > 50 else "dark") for level in measurements
        ]


@pytest.mark.parametrize("workers", [1, 2])
def test_numbers_come_back_as_they_are_written(tmp_path, workers):
    for number in range(20):
        save(tmp_path / f"{number:02}.png", np.full((8, 8, 3), 100 if number else 10))
    put(tmp_path / "20.png")
    table = published(run_stage(load_frames(Inputs([tmp_path])), Thirds(), workers))
    assert table["l_mean"].to_list() == [3.33333, *[33.3333] * 19, None]
    assert table["reason"].to_list() == ["dark", *[None] * 19, "unreadable"]
    assert table.schema["unfamiliar"] == pl.Boolean


def test_rows_of_one_frame_are_joined():
    first = pl.DataFrame({"path": ["/a.jpg", "/b.jpg"], "plot": [None, "2"]})
    second = pl.DataFrame({"path": ["/a.jpg"], "plot": ["1"], "keep": [False], "reason": ["bird"]})
    table = load_frames(Inputs([first, second]))
    assert table.select("plot", "keep", "reason").rows() == [
        ("1", False, "bird"),
        ("2", True, None),
    ]


def test_a_table_that_awaits_nothing_gets_empty_columns():
    manifest = load_frames(Inputs([pl.DataFrame({"path": ["/a.jpg"], "keep": [False]})]))
    assert run_stage(manifest, Thirds(), 1)["l_mean"].to_list() == [None]


def test_bare_paths_are_dated(tmp_path):
    paths = "/a_20240514T120000+0200.jpg", "/a_20240514_130000.jpg", str(put(tmp_path / "a.jpg"))
    dated = date_frames(manifest_of_frames(list(map(Frame, paths))), Clock(), 1, "instant")
    assert [frame.time for frame in frames_of(dated)] == [
        datetime(2024, 5, 14, 12, tzinfo=timezone(timedelta(hours=2))),
        datetime(2024, 5, 14, 13),
        None,
    ]
    assert dated[WHY_UNDATED].to_list() == [None, None, "unreadable"]


def test_the_function_equals_the_command(tmp_path, capsys):
    table = pc.sunfilter(SAMPLES / "tonight", **SITE, out=tmp_path / "lit.csv")
    assert capsys.readouterr().out == ""
    assert (tmp_path / "lit.csv").read_text() == run("sunfilter", SAMPLES / "tonight", *POZNAN).out
    assert pc.sunfilter(table, **SITE).equals(table)
    assert pc.sunfilter(tmp_path / "lit.csv", **SITE).equals(table)


def test_the_function_names_its_own_parameters():
    with pytest.raises(pc.UsageError, match="tz='Europe/Warsaw'"):
        pc.sunfilter(SAMPLES / "tonight", lat=52, lon=17)
