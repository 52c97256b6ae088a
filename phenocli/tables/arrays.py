"""Columns as NumPy arrays, with the work done once for each distinct cell."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phenocli.errors import InputError
from phenocli.tables.blocks import Block
from phenocli.tables.cells import MINUS_SIGN, is_number, unescape
from phenocli.tables.reader import Table

NO_VALUE = frozenset(("", "na", "n/a", "nan", "null", "none", "-", "--", "inf", "-inf"))
NO_VALUE |= {"#n/a", "#nv", "#n/d"}  # one spreadsheet value, in English, German and Polish
_MAX_REMEMBERED = 100_000
_PLAIN = re.compile(r"[-0-9.e]*")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\xa0\u202f](?=\d{3}(?!\d))")  # as in Polish settings
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class NumberReader(dict[str, float]):
    """Reads the numbers of one table, in which all must have the same decimal mark.

    It maps cells to their values, since measurements repeat and a look-up is faster than parsing.
    """

    def __init__(self) -> None:
        super().__init__()
        self._mark = ""
        self._example = ""  # a number that has the mark

    def read(self, block: Block, index: int) -> NDArray[np.float64]:
        """Return a column, with NaN for empty cells and `NA`."""
        cells, first_rows, cell_of_row = block.column(index)

        def error(position: int, problem: str) -> InputError:
            line, header = block.line_numbers[first_rows[position]], block.table.columns[index]
            cell = cells[position].strip()[:80]
            return InputError(f"{block.table.name}, line {line}: {header} {cell!r} {problem}")

        try:
            numbers = self._read_cells(cells)
        except ValueError as problem:
            unread = next(position for position, cell in enumerate(cells) if cell not in self)
            raise error(unread, str(problem)) from None
        if block.table.separator != ";" and not self._settle_comma():
            raise error(
                next(position for position, cell in enumerate(cells) if "," in cell),
                "is ambiguous. Use decimal points, and no mark for thousands.",
            )
        return numbers[cell_of_row]

    def _read_cells(self, cells: list[str]) -> NDArray[np.float64]:
        if len(self) > _MAX_REMEMBERED:
            if self._mark == "." and (unrepeated := _plain_numbers(cells)) is not None:
                return unrepeated
            if len(self) > 2 * _MAX_REMEMBERED:
                self.clear()
        return np.fromiter(map(self.__getitem__, cells), np.float64, len(cells))

    def _settle_comma(self) -> bool:
        """Doubt `1,234`, unless another number shows that commas are decimal marks."""
        if self._mark == "," and _MAYBE_THOUSANDS.fullmatch(self._example):
            with_comma = [cell.strip() for cell in self if "," in cell]
            self._example = next((c for c in with_comma if not _MAYBE_THOUSANDS.fullmatch(c)), "")
            return bool(self._example)
        return True

    def __missing__(self, cell: str) -> float:
        value = self[cell] = self._parse(cell)
        return value

    def _parse(self, cell: str) -> float:
        text = _THOUSANDS_SPACE.sub("", cell.strip().lstrip("'")).replace(MINUS_SIGN, "-")
        if text.lower() in NO_VALUE:
            return math.nan
        if not is_number(pointed := text.replace(",", ".")) or math.isinf(float(pointed)):
            raise ValueError("is not a number. Correct it, or leave the cell empty.")
        mark = "," if "," in text else "." if "." in text else self._mark
        if not self._mark:
            self._mark, self._example = mark, text
        elif mark != self._mark:
            raise ValueError(
                f"has another decimal mark than {self._example!r}. "
                "Use one mark, and none for thousands."
            )
        return float(pointed)


def _plain_numbers(cells: list[str]) -> NDArray[np.float64] | None:
    """Parse a column whose many decimals never repeat, if it holds only numbers and gaps."""
    if _PLAIN.fullmatch("".join(cells)):
        with suppress(ValueError):
            numbers = np.array([float(cell) if cell else math.nan for cell in cells])
            return None if np.isinf(numbers).any() else numbers
    return None


class CodedColumn:
    """A column with many repeats, gathered from blocks as a code for each row."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._code_of: dict[str, int] = defaultdict(count().__next__)
        self._codes: list[NDArray[np.int32]] = []
        self._first_lines: list[int] = []

    def add(self, block: Block) -> None:
        cells, first_rows, cell_of_row = block.column(self._index)
        codes = np.fromiter(map(self._code_of.__getitem__, cells), np.int32, len(cells))
        self._codes.append(codes[cell_of_row])
        if len(self._code_of) > len(self._first_lines):
            distinct, firsts = np.unique(codes, return_index=True)
            new_rows = first_rows[firsts[distinct >= len(self._first_lines)]]
            self._first_lines += block.line_numbers[new_rows].tolist()

    def distinct(self, like: Table, column: str) -> Table:
        """Return a one-column table of the distinct cells, each on the line of its first use."""
        rows = [[unescape(cell)] for cell in self._code_of]
        return Table(like.name, [column], rows, self._first_lines, like.separator)

    def spread(self, values: ArrayLike) -> NDArray[np.float64]:
        """Turn a value for each distinct cell into a value for each row."""
        return np.array(values, np.float64)[np.concatenate(self._codes)]


def read_numbers(table: Table, columns: Sequence[str]) -> list[NDArray[np.float64]]:
    """Parse each of `columns`. An absent column is all NaN."""
    reader, block = NumberReader(), Block(table)
    return [
        np.full(len(table.rows), np.nan) if index is None else reader.read(block, index)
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
