"""Years of made-up cameras, too many frames to write out, judged night after night."""

import random
from datetime import UTC, date, datetime, time, timedelta

import pytest
from astral import Observer
from astral.sun import elevation

from phenocli.frames.sun import Site
from phenocli.nightly.health.days import Look, Sighting, summarise_day
from phenocli.nightly.health.rules import examine

HOURLY = range(0, 1440, 60)
# By the sun's real elevation and the hour: brightness, colour, and the file's size in kB.
DAY = 120, 20, 400
CAMERAS = {
    "black nights": lambda sun, hour: DAY if sun > -5 else (15, 1, 60),
    "noisy nights": lambda sun, hour: DAY if sun > -5 else (30, 3, 900),
    "infrared nights": lambda sun, hour: DAY if sun > -2 else (115, 0, 230),
    "floodlit nights": lambda sun, hour: DAY if sun > -5 else (60, 30, 410),
    "lamps until eleven": lambda sun, hour: DAY if sun > -5 or 12 < hour < 23 else (15, 1, 60),
    "bright lamps": lambda sun, hour: DAY,
    "infrared under trees": lambda sun, hour: DAY if sun > 8 else (115, 0, 230),
    "morning shade": lambda sun, hour: (
        (15, 1, 60) if sun < -5 else (int(40 + sun), 9, 200) if hour < 11 and sun < 25 else DAY
    ),
}


def day_of(day, *, camera="black nights", latitude=52, minutes=HOURLY, ahead_h=0, reason=None):
    chance, sightings = random.Random(day.toordinal()), []
    for minute in minutes:
        stamp = datetime.combine(day, time()) + timedelta(minutes=minute)
        true = stamp - timedelta(hours=ahead_h)
        believed, real = (
            elevation(Observer(latitude, 0), when.replace(tzinfo=UTC), with_refraction=False)
            for when in (stamp, true)
        )
        brightness, colour, size = CAMERAS[camera](real, true.hour)
        look = Look(1296, 960, brightness + chance.randint(-2, 2), colour, chance.getrandbits(32))
        verdict = reason or ("bad_exposure" if brightness < 35 else "" if colour else "infrared")
        if believed < -6:
            look, verdict = None, "night"
        sightings.append(
            Sighting(stamp, believed, int(size * chance.uniform(900, 1100)), verdict, look)
        )
    return summarise_day(sightings)


def days_from(first, count, every=1, **how):
    dates = (first + timedelta(n * every) for n in range(count))
    return {day: day_of(day, **how) for day in dates}


def findings_of(days, *, latitude=52, after=1):
    today = max(days) + timedelta(after)
    found = examine(days, Site(latitude, 0, UTC), today=today, undated=0)
    return {finding.kind: finding for finding in found}


def nightly_identities(days, **more):
    """Return what is reported each morning, as the days come in."""
    known = [dict(sorted(days.items())[: count + 1]) for count in range(len(days))]
    return [{one.identity for one in findings_of(part, **more).values()} for part in known]


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("minutes", [HOURLY, range(240, 1320, 30), [720], [0, 720]], ids=len)
def test_a_right_clock_raises_no_alarm(camera, minutes):
    for latitude in (0, 52, 69, 78):
        for month in (1, 3, 6, 11):
            how = {"camera": camera, "latitude": latitude, "minutes": minutes}
            found = findings_of(days_from(date(2024, month, 10), 6, **how), latitude=latitude)
            assert "wrong_clock" not in found, (latitude, month)


@pytest.mark.parametrize("camera", list(CAMERAS)[:4])
@pytest.mark.parametrize("ahead_h", [-7, -3, 3, 5, 9])
def test_a_wrong_clock_is_found_with_its_offset(camera, ahead_h):
    how = {"camera": camera, "ahead_h": ahead_h, "minutes": range(0, 1440, 30)}
    found = findings_of(days_from(date(2024, 4, 10), 4, **how))
    assert list(found) == ["wrong_clock"]
    said = float(found["wrong_clock"].evidence.split("likely ")[1].split()[0])
    assert said == pytest.approx(abs(ahead_h), abs=0.5)
    assert ("ahead" if ahead_h > 0 else "behind") in found["wrong_clock"].evidence


def test_summer_time_is_dated_told_once_and_over_when_mended():
    minutes = range(0, 1440, 30)
    days = days_from(date(2024, 3, 21), 10, minutes=minutes)
    days |= days_from(date(2024, 3, 31), 40, minutes=minutes, ahead_h=1)
    finding = findings_of(days)["wrong_clock"]
    assert finding.since == date(2024, 3, 31)
    assert "tz: UTC+1," in finding.next_step
    told = nightly_identities(days | days_from(date(2024, 5, 10), 2, minutes=minutes))
    assert not any(told[:10] + told[50:])
    assert told[17:50] == [{"wrong_clock"}] * 33


def test_fewer_frames_are_told_once_and_become_the_usual():
    days = days_from(date(2024, 5, 1), 20) | days_from(date(2024, 5, 21), 60, minutes=[600, 720])
    told = nightly_identities(days)
    assert told[22:50] == [{"few_frames 2024-05-21"}] * 28
    assert not any(told[:22] + told[50:])


def test_silence_goes_by_the_camera_s_rhythm():
    daily, weekly = (days_from(date(2024, 5, 1), 8, every, minutes=[720]) for every in (1, 7))
    assert not findings_of(daily, after=2)
    assert findings_of(daily, after=3)["silent"].since == date(2024, 5, 9)
    assert not findings_of(weekly, after=14)
    assert list(findings_of(weekly, after=15)) == ["silent"]


def test_a_camera_may_rest_through_the_polar_night():
    days = days_from(date(2024, 10, 20), 5, minutes=[720], latitude=78)
    assert not findings_of(days, latitude=78, after=100)
    assert "silent" in findings_of(days, latitude=78, after=130)


def test_trouble_that_is_over_is_not_reported_and_is_news_when_it_returns():
    days = {}
    for spell, reason in enumerate((None, "bad_exposure", None, "bad_exposure")):
        days |= days_from(date(2024, 5, 1 + 4 * spell), 4, reason=reason)
    first, second = {"bad_frames 2024-05-05"}, {"bad_frames 2024-05-13"}
    assert nightly_identities(days) == [*[set()] * 6, first, first, *[set()] * 6, second, second]
