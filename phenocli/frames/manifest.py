"""The manifest: a table with one row per frame, its verdicts and its order.

While frames are worked on, a manifest always has the columns of `_ALWAYS`. Those whose names begin
with `phenocli:` are private, and `published` drops them.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from itertools import product

import polars as pl

from phenocli.frames.cameras import INFRARED_MARK
from phenocli.frames.finding import IMAGE_SUFFIXES
from phenocli.frames.frame import Frame
from phenocli.tables.cells import UNDECODED_BYTE, cell_to_path, match_names, name_key, path_to_cell
from phenocli.tables.reader import Source, read_table
from phenocli.tables.schema import (
    FRAMES,
    IDENTITY,
    LATER_REASONS,
    OTHERWISE,
    SUN_EVENTS,
    TIME,
    VERDICT,
    column_of,
    predicted_regions,
)
from phenocli.tables.table import Table

ROOT = "phenocli:root"  # the input folder that the frame was found under
TABLE, LINE = "phenocli:table", "phenocli:line"  # where it was listed, if not found in a folder
OFFSET = "phenocli:offset"  # of time_local from UTC, in seconds; null for a wall clock
WHY_UNDATED = "phenocli:why_undated"
NAME, EXIF, TIME_FORMAT, MTIME, MANIFEST = "name", "exif", "time_format", "mtime", "manifest"
BANNER, INTERVAL = "banner", "interval"
CORRECTED = "+clock"  # ends the time_source of a frame whose time an event has corrected

_READ_ONCE = (TIME_FORMAT, BANNER, INTERVAL)
_PRIVATE = {ROOT: pl.String, TABLE: pl.String, LINE: pl.Int64, OFFSET: pl.Int32}
_ALWAYS = (*IDENTITY, "time_source", *VERDICT, LATER_REASONS)
_SEPARATOR = re.escape(os.sep)
FOLDER = pl.col("path").str.replace(f"{_SEPARATOR}[^{_SEPARATOR}]*$", "").alias("folder")


def completed(table: pl.DataFrame, columns: Iterable[str] = ()) -> pl.DataFrame:
    """Add the private columns that a table lacks, and after them `columns` and the usual ones.

    A frame without a verdict is kept.
    """
    dtypes = _PRIVATE | FRAMES.dtypes([*IDENTITY, *columns, *_ALWAYS])
    lacking = [name for name in dtypes if name not in table.columns]
    table = table.with_columns(pl.lit(None, dtypes[name]).alias(name) for name in lacking)
    return table.with_columns(pl.col("keep").fill_null(True))


def given_columns(manifest: pl.DataFrame) -> list[str]:
    """Name the columns that the input tables had: those added on reading stand after ROOT."""
    return manifest.columns[: manifest.columns.index(ROOT)]


def published(manifest: pl.DataFrame, *, kept_only: bool = False) -> pl.DataFrame:
    """Return the manifest as users get it. `later_reasons` comes last, if a frame has any."""
    if kept_only:
        manifest = manifest.filter("keep")
    later = manifest[LATER_REASONS]
    manifest = manifest.drop(*_PRIVATE, WHY_UNDATED, LATER_REASONS, strict=False)
    return manifest.with_columns(later) if later.count() else manifest


def sparing_users_columns(manifest: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Make way for the columns `names`: a user's own `snow` becomes `user_snow`."""
    ours = FRAMES.of(manifest.columns)
    for name, header in match_names(names, manifest.columns).items():
        if header not in ours:
            manifest = manifest.rename({header: _users_name(name, manifest.columns)})
    return manifest


def _users_name(name: str, headers: Sequence[str]) -> str:
    own = f"user_{name}"
    return _users_name(own, headers) if match_names([own], headers) else own


def in_order(manifest: pl.DataFrame) -> pl.DataFrame:
    """Order by camera, time and path. Undated frames come last."""
    time = pl.coalesce(optional(manifest, "time_utc"), "time_local")
    order = manifest.select(pl.arg_sort_by("camera", time, "path", nulls_last=True)).to_series()
    return manifest if order.is_sorted() else manifest[order]


