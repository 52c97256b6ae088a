"""Times and cameras from paths and EXIF."""

import os
import struct
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import (
    DATA,
    POZNAN,
    TREE,
    needs_real_data,
    put,
    read_csv,
    run,
    save,
    to_csv,
    with_exif,
)

UTC_SITE = "--lat", "50", "--lon", "0", "--tz", "UTC"


def dated(path, *options):
    return run("sunfilter", "-", *UTC_SITE, *options, stdin=to_csv([["path"], [path]])).row


@needs_real_data
def test_every_published_form(tmp_path):
    cases = read_csv(DATA / "frame-names.csv")
    for case in cases:
        with_exif(put(tmp_path / case["path"]).with_name("made.jpg"), "").replace(
            tmp_path / case["path"]
        )
    rows = run("sunfilter", tmp_path, "--lat", "50", "--lon", "0", "--tz", "-03:00").rows
    found = {str(Path(row["path"]).relative_to(tmp_path)): row for row in rows}
    for case in cases:
        row, expected = found.get(case["path"]), case["expected"]
        if expected == "none":
            assert row is None, case
        elif expected in ("exif", "ambiguous"):
            assert (row["time_local"], row["reason"]) == ("", "no_timestamp"), case
        elif (time := datetime.fromisoformat(expected)).tzinfo:
            assert row["time_utc"] == f"{time.astimezone(UTC):%F %T}", case
        else:
            assert row["time_local"] == f"{time:%F %T}", case


FORMS = [
    "site/%Y/%m/site_%Y_%m_%d_%H%M%S.jpg",
    "x/%Y-%m-%d/001/jpg/%H/%M/%S[R][0@0][0].jpg",
    "10.0.0.1_01_%Y%m%d%H%M%S123_TIMING.jpg",
    "image%y-%m-%d_%H-%M-%S-07.jpg",
    "Camera1/%Y-%m-%d/%H-%M-%S.jpg",
    "IMG_%Y%m%d_%H%M%S.JPG",
    "A__%Y-%m-%d__%H-%M-%S(1).JPG",
    "Shot %Y-%m-%d at %I.%M.%S %p.png",
]


@given(st.datetimes(datetime(2001, 1, 1), datetime(2026, 1, 1)), st.sampled_from(FORMS))
def test_a_stamp_reads_back(time, form):
    assert dated(time.strftime(f"/dump/{form}"))["time_local"] == f"{time:%F %T}"


@pytest.mark.parametrize(
    "name",
    [
        "05-06-2024_1430.jpg",
        "a_2023_02_29_120000.jpg",
        "201011121314.jpg",
        "IMG_20240514_0012.jpg",
        "2024-05-14/000012.jpg",
        "a_2024_05_14.jpg",
    ],
)
def test_a_doubtful_stamp_is_not_guessed(tmp_path, name):
    with_exif(tmp_path / name, "")
    assert run("sunfilter", tmp_path, *UTC_SITE).row["reason"] == "no_timestamp"


def test_time_format_settles_it():
    assert (
        dated("/d/a_05-06-2024_1430.jpg", "--time-format", "%d-%m-%Y_%H%M")["time_local"]
        == "2024-06-05 14:30:00"
    )
    row = dated("/d/5 [x]/14May24/0930.jpg", "--time-format", "%d%b%y/%H%M")
    assert row["time_local"] == "2024-05-14 09:30:00"
    for bad in ("%Y_%q", "%Y-%m-%d", "%Y%m%d%H%H", "%Y+%j+%H"):
        result = run("sunfilter", "-", *UTC_SITE, "--time-format", bad, stdin="path\n/a_2024.jpg")
        assert result.fails(2, "--time-format")


@pytest.mark.parametrize(
    ("path", "camera"),
    [
        ("x/NEON.D10.CPER.DP1.00042_2020_11_01_074505.jpg", "NEON.D10.CPER.DP1.00042"),
        ("fen_IR_2024_05_14_143006.jpg", "fen"),
        ("Larch Top 2_00_20240514143000.jpg", "Larch Top 2"),
        ("cam2_20240514_143000.jpg", "cam2"),
        ("2024/north/IMG_20240514_143000.jpg", "north"),
        ("north/DCIM/100RECNX/IMG_20240514_143000.jpg", "north"),
        ("2024/5/14/IMG_20240514_143000.jpg", "dump"),
        ("17/IMG_20240514_143000.jpg", "17"),
        ("DCIM/Camera/IMG_20240514_143000.jpg", "dump"),
        ("2024-05-14/001/jpg/14/30/00[R][0@0][0].jpg", "dump"),
    ],
)
def test_camera_names(tmp_path, path, camera):
    put(tmp_path / "dump" / path)
    assert run("sunfilter", tmp_path / "dump", *UTC_SITE).row["camera"] == camera
    assert run("sunfilter", tmp_path, *UTC_SITE, "--camera", "mine").row["camera"] == "mine"


def test_exif_with_an_offset_fixes_the_instant(tmp_path):
    with_exif(tmp_path / "IMG_0001.JPG", "2024:05:14 07:30:00", "-5:00")
    first = run("sunfilter", tmp_path, *POZNAN)
    assert (first.row["time_local"], first.row["time_source"]) == ("2024-05-14 14:30:00", "exif")
    assert (
        run("sunfilter", "-", *UTC_SITE, stdin=first.out).row["time_utc"] == "2024-05-14 12:30:00"
    )


