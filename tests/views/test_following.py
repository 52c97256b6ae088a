from datetime import timedelta

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phenocli as pc
from phenocli.views import tracking
from tests.support import DATA, needs_real_data, put, run, save
from tests.views.scenes import ASH, BOX, LEAFY, SIZE, SKY_ROWS, START, moved, scene, shoot

LEAF_GCC = pytest.approx(LEAFY[1] / sum(LEAFY), abs=0.006)  # 0.481; the ground has 0.333
STILL = scene()
MEADOW = np.vstack([STILL[:SKY_ROWS], STILL[SKY_ROWS:] * (0.8, 1.1, 0.8)])
FOG = np.full_like(STILL, 170)


def greenness(folder, *flags, roi=BOX):
    return run("greenness", folder, "--roi", roi, "--workers", 1, *flags)


def followed(folder, pictures, **options):
    return greenness(folder, "--roi-frame", shoot(folder, pictures, **options)[0])


def views(result, column="view"):
    return [row[column] for row in result.rows]


def gcc(result):
    return [float(row["gcc"]) for row in result.rows]


@settings(max_examples=6)
@given(st.integers(-30, 60), st.integers(-40, 40), st.integers(-15, 15), st.floats(0.85, 1.2))
def test_a_region_follows_any_pan_turn_and_zoom(tmp_path_factory, right, down, turn_deg, zoom):
    later = moved(STILL, right, down, turn_deg, zoom)
    result = followed(tmp_path_factory.mktemp("cam"), [STILL, later])
    assert gcc(result)[1] == pytest.approx(gcc(result)[0], abs=0.008)
    assert views(result) == ["1", "1"]


def test_an_unmoved_camera_is_measured_as_drawn(tmp_path):
    paths = shoot(tmp_path, [STILL, moved(scene(0.5), 1), scene(0)])
    result = greenness(tmp_path, "--roi-frame", paths[0])
    assert result.rows == [greenness(path).row for path in paths]
    assert "moved" not in result.err


def test_the_frame_at_which_it_moved_is_found_and_told_once(tmp_path):
    result = followed(tmp_path, [STILL] * 11 + [moved(STILL, 50)] * 6, every=timedelta(hours=3))
    assert gcc(result) == [LEAF_GCC] * 17
    assert result.err.count("moved 50 px (50 right)") == 1
    assert "Warning" not in result.err


def test_slow_creep_is_followed_through_a_change_of_season(tmp_path):
    result = followed(tmp_path, [moved(scene(day / 23), day) for day in range(24)])
    assert gcc(result)[-1] == pytest.approx(0.481, abs=0.01)  # 0.42 where it was drawn


def test_a_new_frame_size_is_followed(tmp_path):
    result = followed(tmp_path, [STILL, cv2.resize(STILL, (480, 360)), STILL[30:210]])
    assert gcc(result) == [LEAF_GCC] * 3
    assert "320x240 to 480x360" in result.err


def test_fog_and_snow_are_no_moves(tmp_path):
    snow = scene(seed=1) * 0.3 + 170
    shoot(tmp_path, [STILL] * 3 + [FOG] + [snow] * 4 + [STILL])
    result = greenness(tmp_path)
    assert set(views(result)) == {"1"}
    assert "scene" not in result.err


def test_a_move_under_snow_is_found_at_the_thaw(tmp_path):
    snow = scene(seed=1) * 0.3 + 170
    assert gcc(followed(tmp_path, [STILL] * 3 + [snow] * 3 + [moved(STILL, 40)]))[-1] == LEAF_GCC


