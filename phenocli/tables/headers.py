"""Finding a table's header and separator below titles and preambles."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

from phenocli.errors import InputError
from phenocli.tables.cells import name_key

if TYPE_CHECKING:
    from _csv import Reader

MAX_TITLE_LINES = 100
MAX_HEADER_LINES = 10
MAX_COLUMNS = 20_000  # a spreadsheet has 16,384
_SEPARATORS = ",;\t|"
BLANK = " "
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Expected:
    """What tells a table's header from the lines above it."""

    lacking: Callable[[Sequence[str]], list[str]]  # the columns that a row would need to be it
    example: str
    # For files with no header: a pattern for the first row, joined by commas, and the columns.
    headerless: Mapping[str, Sequence[str]] = field(default_factory=dict)
    free_text: str | None = None  # a last column that may hold the separator without quotes
    # A pattern for a line above the table that tells that blanks separate cells, and `!` remarks.
    blank_separated: str | None = None

    @classmethod
    def any_of(cls, *choices: Sequence[str], free_text: str | None = None) -> Self:
        """Expect all the columns of one of `choices`. `latitude|lat` is a column with an alias."""

        def lacking(cells: Sequence[str]) -> list[str]:
            keys = {name_key(cell) for cell in cells}
            absent = [[c for c in choice if keys.isdisjoint(c.split("|"))] for choice in choices]
            return _usual_names(absent[0]) if all(absent) else []

        return cls(lacking, ",".join(_usual_names(choices[0])), free_text=free_text)


class Layout(NamedTuple):
    start: int  # the number of lines above the table
    separator: str
    implied_columns: Sequence[str] = ()  # where the file has no header


def find_layout(lines: Sequence[str], expected: Expected, name: str) -> Layout:
    tried: dict[tuple[str, ...], tuple[int, int]] = {(): (len(expected.lacking([])), 0)}
    has_blanks = expected.blank_separated and re.search(expected.blank_separated, "".join(lines))
    for start in range(min(len(lines), MAX_TITLE_LINES)):
        is_remark = lines[start].lstrip().startswith("!")
        for separator in _SEPARATORS + (BLANK if has_blanks and not is_remark else ""):
            try:
                cells = next(split_rows(lines[start:][:MAX_HEADER_LINES], separator, lines[start]))
            except csv.Error:
                continue
            if tuple(cells) in tried:  # a line without separators, such as a comment
                continue
            if len(cells) > MAX_COLUMNS:
                raise InputError(f"{name}, line {start + 1}: over {MAX_COLUMNS:,} columns.")
            if _is_unsplit(cells, lines[start:][:MAX_HEADER_LINES], expected):
                raise InputError(
                    f"{name} was saved with each row in one cell, as when a spreadsheet expects "
                    "semicolons. Split that column at commas (Text to Columns), and save again."
                )
            if not (lacking := expected.lacking(cells)):
                return Layout(start, separator if len(cells) > 1 else _NO_SEPARATOR)
            for pattern, columns in expected.headerless.items():
                if start == 0 and len(cells) > 1 and re.fullmatch(pattern, ",".join(cells)):
                    return Layout(start, separator, columns)
            tried[tuple(cells)] = len(lacking), -len(cells)
    raise missing_columns(name, expected, min(tried, key=tried.__getitem__))


class MissingColumnError(InputError):
    """The file is another kind of table than was asked for."""


def missing_columns(name: str, expected: Expected, nearest: Sequence[str]) -> InputError:
    return MissingColumnError(
        f"{name} has no column {', '.join(map(repr, expected.lacking(nearest)))}. It needs a "
        f"header row with {expected.example}; the nearest row reads {','.join(nearest)[:80]!r}."
    )


def _is_unsplit(cells: Sequence[str], lines: Sequence[str], expected: Expected) -> bool:
    """Tell a header that is one quoted cell, or has columns added to it after a semicolon."""
    if len(cells) == 1 and lines[0].startswith('"'):
        return bool(expected.lacking(cells)) and not expected.lacking(cells[0].split(","))
    headers, semicolon, added = lines[0].partition(";")
    return (
        bool(semicolon and "," in headers and "," not in added and '"' not in headers)
        and all(";" in line for line in lines if line.strip())
        and not expected.lacking(headers.split(","))
        and bool(expected.lacking(lines[0].split(";")))
    )


def split_rows(lines: Iterable[str], separator: str, header_line: str) -> "Reader":
    padded = separator == BLANK or f"{separator} " in header_line
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)


def _usual_names(columns: Sequence[str]) -> list[str]:
    return [column.partition("|")[0] for column in columns]
