"""Time every command and its Python function, on a small input and on ten times the usual one.

Usage: python benchmarks/sizes.py SHARED_FOLDER [--size small|large] [COMMAND...]

The command and the function run side by side with one worker each, in folders and caches of their
own. A job reads what the jobs before it wrote, so name those too.
"""

import argparse
import csv
import json
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

from speed import PHENOCLI, cost

CALL = """
import json, sys, phenocli
name, inputs, settings = json.loads(sys.argv[1])
getattr(phenocli, name)(*inputs, **settings)
"""
COAST = {"lat": 38.0, "lon": -123.02, "tz": "UTC-8"}
ONE = {"workers": 1}
NETWORK = {"arch": "mobilenet_v3_large", "mode": "probe", "device": "cpu", **ONE}
# Small and large. The usual archive is a year of noon frames, or of half-hourly names.
COUNTS = {
    "days": (24, 3650),
    "names": (48, 175_200),
    "labelled": (60, 2900),
    "points": (300, 3000),
    "specimens": (68, 680),
    "photos": (3, 100),
    "explained": (3, 120),
    "films": (1, 30),
    "series": (1, 480),
    "sites": (1, 175),
}


def write(target, header, rows):
    with target.open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])


def spread(items, count):
    return [items[n * len(items) // count] for n in range(count)]


def lay_out(data, folder, count):
    """Write every input, from cameras and records that the timings were not tuned on."""
    import polars as pl
    from cover_speed import write_points
    from forecast_speed import write_swiss
    from PIL import Image

    coast = []
    for source in sorted(data.glob("frames/pointreyes/images/*.jpg")):
        coast.append(folder / source.name)
        Image.open(source).save(coast[-1], quality="keep")  # without EXIF, to be dated anew
    for name, step in (
        ("days", timedelta(max(1, 365 // count["days"]))),
        ("names", timedelta(1 / 48)),
    ):
        (folder / name).mkdir()
        for taken in (datetime(2008, 1, 1, 12) + n * step for n in range(count[name])):
            source = coast[taken.timetuple().tm_yday * len(coast) // 367]
            (folder / name / f"coast_{taken:%Y_%m_%d_%H%M%S}.jpg").symlink_to(source)
    bay = spread(sorted(data.glob("frames/katkam/images/*.jpg")), count["labelled"])
    hours = [(path, "good" if "09" < path.stem[-6:] < "17" else "bad") for path in bay]
    write(folder / "labelled.csv", ["path", "label"], hours)
    write(folder / "explained.csv", ["path", "label"], spread(hours, count["explained"]))
    noons = sorted((folder / "days").iterdir())
    write_points(spread(noons, count["points"] // 30), folder / "points.csv")
    flowers = pl.read_csv(data / "plants/flowers17/labels.csv").rows()
    specimens = [(data / "plants/flowers17" / path, name) for path, name in flowers]
    write(folder / "specimens.csv", ["path", "label"], spread(specimens, count["specimens"]))
    for name, pattern in ("photos", "quadrats/images/*.jpg"), ("films", "films/garibaldi/*/*.AVI"):
        sources = sorted(data.glob(pattern))
        for number in range(count[name]):
            source = sources[number % len(sources)]
            (folder / name / str(number)).mkdir(parents=True)
            (folder / name / str(number) / f"{number}{source.suffix}").symlink_to(source)
    series = pl.read_csv(data / "greenness-series/series.csv.gz")
    sites = series["site"].unique(maintain_order=True).head(count["series"])
    series.filter(pl.col("site").is_in(sites.implode())).write_csv(folder / "series.csv")
    write_swiss(data / "phenology/swiss", folder, count["sites"])


def jobs(data, folder):
    """Yield each job's unit, command, inputs and settings."""
    days, mask = folder / "days", data / "frames/pointreyes/ROI/slope.png"
    swiss = {name: folder / f"{name}.csv" for name in ("weather", "sites")} | ONE
    taxonomy = {"taxonomy": data / "plants/flowers17/taxonomy.csv", "views": 2, "mosaics": 6}
    yield "names", "sunfilter", [folder / "names"], {**COAST, "out": "sun.csv", **ONE}
    yield "days", "score-exposure", [days], {"out": "good.csv", **ONE}
    yield "days", "regions", [days], {"out": "plants.json", **ONE}
    yield "days", "greenness", [days], {"roi": mask, "out": "gcc.csv", **ONE}
    yield "days", "season-map", [days], {"phase": "senescence", "out": "map.png", **ONE}
    yield "series", "dates", [folder / "series.csv"], {"out": "dates.csv"}
    yield "series", "evaluate", ["dates.csv", "dates.csv"], {"out": "scores.csv"}
    yield "days", "init", [days], {"out": "new.yaml"}
    yield "days", "doctor", ["night.yaml"], {}
    yield "days", "run", ["night.yaml"], ONE
    yield "labelled", "train-exposure", [folder / "labelled.csv"], {"out": "own.json", **ONE}
    yield "days", "label", [days], {"classes": "green,brown", "out": "labels.html", **ONE}
    yield "labelled", "train", [folder / "labelled.csv"], {"out": "light", **NETWORK}
    yield "labelled", "export-onnx", ["light"], {"out": "light.onnx", **ONE}
    yield "labelled", "predict", [folder / "labelled.csv"], {"model": "light.onnx", **ONE}
    yield (
        "explained",
        "explain",
        [folder / "explained.csv"],
        {"model": "light", "out": "why", **ONE},
    )
    yield "points", "train", [folder / "points.csv"], {"out": "cover", **ONE}
    yield "specimens", "train", [folder / "specimens.csv"], {"out": "flora", **taxonomy, **NETWORK}
    yield "specimens", "export-onnx", ["flora"], {"out": "flora.onnx", **ONE}
    yield "photos", "survey", [folder / "photos"], {"model": "flora.onnx", "no_cache": True, **ONE}
    yield "films", "extract-frames", [folder / "films"], {"out": "stills", **ONE}
    observed = {"observations": folder / "observations.csv", "out": "leaf"}
    yield "sites", "train-forecast", [], swiss | observed
    yield "sites", "forecast", [], swiss | {"model": "leaf", "year": 2022, "as_of": "2022-03-01"}


def as_command(name, inputs, settings):
    flags = ((f"--{key.replace('_', '-')}", value) for key, value in settings.items())
    words = (word for flag in flags for word in flag if word is not True)
    return *PHENOCLI, name, *inputs, *words, "--quiet"


def as_function(name, inputs, settings):
    call = json.dumps([name.replace("-", "_"), inputs, settings], default=str)
    return sys.executable, "-c", CALL, call


def spent(command, folder):
    env = os.environ | {"PHENOCLI_CACHE": str(folder / "cache")}
    return cost(*command, repeats=1, allowed=(0, 3), cwd=folder, env=env)


def main(data, size, names, scratch):
    count = {unit: pair[size == "large"] for unit, pair in COUNTS.items()}
    # In a process of its own: a command's peak memory counts that of the process it forks from.
    writer = multiprocessing.Process(target=lay_out, args=(data, scratch, count))
    writer.start()
    writer.join()
    camera = {"frames": scratch / "days", "roi": data / "frames/pointreyes/ROI/slope.png", **COAST}
    folders = scratch / "command", scratch / "function"
    for folder in folders:
        folder.mkdir()
        (folder / "night.yaml").write_text(json.dumps({"cameras": {"coast": camera}}, default=str))
    print(f"| job | {size} input | CPU s | peak MB | the function's | peak MB |\n{'|---' * 6}|")
    for unit, *job in jobs(data, scratch):
        if not names or job[0] in names:
            with ThreadPoolExecutor() as pool:
                costs = pool.map(spent, (as_command(*job), as_function(*job)), folders)
            cells = " | ".join(f"{one.cpu_s:.1f} | {one.peak_mb:,.0f}" for one in costs)
            print(f"| `{job[0]}` | {count[unit]:,} {unit} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--size", choices=("small", "large"), default="small")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(options.shared.resolve() / "data", options.size, options.names, Path(temporary))
