"""The rules that every frame command keeps."""

import os
import sys

import pytest

from tests.support import FOGGY_TREE, POZNAN, SAMPLES, TREE, put, run, run_process

TOKYO_CLOCK = *POZNAN[:4], "--tz", "Asia/Tokyo"


def test_junk_is_counted_and_link_loops_end(tmp_path):
    put(tmp_path / "a/lime_20220614_120000.JPG")
    for junk in (
        "._x.jpg",
        "Thumbs.db",
        "@eaDir/x.jpg/THUMB.jpg",
        "x.jpg.part",
        "latest.jpg",
        "a.avi",
    ):
        put(tmp_path / "a" / junk)
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "0today").symlink_to(tmp_path / "a")
    result = run("sunfilter", tmp_path, tmp_path / "a/lime_20220614_120000.JPG", *POZNAN)
    assert result.row["path"] == str(tmp_path / "a/lime_20220614_120000.JPG")
    assert "Skipped 6 file(s)" in result.err
    assert "1 of them are films" in result.err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_paths_survive_the_chain(tmp_path):
    names = ["a b,c", 'q"r', "[R][0@0]", "new\nline", "żółć", os.fsdecode(b"\xff"), "x;y", "=a"]
    paths = {str(put(tmp_path / name / "20220614_120000.jpg", TREE)) for name in names}
    scored = run("score-exposure", "-", stdin=run("sunfilter", tmp_path, *POZNAN).out)
    assert {row["path"] for row in scored.rows if row["keep"] == "true"} == paths


def test_order_is_camera_then_time_whatever_the_workers(tmp_path):
    names = ["z/a_20220101_120000.jpg", "b/a_20220102_120000.jpg", "b_20210101_120000.jpg"]
    paths = [str(put(tmp_path / name, TREE)) for name in names]
    assert [row["path"] for row in run("score-exposure", tmp_path).rows] == paths
    outputs = {run("score-exposure", SAMPLES / "dump", "--workers", n).out for n in (1, 5)}
    assert len(outputs) == 1


def test_a_stage_run_twice_replaces_its_own_columns(season):
    assert run("score-exposure", season).out == season.read_text()
    assert run("sunfilter", season, *POZNAN).out == season.read_text()


def test_rejected_rows_pass_without_being_opened():
    table = "path,keep,reason,plot\n/gone/a.jpg,false,night,7\n/gone/b.jpg,FALSE,,8\n"
    rows = run("score-exposure", "-", stdin=table).rows
    assert [(r["keep"], r["reason"], r["plot"], r["l_mean"]) for r in rows] == [
        ("false", "night", "7", ""),
        ("false", "", "8", ""),
    ]


def test_a_corrected_setting_brings_frames_back(tmp_path):
    put(tmp_path / "a_20220614_080000.jpg", FOGGY_TREE)
    wrong = run("sunfilter", tmp_path, *TOKYO_CLOCK)
    right = run("sunfilter", "-", *POZNAN, stdin=wrong.out)
    strict = run("score-exposure", "-", stdin=right.out)
    lenient = run("score-exposure", "-", "--threshold", "0", stdin=strict.out)
    assert [r.row["reason"] for r in (wrong, right, strict, lenient)] == [
        "night",
        "",
        "bad_exposure",
        "",
    ]
    assert float(strict.row["l_mean"]) > 50


def test_lifting_one_rejection_does_not_lift_another(tmp_path):
    put(tmp_path / "a_20220614_010000.jpg", FOGGY_TREE)
    both = run("sunfilter", "-", *POZNAN, stdin=run("score-exposure", tmp_path).out)
    assert both.row["reason"] == "bad_exposure"
    assert run("score-exposure", "-", "--threshold", "0", stdin=both.out).row["reason"] == "night"


@pytest.mark.parametrize("reason", ["", "bird on the lens"])
def test_a_users_rejection_stands(reason):
    table = f"path,keep,reason\n{TREE},false,{reason}\n"
    for command in (
        ["sunfilter", *TOKYO_CLOCK, "--min-elevation", "80"],
        ["sunfilter", *POZNAN],
        ["score-exposure"],
    ):
        result = run(*command, "-", stdin=table)
        assert (result.row["keep"], result.row["reason"]) == ("false", reason)
        table = result.out


def test_an_unreadable_frame_is_tried_again(tmp_path):
    put(tmp_path / "a.jpg", TREE)
    put(tmp_path / "b.jpg")
    first = run("score-exposure", tmp_path)
    put(tmp_path / "b.jpg", TREE)
    assert first.column("reason") == {"a.jpg": "", "b.jpg": "unreadable"}
    assert run("score-exposure", "-", stdin=first.out).column("keep")["b.jpg"] == "true"


def test_kept_only():
    rows = run("sunfilter", SAMPLES / "tonight", *POZNAN, "--kept-only").rows
    assert [row["keep"] for row in rows] == ["true"] * 5


def test_junk_folders_from_a_shell_glob_are_skipped(tmp_path):
    frame = put(tmp_path / "a.jpg", TREE)
    for junk in ("@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", "ROI/mask.jpg", "upload.log"):
        put(tmp_path / junk, TREE)
    result = run("score-exposure", *tmp_path.iterdir())
    assert result.row["path"] == str(frame)
    assert "Skipped 3 file(s)" in result.err


def test_a_class_folder_given_as_the_input_is_no_camera(tmp_path):
    put(tmp_path / "lime/good/1.jpg", TREE)
    assert run("score-exposure", tmp_path / "lime/good").row["camera"] == "lime"


def test_out_does_not_overwrite_a_model_or_labels(tmp_path):
    model, labels = put(tmp_path / "lime.onnx", "weights"), put(tmp_path / "labels.csv", "path")
    assert run("predict", TREE, "--model", model, "--out", model).fails(2, "lime.onnx")
    assert run("train-exposure", labels, "--out", labels).fails(2, "labels.csv")
    assert (model.read_text(), labels.read_text()) == ("weights", "path")


def test_a_slash_names_a_folder_that_is_not_there_yet(tmp_path):
    assert run("sunfilter", TREE, *POZNAN, "--out", f"{tmp_path}/lit/").fails(2, "folder")
    network = "--days", 1, "--format", "phenocam", *POZNAN[:4], "--tz", "UTC+1"
    assert run("greenness", TREE, *network, "--out", f"{tmp_path}/v1.2/").status == 0
    assert [path.name for path in tmp_path.iterdir()] == ["v1.2"]
    assert list((tmp_path / "v1.2").glob("*.csv"))


def test_messages_stay_out_of_the_table_when_standard_error_is_closed():
    result = run_process("sunfilter", TREE, *POZNAN, preexec_fn=lambda: os.close(2))
    assert len(result.rows) == 1


@pytest.mark.parametrize("name", ["snow", "view", "reason"])
def test_a_users_column_is_spared_also_when_its_new_name_is_taken(name):
    row = run("greenness", "-", stdin=f"path,{name},user_{name}\n{TREE},first,second\n").row
    assert (row[f"user_user_{name}"], row[f"user_{name}"]) == ("first", "second")
