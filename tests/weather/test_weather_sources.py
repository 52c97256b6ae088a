"""Several sources in order, and units checked against other files and the place."""

import logging
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenocli.errors import InputError, UsageError
from phenocli.weather.reading import read_weather
from tests.support import SAMPLES, run

FIRST = date(2018, 1, 1)
DAYS = np.arange(4 * 365)
TRUE = (8 - 10 * np.cos(DAYS / 58.13) + np.random.default_rng(0).normal(0, 2, len(DAYS))).round(1)
FAHRENHEIT = TRUE * 1.8 + 32
WINTER = slice(1096, 1150)  # January and February of 2021


def table(values, days=slice(None), column="tmean", **more):
    dates = [FIRST + timedelta(day) for day in DAYS[days].tolist()]
    return pl.DataFrame({"date": dates, column: values[days]}).with_columns(
        pl.Series(name, np.broadcast_to(cells, DAYS.shape)[days]) for name, cells in more.items()
    )


def only(*tables, **options):
    (station,) = read_weather(tables, **options).values()
    return station


def test_the_station_wins_and_the_next_source_fills_in_without_its_bias(caplog):
    measured = np.r_[400:700, 760:1200]
    with caplog.at_level(logging.INFO, "phenocli"):
        station = only(table(TRUE, measured, precip=3), table(TRUE + 2.5, precip=2))
    np.testing.assert_allclose(station.values[:, 0], TRUE, atol=1e-9)
    np.testing.assert_allclose(station.values[:, 3], 3)
    assert "supplies 720 day(s) of temperature, corrected by -2.5 °C" in caplog.text


def test_the_bias_follows_the_seasons_and_what_remains_is_the_error():
    noise = np.random.default_rng(1).normal(0, 0.5, len(DAYS))
    station = only(table(TRUE, slice(1095)), table(TRUE + 2 * np.cos(DAYS / 58.13) + noise))
    wrong = station.values[:, 0] - TRUE
    assert abs(wrong[WINTER].mean()) < 0.5  # a bias for the whole year would leave 1.7
    assert not station.error_c[:1095].any()
    assert station.error_c[1095:].mean() == pytest.approx(wrong[1095:].std(), rel=0.15)


def test_a_few_shared_days_correct_nothing():
    station = only(table(TRUE, slice(100)), table(TRUE + 2, slice(95, 200)))
    np.testing.assert_allclose(station.values[:, 0], TRUE[:200] + 2 * (DAYS[:200] >= 100))
    np.testing.assert_allclose(station.error_c[100:], 2)


def test_files_that_continue_each_other_are_one_source():
    station = only(table(TRUE, slice(10)), table(TRUE, slice(10, 20)), table(TRUE - 1, slice(30)))
    np.testing.assert_allclose(station.values[:, 0], TRUE[:30], atol=1e-9)


def test_another_source_s_mean_does_not_replace_the_station_s_extremes():
    station = only(table(TRUE - 4, slice(30), "tmin", tmax=TRUE + 4), table(TRUE + 1, slice(40)))
    np.testing.assert_allclose(station.values[:, 0], TRUE[:40], atol=1e-9)


def test_forecasts_come_last_and_grow_less_sure():
    fetched = table(TRUE + 1, slice(116), is_forecast=DAYS >= 100)
    station = only(table(TRUE, slice(102)), fetched)
    np.testing.assert_allclose(station.values[:, 0], TRUE[:116], atol=1e-9)
    assert station.last_measured == FIRST + timedelta(101)
    assert np.flatnonzero(station.is_forecast).tolist() == list(range(102, 116))
    np.testing.assert_allclose(station.error_c[[101, 102, 115]], [0, 1.4, 4])
    assert only(fetched, table(TRUE, slice(102))).last_measured == station.last_measured


def test_a_table_that_ends_next_week_is_a_forecast_from_today():
    days = [date.today() + timedelta(n) for n in range(-2, 7)]
    assert only(pl.DataFrame({"date": days, "tmean": [5] * 9})).last_measured == days[1]


@pytest.mark.parametrize(("as_of", "days"), [(99, 100), (100, 116), (-5, 0)])
def test_as_of_keeps_only_a_forecast_that_had_been_issued(as_of, days):
    fetched = table(TRUE, slice(116), is_forecast=DAYS >= 100)
    assert len(only(fetched, as_of=FIRST + timedelta(as_of)).values) == days


@given(as_of=st.integers(40, 300), change=st.floats(1, 5), first=st.integers(0, 60))
def test_nothing_after_as_of_has_any_effect(as_of, change, first):
    def read(later):
        own = table(TRUE + later * (as_of < DAYS), slice(first, 400))
        return only(own, table(TRUE + np.sin(DAYS), slice(400)), as_of=FIRST + timedelta(as_of))

    np.testing.assert_array_equal(read(change).values, read(0).values)


