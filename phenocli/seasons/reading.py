"""From tables of greenness or probabilities to a daily series for each camera and region."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import combinations
from pathlib import Path

import numpy as np

from phenocli.errors import InputError, UsageError, suggest
from phenocli.seasons.series import YEAR_DAYS, Days, Greenness, Probabilities, mean_of_day
from phenocli.seasons.sources import TIME, Readings, readings_in
from phenocli.tables.cells import name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Table, read_table
from phenocli.tables.text import STANDARD_INPUT, name_of

_MOST_YEARS = 100
_MOST_SHARED_DAYS = 3  # tables of successive cards meet on a day
_UNNAMED = "camera"


def read_series(
    paths: Sequence[Path], *, camera: str | None = None, column: str | None = None
) -> list[Greenness | Probabilities]:
    """Read tables from files or `-`. See `series_in`."""
    header = Expected.any_of(["date"], ["time_local"], [TIME, "gcc|gcc_90|gcc90"])
    tables = [read_table(path, header) for path in dict.fromkeys(paths)]
    return series_in(tables, camera=camera, column=column)


def series_in(
    tables: Sequence[Table], *, camera: str | None = None, column: str | None = None
) -> list[Greenness | Probabilities]:
    """Join what the tables hold on each camera. `camera` picks one of several, or names the one."""
    found = _named([part for table in tables for part in readings_in(table, column)], camera)
    if all(np.isnan(part.values).all() for part in found):
        names = ", ".join(table.name for table in tables)
        raise InputError(f"No row of {names} is kept, dated and measured, so there are no dates.")
    groups: dict[tuple[str, bool, str], list[Readings]] = defaultdict(list)
    for part in found:
        groups[name_key(part.camera), part.is_probability, name_key(part.region)].append(part)
    regions = Counter(key[:2] for key in groups)
    series: list[Greenness | Probabilities] = []
    for key, parts in sorted(groups.items()):
        site = parts[0].camera
        if regions[key[:2]] > 1 and parts[0].region:
            site = f"{site}/{parts[0].region}"
        _check_fit_together(site, parts)
        series.append((_probabilities if parts[0].is_probability else _greenness)(site, parts))
    return series


def _named(found: list[Readings], camera: str | None) -> list[Readings]:
    cameras = {name_key(part.camera): part.camera for part in found if part.camera}
    if not camera:
        return [replace(part, camera=part.camera or _file_name(part.table)) for part in found]
    if len(cameras) > 1:
        if name_key(camera) not in cameras:
            raise UsageError(
                f"The tables have no camera {camera!r}.{suggest(camera, cameras.values())} "
                f"They have {', '.join([*cameras.values()][:8])}."
            )
        found = [part for part in found if name_key(part.camera) in ("", name_key(camera))]
    return [replace(part, camera=camera) for part in found]


def _file_name(table: str) -> str:
    return _UNNAMED if table == name_of(STANDARD_INPUT) else Path(table.removesuffix(".gz")).stem


def _check_fit_together(site: str, parts: Sequence[Readings]) -> None:
    for one, other in combinations(parts, 2):
        if sorted(one.names) != sorted(other.names):
            raise InputError(
                f"For {site}, {one.table} has {', '.join(one.names)} and {other.table} has "
                f"{', '.join(other.names)}. Give them one at a time."
            )
        ours, theirs = (part.days[~np.isnan(part.values[:, 0])] for part in (one, other))
        shared = np.intersect1d(ours, theirs)
        if len(shared) > _MOST_SHARED_DAYS:
            raise InputError(
                f"{one.table} and {other.table} both have {site} on {len(shared)} days, from "
                f"{date.fromordinal(shared[0])}. Give one, or name the cameras apart."
            )
    first, last = min(p.days.min() for p in parts), max(p.days.max() for p in parts)
    if last - first > _MOST_YEARS * YEAR_DAYS:
        raise InputError(
            f"{parts[0].table} has {site} from {date.fromordinal(first)} to "
            f"{date.fromordinal(last)}, over {_MOST_YEARS} years. Correct the wrong date."
        )


def _rows_by_day(parts: Sequence[Readings]) -> tuple[Days, list[Days]]:
    every = np.concatenate([part.days for part in parts])
    order = np.argsort(every, kind="stable")
    days, starts = np.unique(every[order], return_index=True)
    return days, np.split(order, starts[1:])


def _greenness(site: str, parts: Sequence[Readings]) -> Greenness:
    """Several values on one day give their 90th percentile, as the network's frames do."""
    days, groups = _rows_by_day(parts)
    values = np.concatenate([part.values[:, 0] for part in parts])
    flagged = np.concatenate([part.flagged for part in parts])
    firsts = [rows[0] for rows in groups]
    daily, daily_flags = values[firsts], flagged[firsts]
    for index, rows in enumerate(groups):
        if len(rows) > 1 and len(rows := rows[~np.isnan(values[rows])]):
            daily_flags[index] = flagged[rows].all()
            daily[index] = np.quantile(values[rows[flagged[rows] == daily_flags[index]]], 0.9)
    return Greenness(site, days, daily, daily_flags, parts[0].names[0])


def _probabilities(site: str, parts: Sequence[Readings]) -> Probabilities:
    days, groups = _rows_by_day(parts)
    names = parts[0].names
    values = np.vstack([part.values[:, list(map(part.names.index, names))] for part in parts])
    means = np.array([mean_of_day(values[rows]) for rows in groups])
    classes = tuple(name[2:] for name in names)
    told = {name_key(part.otherwise) for part in parts}
    otherwise = next((name for name in classes if name_key(name) in told), "")
    return Probabilities(site, days, classes, means, np.array(list(map(len, groups))), otherwise)
