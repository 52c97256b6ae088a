"""The numbers in one table: ours, the PhenoCam Network's or a user's own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.errors import logger_of, suggest
from phenocli.frames.manifest import with_class_headers
from phenocli.indices.network_files import header_of, is_per_frame, summarise_table
from phenocli.indices.summaries import POOLED
from phenocli.numeric import Floats
from phenocli.seasons.breaks import view_history
from phenocli.seasons.calendar import as_ordinals
from phenocli.seasons.series import Break, Days, Doubt, Flags
from phenocli.tables.cells import match_names, name_key
from phenocli.tables.headers import MissingColumnError
from phenocli.tables.schema import (
    COLOURS,
    EXPOSURE,
    FRAMES,
    NUMBER,
    OTHERWISE,
    STALE,
    SUN_EVENTS,
    UNFAMILIAR,
    UNUSED,
    Column,
    Schema,
    class_columns,
    column_of,
    predicted_regions,
)
from phenocli.tables.table import Table

log = logger_of(__name__)

TIME = "time_local|date|datetime|timestamp|time"
_GREENNESS = "gcc_90|gcc90|gcc|gcc_75|gcc_50|gcc_mean"
STATISTICS = ("gcc_90", "gcc_75", "gcc_50", "gcc_mean")
NETWORK_FILE = re.compile(r"(.+)_([A-Z]{2}_\d{4})_((?:ndvi_)?(?:[13]day|roistats))")
_MISSING = -9999  # in the network's older files
# What no date needs, of a network's summary and of a manifest.
_UNUSED_DAILY = re.compile(r"(year|doy|image_count|int_flag)$|(midday|smooth|max|rcc|r|g|b)_")
_DAILY_GCC = re.compile("gcc_|outlierflag_")
_UNUSED_FRAMES = re.compile(
    "|".join((*SUN_EVENTS, *EXPOSURE, *set(COLOURS).difference(POOLED), "confidence"))
)
_GREENEST_SNOW = 0.37  # GCC; snow is grey, at a third, and this leaves room for a colour cast
_LOWEST = {"gcc": 0, "rcc": 0, "bcc": 0, "ndvi": -1}  # of the indices that go up to 1


@dataclass(frozen=True)
class Readings:
    """The rows that one table has for one camera and region, in the table's order."""

    table: str
    camera: str  # empty where the table does not say
    region: str
    kind: str  # "p" or "cover"; for greenness empty, or which of several statistics it is
    names: tuple[str, ...]  # one column of greenness, or the classes
    rows: Days  # in the table
    days: Days
    values: Floats  # (rows, names)
    flagged: Flags  # snow or an outlier; of classes, a frame that is unfamiliar
    counts: Days  # the frames behind each row
    species: str = ""
    otherwise: str = ""
    drawn_as: str = ""  # the mask or box of a model's region that has no name
    breaks: Sequence[Break] = ()
    doubts: Sequence[Doubt] = ()

    @property
    def is_classes(self) -> bool:
        return self.kind in ("p", "cover")


def columns_to_read(column: str | None, *, statistics: bool = False) -> Schema:
    """Name the numbers to parse at once and the columns to pass over, to save time and memory."""
    wanted = name_key(column or "?")

    def families(headers: Sequence[str]) -> dict[str, Column]:
        keys = dict(zip(headers, map(name_key, headers), strict=True))
        if "midday_filename" in keys.values():
            index = wanted if column else "gcc_90"
            needed = {"snow_flag", index, f"outlierflag_{index}"}
            is_chosen = index in keys.values() and not (statistics and not column)
            ours = {h: NUMBER for h, key in keys.items() if key in needed or _DAILY_GCC.match(key)}
            unused = [
                header
                for header, key in keys.items()
                if _UNUSED_DAILY.match(key) or (is_chosen and header in ours and key not in needed)
            ]
        else:
            ours = FRAMES.of(headers) if "path" in keys.values() else {}
            unused = [header for header in ours if _UNUSED_FRAMES.match(keys[header])]
        # The reader tells blank rows by the first column.
        return ours | {h: UNUSED for h in unused if keys[h] != wanted and h != headers[0]}

    return Schema({}, families)


def readings_in(table: Table, column: str | None, *, statistics: bool = False) -> list[Readings]:
    """Return the index in `column` (by default gcc_90) and the probabilities, if any.

    With `statistics`, it is each of `STATISTICS` that the table has, and no probabilities.
    """
    table = with_class_headers(table)
    classes = {} if statistics else _class_columns(table)
    found = list(classes_in(table)) if classes else []
    is_summarised = is_per_frame(table)
    if is_summarised:
        frames, table = table, replace(table, data=summarise_table(table), lines=None)
        if column and not table.find(column) and frames.find(column):
            # Of an index that the summary lacks, such as exg, each day's 90th percentile is taken.
            table, column = (
                (table, f"{column}_90") if table.find(f"{column}_90") else (frames, column)
            )
    if statistics and not column and (names := [name for name in STATISTICS if table.find(name)]):
        return [replace(part, kind=name) for name in names for part in _greenness(table, name)]
    if header := table.find(column or _GREENNESS):
        return [*_greenness(table, name_key(header)), *found]
    if column and not (classes and not table.find(_GREENNESS)):
        what = f"The daily summary of {table.name}" if is_summarised else table.name
        hint = suggest(column, table.columns)
        raise MissingColumnError(f"{what} has no column {column!r}.{hint}")
    if not classes:
        raise MissingColumnError(
            f"{table.name} has no "
            f"gcc{'' if statistics else ', p_<class> or cover_<class> columns'}. Pass the frames "
            f"through greenness{'' if statistics else ' or predict'} first."
        )
    return found


