"""Time calibration against phenor's published cost, forecasts against their imports, and reading.

Usage: python benchmarks/forecast_speed.py SHARED_FOLDER [calibration|one_site|swiss|reading]...
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does

import numpy as np
import polars as pl
from speed import PHENOCLI, cost

from phenocli.forecasting.inputs import Inputs
from phenocli.forecasting.methods import FitSettings
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.process.model import ProcessModel
from phenocli.forecasting.study import fit_best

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
    first_number = 2 if "date" in next(rows) else 4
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
    with tempfile.TemporaryDirectory() as scratch:
        files = write_swiss(folder, Path(scratch))
        inputs = Inputs([files["weather"]], [files["observations"]], sites=files["sites"])
        start = time.process_time()
        model = fit_best(inputs.evidence(), ["auto"], FitSettings(workers=1))
    job = f"{len(inputs.seen):,} Swiss dates of {len(model.wanted)} targets"
    print(f"\n`auto` on {job}, with the reading: {time.process_time() - start:.0f} CPU s")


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


def reading(scratch):
    """A file may hold 1 GiB, so ten times the usual size is ten files."""
    files = [write_network(scratch, number) for number in range(10)]
    print(
        "\n| reading | sites | CPU s | csv module's | ratio | peak MB |\n|---|---|---|---|---|---|"
    )
    for (job, function), paths in zip(READERS.items(), zip(*files, strict=True), strict=True):
        for count in (1, 10):
            ours = cost(
                sys.executable, "-c", OUR_READING.format(function), *paths[:count], repeats=1
            )
            plain = cost(sys.executable, "-c", PLAIN_READING, *paths[:count], repeats=1)
            print(
                f"| {job}, 70 years | {175 * count:,} | {ours.cpu_s:.2f} | {plain.cpu_s:.2f} "
                f"| {plain.cpu_s / ours.cpu_s:.1f} | {ours.peak_mb:.0f} |",
                flush=True,
            )


PARTS = {part.__name__: part for part in (calibration, one_site, swiss, reading)}

if __name__ == "__main__":
    data = Path(sys.argv[1], "data/phenology")
    for part in sys.argv[2:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            folders = {"calibration": data / "phenocam", "swiss": data / "swiss"}
            PARTS[part](folders.get(part, Path(scratch)))
