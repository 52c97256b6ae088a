"""Excel workbooks (.xlsx), in which text stays text."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from phenocli.errors import InputError
from phenocli.tables.cells import UNDECODED_BYTE, escape

SUFFIX = ".xlsx"
# Excel's own limits, and its first day that is counted rightly.
_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 2**20, 2**14, 32_767
_DIGITS, _FIRST_YEAR = 15, 1901
_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss"}
_WIDEST_COLUMN = 50


def sheets_as_csv(data: bytes, name: str, max_bytes: int) -> Iterator[bytes]:
    """Yield each sheet's cells as CSV, so that titles and spellings are handled as in any table."""
    import fastexcel

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).filelist) > max_bytes:
            raise InputError(f"{name} is over 1 GiB when unpacked. Save it as CSV.")
        workbook = fastexcel.read_excel(data)
        for sheet in workbook.sheet_names:
            load = partial(workbook.load_sheet, sheet, header_row=None, skip_rows=0)
            if (cells := load(dtypes="string")).width:
                columns = map(_exact_text, cells.to_polars(), load(dtypes="float").to_polars())
                rows = pl.DataFrame(list(columns)).select(escape(pl.all()))
                yield rows.write_csv(include_header=False).encode()
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{name} is damaged, or is no workbook. If it is CSV text, end its name in .csv."
        ) from error


def _exact_text(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Mend fastexcel's text: it keeps nine decimals, and gives a time of day Excel's day zero."""
    numbers = numbers.round_sig_figs(_DIGITS)
    lost = (numbers - text.cast(pl.Float64, strict=False)).abs()
    is_cut = (lost > 0) & (lost < 1e-9) & (numbers.abs() < 1e6)
    exact = text.zip_with(~is_cut.fill_null(False), numbers.cast(pl.String))
    return exact.str.replace("^1899-12-31 ", "").replace("", None)


def has_several_sheets(path: Path) -> bool:
    import fastexcel

    try:
        return len(fastexcel.read_excel(path.read_bytes()).sheet_names) > 1
    except fastexcel.FastExcelError:
        return False


def write_workbook(table: pl.DataFrame, target: Path, name: str) -> None:
    """Write one sheet, whose header stays in view. `name` is the file's name in messages."""
    import xlsxwriter

    _check_fits(table, name)
    options = {f"strings_to_{kind}": False for kind in ("formulas", "urls", "numbers")}
    try:
        with xlsxwriter.Workbook(str(target), options | {"constant_memory": True}) as workbook:
            sheet = workbook.add_worksheet()
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # {=A1}
            for position, cells in enumerate(table):
                spelling = _FORMATS.get(cells.dtype.base_type())
                lengths = cells.head(100).cast(pl.String).str.len_chars().drop_nulls()
                width = min(max([len(cells.name), *lengths]) + 2, _WIDEST_COLUMN)
                style = workbook.add_format({"num_format": spelling}) if spelling else None
                sheet.set_column(position, position, width, style)
            sheet.freeze_panes(1, 0)
            sheet.write_row(0, 0, table.columns, workbook.add_format({"bold": True}))
            for number, row in enumerate(_early_dates_as_text(table).iter_rows(), 1):
                sheet.write_row(number, 0, row)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error


def _check_fits(table: pl.DataFrame, name: str) -> None:
    text = pl.col(pl.String)
    is_odd = (text.str.len_chars() > _MAX_CHARACTERS) | text.str.contains(UNDECODED_BYTE)
    if table.height >= _MAX_ROWS or table.width > _MAX_COLUMNS:
        problem = f"{table.height:,} rows of {table.width:,} columns"
    elif any(cells.any() for cells in table.select(is_odd)):
        problem = f"a cell of over {_MAX_CHARACTERS:,} characters, or a path that is not UTF-8"
    else:
        return
    raise InputError(f"{name}: a workbook cannot hold {problem}. Write .csv or .parquet.")


def _early_dates_as_text(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(
        cells.dt.to_string("%F" if cells.dtype == pl.Date else "%F %T")
        for cells in table
        if cells.dtype.base_type() in _FORMATS and (cells.dt.year() < _FIRST_YEAR).any()
    )
