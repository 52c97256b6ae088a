"""Score `dates` on simulated flowerings, and on series without a season. No real ones are at hand.

Usage: python benchmarks/dates_simulated.py [FIRST_SEED]

Settings were chosen on seeds below 1000, so the default seeds start at 1000.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).parent.parent))
import phenocli as pc
from phenocli.seasons.calendar import as_dates
from tests.seasons import simulation

SERIES = 200


def flat(seeds):
    tables = (
        pl.DataFrame({"site": str(seed), "date": as_dates(days), "gcc": values})
        for seed in seeds
        for days, values in [simulation.simulate_flat(seed)]
    )
    dated = pc.dates(pl.concat(tables)).drop_nulls("date")
    print(f"flat: {dated['site'].n_unique()} of {len(seeds)} series got a date")


def flowering(seeds):
    tables, truth = [], []
    for seed in seeds:
        made = simulation.simulate_flowering(seed)
        site, ends = str(seed), as_dates(np.array([made.start, made.end]))
        columns = {"site": site, "date": as_dates(made.days), "p_on": made.probabilities}
        tables.append(pl.DataFrame(columns))
        truth.append(pl.DataFrame({"site": site, "phase": ["on_start", "on_end"], "date": ends}))
    scores = dict(pc.evaluate(pc.dates(pl.concat(tables)), pl.concat(truth)).rows())
    print("flowering:", {name: scores[name] for name in ("n", "mae", "coverage", "missed")})


if __name__ == "__main__":
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for part in (flat, flowering):
        part(range(first, first + SERIES))
