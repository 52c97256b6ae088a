import csv
import gzip
from collections import defaultdict
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenocli.forecasting.inputs import Inputs
from phenocli.forecasting.methods import FitSettings
from phenocli.forecasting.process import simulation
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.process.model import ProcessModel
from phenocli.forecasting.process.simulation import summer_summary, usual_spring_rows
from tests.forecasting.climate import day_of, temperatures, warm_day, write_weather
from tests.support import DATA, needs_real_data, put, read_csv, run, to_csv

PHENOCAM, GOLDEN = DATA / "phenology/phenocam", DATA / "phenology/golden"


@pytest.fixture(scope="module")
def phenocam():
    files = [PHENOCAM / "weather.csv.gz"], [PHENOCAM / "observations.csv"]
    return Inputs(*files, sites=PHENOCAM / "sites.csv").evidence().datasets


@pytest.fixture(scope="module")
def golden():
    """Parameters and dates, by model and set."""
    parameters, days = defaultdict(dict), defaultdict(dict)
    for row in read_csv(GOLDEN / "parameters.csv"):
        parameters[row["model"], row["set"]][row["parameter"]] = float(row["value"])
    with gzip.open(GOLDEN / "predictions.csv.gz", "rt") as stream:
        for row in csv.DictReader(stream):
            days[row["model"], row["set"]][row["site"], int(row["year"])] = int(row["doy"])
    return parameters, days


@needs_real_data
@pytest.mark.parametrize("name", PROCESSES)
def test_every_golden_value_compiled_and_not(phenocam, golden, name, monkeypatch):
    windows = phenocam[PROCESSES[name].season].windows
    sets = ["1", "2", "3", "edge"]
    model = ProcessModel(
        PROCESSES[name], [golden[0][name, s] for s in sets], usual_spring_rows(windows)
    )
    for fewest_to_compile, rows in (
        (0, np.arange(len(windows))),
        (np.inf, np.arange(0, len(windows), 9)),
    ):
        monkeypatch.setattr(simulation, "_FEWEST_TO_COMPILE", fewest_to_compile)
        days = model.predict(windows.take(rows))
        keys = list(zip(windows.sites[rows], windows.years[rows], strict=True))
        expected = [[golden[1][name, s][key] for s in sets] for key in keys]
        assert np.nan_to_num(days - (days < 1), nan=9999).tolist() == expected
    assert len(windows) == len(golden[1][name, "1"])


@needs_real_data
@pytest.mark.parametrize(
    ("name", "chosen"), [("TT", "edge"), ("M1", "edge"), ("PA", "2"), ("DM1s", "2"), ("PIAG", "1")]
)
def test_golden_values_through_the_command_line(golden, tmp_path, name, chosen):
    table = put(
        tmp_path / "p.csv", to_csv([("parameter", "value"), *golden[0][name, chosen].items()])
    )
    files = [
        (f"--{flag}", next(PHENOCAM.glob(f"{flag}.csv*")))
        for flag in ("weather", "sites", "observations")
    ]
    rows = run("forecast", *np.ravel(files), "--method", name, "--parameters", table).rows
    found = {(row["site"], int(row["year"])): int(row["doy"] or 9999) for row in rows}
    assert {key: found[key] for key in golden[1][name, chosen]} == golden[1][name, chosen]


@needs_real_data
def test_golden_summer_summaries(phenocam):
    windows = phenocam["autumn"].windows
    expected = {
        (row["site"], int(row["year"])): [
            float(row[n]) for n in ("sos_anomaly", "gsi_sum", "summer_tmin", "dry_days")
        ]
        for row in read_csv(GOLDEN / "autumn_drivers.csv")
    }
    in_order = [expected[key] for key in zip(windows.sites, windows.years, strict=True)]
    assert summer_summary(windows, usual_spring_rows(windows)) == pytest.approx(
        np.array(in_order), abs=1e-5
    )


@needs_real_data
@pytest.mark.parametrize(("name", "phenors_rmse"), [("TT", 8.862), ("M1", 8.181), ("JM", 10.847)])
def test_calibration_is_as_good_as_phenors(phenocam, name, phenors_rmse):
    data = phenocam[PROCESSES[name].season]
    model = ProcessModel.fit(name, data, None, FitSettings())
    errors = model.predict(data.windows)[data.window_of, 0] - data.day
    assert round(np.sqrt(np.mean(errors**2)), 3) <= phenors_rmse
    for parameter, bounds in PROCESSES[name].bounds.items():
        assert bounds.low <= model.parameters[0][parameter] <= bounds.high


def thermal_time(folder, days, threshold, *options):
    table = put(folder / "tt.csv", f"Parameter;Value\nt0;103\nt_base;5\nF_crit;{threshold}\n")
    weather = "--weather", write_weather(folder / "w.csv", days), "--lat", 50
    return run("forecast", *weather, "--method", "tt", "--parameters", table, *options)


@given(st.integers(0, 99), st.integers(1, 900))
def test_thermal_time_against_a_plain_sum(tmp_path_factory, seed, threshold):
    days = temperatures(2020, 2020, seed=seed)
    row = thermal_time(tmp_path_factory.getbasetemp(), days, f"{threshold},05").row
    assert day_of(row) == warm_day(days, date(2020, 1, 2), threshold + 0.05)


def test_a_threshold_never_reached_is_an_empty_date(tmp_path):
    row = thermal_time(tmp_path, temperatures(2020, 2020), 9000).row
    assert (row["doy"], row["date"], row["reason"]) == ("", "", "never_reached")


def test_faulty_parameters_are_named(tmp_path):
    weather = (
        "forecast",
        "--weather",
        write_weather(tmp_path / "w.csv", temperatures(2020, 2020)),
        "--lat",
        50,
    )
    for text, words in (
        ("t0,103", ["T_base, F_crit"]),
        ("t1,3", ["line 2", "t1"]),
        ("t0,x", ["line 2"]),
    ):
        table = put(tmp_path / "p.csv", f"parameter,value\n{text}\n")
        assert run(*weather, "--method", "TT", "--parameters", table).fails(1, *words)
    assert run(*weather, "--method", "TT").fails(2, "--parameters")
    assert run(*weather, "--method", "PPT").fails(2, "PTT")
    table = put(tmp_path / "p.csv", "parameter,value\na,0.1\nb,9\nn,9\no,1\nP_start,12\n")
    assert run(*weather, "--method", "PIAG", "--parameters", table).fails(1, "tmin")
