import os
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phenocli.errors import InputError
from phenocli.frames.frame import Frame
from phenocli.frames.manifest import manifest_of_frames
from phenocli.views.events import (
    HEADER,
    correct_clocks,
    event_line,
    exclude_frames,
    read_events,
    spell_shift,
)
from tests.support import put


def events_of(tmp_path, *lines):
    return read_events(put(tmp_path / "events.csv", "\n".join((HEADER, *lines))))


def manifest(*frames):
    rows = [Frame(path, camera, datetime.fromisoformat(time)) for path, camera, time in frames]
    return manifest_of_frames(rows).with_columns(time_source=pl.lit("name"))


def test_a_span_holds_its_last_day_and_only_its_camera(tmp_path):
    events = events_of(
        tmp_path,
        "Lime,2024-05-01,2024-05-02,Exclude,,scaffolding",
        "lime,2024-05-01 08:00,2024-05-01 09:00,exclude,,",
        ",2024-06-01 13:00,,exclude,,",
    )
    frames = manifest(
        ("/a.jpg", "lime", "2024-04-30 23:59"),
        ("/b.jpg", "lime", "2024-05-02 23:59"),
        ("/c.jpg", "oak", "2024-05-02 12:00"),
        ("/d.jpg", "oak", "2024-06-01 12:00"),
        ("/e.jpg", "oak", "2099-01-01 12:00"),
    )
    judged = exclude_frames(frames, events)
    assert judged["reason"].to_list() == [None, "excluded", None, None, "excluded"]
    assert exclude_frames(judged, read_events(None))["keep"].all()
    days = pl.Series([date(2024, 6, 1), date(2024, 6, 2), None])
    assert events.covers("exclude", pl.Series(["oak"] * 3), days).to_list() == [False, True, False]


def test_a_clock_is_corrected_once(tmp_path):
    events = events_of(tmp_path, "lime,2000-01-01,2000-12-31,clock,+2053d 09:50,")
    frames = manifest(("/a.jpg", "lime", "2000-01-01 02:10"), ("/b.jpg", "lime", "2005-01-01"))
    once = correct_clocks(frames, events)
    assert once["time_local"].to_list() == [datetime(2005, 8, 15, 12), datetime(2005, 1, 1)]
    assert once["time_source"].to_list() == ["name+clock", "name"]
    assert correct_clocks(once, events_of(tmp_path, ",,,clock,+01:00,"))["time_local"][0].hour == 12


def test_two_resets_are_told_apart_by_the_files_times_or_not_at_all(tmp_path):
    events = events_of(
        tmp_path, ",2000-01-01,2000-02-01,clock,+366d,", ",2000-01-01,2000-03-01,clock,+731d,"
    )
    files = [put(tmp_path / f"{year}.jpg", "") for year in (2001, 2002, 2020)]
    for file in files:
        os.utime(file, (datetime(int(file.stem), 1, 2, tzinfo=UTC).timestamp(),) * 2)
    frames = manifest(*((str(file), "lime", "2000-01-01 12:00") for file in files))
    assert correct_clocks(frames, events)["time_local"].dt.year().to_list() == [2001, 2002, 2000]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(-(10**7), 10**7), st.sampled_from(["lime", 'a,"b"', "Żubr 2"]))
def test_a_suggested_line_reads_back(tmp_path_factory, minutes, camera):
    shift = timedelta(minutes=minutes)
    line = event_line(camera, date(2000, 1, 1), None, "clock", spell_shift(shift))
    (event,) = events_of(tmp_path_factory.mktemp("events"), line)
    assert (event.camera, event.shift, event.end) == (camera, shift, datetime.max)


@pytest.mark.parametrize("value", ["01:00:00", "'+01:00", "+0d 1:00"])
def test_a_shift_as_a_spreadsheet_saves_it(tmp_path, value):
    assert events_of(tmp_path, f"lime,,,clock,{value},").all[0].shift == timedelta(hours=1)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("lime,2024-05-01,,exlude,,", "Did you mean exclude"),
        ("lime,,,exclude,,", "needs the day"),
        ("lime,2024-05-02,2024-05-01,snow,,", "before the start"),
        ("lime,2024-05-01,,clock,0.041667,", "apostrophe"),
        ("lime,2024-05-01,,clock,,", "not a time to add"),
        ("lime,2024-05-01,,seen,,", "needs a finding"),
        ("lime,0224-05-01,,snow,,", "0224"),
    ],
)
def test_a_wrong_line_is_named(tmp_path, line, words):
    with pytest.raises(InputError, match=f"line 2.*{words}"):
        events_of(tmp_path, line)


def test_a_header_is_no_events_and_an_emptied_file_is_refused(tmp_path):
    assert not events_of(tmp_path)
    with pytest.raises(InputError, match="empty"):
        read_events(put(tmp_path / "cut.csv", ""))
