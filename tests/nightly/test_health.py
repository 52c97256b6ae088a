"""Camera health and the morning report, through `run`."""

import json
import re
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.support import (
    DATA,
    FOGGY_TREE,
    TREE,
    needs_real_data,
    pixels_of,
    put,
    read_csv,
    run,
    save,
)

TODAY = datetime.now(UTC).date()
SCENE = pixels_of(TREE)
# What a fallen camera sees: grass, with its shade above.
GROUND = np.tile(SCENE[:359:-1], (4, 1, 1)) * np.linspace(0.7, 1.5, 480)[:, None, None]
EQUATOR = {"lat": 0, "lon": 0, "tz": "UTC"}
REAL = {
    "dukehw": {"lat": 35.97, "lon": -79.1, "tz": "UTC-5"},
    "millhaft": {"lat": 52.8, "lon": -2.3, "tz": "UTC"},
    "canadaojp": {"lat": 53.92, "lon": -104.69, "tz": "UTC-6"},
}


def ago(days):
    return TODAY - timedelta(days)


def shoot(folder, days_ago, scene=SCENE, *, hours=(10, 12, 14), noise=2):
    """Write frames with a time banner, and the noise that tells one exposure from the next."""
    for day in days_ago:
        for hour in hours:
            taken = datetime.combine(ago(day), time(hour))
            grain = np.random.default_rng([taken.toordinal(), hour]).integers(
                0, noise + 1, (*scene.shape[:2], 1)
            )
            picture = Image.fromarray(np.clip(scene + grain, 0, 255).astype(np.uint8))
            ImageDraw.Draw(picture).text((4, 4), str(taken), fill="white")
            save(folder / f"{taken:%Y%m%d_%H%M%S}.jpg", picture, quality=90)


def night(tmp_path, cameras=None, **settings):
    """Run, and return the result with the findings by their kind."""
    cameras = cameras or {"lime": {"frames": "lime"}}
    config = {"defaults": EQUATOR | settings, "cameras": cameras}
    result = run(
        "run", put(tmp_path / "config.yaml", json.dumps(config)), "--quiet", "--workers", 1
    )
    assert result.status in (0, 3), result.err
    return result, {row["finding"]: row for row in read_csv(tmp_path / "results/health.csv")}


def grey(scene):
    return np.repeat(scene[..., 1:2], 3, axis=2)


def test_a_day_of_fog_and_infrared_twins_are_no_trouble(tmp_path):
    shoot(tmp_path / "lime", [4, 3, 2])
    shoot(tmp_path / "lime", [1], pixels_of(FOGGY_TREE))
    shoot(tmp_path / "lime/twins", [4, 3, 2, 1], grey(SCENE))
    result, findings = night(tmp_path)
    assert (result.status, result.err, findings) == (0, "", {})


@pytest.mark.parametrize(
    ("kind", "fault", "evidence"),
    [
        ("frozen_picture", {"noise": 0}, "9 opened frames"),
        ("stuck_in_infrared", {"scene": grey(SCENE)}, "9 of 9"),
        ("bad_frames", {"scene": pixels_of(FOGGY_TREE)}, "9 of 9"),
        ("size_changed", {"scene": SCENE[:360]}, "from 640x480 to 640x360 px"),
        ("view_shifted", {"scene": np.roll(SCENE, (-10, 0), (0, 1))}, "10 px (10 up)"),
        ("view_shifted", {"scene": np.roll(SCENE, 120, 1)}, "120 px (120 right)"),
        ("view_shifted", {"scene": np.array(Image.fromarray(SCENE).rotate(6))}, "moved"),
        ("view_shifted", {"scene": GROUND}, "different one"),
        ("few_frames", {"hours": [12]}, "1 frame(s) a day"),
    ],
)
def test_a_fault_is_told_once_with_its_date(tmp_path, kind, fault, evidence):
    shoot(tmp_path / "lime", [6, 5, 4])
    shoot(tmp_path / "lime", [3, 2, 1], **fault)
    result, findings = night(tmp_path)
    assert list(findings) == [kind]
    assert findings[kind]["since"] == str(ago(3))
    assert evidence in findings[kind]["evidence"]
    assert result.status == 3
    assert evidence in result.err
    shoot(tmp_path / "lime", [0], **fault)
    result, findings = night(tmp_path)
    assert (result.status, result.err, list(findings)) == (0, "", [kind])


