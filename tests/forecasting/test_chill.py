"""Chill, ripening and uncertain weather."""

import json
from datetime import date, timedelta
from math import cos, exp, pi, sin

import numpy as np
import polars as pl
import pytest

import phenocli as pc
from phenocli.forecasting.chill import chill_portions, daily_portions
from tests.forecasting.climate import day_of, temperatures, warm_day, write_dates, write_weather
from tests.support import DATA, TREE, needs_real_data, put, read_csv, run, to_csv

DAYS = temperatures(2001, 2020)
CHILLR = {"yc": 40, "zc": 190, "s1": 0.5, "Tu": 25, "E0": 3372.8, "E1": 9900.3, "A0": 6319.5}
CHILLR |= {"A1": 5.939917e13, "Tf": 4, "Tc": 36, "Tb": 4, "slope": 1.6}


def table(days):
    return pl.DataFrame({"date": list(days), "tmean": list(days.values())})


def seen(dates, phase="bloom"):
    return pl.DataFrame({"date": dates, "phase": phase})


def warmed(days, first, last, change_c):
    return {day: t + change_c * (first <= day <= last) for day, t in days.items()}


def hours_of(mean_c):
    return [mean_c + 4.5 * sin(2 * pi * (hour - 9) / 24) for hour in range(24)]


def plain_portions(means_c):
    """The Dynamic Model, hour by hour, as chillR's help has it."""
    x = total = 0
    for k in (t + 273 for mean in means_c for t in hours_of(mean)):
        s = 139500 / 2.567e18 * exp((12888.8 - 4153.5) / k)
        x = s - (s - x) * exp(-2.567e18 * exp(-12888.8 / k))
        if x >= 1:
            portion = x / (1 + exp(-1.6 * 277 * (k - 277) / k))
            x, total = x - portion, total + portion
    return total


def plain_phenoflex(days, year, p=CHILLR):
    def sigmoid(value, middle, slope):
        z = slope * middle * (value - middle) / value if value else -99
        return 1 / (1 + exp(-max(z, -99)))

    day, x, y, z = date(year, 1, 1) - timedelta(103), 0, 0, 0
    while z < p["zc"]:
        day += timedelta(1)
        for t in hours_of(days[day]):
            if p["Tb"] <= t <= p["Tu"]:
                heat = (1 + cos(pi + pi * (t - p["Tb"]) / (p["Tu"] - p["Tb"]))) / 2
            else:
                heat = 1 + cos(pi / 2 * (1 + (t - p["Tu"]) / (p["Tc"] - p["Tu"])))
            z += heat * (p["Tb"] <= t <= p["Tc"]) * sigmoid(y, p["yc"], p["s1"])
            s = p["A0"] / p["A1"] * exp((p["E1"] - p["E0"]) / (t + 273))
            x = s - (s - x) * exp(-p["A1"] * exp(-p["E1"] / (t + 273)))
            if x >= 1:
                portion = x * sigmoid(t + 273, p["Tf"] + 273, p["slope"])
                x, y = x - portion, y + portion
    return day


def test_chill_portions_against_a_plain_loop():
    means = [t for day, t in DAYS.items() if date(2001, 10, 1) <= day < date(2002, 4, 1)]
    weather = np.full((1, 3, len(means)), np.nan)
    weather[0, 0] = means
    assert chill_portions(weather)[0, -1] == pytest.approx(plain_portions(means))
    assert daily_portions(np.array(means)).sum() == pytest.approx(plain_portions(means), rel=0.1)


def test_phenoflex_with_chillrs_parameters(tmp_path):
    parameters = put(tmp_path / "p.csv", to_csv([("parameter", "value"), *CHILLR.items()]))
    flags = "--weather", write_weather(tmp_path / "w.csv", DAYS), "--lat", 50, "--year", 2003, 2010
    rows = run("forecast", *flags, "--method", "phenoflex", "--parameters", parameters).rows
    assert list(map(day_of, rows)) == [plain_phenoflex(DAYS, year) for year in (2003, 2010)]


