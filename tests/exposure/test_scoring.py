import csv
import io
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenocli.tables.schema import EXPOSURE, EXPOSURE_FEATURES
from tests.support import (
    DATA,
    FOGGY_TREE,
    SAMPLES,
    SHARED,
    TREE,
    modules_loaded_by,
    needs_real_data,
    pixels_of,
    put,
    read_csv,
    run,
    save,
)

FRAMES = DATA / "frames"


def numbers(row):
    return {name: float(row[name]) for name in EXPOSURE}


def test_features_of_a_picture_worked_out_by_hand(tmp_path):
    # Half pure red (L* 53.24, luma 76), half white, with one edge down the middle.
    picture = np.full((50, 100, 3), 255)
    picture[:, :50, 1:] = 0
    found = numbers(run("score-exposure", save(tmp_path / "a.png", picture)).row)
    expected = {
        "clip_low": 0,
        "clip_high": 0.5,
        "l_mean": 76.62,
        "dynrng": 46.76,
        "entropy": 1,
        "gray_skew": 0,
        "lap_var": 0.02 * 179**2,
        "sobel_mean": 0.02 * 4 * 179 / 255,
        "rms_contrast": 23.38,
        "sat_mean": 0.5,
        "colorfulness": 1.3 * np.hypot(127.5, 63.75),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-6)


@needs_real_data
def test_full_size_agrees_with_the_baseline():
    folder = FRAMES / "neon_sites/images"
    command = [sys.executable, SHARED / "baselines/exposure.py", folder]
    plain = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ours = {row["path"]: numbers(row) for row in run("score-exposure", folder, "--full-size").rows}
    for row in csv.DictReader(io.StringIO(plain)):
        for name in EXPOSURE_FEATURES[:-1]:
            expected = pytest.approx(float(row[name]), rel=0.02, abs=1e-6)
            assert ours[row["path"]][name] == expected, (row["path"], name)


@needs_real_data
@pytest.mark.parametrize(
    "options", [[], ["--full-size"], ["--roi", FRAMES / "dukehw/ROI/example_DB_0001_roi.csv"]]
)
def test_only_the_foggy_duke_frames_go(options):
    reasons = run("score-exposure", FRAMES / "dukehw", *options).column("reason")
    assert {name[7:17]: reason for name, reason in reasons.items() if reason} == {
        "2015_03_01": "bad_exposure",
        "2015_12_01": "bad_exposure",
    }


@needs_real_data
def test_snow_stays():
    rows = run("score-exposure", FRAMES / "canadaojp/labels.csv").rows
    assert {row["keep"] for row in rows if row["label"] == "too_dark"} == {"false"}
    assert np.mean([row["keep"] == "true" for row in rows if row["label"] == "snow"]) > 0.97


@needs_real_data
def test_real_infrared_frames(tmp_path):
    renamed = tmp_path / "frame.jpg"
    renamed.symlink_to(next((FRAMES / "vegindex").rglob("*_IR_*.jpg")))
    reconyx = sorted((DATA / "cameras").glob("reconyx*/*.JPG"))
    rows = run("score-exposure", renamed, *reconyx, "--time-from", "exif").rows
    assert [row["reason"] for row in rows] == ["infrared"] * 3
    assert run("score-exposure", renamed, "--keep-infrared").row["keep"] == "true"


@pytest.mark.parametrize("flags", [(), ("--roi", FRAMES / "pointreyes/ROI/slope.png")])
@needs_real_data
def test_a_coast_keeps_its_overcast_days_and_loses_fog_and_blur(flags):
    labelled = read_csv(FRAMES / "pointreyes/exposure_labels.csv")
    kept = run("score-exposure", FRAMES / "pointreyes/images", *flags).column("keep")
    wrong = [
        r for r in labelled if (kept[Path(r["path"]).name] == "true") != (r["label"] == "good")
    ]
    assert wrong == []


