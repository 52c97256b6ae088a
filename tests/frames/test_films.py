"""Films, and times that stand only in a banner."""

from datetime import datetime, timedelta
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

import phenocli as pc
from phenocli.errors import UsageError
from phenocli.frames.banners import banner_times, parse_banner
from tests.support import DATA, POZNAN, TREE, needs_real_data, pixels_of, put, read_csv, run, save

START = datetime(2024, 5, 14, 9)
HALF_HOUR = timedelta(minutes=30)
EVERY_HALF_HOUR = "--start", "2024-05-14 09:00", "--interval", "30m"


def picture(number, banner=""):
    """Return a frame that differs from those of other numbers."""
    image = Image.fromarray(np.roll(pixels_of(TREE), 40 * number, axis=1)).resize((640, 480))
    if banner:
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 450, 640, 480), "black")
        draw.text((200, 453), banner, "white", ImageFont.load_default(20))
    return np.asarray(image)


def film(path, pictures, codec="mjpeg", container="avi"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container) as output:
        stream = output.add_stream(codec, 5, width=640, height=480, bit_rate=8_000_000)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for pixels in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        output.mux(stream.encode())
    return path


def brinno(path, numbers, form="%Y/%m/%d %H:%M:%S", start=START):
    return film(path, [picture(n, f"{start + n * HALF_HOUR:{form}}") for n in numbers])


def clocks(result):
    return [row["time_local"][11:16] for row in result.rows]


def test_a_film_becomes_dated_frames_once(tmp_path):
    source = brinno(tmp_path / "card/lime/TLC00001.AVI", [0, 1, 1, 2])
    put(tmp_path / "card/lime/._TLC00001.AVI", "junk")
    first = run("extract-frames", tmp_path / "card", "--out", tmp_path / "frames")
    assert clocks(first) == ["09:00", "09:30", "10:00"]
    assert [(row["film"], row["film_frame"]) for row in first.rows] == [
        (str(source), number) for number in "013"
    ]
    files = {path: path.stat().st_mtime_ns for path in (tmp_path / "frames").rglob("*.*")}
    again = run("extract-frames", tmp_path / "card", "--out", tmp_path / "frames")
    assert (again.out, "0 new" in again.err) == (first.out, True)
    assert files == {path: path.stat().st_mtime_ns for path in (tmp_path / "frames").rglob("*.*")}

    for lit in (
        run("sunfilter", "-", *POZNAN, stdin=first.out),
        run("sunfilter", tmp_path / "frames", *POZNAN),
    ):
        assert [(row["camera"], row["time_utc"][11:16]) for row in lit.rows] == [
            ("lime", clock) for clock in ("07:00", "07:30", "08:00")
        ]


@pytest.mark.parametrize(("codec", "container"), [("mjpeg", "avi"), ("mpeg4", "mp4")])
def test_start_and_interval_pass_over_repeats_but_not_over_a_black_night(
    tmp_path, codec, container
):
    black = np.zeros((480, 640, 3), np.uint8)
    pictures = [picture(0), picture(1), picture(1), black, black, picture(2)]
    source = film(tmp_path / "a.AVI", pictures, codec, container)
    result = run("extract-frames", source, "--out", tmp_path / "frames", *EVERY_HALF_HOUR)
    assert clocks(result) == ["09:00", "09:30", "10:00", "10:30", "11:00"]
    colours = [pixels.mean((0, 1)) for pixels in (pixels_of(result.rows[0]["path"]), pictures[0])]
    assert colours[0] == pytest.approx(colours[1], abs=2)


