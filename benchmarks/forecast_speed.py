"""Time calibration against phenor's published cost, and forecasts against their imports.

Usage: python benchmarks/forecast_speed.py SHARED_FOLDER
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from speed import PHENOCLI, cost

from phenocli.forecast.method import FitSettings
from phenocli.forecast.process.catalogue import PROCESSES
from phenocli.forecast.process.model import ProcessModel
from phenocli.forecast.sources import Sources

# Training RMSE and CPU seconds of phenor 1.4 with GenSA, on one core of an AMD EPYC. It needs R.
PHENOR = {"TT": (8.862, 120.4), "M1": (8.181, 193.2), "JM": (10.847, 166.4)}
SAMPLES = Path(__file__).parent.parent / "sample_images"


def calibration(folder):
    files = [folder / "weather.csv.gz"], [folder / "observations.csv"]
    datasets = Sources(*files, sites_file=folder / "sites.csv").evidence().datasets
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
    imports = "import phenocli.cli.app, phenocli.forecast.forecasting"
    print("\n| one site, 12 years | wall s |\n|---|---|")
    for job, command in {
        "its imports alone": (sys.executable, "-c", imports),
        "`forecast --model`": (*PHENOCLI, "forecast", *weather, "--model", scratch),
        "`forecast --observations`": (*PHENOCLI, "forecast", *weather, *record),
    }.items():
        print(f"| {job} | {cost(*command, repeats=5).wall_s:.2f} |")


if __name__ == "__main__":
    calibration(Path(sys.argv[1], "data/phenology/phenocam"))
    with tempfile.TemporaryDirectory() as folder:
        one_site(Path(folder))
