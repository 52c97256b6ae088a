"""Odd paths, odd locales, and systems that cannot fork."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from phenocli.config import folder_name
from tests.quadrats.plants import write_colour_model
from tests.support import PHENOCLI, POZNAN, SAMPLES, TREE, put, run

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's names and locales")
ODD = "a b,c;'d' \"e\" [f] (g) {h} $i$ #j %k \\l\nżółć"
FRAMES = sorted((SAMPLES / "dump").glob("*_120000.jpg"))[::8]


def rows_of(path):
    return run("sunfilter", path, *POZNAN).rows


@on_linux
@pytest.mark.parametrize("name", [ODD, os.fsdecode(b"Bl\xfcte")], ids=["marks", "latin-1 bytes"])
def test_an_odd_folder_survives_the_whole_chain(tmp_path, lime_onnx, name):
    top = tmp_path / name
    dump = top / name  # the camera is named after it, too
    paths = {str(put(dump / frame.name.removeprefix("lime_"), frame)) for frame in FRAMES}
    model, mask = put(top / "lime.onnx", lime_onnx), put(top / "m.png", SAMPLES / "ROI/crown.png")
    flora = put(top / "flora.onnx", write_colour_model(tmp_path / "flora.onnx"))
    table, periods = top / "frames.csv", top / "gcc.csv"
    for words in (
        ("sunfilter", dump, *POZNAN, "--out", table),
        ("score-exposure", table, "--out", table, "--link-to", top / "links"),
        ("greenness", table, "--roi", mask, "--out", table, "--copy-to", top / "copies"),
        ("predict", table, "--model", model, "--out", table),
        ("greenness", table, "--days", 3, "--out", periods),
        ("dates", table, "--plot", top / "season.png", "--out", top / "dates.csv"),
        ("dates", periods, "--plot", top / "season.svg"),
        ("evaluate", table, SAMPLES / "field-notes.csv", "--otherwise", "not_flowering"),
        ("label", table, "--model", model, "--count", 2, "--out", top / "label.html"),
        ("survey", min(paths), "--model", flora, "--overlay", top / "overlays"),
        ("init", dump, "--out", top / "night.yaml"),
    ):
        result = run(*words)
        assert result.status == 0, (words[0], result.err)
    assert {row["path"] for row in rows_of(table) if row["predicted"]} == paths
    assert len(list((top / "copies").glob("*.jpg"))) == len(paths)
    config = top / "night.yaml"
    site = "defaults: {lat: 52.43, lon: 16.89, tz: Europe/Warsaw, model: lime.onnx}"
    put(config, f"{site}\ncameras:\n  lime: {{frames: copies}}")
    assert run("run", config).status in (0, 3)
    assert sum(bool(row["predicted"]) for row in rows_of(top / "results/lime/frames.csv")) == len(
        paths
    )


@pytest.fixture(params=["C", "de_DE.ISO-8859-1"])
def in_locale(request, tmp_path):
    settings = {"LC_ALL": request.param, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    if request.param != "C":
        settings["LOCPATH"] = str(tmp_path)
        build = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / request.param]
        if not shutil.which(build[0]) or subprocess.run(build, capture_output=True).returncode:
            pytest.skip("the sources of locales are absent")

    def call(*words, stdin=b""):
        options = {"input": stdin, "env": os.environ | settings, "capture_output": True}
        return subprocess.run([*PHENOCLI, *words], **options, check=True).stdout

    return call


@on_linux
def test_the_locale_changes_nothing(tmp_path, in_locale):
    dump = put(tmp_path / "Łąka/20220614_120000.jpg", TREE).parent
    lit = in_locale("sunfilter", dump, *POZNAN, "--camera", "Süd".encode())
    assert lit.decode() == run("sunfilter", dump, *POZNAN, "--camera", "Süd").out
    scored = run("score-exposure", "-", stdin=lit.decode())
    assert in_locale("score-exposure", "-", stdin=lit).decode() == scored.out
    assert scored.row["keep"] == "true"


def test_threads_give_what_forked_workers_give():
    words = "score-exposure", *FRAMES, "--workers", 2
    forked = run(*words)
    system = SimpleNamespace(platform="win32", stderr=mock.Mock(isatty=bool))
    with (
        mock.patch("phenocli.frames.parallel.sys", system),
        mock.patch("os.fork", None, create=True),
    ):
        assert run(*words).rows == forked.rows


def test_folders_without_numbers_are_all_searched(tmp_path):
    """Some network drives have no inode numbers."""
    for camera in "ab":
        put(tmp_path / camera / TREE.name)

    def stat(path, *, real=os.stat, **options):
        mode, _, *rest = real(path, **options)
        return os.stat_result((mode, 0, *rest))

    with mock.patch("os.stat", stat):
        assert len(run("sunfilter", tmp_path, *POZNAN).rows) == 2


@on_linux
def test_links_that_lead_to_themselves(tmp_path):
    put(tmp_path / "dump" / TREE.name, TREE)
    loop = tmp_path / "dump/lime_20220615_120000.jpg"
    for link in (loop, tmp_path / "loop"):
        link.symlink_to(link)
    reasons = run("score-exposure", tmp_path / "dump").column("reason")
    assert reasons == {TREE.name: "", loop.name: "unreadable"}
    for flag in ("--out", "--roi", "--model", "--link-to", "--copy-to"):
        assert run("score-exposure", TREE, flag, tmp_path / "loop").fails(1, "loop")
    assert run("score-exposure", tmp_path / "loop").fails(1, "loop")


def test_a_camera_is_not_named_as_a_device_of_windows():
    assert [folder_name(name) for name in ("con", "Aux.1", "control")] == [
        "%63on",
        "%41ux.1",
        "control",
    ]
