"""`fetch-weather`, against a server of our own. No test reaches Open-Meteo."""

import json
from datetime import date, timedelta

import polars as pl
import pytest

import phenocli as pc
from phenocli.weather import open_meteo
from phenocli.weather.reading import read_weather
from tests.support import put, read_csv, run, to_csv
from tests.weather.server import FORECAST_OFFSET_C, serving, true_mean

HEADER = "date,tmean,tmin,tmax,precip,is_forecast,latitude,longitude"


def refusal(status, reason):
    return status, json.dumps({"error": True, "reason": reason})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(open_meteo, "PAST_YEARS", 1)
    with serving() as server:
        yield server


@pytest.fixture
def out(tmp_path):
    return tmp_path / "weather.csv"


@pytest.fixture
def fetch(server, out):
    def fetch(*flags):
        place = "--lat", "52.43217", "--lon", "-16.89"
        return run("fetch-weather", *place, "--url", server.url, "--out", out, *flags)

    return fetch


def test_the_first_fetch_brings_twenty_years_and_sixteen_days():
    with serving() as server:
        table = pc.fetch_weather(lat=52.43217, lon=16.89, url=f"{server.url}/v1/forecast")
    today, first = server.today, date(server.today.year - 20, 1, 1)
    assert (
        table["date"].to_list() == pl.date_range(first, today + timedelta(15), eager=True).to_list()
    )
    assert table.filter("is_forecast")["date"].min() == today
    assert table.row(0) == pytest.approx(
        (first, mean := true_mean(first), mean - 4, mean + 4, 1, False, 52.432, 16.89)
    )
    offsets = [round(mean - true_mean(day), 1) for day, mean in table["date", "tmean"].rows()]
    assert offsets[-21:] == [0] + [FORECAST_OFFSET_C] * 20  # the archive, as far as it goes
    assert [(name, query["latitude"]) for name, query in server.asked] == [
        ("archive", "52.432"),
        ("forecast", "52.432"),
    ]
    station = read_weather(table)[""]
    assert (station.last_measured, station.coordinates[0]) == (today - timedelta(1), 52.432)


def test_a_later_fetch_asks_only_for_what_is_new_and_gives_what_a_fresh_one_does(
    server, out, fetch
):
    assert "Open-Meteo.com" in fetch().err
    fresh = out.read_text()
    assert fresh.startswith(HEADER)
    rows = read_csv(out)[:-40]  # as it was forty days ago
    for row in rows[-16:]:
        row |= {"tmean": "30", "is_forecast": "true"}
    put(out, to_csv([rows[0], *(row.values() for row in rows)]))
    server.asked.clear()
    assert fetch("--quiet").err == ""
    assert out.read_text() == fresh
    assert [query.get("start_date") for _, query in server.asked] == [
        str(server.today - timedelta(55)),
        None,
    ]


def test_nulls_erase_nothing_and_are_asked_for_again(server, out, fetch):
    hole, recent = server.today - timedelta(200), server.today - timedelta(8)
    server.nulls = {hole}
    fetch()
    assert str(hole) not in out.read_text()
    server.nulls, server.asked = {recent}, []
    fetch()
    means = {row["date"]: float(row["tmean"]) for row in read_csv(out)}
    assert [means[str(day)] for day in (hole, recent)] == [true_mean(hole), true_mean(recent)]
    assert server.asked[0][1]["start_date"] == server.asked[0][1]["end_date"] == str(hole)


def reply_with(mean, unit="°C"):
    daily = {name: [mean] for name in open_meteo._VARIABLES.values()} | {"time": ["2024-05-01"]}
    return 200, json.dumps({"daily": daily, "daily_units": {"temperature_2m_mean": unit}})


