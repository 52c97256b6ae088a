"""Columns as NumPy arrays, with the work done once for each distinct cell."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from phenocli.tables.cells import is_number, unescape
from phenocli.tables.reader import Table

NO_VALUE = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "inf", "-inf"))
_AS_NAN = {"": "nan", "NA": "nan"}  # the usual gaps, kept off the slow path
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class NumberReader:
    """Reads the numbers of one table, in which all must have the same decimal mark."""

    def __init__(self) -> None:
        self._examples: dict[str, str] = {}  # the first number seen with each mark

    def read(self, table: Table, index: int) -> NDArray[np.float64]:
        """Return a column of a table or of a batch, with NaN for empty cells and `NA`."""
        cells = list(map(itemgetter(index), table.rows))
        joined = "".join(cells)
        if "_" not in joined and ("." not in joined or list(self._examples) == ["."]):
            has_gaps = "A" in joined or not all(cells)
            filled = [_AS_NAN.get(cell, cell) for cell in cells] if has_gaps else cells
            with suppress(ValueError):
                numbers = np.fromiter(map(float, filled), np.float64, len(cells))
                return np.where(np.isinf(numbers), np.nan, numbers)
        values = dict.fromkeys(cells, math.nan)
        # Other cells may show what the mark in `1,234` is.
        for cell in sorted(values, key=lambda cell: bool(_MAYBE_THOUSANDS.fullmatch(cell))):
            try:
                values[cell] = self._number(cell, table.separator)
            except ValueError as error:
                problem = f"{table.columns[index]} {cell.strip()!r} {error}"
                raise table.error(cells.index(cell), problem) from None
        return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))

    def _number(self, cell: str, separator: str) -> float:
        text = cell.strip().lstrip("'").replace("\N{MINUS SIGN}", "-")
        if text.lower() in NO_VALUE:
            return math.nan
        if not is_number(text.replace(",", ".")):
            raise ValueError("is not a number. Correct it, or leave the cell empty.")
        for mark, other in (".,", ",."):
            if mark not in text or mark in self._examples:
                continue
            if other in self._examples:
                raise ValueError(
                    f"has another decimal mark than {self._examples[other]!r}. "
                    "Use one mark, and none for thousands."
                )
            if mark == "," and separator != ";" and _MAYBE_THOUSANDS.fullmatch(text):
                raise ValueError("is ambiguous. Use decimal points, and no mark for thousands.")
            self._examples[mark] = text
        return float(text.replace(",", "."))


class CodedColumn:
    """A column with many repeats, gathered from batches as a code for each row."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._code_of: dict[str, int] = defaultdict(count().__next__)
        self._codes: list[NDArray[np.int32]] = []
        self._first_lines: list[int] = []

    def add(self, batch: Table) -> None:
        cells = map(itemgetter(self._index), batch.rows)
        codes = np.fromiter(map(self._code_of.__getitem__, cells), np.int32, len(batch.rows))
        self._codes.append(codes)
        if len(self._code_of) > len(self._first_lines):
            distinct, first_rows = np.unique(codes, return_index=True)
            new_rows = first_rows[distinct >= len(self._first_lines)]
            self._first_lines += [batch.line_numbers[row] for row in new_rows]

    def distinct(self, like: Table, column: str) -> Table:
        """Return a one-column table of the distinct cells, each on the line of its first use."""
        rows = [[unescape(cell)] for cell in self._code_of]
        return Table(like.name, [column], rows, self._first_lines, like.separator)

    def spread(self, values: Sequence[float]) -> NDArray[np.float64]:
        """Turn a value for each distinct cell into a value for each row."""
        return np.array(values, np.float64)[np.concatenate(self._codes)]


def read_numbers(table: Table, columns: Sequence[str]) -> list[NDArray[np.float64]]:
    """Parse each of `columns`. An absent column is all NaN."""
    reader = NumberReader()
    return [
        np.full(len(table.rows), np.nan) if index is None else reader.read(table, index)
        for index in map(table.index, columns)
    ]


def check_whole(
    table: Table, column: str, numbers: NDArray[np.float64], lowest: int, highest: int
) -> None:
    """Refuse numbers with a fraction or out of range. NaN passes."""
    wrong = (numbers < lowest) | (numbers > highest) | (numbers % 1 > 0)
    if wrong.any():
        row = int(wrong.argmax())
        raise table.error(
            row, f"{column} is {numbers[row]:g}. Write a whole number from {lowest} to {highest}."
        )