def test_a_scene_that_is_long_gone_is_not_searched_for_all_year(tmp_path, monkeypatch):
    searched = []
    monkeypatch.setattr(tracking, "match_anywhere", lambda *pair: searched.append(pair))
    # Each picture is a third of the way to the next scene, so key frames keep wearing out.
    mixes = [
        scene(seed=1 + n // 3) * (1 - n % 3 / 3) + scene(seed=2 + n // 3) * (n % 3 / 3)
        for n in range(90)
    ]
    shoot(tmp_path, [STILL] * 3 + mixes, every=timedelta(days=3))
    pc.greenness(tmp_path, roi=BOX, workers=1)
    first = searched[0][0].jpeg
    assert 1 <= sum(old.jpeg == first for old, _ in searched) <= 12


def test_a_banner_does_not_hide_another_scene(tmp_path):
    pictures = [scene(seed=seed) for seed in (0, 0, 0, 1, 1, 1, 0)]
    for picture in pictures:
        picture[-30:] = STILL[-30:]
    result = followed(tmp_path, pictures)
    assert views(result) == ["1", "1", "1", "2", "2", "2", "1"]
    assert views(result, "view_reason")[3] == "no_match"


def test_a_bare_box_has_a_break_until_the_camera_is_back(tmp_path):
    shoot(tmp_path, [STILL, moved(STILL, 30), moved(STILL, 31), STILL])
    result = greenness(tmp_path, "--quiet")
    assert views(result) == ["1", "2", "2", "1"]
    assert views(result, "view_reason") == ["", "camera_moved", "camera_moved", ""]
    assert "2021-03-02" in result.err
    assert "--roi-frame" in result.err


def test_a_small_move_breaks_only_a_region_that_it_changes(tmp_path):
    shoot(tmp_path, [MEADOW, moved(MEADOW, down=9)])
    result = greenness(tmp_path, "--roi", "ground=10,95,300,135", roi=f"rim=0,{SKY_ROWS},320,150")
    assert (views(result, "view_ground"), views(result, "view_rim")) == (["1", "1"], ["1", "2"])


def test_a_new_row_of_a_roi_list_mends_a_move(tmp_path):
    shoot(tmp_path / "cam", [STILL] * 3 + [moved(STILL, 40)] * 3)
    for name, left in ("old", 60), ("new", 100):
        mask = np.full(SIZE[::-1], 255)
        mask[110:170, left : left + 60] = 0
        save(tmp_path / f"{name}.png", mask)
    top = "start_date,end_date,maskfile\n2021-01-01,"
    one = put(tmp_path / "one.csv", f"{top},old.png\n")
    two = put(tmp_path / "two.csv", f"{top}2021-03-03,old.png\n2021-03-04,,new.png\n")
    assert views(greenness(tmp_path / "cam", roi=one)) == ["1"] * 3 + ["2"] * 3
    assert views(greenness(tmp_path / "cam", roi=two)) == ["1"] * 6


def test_a_region_that_leaves_the_picture_has_no_daily_values(tmp_path):
    paths = shoot(tmp_path, [STILL, moved(STILL, -80), moved(STILL, -100), moved(STILL, -130)])
    regions = {"oak": BOX, "ash": ASH}
    daily = pc.greenness(tmp_path, roi=regions, roi_frame=paths[0], days=1, workers=1)
    oak, ash = daily.partition_by("roi")
    assert oak.select("image_count", "view", "view_reason").rows() == [
        *[(1, 1, None)] * 2,  # two thirds are in view
        *[(0, 2, "out_of_view")] * 2,
    ]
    assert ash["gcc_90"].to_list() == [LEAF_GCC] * 4


def test_a_period_pools_one_view(tmp_path):
    shoot(tmp_path, [STILL, STILL, moved(STILL, 40)], start=START + timedelta(1))  # days 61 to 63
    row = greenness(tmp_path, "--days", 3).row
    assert (row["image_count"], row["view"], float(row["gcc_mean"])) == ("2", "1", LEAF_GCC)


def test_a_new_white_balance_is_a_break_and_sudden_leaves_are_none(tmp_path):
    shoot(tmp_path / "swap", [STILL] * 4 + [STILL * (1.04, 0.92, 1.08)] * 7 + [STILL] * 3)
    result = greenness(tmp_path / "swap")
    assert views(result, "view_reason") == [""] * 4 + ["colour_change"] * 7 + [""] * 3
    assert views(result)[-1] == "1"
    shoot(tmp_path / "spring", [STILL] * 4 + [MEADOW] * 4)
    assert set(views(greenness(tmp_path / "spring"))) == {"1"}


def test_a_spell_in_infrared_is_no_change_of_colours(tmp_path):
    warm = STILL * (1.1, 0.9, 0.9)
    shoot(tmp_path, [warm] * 3 + [STILL[..., 1]] * 4 + [warm] * 3)
    assert set(views(greenness(tmp_path))) == {"1"}


def test_exposure_follows_too(tmp_path):
    paths = shoot(tmp_path, [STILL, moved(STILL, down=90)])
    rows = run("score-exposure", tmp_path, "--roi", BOX, "--roi-frame", paths[0]).rows
    assert float(rows[1]["l_mean"]) == pytest.approx(float(rows[0]["l_mean"]), abs=2)


def test_a_users_own_view_column_is_kept(tmp_path):
    (path,) = shoot(tmp_path, [STILL])
    first = greenness(put(tmp_path / "notes.csv", f"path,view\n{path},north\n"))
    assert (first.row["user_view"], first.row["view"]) == ("north", "1")
    assert run("greenness", "-", "--roi", BOX, stdin=first.out).out == first.out


@needs_real_data
def test_the_three_moves_of_dukehw_are_found():
    duke = DATA / "frames/dukehw"
    result = greenness(duke / "images", roi=duke / "ROI/example_DB_0001_01.tif")
    (told,) = (line for line in result.err.splitlines() if "scene" in line)
    assert [day in told for day in ("2015-05-15", "2015-11-01", "2015-11-15")] == [True] * 3
    assert "more" not in told
    assert set(views(result)) == {"1"}
