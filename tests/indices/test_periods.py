from collections import Counter
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phenocli as pc
from tests.support import DATA, POZNAN, SAMPLES, TREE, needs_real_data, put, read_csv, run, to_csv

VEGINDEX = DATA / "frames/vegindex"
HARVARD_SITE = "--lat", "42.5378", "--lon", "-72.1715", "--tz", "UTC-5"


def table(*frames):
    """A per-frame table of files that do not exist, from (time, gcc, other cells)."""
    usual = {"camera": "c", "sun_elevation": 30, "r_mean": 60, "g_mean": 80, "b_mean": 60}
    usual |= {"awbflag": "", "frame_brightness": 200, "keep": "true", "stale": ""}
    rows = [
        {"path": f"/gone/{n}.jpg", "time_local": time, "gcc": gcc} | usual | dict(*other)
        for n, (time, gcc, *other) in enumerate(frames)
    ]
    return to_csv([rows[0], *(row.values() for row in rows)])


def summary(text, days=1, *flags):
    return run("greenness", "-", "--days", days, *flags, stdin=text)


def test_one_days_statistics():
    day = ("2020-05-01 11:30", 0.40), ("2020-05-01 12:30", 0.36), ("2020-05-01 15:00", 0.37)
    row = summary(table(*day)).row
    assert (row["gcc_90"], row["gcc_75"], row["gcc_50"]) == ("0.39400", "0.38500", "0.37000")
    assert float(row["gcc_std"]) == pytest.approx(np.std([0.4, 0.36, 0.37]), abs=1e-5)
    assert (row["midday_filename"], row["image_count"], row["doy"]) == ("0.jpg", "3", "122")
    assert row["rcc_mean"] == "0.30000"


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        ({"sun_elevation": 9.95}, 2),  # refraction lifts it over 10
        ({"sun_elevation": 9.85}, 1),
        ({"r_mean": 10, "g_mean": 30}, 2),
        ({"r_mean": 10, "g_mean": 29.9}, 1),
        ({"r_mean": 255, "g_mean": 255, "b_mean": 156}, 1),
        ({"awbflag": 1}, 1),
        ({"awbflag": 0}, 2),
        ({"frame_brightness": 726}, 1),
        ({"keep": "false"}, 1),
        ({"stale": "exposure greenness"}, 1),
        ({"stale": "predict"}, 2),
    ],
)
def test_which_frames_count(cells, count):
    text = table(("2020-05-01 12:00", 0.4), ("2020-05-01 13:00", 0.4, cells))
    assert summary(text).row["image_count"] == str(count)


def test_windows_restart_each_year_as_in_the_published_files():
    days = [date(2015, 12, 27) + timedelta(n) for n in range(377)]
    rows = summary(table(*((f"{day} 12:00", 0.4) for day in days)), 3).rows
    counts = {row["date"]: int(row["image_count"]) for row in rows}
    assert [counts[day] for day in ("2015-12-31", "2016-01-02", "2016-01-05")] == [3, 2, 3]
    assert [counts[day] for day in ("2016-12-30", "2017-01-02")] == [3, 3]


@given(st.lists(st.integers(0, 800), min_size=1, max_size=30), st.sampled_from([1, 3]))
def test_every_frame_is_in_one_period_and_no_period_is_skipped(offsets, length):
    days = [date(2019, 1, 1) + timedelta(n) for n in sorted(offsets)]
    rows = summary(table(*((f"{day} 12:00", 0.4) for day in days)), length).rows
    middles = [date.fromisoformat(row["date"]) for row in rows]
    assert sum(int(row["image_count"]) for row in rows) == len(days)
    assert all(0 < gap.days <= length for gap in np.diff(middles))
    assert all((row["gcc_90"] == "") == (row["image_count"] == "0") for row in rows)


def test_cameras_are_never_pooled():
    text = table(("2020-05-01 12:00", 0.4), ("2020-05-01 12:00", 0.3, {"camera": "d"}))
    assert [(r["camera"], r["gcc_90"]) for r in summary(text).rows] == [
        ("c", "0.40000"),
        ("d", "0.30000"),
    ]


def test_frames_and_their_table_give_one_summary(season, tmp_path):
    regions = "--roi", SAMPLES / "ROI/crown.png", "--roi", "lawn=0,420,600,40"
    per_frame = run("greenness", season, *regions)
    direct = run("greenness", season, *regions, "--days", "3")
    assert summary(per_frame.out.replace(str(SAMPLES), "/gone"), 3).out == direct.out
    assert set(Counter(row["roi"] for row in direct.rows)) == {"crown", "lawn"}
    german = per_frame.out.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg")
    assert summary(german, 3).out == direct.out

    run("greenness", "-", "--format", "phenocam", "--out", tmp_path, stdin=per_frame.out)
    assert len(list(tmp_path.glob("lime_XX_000[12]_*.csv"))) == 6
    assert summary(per_frame.out, 3, "--format", "phenocam").fails(2, "folder")


