"""The files of the network as a whole: all cameras' tables in one, and the data package."""

import csv
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from phenocli import __version__
from phenocli.config import TABLES, CameraSettings, folder_name
from phenocli.errors import InputError
from phenocli.exposure.stage import SHIPPED_MODEL
from phenocli.nightly.recovery import Ledger
from phenocli.tables.cells import readable
from phenocli.tables.files import file_digest, file_stamp
from phenocli.tables.reader import read_table
from phenocli.tables.schema import (
    DAILY,
    DATES,
    FORECAST_COLUMNS,
    FRAMES,
    HEALTH,
    SEASONS,
    SERIES,
    Schema,
)
from phenocli.tables.writer import render_csv

SCHEMAS = {
    "frames.csv": FRAMES,
    "daily.csv": DAILY,
    "series.csv": SERIES,
    "dates.csv": DATES,
    "seasons.csv": SEASONS,
    "forecast.csv": DATES,
    "health.csv": HEALTH,
}
_JOINED = ("daily.csv", "dates.csv", "forecast.csv")
_FIELD_TYPES = {
    pl.Boolean: {"type": "boolean"},
    pl.Int64: {"type": "integer"},
    pl.Float64: {"type": "number"},
    pl.Date: {"type": "date"},
    pl.Datetime: {"type": "datetime", "format": "%Y-%m-%d %H:%M:%S"},
}


def join_tables(ledger: Ledger, cameras: Mapping[str, CameraSettings]) -> None:
    """Write each of the network's tables from the cameras' own, if one of those has changed."""
    for name in _JOINED:
        files = [ledger.folder / folder_name(camera) / name for camera in sorted(cameras)]
        stamps = [file_stamp(file) for file in (*files, ledger.folder / name)]
        if stamps == ledger.notes.get(f"parts of {name}"):
            continue
        parts = []
        for file in files:
            with suppress(InputError):  # its camera has failed, and a finding says why
                parts.append(read_table(file, ["date"], SCHEMAS[name]).typed(SCHEMAS[name]))
        if parts:
            table = pl.concat(parts, how="diagonal_relaxed")
            ours = [column for column in SCHEMAS[name].columns if column in table.columns]
            first = FORECAST_COLUMNS if name == "forecast.csv" else ours
            table = table[list(dict.fromkeys((*first, *table.columns)))]
            ledger.write(name, b"".join(render_csv(table, SCHEMAS[name])))
            ledger.note(f"parts of {name}", [*stamps[:-1], file_stamp(ledger.folder / name)])


def provenance(settings: CameraSettings, masks: set[str]) -> dict[str, Any]:
    """Return a camera's settings, and the SHA-256 of each file that its results rest on."""
    files = {path for key, path in settings.files() if key != "frames"} | set(map(Path, masks))
    files |= {path for folder in files if folder.is_dir() for path in folder.iterdir()}
    digests = {str(path): file_digest(path) for path in sorted(files) if path.is_file()}
    if not settings.exposure_model:
        digests["the shipped exposure model"] = file_digest(SHIPPED_MODEL)
    given = settings.model_dump(exclude_none=True)
    return {"version": __version__, "settings": given, "sha256": digests}


def write_data_package(ledger: Ledger, cameras: Mapping[str, CameraSettings]) -> None:
    """Describe the tables as a Frictionless data package, with how each camera's were made."""
    output = ledger.folder
    resources = list(_resources(output, "", (*_JOINED, "health.csv")))
    made_with = {}
    for camera in sorted(cameras):
        resources += _resources(output, folder_name(camera), TABLES)
        made_with[readable(camera)] = Ledger(output / folder_name(camera)).notes.get("provenance")
    package = {
        "profile": "tabular-data-package",
        "name": "phenocli-results",
        "title": "Camera phenology",
        "description": f"Written by phenocli {__version__}. Times are on each site's clock.",
        "resources": resources,
        "phenocli": {"version": __version__, "cameras": made_with},
    }
    ledger.write("datapackage.json", json.dumps(package, indent=1).encode() + b"\n")


def _resources(output: Path, folder: str, names: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    # A resource's name may hold only lower-case letters, digits and -._/
    prefix = quote(folder, safe="", errors="surrogateescape").lower().replace("%", "-")
    for name in filter(lambda name: (output / folder / name).is_file(), names):
        with (output / folder / name).open(
            encoding="utf-8", errors="replace", newline=""
        ) as stream:
            headers = next(csv.reader(stream), [])
        yield {
            "name": f"{prefix.replace('~', '-7e')}.{name.removesuffix('.csv')}".lstrip("."),
            "path": readable(f"{folder}/{name}" if folder else name),
            "profile": "tabular-data-resource",
            "format": "csv",
            "encoding": "utf-8",
            "schema": {"fields": list(_fields(headers, SCHEMAS[name]))},
        }


def _fields(headers: list[str], schema: Schema) -> Iterator[dict[str, Any]]:
    ours = schema.of(headers)
    for header in headers:
        field = {"name": header, "type": "string"}
        if column := ours.get(header):
            field |= _FIELD_TYPES.get(column.dtype.base_type(), {})
            field |= {"unit": column.unit} if column.unit else {}
        yield field
