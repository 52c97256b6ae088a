import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenocli.indices.ndvi import camera_ndvi
from tests.nightly.networks import make_network, night
from tests.support import (
    DATA,
    POZNAN,
    SAMPLES,
    TREE,
    needs_real_data,
    pixels_of,
    put,
    read_csv,
    run,
    save,
)

CROWN = "--roi", SAMPLES / "ROI/crown.png"
ALLIGATOR = DATA / "frames/vegindex/alligatorriver"
BARE_TREE = pixels_of(SAMPLES / "dump/lime_20220310_120000.jpg")


def shoot(folder, stamp, picture, exposure=None, suffix=".png"):
    """Save a frame of the site `oak`. A stamp that begins with IR_ makes a twin."""
    path = save(folder / f"oak_{stamp}{suffix}", np.broadcast_to(picture, (480, 640, 3)))
    if exposure is not None:
        put(path.with_suffix(".meta"), f"exposure={exposure}\n")
    return path


def pair(folder, day, twin_level, stamp="120000"):
    """Y is 79.4, so NDVI is (Z / 4 - 7.94 - 6) / (Z / 4 - 7.94 + 6) for the twin's level Z."""
    shoot(folder, f"2022_{day}_{stamp}", (60, 100, 22), 100)
    return shoot(folder, f"IR_2022_{day}_{stamp}", twin_level, 16)


def by_hand(twin_level):
    infrared = twin_level / 4 - (0.3 * 60 + 0.59 * 100 + 0.11 * 22) / 10
    return pytest.approx((infrared - 6) / (infrared + 6), abs=1e-5)


def test_ndvi_of_a_pair_worked_out_by_hand(tmp_path):
    twin = pair(tmp_path, "06_01", 120)
    rows = run("greenness", tmp_path).rows
    (row,) = (row for row in rows if row["keep"] == "true")
    assert (row["ndvi"], row["ir_mean"], row["ir_exposure"]) == ("0.57231", "120.00000", "16")
    assert row["ir_file"] == twin.name
    assert sorted(row["reason"] for row in rows) == ["", "infrared"]


def test_the_nearest_twin_of_the_site_within_ten_minutes_pairs(tmp_path):
    for stamp in "100000", "120000", "140000":
        shoot(tmp_path, f"2022_06_01_{stamp}", (60, 100, 22), 100)
    for stamp, level in ("095000", 100), ("115700", 110), ("120200", 120), ("141001", 130):
        shoot(tmp_path, f"IR_2022_06_01_{stamp}", level, 16)
    put(tmp_path / "elm_IR_2022_06_01_140000.png", tmp_path / "oak_IR_2022_06_01_141001.png")
    rows = run("greenness", tmp_path, "--kept-only").rows
    assert [float(row["ndvi"]) for row in rows[:2]] == [by_hand(100), by_hand(120)]
    assert rows[2]["ndvi"] == rows[2]["ir_file"] == ""


@pytest.mark.parametrize("fault", ["no exposure", "zero exposure", "cut off", "resized", "dark"])
def test_a_faulty_twin_costs_only_the_ndvi(tmp_path, fault):
    twin = pair(tmp_path, "06_01", 20 if fault == "dark" else 120)
    if fault.endswith("exposure"):
        put(twin.with_suffix(".meta"), "exposure=0\n" * (fault == "zero exposure"))
    elif fault == "cut off":
        put(twin, twin.read_bytes()[:200])
    elif fault == "resized":
        save(twin, np.full((240, 320, 3), 120))
    row = run("greenness", tmp_path, "--kept-only").row
    assert (row["ndvi"], row["gcc"]) == ("", "0.54945")


@given(st.tuples(*[st.floats(0, 255)] * 4), st.integers(0, 5000), st.integers(0, 5000))
def test_ndvi_is_empty_or_from_minus_one_to_one(levels, exposure, twin_exposure):
    ndvi = camera_ndvi(levels[:3], exposure, levels[3], twin_exposure)
    assert ndvi is None or -1 <= ndvi <= 1


