"""How well a second source fills gaps, and how often the checks of units and sensors are right.

Usage: python benchmarks/weather_accuracy.py SHARED
"""

import logging
import sys
from itertools import permutations, product
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.errors import UsageError
from phenocli.weather.reading import read_weather
from phenocli.weather.station import is_stuck


def read(folder):
    weather = pl.read_csv(folder / "weather.csv.gz", try_parse_dates=True, infer_schema_length=None)
    latitudes = dict(pl.read_csv(folder / "sites.csv")["site", "latitude"].rows())
    days = weather.drop_nulls("tmean").partition_by("site", as_dict=True)
    return [(own["date", "tmean"], latitudes[site]) for (site,), own in days.items()]


def filling(stations):
    """Each station has some days from 2010 on, and each other one supplies its next two years."""
    print("| shared days | pairs | as it is, °C | corrected, °C | within 1.645 errors |")
    print("|---|---|---|---|---|")
    for shared in (60, 365, 1460):
        raw, corrected, inside = [], [], []
        for (own, _), (other, _) in permutations(stations, 2):
            both = own.join(other, "date").filter(pl.col("date").dt.year() >= 2010)[: shared + 720]
            second = both.select("date", tmean="tmean_right")
            (station,) = read_weather([both[:shared]["date", "tmean"], second]).values()
            rows = (both["date"] - both["date"][0]).dt.total_days().to_numpy()[shared:]
            truth = both["tmean"].to_numpy()[shared:]
            wrong = station.values[rows, 0] - truth
            raw += list((second["tmean"].to_numpy()[shared:] - truth).reshape(-1, 30).mean(axis=1))
            corrected += list(wrong.reshape(-1, 30).mean(axis=1))
            inside += list(np.abs(wrong) <= 1.645 * station.error_c[rows])
        before, after = (np.sqrt(np.mean(np.square(errors))) for errors in (raw, corrected))
        pairs = len(stations) * (len(stations) - 1)
        print(f"| {shared} | {pairs} | {before:.2f} | {after:.2f} | {np.mean(inside):.0%} |")


def is_refused(tables, latitude):
    try:
        read_weather(tables, sites={"": latitude})
    except UsageError:
        return True
    return False


def units(stations):
    """The last January of each record is a file of its own, in degrees C and in degrees F."""
    print("\n| January | records | refused in °C | refused in °F |\n|---|---|---|---|")
    refused = {"after earlier years": [], "alone": []}
    for days, latitude in stations:
        januaries = days.filter(pl.col("date").dt.month() == 1)
        last = januaries.filter(pl.col("date").dt.year() == pl.col("date").dt.year().max())
        earlier = days.filter(pl.col("date") < last["date"][0])
        spellings = last, last.with_columns(pl.col("tmean") * 1.8 + 32)
        for name, before in zip(refused, ([earlier], []), strict=True):
            refused[name].append([is_refused([*before, one], latitude) for one in spellings])
    for name, pairs in refused.items():
        print(f"| {name} | {len(pairs)} | {' | '.join(map(str, np.sum(pairs, axis=0)))} |")


def tropical(daily, spread):
    """Return a record's departures from its two-month means, shrunk, about an even 27 C."""
    days = pl.DataFrame(daily).fill_nan(None)
    departures = days.select(pl.all() - pl.all().rolling_mean(61, center=True, min_samples=1))
    seasons = 0.8 * np.cos(np.arange(len(daily)) / 58.13)[:, None]
    return np.array([27, 24, 31]) + seasons + spread * departures.to_numpy()


def false_alarms(records):
    print("\n| sound records | days | taken for stuck |\n|---|---|---|")
    for name, change in {
        "as they are": lambda daily: daily,
        "in whole degrees": np.round,
        "simulated tropics": lambda daily: tropical(daily, 0.3).round(1),
        "the same in whole degrees": lambda daily: tropical(daily, 0.3).round(),
    }.items():
        days = sum(np.isfinite(daily[:, 0]).sum() for daily in records)
        flagged = sum(is_stuck(change(daily), may_be_constant=False).sum() for daily in records)
        print(f"| {len(records)}, {name} | {days:,} | {flagged} |")


def stuck_sensors(records):
    """The last two years of each record get one stretch at a random day's value."""
    random, lengths = np.random.default_rng(0), (3, 5, 7, 10, 14, 21)
    print(f"\n| found, if stuck for so many days | {' | '.join(map(str, lengths))} |")
    print("|---" * (len(lengths) + 1) + "|")
    records = [daily[-730:] for daily in records if np.isfinite(daily[-730:]).mean() > 0.99]
    for columns, noise_c in product((3, 1), (0, 0.05)):
        shares = []
        for length in lengths:
            found = []
            for daily in map(np.copy, records):
                start = random.choice(np.flatnonzero(np.isfinite(daily[:-length, 0])))
                stretch = slice(start, start + length)
                daily[stretch] = daily[start, 0] + random.normal(0, noise_c, (length, 3))
                daily[:, columns:] = np.nan
                found.append(is_stuck(daily, may_be_constant=True)[stretch].all())
            shares.append(f"{np.mean(found):.0%}")
        kind = "with extremes" if columns > 1 else "means only"
        print(f"| {len(records)} records, {kind}, noise {noise_c} °C | {' | '.join(shares)} |")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    data = Path(sys.argv[1], "data/phenology")
    filling(read(data / "orchards/marlborough"))
    folders = data / "phenocam", data / "aspen", *sorted(data.glob("orchards/*/"))
    units([station for folder in folders for station in read(folder)])
    files = *(folder / "weather.csv.gz" for folder in folders), data / "swiss/station_bern.csv.gz"
    temperatures = [one.values[:, :3] for file in files for one in read_weather([file]).values()]
    false_alarms(temperatures)
    stuck_sensors(temperatures)