def optional(manifest: pl.DataFrame, column: str) -> pl.Expr:
    """Return one of our columns, or nulls if the manifest lacks it."""
    if column in manifest.columns:
        return pl.col(column)
    dtype = FRAMES.dtypes([column]).get(column, pl.String)
    return pl.repeat(None, pl.len(), dtype=dtype).alias(column)


def spread(rows: pl.DataFrame, where: pl.Series) -> pl.DataFrame:
    """Undo `filter(where)`, with nulls in the rows that it left out."""
    if rows.height == len(where):
        return rows
    places = pl.select(pl.when(where).then(where.cum_sum() - 1)).to_series()
    return pl.DataFrame([column.gather(places) for column in rows])


def listed_at(manifest: pl.DataFrame, row: int) -> str:
    """Name the table and line that listed a frame. It is empty for one found in a folder."""
    table, line = manifest[TABLE][row], manifest[LINE][row]
    return f"{cell_to_path(table)} {line}" if table else ""


def paths_of(manifest: pl.DataFrame) -> list[str]:
    """Return the frames' paths as the operating system spells them."""
    cells = manifest["path"]
    paths: list[str] = cells.to_list()
    return list(map(cell_to_path, paths)) if cells.str.contains(UNDECODED_BYTE).any() else paths


def path_column(paths: Iterable[str]) -> pl.Series:
    """Undo `paths_of`."""
    return pl.Series("path", list(map(path_to_cell, paths)), pl.String)


def frames_of(manifest: pl.DataFrame) -> list[Frame]:
    """Return what a worker needs to know of each row."""
    times = manifest["time_local"].to_list()
    for row in manifest[OFFSET].is_not_null().arg_true():
        zone = timezone(timedelta(seconds=manifest[OFFSET][row]))
        times[row] = times[row].replace(tzinfo=zone)
    return list(map(Frame, paths_of(manifest), manifest["camera"].fill_null("").to_list(), times))


def manifest_of_frames(frames: Sequence[Frame]) -> pl.DataFrame:
    """Undo `frames_of`. All the frames are kept."""
    cameras = pl.Series("camera", [frame.camera or None for frame in frames], pl.String)
    times = time_columns([frame.time for frame in frames])
    return completed(pl.DataFrame([path_column(frame.path for frame in frames), cameras, *times]))


def time_columns(times: Sequence[datetime | None]) -> pl.DataFrame:
    """Split naive and aware times into `time_local` and OFFSET."""
    offsets = [time and time.utcoffset() for time in times]
    if offsets.count(None) < len(times):
        times = [time and time.replace(tzinfo=None) for time in times]
    seconds = pl.Series(OFFSET, offsets, pl.Duration("us")).dt.total_seconds().cast(pl.Int32)
    return pl.DataFrame([pl.Series("time_local", times, TIME.dtype), seconds])


def with_instants(manifest: pl.DataFrame) -> pl.DataFrame:
    """Write `time_utc` where the source of an instant is one that sunfilter does not read again."""
    is_instant = pl.col(OFFSET).is_not_null() & pl.col("time_source").is_in([MTIME, *_READ_ONCE])
    if not manifest.select(is_instant.any()).item():
        return manifest
    instant = pl.col("time_local") - pl.duration(seconds=OFFSET)
    utc = pl.when(is_instant).then(instant).otherwise(optional(manifest, "time_utc"))
    if "time_utc" in manifest.columns:
        return manifest.with_columns(time_utc=utc)
    place = manifest.columns.index("time_local") + 1
    return manifest.clone().insert_column(place, utc.alias("time_utc"))


def infrared_twins() -> pl.Expr:
    """Tell the rows with PhenoCam's `site_IR_...` name."""
    return pl.col("path").str.contains(f"{INFRARED_MARK}[^{_SEPARATOR}]*$")


