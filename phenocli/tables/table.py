"""A table as it was read, and its columns as numbers, times and names, however they were typed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Self

import polars as pl

from phenocli.errors import InputError
from phenocli.tables.cells import NUMBER, UNDECODED_BYTE, name_key, readable, tidy_name
from phenocli.tables.schema import TIME, Column, Schema
from phenocli.tables.times import YEARS, SpellingError, parse_times

NO_VALUE = ["", "na", "n/a", "nan", "null", "none", "-", "--", "inf", "-inf"]
NO_VALUE += ["#n/a", "#nv", "#n/d"]  # one spreadsheet value, in English, German and Polish
_MAYBE_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$"
_OWN_TIME = r"^(1[6-9]|2[0-9])[0-9]{2}-[0-9]{2}-[0-9]{2}( [0-9]{2}:[0-9]{2}:[0-5][0-9])?$"
# Spreadsheets translate true and false when they save.
_TRUE = "true yes y t 1 1.0 wahr prawda vrai verdadero vero verdadeiro waar sant sand tosi pravda"
_FALSE = "false no n f 0 0.0 falsch fałsz faux falso onwaar falskt falsk usann epätosi nepravda"
BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)


@dataclass(frozen=True)
class Table:
    """Rows with the place that each came from.

    A column is asked for as `latitude|lat`: by any of its names, whatever their letter case and
    spacing. It comes as a Series with null for an empty cell, and is all null if it is absent.
    """

    name: str
    data: pl.DataFrame  # text, but for the columns that came with a type or could be given one
    lines: pl.Series | None = None  # each row's line in its file
    separator: str = ""
    preamble: Sequence[str] = ()  # the lines above the header
    folder: Path = Path()  # what relative paths are read against
    headers: Sequence[str] = ()  # as the file has them: some may be empty or twins
    _decimal_marks: dict[str, str] = field(default_factory=dict)  # each with a number that has it

    def holding(self, data: pl.DataFrame, headers: Sequence[str], lines: pl.Series | None) -> Self:
        """Return this table with other rows. Columns without a name of their own are numbered."""
        names: dict[str, str] = {}
        for position, header in enumerate(headers, 1):
            name = header if header and name_key(header) not in names else f"column_{position}"
            while name_key(name) in names:
                name += "_again"
            names[name_key(name)] = name
        data = data.rename(dict(zip(data.columns, names.values(), strict=True)))
        return replace(self, data=data, lines=lines, headers=headers, _decimal_marks={})

    def __len__(self) -> int:
        return self.data.height

    @property
    def columns(self) -> list[str]:
        return self.data.columns

    def find(self, column: str) -> str | None:
        """Return the header of a column, if the table has it."""
        headers = {name_key(header): header for header in self.columns}
        keys = map(name_key, (column, *column.split("|")))
        return next((headers[key] for key in keys if key in headers), None)

    def filter(self, is_wanted: pl.Series | pl.Expr) -> Self:
        lines = self._lines().filter(self.data.with_columns(wanted=is_wanted)["wanted"])
        return replace(self, data=self.data.filter(is_wanted), lines=lines)

    def place(self, row: int) -> str:
        return f"{self.name}, {'line' if self.separator else 'row'} {self._lines()[row]}"

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {problem}")

    def refuse(self, is_wrong: pl.Series, column: str, problem: str) -> None:
        """Raise for the first row that is wrong, as `dates.csv, line 4: doy '400' <problem>`."""
        for row in is_wrong.arg_true().head(1):
            cell = readable(self.text(column)[row] or "")[:80]
            raise self.error(row, f"{self.find(column) or column} {cell!r} {problem}")

    def text(self, column: str) -> pl.Series:
        """Return a column as text, without padding."""
        cells = self._cells(column)
        if cells.dtype.is_float():  # as pandas makes of whole numbers with a gap
            return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return cells.cast(pl.String).str.strip_chars().replace("", None)

    def names(self, column: str) -> pl.Series:
        """Return a column of names, without the odd spaces and `.0` that programs add."""
        cells = self.text(column)
        self.check_decoded(column)
        distinct = cells.unique().drop_nulls()
        untidy = {name: tidy for name in distinct if (tidy := tidy_name(name)) != name}
        return cells.replace(untidy) if untidy else cells

    def check_decoded(self, column: str) -> None:
        is_undecoded = self.text(column).str.contains(UNDECODED_BYTE)
        self.refuse(is_undecoded, column, "is not UTF-8 text. Save the table as CSV UTF-8.")

    def booleans(self, column: str) -> pl.Series:
        if (cells := self._cells(column)).dtype == pl.Boolean:
            return cells
        words = self.text(column).str.to_lowercase()
        values = words.replace_strict(BOOLEANS, default=None, return_dtype=pl.Boolean)
        if values.null_count() > words.null_count():
            self.check_decoded(column)
            self.refuse(words.is_not_null() & values.is_null(), column, "is not true or false.")
        return values

    def numbers(self, column: str) -> pl.Series:
        """Return a column of floats. All of a table's numbers must have the same decimal mark."""
        cells = self._cells(column)
        if not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            cells = cells.cast(pl.String)
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count():
            values = self._spelt_numbers(column)
        elif cells.dtype == pl.String:
            self._note_mark(".", cells, column)
        return values if values.is_finite().all() else values.set(~values.is_finite(), None)

    def integers(self, column: str, lowest: int = -(2**53), highest: int = 2**53) -> pl.Series:
        values = self.numbers(column)
        span = "" if highest == 2**53 else f" from {lowest} to {highest}"
        is_wrong = ~values.is_between(lowest, highest) | (values != values.floor())
        self.refuse(is_wrong, column, f"is wrong. Write a whole number{span}.")
        return values.cast(pl.Int64)

    def times(self, *columns: str) -> list[pl.Series]:
        """Return each column's times on the wall clock. A date alone is its midnight.

        Columns that are read together share the order of day and month.
        """
        return [clock for clock, _ in self.times_and_offsets(*columns)]

    def plausible_times(self, column: str) -> pl.Series:
        """Return a column's times, and refuse a mistyped year such as 0224."""
        (times,) = self.times(column)
        is_wrong = ~times.dt.year().is_between(*YEARS)
        self.refuse(is_wrong, column, "has a year that is not plausible. Correct the date.")
        return times

    def times_and_offsets(self, *columns: str) -> list[tuple[pl.Series, pl.Series]]:
        """Return each column's wall clock, and its offset from UTC where a cell gives one."""
        found = {column: _plain_times(self._cells(column)) for column in columns}
        spelt = {column: self.text(column) for column in columns if found[column] is None}
        distinct = [
            (column, cell)
            for column, cells in spelt.items()
            for cell in cells.unique(maintain_order=True).drop_nulls()
        ]
        try:
            moments = parse_times([cell for _, cell in distinct])
        except SpellingError as error:
            column, cell = distinct[error.position]
            self.refuse(spelt[column] == cell, column, str(error))
            raise
        moment_of = {cell: moment for (_, cell), moment in zip(distinct, moments, strict=True)}
        return [found[column] or _look_up(spelt[column], moment_of) for column in columns]

    def typed(self, schema: Schema) -> pl.DataFrame:
        """Return all columns: ours with their types and usual names, and the others as they are.

        A column that bears the name of one of our numbers but holds only words is the user's.
        """
        ours = schema.of(self.columns)
        temporal = [header for header, column in ours.items() if column.dtype.is_temporal()]
        typed = dict(zip(temporal, self.times(*temporal), strict=True))
        for header, column in ours.items():
            if header in typed:
                typed[header] = typed[header].cast(column.dtype)
            elif not (column.dtype.is_numeric() and self._has_only_words(header)):
                typed[header] = self._read(header, column)
        others = (self._with_decimal_points(name) for name in self.columns if name not in ours)
        usual = {header: name_key(header) for header in typed if name_key(header) in schema.columns}
        return self.data.with_columns(*typed.values(), *others).rename(usual)

    def _read(self, header: str, column: Column) -> pl.Series:
        if column.dtype.is_float():
            return self.numbers(header)
        if column.dtype.is_integer():
            return self.integers(header)
        return self.booleans(header) if column.dtype == pl.Boolean else self.text(header)

    def _cells(self, column: str) -> pl.Series:
        header = column if column in self.data else self.find(column)
        if header is None:
            return pl.Series(column, dtype=pl.String).clear(len(self))
        return self.data[header]

    def _lines(self) -> pl.Series:
        return pl.int_range(1, len(self) + 1, eager=True) if self.lines is None else self.lines

    def _has_only_words(self, header: str) -> bool:
        if self.data[header].dtype != pl.String:
            return False
        cells = self.text(header).drop_nulls()
        if cells.str.contains(r"^'?[-+\u2212.,]*[0-9]").any():
            return False
        return not cells.str.to_lowercase().is_in(NO_VALUE).all()

    def _spelt_numbers(self, column: str) -> pl.Series:
        cells = self.text(column).str.strip_chars_start("'")
        if (cells.str.len_bytes() != cells.str.len_chars()).any():
            cells = cells.str.replace("\N{MINUS SIGN}", "-")  # as in Nordic settings
            cells = cells.str.replace_all(r"[\xa0\u202f]([0-9]{3})\b", "$1")  # Polish thousands
        values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        is_wrong = values.is_null() & ~cells.str.to_lowercase().is_in(NO_VALUE)
        self.refuse(is_wrong, column, "is not a number. Correct it, or leave the cell empty.")
        for mark in sorted(".,", key=lambda m: cells.str.contains(m, literal=True).arg_max() or 0):
            self._note_mark(mark, cells, column)
        # `1,234` is in doubt, unless semicolons or another number show that commas are decimal.
        in_doubt = cells.str.contains(_MAYBE_THOUSANDS)
        if self.separator != ";" and in_doubt.any() and not self._shows_decimal_commas():
            self.refuse(
                in_doubt, column, "is ambiguous. Use decimal points, and no mark for thousands."
            )
        return values

    def _shows_decimal_commas(self) -> bool:
        cells = pl.col(pl.String).str.strip_chars()
        is_decimal = cells.str.contains(r"^\S?[0-9]*,[0-9]+$") & ~cells.str.contains(
            _MAYBE_THOUSANDS
        )
        return any(self.data.select(is_decimal.any()).row(0))

    def _note_mark(self, mark: str, cells: pl.Series, column: str) -> None:
        if mark in self._decimal_marks:
            return
        has_mark = cells.str.contains(mark, literal=True)
        for other in self._decimal_marks.values():
            advice = "Use one mark, and none for thousands."
            self.refuse(has_mark, column, f"has another decimal mark than {other!r}. {advice}")
        if has_mark.any():
            self._decimal_marks[mark] = cells.filter(has_mark)[0].strip()

    def _with_decimal_points(self, header: str) -> pl.Series:
        """Turn the decimal commas of a user's numbers into points, which the output will have.

        `1,2` may as well be a list. Our own numbers tell which mark the table has, and failing
        that, semicolons between cells imply decimal commas.
        """
        cells = self.data[header]
        has_commas = "," in self._decimal_marks or (
            self.separator == ";" and not self._decimal_marks and pl.Float64 not in self.data.dtypes
        )
        if cells.dtype != pl.String or not has_commas:
            return cells
        pointed = cells.str.replace(",", ".", literal=True).str.replace("\N{MINUS SIGN}", "-")
        return pointed if pointed.str.contains(NUMBER).all() else cells


