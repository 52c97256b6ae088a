"""A table in memory."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from operator import itemgetter

from phenocli.errors import InputError
from phenocli.tables.cells import BOOLEANS, MINUS_SIGN, is_number, name_key, tidy_name

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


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
        if not all(map(str.isascii, cells)):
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
        indices = [index for index in map(self.index, numeric) if index is not None]
        numbers = "".join(map("".join, map(itemgetter(*indices), self.rows))) if indices else ""
        has_commas = "," in numbers or ("." not in numbers and self.separator == ";")
        if not has_commas and MINUS_SIGN not in numbers:
            return
        mark = "," if has_commas else "."
        for index, header in enumerate(self.columns):
            pointed = [row[index].replace(mark, ".").replace(MINUS_SIGN, "-") for row in self.rows]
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
