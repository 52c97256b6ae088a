"""The numbers in one table: ours, the PhenoCam Network's or a user's own."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from phenocli.errors import InputError, suggest
from phenocli.frames import columns as known
from phenocli.indices.roistats import header_of
from phenocli.indices.tables import is_per_frame, summarise_table
from phenocli.numeric import Floats
from phenocli.seasons.series import Days, Flags
from phenocli.tables.arrays import read_numbers
from phenocli.tables.cells import name_key
from phenocli.tables.reader import Table
from phenocli.tables.times import read_plausible_times

log = logging.getLogger(__name__)

TIME = "time_local|date|datetime|timestamp|time"
_GREENNESS = "gcc_90|gcc90|gcc|gcc_75|gcc_50|gcc_mean"
_NETWORK_FILE = re.compile(r"(.+)_([A-Z]{2}_\d{4})_(?:ndvi_)?(?:[13]day|roistats)")
_MISSING = -9999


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
    otherwise: str = ""

    @property
    def is_probability(self) -> bool:
        return self.names[0].startswith("p_")


def readings_in(table: Table, column: str | None) -> list[Readings]:
    """Return the greenness in `column` (by default gcc_90) and the probabilities, if any."""
    classes = _class_columns(table)
    found = list(_probabilities(table, classes)) if classes else []
    is_summarised = is_per_frame(table)
    if is_summarised:
        table = replace(summarise_table(table, 1), preamble=table.preamble)
    name = name_key(column) if column else table.first_of(_GREENNESS)
    if table.index(name) is not None:
        return [*_greenness(table, name), *found]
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
    if (index := table.index("predicted")) is not None:
        start = "[pP][_ ]" if table.columns[index][0] == "P" else "p[_ ]"
    return [name for name in table.columns if re.match(f"{start}.", name)]


def _is_kept(table: Table) -> Flags:
    return np.array([keep is not False for keep in table.booleans("keep")], bool)


def _greenness(table: Table, name: str) -> Iterator[Readings]:
    (values,) = read_numbers(table, [name])
    values[values == _MISSING] = np.nan
    _check_range(table, name, values, lowest=0 if "cc" in name else -1)
    flags = read_numbers(table, ["snow_flag", f"outlierflag_{name}"])
    flagged = (flags[0] == 1) | (flags[1] == 1)
    for camera, region, rows, days in _by_camera(table, _is_kept(table), table.names("roi")):
        own = values[rows, None]
        yield Readings(table.name, camera, region, (name,), days, own, flagged[rows])


def _probabilities(table: Table, headers: Sequence[str]) -> Iterator[Readings]:
    columns = read_numbers(table, [name_key(header) for header in headers])
    for header, values in zip(headers, columns, strict=True):
        _check_range(table, header, values, lowest=0)
    values = np.column_stack(columns)
    usable = _is_kept(table) & ~np.isnan(values).all(axis=1)
    usable &= ~np.array([bool(cell) for cell in table.booleans(known.UNFAMILIAR)], bool)
    usable &= ~np.array(
        [
            known.is_stale({known.STALE: cell}, known.PREDICT_STAGE)
            for cell in table.cells(known.STALE)
        ],
        bool,
    )
    otherwise = table.names(known.OTHERWISE)
    spelling = {name_key(name): name for name in dict.fromkeys(table.names("predicted"))}
    classes = [spelling.get(name_key(header[2:]), header[2:]) for header in headers]
    for camera, _, rows, days in _by_camera(table, usable, [""] * len(usable)):
        # Cameras in one table may have had different models, each with its own classes.
        has = np.flatnonzero(~np.isnan(values[rows]).all(axis=0))
        own = values[rows][:, has]
        if np.isnan(own).any():
            row = int(rows[np.isnan(own).any(axis=1).argmax()])
            raise table.error(row, "some probabilities are missing. Run predict on all frames.")
        names = tuple(f"p_{classes[index]}" for index in has.tolist())
        unflagged = np.zeros(len(rows), bool)
        yield Readings(table.name, camera, "", names, days, own, unflagged, otherwise[rows[0]])


def _check_range(table: Table, name: str, values: Floats, *, lowest: int) -> None:
    if (wrong := (values < lowest) | (values > 1)).any():
        row = int(wrong.argmax())
        raise table.error(
            row,
            f"{name} is {values[row]:g}, and must be from {lowest} to 1. "
            "Divide percentages by 100, and leave missing values empty.",
        )


def _by_camera(
    table: Table, usable: Flags, regions: Sequence[str]
) -> Iterator[tuple[str, str, Days, Days]]:
    """Yield each camera and region with its usable, dated rows and their days."""
    site, code = _network_names(table)
    times = read_plausible_times(table, table.first_of(TIME))
    days = np.array([time.toordinal() if time else 0 for time in times], np.int64)
    if undated := int((usable & (days == 0)).sum()):
        log.info("%s: %d rows without a date are left out.", table.name, undated)
    cameras = table.names("camera|site")
    groups = defaultdict(list)
    for row in np.flatnonzero(usable & (days > 0)).tolist():
        groups[cameras[row] or site, regions[row] or code].append(row)
    for (camera, region), rows in groups.items():
        yield camera, region, np.array(rows), days[rows]


def _network_names(table: Table) -> tuple[str, str]:
    """Return the site and a region such as DB_1000, from the header or else the file's name."""
    header, named = header_of(table), _NETWORK_FILE.match(Path(table.name).name)
    site, region = named.groups() if named else ("", "")
    if header.get("veg_type") and header.get("roi_id_number"):
        region = f"{header['veg_type']}_{header['roi_id_number']}"
    return header.get("site") or site, region