def unscreened_infrared(manifest: pl.DataFrame) -> pl.Expr:
    """Tell an infrared twin, unless score-exposure has seen it and was told to keep it."""
    return infrared_twins() & optional(manifest, "exposure_score").is_null()


def awaits(own_reasons: Collection[str]) -> pl.Expr:
    """Tell the rows that a stage which gives `own_reasons` is to look at."""
    return pl.col("keep") | pl.col("reason").is_in(list(own_reasons)).fill_null(False)


def rejected_only_for(reasons: Collection[str]) -> pl.Expr:
    """Tell the rows that are kept, or have no other reasons against them than these."""
    return awaits(reasons) & without_words(pl.col(LATER_REASONS), reasons).is_null()


def judge(
    manifest: pl.DataFrame,
    reason: pl.Expr | pl.Series,
    own_reasons: Collection[str],
    where: pl.Expr | pl.Series | bool = True,
) -> pl.DataFrame:
    """Replace a stage's earlier verdicts by `reason`, which is null for a frame that it keeps.

    Rejections by other stages or by the user stay in their place: the first is `reason`, and the
    others are `later_reasons`.
    """
    verdicts = manifest.select(*VERDICT, LATER_REASONS, fresh=reason, due=where)
    fresh, is_due, goes_first = pl.col("fresh"), pl.col("due"), awaits(own_reasons)
    others = without_words(pl.col(LATER_REASONS), own_reasons)
    is_new = ~goes_first & fresh.ne_missing(pl.col("reason"))
    reasons = [pl.when(goes_first).then(fresh), others, pl.when(is_new).then(fresh)]
    joined = pl.concat_str(reasons, separator=" ", ignore_nulls=True).replace("", None)
    first, rest = joined.str.splitn(" ", 2).struct[0], joined.str.splitn(" ", 2).struct[1]
    is_replaced = is_due & goes_first
    judged = verdicts.lazy().select(
        keep=pl.when(is_replaced).then(joined.is_null()).otherwise("keep"),
        reason=pl.when(is_replaced).then(first).otherwise("reason"),
        later_reasons=pl.when(is_replaced)
        .then(rest)
        .when(is_due)
        .then(joined)
        .otherwise(LATER_REASONS),
    )
    return manifest.with_columns(judged.collect())


def without_words(text: pl.Expr, words: Collection[str]) -> pl.Expr:
    """Take `words` out of a list that is separated by spaces. An empty list is null."""
    others = pl.element().filter(~pl.element().is_in(list(words)))
    return text.str.extract_all(r"\S+").list.eval(others).list.join(" ").replace("", None)


def read_manifest(source: Source) -> pl.DataFrame:
    return manifest_of(read_table(source, ["path"], FRAMES))


def manifest_of(table: Table) -> pl.DataFrame:
    """Take over a table with a `path` column, undoing what a spreadsheet did to it."""
    table = with_class_headers(table)
    if (reason := table.find("reason")) and not table.find("keep"):
        # Without `keep` beside it this column is the user's own, and must not be overwritten.
        renamed = table.data.rename({reason: _users_name("reason", table.columns)})
        table = replace(table, data=renamed)
    headers = [h for name in ("time_local", "time_utc", *SUN_EVENTS) if (h := table.find(name))]
    times = dict(zip(map(name_key, headers), table.times_and_offsets(*headers), strict=True))
    table = replace(table, data=table.data.with_columns(clock for clock, _ in times.values()))
    table.check_decoded("label")
    paths = _absolute_paths(table)
    listing = table.place(0).rpartition(" ")[0] if len(table) else ""  # as in "good.csv, line"
    manifest = completed(
        table.typed(FRAMES).with_columns(
            paths,
            pl.lit(path_to_cell(_common_folder(paths))).alias(ROOT),
            pl.lit(path_to_cell(listing)).alias(TABLE),
            (pl.row_index() + 1 if table.lines is None else table.lines).cast(pl.Int64).alias(LINE),
        )
    )
    offsets = {name: offset.dt.total_seconds() for name, (_, offset) in times.items()}
    is_rejected = ~pl.col("keep")
    return manifest.with_columns(
        *_times(manifest, offsets.get("time_local"), offsets.get("time_utc")),
        pl.when(is_rejected).then("reason"),
        pl.when(is_rejected).then(LATER_REASONS),
    )