@pytest.mark.parametrize("method", ["auto", "PhenoFlex"])
def test_a_warm_winter_delays_bloom_and_a_warm_spring_hastens_it(method, tmp_path):
    mild = {day: 13 + (t - 9) / 2 for day, t in DAYS.items()}
    almond = CHILLR | {
        "yc": 30,
        "zc": 150,
        "E0": 4153.5,
        "E1": 12888.8,
        "A0": 139500,
        "A1": 2.567e18,
    }
    bloom = [plain_phenoflex(mild, year, almond) for year in range(2002, 2021)]
    scores = pc.train_forecast(table(mild), seen(bloom[:-1]), lat=34, method=method, out=tmp_path)
    assert scores["rmse"][0] < 0.5 * np.std([day.timetuple().tm_yday for day in bloom])

    def predicted(first, last):
        weather = table(warmed(mild, first, last, 3))
        return pc.forecast(weather, lat=34, model=tmp_path, year=2020)["date"][0]

    usual = predicted(date.max, date.max)
    assert predicted(date(2019, 11, 1), date(2019, 12, 31)) > usual + timedelta(2)
    assert predicted(usual - timedelta(15), usual) < usual


RIPE = [warm_day(DAYS, date(year, 4, 1), 1500) for year in range(2001, 2016)]
COLOURED = [
    warm_day({d: 23 - t for d, t in DAYS.items()}, date(y, 8, 1), 150) for y in range(2001, 2016)
]


@pytest.mark.parametrize(
    ("dates", "phase", "direction"),
    [
        (RIPE, "", -1),
        (RIPE, "senescence", -1),
        (RIPE[:1], "Véraison", -1),
        (RIPE[:1], "picking", -1),
        (COLOURED, "harvest", 1),
        (RIPE[:1], "leaf colouring", 1),
    ],
)
def test_the_dates_say_what_drives_a_late_phase_and_the_name_only_hints(dates, phase, direction):
    assert np.mean([day.timetuple().tm_yday for day in dates]) > 225
    usual, warm = (
        pc.forecast(table(days), seen(dates, phase), lat=47, year=2018)["doy"][0]
        for days in (DAYS, warmed(DAYS, date(2018, 1, 1), date.max, 3))
    )
    assert (warm - usual) * direction > 3


def test_thermal_time_serves_ripening(tmp_path):
    pc.train_forecast(table(DAYS), seen(RIPE), lat=47, method="TT", out=tmp_path)
    assert list(json.loads((tmp_path / "model.json").read_text())["seasons"]) == ["ripening"]
    predicted = pc.forecast(table(DAYS), lat=47, model=tmp_path, year=2018)["date"][0]
    assert abs((predicted - warm_day(DAYS, date(2018, 4, 1), 1500)).days) <= 2


LEAF = [warm_day(DAYS, date(year, 1, 1), 200) for year in range(2001, 2019)]


def width(row):
    return (row["latest"] - row["earliest"]).days


def leaf_out(weather, **options):
    return pc.forecast(weather, seen(LEAF[:-1]), lat=50, year=2018, **options).row(0, named=True)


def test_a_gap_widens_the_interval():
    whole = leaf_out(table(DAYS))
    gap = pl.col("date").is_between(LEAF[-1] - timedelta(35), LEAF[-1] - timedelta(6))
    bridged = leaf_out(table(DAYS).filter(~gap))
    assert bridged["earliest"] <= LEAF[-1] <= bridged["latest"]
    assert width(bridged) > width(whole) + 2
    assert (whole["remark"], "30 days" in bridged["remark"]) == (None, True)


def test_a_forecast_day_is_less_sure_than_a_measured_one_and_surer_than_none():
    today, end = LEAF[-1] - timedelta(14), LEAF[-1] + timedelta(2)
    days = table(DAYS).filter(pl.col("date") <= end)
    measured, unknown = leaf_out(days), leaf_out(days, as_of=today)
    forecast = leaf_out(days.with_columns(is_forecast=pl.col("date") > today))
    assert np.ptp([forecast["doy"], measured["doy"]]) <= 1
    assert width(measured) < width(forecast) < width(unknown)
    assert forecast["chance_14d"] > 0.2


