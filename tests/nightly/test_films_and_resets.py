"""Films in a camera's folder, and a clock that is reset partway through a card."""

import re
import shutil
from datetime import datetime

from PIL import Image

from tests.frames.test_films import brinno, film, picture
from tests.nightly.networks import findings_of, frames_of, night
from tests.support import TREE, put, read_csv, run, save

CONFIG = """
output: results
cameras:
  lime:
    frames: lime
    tz: Europe/Warsaw
    lat: 52.43
    lon: 16.89
"""


def test_films_are_extracted_and_measured_once(tmp_path):
    config = put(tmp_path / "phenocli.yaml", CONFIG)
    brinno(
        tmp_path / "lime/DCIM/100TLC_X/TLC00001.AVI",
        [0, 1, 1],
        "%d/%m/%Y %H:%M",
        datetime(2024, 5, 6, 9),
    )
    assert "1 film(s)" in run("init", tmp_path / "lime").out
    assert "1 film(s)" in run("doctor", config).out
    assert run("run", config, "--dry-run").status == 0
    assert not (tmp_path / "results").exists()

    assert night(config) == []
    (finding,) = (
        r for r in read_csv(tmp_path / "results/health.csv") if r["finding"] == "film_unread"
    )
    assert "date_order: dmy" in finding["evidence"]

    put(config, CONFIG + "    date_order: dmy")
    assert len(night(config)) == 2
    assert ("lime", "film_unread") not in findings_of(config)
    rows = frames_of(config)
    assert [(row["time_local"], row["time_source"], bool(row["gcc"])) for row in rows] == [
        ("2024-05-06 09:00:00", "banner", True),
        ("2024-05-06 09:30:00", "banner", True),
    ]
    assert night(config) == []
    shutil.rmtree(tmp_path / "results/lime/film-frames")
    assert (night(config), frames_of(config)) == ([], rows)


def test_films_can_be_passed_over(tmp_path):
    film(tmp_path / "lime/summary.avi", [picture(0)])
    put(tmp_path / "lime/lime_20240506_120000.jpg", TREE)
    config = put(tmp_path / "phenocli.yaml", CONFIG + "    films: false")
    assert len(night(config)) == 1
    assert ("lime", "film_unread") not in findings_of(config)


def test_a_reset_on_a_card_is_left_out_until_its_event_is_logged(tmp_path):
    def upload(number, taken):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = taken
        save(tmp_path / f"lime/IMG_{number:04}.JPG", picture(number), exif=exif)

    config = put(tmp_path / "phenocli.yaml", CONFIG + "    events: events.csv")
    events = put(tmp_path / "events.csv", "camera,start,end,event,value,note\n")
    for number in 1, 2, 3:
        upload(number, f"2023:06:0{number} 12:00:00")
    night(config)
    shutil.rmtree(tmp_path / "lime")
    for number in 4, 5:
        upload(number, f"2017:01:0{number - 3} 00:10:00")
        night(config)
    assert [row["reason"] for row in frames_of(config)] == ["clock_reset"] * 2 + [""] * 3

    (finding,) = (
        r for r in read_csv(tmp_path / "results/health.csv") if r["finding"] == "clock_reset"
    )
    put(events, events.read_text() + re.search("lime,2017.*", finding["next_step"])[0])
    night(config)
    assert [(row["time_local"], row["keep"]) for row in frames_of(config)] == [
        (f"2023-06-0{day} 12:00:00", "true") for day in range(1, 6)
    ]
    assert ("lime", "clock_reset") not in findings_of(config)
