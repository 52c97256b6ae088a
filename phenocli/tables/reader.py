"""The one reader of tables: CSV as people save it, .csv.gz, .xlsx, .parquet and DataFrames."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol, TypeGuard, cast

import polars as pl

from phenocli.errors import InputError
from phenocli.tables import workbooks
from phenocli.tables.cells import name_key, path_to_cell
from phenocli.tables.delimited import SPLIT_IT, Limits, split_tables
from phenocli.tables.headers import Expected, missing_columns
from phenocli.tables.schema import Schema
from phenocli.tables.table import Table as Table

STANDARD_INPUT = Path("-")
MAX_TABLE_BYTES = 2**30
LIMITS = Limits(lines=3_000_000, cells=100_000_000)
LONG_LIMITS = Limits(lines=40_000_000, cells=1_000_000_000)  # for weather, which has few columns
PARQUET = ".parquet"
_GZIP_START = b"\x1f\x8b"


class PandasFrame(Protocol):
    """A pandas DataFrame. pandas is not a dependency, so it is known by its methods."""

    def reset_index(self, *, drop: bool) -> Any: ...


FilePath = str | os.PathLike[str]
Source = FilePath | pl.DataFrame | PandasFrame  # a table's file, `-`, or the table itself


def is_path(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike)


def as_sources(sources: Source | Sequence[Source] | None) -> list[Path | pl.DataFrame]:
    """Turn one source, several or none into a list of paths and polars DataFrames."""
    if sources is None:
        return []
    is_one = is_path(sources) or hasattr(type(sources), "columns")
    several = cast(Sequence[Source], [sources] if is_one else sources)
    return [Path(source) if is_path(source) else _as_polars(source) for source in several]


def name_of(source: Source) -> str:
    """Name a source in a message."""
    if not is_path(source):
        return "the DataFrame"
    return "standard input" if Path(source) == STANDARD_INPUT else os.fspath(source)


def read_table(
    source: Source, required: Sequence[str] | Expected, schema: Schema | None = None
) -> Table:
    """Read the table whose header has the `required` columns.

    With `schema`, its numbers are parsed while the file is split, which saves time and memory.
    """
    table, *others = read_tables(source, required, schema)
    for other in filter(len, others):
        raise other.error(0, "a table with other columns starts here. Give it its own file.")
    seen = set()
    for header in filter(None, table.headers):
        if name_key(header) in seen:
            raise InputError(f"{table.name} has two columns named {header!r}. Rename one.")
        seen.add(name_key(header))
    padding = [  # the empty columns that spreadsheets add
        name
        for name, header in zip(table.columns, table.headers, strict=True)
        if not header and not table.text(name).count()
    ]
    # polars would join the blocks of all columns at once, and hold the table twice meanwhile.
    for place in range(table.data.width):
        table.data.replace_column(place, table.data.to_series(place).rechunk())
    return replace(table, data=table.data.drop(padding)) if padding else table


def read_tables(
    source: Source,
    required: Sequence[str] | Expected,
    schema: Schema | None = None,
    limits: Limits = LIMITS,
) -> list[Table]:
    """Read a file that may hold several tables, each with all its columns in their places."""
    expected = required if isinstance(required, Expected) else Expected.any_of(required)
    name, (given,) = name_of(source), as_sources(source)
    if isinstance(given, pl.DataFrame):
        return [_typed_table(given, name, expected)]
    data = read_bytes(given)
    if given.suffix.lower() == PARQUET:
        tables = [_typed_table(_read_parquet(data, name, limits), name, expected)]
    elif given.suffix.lower() == workbooks.SUFFIX:
        tables = _read_workbook(data, name, expected, schema, limits)
    else:
        tables = split_tables(data, name, expected, schema, limits)
    return [replace(table, folder=given.parent) for table in tables]


def read_lines(source: Path) -> list[str]:
    """Return the lines of a plain list, without padding."""
    text = read_bytes(source).decode("utf-8-sig", "surrogateescape")
    return [line.strip() for line in text.splitlines()]


def read_bytes(source: Path) -> bytes:
    """Return the content of a file or of standard input, unpacked if it is gzipped."""
    name = name_of(source)
    try:
        if source == STANDARD_INPUT:
            data = _read_bounded(sys.stdin.buffer, name) if sys.stdin else b""
        else:
            _check_size(size := source.stat().st_size, name)  # 0 for a pipe or a device
            with source.open("rb") as stream:
                data = stream.read() if size else _read_bounded(stream, name)
        if data.startswith(_GZIP_START):
            return _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), name)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged or cut-off gzip file. Fetch it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    return data


def _read_bounded(stream: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    """Read in pieces: one `read` up to the limit would reserve that much for the smallest table."""
    data = io.BytesIO()
    for piece in iter(partial(stream.read, 2**20), b""):
        _check_size(data.tell() + len(piece), name)
        data.write(piece)
    return data.getvalue()


def _check_size(size_bytes: int, name: str) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise InputError(f"{name} is over 1 GiB. {SPLIT_IT}")


def _read_workbook(
    data: bytes, name: str, expected: Expected, schema: Schema | None, limits: Limits
) -> list[Table]:
    """Read the one sheet that has the expected header."""
    found, errors = [], []
    for sheet in workbooks.sheets_as_csv(data, name, MAX_TABLE_BYTES):
        try:
            found.append(split_tables(sheet, name, expected, schema, limits))
        except InputError as error:
            errors.append(error)
    if len(found) > 1:
        raise InputError(f"{name} has {len(found)} sheets that could be meant. Save one by itself.")
    if not found:
        raise errors[0] if errors else InputError(f"{name} is empty.")
    return [replace(table, separator="") for table in found[0]]


def _read_parquet(data: bytes, name: str, limits: Limits) -> pl.DataFrame:
    try:
        table = pl.scan_parquet(io.BytesIO(data))
        rows = table.select(pl.len()).collect().item()
        if rows > limits.lines or rows * len(table.collect_schema()) > limits.cells:
            raise InputError(
                f"{name} has over {limits.lines:,} rows or {limits.cells:,} cells. {SPLIT_IT}"
            )
        return table.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} is damaged, or is not a Parquet file.") from error


def _typed_table(data: pl.DataFrame, name: str, expected: Expected) -> Table:
    if expected.lacking(data.columns):
        raise missing_columns(name, expected, data.columns)
    for cells in data:
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
            raise InputError(f"{name}: the column {cells.name!r} must hold text, numbers or times.")
    data = data.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Null).cast(pl.String))
    data = data.with_columns(pl.col(pl.String).replace("", None))
    return Table(name, data).holding(data, [header.strip() for header in data.columns], None)


def _as_polars(frame: Any) -> pl.DataFrame:
    """Convert a pandas DataFrame by columns, since `pl.from_pandas` needs pyarrow for text."""
    if isinstance(frame, pl.DataFrame):
        return frame
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if not hasattr(frame, "reset_index"):
        raise TypeError(f"Give a path or a DataFrame, not {type(frame).__name__}.")
    if frame.index.dtype.kind == "M" and not frame.index.name and "date" not in frame:
        frame = frame.rename_axis("date")  # the usual form of a time series
    frame = frame.reset_index(drop=not any(frame.index.names))
    columns = []
    for name, cells in frame.items():
        if type(cells.dtype).__module__.startswith("numpy") and cells.dtype.kind != "O":
            array = (cells.dt.as_unit("us") if cells.dtype.kind in "Mm" else cells).to_numpy()
            columns.append(pl.Series(str(name), array, nan_to_null=True))
            continue
        values = cells.astype(object).where(cells.notna(), None)
        values = [path_to_cell(os.fspath(value)) if is_path(value) else value for value in values]
        columns.append(pl.Series(str(name), values, strict=False))
    return pl.DataFrame(columns)