@pytest.mark.parametrize("endpoint", ["archive", "forecast"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (refusal(429, "Daily API request limit exceeded."), "limit exceeded. (HTTP 429)"),
        (refusal(400, "The key s3cret is invalid."), "The key ... is invalid"),
        ((502, "<html>"), "Bad Gateway"),
        ((200, "<html>Log in to the Wi-Fi"), "not daily weather"),
        ((200, '{"daily": {"time": ["2024-05-01"]}}'), "not daily weather"),
        (reply_with("warm"), "not daily weather"),
        (reply_with(283.1), "cannot be weather"),
        (reply_with(40, "°F"), "cannot be weather"),
        ("cut", "cut short"),
        ("hang up", "closed connection"),
        ("stall", "timed out"),
        ("trickle", "timed out"),
    ],
)
def test_a_failure_is_named_and_loses_nothing(
    server, out, fetch, monkeypatch, endpoint, fault, words
):
    fetch()
    before = out.read_bytes()
    if words == "timed out":
        monkeypatch.setattr(open_meteo, "_TIMEOUT_S", 0.3)
    server.faults[endpoint] = [fault]
    failed = fetch("--key", "s3cret")
    assert failed.fails(1, "127.0.0.1", words)
    assert "s3cret" not in failed.err
    assert out.read_bytes() == before


def test_a_server_that_is_gone_leaves_no_file(out):
    with serving() as server:
        pass
    failed = run("fetch-weather", "--lat", 1, "--lon", 2, "--url", server.url, "--out", out)
    assert failed.fails(1, "refused")
    assert not out.exists()


def test_the_years_are_kept_if_only_the_forecast_fails(server, out, fetch):
    server.faults["forecast"] = [reply_with(None)]
    assert fetch().fails(1, "no forecast")
    assert read_csv(out)[-1]["date"] == str(server.today - timedelta(5))


def test_the_limit_of_a_minute_is_waited_out(server, fetch, monkeypatch):
    monkeypatch.setattr(open_meteo, "_LIMIT_WAIT_S", 0)
    server.faults["archive"] = [refusal(429, "Minutely API request limit exceeded.")]
    assert fetch().status == 0


def test_the_key_comes_from_the_environment_and_is_not_written(server, out, fetch, monkeypatch):
    monkeypatch.setenv("OPEN_METEO_API_KEY", "s3cret")
    assert "s3cret" not in fetch().err + out.read_text()
    assert {query["apikey"] for _, query in server.asked} == {"s3cret"}


def test_open_meteo_s_own_addresses():
    assert open_meteo.Server(None, None).address("forecast").startswith("https://api.open-meteo")
    paid = open_meteo.Server(None, "key").address("archive")
    assert paid == "https://customer-archive-api.open-meteo.com/v1/archive"


def test_other_files_are_not_touched(server, out, fetch):
    own = put(out, "date,tmean\n2024-05-01,9\n").read_bytes()
    assert fetch().fails(2, "not fetched weather")
    assert out.read_bytes() == own
    put(out, f"{HEADER}\n2024-05-01,9,5,13,0,false,47.5,8\n")
    assert fetch().fails(2, "47.5, 8", "another file")
    assert fetch("--url", "localhost:80").fails(2, "http://")
    assert server.asked == []


def test_a_file_that_a_spreadsheet_saved_keeps_its_notes_and_older_years(out, fetch):
    put(out, f"{HEADER.replace(',', ';')};note\n01.05.1990;9,5;5;13;0;FALSE;52,43;-16,89;frost\n")
    assert fetch().status == 0
    assert out.read_text().splitlines()[1] == "1990-05-01,9.5,5,13,0,false,52.432,-16.89,frost"


@pytest.mark.parametrize("name", ["w.xlsx", "w.parquet", "w.csv.gz"])
def test_other_kinds_of_file_are_brought_up_to_date(server, tmp_path, name):
    first, second = (
        pc.fetch_weather(lat=1, lon=2, url=server.url, out=tmp_path / name) for _ in range(2)
    )
    assert second.equals(first)
    assert server.asked[2][1]["start_date"] == str(server.today - timedelta(16))
