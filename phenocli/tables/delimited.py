"""Splitting CSV text into columns, without blank rows, comments and repeated headers."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import polars as pl

from phenocli.errors import InputError
from phenocli.tables.cells import name_key, path_to_cell, unescape
from phenocli.tables.headers import (
    BLANK,
    MAX_HEADER_LINES,
    MAX_TITLE_LINES,
    Expected,
    find_layout,
    split_rows,
)
from phenocli.tables.schema import UNUSED, Schema
from phenocli.tables.table import Table

MAX_LINE_BYTES = 2**20
SPLIT_IT = "Split it, for example by site or by year."
_BLOCK_BYTES = 2**22  # polars copies what it splits, so a long table goes in blocks
_BATCH_CELLS = 2**19
_LINE = "line"  # beside the columns, which are named by their position until the end
_BOM = "\ufeff"


class Limits(NamedTuple):
    lines: int
    cells: int  # lines times columns, since short rows are filled


def split_tables(
    data: bytes, name: str, expected: Expected, schema: Schema | None, limits: Limits
) -> list[Table]:
    """Return the tables in a CSV text. A repeated header with other columns starts a new one."""
    line_count = _count_lines(data, name, limits.lines)
    data = data.removeprefix(_BOM.encode())
    top = list(islice(_lines(data), MAX_TITLE_LINES + MAX_HEADER_LINES))
    start, separator, implied_columns = find_layout(list(map(path_to_cell, top)), expected, name)
    reader = split_rows(top[start:], separator, top[start])
    header = _as_header(implied_columns or next(reader))
    above = start + reader.line_num
    body = _Body(data, top[:above], separator, top[start], name, line_count, limits)
    body.check_width(len(header))
    rows = body.split(header, schema or Schema({}))
    preamble = list(map(path_to_cell, top[:start]))
    return [
        _as_table(part, columns, expected, Table(name, pl.DataFrame(), None, separator, preamble))
        for columns, part in _parts(_without_blanks(rows), header, expected)
    ]


def _count_lines(data: bytes, name: str, max_lines: int) -> int:
    if not data or data.isspace() or data == _BOM.encode():
        raise InputError(f"{name} is empty.")
    if b"\0" in data[:4096]:
        raise InputError(
            f"{name} is not a UTF-8 text table (an archive, an old workbook, or UTF-16?). "
            "Unpack it, or save it as .xlsx or CSV UTF-8."
        )
    lines = max(data.count(end) for end in (b"\n", b"\r") if end == b"\n" or end in data)
    if lines > max_lines:
        raise InputError(f"{name} has over {max_lines:,} lines. {SPLIT_IT}")
    for start in range(0, len(data) - MAX_LINE_BYTES, MAX_LINE_BYTES):
        if all(data.find(end, start, start + MAX_LINE_BYTES) < 0 for end in b"\n\r"):
            raise InputError(f"{name} has a line of over 1 MiB, so it is not a CSV table.")
    return max(lines, 1)


def _lines(data: bytes) -> Iterator[str]:
    # Paths may hold any bytes, and must come out as they went in.
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", "surrogateescape", newline="")


class _Body(NamedTuple):
    """The lines of `data` below those `above`."""

    data: bytes
    above: list[str]
    separator: str
    header_line: str
    name: str
    line_count: int
    limits: Limits

    def split(self, header: Sequence[str], schema: Schema) -> pl.DataFrame:
        """Return the rows with their lines. Our numbers are parsed at once, if all are plain."""
        ours = {
            name: pl.Float64() if column.dtype.is_numeric() else pl.Null()
            for name, column in schema.of(header).items()
            if column.dtype.is_numeric() or column == UNUSED
        }
        typed = [ours.get(name, pl.String()) for name in header]
        for dtypes in dict.fromkeys([tuple(typed), (pl.String(),) * len(header)]):
            try:
                rows = pl.concat(self._plain_blocks(dtypes), rechunk=False)
            except (pl.exceptions.PolarsError, ValueError):
                continue
            return rows.with_row_index(_LINE, len(self.above) + 1)
        return pl.concat(self._careful_batches(len(header)), how="diagonal")

    def check_width(self, width: int) -> None:
        if width * self.line_count > self.limits.cells:
            raise InputError(f"{self.name} has over {self.limits.cells:,} cells. {SPLIT_IT}")

    def _plain_blocks(self, dtypes: Sequence[pl.DataType]) -> Iterator[pl.DataFrame]:
        """Let polars split text that has one row to a line, and quotes only round whole cells."""
        if self.separator == BLANK:
            raise ValueError("not plain")
        schema = {str(position): dtype for position, dtype in enumerate(dtypes)}
        # Without a header polars takes the width from the first row, and `x^` for zlib's start.
        header = f"{self.separator.join(schema)}\n".encode()
        mark, is_padded = f"\\x{ord(self.separator):02x}", f"{self.separator} " in self.header_line
        plain = rf'\A(([^"\r\n{mark}]*|"([^"\r\n]|"")*")({mark}|\r?\n|\z))*\z'
        start = len("".join(self.above).encode("utf-8", "surrogateescape"))
        if start >= len(self.data):
            yield pl.DataFrame(schema=schema)
        while start < len(self.data):
            end = self.data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(self.data)
            block, start = header + self.data[start:end], end
            if (b'"' in block or b"\r" in block) and not (
                pl.Series([block.decode()]).str.contains(plain).item()
            ):
                raise ValueError("not plain")
            rows = self._read_block(block, schema)
            unpadded = pl.col(pl.String).str.strip_chars_start(" ").replace("", None)
            yield rows.with_columns(unpadded) if is_padded else rows

    def _read_block(self, block: bytes, schema: dict[str, pl.DataType]) -> pl.DataFrame:
        """Parse the columns that are used, and leave the others empty."""
        used = {name: dtype for name, dtype in schema.items() if dtype != pl.Null}
        scan = pl.scan_csv(
            block,
            separator=self.separator,
            schema=dict.fromkeys(schema, pl.String()) | used,
            null_values={name: "NA" if dtype.is_float() else "" for name, dtype in used.items()},
        )
        if len(used) == len(schema):
            return scan.collect()
        # polars notices a row with too many cells only if it reads all columns.
        rows = scan.select(list(used)).collect()
        if block.count(self.separator.encode()) != (rows.height + 1) * (len(schema) - 1):
            rows = scan.collect()
        empty = pl.repeat(None, rows.height, eager=True)
        return pl.DataFrame([rows[name] if name in used else empty.alias(name) for name in schema])

    def _careful_batches(self, width: int) -> Iterator[pl.DataFrame]:
        """Split any text, and name the line where that fails. A long row adds columns."""
        lines = map(path_to_cell, islice(_lines(self.data), len(self.above), None))
        reader = split_rows(lines, self.separator, self.header_line)
        line = len(self.above) + 1
        while True:
            rows, line_numbers = [], []
            try:
                for cells in islice(reader, _BATCH_CELLS // width + 1):
                    rows.append(cells)
                    line_numbers.append(line)
                    line = len(self.above) + reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"{self.name}, line {line}: "
                    f"a quote is misplaced, or a cell is too long ({error})."
                ) from error
            self.check_width(width := max([width, *map(len, rows)]))
            columns = zip(*(cells + [""] * (width - len(cells)) for cells in rows), strict=True)
            batch = pl.DataFrame(list(columns), dict.fromkeys(map(str, range(width)), pl.String))
            yield batch.select(pl.all().replace("", None)).insert_column(
                0, pl.Series(_LINE, line_numbers, pl.UInt32)
            )
            if not rows:
                return


def _is_filled(rows: pl.DataFrame, columns: Sequence[str]) -> pl.Expr:
    """Tell the rows that have something other than spaces in any of `columns`."""
    return pl.any_horizontal(
        False,
        *(
            pl.col(name).str.contains(r"\S").fill_null(False)
            if rows[name].dtype == pl.String
            else pl.col(name).is_not_null()
            for name in columns
        ),
    )


def _without_blanks(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop blank rows and comments."""
    first, *others = rows.columns[1:]
    starts_a_row = _is_filled(rows, [first])
    if rows[first].dtype == pl.String:
        starts_a_row &= ~pl.col(first).str.contains(r"^\s*# ")
    if rows.select(starts_a_row.all()).item():
        return rows
    return rows.filter(starts_a_row | _is_filled(rows, others))