@needs_real_data
def test_real_smoke_goes_and_a_snowfield_stays():
    for row in run("score-exposure", FRAMES / "neon_smoke/labels.csv").rows:
        assert row["reason"] == {"smoke": "bad_exposure", "clear": ""}[row["label"]], row["path"]
    snow = DATA / "cameras/wingscapes_timelapsecam_pro"
    grey_day = FRAMES / "canadaojp/images/canadaojp_2019_01_01_120000.jpg"
    assert [row["keep"] for row in run("score-exposure", snow, grey_day).rows] == ["true"] * 2


def test_the_sample_season(season):
    rejected = {row["time_local"][5:16]: row["reason"] for row in read_csv(season) if row["reason"]}
    assert rejected == {
        **dict.fromkeys(["05-09 00:00", "06-18 23:30", "11-05 20:00"], "night"),
        **dict.fromkeys(["04-04 08:00", "10-11 09:00", "07-23 06:30"], "bad_exposure"),
        **dict.fromkeys(["04-19 05:20", "09-16 19:25"], "bad_exposure"),
        "08-12 14:00": "unreadable",
    }
    assert sum(path.stat().st_size for path in SAMPLES.rglob("*")) < 5_000_000


def stamped(picture, style):
    picture = np.ascontiguousarray(picture, np.uint8).copy()
    if style == "border":
        return cv2.copyMakeBorder(picture, 40, 40, 60, 60, cv2.BORDER_CONSTANT, value=0)
    if style == "black bar":
        picture[-36:] = 0
    elif style == "blue plate":
        picture[:30, :420] = (40, 40, 150)
    place = (6, len(picture) - 12 if style == "black bar" else 20)
    ink = (0, 0, 0) if style == "bare text" else (255, 255, 255)
    return cv2.putText(picture, "Lime - Mon Apr 04 2022 08:00:00 CEST", place, 0, 0.55, ink, 1)


@pytest.mark.parametrize("style", ["border", "black bar", "blue plate", "bare text"])
def test_banners_and_borders_are_not_picture(tmp_path, style):
    foggy = pixels_of(FOGGY_TREE)
    plain = numbers(run("score-exposure", FOGGY_TREE, "--full-size").row)
    row = run("score-exposure", save(tmp_path / "a.png", stamped(foggy, style)), "--full-size").row
    assert row["reason"] == "bad_exposure"
    for name in ("clip_low", "lap_var", "rms_contrast", "l_mean"):
        assert float(row[name]) == pytest.approx(plain[name], rel=0.15)


def test_grey_is_infrared_but_black_and_white_are_badly_exposed(tmp_path):
    grey = np.dstack([pixels_of(TREE)[..., 1]] * 3)
    save(tmp_path / "grey.jpg", stamped(grey, "blue plate"))
    save(tmp_path / "black.jpg", 0 * grey)
    save(tmp_path / "white.jpg", 0 * grey + 255)
    result = run("score-exposure", tmp_path)
    assert result.column("reason") == {
        "grey.jpg": "infrared",
        "black.jpg": "bad_exposure",
        "white.jpg": "bad_exposure",
    }
    assert result.column("brisque")["black.jpg"] == "100"
    assert run("score-exposure", tmp_path, "--keep-infrared").column("keep")["grey.jpg"] == "true"


def test_a_grey_day_is_not_infrared_but_a_tinted_night_mode_is(tmp_path):
    tree = pixels_of(TREE).astype(float)
    grey = tree.mean(axis=2, keepdims=True).round()
    save(tmp_path / "faint.png", (grey + 0.02 * (tree - grey)).round())
    save(tmp_path / "tinted.png", grey + np.array([1, 0, -1]))
    expected = {"faint.png": "", "tinted.png": "infrared"}
    assert run("score-exposure", tmp_path).column("reason") == expected
    assert run("greenness", tmp_path).column("reason") == expected


def under_grey_sky(ground):
    """Return a view of mostly sky, whose exposure leaves the ground dark."""
    view = np.linspace(205, 170, 480)[:, None, None] * np.ones((640, 3)) + [0, 0, 4]
    view[340:] = ground[130:270, :640]
    return view


