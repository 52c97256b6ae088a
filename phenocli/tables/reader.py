"""The CSV reader, for tables as programs write them and as spreadsheets save them again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from phenocli.errors import InputError
from phenocli.tables.cells import name_key, unescape
from phenocli.tables.headers import Expected
from phenocli.tables.rows import Limits, RowReader
from phenocli.tables.table import Table as Table
from phenocli.tables.text import MAX_LINES
from phenocli.tables.text import STANDARD_INPUT as STANDARD_INPUT

_LIMITS = Limits(MAX_LINES, cells=100_000_000)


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
    reader = RowReader(source, expected, _LIMITS)
    yield replace(reader.header, rows=[], line_numbers=[])
    yield from reader.batches(to_the_end=True)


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
