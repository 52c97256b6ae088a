"""Where results go, and the checks that an output replaces nothing but an earlier output."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from phenocli.errors import UsageError, setting
from phenocli.frames.finding import has_image_suffix
from phenocli.tables import workbooks
from phenocli.tables.files import check_writable
from phenocli.tables.reader import FilePath, is_path
from phenocli.tables.schema import Schema
from phenocli.tables.writer import STANDARD_OUTPUT, as_written, write_table

_NOT_TABLES = (".onnx", ".json", ".safetensors", ".yaml", ".yml", ".sqlite")
_OTHER_WORKBOOKS = (".xls", ".xlsm", ".ods")
_PLOTS = (".png", ".svg", ".pdf")


def table_target(out: FilePath | None) -> Path | None:
    """Return where a table goes. Replacing what /dev/stdout leads to would undo a `>>`."""
    if out is None:
        return None
    return STANDARD_OUTPUT if Path(out) == Path("/dev/stdout") else Path(out)


def names_folder(out: FilePath) -> bool:
    """Tell a folder that is there, or one that ends with a slash and is yet to be made."""
    return os.fspath(out).endswith(("/", os.sep)) or Path(out).is_dir()


def deliver(table: pl.DataFrame, schema: Schema | None, out: FilePath | None) -> pl.DataFrame:
    """Round a new table to the digits that are written, write it if asked to, and return it."""
    table = as_written(table, schema)
    if target := table_target(out):
        write_table(table, target, schema)
    return table


def check_output_file(target: Path, name: str = "out") -> None:
    """Refuse a picture's name, and a file that cannot be written."""
    if has_image_suffix(target.name):
        raise UsageError(
            f"{setting(name, target)} names a picture, and pictures are never overwritten."
        )
    check_writable(target)


def check_outputs(outputs: Mapping[str, FilePath | None], inputs: Iterable[object] = ()) -> None:
    """Refuse tables that would replace an input, each other, or a file that is no table.

    `outputs` are by the name of their setting. Of `inputs`, only paths count.
    """
    taken = {Path(source).resolve(): "one of the inputs" for source in inputs if is_path(source)}
    printed = [name for name, out in outputs.items() if table_target(out) == STANDARD_OUTPUT]
    if len(printed) > 1:
        both = " and ".join(map(setting, printed))
        raise UsageError(f"{both} would both go to standard output. Name a file for one.")
    for name, out in outputs.items():
        if out is None or name in printed:
            continue
        target, given = Path(out), setting(name, out)
        if names_folder(out) and not target.is_dir():
            raise UsageError(f"{given} names a folder. Name a file, such as table.csv.")
        check_output_file(target, name)
        suffix = target.suffix.lower()
        if target.resolve() in taken:
            raise UsageError(f"{given} is {taken[target.resolve()]}. Name another file.")
        if suffix in _OTHER_WORKBOOKS:
            raise UsageError(f"{given} cannot be written. End a workbook's name in .xlsx.")
        if suffix in _NOT_TABLES and target.exists():
            raise UsageError(f"{given} is not a table, and would be lost. Name a CSV.")
        if suffix == workbooks.SUFFIX and target.is_file() and workbooks.has_several_sheets(target):
            raise UsageError(f"{given} has several sheets, which would be lost. Name another file.")
        taken[target.resolve()] = f"{setting(name)} as well"


def check_plot_path(path: Path, name: str = "plot") -> None:
    """Refuse a wrong suffix, and a PNG that is a frame or a mask and not an earlier plot."""
    if path.suffix.lower() not in _PLOTS:
        raise UsageError(f"Cannot draw a plot as {path}. End its name in .png, .svg or .pdf.")
    check_writable(path)
    if path.is_file():
        with path.open("rb") as stream:
            start = stream.read(256)
        if start.startswith(b"\x89PNG") and b"Matplotlib" not in start:
            raise UsageError(
                f"{setting(name, path)} is a picture, and would be lost. Name another file."
            )
