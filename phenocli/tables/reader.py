"""The CSV reader, for tables as programs write them and as spreadsheets save them again."""

import csv
import io
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from phenocli.errors import InputError
from phenocli.tables.cells import BOOLEANS, is_number, name_key, unescape

if TYPE_CHECKING:
    from _csv import Reader

STANDARD_INPUT = Path("-")
MAX_TABLE_BYTES = 2**30
_MAX_TITLE_LINES = 100
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


@dataclass
class Table:
    """Cells as text. Columns are looked up whatever their letter case and spacing."""

    name: str
    columns: list[str]
    rows: list[list[str]]
    line_numbers: list[int]
    separator: str

    def index(self, column: str) -> int | None:
        keys = [name_key(header) for header in self.columns]
        return keys.index(column) if column in keys else None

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


def read_table(source: Path, required: Sequence[str]) -> Table:
    """Read the table whose header has the `required` columns, from a file or from `-`."""
    name = "standard input" if source == STANDARD_INPUT else str(source)
    lines = list(io.StringIO(_read_text(source, name), newline=""))
    start, separator = _find_header(lines, required, name)
    records = _records(lines, start, separator, name)
    _, header = next(records)
    table = Table(name, [cell.strip() for cell in header], [], [], separator)
    width = len(header)
    for line_number, cells in records:
        # Tables joined with `cat` repeat their header, and a BOM with it.
        if [cells[0].lstrip("\ufeff"), *cells[1:]] == header:
            continue
        table.line_numbers.append(line_number)
        table.rows.append(cells[:width] + [""] * (width - len(cells)))
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise table.error(
                -1,
                f"{len(cells)} cells under {width} headers. "
                f"Put quotes round text that holds {separator!r}.",
            )
    _tidy_columns(table)
    return table


def _read_text(source: Path, name: str) -> str:
    too_large = InputError(f"{name} is over 1 GiB. Split it, for example by camera or by year.")
    try:
        if source == STANDARD_INPUT:
            data = sys.stdin.buffer.read(MAX_TABLE_BYTES + 1)
        elif source.stat().st_size > MAX_TABLE_BYTES:
            raise too_large
        else:
            data = source.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    if len(data) > MAX_TABLE_BYTES:
        raise too_large
    if not data.strip():
        raise InputError(f"{name} is empty.")
    if b"\0" in data[:4096]:
        raise InputError(
            f"{name} is not a UTF-8 text table (a workbook, or UTF-16?). Save it as CSV UTF-8."
        )
    # Paths may hold any bytes, and must come out as they went in.
    return data.decode("utf-8-sig", "surrogateescape")


def _find_header(lines: list[str], required: Sequence[str], name: str) -> tuple[int, str]:
    """Return the number of lines above the header, and the separator."""
    closest: list[str] = []
    for start in range(min(len(lines), _MAX_TITLE_LINES)):
        for separator in _SEPARATORS:
            try:
                cells = next(_reader(lines[start : start + 10], separator, lines[start]))
            except csv.Error:
                continue
            if not _missing(required, cells):
                return start, separator if len(cells) > 1 else _NO_SEPARATOR
            if (len(_missing(required, cells)), -len(cells)) < (
                len(_missing(required, closest)),
                -len(closest),
            ):
                closest = cells
    missing = ", ".join(repr(column) for column in _missing(required, closest))
    raise InputError(
        f"{name} has no column {missing}. It needs a header row with {','.join(required)}; "
        f"the nearest row reads {','.join(closest)[:80]!r}."
    )


def _missing(required: Sequence[str], cells: Sequence[str]) -> list[str]:
    keys = {name_key(cell) for cell in cells}
    return [column for column in required if column not in keys]


def _reader(lines: Iterable[str], separator: str, header_line: str) -> "Reader":
    padded = f"{separator} " in header_line
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)


def _records(
    lines: list[str], start: int, separator: str, name: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each row that is not empty or a comment."""
    reader = _reader(islice(lines, start, None), separator, lines[start])
    line_number = start + 1
    try:
        for cells in reader:
            joined = "".join(cells).strip()
            is_comment = joined[:2] == "# " and joined == cells[0].strip()
            if joined and not is_comment:
                yield line_number, [unescape(cell) for cell in cells] if "'" in joined else cells
            line_number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line_number}: a quote is misplaced ({error}).") from error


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
