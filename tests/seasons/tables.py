"""Small tables for `dates`, with seasons whose dates follow from their formula."""

import math
from datetime import date, timedelta

import numpy as np

from tests.seasons.simulation import logistic
from tests.support import run, to_csv

FIRST = date(2021, 1, 1)
THREE_YEARS = [(120 + 365 * year, 290 + 365 * year) for year in range(3)]
SCALE = 6
LEAD = SCALE * math.log(
    3
)  # a logistic curve is a quarter of the way up this long before its middle


def day(number):
    return FIRST + timedelta(int(number))


def greenness(days, seasons=((120, 290),), *, amplitude=0.1, noise=0.002, seed=0):
    days = np.array(days)
    green = sum(logistic(days, up, SCALE) * logistic(-days, -down, SCALE) for up, down in seasons)
    values = 0.34 + amplitude * green + np.random.default_rng(seed).normal(0, noise, len(days))
    return dict(zip(days.tolist(), values.round(5).tolist(), strict=True))


def gcc_csv(values):
    return to_csv([("date", "gcc"), *((day(n), value) for n, value in values.items())])


def predictions(days, flowering, *, frames=1, camera="lime", **columns):
    """Return the rows of `predict`. `columns` are functions of the day."""
    rows = []
    for n in days:
        p = 0.9 if n in flowering else 0.1
        rows += [
            {
                "path": f"/frames/{camera}_{n}_{hour}.jpg",
                "camera": camera,
                "time_local": f"{day(n)} {hour:02}:00:00",
                "predicted": "flowering" if p > 0.5 else "green",
                "otherwise": "green",
                "p_flowering": p,
                "p_green": round(1 - p, 6),
            }
            | {name: value(n) for name, value in columns.items()}
            for hour in range(9, 9 + frames)
        ]
    return rows


def as_csv(rows):
    return to_csv([list(rows[0]), *(row.values() for row in rows)])


def dates_of(text, *flags):
    return run("dates", "-", *flags, stdin=text).rows


def numbers(rows, column="date"):
    """Return the days since FIRST, and None where there is no date."""
    return [(date.fromisoformat(r[column]) - FIRST).days if r[column] else None for r in rows]


def holds(row, number):
    return row["earliest"] <= str(day(round(number))) <= row["latest"]