def test_each_region_has_its_own_ndvi_in_frames_and_periods(tmp_path):
    twin = pair(tmp_path, "06_01", 120)
    save(twin, np.hstack([np.full((480, 320, 3), 120), np.full((480, 320, 3), 80)]))
    regions = "--roi", "west=0,0,300,400", "--roi", "east=330,0,300,400"
    frames = run("greenness", tmp_path, *regions, "--kept-only")
    expected = [by_hand(120), by_hand(80)]
    assert [float(frames.row[name]) for name in ("ndvi_west", "ndvi_east")] == expected
    periods = run("greenness", "-", "--days", 1, stdin=frames.out).rows
    assert [float(row["ndvi_90"]) for row in periods] == expected


def test_the_networks_ndvi_files(tmp_path):
    for stamp, level in ("100000", 80), ("120000", 120), ("140000", 100):
        pair(tmp_path / "oak", "06_01", level, stamp)
    shoot(tmp_path / "oak", "2022_06_01_160000", (60, 100, 22), 100)
    flags = "--roi", "DB_1000=0,0,600,400", "--format", "phenocam", "--out", tmp_path / "out"
    assert run("greenness", tmp_path / "oak", *POZNAN, *flags).status == 0

    def table(name):
        return read_csv(tmp_path / f"out/oak_DB_1000_{name}.csv")

    assert [row["ir_50_qtl"] for row in table("IR_roistats")] == ["80", "120", "100"]
    pairs = table("ndvi_roistats")
    assert [float(row["NDVI_c"]) for row in pairs] == [by_hand(n) for n in (80, 120, 100)]
    assert (pairs[1]["Y"], pairs[1]["X_prime"]) == ("79.42000", "22.05800")
    (day,), (period,) = table("ndvi_1day"), table("ndvi_3day")
    assert (day["image_count"], table("1day")[0]["image_count"]) == ("3", "4")
    assert day["midday_ir_filename"] == "oak_IR_2022_06_01_120000.png"
    # The 90th percentile lies 0.8 of the way from the second value, 0.47957, to the third.
    assert (period["ndvi_50"], period["ndvi_90"]) == ("0.47957", "0.55376")


@needs_real_data
def test_the_published_infrared_statistics_and_layouts(tmp_path):
    site = "--lat", 35.7879, "--lon", -75.9038, "--tz", "UTC-5"
    flags = *site, "--roi", ALLIGATOR / "ROI/alligatorriver_DB_1000_roi.csv"
    twin = next(ALLIGATOR.rglob("*.jpg"))
    run("greenness", twin, *flags, "--format", "phenocam", "--out", tmp_path / "alone")
    name = "alligatorriver_DB_1000_IR_roistats.csv"
    (ours,) = read_csv(tmp_path / "alone" / name)
    (theirs,) = (row for row in read_csv(ALLIGATOR / "ROI" / name) if row["filename"] == twin.name)
    assert float(ours.pop("solar_elev")) == pytest.approx(float(theirs.pop("solar_elev")), abs=0.01)
    assert ours == theirs

    colour = tmp_path / "in" / twin.name.replace("_IR", "")
    for target, frame in (
        (colour, next(DATA.rglob("harvard_2009*"))),
        (colour.with_name(twin.name), twin),
    ):
        put(target, frame)
        put(target.with_suffix(".meta"), twin.with_suffix(".meta"))
    assert run("greenness", colour, *flags).row["ir_mean"] == "91.24770"
    run("greenness", colour, *flags, "--format", "phenocam", "--out", tmp_path / "both")
    published = read_csv(next(ALLIGATOR.parent.rglob("*ndvi_3day.csv")))
    assert list(read_csv(next(tmp_path.glob("both/*ndvi_3day.csv")))[0]) == list(published[0])


def test_dates_of_ndvi(tmp_path):
    for day in np.arange("2022-03-01", "2022-07-20", 4, "datetime64[D]"):
        since = (day - np.datetime64("2022-05-01")).astype(int)
        pair(tmp_path, str(day)[5:].replace("-", "_"), round(70 + 60 / (1 + np.exp(-since / 5))))
    frames = run("greenness", tmp_path)
    found = run("dates", "-", "--column", "ndvi_90", "--threshold", 50, stdin=frames.out).rows
    # NDVI rises from 0.229 to 0.607. Halfway, 0.418, is a twin of 90.2, on 27 or 28 April.
    assert found[0]["phase"] == "greenup"
    assert "2022-04-26" <= found[0]["date"] <= "2022-04-29"


