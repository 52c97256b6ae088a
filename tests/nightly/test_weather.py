"""Weather in `run`: fetched from a server of our own, failing, and stopped."""

import os
import time
from datetime import date, timedelta

import pytest

from phenocli.weather import open_meteo
from tests.nightly.networks import findings_of, make_network, night
from tests.support import SAMPLES, put, read_csv, run, to_csv
from tests.weather.server import serving, true_mean

TODAY = date.today()
FETCHED = "results/open-meteo/52.430_16.890.csv"
REFUSAL = 429, '{"reason": "Hourly API request limit exceeded."}'


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(open_meteo, "PAST_YEARS", 5)
    with serving() as server:
        yield server


def network(folder, weather, more="", today=TODAY):
    """One camera with a frame of yesterday, and notes of a phase that comes in a month."""
    frame = min((SAMPLES / "tonight").glob("*12*.jpg"))
    put(folder / f"lime/lime_{today - timedelta(1):%Y_%m_%d}_120000.jpg", frame)
    seen = [["leaf", today + timedelta(30 - round(365.25 * n) + n)] for n in (2, 3, 4)]
    put(folder / "notes.csv", to_csv([["phase", "date"], *seen]))
    return make_network(folder, f"    observations: notes.csv\n    weather: {weather}\n{more}", ())


def station(folder, until):
    days = [until - timedelta(n) for n in range(1800)]
    put(folder / "station.csv", to_csv([["Tag", "Luft"], *([d, true_mean(d) + 2] for d in days)]))
    return "    weather_columns: {date: Tag, tmean: Luft}\n"


def latest_forecast(config):
    rows = read_csv(config.parent / "results/lime/forecast.csv")
    return min((r for r in rows if r["weather_until"]), key=lambda row: row["year"])


def weather_findings(config):
    return {kind for _, kind in findings_of(config) if "weather" in kind or "forecast" in kind}


def age(path, days):
    os.utime(path, (time.time() - days * 86_400,) * 2)


def test_open_meteo_carries_on_a_station_that_stopped(tmp_path, server):
    more = station(tmp_path, TODAY - timedelta(100)) + f"    weather_url: {server.url}\n"
    config = network(tmp_path, "[station.csv, open-meteo]", more)
    assert run("run", config, "--dry-run").status == 0
    assert server.asked == []
    night(config)
    night(config)
    assert [endpoint for endpoint, _ in server.asked] == ["archive", "forecast"]
    assert weather_findings(config) == set()
    row = latest_forecast(config)
    assert row["weather_until"] >= str(TODAY - timedelta(2))
    alone = run("forecast", "--config", config, "--camera", "lime", "--year", row["year"])
    assert alone.row["date"] == row["date"] != ""


def test_a_failed_fetch_is_a_finding_only_when_it_lasts(tmp_path, server):
    config = network(tmp_path, "open-meteo", f"    weather_url: {server.url}\n")
    server.faults["archive"] = [REFUSAL]
    night(config)
    assert weather_findings(config) == set()
    night(config)
    before = latest_forecast(config), (tmp_path / FETCHED).read_bytes()
    for days, expected in [(1, set()), (3, {"weather_fetch_failed"})]:
        age(tmp_path / FETCHED, days)
        server.faults["archive"] = [REFUSAL]
        night(config)
        assert weather_findings(config) == expected
        assert (latest_forecast(config), (tmp_path / FETCHED).read_bytes()) == before
    night(config)
    assert weather_findings(config) == set()


def test_a_server_at_its_limit_is_not_asked_for_the_next_place(tmp_path, server):
    other = f"  oak: {{frames: lime, lat: 50, weather: open-meteo, weather_url: '{server.url}'}}\n"
    config = network(tmp_path, "open-meteo", f"    weather_url: {server.url}\n{other}")
    server.faults["archive"] = [REFUSAL]
    night(config)
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    ("lag", "findings", "reason"),
    [(10, set(), ""), (20, {"weather_stopped"}, ""), (400, {"weather_stopped"}, "weather_stopped")],
)
def test_weather_that_stopped_is_told_and_overdue_forecasts_go(tmp_path, lag, findings, reason):
    today = date(2024, 3, 25)
    config = network(tmp_path, "station.csv", station(tmp_path, today - timedelta(lag)), today)
    night(config)
    assert weather_findings(config) == findings
    row = latest_forecast(config)
    assert (row["reason"], bool(row["date"])) == (reason, not reason)
    page = (tmp_path / "results/lime/index.html").read_text()
    assert ("There is none: the weather stopped" in page) == bool(reason)


def test_a_key_has_no_place_in_the_config(tmp_path):
    config = network(tmp_path, "open-meteo", "    weather_url: http://127.0.0.1:9?apikey=s3cret\n")
    failed = run("run", config)
    assert failed.fails(1, "weather_url", "without a key")
    assert "s3cret" not in failed.err


def test_forecast_before_the_first_fetch_says_so(tmp_path, server):
    more = station(tmp_path, TODAY) + f"    weather_url: {server.url}\n"
    config = network(tmp_path, "open-meteo", more)
    assert run("forecast", "--config", config, "--camera", "lime").fails(1, "not been fetched yet")
    config.write_text(config.read_text().replace("open-meteo", "[station.csv, open-meteo]"))
    alone = run("forecast", "--config", config, "--camera", "lime")
    assert (alone.status, server.asked) == (0, [])
    assert "not been fetched yet" in alone.err


@pytest.mark.parametrize(("end", "requests"), [("", 0), (TODAY + timedelta(30), 2)])
def test_a_retired_camera_fetches_nothing_unless_it_only_rests(tmp_path, server, end, requests):
    put(tmp_path / "events.csv", f"camera,start,end,event\nlime,2020-01-01,{end},retired\n")
    more = f"    events: events.csv\n    weather_url: {server.url}\n"
    night(network(tmp_path, "open-meteo", more))
    assert len(server.asked) == requests
    for page in "index.html", "lime/index.html":
        is_credited = "Open-Meteo.com (CC BY 4.0)" in (tmp_path / "results" / page).read_text()
        assert is_credited == bool(requests)
