"""Clocks that were reset, and the operator's events in the single commands."""

import re
from datetime import datetime, timedelta

import pytest

from tests.support import POZNAN, TREE, put, run, to_csv, with_exif

HEADER = "camera,start,end,event,value,note\n"
DAY = timedelta(1)


def noons(start, count):
    return [datetime.fromisoformat(f"{start} 12:00") + number * DAY for number in range(count)]


def reasons(numbers, times, name="/lime/IMG_{:04}.JPG"):
    rows = [[name.format(number), time] for number, time in zip(numbers, times, strict=True)]
    result = run("sunfilter", "-", *POZNAN, stdin=to_csv([["path", "time_local"], *rows]))
    found = result.column("reason")
    return [found[path.rpartition("/")[2]] for path, _ in rows]


def test_a_reset_is_named_and_its_suggested_event_dates_the_frames(tmp_path):
    times = noons("2023-06-01", 3) + [datetime(2017, 1, day, 0, 10) for day in (1, 2, 3)]
    for number, time in enumerate(times):
        name = f"lime/DCIM/{100 + number // 4}RECNX/RCNX{number % 4 + 1:04}.JPG"
        with_exif(tmp_path / name, f"{time:%Y:%m:%d %T}")
    first = run("sunfilter", tmp_path / "lime", *POZNAN)
    assert [row["reason"] for row in first.rows] == ["clock_reset"] * 3 + [""] * 3

    correction, overruling = re.findall(r"(?<=: )lime,.*", first.err)
    events = put(tmp_path / "events.csv", HEADER + correction)
    mended = run("sunfilter", "-", *POZNAN, "--events", events, stdin=first.out)
    assert [row["time_local"] for row in mended.rows] == list(map(str, noons("2023-06-01", 6)))
    assert {row["keep"] for row in mended.rows} == {"true"}
    assert run("sunfilter", "-", *POZNAN, "--events", events, stdin=mended.out).out == mended.out

    put(events, HEADER + overruling)
    undone = run("sunfilter", "-", *POZNAN, "--events", events, stdin=mended.out)
    assert [row["reason"] for row in undone.rows] == ["night"] * 3 + [""] * 3


def test_a_reset_ends_when_the_clock_is_set_again():
    times = noons("2023-06-01", 2) + noons("2020-01-01", 2) + noons("2023-06-05", 2)
    assert reasons(range(6), times) == ["", "", "clock_reset", "clock_reset", "", ""]


@pytest.mark.parametrize(
    ("numbers", "times"),
    [
        ([9998, 9999, 1, 2], noons("2023-06-01", 4)),
        ([1, 2, 3, 4], noons("2023-07-01", 2) + noons("2023-06-27", 2)),
        (range(6), noons("2023-08-01", 2) + noons("2023-07-20", 2) + noons("2023-07-08", 2)),
        ([1, 2], ["2023-10-29 12:00", "2023-10-29 11:10"]),
        ([7, 3, 6, 2, 5, 1, 4, 0], noons("2023-06-01", 400)[::50]),
    ],
    ids=[
        "the counter wraps",
        "a card over another",
        "three cards",
        "daylight saving ends",
        "no counter",
    ],
)
def test_what_is_no_reset(numbers, times):
    assert set(reasons(numbers, times)) == {""}


def test_a_factory_date_in_a_name_is_a_reset():
    table = "path\n/a_20000101_030000.jpg\n/a_20240601_120000.jpg\n"
    result = run("sunfilter", "-", *POZNAN, stdin=table)
    assert [row["reason"] for row in result.rows] == ["clock_reset", ""]


@pytest.mark.parametrize("command", [["sunfilter", *POZNAN], ["score-exposure"], ["greenness"]])
def test_events_correct_and_exclude(tmp_path, command):
    for day in 1, 2, 3:
        put(tmp_path / f"dump/lime_2023060{day}_120000.jpg", TREE)
    lines = "Lime,2023-06-03,,clock,+01:00,\n,2023-06-02,2023-06-02,exclude,,\noak,,,clock,+05:00,"
    events = put(tmp_path / "events.csv", HEADER + lines)
    first = run(*command, tmp_path / "dump", "--events", events)
    assert [(row["time_local"][8:13], row["reason"]) for row in first.rows] == [
        ("01 12", ""),
        ("02 12", "excluded"),
        ("03 13", ""),
    ]
    assert run(*command, "-", "--events", events, stdin=first.out).out == first.out
    assert run(*command, "-", stdin=first.out).out == first.out
    lifted = run(*command, "-", "--events", put(events, HEADER), stdin=first.out)
    assert {row["keep"] for row in lifted.rows} == {"true"}


def test_a_record_that_is_all_night_says_so():
    table = "path\n/a_20230601_010000.jpg\n/a_20230602_010000.jpg\n"
    lit = run("sunfilter", "-", *POZNAN, stdin=table)
    assert "--tz" in lit.err
    assert run("greenness", "-", "--days", 1, stdin=lit.out).fails(1, "2 night")
