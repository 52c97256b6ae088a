"""The CSV reader, for tables as programs write them and as spreadsheets save them again."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from phenocli.errors import InputError
from phenocli.tables.cells import BOOLEANS, is_number, name_key, tidy_name, unescape
from phenocli.tables.headers import (
    MAX_HEADER_LINES,
    MAX_TITLE_LINES,
    Expected,
    find_layout,
    split_rows,
)
from phenocli.tables.text import STANDARD_INPUT as STANDARD_INPUT
from phenocli.tables.text import name_of, open_text

if TYPE_CHECKING:
    from _csv import Reader

_BATCH_ROWS = 512  # few enough to stay in the CPU cache
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass
class Table:
    """Cells as text. Columns are looked up whatever their letter case and spacing."""

    name: str
    columns: list[str]
    rows: list[list[str]]
    line_numbers: list[int]
    separator: str
    preamble: Sequence[str] = ()  # the lines above the header

    def index(self, column: str) -> int | None:
        keys = [name_key(header) for header in self.columns]
        return keys.index(column) if column in keys else None

    def first_of(self, aliases: str) -> str:
        """Return the first of `latitude|lat` that is a column, or else the first of all."""
        names = aliases.split("|")
        return next((name for name in names if self.index(name) is not None), names[0])

    def cells(self, column: str) -> list[str]:
        """Return a column without padding. An absent column is all empty."""
        index = self.index(column)
        return [""] * len(self.rows) if index is None else [row[index].strip() for row in self.rows]

    def words(self, column: str) -> list[str]:
        """Return a column of names, which must be readable text."""
        cells = self.cells(column)
        for row, cell in enumerate(cells):
            self.check_decoded(row, column, cell)
        return cells

    def names(self, aliases: str) -> list[str]:
        """Return the tidied names in the first of `aliases` that is a column."""
        words = self.words(self.first_of(aliases))
        tidy = {word: tidy_name(word) for word in set(words)}
        return [tidy[word] for word in words]

    def booleans(self, column: str) -> list[bool | None]:
        cells = self.cells(column)
        for row, cell in enumerate(cells):
            if cell and cell.lower() not in BOOLEANS:
                self.check_decoded(row, column, cell)
                raise self.error(row, f"{column} is {cell!r}. Write true or false.")
        return [BOOLEANS.get(cell.lower()) for cell in cells]

    def restore_decimal_points(self, numeric: Collection[str], text: Collection[str]) -> None:
        """Turn decimal commas into points, in every column of numbers that is not named `text`.

        `1,234` may as well be a list or thousands. The columns known to be `numeric` tell which
        mark the table has, and failing that, semicolons between cells imply decimal commas.
        """
        numbers = "".join(cell for column in numeric for cell in self.cells(column))
        if "," not in numbers and ("." in numbers or self.separator != ";"):
            return
        for index, header in enumerate(self.columns):
            pointed = [row[index].replace(",", ".") for row in self.rows]
            if name_key(header) not in text and all(is_number(c) for c in pointed if c):
                for row, cell in zip(self.rows, pointed, strict=True):
                    row[index] = cell

    def check_decoded(self, row: int, column: str, cell: str) -> None:
        if _UNDECODED_BYTE.search(cell):
            raise self.error(row, f"{column} is not UTF-8 text. Save the table as CSV UTF-8.")

    def place(self, row: int) -> str:
        return f"{self.name}, line {self.line_numbers[row]}"

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {problem}")


def read_table(source: Path, required: Sequence[str] | Expected) -> Table:
    """Read the table whose header has the `required` columns, from a file or from `-`."""
    expected = required if isinstance(required, Expected) else Expected.any_of(required)
    batches = read_batches(source, expected)
    table = next(batches)
    for batch in batches:
        if batch.columns != table.columns:
            raise batch.error(0, "a table with other columns starts here. Give it its own file.")
        table.rows += batch.rows
        table.line_numbers += batch.line_numbers
    table.columns = [unescape(header) for header in table.columns]
    table.rows = [list(map(unescape, row)) if "'" in "".join(row) else row for row in table.rows]
    _tidy_columns(table)
    return table


def read_batches(source: Path, expected: Expected) -> Iterator[Table]:
    """Yield a long table some hundred rows at a time, after a first batch with no rows.

    Cells are still escaped. Where a file holds several tables, the batches' columns change.
    """
    name, text = name_of(source), open_text(source)
    top = list(islice(text, MAX_TITLE_LINES + MAX_HEADER_LINES))
    start, separator, implied_columns = find_layout(top, expected, name)
    reader = split_rows(chain(top[start:], text), separator, top[start])
    columns = _as_header(implied_columns or next(reader))
    yield Table(name, columns, [], [], separator, top[:start])
    for rows, line_numbers in _numbered_rows(reader, start, name):
        batch = Table(name, columns, rows, line_numbers, separator, top[:start])
        for part in [batch] if _is_regular(batch) else _regular_parts(batch, expected):
            columns = part.columns
            if part.rows:
                yield part


def _numbered_rows(
    reader: "Reader", start: int, name: str
) -> Iterator[tuple[list[list[str]], list[int]]]:
    """Yield batches of rows, and the number of the line on which each row starts."""
    while True:
        first = start + reader.line_num + 1
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, _BATCH_ROWS))
        except csv.Error as error:
            line = first + sum(map(_height, rows))
            raise InputError(f"{name}, line {line}: a quote is misplaced ({error}).") from error
        if not rows:
            return
        if start + reader.line_num + 1 - first == len(rows):
            yield rows, list(range(first, first + len(rows)))
        else:
            yield rows, list(accumulate(map(_height, rows[:-1]), initial=first))


def _height(cells: list[str]) -> int:
    return 1 + len(_LINE_END.findall(",".join(cells)))


def _is_regular(batch: Table) -> bool:
    """Tell, without a loop over rows, that all are full and none is blank, comment or header."""
    if set(map(len, batch.rows)) != {len(batch.columns)}:
        return False
    lead = _first_named(batch.columns)
    starts = {cell.strip() for cell in set(map(itemgetter(lead), batch.rows))}
    first_characters = {cell[:1] for cell in starts}
    return batch.columns[lead] not in starts and first_characters.isdisjoint(("", "#", "\ufeff"))


def _first_named(columns: Sequence[str]) -> int:
    return next(index for index, header in enumerate(columns) if header)


def _regular_parts(batch: Table, expected: Expected) -> Iterator[Table]:
    """Drop blank rows and comments, fill short rows, and start a new part at each header."""
    part = replace(batch, rows=[], line_numbers=[])
    for cells, line_number in zip(batch.rows, batch.line_numbers, strict=True):
        joined = "".join(cells).strip()
        if not joined or (joined[:2] == "# " and joined == cells[0].strip()):
            continue
        # Tables joined with `cat` repeat their header, and a BOM with it.
        lead = _first_named(part.columns)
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


def _tidy_columns(table: Table) -> None:
    """Drop the empty columns that spreadsheets pad with, name the unnamed, and refuse twins."""
    for index in reversed(range(len(table.columns))):
        if table.columns[index]:
            continue
        if any(row[index].strip() for row in table.rows):
            table.columns[index] = f"column_{index + 1}"
        else:
            for cells in (table.columns, *table.rows):
                del cells[index]
    seen: set[str] = set()
    for header in table.columns:
        if name_key(header) in seen:
            raise InputError(f"{table.name} has two columns named {header!r}. Rename one.")
        seen.add(name_key(header))