def test_refusals(tmp_path):
    per_frame = put(tmp_path / "gcc.csv", table(("2020-05-01 12:00", 0.4)))
    other = put(tmp_path / "other.csv", table(("2020-05-01 12:00", 0.3)))
    assert run("greenness", per_frame, "--days", "1", "--out", per_frame).fails(2, "inputs")
    assert run("greenness", per_frame, other, "--days", "1").fails(1, "another gcc")
    assert run("greenness", per_frame, SAMPLES / "tonight", "--days", "1").fails(2, "--roi")
    assert run("greenness", SAMPLES / "tonight", "--format", "phenocam").fails(2, "--lat")
    assert summary(table(("2020-05-01 12:00", "high"))).fails(1, "line 2", "gcc")
    assert summary(table(("2020-05-01 12:00", 0.4, {"sun_elevation": 3}))).fails(1, "elevation")
    assert summary(table(("2020-05-01", 0.4), ("2920-05-01", 0.4))).fails(1, "2920")


def test_network_files_are_in_standard_time_and_read_back(tmp_path):
    flags = "--roi", f"DB_1000={SAMPLES / 'ROI/crown.png'}", "--format", "phenocam"
    assert run("greenness", SAMPLES / "tonight", *POZNAN, *flags, "--out", tmp_path).status == 0
    roistats, three_days = (tmp_path / f"lime_DB_1000_{k}.csv" for k in ("roistats", "3day"))
    noon = next(row for row in read_csv(roistats) if row["filename"].endswith("120000.jpg"))
    assert noon["local_std_time"] == "11:00:00"
    again = run("greenness", roistats, "--days", "3", "--format", "phenocam").out
    snowless = three_days.read_text().replace(",0,NA,NA,NA,NA\n", ",NA" * 5 + "\n")
    timeless = [
        [line for line in text.splitlines() if " Time: " not in line] for text in (again, snowless)
    ]
    assert timeless[0] == timeless[1]
    assert "# UTC Offset: 1" in timeless[0]


@needs_real_data
def test_network_files_match_the_published_ones(tmp_path):
    site = VEGINDEX / "harvard"
    flags = "--roi", site / "ROI/harvard_DB_0001_roi.csv", "--format", "phenocam"
    assert run("greenness", site, *HARVARD_SITE, *flags, "--out", tmp_path).status == 0
    ours, published = (folder / "harvard_DB_0001_1day.csv" for folder in (tmp_path, site / "ROI"))
    (row,) = read_csv(ours)
    expected = next(day for day in read_csv(published) if day["date"] == "2009-06-30")
    assert list(row) == list(expected)
    assert all(row[name] == expected[name] for name in row if name.startswith("midday"))
    assert float(row["max_solar_elev"]) == pytest.approx(70.50431, abs=0.01)
    keys = [
        [line.partition(":")[0] for line in path.read_text().splitlines() if line[0] == "#"][2:]
        for path in (ours, site / "ROI/harvard_DB_0001_3day.csv")
    ]
    assert keys[0] == keys[1]


@needs_real_data
def test_camera_settings_come_from_the_sidecar():
    row = run("greenness", VEGINDEX / "harvardlph").row
    assert (row["camera_exposure"], row["awbflag"]) == ("44", "0")


def test_a_few_frames_replace_no_longer_record_and_no_roi_list(tmp_path):
    flags = "--format", "phenocam", "--out", tmp_path, *POZNAN
    assert run("greenness", SAMPLES / "dump", *flags).status == 0
    assert run("greenness", SAMPLES / "tonight", *flags).fails(1, "2022", "lost")
    listed = put(tmp_path / "roi.csv", "start_date,end_date,maskfile")
    assert run("greenness", SAMPLES / "tonight", "--roi", listed, "--out", listed).fails(
        2, "inputs"
    )


def test_an_instant_stays_on_the_sites_clock(tmp_path):
    frame = put(tmp_path / "c_20220604T230000Z.jpg", TREE)
    site = "--lat", "-41", "--lon", "174", "--tz", "UTC+12"
    for source, piped in ((frame, ""), ("-", run("sunfilter", frame, *site).out)):
        assert run("greenness", source, *site, "--days", 1, stdin=piped).row["date"] == "2022-06-05"


def test_python_takes_and_returns_typed_tables():
    noon = datetime(2020, 5, 1, 12)
    frames = pl.DataFrame(
        {"path": ["/gone/a.jpg", "/gone/b.jpg"], "time_local": [noon, noon + timedelta(2)]}
    )
    daily = pc.greenness(frames.with_columns(gcc=pl.Series([0.4, 0.5])), days=1)
    assert daily.select("date", "image_count", "gcc_90").rows() == [
        (date(2020, 5, 1), 1, 0.4),
        (date(2020, 5, 2), 0, None),
        (date(2020, 5, 3), 1, 0.5),
    ]
    named = pc.greenness(TREE, roi={"lawn": "0,420,600,40", "crown": SAMPLES / "ROI/crown.png"})
    assert named.schema["gcc_lawn"] == named.schema["gcc_crown"] == pl.Float64


def test_days_lost_to_automatic_white_balance_are_told():
    result = summary(table(("2020-05-01 12:00", 0.4), ("2020-05-02 12:00", 0.4, {"awbflag": 1})))
    assert [row["date"] for row in result.rows] == ["2020-05-01"]
    assert "Warning: On 1 day(s) from 2020-05-02" in result.err


def test_the_networks_files_go_into_a_folder_that_is_not_there_yet(tmp_path):
    flags = "--format", "phenocam", "--out", f"{tmp_path}/products/"
    assert run("greenness", TREE, *POZNAN, *flags).status == 0
    assert len(list(tmp_path.glob("products/lime_XX_0001_*.csv"))) == 3
