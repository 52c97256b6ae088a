"""The numbers in one table: ours, the PhenoCam Network's or a user's own."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.errors import InputError, suggest
from phenocli.indices.network_files import header_of, is_per_frame, summarise_table
from phenocli.numeric import Floats
from phenocli.seasons.calendar import as_ordinals
from phenocli.seasons.series import Days, Flags
from phenocli.tables.cells import match_names, name_key
from phenocli.tables.schema import OTHERWISE, STALE, UNFAMILIAR
from phenocli.tables.table import Table

log = logging.getLogger(__name__)

TIME = "time_local|date|datetime|timestamp|time"
_GREENNESS = "gcc_90|gcc90|gcc|gcc_75|gcc_50|gcc_mean"
_NETWORK_FILE = re.compile(r"(.+)_([A-Z]{2}_\d{4})_(?:ndvi_)?(?:[13]day|roistats)")
_MISSING = -9999  # in the network's older files


@dataclass(frozen=True)
class Readings:
    """The rows that one table has for one camera and region, in the table's order."""

    table: str
    camera: str  # empty where the table does not say
    region: str
    names: tuple[str, ...]  # one column of greenness, or p_<class> for each class
    days: Days
    values: Floats  # (rows, names)
    flagged: Flags
    counts: Days  # the frames behind each row
    otherwise: str = ""

    @property
    def is_probability(self) -> bool:
        return self.names[0].startswith("p_")


def readings_in(table: Table, column: str | None) -> list[Readings]:
    """Return the greenness in `column` (by default gcc_90) and the probabilities, if any."""
    classes = _class_columns(table)
    found = list(probabilities_in(table))
    is_summarised = is_per_frame(table)
    if is_summarised:
        table = replace(table, data=summarise_table(table), lines=None)
    if header := table.find(column or _GREENNESS):
        return [*_greenness(table, name_key(header)), *found]
    if column:
        what = f"The daily summary of {table.name}" if is_summarised else table.name
        raise InputError(f"{what} has no column {column!r}.{suggest(column, table.columns)}")
    if not classes:
        raise InputError(
            f"{table.name} has no gcc and no p_<class> columns. "
            "Pass the frames through greenness or predict first."
        )
    return found


def _class_columns(table: Table) -> list[str]:
    """Return the `p_<class>` headers. `P_total` is phosphorus, unless all headers are recased."""
    start = "p_"
    if predicted := table.find("predicted"):
        start = "[pP][_ ]" if predicted[0] == "P" else "p[_ ]"
    return [name for name in table.columns if re.match(f"{start}.", name)]


def _flags(table: Table, column: str, default: bool) -> Flags:
    if not table.find(column):
        return np.full(len(table), default)
    return table.booleans(column).fill_null(default).to_numpy()


def _numbers(table: Table, column: str) -> Floats:
    if not table.find(column):
        return np.full(len(table), np.nan)
    values = table.numbers(column).to_numpy()
    return np.where(values == _MISSING, np.nan, values)


def _greenness(table: Table, name: str) -> Iterator[Readings]:
    values = _numbers(table, name)
    _check_range(table, name, values, lowest=0 if "cc" in name else -1)
    flagged = (_numbers(table, "snow_flag") == 1) | (_numbers(table, f"outlierflag_{name}") == 1)
    for camera, region, rows, days in _by_camera(table, _flags(table, "keep", True), "roi"):
        own, counts = values[rows, None], np.ones(len(rows), np.int64)
        yield Readings(table.name, camera, region, (name,), days, own, flagged[rows], counts)


def probabilities_in(table: Table) -> Iterator[Readings]:
    """Yield each camera's probabilities, from the rows that are kept, familiar and not stale."""
    headers = _class_columns(table)
    if not headers:
        return
    values = np.column_stack([table.numbers(header).to_numpy() for header in headers])
    for header, column in zip(headers, values.T, strict=True):
        _check_range(table, header, column, lowest=0)
    usable = _flags(table, "keep", True) & ~np.isnan(values).all(axis=1)
    usable &= ~_flags(table, UNFAMILIAR, False)
    usable &= ~table.text(STALE).str.contains("(?i)predict").fill_null(False).to_numpy()
    counts = np.nan_to_num(_numbers(table, "image_count"), nan=1).clip(1).astype(np.int64)
    otherwise = table.names(OTHERWISE).fill_null("")
    classes = [header[2:] for header in headers]
    spelling = match_names(classes, table.names("predicted").drop_nulls().unique().sort())
    for camera, _, rows, days in _by_camera(table, usable, None):
        # Cameras in one table may have had different models, each with its own classes.
        has = np.flatnonzero(~np.isnan(values[rows]).all(axis=0))
        own = values[rows][:, has]
        if np.isnan(own).any():
            row = int(rows[np.isnan(own).any(axis=1).argmax()])
            raise table.error(row, "some probabilities are missing. Run predict on all frames.")
        names = tuple(f"p_{spelling.get(classes[i], classes[i])}" for i in has.tolist())
        unflagged, absence = np.zeros(len(rows), bool), otherwise[int(rows[0])]
        yield Readings(table.name, camera, "", names, days, own, unflagged, counts[rows], absence)


def _check_range(table: Table, name: str, values: Floats, *, lowest: int) -> None:
    if (wrong := (values < lowest) | (values > 1)).any():
        row = int(wrong.argmax())
        raise table.error(
            row,
            f"{name} is {values[row]:g}, and must be from {lowest} to 1. "
            "Divide percentages by 100, and leave missing values empty.",
        )


def _by_camera(
    table: Table, usable: Flags, region: str | None
) -> Iterator[tuple[str, str, Days, Days]]:
    """Yield each camera and region with its usable, dated rows and their days."""
    days = as_ordinals(table.plausible_times(TIME))
    if undated := int((usable & (days == 0)).sum()):
        log.info("%s: %d rows without a date are left out.", table.name, undated)
    rows = np.flatnonzero(usable & (days > 0))
    site, code = _network_names(table)
    columns: Sequence[tuple[str, str]] = ("camera|site", site), (region or "", code)
    if not any(column and table.find(column) for column, _ in columns):
        if len(rows):
            yield site, code, rows, days[rows]
        return
    cameras, regions = (table.names(column).fill_null(name)[rows] for column, name in columns)
    named = pl.DataFrame({"camera": cameras, "region": regions, "row": rows})
    for (camera, name), own in named.group_by("camera", "region", maintain_order=True):
        yield camera, name, own["row"].to_numpy(), days[own["row"].to_numpy()]


def _network_names(table: Table) -> tuple[str, str]:
    """Return the site and a region such as DB_1000, from the header or else the file's name."""
    header, named = header_of(table), _NETWORK_FILE.match(Path(table.name).name)
    site, region = named.groups() if named else ("", "")
    if header.get("veg_type") and header.get("roi_id_number"):
        region = f"{header['veg_type']}_{header['roi_id_number']}"
    return header.get("site") or site, region
