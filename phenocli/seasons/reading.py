"""From tables of greenness or probabilities to a daily series for each camera and region."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.errors import InputError, UsageError, suggest
from phenocli.seasons.calendar import YEAR_DAYS, as_dates
from phenocli.seasons.series import Days, Greenness, Probabilities
from phenocli.seasons.sources import TIME, Readings, probabilities_in, readings_in
from phenocli.tables.cells import name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import STANDARD_INPUT, Source, name_of, read_table
from phenocli.tables.schema import OTHERWISE

_MOST_YEARS = 100
_MOST_SHARED_DAYS = 3  # tables of successive cards meet on a day
_UNNAMED = "camera"
_HEADER = Expected.any_of(["date"], ["time_local"], [TIME, "gcc|gcc_90|gcc90"])


def read_series(
    tables: Iterable[Source], *, camera: str | None = None, column: str | None = None
) -> list[Greenness | Probabilities]:
    """Join what the tables hold on each camera. `camera` picks one of several, or names the one."""
    found = [part for table in tables for part in readings_in(read_table(table, _HEADER), column)]
    found = _named(found, camera)
    if all(np.isnan(part.values).all() for part in found):
        return []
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


def daily_classes(frames: pl.DataFrame) -> pl.DataFrame:
    """Reduce one camera's predictions to a row for each day, which gives the same dates.

    The columns are `camera date image_count otherwise p_<class>...`, or none if no frame counts.
    """
    for part in probabilities_in(read_table(frames, _HEADER)):
        daily = _probabilities(part.camera, [part])
        named = {"camera": part.camera, "date": as_dates(daily.days), "image_count": daily.counts}
        means = dict(zip(part.names, daily.means.T, strict=True))
        return pl.DataFrame({**named, OTHERWISE: daily.otherwise, **means})
    return pl.DataFrame()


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
    if table in (name_of(STANDARD_INPUT), name_of(pl.DataFrame())):
        return _UNNAMED
    return Path(table.removesuffix(".gz")).stem


def _check_fit_together(site: str, parts: Sequence[Readings]) -> None:
    one = parts[0]
    for other in parts:
        if sorted(one.names) != sorted(other.names):
            raise InputError(
                f"For {site}, {one.table} has {', '.join(one.names)} and {other.table} has "
                f"{', '.join(other.names)}. Give them one at a time."
            )
    if len(parts) > 1:
        _check_overlap(site, parts)
    first, last = min(p.days.min() for p in parts), max(p.days.max() for p in parts)
    if last - first > _MOST_YEARS * YEAR_DAYS:
        raise InputError(
            f"{parts[0].table} has {site} from {date.fromordinal(first)} to "
            f"{date.fromordinal(last)}, over {_MOST_YEARS} years. Correct the wrong date."
        )


def _check_overlap(site: str, parts: Sequence[Readings]) -> None:
    measured = [np.unique(part.days[~np.isnan(part.values[:, 0])]) for part in parts]
    days = np.concatenate(measured)
    order = np.argsort(days, kind="stable")
    days, owners = days[order], np.repeat(range(len(parts)), list(map(len, measured)))[order]
    twice = np.flatnonzero(np.diff(days) == 0)
    pairs = Counter(zip(owners[twice], owners[twice + 1], strict=True))
    for (one, other), count in pairs.most_common(1):
        if count > _MOST_SHARED_DAYS:
            shared = np.intersect1d(measured[one], measured[other])
            raise InputError(
                f"{parts[one].table} and {parts[other].table} both have {site} on {len(shared)} "
                f"days, from {date.fromordinal(shared[0])}. Give one, or name the cameras apart."
            )


def _by_day(parts: Sequence[Readings]) -> tuple[Days, Days, Days]:
    """Return the days, the order that sorts the rows by day, and each day's start in it."""
    every = np.concatenate([part.days for part in parts])
    order = np.argsort(every, kind="stable")
    days, starts = np.unique(every[order], return_index=True)
    return days, order, starts


def _greenness(site: str, parts: Sequence[Readings]) -> Greenness:
    """Several values on one day give their 90th percentile, as the network's frames do."""
    days, order, starts = _by_day(parts)
    values = np.concatenate([part.values[:, 0] for part in parts])
    flagged = np.concatenate([part.flagged for part in parts])
    daily, daily_flags = values[order[starts]], flagged[order[starts]]
    stops = np.append(starts[1:], len(order))
    for index in np.flatnonzero(stops - starts > 1):
        rows = order[starts[index] : stops[index]]
        if len(rows := rows[~np.isnan(values[rows])]):
            daily_flags[index] = flagged[rows].all()
            daily[index] = np.quantile(values[rows[flagged[rows] == daily_flags[index]]], 0.9)
    return Greenness(site, days, daily, daily_flags, parts[0].names[0])


def _probabilities(site: str, parts: Sequence[Readings]) -> Probabilities:
    """Average each day in whole millionths, so that the order of its frames does not matter."""
    days, order, starts = _by_day(parts)
    names = parts[0].names
    values = np.vstack([part.values[:, list(map(part.names.index, names))] for part in parts])
    frames = np.concatenate([part.counts for part in parts])[order]
    counts = np.add.reduceat(frames, starts)
    totals = np.add.reduceat(np.rint(values[order] * 1e6) * frames[:, None], starts)
    classes = tuple(name[2:] for name in names)
    told = {name_key(part.otherwise) for part in parts}
    otherwise = next((name for name in classes if name_key(name) in told), "")
    means = np.rint(totals / counts[:, None]) / 1e6
    return Probabilities(site, days, classes, means, counts, otherwise)