def with_class_headers(table: Table) -> Table:
    """Spell the headers of probabilities as `p_<class>` again, where they were retyped.

    `P_total` is phosphorus, unless `predicted` has a capital too or the answers name that class.
    """
    headers = [header for header in table.columns if re.match("(P_|[pP] ).", header)]
    if not headers or not (regions := predicted_regions(table.columns, "p")):
        return table
    is_recased = any(re.match("P(?i:redicted)", header) for header in table.columns)
    if not is_recased and any(header[0] == "P" for header in headers):
        answers = {
            name_key(column_of(name, region))
            for region, column in product(regions, ("predicted", OTHERWISE))
            for name in table.names(column_of(column, region)).drop_nulls().unique()
        }
        headers = [h for h in headers if h[0] == "p" or name_key(h[2:]) in answers]
    return replace(table, data=table.data.rename({h: f"p_{h[2:]}" for h in headers}))


def _times(
    manifest: pl.DataFrame, local_offset: pl.Series | None, utc_offset: pl.Series | None
) -> list[pl.Expr]:
    """Return each row's wall clock, with its offset if its source fixed the instant and not `tz`.

    The two offsets, in seconds, are those that the cells themselves spell.
    """
    local, utc = pl.col("time_local"), optional(manifest, "time_utc")
    source = pl.col("time_source").str.to_lowercase()
    is_instant = (source == MTIME) | (
        source.is_in(_READ_ONCE) & optional(manifest, "light").is_null()
    )
    offset = (
        pl.when(local.is_null() & utc.is_not_null())
        .then(pl.coalesce(utc_offset, 0))
        .when(is_instant & ((local - utc).abs() < timedelta(days=1)))
        .then((local - utc).dt.total_seconds())
        .otherwise(local_offset)
    )
    time = pl.coalesce(local, utc)
    return [
        time,
        offset.cast(pl.Int32).alias(OFFSET),
        pl.when(time.is_not_null()).then(source.fill_null(MANIFEST)),
    ]


def _absolute_paths(table: Table) -> pl.Series:
    """Return the `path` column. Only cells that are not yet plain absolute paths are looked at."""
    cells, folder = table.text("path").alias("path"), os.path.abspath(table.folder)
    suffixes = "|".join(map(re.escape, IMAGE_SUFFIXES))
    is_plain = cells.str.contains(rf"^(/[ -\-0-\[\]-~][ -.0-\[\]-~]*)+(?i:{suffixes})$")
    rows = (~(is_plain.fill_null(False) & (os.sep == "/"))).arg_true()
    paths = [
        _absolute(table, row, cell, folder) for row, cell in zip(rows, cells[rows], strict=True)
    ]
    return cells.scatter(rows, path_column(paths)) if paths else cells


def _absolute(table: Table, row: int, cell: str | None, folder: str) -> str:
    if not cell or "\0" in cell:
        raise table.error(row, "there is no path. Fill it in, or delete the row.")
    given = cell_to_path(cell)
    path = os.path.normpath(os.path.join(folder, given))
    if not given.lower().endswith(IMAGE_SUFFIXES) and not os.path.lexists(path):
        raise table.error(row, f"{given[:80]!r} is not a picture's path. Fix or delete the row.")
    if (not given.isascii() or "\\" in given) and not os.path.lexists(path):
        if given != cell:
            raise table.error(row, "path is not UTF-8 text. Save the table as CSV UTF-8.")
        return os.path.normpath(os.path.join(folder, given.replace("\\", "/")))  # from Windows
    return path


def _common_folder(paths: pl.Series) -> str:
    folders = paths.to_frame().select(FOLDER.unique()).to_series()
    try:
        return os.path.commonpath([cell_to_path(folder) + os.sep for folder in folders])
    except ValueError:  # no rows, or several drives
        return ""