def test_a_twin_that_comes_a_night_later_pairs(tmp_path):
    config, folder = make_network(tmp_path, frames=()), tmp_path / "lime"
    colour = shoot(folder, "2022_06_01_120000", pixels_of(TREE), 100, ".jpg")
    shoot(folder, "2022_06_02_120000", pixels_of(TREE), 100, ".jpg")
    night(config)
    twin = shoot(folder, "IR_2022_06_01_120040", 150, 16, ".jpg")
    assert set(night(config)) == {colour.name, twin.name}
    expected = run("greenness", colour, *CROWN).row["ndvi"]
    daily = read_csv(tmp_path / "results/lime/daily.csv")
    assert [row["ndvi_90"] for row in daily] == [expected, ""] != ["", ""]
    assert "camera NDVI" in (tmp_path / "results/lime/index.html").read_text()
    assert night(config) == []

    twin.unlink()  # archived, before something makes the day be measured again
    put(colour.with_suffix(".meta"), "exposure=100\nbalance=0\n")
    assert colour.name in night(config)
    assert read_csv(tmp_path / "results/lime/daily.csv") == daily


def under_snow(frame, tint=(1, 1, 1.03)):
    snowy = frame.astype(float)
    snowy[340:] = (200 + 0.15 * frame[340:].mean(axis=2, keepdims=True)) * tint
    return snowy


@pytest.mark.parametrize("tint", [(1, 1, 1.03), (0.45, 0.6, 0.85)], ids=["sun", "shade"])
def test_snow_is_told_from_grass_and_sky_in_frames_and_days(tmp_path, tint):
    shoot(tmp_path, "2022_01_10_120000", under_snow(BARE_TREE, tint))
    shoot(tmp_path, "2022_01_12_120000", BARE_TREE)
    for region in (), ("--roi", "0,360,640,100"):
        frames = run("greenness", tmp_path, *region)
        assert [round(float(row["snow"])) for row in frames.rows] == [1, 0]
        days = run("greenness", "-", "--days", 1, stdin=frames.out).rows
        assert [row["snow_flag"] for row in days] == ["1", "", "0"]


def test_the_sky_in_a_bare_crown_is_no_snow(season):
    rows = run("greenness", season, *CROWN, "--kept-only").rows
    assert max(float(row["snow"]) for row in rows) < 0.1


def test_nor_is_that_in_a_small_tree_on_the_horizon():
    rows = run("greenness", SAMPLES / "park", "--roi", SAMPLES / "park.json").rows
    assert max(float(row["snow_ash"]) for row in rows if row["snow_ash"]) < 0.1


def test_logged_snow_sets_the_flag(tmp_path):
    for day in 10, 11, 12:
        shoot(tmp_path / "oak", f"2022_01_{day}_120000", BARE_TREE)
    log = put(tmp_path / "log.csv", "camera,start,end,event\n,2022-01-11,2022-01-11,snow\n")
    days = run("greenness", tmp_path / "oak", "--days", 1, "--events", log).rows
    assert [row["snow_flag"] for row in days] == ["0", "1", "0"]


def test_the_users_own_snow_column_in_an_older_table_stays_text(tmp_path):
    table = f"path,time_local,gcc,snow\n{TREE},2022-05-29 12:00:00,0.4,a trace\n"
    assert run("sunfilter", put(tmp_path / "t.csv", table), *POZNAN).row["snow"] == "a trace"
    assert run("greenness", tmp_path / "t.csv", "--days", 1).row["snow_flag"] == ""


@needs_real_data
def test_real_snow():
    sets = (DATA / f"frames/{name}/labels.csv" for name in ("canadaojp", "neon_sites"))
    rows = [row for row in run("greenness", *sets).rows if row["label"].endswith("snow")]
    assert np.mean([(float(r["snow"]) > 0.5) == (r["label"] == "snow") for r in rows]) > 0.95
