"""The three forms of LABELLED. Errors come before any network is loaded."""

import pytest

from phenocli.frames.inputs import Inputs
from phenocli.frames.labels import load_labelled
from tests.support import SAMPLES, TREE, put, run


def test_periods_include_their_last_day_and_otherwise_keeps_to_noted_years(tmp_path):
    stamps = [
        "20220613_235900",
        "20220614_000000",
        "20220703_235900",
        "20220704_000000",
        "20230620_120000",
    ]
    for name in [f"a_{stamp}" for stamp in stamps] + [
        "b_20220620_120000",
        "a_IR_2022_06_20_120000",
    ]:
        put(tmp_path / f"dump/{name}.jpg")
    notes = put(
        tmp_path / "notes.csv", "Notes\n\nStart;End;Label;Camera\n14.06.2022;3.7.2022;bloom;A\n"
    )
    data = load_labelled(Inputs([tmp_path / "dump"]), notes, "rest")
    assert [data.classes[target] for target in data.targets] == ["rest", "bloom", "bloom", "rest"]
    assert [f"{frame.time:%Y%m%d_%H%M%S}" for frame in data.frames] == stamps[:4]


def test_class_folders_are_not_cameras(tmp_path):
    for name in (
        "snow/north/1.jpg",
        "bare/south/2.jpg",
        "bare/3.jpg",
        "bare/bare_20220101_120000.jpg",
    ):
        put(tmp_path / "sorted" / name)
    data = load_labelled(Inputs([tmp_path / "sorted"]))
    assert {frame.camera for frame in data.frames} == {"north", "south", "sorted"}
    assert data.counts == {"bare": 3, "snow": 1}


def test_labels_that_differ_in_case_are_one_class(tmp_path):
    labels = ["snow", "Snow ", "snow", "bare", ""]
    rows = "".join(f"{put(tmp_path / f'{n}.jpg').name},{label}\n" for n, label in enumerate(labels))
    data = load_labelled(Inputs([put(tmp_path / "l.csv", f"path,label\n{rows}")]))
    assert data.counts == {"bare": 1, "snow": 3}


@pytest.mark.parametrize(
    ("notes", "words"),
    [
        ("2022-06-01,2022-06-10,a\n2022-06-10,2022-06-20,b", ["line 3", "overlaps"]),
        ("2022-06-10,2022-06-01,a", ["line 2", "before it starts"]),
        ("2022-06-10,,a", ["line 2", "needs"]),
        ("06/07/2022,08/07/2022,a", ["ambiguous"]),
        ("2021-06-01,2021-06-20,a", ["line 2", "no kept frame"]),
        ("2022-06-01,2022-06-20,a", ["two classes", "--otherwise"]),
    ],
)
def test_faulty_notes(tmp_path, notes, words):
    table = put(tmp_path / "notes.csv", f"start,end,label\n{notes}\n")
    assert run("train", SAMPLES / "dump", "--periods", table, "--out", tmp_path / "m").fails(
        1, *words
    )


def test_notes_must_say_which_camera(tmp_path):
    other = put(tmp_path / "oak_20220620_120000.jpg")
    notes = "--periods", SAMPLES / "field-notes.csv"
    assert run("train", SAMPLES / "dump", other, *notes, "--out", tmp_path / "m").fails(
        1, "lime, oak"
    )


def test_faulty_labels(tmp_path):
    out = "--out", tmp_path / "m"
    put(tmp_path / "sorted/a/1.jpg", TREE)
    put(tmp_path / "sorted/b/Thumbs.db")
    assert run("train", tmp_path / "sorted", *out).fails(1, "sorted/b", "no frames")
    missing = put(tmp_path / "l.csv", f"path,label\n{TREE},a\ngone.jpg,b\n")
    assert run("train", missing, *out).fails(1, "line 3", "gone.jpg")
    twice = put(tmp_path / "l.csv", f"path,label\n{TREE},a\n{TREE},b\n")
    assert run("train", twice, *out).fails(1, "line 3", "line 2")
    assert run("train", SAMPLES / "dump", *out).fails(1, "no labels")
    assert run("train", twice, "--otherwise", "x", *out).fails(2, "--periods")
    assert not (tmp_path / "m").exists()


def test_periods_go_by_the_sites_day_not_by_utc(tmp_path):
    for name in ("2022-06-13T220000Z.jpg", "2022-06-12T220000Z.jpg"):  # mornings in Sydney
        put(tmp_path / "dump" / name)
    sydney = "--lat", "-33.9", "--lon", "151.2", "--tz", "Australia/Sydney"
    run("sunfilter", tmp_path / "dump", *sydney, "--out", tmp_path / "lit.csv")
    notes = put(tmp_path / "notes.csv", "start,end,label\n2022-06-14,2022-06-14,bloom\n")
    data = load_labelled(Inputs([tmp_path / "lit.csv"]), notes, "rest")
    assert [data.classes[target] for target in data.targets] == ["rest", "bloom"]


def test_training_replaces_no_model_of_another_kind(tmp_path):
    put(tmp_path / "model.json", '{"kind": "species"}')
    assert run("train", SAMPLES, "--out", tmp_path).fails(1, "another kind")
    assert run("train", SAMPLES, "--out", tmp_path / "new", "--mode", "probe", "--epochs", 3).fails(
        2, "--epochs"
    )
