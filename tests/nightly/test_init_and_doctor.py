import re
import sys

import numpy as np
import pytest

from phenocli.config import read_network
from tests.support import SAMPLES, TREE, put, run, save, with_exif


def filled_in(tmp_path, folder):
    result = run("init", folder)
    assert result.status == 0, result.err
    text = re.sub(r"(?m)^( +)(lat|lon):", r"\1\2: 17", result.out).replace("  tz:", "  tz: UTC+1")
    return put(tmp_path / "config.yaml", text)


def folders_by_camera(tmp_path, *names):
    for name in names:
        put(tmp_path / "dump" / name, TREE)
    cameras = read_network(filled_in(tmp_path, tmp_path / "dump")).cameras
    return {name: str(one.frames.relative_to(tmp_path / "dump")) for name, one in cameras.items()}


def test_init_tells_cameras_from_dates_and_cards(tmp_path):
    assert folders_by_camera(
        tmp_path,
        "logo.png",
        "one/2024/05/lime_20240501_120000.jpg",
        "one/2024/06/lime_20240601_120000.jpg",
        "oak/card a/20240501_120000.jpg",
        "oak/card b/20240601_120000.jpg",
        *(
            f"{site}/{way}/2024050{day}_120000.jpg"
            for site, way in ("an", "as", "bn")
            for day in (1, 2)
        ),
    ) == {"lime": "one", "oak": "oak", "n": "a/n", "s": "a/s", "b": "b"}


@pytest.mark.parametrize(
    "name", ["no", "~", "a: b # c", "x\n  lat: 1", "[1]", "'\"\\", "Żubr\udcff", "*a"]
)
def test_init_quotes_any_name(tmp_path, name):
    found = folders_by_camera(tmp_path, f"{name}/20240501_120000.jpg")
    assert found == {name.replace("\udcff", "\\xff"): name}


def test_init_says_what_it_saw_and_leaves_the_place_open(tmp_path):
    put(tmp_path / "dump/lime/20240501_120000.jpg", TREE)
    put(tmp_path / "dump/lime/20240603_120000.jpg", "half an upload")
    with_exif(tmp_path / "dump/trail/DCIM/100RECNX/IMG_0001.JPG", "2021:04:11 20:43:09")
    with_exif(tmp_path / "dump/copied/20210531082538.JPG", "2021:04:11 20:43:09")
    result = run("init", tmp_path / "dump", "--out", tmp_path / "config.yaml")
    text = (tmp_path / "config.yaml").read_text()
    assert (result.status, result.out) == (0, "")
    assert "2 frame(s), 2024-05-01 to 2024-06-03, 640x480 px" in text
    assert "1 frame(s), 2021-04-11 to 2021-04-11, 8x8 px\n    # times are in EXIF" in text
    assert text.count("time_from:") == 1
    assert "no lat, lon, tz for lime" in run("doctor", tmp_path / "config.yaml").out


def test_init_never_pools_or_overwrites(tmp_path):
    mixed = (f"all/{site}_20240501_120000.jpg" for site in ("lime", "oak"))
    assert folders_by_camera(tmp_path, *mixed) == {}
    assert "several cameras" in run("init", tmp_path / "dump", "--quiet").err
    before = (tmp_path / "config.yaml").read_bytes()
    assert run("init", SAMPLES, "--out", tmp_path / "config.yaml").fails(1, "never overwrites")
    assert (tmp_path / "config.yaml").read_bytes() == before
    assert run("init", tmp_path / "absent").fails(1, "no folder")
    assert run("init", put(tmp_path / "empty/notes.txt").parent).fails(1, "No frames")


def test_doctor_passes_a_filled_in_config_and_writes_nothing(tmp_path, lime_onnx):
    config = filled_in(tmp_path, SAMPLES / "dump")
    more = {
        "roi": SAMPLES / "ROI/crown.png",
        "weather": SAMPLES / "weather.csv",
        "model": lime_onnx,
    }
    put(config, config.read_text() + "".join(f"    {k}: {path}\n" for k, path in more.items()))
    result = run("doctor", config)
    assert result.status == 0, result.out
    assert all(
        word in result.out for word in ("GPU", "2 classes", "640x480", "lime: weather: from 20")
    )
    assert "PROBLEM" not in run("doctor", config, "--quiet").out
    assert list(tmp_path.iterdir()) == [config]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("roi: small.png", "640x480 px but"),
        ("roi: 600,400,100,100", "reaches outside"),
        ("model: junk", "junk"),
        ("exposure_model: absent.json", "absent.json"),
        ("weather: junk", "junk"),
        ("observations: junk", "junk"),
        ("forecast_model: junk", "junk"),
        ("time_format: '%d.%m.%Y %H'", "time_format"),
        ("wether: x", "Did you mean weather?"),
    ],
)
def test_doctor_names_what_would_stop_a_run(tmp_path, setting, cause):
    put(tmp_path / "lime/20240501_120000.jpg", TREE)
    save(tmp_path / "small.png", np.zeros((48, 64)))
    put(tmp_path / "junk", "not,what\nit,needs\n")
    camera = "".join(f"    {line}\n" for line in ("frames: lime", "lat: 52", "lon: 17", setting))
    config = put(tmp_path / "config.yaml", f"defaults: {{tz: UTC}}\ncameras:\n  lime:\n{camera}")
    result = run("doctor", config, "--quiet")
    assert result.fails(1, "1 problem")
    (problem,) = (line for line in result.out.splitlines() if line.startswith("PROBLEM"))
    assert cause in problem


def test_doctor_finds_a_broken_package(monkeypatch):
    assert run("doctor").status == 0
    monkeypatch.setitem(sys.modules, "simplejpeg", None)
    result = run("doctor")
    assert result.fails(1, "1 problem")
    assert "simplejpeg does not load" in result.out
