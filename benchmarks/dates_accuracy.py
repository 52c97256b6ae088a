"""Score `dates` against the network's published dates, and on simulated seasons.

Usage: python benchmarks/dates_accuracy.py SHARED_FOLDER [FIRST_SEED]

Settings were chosen on seeds below 1000 of TUNING_SHAPES, so the default seeds start at 1000.
"""

import sys
from collections import defaultdict, namedtuple
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))
from phenocli.forecasting.observations import read_observations
from phenocli.seasons.dating import curves_of
from phenocli.seasons.reading import read_series
from phenocli.seasons.series import Greenness, Probabilities
from tests.seasons import simulation

SERIES = 200
MATCH_DAYS = 50
Dated = namedtuple("Dated", "phase year day earliest latest")


def dated(curve):
    rows = curve.dates.drop_nulls("date")["phase", "year", "date", "earliest", "latest"].rows()
    return [Dated(phase, year, *(day.toordinal() for day in days)) for phase, year, *days in rows]


class Tally:
    def __init__(self):
        self.results, self.missed, self.extra = [], 0, 0

    def add(self, dates, truth):
        free = [found for found in dates if found.day]
        for phase, day in truth:
            near = [f for f in free if f.phase == phase and abs(f.day - day) < MATCH_DAYS]
            if not near:
                self.missed += 1
                continue
            found = min(near, key=lambda f: abs(f.day - day))
            free.remove(found)
            is_held = found.earliest <= round(day) <= found.latest
            self.results.append((abs(found.day - day), is_held, found.latest - found.earliest))
        self.extra += len(free)

    def show(self, name):
        errors, held, widths = np.array(self.results).T
        print(
            f"{name:24} {len(errors):5} dates, mean error {errors.mean():4.1f} d, "
            f"held {held.mean():.1%}, median width {np.median(widths):2.0f} d, "
            f"{self.missed} missed, {self.extra} extra"
        )


def published(data):
    truth = read_observations([data / "phenology/phenocam/observations.csv"])
    for harvard in ("1day", "3day"):
        names = f"harvard/ROI/harvard_DB_0001_{harvard}", "dukehw/ROI/dukehw_DB_1000_ndvi_3day"
        curves = curves_of(read_series([data / f"frames/vegindex/{name}.csv" for name in names]))
        found = {(c.site, d.year, d.phase): d.day for c in curves for d in dated(c)}
        errors = [
            found[k] - row[3].toordinal()
            for row in truth["site", "year", "phase", "date"].rows()
            if (k := row[:3]) in found
        ]
        print(f"published, harvard {harvard}: mean error {np.abs(errors).mean():.2f} d of {errors}")


def greenness(seeds):
    tallies = defaultdict(Tally)
    for shape in (*simulation.TUNING_SHAPES, *simulation.OTHER_SHAPES):
        for percent in (25, 10, 50):
            for seed in seeds:
                made = simulation.simulate(shape, seed, share=percent / 100)
                series = Greenness(shape, made.days, made.values)
                (curve,) = curves_of([series], threshold=percent)
                for name in (shape,) * (percent == 25) + (f"all at {percent} %",):
                    tallies[name].add(dated(curve), made.truth)
    for name in sorted(tallies, key=lambda name: name.startswith("all")):
        tallies[name].show(name)


def flat(seeds):
    series = (Greenness("flat", *simulation.simulate_flat(seed)) for seed in seeds)
    count = sum(bool(dated(curve)) for curve in curves_of(series))
    print(f"flat: {count} of {len(seeds)} series got a date")


def flowering(seeds):
    tally = Tally()
    for seed in seeds:
        made = simulation.simulate_flowering(seed)
        days, counts = np.unique(made.days, return_counts=True)
        means = np.array([[made.probabilities[made.days == day].mean()] for day in days])
        (curve,) = curves_of([Probabilities("tree", days, ("on",), means, counts)])
        ends = [found for found in dated(curve) if found.phase != "on_peak"]
        tally.add(ends, [("on_start", made.start), ("on_end", made.end)])
    tally.show("flowering start and end")


if __name__ == "__main__":
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    published(Path(sys.argv[1]) / "data")
    for part in (greenness, flat, flowering):
        part(range(first, first + SERIES))
