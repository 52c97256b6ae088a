"""Synthetic weather, and dates that follow from it by a rule worked out here."""

from datetime import date, timedelta

import numpy as np

from tests.support import put, to_csv


def temperatures(first_year, last_year, *, south=False, seed=0, warmer=0.0):
    random, anomaly, days = np.random.default_rng(seed), 0.0, {}
    day = date(first_year, 1, 1)
    while day.year <= last_year:
        anomaly = 0.9 * anomaly + random.normal(0, 1.5)
        winter = np.cos(2 * np.pi * (day.timetuple().tm_yday - 15) / 365.25) * (-1) ** south
        days[day] = round(9 + warmer - 11 * winter + anomaly, 1)
        day += timedelta(1)
    return days


def warm_day(days, start, degree_days):
    """Return the day on which the degrees above 5 C since `start` reach `degree_days`."""
    total = 0.0
    while (total := total + max(days[start] - 5, 0)) < degree_days:
        start += timedelta(1)
    return start


def write_weather(path, days):
    return put(path, to_csv([("date", "tmean"), *days.items()]))


def write_dates(path, rows):
    return put(path, to_csv([("site", "species", "phase", "date"), *rows]))


def day_of(row, column="date"):
    return date.fromisoformat(row[column])
