"""The one writer of tables: CSV, or by a file's extension .csv.gz, .xlsx or .parquet."""

import gzip
import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from phenocli.errors import InputError, setting
from phenocli.numeric import Floats
from phenocli.tables import workbooks
from phenocli.tables.cells import UNDECODED_BYTE, cell_to_path, escape
from phenocli.tables.files import replacing
from phenocli.tables.reader import PARQUET
from phenocli.tables.schema import NUMBER, Column, Schema

STANDARD_OUTPUT = Path("-")
_BATCH_CELLS = 2**21
_SIGNIFICANT_DIGITS = 6
_EXACT_POWERS_OF_TEN = 10.0 ** np.arange(23)
_PLAIN_RANGE = 1e-9, 1e15  # within it no exponent: spreadsheets save 7.8125e-05 as 7.81E-05
_UNDECODED_START = b"\xf4\x8f"


def as_written(table: pl.DataFrame, schema: Schema | None = None) -> pl.DataFrame:
    """Round new floats to their columns' digits, and make NaN and empty text null.

    A result then has the same values in memory as it has after a pipe or a file.
    """
    ours = schema.of(table.columns) if schema else {}
    return table.with_columns(
        pl.col(pl.String).replace("", None),
        *(
            pl.Series(cells.name, rounded(cells.to_numpy(), decimals), nan_to_null=True)
            for cells in table
            if cells.dtype.is_float()
            for decimals in [ours.get(cells.name, NUMBER).decimals]
        ),
    )


def rounded(values: Floats, decimals: int | None) -> Floats:
    """Round exactly as printing does, to `decimals` or else to six significant digits."""
    values = np.asarray(values, np.float64)
    with np.errstate(all="ignore"):
        places = np.full(values.shape, float(decimals or 0))
        if decimals is None:
            places = _SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.abs(values)))
            places[~np.isfinite(places)] = 0
        scale = _EXACT_POWERS_OF_TEN.take(places.astype(np.intp), mode="clip")
        scaled = values * scale
        whole = np.rint(scaled)
        # The product has a rounding error of its own, which decides a near tie.
        in_doubt = (np.abs(scaled - whole) > 0.499) | (np.abs(scaled) > 1e12)
        in_doubt |= (places < 0) | (places >= len(_EXACT_POWERS_OF_TEN))
    result: Floats = whole / scale
    result[in_doubt] = list(map(round, values[in_doubt].tolist(), map(int, places[in_doubt])))
    return result + 0.0  # no negative zero


def write_table(
    table: pl.DataFrame,
    target: Path,
    schema: Schema | None = None,
    *,
    comments: Sequence[str] = (),
    quote_all: bool = False,
) -> None:
    """Write a table to a file, whole or not at all, or as CSV to STANDARD_OUTPUT.

    No digit is dropped, so pass new results through `as_written` first.
    """
    parts = render_csv(table, schema, comments=comments, quote_all=quote_all)
    if target == STANDARD_OUTPUT:
        if not sys.stdout:
            raise InputError(f"Standard output is closed. Give {setting('out')}.")
        sys.stdout.flush()
        _write(parts, sys.stdout.buffer)
        return
    suffix = target.suffix.lower()
    with replacing(target) as draft:
        if suffix == workbooks.SUFFIX:
            workbooks.write_workbook(_finite(table), draft, str(target))
            return
        with draft.open("wb") as stream:
            if suffix == PARQUET:
                table.write_parquet(content := io.BytesIO())  # so that a full disk is an OSError
                _write([content.getvalue()], stream)
            elif suffix == ".gz":
                with gzip.GzipFile("", "wb", 4, stream, mtime=0) as packed:
                    _write(parts, packed)
            else:
                _write(parts, stream)


def render_csv(
    table: pl.DataFrame,
    schema: Schema | None = None,
    *,
    comments: Sequence[str] = (),
    quote_all: bool = False,
    header: bool = True,
) -> Iterator[bytes]:
    """Yield a table's CSV, some thousand rows at a time."""
    top = "".join(f"# {' '.join(line.split())}".rstrip() + "\n" for line in comments)
    yield cell_to_path(top).encode("utf-8", "surrogateescape")
    if header:
        names = pl.DataFrame({"name": table.columns}).select(escape(pl.all()))
        yield _csv(names.transpose(), quote_all)
    ours = schema.of(table.columns) if schema else {}
    table = _finite(table)
    spelt = [
        _spelt(cells, n, ours.get(cells.name, NUMBER)).alias(cells.name)
        for n, cells in enumerate(table)
    ]
    for batch in table.iter_slices(_BATCH_CELLS // max(table.width, 1) + 1):
        yield _csv(batch.select(spelt), quote_all)


def _finite(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(
        cells.set(~cells.is_finite(), None)
        for cells in table
        if cells.dtype.is_float() and np.isfinite(cells.to_numpy()).sum() < cells.count()
    )


def _spelt(cells: pl.Series, place: int, column: Column) -> pl.Expr:
    """Return what turns a column into one that polars writes as we spell it."""
    own = pl.nth(place)
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return escape(own.cast(pl.String).replace("", None))
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        return own.dt.to_string("%F %T%:z")
    if cells.dtype == pl.Duration:
        return own.dt.to_string("iso")
    if not cells.dtype.is_float():
        return own
    # NumPy's calls cost far less than those of a Series, and 100 regions have 3,400 columns.
    values = cells.to_numpy()
    size = np.abs(values[~np.isnan(values)], dtype=np.float64)
    if not ((size >= _PLAIN_RANGE[0]) & (size < _PLAIN_RANGE[1]) | (size == 0)).all():
        return own.map_elements(_with_exponent_if_extreme, pl.String)
    is_whole = size == np.floor(size)
    if is_whole.all() and (column.decimals is None or not column.pads_whole_numbers):
        return own.cast(pl.Int64)
    # Padding would drop the digits of a column that has more decimals than its format.
    if column.decimals is None or not (size.round(column.decimals) == size).all():
        return own
    padded = own.cast(pl.Decimal(38, column.decimals))
    if column.pads_whole_numbers or not is_whole.any():
        return padded
    return padded.cast(pl.String).str.strip_suffix("." + "0" * column.decimals)


def _with_exponent_if_extreme(value: float) -> str:
    if value and not _PLAIN_RANGE[0] <= abs(value) < _PLAIN_RANGE[1]:
        return repr(value)
    return np.format_float_positional(value, trim="-")


def _csv(rows: pl.DataFrame, quote_all: bool) -> bytes:
    rows.write_csv(
        content := io.BytesIO(),
        include_header=False,
        datetime_format="%Y-%m-%d %H:%M:%S",
        time_format="%H:%M:%S",
        float_scientific=False,
        quote_style="always" if quote_all else "necessary",
    )
    data = content.getvalue()
    if _UNDECODED_START in data and re.search(UNDECODED_BYTE, text := data.decode()):
        return cell_to_path(text).encode("utf-8", "surrogateescape")
    return data


def _write(parts: Iterable[bytes], stream: IO[bytes] | gzip.GzipFile) -> None:
    for part in parts:
        rest = memoryview(part)
        while rest:  # under PYTHONUNBUFFERED a write may take only a part
            rest = rest[stream.write(rest) :]
    stream.flush()
