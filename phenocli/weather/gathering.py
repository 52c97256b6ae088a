"""The columns of one weather table as arrays, still in the file's own units."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.numeric import Floats
from phenocli.tables.arrays import CodedColumn, NumberReader
from phenocli.tables.blocks import Block
from phenocli.tables.reader import Table
from phenocli.weather.columns import Column, Columns, identify_columns
from phenocli.weather.sources import Source
from phenocli.weather.stamps import TIME_ROLES, read_stamps
from phenocli.weather.units import QUANTITIES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RawTable:
    file: str
    source: Source
    columns: dict[str, Column]  # by variable, as are the numbers
    numbers: dict[str, Floats]
    line_numbers: NDArray[np.int32]
    stamps: Floats
    station_names: list[str]
    station_of: NDArray[np.int32]

    def place(self, row: int) -> str:
        return f"{self.file}, line {self.line_numbers[row]}"


def gather(blocks: Iterator[Block]) -> RawTable:
    """Read the blocks of one table."""
    first = next(blocks).table
    columns = identify_columns(first)
    source, by_role = columns.source, columns.by_role
    skip = columns.label_rows
    first = replace(first, rows=first.rows[skip:], line_numbers=first.line_numbers[skip:])
    coded, numbers, line_numbers = _collect(chain([Block(first)], blocks), columns)

    def error(row: int, problem: str) -> InputError:
        return InputError(f"{first.name}, line {line_numbers[row]}: {problem}")

    if source.elements:
        numbers = _by_element(numbers["value"], coded["element"], first, source)
        by_role = dict.fromkeys(numbers, by_role["value"])
    names, station_of = [""], np.zeros(len(line_numbers), np.int32)
    if "station" in coded:
        names = coded["station"].distinct(first, "station").names("station")
        station_of = coded["station"].spread(range(len(names))).astype(np.int32)
    stamps = read_stamps(first, coded, error)
    return RawTable(first.name, source, by_role, numbers, line_numbers, stamps, names, station_of)


def _collect(
    blocks: Iterator[Block], columns: Columns
) -> tuple[dict[str, CodedColumn], dict[str, Floats], NDArray[np.int32]]:
    at = {role: column.position for role, column in columns.by_role.items()}
    coded = {r: CodedColumn(at[r]) for r in (*TIME_ROLES, "station", "element") if r in at}
    flags = {role: CodedColumn(position) for role, position in columns.flag_of.items()}
    parts: dict[str, list[Floats]] = {role: [] for role in (*QUANTITIES, "value") if role in at}
    reader = NumberReader()
    line_numbers = []
    for block in blocks:
        line_numbers.append(block.line_numbers)
        for column in (*coded.values(), *flags.values()):
            column.add(block)
        for role, arrays in parts.items():
            arrays.append(reader.read(block, at[role]))
    numbers = {role: np.concatenate(parts.pop(role)) for role in list(parts)}
    dropped = 0
    for role, column in flags.items():
        cells = column.distinct(block.table, "flag").cells("flag")
        failed = column.spread([bool(re.fullmatch(columns.source.failed_flag, c)) for c in cells])
        dropped += int(np.isfinite(numbers[role][failed > 0]).sum())
        numbers[role][failed > 0] = np.nan
    if dropped:
        log.info(
            "%s: %d values flagged as faulty or modelled count as missing",
            block.table.name,
            dropped,
        )
    return coded, numbers, np.concatenate(line_numbers)


def _by_element(
    values: Floats, elements: CodedColumn, like: Table, source: Source
) -> dict[str, Floats]:
    names = elements.distinct(like, "element").cells("element")
    return {
        variable: np.where(elements.spread([n.upper() == element for n in names]), values, np.nan)
        for element, variable in source.elements.items()
    }
