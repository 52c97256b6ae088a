"""A stuck temperature sensor counts as a gap, and even weather does not."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from phenocli.weather.reading import read_weather
from tests.forecasting.climate import temperatures, write_weather
from tests.support import DATA, needs_real_data, run

WEATHER = temperatures(2015, 2021)
DATES, MEANS = list(WEATHER), np.array(list(WEATHER.values()))
NORMALS = 9 - 11 * np.cos(np.arange(len(MEANS)) / 58.13)
START = DATES.index(date(2021, 3, 1))


def missing(*tables, **options):
    (station,) = read_weather(tables, **options).values()
    return np.flatnonzero(np.isnan(station.values[:, 0])).tolist()


def hourly(first, last):
    hours = np.arange(24 * first, 24 * last)
    times = [datetime(2015, 1, 1) + timedelta(hours=hour) for hour in hours.tolist()]
    readings = MEANS[hours // 24] + 4 * np.sin((hours - 9) * np.pi / 12)
    return pl.DataFrame({"timestamp": times, "temp": readings})


def test_the_forecast_is_that_of_a_gap_and_says_so(tmp_path):
    stretch = DATES[START : START + 21]
    stuck = write_weather(tmp_path / "stuck.csv", WEATHER | dict.fromkeys(stretch, 31.5))
    gap = write_weather(tmp_path / "gap.csv", WEATHER | dict.fromkeys(stretch, ""))
    got, wanted = (run("forecast", "--weather", file, "--lat", 45) for file in (stuck, gap))
    assert got.out == wanted.out
    assert "other years stand in for 21 days" in got.out
    assert "stands still on 21 days, last from 2021-03-01 to 2021-03-21" in got.err


def test_a_wavering_logger_loses_also_the_days_on_which_it_stuck_and_came_free():
    readings = hourly(START - 300, START + 60)
    rows = np.arange(24 * 300 + 14, 24 * 305 + 9)
    wavering = -39.6 + np.random.default_rng(0).choice([0, 0.03], len(rows))
    stuck = readings.with_columns(readings["temp"].clone().scatter(rows, wavering))
    assert missing(stuck) == list(range(300, 306))


@pytest.mark.parametrize("column", ["tmin", "tmax"])
def test_one_stuck_thermometer_spoils_the_mean(column):
    columns = {"tmin": MEANS - 4, "tmax": MEANS + 4}
    columns[column][START : START + 10] = columns[column][START]
    assert missing(pl.DataFrame({"date": DATES} | columns)) == list(range(START, START + 10))


def test_zeros_on_scattered_days_are_missing_and_a_single_even_day_is_not():
    extremes = np.column_stack([MEANS - 4, MEANS + 4])
    lost = [START, START + 3, START + 9, START + 12]
    extremes[[100, *lost]] = 0
    assert (
        missing(pl.DataFrame(extremes, ["tmin", "tmax"]).with_columns(date=pl.Series(DATES)))
        == lost
    )


def test_a_logger_that_never_worked_neither_wins_nor_biases_the_next_source():
    dead = hourly(START, START + 30).with_columns(temp=0.0)
    (station,) = read_weather([dead, pl.DataFrame({"date": DATES, "tmean": MEANS})]).values()
    np.testing.assert_array_equal(station.values[:, 0], MEANS)


def test_a_hindcast_does_not_know_that_the_sensor_will_stay_stuck():
    table = pl.DataFrame({"date": DATES, "tmean": np.r_[MEANS[:START], 0 * MEANS[START:] + 9.87]})
    assert missing(table, as_of=DATES[START + 2]) == []
    assert missing(table, as_of=DATES[START + 11]) == list(range(START, START + 12))


@pytest.mark.parametrize(
    "means",
    [
        (27 + (MEANS - MEANS.mean()) / 12).round(),
        MEANS.round(),
        NORMALS,
        NORMALS.round(1),
        np.r_[MEANS[:START], NORMALS[START:]].round(1),
        np.interp(range(len(MEANS)), range(0, len(MEANS), 30), MEANS[::30]).round(1),
        np.full(len(MEANS), 15),
    ],
    ids=[
        "tropical",
        "whole degrees",
        "a smooth curve",
        "daily normals",
        "normals for the days to come",
        "between monthly values",
        "constant on purpose",
    ],
)
def test_even_weather_is_kept(means):
    assert missing(pl.DataFrame({"date": DATES, "tmean": means})) == []


@needs_real_data
def test_no_real_record_is_taken_for_stuck():
    files = list((DATA / "phenology").glob("**/weather.csv.gz"))
    assert files
    for file in files:
        assert not any(len(station.stuck_days) for station in read_weather([file]).values())