def test_snow_that_hides_every_detail_is_no_new_view(tmp_path):
    drifts = np.random.default_rng(0).normal(190, 35, (60, 80, 1)).repeat(8, 0).repeat(8, 1)
    shoot(tmp_path / "lime", [6, 5, 4], GROUND, hours=[12])
    shoot(tmp_path / "lime", [3, 2, 1], drifts * (0.85, 0.9, 1), hours=[12])
    assert not night(tmp_path)[1]
    assert {row["keep"] for row in read_csv(tmp_path / "results/lime/frames.csv")} == {"true"}


def test_cut_off_undated_and_future_frames(tmp_path):
    shoot(tmp_path / "lime", [2, 1])
    shoot(tmp_path / "lime", [-400], hours=[12])
    for path in (tmp_path / "lime").glob(f"{ago(1):%Y%m%d}*"):
        path.write_bytes(path.read_bytes()[:9000])
    for number in range(3):
        put(tmp_path / f"lime/picture{number}.jpg", TREE)
    assert set(night(tmp_path)[1]) == {"unreadable_frames", "undated_frames", "future_dates"}


def test_a_new_row_in_the_roi_list_settles_a_shift(tmp_path):
    shoot(tmp_path / "lime", [3, 2], hours=[12])
    shoot(tmp_path / "lime", [1], np.roll(SCENE, 15, 1), hours=[12])
    save(tmp_path / "mask.png", np.zeros((480, 640)))
    header = "start_date,end_date,maskfile\n"
    put(tmp_path / "roi.csv", f"{header}{ago(9)},,mask.png\n")
    assert list(night(tmp_path, roi="roi.csv")[1]) == ["view_shifted"]
    put(tmp_path / "roi.csv", f"{header}{ago(9)},{ago(2)},mask.png\n{ago(1)},,mask.png\n")
    assert not night(tmp_path, roi="roi.csv")[1]


def copy_real(tmp_path, site, pattern, *, shifted_from="9"):
    for path in sorted((DATA / "frames" / site / "images").glob(f"{site}_{pattern}*")):
        target = tmp_path / "lime" / path.name
        if path.name.removeprefix(f"{site}_") >= shifted_from:
            save(target, np.roll(pixels_of(path), 10, axis=0), quality=92)
        else:
            put(target, path)


# These spans leave out the cameras' real moves: dukehw's in May and November, canadaojp's in 2021.
@needs_real_data
@pytest.mark.parametrize(
    ("site", "pattern", "first_shifted"),
    [
        ("dukehw", "2015_0[1-4]", "2015_04_15"),  # fog, then leaf-out
        ("dukehw", "2015_0[6-9]", "2015_07_15"),
        ("millhaft", "2018_05_??_1[12]", "2018_05_21"),
        ("canadaojp", "202[34]_??_??_1[12]", "2024_01_10"),  # snow comes and goes
    ],
)
def test_real_weather_is_no_shift_and_ten_pixels_are(tmp_path, site, pattern, first_shifted):
    copy_real(tmp_path, site, pattern)
    assert "view_shifted" not in night(tmp_path, **REAL[site])[1]
    copy_real(tmp_path, site, pattern, shifted_from=first_shifted)
    finding = night(tmp_path, **REAL[site])[1]["view_shifted"]
    assert finding["since"] == first_shifted.replace("_", "-")
    assert int(re.search(r"moved (\d+) px", finding["evidence"])[1]) == pytest.approx(10, abs=2)


@needs_real_data
def test_a_real_move_is_found(tmp_path):
    copy_real(tmp_path, "dukehw", "2015_0[4-6]")
    evidence = night(tmp_path, **REAL["dukehw"])[1]["view_shifted"]["evidence"]
    assert "2015-05-15 the scene moved 19 px (19 left" in evidence  # as a full-size patch has it


@needs_real_data
def test_a_real_day_shows_a_wrong_zone(tmp_path):
    copy_real(tmp_path, "canadaojp", "2024_01_01")
    assert "wrong_clock" not in night(tmp_path, **REAL["canadaojp"])[1]
    finding = night(tmp_path, **REAL["canadaojp"] | {"tz": "UTC"})[1]["wrong_clock"]
    assert "6 h behind" in finding["evidence"]
    assert "tz: UTC-6," in finding["next_step"]
