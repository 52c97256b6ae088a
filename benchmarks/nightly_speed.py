"""Time `run`: a first run beside the separate commands, and a night on a large store.

Usage: python benchmarks/nightly_speed.py SHARED_FOLDER [decode|week|year|monthly|flat ...]

Without names it times decode, week and monthly.
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from unittest import mock

from speed import PHENOCLI, cost, train_snow_model

from phenocli.cli.app import main as phenocli
from phenocli.nightly import measure

STORED, NIGHT = 500_000, 144
START, STEP = datetime(2015, 1, 1), timedelta(minutes=10)
LISTING = """
import os, sys
print(sum(os.stat(os.path.join(top, name)).st_size
          for top, _, names in os.walk(sys.argv[1]) for name in names))
"""
DECODING = """
import csv, sys, simplejpeg
for row in csv.DictReader(open(sys.argv[1])):
    if row["light"] != "night":
        simplejpeg.decode_jpeg(open(row["path"], "rb").read())
"""


def add_frames(folder, numbers, sources, *, flat=False):
    """Link a frame for every ten minutes. The picture changes with the season."""
    for number in numbers:
        taken = START + number * STEP
        path = folder / ("" if flat else f"{taken:%Y/%m}") / f"site_{taken:%Y_%m_%d_%H%M%S}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(sources[min(2 * taken.month - 2 + taken.day // 16, 23)], path)


def write_config(folder, mask, model):
    camera = {"frames": "site", "lat": 35.97, "lon": -79.1, "tz": "UTC-5", "roi": str(mask)}
    camera["model"] = model and str(model)
    (folder / "p.yaml").write_text(json.dumps({"cameras": {"site": camera}}))
    return folder / "p.yaml"


def night(config):
    return cost(*PHENOCLI, "run", config, "--quiet", "--workers", 1, repeats=1, allowed=(0, 3))


def first_run(folder, sources, mask, model, title, numbers):
    add_frames(folder / "site", numbers, sources)
    config, table = write_config(folder, mask, model), folder / "frames.csv"
    own = "--config", config, "--camera", "site", "--quiet"
    stages = ["score-exposure", "greenness", "predict"]
    commands = [
        ("sunfilter", folder / "site", "--out", table, "--workers", 1),
        *((stage, table, "--out", table, "--workers", 1) for stage in stages),
        ("greenness", table, "--days", 1),
        ("dates", table),
    ]
    separate_s = sum(cost(*PHENOCLI, *command, *own, repeats=1).cpu_s for command in commands)
    ours = night(config)
    print(
        f"| {title} | {ours.cpu_s:.1f} | {separate_s:.1f}, separate commands | {ours.peak_mb:.0f} |"
    )


def beside_decoding(folder, sources, mask):
    """Time a first run with a mask on a month of half-hourly frames, and one decode of the lit."""
    add_frames(folder / "site", range(120 * NIGHT, 150 * NIGHT, 3), sources)
    runs = []
    for _ in range(2):
        shutil.rmtree(folder / "results", ignore_errors=True)
        runs.append(night(write_config(folder, mask, None)))
    ours = min(runs, key=lambda one: one.cpu_s)
    plain = cost(sys.executable, "-c", DECODING, folder / "results/site/frames.csv")
    print(
        f"| first, a month, no classifier | {ours.cpu_s:.1f} | {plain.cpu_s:.1f}, one decode: "
        f"{ours.cpu_s / plain.cpu_s:.1f} times | {ours.peak_mb:.0f} |"
    )


def fill_store(config):
    """Run over the archive, reading each of its few pictures only once."""
    outcomes, read = {}, measure.read_outcomes

    def read_once(frames, readers, workers):
        for frame in frames:
            if (file := os.stat(frame.path).st_ino) not in outcomes:
                (outcomes[file],) = read([frame], readers, 1)
            yield outcomes[file]

    with mock.patch.object(measure, "read_outcomes", read_once):
        phenocli(["run", str(config), "--quiet"])


def large_store(folder, sources, mask, model, *, flat):
    add_frames(folder / "site", range(STORED), sources, flat=flat)
    config = write_config(folder, mask, model)
    if not (child := os.fork()):  # or its memory would count as that of the commands below
        fill_store(config)
        os._exit(0)
    os.waitpid(child, 0)
    with closing(sqlite3.connect(folder / "results/site/store.sqlite")) as store:
        assert store.execute("SELECT count(*) FROM frame").fetchone() == (STORED,)
    nights = []
    for start in (STORED, STORED + NIGHT):
        add_frames(folder / "site", range(start, start + NIGHT), sources, flat=flat)
        nights.append(night(config))
    listing = cost(sys.executable, "-c", LISTING, folder / "site")
    layout = "one folder" if flat else "monthly folders"
    idle = night(config)
    for title, ours in ((NIGHT, min(nights, key=lambda one: one.cpu_s)), ("no", idle)):
        print(
            f"| {title} new on {STORED:,}, {layout} | {ours.cpu_s:.1f} "
            f"| {listing.cpu_s:.1f}, listing: {ours.cpu_s / listing.cpu_s:.1f} times "
            f"| {ours.peak_mb:.0f} |",
            flush=True,
        )


def main(shared, parts, scratch):
    model = None if parts == ["decode"] else train_snow_model(shared, scratch)
    real = shared / "data/frames/dukehw"
    mask = next((real / "ROI").glob("*.tif")).resolve()
    print("| run | CPU s | beside | peak MB |\n|---|---|---|---|")
    for name in parts or ("decode", "week", "monthly"):
        folder = scratch / name
        folder.mkdir()
        sources = [shutil.copy(path, folder) for path in sorted((real / "images").glob("*.jpg"))]
        if name == "decode":
            beside_decoding(folder, sources, mask)
        elif name == "week":
            first_run(folder, sources, mask, model, "first, a week", range(7 * NIGHT))
        elif name == "year":
            noons = range(NIGHT // 2, 365 * NIGHT, NIGHT)
            first_run(folder, sources, mask, model, "first, a year of noon frames", noons)
        else:
            large_store(folder, sources, mask, model, flat=name == "flat")
        shutil.rmtree(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), sys.argv[2:], Path(temporary))