def test_the_frame_shows_the_weather_and_the_region_only_its_clipping(tmp_path):
    view = under_grey_sky(0.3 * cv2.resize(pixels_of(TREE)[:, 170:470], (640, 480)))
    save(tmp_path / "clear.jpg", view)
    save(tmp_path / "fog.jpg", 0.12 * view + 160)
    view[400:, :100] = 0
    save(tmp_path / "black.jpg", view)
    kept = run("score-exposure", tmp_path, "--roi", "20,420,60,40").column("keep")
    assert kept == {"clear.jpg": "true", "fog.jpg": "false", "black.jpg": "false"}
    assert run("score-exposure", tmp_path / "black.jpg").row["keep"] == "true"


def test_smoke_and_magenta_go_and_autumn_stays(tmp_path):
    tree = pixels_of(TREE).astype(float)
    save(tmp_path / "smoke.jpg", (0.7 * tree + 50) * [1.15, 0.72, 0.3])
    save(tmp_path / "magenta.jpg", tree @ np.array([[1, 0, 0], [0.55, 0.75, 0.5], [0, 0, 0.7]]))
    put(tmp_path / "autumn.jpg", SAMPLES / "dump/lime_20221016_120000.jpg")
    reasons = run("score-exposure", tmp_path).column("reason")
    assert reasons == {"smoke.jpg": "bad_exposure", "magenta.jpg": "bad_exposure", "autumn.jpg": ""}


@pytest.mark.parametrize("kind", ["noise", "smear", "grey", "green"])
def test_rows_that_are_no_picture_make_a_frame_corrupt(tmp_path, kind):
    frame = pixels_of(TREE)
    start = len(frame) // 2
    frame[start:] = {
        "noise": np.random.default_rng(0).integers(256, size=frame[start:].shape),
        "smear": frame[start],
        "grey": 128,
        "green": (0, 135, 0),
    }[kind]
    row = run("score-exposure", save(tmp_path / "a.jpg", frame)).row
    assert (row["reason"], row["exposure_score"]) == ("corrupt", "0.000000")


def test_a_verdict_does_not_depend_on_the_batch(season):
    alone = run("score-exposure", FOGGY_TREE).row
    (among,) = (row for row in read_csv(season) if row["path"] == alone["path"])
    assert numbers(alone) == numbers(among)


def test_blur_is_caught_at_any_resolution(tmp_path):
    for width in (320, 1296, 3000):
        frame = cv2.resize(pixels_of(TREE), (width, width * 3 // 4), interpolation=cv2.INTER_AREA)
        save(tmp_path / f"{width}/sharp.jpg", frame, quality=90)
        save(tmp_path / f"{width}/blurred.jpg", cv2.GaussianBlur(frame, (0, 0), width / 120))
        blurred, sharp = run("score-exposure", tmp_path / str(width)).rows
        assert (blurred["keep"], sharp["keep"]) == ("false", "true")
        assert float(blurred["brisque"]) > float(sharp["brisque"]) + 20


@given(st.integers(1, 900), st.integers(1, 70), st.booleans(), st.integers(0, 255))
def test_any_shape_gets_finite_numbers(tmp_path_factory, long, short, upright, spread):
    shape = (long, short, 3) if upright else (short, long, 3)
    picture = np.random.default_rng(0).integers(spread + 1, size=shape)
    path = save(tmp_path_factory.getbasetemp() / "shape.jpg", picture)
    assert np.isfinite(list(numbers(run("score-exposure", path).row).values())).all()


def test_scoring_loads_neither_xgboost_nor_torch():
    assert modules_loaded_by("score-exposure", TREE) & {"xgboost", "torch", "sklearn"} == set()


@pytest.mark.parametrize("command", ["score-exposure", "greenness"])
@pytest.mark.parametrize(
    ("height", "box"), [(1, "0,0,1296,1"), (960, "1,1,1295,2"), (960, "0,892,1296,2")]
)
def test_the_thinnest_frames_and_boxes_are_measured(tmp_path, command, height, box):
    frame = save(tmp_path / "a.png", np.full((height, 1296, 3), (60, 120, 20), np.uint8))
    row = run(command, frame, "--roi", box).row
    name, value = ("gcc", 120 / 200) if command == "greenness" else ("sat_mean", 100 / 120)
    assert float(row[name]) == pytest.approx(value, abs=1e-4)