def _parts(
    rows: pl.DataFrame, header: list[str], expected: Expected
) -> Iterator[tuple[list[str], pl.DataFrame]]:
    """Cut at repeated headers, as tables joined with `cat` have them, and join equal neighbours."""
    lead = next(position for position, name in enumerate(header) if name)
    headers = {-1: header}
    if (cells := rows[str(lead)]).dtype == pl.String:
        for row in (cells.str.strip_chars(f"{_BOM} \t") == header[lead]).arg_true():
            again = _as_header([str(cell or "") for cell in rows.row(row)[1:]])
            if not expected.lacking(again):
                headers[row] = again
    parts: list[tuple[list[str], list[pl.DataFrame]]] = []
    for start, end in pairwise([*headers, rows.height]):
        if not parts or list(filter(None, parts[-1][0])) != list(filter(None, headers[start])):
            parts.append((headers[start], []))
        parts[-1][1].append(rows[start + 1 : end])
    return ((columns, pl.concat(pieces, rechunk=False)) for columns, pieces in parts)


def _as_table(rows: pl.DataFrame, header: list[str], expected: Expected, like: Table) -> Table:
    columns, beyond = rows.columns[1 : len(header) + 1], rows.columns[len(header) + 1 :]
    if beyond and name_key(header[-1]) != expected.free_text:
        for line, *cells in rows.filter(_is_filled(rows, beyond)).head(1).rows():
            count = max(position for position, cell in enumerate(cells, 1) if cell)
            raise InputError(
                f"{like.name}, line {line}: {count} cells under {len(header)} headers. "
                f"Put quotes round text that holds {like.separator!r}."
            )
    data = rows[columns]
    escaped = [
        unescape(pl.col(cells.name))
        for cells in data
        if cells.dtype == pl.String and cells.str.starts_with("'").any()
    ]
    data, names = data.with_columns(escaped) if escaped else data, header
    if any(name.startswith("'") for name in header):
        names = pl.Series(header).to_frame().select(unescape(pl.first())).to_series().to_list()
    return like.holding(data, names, rows[_LINE])


def _as_header(cells: Sequence[str]) -> list[str]:
    return [path_to_cell(cell.lstrip(_BOM).strip()) for cell in cells]
