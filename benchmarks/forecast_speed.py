"""Time calibration against phenor's published cost, forecasts against their imports, and reading.

Usage: python benchmarks/forecast_speed.py SHARED_FOLDER [PART]...

The parts are calibration, one_site, swiss and reading. `ten_networks` takes minutes, and runs only
when it is named.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does

import numpy as np
import polars as pl
from speed import PHENOCLI, cost

from phenocli.forecasting.inputs import Inputs
from phenocli.forecasting.methods import FitSettings
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.process.model import ProcessModel

# Training RMSE and CPU seconds of phenor 1.4 with GenSA, on one core of an AMD EPYC. It needs R.
PHENOR = {"TT": (8.862, 120.4), "M1": (8.181, 193.2), "JM": (10.847, 166.4)}
SAMPLES = Path(__file__).parent.parent / "sample_images"
READERS = {
    "weather": "weather.reading import read_weather",
    "observations": "forecasting.observations import read_observations",
}
OUR_READING = """
import pathlib, sys
from phenocli.{} as read
read(list(map(pathlib.Path, sys.argv[1:])))
"""
# The least that the standard library must do: it parses numbers, and checks and keeps nothing.
PLAIN_READING = """
import csv, sys
for path in sys.argv[1:]:
    rows = csv.reader(open(path, newline="", encoding="utf-8"))
    first_number = {"date": 2, "temp": 1, "year": 4}[next(rows)[1]]
    for row in rows:
        list(map(float, row[first_number:]))
"""


def calibration(folder):
    files = [folder / "weather.csv.gz"], [folder / "observations.csv"]
    datasets = Inputs(*files, sites=folder / "sites.csv").evidence().datasets
    print("| model | RMSE | worst of 10 seeds | phenor's | CPU s | phenor's | ratio |")
    print("|---|---|---|---|---|---|---|")
    for name, (their_rmse, their_s) in PHENOR.items():
        data, scores, seconds = datasets[PROCESSES[name].season], [], []
        for seed in range(10):
            start = time.process_time()
            model = ProcessModel.fit(name, data, None, FitSettings(seed, workers=1))
            seconds.append(time.process_time() - start)
            errors = model.predict(data.windows)[data.window_of, 0] - data.day
            scores.append(np.sqrt(np.mean(errors**2)))
        ours_s = np.median(seconds)
        print(
            f"| {name} | {scores[0]:.3f} | {max(scores):.3f} | {their_rmse} "
            f"| {ours_s:.2f} | {their_s:.0f} | {their_s / ours_s:.0f} |"
        )


def one_site(scratch):
    weather = "--weather", SAMPLES / "weather.csv", "--lat", "52.43", "--quiet"
    record = "--observations", SAMPLES / "dates.csv"
    subprocess.run([*PHENOCLI, "train-forecast", *weather, *record, "--out", scratch], check=True)
    imports = "import phenocli.cli.app, phenocli.api.forecasting"
    print("\n| one site, 12 years | wall s |\n|---|---|")
    for job, command in {
        "its imports alone": (sys.executable, "-c", imports),
        "`forecast --model`": (*PHENOCLI, "forecast", *weather, "--model", scratch),
        "`forecast --observations`": (*PHENOCLI, "forecast", *weather, *record),
    }.items():
        print(f"| {job} | {cost(*command, repeats=5).wall_s:.2f} |")


def in_a_process(function, *arguments):
    """A command's peak memory counts that of the process which starts it, so this stays small."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_swiss(folder, scratch, site_count=175):
    """Write the first Swiss sites' dates, with Bern's weather made 0.55 C colder for each 100 m.

    Return the `weather`, `observations` and `sites` files.
    """
    sites = pl.read_csv(folder / "sites.csv").head(site_count)
    bern = pl.read_csv(folder / "station_bern.csv.gz", infer_schema_length=None).drop("site")
    change = (-0.0055 * (pl.col("elevation") - 553)).round(1)
    weather = sites.select("site", "elevation").join(bern, how="cross")
    weather = weather.with_columns((pl.col("tmean", "tmin", "tmax") + change).round(1))
    dates = pl.read_csv(folder / "observations.csv.gz").join(sites, "site", "semi")
    tables = {"weather": weather.drop("elevation"), "observations": dates, "sites": sites}
    for name, table in tables.items():
        table.write_csv(scratch / f"{name}.csv")
    return {name: scratch / f"{name}.csv" for name in tables}