def test_a_name_that_exif_contradicts_stops_the_run(tmp_path):
    with_exif(tmp_path / "20210531082538-RCNX0031.JPG", "2021:04:11 20:43:09")
    assert run("sunfilter", tmp_path, *UTC_SITE).fails(2, "RCNX0031", "--time-from")
    for source, day in (("name", "2021-05-31"), ("exif", "2021-04-11")):
        first = run("sunfilter", tmp_path, *UTC_SITE, "--time-from", source)
        assert first.row["time_local"].startswith(day)
        assert run("sunfilter", "-", *UTC_SITE, stdin=first.out).out == first.out
    scored = run("score-exposure", tmp_path)
    assert scored.row["time_local"] == ""
    assert "--time-from" in scored.err


def test_an_unset_exif_clock_does_not_contradict_the_name(tmp_path):
    with_exif(tmp_path / "a_20240514_120000.jpg", "2000:01:01 00:03:00")
    assert run("sunfilter", tmp_path, *UTC_SITE).row["time_local"] == "2024-05-14 12:00:00"


def test_an_unset_clock_is_told_even_when_quiet(tmp_path):
    put(tmp_path / "a_20000101_120000.jpg")
    assert "unset" in run("sunfilter", tmp_path, *UTC_SITE, "--quiet").err


def test_modification_time_only_on_request(tmp_path):
    os.utime(with_exif(tmp_path / "image.jpg", ""), (1715689800, 1715689800))
    assert run("sunfilter", tmp_path, *UTC_SITE).row["reason"] == "no_timestamp"
    row = run("sunfilter", tmp_path, *UTC_SITE, "--time-from", "mtime").row
    assert row["time_utc"] == "2024-05-14 12:30:00"


def test_one_file_is_opened_in_each_folder(tmp_path, monkeypatch):
    for day in range(10, 30):
        put(tmp_path / str(day % 2) / f"a_202405{day}_120000.jpg")
    opened, real_open = [], open
    monkeypatch.setattr(
        "builtins.open", lambda file, *a, **k: opened.append(file) or real_open(file, *a, **k)
    )
    assert len(run("sunfilter", tmp_path, *UTC_SITE).rows) == 20
    assert len([path for path in opened if str(path).endswith(".jpg")]) == 2


@needs_real_data
def test_trail_cameras():
    rows = run("sunfilter", DATA / "cameras", *UTC_SITE, "--time-from", "exif").rows
    expected = {
        str(DATA / "cameras" / r["path"]): r["time"] for r in read_csv(DATA / "cameras/times.csv")
    }
    assert {row["path"]: row["time_local"].replace(" ", "T") for row in rows} == expected
    assert len({row["camera"] for row in rows}) == 7


@pytest.mark.parametrize("clock", [("--time-from", "mtime"), ("--time-format", "x%s")])
def test_an_instant_survives_a_command_that_has_no_zone(tmp_path, clock):
    os.utime(put(tmp_path / "x1715689800x.jpg", TREE), (1715689800, 1715689800))
    scored = run("score-exposure", tmp_path, *clock)
    row = run("sunfilter", "-", *POZNAN, stdin=scored.out).row
    assert (row["time_utc"], row["time_local"]) == ("2024-05-14 12:30:00", "2024-05-14 14:30:00")


def test_a_corrected_zone_does_not_move_a_modification_time(tmp_path):
    os.utime(put(tmp_path / "image.jpg", TREE), (1715689800, 1715689800))
    wrong = run("sunfilter", tmp_path, *POZNAN[:4], "--tz", "UTC-9", "--time-from", "mtime")
    row = run("sunfilter", "-", *POZNAN, stdin=wrong.out).row
    assert (row["time_utc"], row["time_local"]) == ("2024-05-14 12:30:00", "2024-05-14 14:30:00")


def test_the_year_one_is_no_time(tmp_path):
    blank = with_exif(tmp_path / "image.jpg", "0001:01:01 00:00:00")
    assert run("sunfilter", tmp_path, *POZNAN).row["reason"] == "no_timestamp"
    table = f"path,time_local\n{blank},0001-01-01 00:00:00\n"
    assert run("sunfilter", "-", *POZNAN, stdin=table).fails(1, "image.jpg", "0001-01-01")


def cameras(*names):
    table = to_csv([["path"], *([f"/dump/{name}"] for name in names)])
    return sorted({row["camera"] for row in run("sunfilter", "-", *UTC_SITE, stdin=table).rows})


@pytest.mark.parametrize(
    ("prefix", "camera"),
    [("tl_0001_{:04}", "tl_0001"), ("{:05}_cam2", "cam2"), ("oak{:04}", "oak")],
)
def test_a_counter_is_no_camera(prefix, camera):
    assert cameras(*(f"{prefix.format(n)}_2023050{n}_120000.jpg" for n in (1, 2, 3))) == [camera]


def test_numbered_cameras_stay_apart():
    assert len(cameras(*(f"plot{n}_2023050{n}_120000.jpg" for n in (1, 2, 3)))) == 3
    assert len(cameras(*(f"sn100{n}_20230501_120000.jpg" for n in (1, 2, 3)))) == 3
    twice = (f"sn100{n}_2023050{day}_12000{n}.jpg" for n in (1, 2, 3) for day in (1, 2))
    assert len(cameras(*twice)) == 3


def test_letter_case_makes_no_camera():
    assert cameras("LIME_20230501_120000.jpg", "lime_20230502_120000.jpg") == ["lime"]


def test_a_reconyx_has_its_time_in_the_maker_note(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x927C] = struct.pack("<H20x6H", 0xF101, 5, 4, 10, 3, 16, 2020)
    save(tmp_path / "IMG_0001.JPG", Image.new("RGB", (8, 8)), exif=exif)
    assert run("sunfilter", tmp_path, *UTC_SITE).row["time_local"] == "2020-03-16 10:04:05"
