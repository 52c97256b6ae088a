from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from astral import Observer, sun
from hypothesis import given
from hypothesis import strategies as st

from tests.support import DATA, POZNAN, needs_real_data, read_csv, run

EVENTS = "dawn", "sunrise", "sunset", "dusk"


def at(times, lat, lon, tz, *options):
    table = "path\n" + "".join(f"/dump/a_{time}.jpg\n" for time in times)
    return run("sunfilter", "-", "--lat", lat, "--lon", lon, "--tz", tz, *options, stdin=table)


def test_columns_are_the_contracts():
    header = at(["20240514_120000"], 52, 17, "UTC").out.splitlines()[0]
    assert header == (
        "path,camera,time_local,time_utc,time_source,sun_elevation,"
        "dawn,sunrise,sunset,dusk,light,keep,reason"
    )


@needs_real_data
def test_published_elevations():
    published = read_csv(
        DATA / "frames/vegindex/alligatorriver/ROI/alligatorriver_DB_1000_IR_roistats.csv"
    )
    table = "path\n" + "".join(f"/dump/{row['filename']}\n" for row in published)
    site = "--lat", "35.7879", "--lon", "-75.9038", "--tz", "UTC-5"
    ours = run("sunfilter", "-", *site, stdin=table).column("sun_elevation")
    high = [row for row in published if float(row["solar_elev"]) > 15]
    assert len(ours) > 23_000
    assert max(abs(float(ours[r["filename"]]) - float(r["solar_elev"])) for r in high) < 0.1


@given(
    st.datetimes(datetime(1995, 1, 1), datetime(2035, 1, 1)),
    st.floats(-89, 89),
    st.floats(-180, 180),
)
def test_elevation_equals_astrals(time, lat, lon):
    row = at([f"{time:%Y%m%d_%H%M%S}"], lat, lon, "UTC").row
    expected = sun.elevation(Observer(lat, lon), time.replace(microsecond=0, tzinfo=UTC), False)
    assert float(row["sun_elevation"]) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("lat", "lon", "zone"),
    [
        (52.43, 16.89, "Europe/Warsaw"),
        (-33.9, 151.2, "Australia/Sydney"),
        (1.87, -157.4, "Pacific/Kiritimati"),
        (-16.8, 179.9, "Pacific/Fiji"),
        (-13.8, -171.8, "Pacific/Apia"),
        (21.3, -157.9, "Pacific/Honolulu"),
    ],
)
@pytest.mark.parametrize("day", ["2024-03-31", "2024-06-21", "2024-11-03"])
def test_events_are_those_of_the_local_day(lat, lon, zone, day):
    row = at([f"{day}_000500"], lat, lon, zone).row
    for event, elevation in zip(EVENTS, (-6, -0.833, -0.833, -6), strict=True):
        time = datetime.fromisoformat(row[event]).replace(tzinfo=ZoneInfo(zone))
        assert row[event].startswith(day)
        assert sun.elevation(Observer(lat, lon), time, False) == pytest.approx(elevation, abs=0.1)
    assert [row[event] for event in EVENTS] == sorted(row[event] for event in EVENTS)


def test_polar_day_and_night():
    summer, winter = at(
        ["20240621_000000", "20241221_120000"], 78.2, 15.6, "Arctic/Longyearbyen"
    ).rows
    assert (summer["light"], summer["keep"], winter["reason"]) == ("day", "true", "night")
    assert {row[event] for row in (summer, winter) for event in EVENTS} == {""}
    noon = at(["20241221_114000"], 69.65, 18.96, "Europe/Oslo").row
    assert (noon["light"], noon["sunrise"], noon["dawn"][11:13]) == ("twilight", "", "09")


def test_hours_that_daylight_saving_skips_and_repeats():
    result = at(["20240331_023000", "20241027_023000"], 52.43, 16.89, "Europe/Warsaw")
    assert [row["time_utc"] for row in result.rows] == [
        "2024-03-31 01:30:00",
        "2024-10-27 00:30:00",
    ]
    assert "daylight saving" in result.err


@pytest.mark.parametrize(
    ("zone", "hours"),
    [("-05:00", -5), ("UTC-5", -5), ("utc+5:30", 5.5), ("+0100", 1), ("europe/warsaw", 2)],
)
def test_zone_spellings(zone, hours):
    expected = datetime(2024, 7, 1, 12) - timedelta(hours=hours)
    assert at(["20240701_120000"], 0, 0, zone).row["time_utc"] == str(expected)


def test_the_zone_is_never_guessed():
    site = "sunfilter", "-", "--lat", "52", "--lon", "17"
    assert run(*site, stdin="path\n/a_20240514_120000.jpg").fails(2, "--tz")
    assert run(*site, stdin="path\n/1715689800.jpg").row["time_utc"] == "2024-05-14 12:30:00"
    assert at(["20240514_120000"], 52, 17, "Europe/Warsow").fails(2, "Europe/Warsaw")
    assert at(["20240514_120000"], 52, 17, "localtime").fails(2, "Unknown time zone")


@pytest.mark.parametrize(
    ("options", "reasons"),
    [
        ([], ["night", "", "", ""]),
        (["--window", "daylight"], ["night", "twilight", "", ""]),
        (["--min-elevation", "10"], ["night", "twilight", "low_sun", ""]),
    ],
)
def test_windows(options, reasons):
    # In Poznan on 21 June civil dawn is at 03:38 and sunrise at 04:29.
    times = [f"20240621_{clock}00" for clock in ("0330", "0420", "0440", "1200")]
    assert [row["reason"] for row in at(times, *POZNAN[1::2], *options).rows] == reasons
