import json
import shutil
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pytest

from tests.nightly.networks import night
from tests.support import put, read_csv, run
from tests.views.scenes import BOX, moved, scene, shoot

FIRST = datetime.combine(datetime.now(UTC) - timedelta(8), time(12))
STILL, BUMPED = scene(), moved(scene(), 70)
LEAF_GCC = pytest.approx(0.481, abs=0.006)


def network(folder, **settings):
    camera = {"frames": "cam", "lat": 0, "lon": 0, "tz": "UTC", "roi": BOX} | settings
    return put(folder / "n.yaml", json.dumps({"cameras": {"cam": camera}}))


def table(folder, name):
    return read_csv(folder / "results" / name)


def days(folder, first, pictures, **options):
    grain = np.random.default_rng(abs(first)).normal(0, 2, (len(pictures), *STILL.shape))
    return shoot(folder / "cam", pictures + grain, start=FIRST + timedelta(first), **options)


def test_a_move_is_followed_from_the_store_and_told_once(tmp_path):
    drawn = put(tmp_path / "drawn.jpg", days(tmp_path, 0, [STILL] * 6)[0])
    config = network(tmp_path, roi={"oak": BOX, "ash": "200,110,60,60"}, roi_frame=drawn.name)
    night(config)
    shutil.rmtree(tmp_path / "cam")
    days(tmp_path, 6, [STILL, *[BUMPED] * 4], every=timedelta(hours=6))
    result = run("run", config, "--quiet", "--workers", 1)
    assert result.status == 0
    assert "moved 70 px (70 right). None: the regions follow it." in result.err
    daily = table(tmp_path, "cam/daily.csv")
    assert [float(row["gcc_mean"]) for row in daily if row["roi"] == "oak"] == [LEAF_GCC] * 8
    assert {row["view"] for row in daily} == {"1"}
    assert night(config) == ["drawn.jpg"]
    assert run("run", config, "--quiet", "--workers", 1).err == ""


def test_a_late_upload_gives_what_a_fresh_run_does(tmp_path):
    drawn = days(tmp_path, 0, [STILL] * 2)[0]
    days(tmp_path, 5, [BUMPED] * 3)
    config = network(tmp_path, roi_frame=str(drawn))
    night(config)
    days(tmp_path, 2, [STILL, BUMPED, BUMPED])
    night(config)
    late = table(tmp_path, "cam/frames.csv")
    shutil.rmtree(tmp_path / "results")
    night(config)
    assert table(tmp_path, "cam/frames.csv") == late
    assert [float(row["gcc"]) for row in late] == [LEAF_GCC] * 8


def test_the_frame_that_a_region_was_drawn_on_may_be_archived(tmp_path):
    drawn = days(tmp_path, 0, [STILL] * 2)[0]
    config = network(tmp_path, roi_frame=str(drawn))
    night(config)
    drawn.unlink()
    days(tmp_path, 2, [BUMPED] * 3)
    night(config)
    assert [float(row["gcc"]) for row in table(tmp_path, "cam/frames.csv")] == [LEAF_GCC] * 5
    assert run("doctor", config).status == 0
    night(put(config, config.read_text().replace('{"cam":', '{"oak":')))
    assert len(table(tmp_path, "oak/frames.csv")) == 5


def test_archived_frames_that_missed_a_move_never_count_as_followed(tmp_path):
    paths = days(tmp_path, 0, [STILL] * 4 + [BUMPED] * 4)
    night(network(tmp_path))
    assert [row["view"] for row in table(tmp_path, "cam/frames.csv")] == ["1"] * 4 + ["2"] * 4
    (finding,) = table(tmp_path, "health.csv")
    assert (finding["finding"], "roi_frame" in finding["next_step"]) == ("view_shifted", True)
    for path in paths[2:6]:
        path.unlink()
    night(network(tmp_path, roi_frame=str(paths[0])))
    counts = [row["image_count"] for row in table(tmp_path, "cam/daily.csv")]
    assert counts == ["1"] * 4 + ["0"] * 2 + ["1"] * 2
    assert "stale_results" in {row["finding"] for row in table(tmp_path, "health.csv")}


def test_followed_frames_that_are_archived_still_count_after_the_store_is_lost(tmp_path):
    drawn = put(tmp_path / "drawn.jpg", days(tmp_path, 0, [STILL] * 3 + [BUMPED] * 4)[0])
    config = network(tmp_path, roi_frame=drawn.name)
    night(config)
    shutil.rmtree(tmp_path / "cam")
    (tmp_path / "results/cam/store.sqlite").unlink()
    night(config)
    daily = table(tmp_path, "cam/daily.csv")
    assert [float(row["gcc_mean"] or 0) for row in daily] == [LEAF_GCC] * 7


def test_another_scene_and_other_colours_are_findings(tmp_path):
    paths = days(tmp_path, 0, [STILL] * 4 + [STILL * (1.04, 0.92, 1.08)] * 4)
    config = network(tmp_path, roi_frame=str(paths[0]))
    night(config)
    assert [row["finding"] for row in table(tmp_path, "health.csv")] == ["colour_change"]
    shutil.rmtree(tmp_path / "results")
    days(tmp_path, 4, [scene(seed=1)] * 4)
    night(config)
    assert [row["finding"] for row in table(tmp_path, "health.csv")] == ["view_lost"]
    last = table(tmp_path, "cam/daily.csv")[-1]
    assert (last["gcc_90"], last["view_reason"]) == ("", "no_match")


def test_a_camera_that_is_put_back_after_months_is_no_new_move(tmp_path):
    days(tmp_path, -90, [STILL] * 2 + [BUMPED] * 6 + [STILL] * 2, every=timedelta(10))
    night(network(tmp_path))
    assert "view_shifted" not in {row["finding"] for row in table(tmp_path, "health.csv")}


def test_the_report_shows_a_move_and_not_the_slight_shifts_after_it(tmp_path):
    trembling = [moved(scene(), 70 + 4 * (day % 2)) for day in range(8)]
    drawn = days(tmp_path, -2, [STILL] * 2 + trembling)[0]
    night(network(tmp_path, roi_frame=str(drawn)))
    page = (tmp_path / "results/cam/index.html").read_text()
    assert page.count("the camera moved, and its regions followed") == 1
    assert f"By <time>{FIRST.date()}</time> the camera moved" in page