def test_one_site_takes_stations_of_other_names_in_order():
    tables = table(TRUE, slice(30), site="mast"), table(TRUE + 3, slice(60), site="airport")
    assert list(read_weather(tables)) == ["mast", "airport"]
    np.testing.assert_allclose(only(*tables, sites={"lime": 52}).values[:, 0], TRUE[:60], atol=1e-9)
    assert only(*tables, sites={"Airport": 52}).name == "airport"


def test_a_source_without_a_name_serves_the_one_site_of_a_network():
    network = pl.concat([table(TRUE + n, slice(30), site=name) for n, name in enumerate("ab")])
    station = only(network, table(TRUE, slice(60)), sites={"b": 52})
    np.testing.assert_allclose(station.values[:, 0], TRUE[:60] + 1)
    with pytest.raises(InputError, match="no station is named"):
        read_weather([network, table(TRUE, slice(60))])


def test_a_source_that_adds_nothing_gets_a_warning(caplog):
    only(table(TRUE), table(TRUE + 1))
    assert "adds no day" in caplog.text


@pytest.mark.parametrize(
    ("days", "is_one_file"), [(slice(1096, 1099), False), (slice(1096, 1125), True)]
)
def test_a_cold_spell_in_fahrenheit_does_not_join_years_in_celsius(days, is_one_file):
    tables = [table(TRUE, slice(1096)), table(FAHRENHEIT, days)]
    with pytest.raises(UsageError, match=r"is [23]\d °C in the weeks from 202.*°F"):
        read_weather(pl.concat(tables) if is_one_file else tables)


def test_units_for_one_file_do_not_spoil_the_other():
    with pytest.raises(UsageError, match="State each file's unit"):
        only(table(TRUE, slice(1096)), table(FAHRENHEIT, WINTER), units="imperial")
    station = only(table(TRUE, slice(1096)), table(FAHRENHEIT, WINTER, "tmean (°F)"))
    np.testing.assert_allclose(station.values[:, 0], TRUE[:1150], atol=1e-9)


def test_a_winter_in_fahrenheit_is_too_warm_for_its_place():
    winter = table(np.minimum(FAHRENHEIT, 40), WINTER)
    for source, sites in [(winter, {"": 47}), (winter.with_columns(lat=47), {})]:
        with pytest.raises(UsageError, match="too warm for °C at latitude 47"):
            only(source, sites=sites)
    assert only(winter, sites={"": -25}).values[0, 0] == winter["tmean"][0]


def test_a_file_for_another_latitude_gets_a_warning(caplog):
    only(table(TRUE, lat=-41.5), sites={"": 41.5})
    assert "is for latitude -41.5, and the site is at 41.5" in caplog.text


@pytest.mark.parametrize("column", ["TA_F", "tmean_F", "temp.f"])
def test_a_bare_f_is_fahrenheit_only_if_the_values_say_so(column):
    for values in (TRUE, FAHRENHEIT):
        np.testing.assert_allclose(only(table(values, column=column)).values[:, 0], TRUE, atol=1e-9)
    winter = table(np.full(len(DAYS), 23), WINTER, column)
    with pytest.raises(UsageError, match="Fahrenheit or gap-filled"):
        only(winter)
    assert only(winter, units="imperial").values[0, 0] == pytest.approx(-5)
    assert only(winter, units="metric").values[0, 0] == 23


def test_forecast_gives_the_same_dates_from_an_odd_file_and_a_second_source(tmp_path):
    plain = pl.read_csv(SAMPLES / "weather.csv")
    mean = (pl.col("tmin") + pl.col("tmax")) / 2
    is_lost = pl.col("date").is_between(pl.lit("2022-01-10"), pl.lit("2022-04-10"))
    plain.filter(~is_lost).select(Tag="date", Luft=mean * 1.8 + 32).write_csv(tmp_path / "own.csv")
    plain.select("date", TA_F=mean + 3, lat=52.43).write_csv(tmp_path / "tower.csv")
    files = tmp_path / "own.csv", tmp_path / "tower.csv"
    names = "--weather-columns", "date=Tag", "tmean=Luft (F)"
    found = run("forecast", "--weather", *files, *names, "--year", 2022)
    expected = run("forecast", "--weather", SAMPLES / "weather.csv", "--lat", 52.43, "--year", 2022)
    assert [row["date"] for row in found.rows] == [row["date"] for row in expected.rows]
    assert "latitude 52.43 from the weather" in found.err