def test_chances_agree_with_the_interval(tmp_path):
    row = leaf_out(table(DAYS), as_of=LEAF[-1] - timedelta(14))
    assert 0 < row["chance_7d"] < row["chance_14d"] < 1
    assert (row["chance_14d"] >= 0.5) == (row["date"] <= LEAF[-1])
    assert leaf_out(table(DAYS), as_of="2018-01-15")["chance_14d"] == 0
    assert leaf_out(table(DAYS))["chance_14d"] is None
    already = pc.forecast(table(DAYS), seen(LEAF), lat=50, year=2018, as_of=LEAF[-1])
    assert already["chance_7d"][0] is None


def test_past_years_are_warmed_to_complete_a_season():
    """Twenty years at 9 C are on average 0.315 C warmer now, so 399 takes 93 days and not 100."""
    flat = table(dict.fromkeys(temperatures(2000, 2020), 9.0))
    thermal_time = pl.DataFrame({"parameter": ["t0", "T_base", "F_crit"], "value": [102, 5, 399]})
    options = {"lat": 50, "method": "TT", "parameters": thermal_time, "year": 2021}
    assert pc.forecast(flat, **options)["doy"][0] == 93


def test_the_plot_shows_the_seasons_chill_and_heat(tmp_path):
    today = date(2018, 3, 31)
    leaf_out(table(DAYS), as_of=today, plot=tmp_path / "f.svg")
    drawn = (tmp_path / "f.svg").read_text("utf-8")
    heat = sum(max(t - 5, 0) for day, t in DAYS.items() if date(2018, 1, 1) <= day <= today)
    chill = plain_portions(t for day, t in DAYS.items() if date(2017, 9, 21) <= day <= today)
    for total in (heat, chill):
        assert f">{total:.0f} by 31 Mar 2018, usually" in drawn


def test_a_model_that_cannot_beat_the_mean_date_says_so(tmp_path):
    rows = [("a", "fig", "leaf", date(year, 4, 10)) for year in range(2002, 2016)]
    files = write_weather(tmp_path / "w.csv", DAYS), write_dates(tmp_path / "d.csv", rows)
    result = run("forecast", "--weather", files[0], "--observations", files[1], "--lat", 50, "-q")
    assert "no better than the mean date" in result.err
    assert "no better" in result.rows[0]["remark"]
    assert np.std([int(row["doy"]) for row in result.rows]) < 2


@needs_real_data
def test_marlboroughs_veraison_is_earlier_in_a_warm_season():
    folder = DATA / "phenology/orchards/marlborough"
    weather = pl.read_csv(folder / "weather.csv.gz", try_parse_dates=True)
    is_warmed = pl.col("date").is_between(date(2014, 9, 1), date(2015, 4, 1))
    usual, warm = (
        pc.forecast(
            weather.with_columns(pl.col("tmean", "tmin", "tmax") + change_c * is_warmed),
            pl.read_csv(folder / "observations.csv").filter(pl.col("year") < 2015),
            **{"lat": -41.5, "phase": "veraison", "year": 2015},
        )["doy"].mean()
        for change_c in (0, 4)
    )
    assert warm < usual - 15


def test_the_morning_report_shows_the_chances_and_the_sums(tmp_path):
    today = LEAF[-1] - timedelta(10)
    table(DAYS).filter(pl.col("date") <= today).write_csv(tmp_path / "w.csv")
    seen(LEAF[:-1]).write_csv(tmp_path / "d.csv")
    put(tmp_path / f"lime/lime_{today:%Y%m%d}_120000.jpg", TREE)
    camera = "frames: lime, lat: 50, lon: 17, tz: UTC, weather: w.csv, observations: d.csv"
    run("run", put(tmp_path / "c.yaml", f"output: results\ncameras:\n  lime: {{{camera}}}"))
    page = (tmp_path / "results/lime/index.html").read_text("utf-8")
    chance = float(read_csv(tmp_path / "results/lime/forecast.csv")[17]["chance_14d"])
    heat = sum(max(t - 5, 0) for day, t in DAYS.items() if date(2018, 1, 1) <= day <= today)
    assert f"{100 * chance:.0f} % within 14" in page
    assert f"degree days above 5 °C</strong>: {heat:.0f} by {today.day} " in page
