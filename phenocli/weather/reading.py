"""Reading weather files into stations."""

import logging
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from phenocli.errors import InputError
from phenocli.tables.blocks import read_blocks
from phenocli.tables.cells import name_key
from phenocli.tables.text import name_of
from phenocli.weather.columns import WEATHER_HEADER
from phenocli.weather.gathering import gather
from phenocli.weather.joining import day_span, join_records
from phenocli.weather.records import Records, split_records
from phenocli.weather.station import TEMPERATURES, TMEAN, Station
from phenocli.weather.units import UnitSystem

log = logging.getLogger(__name__)

_MAX_STATION_DAYS = 100_000_000


def read_weather(paths: Sequence[Path], units: UnitSystem | None = None) -> dict[str, Station]:
    """Return daily weather by station name, which is empty if the files name none.

    `units` applies to columns whose unit neither the file nor its format fixes. Gaps stay NaN.
    """
    by_file = {name_of(path): _read_file(path, units) for path in paths}
    by_station = _group_by_station([part for parts in by_file.values() for part in parts])
    _check_span(by_station)
    stations = {name: join_records(name, parts) for name, parts in by_station.items()}
    if all(np.isnan(station.values[:, TMEAN]).all() for station in stations.values()):
        raise InputError(
            f"No day has a temperature in {', '.join(by_file)}. It needs a column tmean, or both "
            "tmin and tmax, with a row a day or with readings at most 6 hours apart."
        )
    for file, parts in by_file.items():
        if all(np.isnan(part.values[:, TEMPERATURES]).all() for part in parts):
            log.warning("%s has no temperatures in a column named like tmean, tmin or tmax", file)
    return stations


def _check_span(by_station: dict[str, list[Records]]) -> None:
    """Every day from a station's first to its last takes memory, whether it has a row or not."""
    spans = {name: len(day_span(parts)) for name, parts in by_station.items()}
    if sum(spans.values()) > _MAX_STATION_DAYS:
        longest = max(spans, key=spans.__getitem__)
        raise InputError(
            f"The weather spans over {_MAX_STATION_DAYS:,} station-days; {longest!r} in "
            f"{by_station[longest][0].file} has {spans[longest]:,}. Give fewer stations or years."
        )


def _read_file(path: Path, units: UnitSystem | None) -> list[Records]:
    blocks = read_blocks(path, WEATHER_HEADER)
    return [
        records
        for _, of_one_table in groupby(blocks, key=lambda block: block.table.columns)
        for records in split_records(gather(of_one_table), units)
    ]


def _group_by_station(parts: Sequence[Records]) -> dict[str, list[Records]]:
    spellings: dict[str, str] = {}
    groups: dict[str, list[Records]] = {}
    for part in parts:
        name = spellings.setdefault(name_key(part.station), part.station)
        groups.setdefault(name, []).append(part)
    if "" not in groups or len(groups) == 1:
        return groups
    nameless = groups.pop("")[0]
    if len(groups) > 1:
        raise InputError(
            f"{nameless.file}, line {nameless.line_numbers[0]}: no station is named, while other "
            f"rows name {len(groups)}. Give every row its station in a site column."
        )
    return {name: list(parts) for name in groups}