def swiss(folder):
    print("\n| 175,022 Swiss dates, 175 sites, 43 targets | CPU s | peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        files, model = in_a_process(write_swiss, folder, Path(scratch)), Path(scratch, "model")
        given = "--weather", files["weather"], "--sites", files["sites"], "--quiet"
        for command, *flags in (
            ("train-forecast", "--observations", files["observations"], "--out", model),
            ("forecast", "--model", model, "--year", 2022, "--as-of", "2022-03-01"),
        ):
            ours = cost(*PHENOCLI, command, *given, *flags, repeats=1)
            print(f"| `{command}` | {ours.cpu_s:.0f} | {ours.peak_mb:.0f} |", flush=True)


def write_network(folder, number):
    """Write 70 years of daily weather at 175 sites (200 MB), and nine dates a year at each."""
    generator = np.random.default_rng(number)
    sites = pl.DataFrame({"site": [f"site_{number}_{site}" for site in range(175)]})
    days = pl.DataFrame({"date": np.arange("1951", "2021", dtype="M8[D]")})
    rows = sites.join(days, how="cross", maintain_order="left_right")
    seasons = np.tile(np.cos(np.arange(len(days)) / 58.13), len(sites))
    means = 9 - 10 * seasons + generator.normal(0, 3, len(rows))
    rain, vpd = generator.exponential([[2], [500]], (2, len(rows)))
    weather, dates = folder / f"weather{number}.csv", folder / f"dates{number}.csv"
    rows.with_columns(
        tmean=means.round(2),
        tmin=(means - 4).round(1),
        tmax=(means + 5).round(1),
        precip=rain.round(1),
        vpd=vpd.astype(int),
    ).write_csv(weather)
    seen = sites.join(pl.DataFrame({"year": range(1952, 2021)}), how="cross")
    seen = seen.join(pl.DataFrame({"species": [f"species {k}" for k in range(9)]}), how="cross")
    doy = generator.integers(90, 140, len(seen))
    seen.with_columns(phase=pl.lit("leaf"), doy=doy).write_csv(dates)
    return weather, dates


def write_logger(folder):
    """Write 30 years of readings, one every ten minutes."""
    times = np.arange("1991", "2021", np.timedelta64(10, "m"), dtype="M8[ms]")
    days, generator = np.arange(len(times)) / 144, np.random.default_rng(0)
    air = 9 - 10 * np.cos(days / 58.13) - 4 * np.cos(2 * np.pi * days)
    air += generator.normal(0, 3, len(times) // 144).repeat(144)
    rain = generator.exponential(0.02, len(times))
    table = pl.DataFrame({"timestamp": times, "temp": air.round(2), "rain": rain.round(2)})
    table.write_csv(folder / "logger.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    return folder / "logger.csv"


def print_reading(jobs):
    print("\n| reading | CPU s | csv module's | ratio | peak MB |\n|---|---|---|---|---|")
    for title, reader, paths in jobs:
        ours = cost(sys.executable, "-c", OUR_READING.format(READERS[reader]), *paths, repeats=1)
        plain = cost(sys.executable, "-c", PLAIN_READING, *paths, repeats=1)
        print(
            f"| {title} | {ours.cpu_s:.2f} | {plain.cpu_s:.2f} "
            f"| {plain.cpu_s / ours.cpu_s:.1f} | {ours.peak_mb:.0f} |",
            flush=True,
        )


def networks(scratch, count):
    files = [in_a_process(write_network, scratch, number) for number in range(count)]
    for reader, paths in zip(READERS, zip(*files, strict=True), strict=True):
        yield f"{reader}, 70 years at {175 * count:,} sites", reader, paths


def reading(scratch):
    logger = "weather, 30 years of 10-minute rows", "weather", [in_a_process(write_logger, scratch)]
    print_reading([*networks(scratch, 1), logger])


def ten_networks(scratch):
    """A file may hold 1 GiB, so these are ten files."""
    print_reading(networks(scratch, 10))


USUAL_PARTS = calibration, one_site, swiss, reading

if __name__ == "__main__":
    data = Path(sys.argv[1], "data/phenology")
    by_name = {part.__name__: part for part in (*USUAL_PARTS, ten_networks)}
    for part in [by_name[name] for name in sys.argv[2:]] or USUAL_PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            folders = {calibration: data / "phenocam", swiss: data / "swiss"}
            part(folders.get(part, Path(scratch)))
