"""train-forecast, and forecasts from what it saves."""

import json
from datetime import date, timedelta

import numpy as np
import pytest

from phenocli.forecasting.methods import METHODS
from tests.forecasting.climate import day_of, temperatures, warm_day, write_dates, write_weather
from tests.support import (
    DATA,
    SAMPLES,
    modules_loaded_by,
    needs_real_data,
    put,
    read_csv,
    run,
    to_csv,
)

SITES = {"low": 1.5, "mid": 0.0, "high": -1.5}  # degrees warmer


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    weather, dates = [("site", "date", "tmean", "tmin", "precip", "vpd")], []
    for seed, (site, warmer) in enumerate(SITES.items()):
        days = temperatures(2008, 2020, seed=seed, warmer=warmer)
        weather += [(site, day, t, round(t - 4, 1), day.day % 5, 500) for day, t in days.items()]
        for year in range(2009, 2021):
            leaf = warm_day(days, date(year, 1, 1), 200)
            fall = date(year, 10, 10) + timedelta(round(4 * warmer) + year % 4)
            dates += [(site, "beech", "leaf", leaf), (site, "beech", "colour", fall)]
    return (
        *("--weather", put(folder / "w.csv", to_csv(weather)), "--lat", 47),
        *("--observations", write_dates(folder / "d.csv", dates)),
    )


def test_all_methods_on_the_same_dates(files, tmp_path):
    result = run("train-forecast", *files, "--method", "all", "--epochs", 2, "--out", tmp_path)
    rows = read_csv(tmp_path / "metrics.csv")
    assert list(rows[0])[:9] == [
        "method",
        "split",
        "run",
        "species",
        "phase",
        "n",
        "rmse",
        "mae",
        "r2",
    ]
    assert {row["method"] for row in rows} == set(METHODS)
    assert len({row["n"] for row in rows}) == 1
    spring = {row["method"]: float(row["rmse"]) for row in rows if row["phase"] == "leaf"}
    assert spring["TT"] < 2 < 5 < spring["null"]
    saved = json.loads((tmp_path / "model.json").read_text())["seasons"]["spring"]["method"]
    assert saved == "auto"  # six test dates cannot unseat it
    assert "RMSE" in result.err
    assert "beech" in (tmp_path / "report.html").read_text()


def test_splits_runs_and_a_users_table(files, tmp_path):
    parts = [
        (site, year, "test" if year == 2015 else "train")
        for site in SITES
        for year in range(2009, 2021)
    ]
    table = put(tmp_path / "parts.csv", to_csv([("site", "year", "part"), *parts]))
    splits = "--split", "random", "spatial", "temporal", table, "--runs", 2
    run(
        "train-forecast",
        *files,
        "--method",
        "null",
        "--phase",
        "leaf",
        *splits,
        "--out",
        tmp_path / "m",
    )
    rows = read_csv(tmp_path / "m/metrics.csv")
    assert [(row["split"], row["run"]) for row in rows] == [
        *((split, run) for split in ("random", "spatial", "temporal") for run in "12"),
        ("custom", "1"),
    ]
    leaf = [day_of(row) for row in read_csv(files[-1]) if row["phase"] == "leaf"]
    train, test = (
        [d.timetuple().tm_yday for d in leaf if (d.year == 2015) == held] for held in (False, True)
    )
    assert float(rows[-1]["mae"]) == pytest.approx(np.abs(test - np.mean(train)).mean(), rel=1e-5)


@pytest.mark.parametrize("method", ["auto", "DM1s", "gbm-monthly"])
def test_a_saved_model_forecasts_as_the_fresh_one(files, tmp_path, method):
    run("train-forecast", *files, "--method", method, "--out", tmp_path)
    saved = run("forecast", *files[:4], "--model", tmp_path).rows
    assert saved == run("forecast", *files, "--method", method).rows
    assert len(saved) >= 39


def test_a_saved_model_learns_a_new_sites_effect(files, tmp_path):
    run("train-forecast", *files, "--phase", "leaf", "--out", tmp_path / "m")
    lime = "forecast", "--weather", SAMPLES / "weather.csv", "--lat", 52, "--model", tmp_path / "m"
    plain = run(*lime)
    late = [("site", "Beech", "leaf", day_of(row) + timedelta(6)) for row in plain.rows[:8]]
    taught = run(*lime, "--observations", write_dates(tmp_path / "late.csv", late))
    assert "no record" in plain.err
    assert 3 <= (day_of(taught.rows[9]) - day_of(plain.rows[9])).days <= 6
    assert "after --as-of" in run(*lime, "--as-of", "2018-03-01", "--quiet").err


def test_ones_own_model_is_for_ones_own_site(tmp_path):
    weather = "--weather", SAMPLES / "weather.csv", "--lat", 52.43
    run("train-forecast", *weather, "--observations", SAMPLES / "dates.csv", "--out", tmp_path)
    assert run("forecast", *weather, "--model", tmp_path, "--year", 2023).row["site"] == "lime"
    assert "numba" not in modules_loaded_by("forecast", *weather, "--model", tmp_path)
    assert run("export-onnx", tmp_path, "--out", tmp_path / "m.onnx").fails(1, "no network")
    assert run("predict", SAMPLES, "--model", tmp_path).fails(1, "date model")
    record = json.loads((tmp_path / "model.json").read_text())
    record["seasons"]["spring"]["values"]["populations"][0]["coefficients"] = [1]
    put(tmp_path / "model.json", json.dumps(record))
    assert run("forecast", *weather, "--model", tmp_path).fails(1, "damaged")