def _class_columns(table: Table) -> dict[tuple[str, str], dict[str, str]]:
    """Return the header of each class, by kind and region."""
    found = {("p", region): own for region, own in class_columns(table.columns, "p").items()}
    # Beside other series, `cover_` columns that no model wrote are the user's own.
    if predicted_regions(table.columns, "cover") or not (found or table.find(_GREENNESS)):
        found |= {("cover", r): own for r, own in class_columns(table.columns, "cover").items()}
    return found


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
    if (index := re.sub(r"_.*|\d+", "", name)) in _LOWEST:
        _check_range(table, name, values, lowest=_LOWEST[index])
    is_snow, is_outlier = (
        _numbers(table, flag) == 1 for flag in ("snow_flag", f"outlierflag_{name}")
    )
    is_kept, counts = _flags(table, "keep", True), np.ones(len(table), np.int64)
    for camera, region, rows, days in _by_camera(table, is_kept, "roi"):
        flagged = is_snow[rows] | is_outlier[rows]
        if index == "gcc" and _is_green(values[rows], is_snow[rows]):
            where = f"{table.name} ({camera} {region})" if camera else table.name
            log.warning("%s: snow_flag is set on the greenest days, so it is ignored.", where)
            flagged = is_outlier[rows]
        own = values[rows, None], flagged, counts[rows]
        part = Readings(table.name, camera, region, "", (name,), rows, days, *own)
        yield _with_views(part, table, "", "species|roi_species")


def _is_green(gcc: Floats, is_snow: Flags) -> bool:
    """Tell that most of the greenest tenth of days pass for snow, as white gravel or water can."""
    if not (is_snow & (gcc > _GREENEST_SNOW)).any():
        return False
    greenest = gcc >= np.nanquantile(gcc, 0.9)
    return bool(is_snow[greenest].mean() > 0.5 and np.median(gcc[greenest]) > _GREENEST_SNOW)


def classes_in(table: Table) -> Iterator[Readings]:
    """Yield each camera's and region's probabilities, from the rows that are kept and not stale."""
    is_current = _flags(table, "keep", True)
    is_current &= ~table.text(STALE).str.contains("(?i)predict").fill_null(False).to_numpy()
    for (kind, region), headers in _class_columns(table).items():
        values = np.column_stack([table.numbers(name).to_numpy() for name in headers.values()])
        for header, column in zip(headers.values(), values.T, strict=True):
            _check_range(table, header, column, lowest=0)
        unfamiliar, counted, otherwise, predicted, species = (
            column_of(name, region)
            for name in (UNFAMILIAR, "image_count", OTHERWISE, "predicted", "roi_species")
        )
        is_unfamiliar = _flags(table, unfamiliar, False) & (kind == "p")
        counts = np.nan_to_num(_numbers(table, counted), nan=1).clip(1).astype(np.int64)
        spelling = match_names(headers, table.names(predicted).drop_nulls().unique().sort())
        classes = [spelling.get(name, name) for name in headers]
        absences = table.names(otherwise).fill_null("")
        usable = is_current & ~np.isnan(values).all(axis=1)
        masks = None if region else "cover_roi" if kind == "cover" else "predicted_roi"
        for camera, mask, rows, days in _by_camera(table, usable, masks):
            # Cameras in one table may have had different models, each with its own classes.
            has = np.flatnonzero(~np.isnan(values[rows]).all(axis=0))
            own = values[rows][:, has], is_unfamiliar[rows], counts[rows]
            if (is_missing := np.isnan(own[0]).any(axis=1)).any():
                row = int(rows[is_missing.argmax()])
                raise table.error(row, "some probabilities are missing. Run predict on all frames.")
            names = tuple(classes[index] for index in has.tolist())
            part = Readings(table.name, camera, region, kind, names, rows, days, *own)
            part = replace(part, otherwise=absences[int(rows[0])], drawn_as=mask)
            yield _with_views(part, table, region, f"{species}|species")


def _with_views(part: Readings, table: Table, region: str, species: str) -> Readings:
    """Add the species and the history of views, and blank what was measured out of view."""
    if table.find(species):
        named = table.names(species)[part.rows].drop_nulls().unique()
        part = replace(part, species=named[0] if len(named) == 1 else "")
    view, view_reason = (column_of(name, region) for name in ("view", "view_reason"))
    if not table.find(view) or table.text(view).str.contains(r"^[^0-9]").any():
        return part  # a user's own column of that name may hold words
    breaks, doubts = view_history(
        part.days, table.numbers(view)[part.rows], table.text(view_reason)[part.rows]
    )
    values = part.values.copy()
    for doubt in doubts:
        values[doubt.is_unusable & (doubt.first <= part.days) & (part.days <= doubt.last)] = np.nan
    return replace(part, values=values, breaks=breaks, doubts=doubts)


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
    header, named = header_of(table), NETWORK_FILE.match(Path(table.name).name)
    site, region = named.group(1, 2) if named else ("", "")
    if header.get("veg_type") and header.get("roi_id_number"):
        region = f"{header['veg_type']}_{header['roi_id_number']}"
    return header.get("site") or site, region