def test_a_quiet_moment_in_a_calm_scene_is_no_repeat(tmp_path):
    pictures = [picture(0) // 2 + np.uint8(light) for light in (0, 22, 30, 55, 80)]
    source = film(tmp_path / "a.AVI", pictures)
    result = run("extract-frames", source, "--out", tmp_path / "frames", *EVERY_HALF_HOUR)
    assert clocks(result) == ["09:00", "09:30", "10:00", "10:30", "11:00"]


def test_a_corrected_start_replaces_the_frames(tmp_path):
    source, out = film(tmp_path / "a.avi", map(picture, range(2))), tmp_path / "frames"
    pc.extract_frames(source, out=out, start="2023-01-01 00:00", interval="1h")
    table = pc.extract_frames(source, out=out, start=START, interval=HALF_HOUR)
    assert table["time_local"].to_list() == [START, START + HALF_HOUR]
    assert sorted(map(str, out.rglob("*.jpg"))) == table["path"].to_list()


def test_a_cut_off_film_gives_its_whole_frames_and_later_the_rest(tmp_path):
    whole = film(tmp_path / "whole.avi", map(picture, range(8))).read_bytes()
    source = put(tmp_path / "card/a.avi", whole[: len(whole) * 11 // 16])
    arguments = "extract-frames", source, "--out", tmp_path / "frames", *EVERY_HALF_HOUR
    assert len(run(*arguments).rows) == 5
    put(source, whole)
    assert "8 frames from 1 film(s), 3 new" in run(*arguments).err


def test_the_next_card_has_another_film_of_the_same_name(tmp_path):
    for numbers, day in ([0, 1], "14"), ([2, 3], "20"):
        source = film(tmp_path / "card/TLC00001.AVI", map(picture, numbers))
        pc.extract_frames(source, out=tmp_path / "out", start=f"2024-05-{day} 9:00", interval="1h")
    assert len(list(tmp_path.rglob("*.jpg"))) == 4


def test_what_cannot_be_extracted_is_named(tmp_path):
    out, plain = ("--out", tmp_path / "frames"), film(tmp_path / "card/a.avi", [picture(0)])
    assert run("extract-frames", plain, *out).fails(2, "a.avi", "--start")
    assert run("extract-frames", put(tmp_path / "card/b.mp4", "text"), *out).fails(1, "b.mp4")
    assert run("extract-frames", tmp_path / "card", *out, *EVERY_HALF_HOUR).fails(
        2, "one at a time"
    )
    assert run("extract-frames", plain, *out, *EVERY_HALF_HOUR[:2]).fails(2, "--interval")
    assert run("extract-frames", plain, *out, *EVERY_HALF_HOUR[:3], "30").fails(2, "30m")
    unclear = "--start", "05/06/2024 09:00", "--interval", "1h"
    assert run("extract-frames", plain, *out, *unclear).fails(2, "ambiguous")
    assert run("extract-frames", TREE.parent, *out).fails(1, "No films")
    assert run("greenness", tmp_path / "card").fails(1, "extract-frames")


def test_stills_are_dated_by_their_banners_but_an_open_order_is_not_guessed(tmp_path):
    save(tmp_path / "IMG_0001.jpg", picture(0, "21C  07/06/2023  01:05 PM"))
    save(tmp_path / "IMG_0002_20200101_120000.jpg", picture(1))
    arguments = "sunfilter", tmp_path, *POZNAN, "--time-from", "banner"
    assert run(*arguments).fails(2, "07/06/2023", "--date-order dmy", "--date-order mdy")
    rows = run(*arguments, "--date-order", "mdy").rows
    assert [(row["time_local"], row["time_source"], row["reason"]) for row in rows] == [
        ("2023-07-06 13:05:00", "banner", ""),
        ("", "", "no_timestamp"),
    ]


def times_of(*texts, order=None, doubtful=()):
    readings = [(parsed := parse_banner(text)) and parsed[0] for text in texts]
    for place in doubtful:
        readings[place] = readings[place]._replace(confidence=0.6)
    times = banner_times({"a.avi": readings}, order)["a.avi"]
    return "open" if isinstance(times, UsageError) else [time and str(time) for time in times]


@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2025, 1, 1)),
    st.sampled_from(
        [
            ("TLC200 PRO %Y/%m/%d %H:%M:%S", None),
            ("%Y-%m-%d%H:%M:%S M 1/10 2°C", None),
            ("H55 5C 1102 %H:%M:%S %Y/%m/%d", None),
            ("W6B %d %b %Y %I:%M:%S %p", None),
            ("fen - NetCam SC IR - %a %b %d %Y %H:%M:%S EST Exposure: 25", None),
            ("29.92 inHg %m/%d/%Y%I:%M:%S%p CAM2", "mdy"),
            ("%b.%d,%y %I:%M:%S %p", None),
            ("%d.%m.%y %a %H:%M:%S", "dmy"),
            ("%y/%m/%d %H:%M:%S", "ymd"),
        ]
    ),
)
def test_a_printed_time_reads_back(time, layout):
    assert times_of(f"{time:{layout[0]}}", order=layout[1]) == [f"{time:%F %T}"]