def test_networks_of_both_seasons_run_from_one_file_without_torch(files, tmp_path):
    run("train-forecast", *files, "--method", "phenoformer", "--epochs", 3, "--out", tmp_path / "m")
    assert "ttention" in (tmp_path / "m/report.html").read_text()
    assert run("export-onnx", tmp_path / "m", "--out", tmp_path / "m.onnx").status == 0
    forecast = "forecast", *files[:4], "--year", 2019, "--model"
    exported = run(*forecast, tmp_path / "m.onnx").rows
    assert len(exported) == 6
    assert exported == run(*forecast, tmp_path / "m").rows
    assert "torch" not in modules_loaded_by(*forecast, tmp_path / "m.onnx")


@needs_real_data
def test_auto_beats_m1_on_later_phenocam_years(tmp_path):
    folder = DATA / "phenology/phenocam"
    real = [
        (f"--{flag}", next(folder.glob(f"{flag}.csv*")))
        for flag in ("weather", "sites", "observations")
    ]
    options = "--method", "auto", "M1", "--phase", "greenup", "--test-from", 2013
    run("train-forecast", *np.ravel(real), *options, "--out", tmp_path)
    rmse = {row["method"]: float(row["rmse"]) for row in read_csv(tmp_path / "metrics.csv")}
    assert rmse["M1"] == pytest.approx(6.9, abs=0.2)
    assert rmse["auto"] < 0.75 * rmse["M1"]


@needs_real_data
@pytest.mark.parametrize("name", ["vaccinium", "aspen"])
def test_replicates_outliers_and_short_weather(name):
    folder = DATA / "phenology" / name
    real = [
        (f"--{flag}", next(folder.glob(f"{flag}.csv*")))
        for flag in ("weather", "sites", "observations")
    ]
    rows = run("forecast", *np.ravel(real), "--phase", "budburst").rows
    predicted = {(row["site"], row["year"]): int(row["doy"]) for row in rows if row["doy"]}
    seen = [row for row in read_csv(folder / "observations.csv") if row["phase"] == "budburst"]
    errors = [
        abs(predicted[row["site"], row["year"]] - int(row["doy"]))
        for row in seen
        if int(row["doy"]) < 200
    ]
    assert np.median(errors) < 6


def test_a_known_site_needs_no_coordinates_again(tmp_path):
    sites = [(f"s{n}", 47, 7 + n / 2, 400 + 100 * n) for n in range(6)]
    table = put(
        tmp_path / "s.csv", to_csv([("site", "latitude", "longitude", "elevation"), *sites])
    )
    dates = [
        (f"s{n}", "oak", "leaf", date(y, 4, 5 + 4 * n)) for n in range(6) for y in range(2013, 2020)
    ]
    weather = "--weather", SAMPLES / "weather.csv"
    record = "--observations", write_dates(tmp_path / "d.csv", dates)
    run("train-forecast", *weather, *record, "--sites", table, "--out", tmp_path / "m")
    forecast = "forecast", *weather, "--model", tmp_path / "m", "--site", "s5"
    assert run(*forecast, "--lat", 47).rows == run(*forecast, "--sites", table).rows
    assert run(*forecast, "--lat", 60).fails(1, "'s5'", "47")


def test_workers_do_not_change_the_scores(files, tmp_path):
    options = "--method", "TT", "linear", "--split", "random", "--runs", 6, "--phase", "leaf"
    for workers in (1, 2, 4):
        run(
            "train-forecast",
            *files,
            *options,
            "--workers",
            workers,
            "--out",
            tmp_path / str(workers),
        )
    assert len({(tmp_path / n / "metrics.csv").read_text() for n in "124"}) == 1


def test_a_split_table_may_spell_sites_in_another_case(files, tmp_path):
    rows = [(site, 2015.0, "train") for site in SITES] + [
        ("low", 2016, "test"),
        ("MID", 2016, "test"),
    ]
    table = put(tmp_path / "parts.csv", to_csv([("site", "year", "part"), *rows]))
    study = "train-forecast", *files, "--method", "null", "--split", table, "--out", tmp_path / "m"
    assert run(*study).status == 0
    assert "null,custom,1,beech,leaf,2," in (tmp_path / "m" / "metrics.csv").read_text()
    assert run(*study, "--test-from", 2016).fails(2, "--split structured")


def test_a_southern_report_shows_the_real_days_and_years(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("phenocli.reports.study.plot_errors", lambda *own: drawn.extend(own))
    rows = [("a", "beech", "colour", date(year, 4, 10)) for year in range(2009, 2016)]
    weather = write_weather(tmp_path / "w.csv", temperatures(2008, 2015, south=True))
    data = "--weather", weather, "--observations", write_dates(tmp_path / "d.csv", rows)
    result = run("train-forecast", *data, "--lat", -41, "--method", "null", "--out", tmp_path / "m")
    observed, _, _, years = drawn
    assert (result.status, observed.tolist(), years.tolist()) == (0, [100], [2015])
