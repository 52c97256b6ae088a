"""Splitting a table's text into full rows, without blank ones, comments and repeated headers."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from phenocli.errors import InputError
from phenocli.tables.cells import name_key
from phenocli.tables.headers import (
    MAX_HEADER_LINES,
    MAX_TITLE_LINES,
    Expected,
    find_layout,
    split_rows,
)
from phenocli.tables.table import Table
from phenocli.tables.text import SPLIT_IT, as_text, name_of, read_content

_BATCH_ROWS = 512  # few enough to stay in the CPU cache
_LINE_END = re.compile(r"\r\n?|\n")


class Limits(NamedTuple):
    lines: int
    cells: int  # lines times columns, since short rows are filled


class RowReader:
    """Cells are still escaped. Where a file holds several tables, `header` changes."""

    def __init__(self, source: Path, expected: Expected, limits: Limits) -> None:
        data, self._line_count = read_content(source, limits.lines)
        self._text, self._expected, self._limits = as_text(data), expected, limits
        top = list(islice(self._text, MAX_TITLE_LINES + MAX_HEADER_LINES))
        start, separator, implied_columns = find_layout(top, expected, name_of(source))
        self._header_line = top[start]
        reader = split_rows(top[start:], separator, self._header_line)
        columns = _as_header(implied_columns or next(reader))
        self.header = Table(name_of(source), columns, [], [], separator, top[:start])
        self.next_line = start + reader.line_num + 1
        self._pending = top[self.next_line - 1 :]
        self._has_rows = False
        self._check_cells()

    @property
    def is_amid_plain_rows(self) -> bool:
        """Tell that the present table's first rows were yielded, and that cells are not padded."""
        return self._has_rows and f"{self.header.separator} " not in self._header_line

    def take_lines(self, characters: int) -> str:
        """Take whole lines that were not split. Count them in `next_line`, or give them back."""
        return self._text.read(characters) + self._text.readline()

    def give_back(self, lines: Iterable[str]) -> None:
        self._pending = list(lines)

    def batches(self, *, to_the_end: bool) -> Iterator[Table]:
        """Yield some hundred rows at a time: all, or at least those on the pending lines."""
        last_pending = self.next_line + len(self._pending) - 1
        lines, self._pending = chain(self._pending, self._text), []
        while (to_the_end or self.next_line <= last_pending) and (batch := self._split(lines)):
            for part in [batch] if _is_regular(batch) else _regular_parts(batch, self._expected):
                if part.columns != self.header.columns:
                    self.header, self._has_rows = replace(self.header, columns=part.columns), False
                    self._check_cells()
                if part.rows:
                    self._has_rows = True
                    yield part

    def _split(self, lines: Iterator[str]) -> Table | None:
        reader = split_rows(lines, self.header.separator, self._header_line)
        first = self.next_line
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, _BATCH_ROWS))
        except csv.Error as error:
            raise InputError(
                f"{self.header.name}, line {first + sum(map(_height, rows))}: "
                f"a quote is misplaced, or a cell is too long ({error})."
            ) from error
        self.next_line += reader.line_num
        numbers: Iterable[int] = range(first, self.next_line)
        if reader.line_num != len(rows):
            numbers = accumulate(map(_height, rows[:-1]), initial=first)
        return replace(self.header, rows=rows, line_numbers=list(numbers)) if rows else None

    def _check_cells(self) -> None:
        if self._line_count * len(self.header.columns) > self._limits.cells:
            raise InputError(
                f"{self.header.name} has over {self._limits.cells:,} cells. {SPLIT_IT}"
            )


def _height(cells: list[str]) -> int:
    return 1 + len(_LINE_END.findall(",".join(cells)))


def _is_regular(batch: Table) -> bool:
    """Tell, without a loop over rows, that all are full and none is blank, comment or header."""
    if set(map(len, batch.rows)) != {len(batch.columns)}:
        return False
    return start_data_rows(map(itemgetter(first_named(batch.columns)), batch.rows), batch.columns)


def start_data_rows(leads: Iterable[str], columns: Sequence[str]) -> bool:
    """Tell that no cell of the first named column starts a blank row, a comment or a header."""
    starts = set(map(str.strip, set(leads)))
    marks = set(map(itemgetter(slice(1)), starts))
    return columns[first_named(columns)] not in starts and marks.isdisjoint(("", "#", "\ufeff"))


def first_named(columns: Sequence[str]) -> int:
    return next(index for index, header in enumerate(columns) if header)


def _regular_parts(batch: Table, expected: Expected) -> Iterator[Table]:
    """Drop blank rows and comments, fill short rows, and start a new part at each header."""
    part = replace(batch, rows=[], line_numbers=[])
    for cells, line_number in zip(batch.rows, batch.line_numbers, strict=True):
        joined = "".join(cells).strip()
        if not joined or (joined[:2] == "# " and joined == cells[0].strip()):
            continue
        # Tables joined with `cat` repeat their header, and a BOM with it.
        lead = first_named(part.columns)
        starts_alike = _as_header(cells[lead : lead + 1]) == [part.columns[lead]]
        if starts_alike and not expected.lacking(_as_header(cells)):
            yield part
            part = replace(batch, columns=_as_header(cells), rows=[], line_numbers=[])
            continue
        width = len(part.columns)
        part.line_numbers.append(line_number)
        part.rows.append(cells[:width] + [""] * (width - len(cells)))
        if "".join(cells[width:]).strip() and name_key(part.columns[-1]) != expected.free_text:
            raise part.error(
                -1,
                f"{len(cells)} cells under {width} headers. "
                f"Put quotes round text that holds {part.separator!r}.",
            )
    yield part


def _as_header(cells: Sequence[str]) -> list[str]:
    return [cell.lstrip("\ufeff").strip() for cell in cells]