@pytest.mark.parametrize(
    "text",
    [
        "2024/05/14",
        "2024/05/14 12:3",
        "2024/05/14 12.10:08",
        "2024/13/14 12:00",
        "2024/05/14 13:00 PM",
        "2624/05/14 12:00",
        "SITE 12 MAR 01 25/06/2023 12:00",
    ],
)
def test_half_a_reading_is_none(text):
    assert times_of(text) == [None]


def test_what_settles_the_order_of_day_and_month():
    assert times_of("05/06/2024 12:00", "25/06/2024 12:00")[0] == "2024-06-05 12:00:00"
    assert times_of("05/06/2024 18:00", "05/07/2024 06:00")[0] == "2024-05-06 18:00:00"
    assert times_of("05/05/2024 18:00") == ["2024-05-05 18:00:00"]
    assert times_of("01/02/2024 12:00", "01/03/2024 12:00") == "open"  # daily, or monthly
    assert times_of("22/07/21 12:00") == "open"


@pytest.mark.parametrize(
    ("place", "misread", "is_doubtful"),
    [
        (2, "2024/05/11 11:00:00", False),
        (2, "2024/05/14 11:00", False),
        (2, "2024/05/14 11:08:00", True),
        (0, "2024/06/14 09:00:00", False),
        (0, "2024/05/14 03:00:00", True),
        (5, "2021/05/14 14:00:00", False),
    ],
)
def test_a_misreading_is_no_time_and_costs_no_other(place, misread, is_doubtful):
    texts = [f"2024/05/14 {hour:02}:00:00" for hour in range(9, 15)]
    expected = [text.replace("/", "-") for text in texts]
    texts[place], expected[place] = misread, None
    assert times_of(*texts, doubtful=[place] * is_doubtful) == expected


def test_a_doubtful_reading_that_keeps_the_interval_stands_and_so_does_a_reset():
    texts = [f"{day} {hour}:00" for day in ("2024/05/14", "2017/01/01") for hour in (10, 11, 12)]
    assert all(times_of(*texts, doubtful=[1]))


@needs_real_data
def test_a_real_film_with_repeats_and_noise(tmp_path):
    folder = DATA / "films/garibaldi"
    printed = {
        row["frame"]: row["printed_time"]
        for row in read_csv(folder / "times.csv")
        if Path(row["path"]).parent.name == "cam0013"
    }
    rows = run("extract-frames", folder / "cam0013", "--out", tmp_path).rows
    assert [int(row["film_frame"]) for row in rows] == [0, 1, 2, 4, 5, 6, 7, 8, 10, 11]
    assert all(row["time_local"] == printed[row["film_frame"]] for row in rows[:6])
    assert all(row["time_local"] in ("", printed[row["film_frame"]]) for row in rows)


def test_a_video_clip_is_one_frame(tmp_path):
    seconds = [0] * 4 + [1] * 10
    source = film(tmp_path / "a.avi", [picture(0, f"2024/05/14 09:00:0{n}") for n in seconds])
    assert pc.extract_frames(source, out=tmp_path / "out")["time_local"].to_list() == [START]
