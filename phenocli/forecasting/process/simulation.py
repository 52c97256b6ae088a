"""Running the process models over site-years: compiled by numba, or in Python for a handful."""

import hashlib
import inspect
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from phenocli.forecasting.data import DAYLENGTH, PRECIP, TMEAN, TMIN, VPD, Windows
from phenocli.forecasting.process import equations
from phenocli.forecasting.process.catalogue import Equation, Process
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS

Scan = Callable[[Floats, Indices, Floats, Floats, Indices], Floats]

_FEWEST_TO_COMPILE = 1000  # fewer site-years take Python less time than loading numba does
_site_years_run: Counter[str] = Counter()
_compiled: dict[str, Scan] = {}
_compiling = threading.Lock()


def crossing_rows(process: Process, population: Floats, weather: Floats, summer: Floats) -> Floats:
    """Return (parameter sets, site-years): the row from 0 on which the date falls, or NaN."""
    return _run(process, population, weather, summer, np.full(len(weather), -1))


def surplus(
    process: Process, population: Floats, weather: Floats, summer: Floats, rows: Indices
) -> Floats:
    """Return (parameter sets, site-years): the sum less the threshold, on each one's row."""
    return _run(process, population, weather, summer, rows)


def first_rows(process: Process, population: Floats) -> Indices:
    """Return the first row, from 0, that counts under each parameter set."""
    if not process.start_indices:
        return np.full(len(population), process.quiet_rows)
    return np.asarray(population[:, process.start_indices].min(axis=1).clip(0, DAYS), np.intp)


def _run(
    process: Process, population: Floats, weather: Floats, summer: Floats, stops: Indices
) -> Floats:
    _site_years_run[process.name] += len(population) * len(weather)
    if _site_years_run[process.name] < _FEWEST_TO_COMPILE:
        scan = _scan_with(process.equation)
    else:
        scan = _compile(process)
    with np.errstate(all="ignore"):
        population = np.ascontiguousarray(population)
        return scan(population, first_rows(process, population), weather, summer, stops)


def _scan_with(equation: Equation) -> Scan:
    def scan(
        population: Floats, firsts: Indices, weather: Floats, summers: Floats, stops: Indices
    ) -> Floats:
        results = np.full((len(population), len(weather)), np.nan)
        for i in range(len(weather)):
            days, summer, stop = weather[i], summers[i], stops[i]
            for k in range(len(population)):
                p, total, state, row = population[k], 0.0, (0.0, 0.0), 0
                while row < DAYS:
                    day = row + 1, days[TMEAN, row], days[TMIN, row], days[DAYLENGTH, row]
                    rate, threshold, first_state, second_state = equation(p, day, summer, state)
                    total, state = total + rate, (first_state, second_state)
                    if row >= stop if stop >= 0 else total >= threshold:
                        results[k, i] = total - threshold if stop >= 0 else row
                        break
                    # Row 0 is never skipped: a threshold of 0 or less is met there.
                    row = row + 1 if row else max(firsts[k], 1)
        return results

    return scan


def _compile(process: Process) -> Scan:
    with _compiling:
        if process.name not in _compiled:
            from phenocli.forecasting.compiling import compiled

            scan = _scan_with(process.equation)
            # numba names its cache after the function, and would not notice a changed equation.
            scan.__qualname__ = f"{process.name}_{_register_equations()}"
            _compiled[process.name] = compiled(scan)
        return _compiled[process.name]


@cache
def _register_equations() -> str:
    """Let compiled code call the equations, and return a digest of their source."""
    from numba.extending import register_jitable

    for _, function in inspect.getmembers(equations, inspect.isfunction):
        register_jitable(forceinline=True, error_model="numpy")(function)
    return hashlib.sha256(Path(equations.__file__).read_bytes()).hexdigest()[:8]


def spring_rows(windows: Windows) -> Indices:
    """Return the row from 0 on which 150 degree days above 5 C are reached, from 2 January."""
    warmth = np.maximum(windows.weather[:, TMEAN, 1:] - 5, 0).cumsum(axis=1)
    return np.asarray(1 + (warmth[:, :-1] < 150).sum(axis=1))


def usual_spring_rows(windows: Windows) -> dict[str, float]:
    """Return each site's mean spring row, counting each of its years once."""
    by_site: dict[str, dict[int, int]] = {}
    for site, year, row in zip(windows.sites, windows.years, spring_rows(windows), strict=True):
        by_site.setdefault(str(site), {})[year] = row
    return {site: float(np.mean(list(rows.values()))) for site, rows in by_site.items()}


def summer_summary(windows: Windows, usual_spring: Mapping[str, float]) -> Floats:
    """Return (windows, 4): what four autumn models move their threshold by.

    The columns are the days by which spring was late, the summed growing-season index (Jolly,
    Nemani and Running 2005), the mean minimum [C] and the days with at most 2 mm. The summer runs
    from the modelled spring until days are 11 hours long.
    """
    weather, rows = windows.weather, np.arange(DAYS)
    spring = spring_rows(windows)
    usual = np.array([usual_spring.get(site, np.nan) for site in windows.sites])
    is_over = (rows >= 169) & (weather[:, DAYLENGTH] <= 11)
    end = np.where(is_over.any(axis=1), is_over.argmax(axis=1), DAYS - 1)
    growing = (rows >= np.minimum(spring, end)[:, None]) & (rows <= end[:, None])
    index = (
        ((weather[:, TMIN] + 2) / 7).clip(0, 1)
        * ((4100 - weather[:, VPD]) / 3200).clip(0, 1)
        * (weather[:, DAYLENGTH] - 10).clip(0, 1)
    )
    return np.column_stack(
        [
            np.nan_to_num(spring - usual).round(4),
            index.sum(axis=1, where=growing),
            weather[:, TMIN].mean(axis=1, where=growing),
            (weather[:, PRECIP] <= 2).sum(axis=1, where=growing),
        ]
    )