def _plain_times(cells: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Return the clock and offsets of times that are typed, or all spelt as we write them."""
    offsets = pl.Series(cells.name, dtype=pl.Duration("us")).clear(len(cells))
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        offsets = (cells.dt.base_utc_offset() + cells.dt.dst_offset()).cast(offsets.dtype)
        cells = cells.dt.replace_time_zone(None)
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.cast(TIME.dtype), offsets
    if cells.dtype != pl.String or not cells.str.contains(_OWN_TIME).all():
        return None
    has_clock = (cells.str.len_bytes() > len("YYYY-MM-DD")).any()
    spelling = "%Y-%m-%d %H:%M:%S" if has_clock else "%Y-%m-%d"
    times = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    return (times, offsets) if times.null_count() == cells.null_count() else None


def _look_up(cells: pl.Series, moment_of: dict[str, datetime]) -> tuple[pl.Series, pl.Series]:
    spellings, moments = pl.Series(list(moment_of), dtype=pl.String), moment_of.values()
    rows = cells.replace_strict(spellings, pl.int_range(len(spellings), eager=True), default=None)
    clocks = pl.Series(cells.name, [time.replace(tzinfo=None) for time in moments], TIME.dtype)
    offsets = pl.Series(cells.name, [time.utcoffset() for time in moments], pl.Duration("us"))
    return clocks.gather(rows), offsets.gather(rows)
