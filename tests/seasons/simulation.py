"""Greenness series with known dates: several kinds of vegetation, with noise, snow and gaps."""

from dataclasses import dataclass
from datetime import date

import numpy as np

SHAPES = ("deciduous", "evergreen", "two_crops", "grassland", "southern", "tundra")
START = date(2018, 1, 1).toordinal()


@dataclass
class Simulated:
    days: np.ndarray
    values: np.ndarray
    truth: list[tuple[str, float]]  # the phase, and its day


def logistic(days, middle, scale):
    return 0.5 + 0.5 * np.tanh((days - middle) / scale / 2)


def _seasons(shape, t, rng):
    """Return one year's seasons, each from 0 to about 1, on days counted from its 1 January."""
    u = rng.uniform
    if shape == "deciduous":
        up = u(100, 135)
        fading = 1 - u(0, 0.35) * np.clip((t - up - 20) / 150, 0, 1)
        return [logistic(t, up, u(3, 8)) * fading * logistic(-t, -u(270, 305), u(5, 12))]
    if shape == "evergreen":
        return [logistic(t, u(100, 130), u(12, 20)) * logistic(-t, -u(280, 305), u(12, 20))]
    if shape == "two_crops":
        return [
            logistic(t, u(70, 85), u(4, 8)) * logistic(-t, -u(145, 160), u(3, 6)),
            logistic(t, u(215, 230), u(4, 7)) * logistic(-t, -u(290, 305), u(4, 8)) * u(0.7, 1),
        ]
    if shape == "grassland":  # a quick flush that dries out slowly
        up = u(90, 140)
        return [
            np.exp(-np.exp(-np.clip(t - up, -99, None) / u(5, 10)))
            * logistic(-t, -up - u(70, 110), u(12, 22))
        ]
    if shape == "southern":
        up, down = u(255, 285), u(465, 500)
        return [np.clip(np.minimum((t - up) / u(20, 45), (down - t) / u(30, 60)), 0, 1)]
    return [np.exp(-0.5 * ((t - u(195, 215)) / u(20, 30)) ** 2)]  # tundra


def simulate(shape, seed, *, years=3, share=0.25):
    rng = np.random.default_rng([seed, *shape.encode()])
    t = np.arange(365 * years + 200 * (shape == "southern"))
    amplitude = rng.uniform(
        *{"evergreen": (0.02, 0.04), "tundra": (0.04, 0.07)}.get(shape, (0.06, 0.12))
    )
    green, truth = np.zeros(len(t)), []
    for year in range(years):
        for season in _seasons(shape, t - 365 * year, rng):
            green += season * rng.uniform(0.85, 1.1)
            level, peak = share * season.max(), season.argmax()
            truth.append(("greenup", START + np.interp(level, season[:peak], t[:peak])))
            truth.append(("senescence", START + np.interp(-level, -season[peak:], t[peak:])))
    values = rng.uniform(0.32, 0.37) + amplitude * green
    values += noise(rng, len(t)) * (1 + rng.uniform(0, 0.7) * green)
    return Simulated(*_as_recorded(values, green < 0.1, rng), truth)


def simulate_flat(seed):
    """Return the days and values of one to three years without a season."""
    rng = np.random.default_rng(seed)
    values = 0.35 + noise(rng, 365 * rng.integers(1, 4))
    return _as_recorded(values, values > 0, rng)


def _as_recorded(values, is_dormant, rng):
    t, years = np.arange(len(values)), len(values) // 365
    for first in rng.choice(t[is_dormant], rng.integers(0, 5) * years):  # snow
        values[first : first + rng.integers(1, 13)] -= rng.uniform(0.01, 0.04)
    values -= (rng.random(len(t)) < 0.02) * rng.uniform(0.01, 0.05, len(t))  # fog
    seen = (rng.random(len(t)) > 0.07) & (t % rng.choice([1, 1, 3]) == 0)
    for first in rng.choice(t, rng.integers(0, 3) * years):
        seen[first : first + rng.integers(5, 31)] = False
    return START + t[seen], values[seen].round(5)


def noise(rng, size):
    """Return errors of 0.001 to 0.004 that last, as weather does."""
    memory = rng.uniform(0, 0.6)
    lasting = np.convolve(rng.normal(size=size + 29), memory ** np.arange(30), "valid")
    return lasting * np.sqrt(1 - memory**2) * rng.uniform(0.001, 0.004)


@dataclass
class Flowering:
    days: np.ndarray  # of each frame
    probabilities: np.ndarray
    start: int
    end: int


def simulate_flowering(seed):
    """Return a year of frames from a classifier, unsure near a change and at times wrong."""
    rng = np.random.default_rng(seed)
    start = rng.integers(100, 250)
    end = start + rng.integers(10, 45)
    t = np.arange(365)
    seen = (rng.random(365) > 0.07) & (t % rng.choice([1, 1, 1, 3]) == 0)
    for first in rng.choice(t, rng.integers(0, 3)):
        seen[first : first + rng.integers(5, 31)] = False
    days = np.repeat(t[seen], rng.choice([1, 3, 8]))
    inside = np.minimum(days - start, end - days) + 0.5
    odds = np.clip(inside / rng.uniform(0.3, 2), -4, 4) + rng.normal(0, 0.7, 365)[days]
    odds += rng.normal(0, 1, len(days))
    odds[rng.random(len(days)) < 0.03] *= -1
    return Flowering(START + days, logistic(odds, 0, 1).round(6), START + start, START + end)
