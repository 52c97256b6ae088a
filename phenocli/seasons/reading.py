"""From tables of greenness or probabilities to a daily series for each camera and region."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import reduce
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from phenocli.errors import InputError, UsageError, logger_of, suggest
from phenocli.frames.finding import is_junk_folder
from phenocli.numeric import Floats
from phenocli.seasons.breaks import warn_of_clocks, with_clocks, with_events
from phenocli.seasons.calendar import YEAR_DAYS, as_dates
from phenocli.seasons.series import Days, Doubt, Flags, Greenness, Probabilities, Reason
from phenocli.seasons.sources import (
    NETWORK_FILE,
    TIME,
    Readings,
    classes_in,
    columns_to_read,
    readings_in,
)
from phenocli.tables.cells import name_key
from phenocli.tables.headers import Expected, MissingColumnError
from phenocli.tables.reader import STANDARD_INPUT, Source, is_path, name_of, read_table
from phenocli.tables.schema import OTHER, OTHERWISE, REGION_VIEW, UNFAMILIAR, column_of
from phenocli.views.events import Events

log = logger_of(__name__)

_MOST_YEARS = 100
_MOST_SHARED_DAYS = 3  # tables of successive cards meet on a day
_UNNAMED = "camera"
_HEADER = Expected.any_of(["date"], ["time_local"], [TIME, "gcc|gcc_90|gcc90"])
_TABLES = (".csv", ".csv.gz", ".xlsx", ".parquet")
_PRODUCTS = ("3day", "1day", "roistats", "ndvi_3day", "ndvi_1day", "ndvi_roistats")  # best first
_RUN_LEDGER = ".written.json"  # in each folder that `run` writes
_UNFAMILIAR_DAYS = 45  # a shorter spell of unfamiliar frames is an ordinary gap


def read_series(
    tables: Iterable[Source],
    *,
    camera: str | None = None,
    column: str | None = None,
    species: str | Mapping[str, str] = "",
    events: Events | None = None,
    clocks: bool = False,
    statistics: bool = False,
    outputs: Collection[Path] = (),
) -> list[Greenness | Probabilities]:
    """Join what tables and folders hold on each camera and region.

    `camera` picks one of several, or names the one. `species` is that of the regions for which the
    table names none, or is given by region. For `statistics`, see `sources.readings_in`.
    With `clocks`, the `clock` events are applied too, where a table shows that they are due.
    `outputs` are about to be written, so none may be a table that is read from a folder.
    """
    schema, events = columns_to_read(column, statistics=statistics), events or Events()

    def read(source: Source) -> list[Readings]:
        table = read_table(source, _HEADER, schema)
        shows_clock = table.find("time_source") and table.find("time_local")
        if clocks and shows_clock:
            table = with_clocks(table, events, camera)
        parts = readings_in(table, column, statistics=statistics)
        for part in parts if clocks and not shows_clock else ():
            name = camera or part.camera or _file_name(part.table)
            warn_of_clocks(part.table, name, part.days, events)
        return parts

    found = []
    for source in tables:
        if is_path(source) and os.path.isdir(source):
            found += _read_folder(Path(source), read, column, outputs)
        elif not isinstance(source, pl.DataFrame) or source.width:  # see `daily_classes`
            found += read(source)
    found = _named(found, camera)
    if all(np.isnan(part.values).all() and not part.doubts for part in found):
        return []
    found = _told_apart(found)
    groups: dict[tuple[str, bool, str, str], list[Readings]] = defaultdict(list)
    regions = defaultdict(set)
    for part in found:
        key = name_key(part.camera), part.is_classes, name_key(part.region), part.kind
        groups[key].append(part)
        regions[key[0]].add(key[2])
    series: list[Greenness | Probabilities] = []
    for key in sorted(groups, key=lambda key: key[:3]):
        parts, region = groups[key], groups[key][0].region
        site = parts[0].camera + (
            f"/{region}" if len(regions[key[0]] - {""}) > 1 and region else ""
        )
        _check_fit_together(site, parts)
        given = species if isinstance(species, str) else species.get(region, species.get("", ""))
        named = _identity(parts) | {"species": parts[0].species or given}
        joined = _probabilities if parts[0].is_classes else _greenness
        series.append(with_events(joined(site, parts, named), events))
    return series


def _told_apart(found: Sequence[Readings]) -> list[Readings]:
    """Make regions of the masks that a camera's frames were predicted in, side by side.

    A mask that takes over from another, as after a move, continues its series.
    """
    drawn = defaultdict(list)
    for part in found:
        if part.drawn_as:
            drawn[name_key(part.camera), part.kind].append(part)
    several = {
        key
        for key, parts in drawn.items()
        for a, b in combinations(parts, 2)
        if a.drawn_as != b.drawn_as and len(np.intersect1d(a.days, b.days)) > _MOST_SHARED_DAYS
    }
    return [
        replace(part, region=part.drawn_as or part.region)
        if (name_key(part.camera), part.kind) in several
        else part
        for part in found
    ]


def daily_classes(frames: pl.DataFrame) -> pl.DataFrame:
    """Reduce one camera's predictions to a row for each day, which gives the same dates.

    The columns are `camera date`, and for each region `image_count unfamiliar otherwise
    p_<class>...` and the last frame's view and species. There are none if no frame counts.
    A day is unfamiliar if all its frames are.
    """
    labels = [name for name in frames.columns if name.startswith(tuple(REGION_VIEW))]
    regions = []
    for part in classes_in(read_table(frames.drop(labels), _HEADER)):
        days, means, counts, is_unfamiliar = _daily_means([part])
        own = {"image_count": counts, UNFAMILIAR: is_unfamiliar, OTHERWISE: part.otherwise}
        own |= {f"{part.kind}_{name}": x for name, x in zip(part.names, means.T, strict=True)}
        if part.kind == "cover":
            own[f"cover_{OTHER}"] = 1 - means.sum(axis=1)
        _, order, starts = _by_day([part])
        last_rows = part.rows[order[np.append(starts[1:], len(order)) - 1]]
        for name in REGION_VIEW:
            if (header := column_of(name, part.region)) in labels:
                own[name] = frames[header][last_rows]
        own = {column_of(name, part.region): cells for name, cells in own.items()}
        regions.append(pl.DataFrame({"camera": part.camera, "date": as_dates(days), **own}))
    if not regions:
        return pl.DataFrame()
    keys = ["camera", "date"]
    return reduce(lambda a, b: a.join(b, keys, "full", coalesce=True), regions).sort(keys)


def _tables_in(folder: Path, column: str | None) -> list[Path]:
    """List the tables under a folder. Of a region's network files, only the best counts.

    In the folders that `run` writes, all other tables are made from the cameras' frames.csv.
    """
    ranks = sorted(
        _PRODUCTS, key=lambda name: ("ndvi" in name) != ("ndvi" in (column or "").lower())
    )
    best: dict[object, tuple[int, Path]] = {}
    for root, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not is_junk_folder(name)]
        if _RUN_LEDGER in names:
            names = [name for name in names if name == "frames.csv"]
        for name in names:
            if not name.lower().endswith(_TABLES) or name.startswith((".", "~$")):
                continue
            path, product = Path(root, name), NETWORK_FILE.match(name)
            is_product = product and name[product.end() :] in _TABLES
            key, rank = (
                (product.group(1, 2), ranks.index(product[3]))
                if product and is_product
                else (path, 0)
            )
            best[key] = min(best.get(key, (rank, path)), (rank, path))
    return sorted(path for _, path in best.values())


def _read_folder(
    folder: Path,
    read: Callable[[Path], list[Readings]],
    column: str | None,
    outputs: Collection[Path],
) -> list[Readings]:
    """Read the tables of greenness or probabilities under a folder, and pass over the others."""
    paths, found, others = _tables_in(folder, column), [], []
    targets = set(map(Path.resolve, outputs))
    for path in paths:
        try:
            found += read(path)
        except MissingColumnError as error:
            others.append(error)
            continue
        if path.resolve() in targets:
            raise UsageError(f"{path} is one of the inputs, and would be lost. Name another file.")
    if len(others) == len(paths):
        first = f" {others[0].message}" if others else ""
        raise InputError(f"{folder} has no table of greenness or probabilities.{first}")
    if others:
        log.info("Passed over %d other table(s) in %s.", len(others), folder)
    return found


def _identity(parts: Sequence[Readings]) -> dict[str, Any]:
    return {
        "region": parts[0].region,
        "breaks": sorted(one for part in parts for one in part.breaks),
        "doubts": [one for part in parts for one in part.doubts],
    }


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


def _greenness(site: str, parts: Sequence[Readings], named: dict[str, Any]) -> Greenness:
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
    return Greenness(site, days, daily, daily_flags, parts[0].names[0], **named)


def _probabilities(site: str, parts: Sequence[Readings], named: dict[str, Any]) -> Probabilities:
    days, means, counts, is_unfamiliar = _daily_means(parts)
    edges = np.flatnonzero(np.diff(is_unfamiliar, prepend=False, append=False)).reshape(-1, 2)
    for first, last in days[edges - (0, 1)].tolist():
        if last - first > _UNFAMILIAR_DAYS or is_unfamiliar.all():
            named["doubts"].append(Doubt(first, last, Reason.UNFAMILIAR, is_unusable=True))
    classes, told = parts[0].names, {name_key(part.otherwise) for part in parts}
    otherwise = next((name for name in classes if name_key(name) in told), "")
    own = ~is_unfamiliar & ~np.isnan(means[:, 0])
    return Probabilities(
        site, days[own], classes, means[own], counts[own], otherwise, parts[0].kind, **named
    )


def _daily_means(parts: Sequence[Readings]) -> tuple[Days, Floats, Days, Flags]:
    """Return the days, their means, their counts of frames, and whether all those are unfamiliar.

    On other days the unfamiliar frames are left out. Sums are in whole millionths, so that the
    order of the frames does not matter.
    """
    days, order, starts = _by_day(parts)
    names = parts[0].names
    values = np.vstack([part.values[:, list(map(part.names.index, names))] for part in parts])
    flagged = np.concatenate([part.flagged for part in parts])[order]
    is_unfamiliar = np.logical_and.reduceat(flagged, starts)
    frames = np.concatenate([part.counts for part in parts])[order]
    frames *= flagged == np.repeat(is_unfamiliar, np.diff(starts, append=len(order)))
    counts = np.add.reduceat(frames, starts)
    totals = np.add.reduceat(np.rint(values[order] * 1e6) * frames[:, None], starts)
    return days, np.rint(totals / counts[:, None]) / 1e6, counts, is_unfamiliar
