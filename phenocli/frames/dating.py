"""Giving each frame its time, from its path, its EXIF block or its manifest."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import itemgetter
from typing import Any, Literal, Self, TypeVar

import polars as pl

from phenocli.errors import UsageError, logger_of, setting
from phenocli.frames import cluster
from phenocli.frames.cameras import above_layout_folders
from phenocli.frames.exif import exif_time
from phenocli.frames.frame import UNREADABLE, Failure, FrameError
from phenocli.frames.manifest import (
    BANNER,
    CORRECTED,
    EXIF,
    FOLDER,
    INTERVAL,
    MTIME,
    NAME,
    OFFSET,
    TABLE,
    TIME_FORMAT,
    WHY_UNDATED,
    path_column,
    paths_of,
    spread,
    time_columns,
)
from phenocli.frames.parallel import parallel_map, with_progress
from phenocli.frames.resets import CLOCK_RESET, FACTORY_YEAR, file_order
from phenocli.frames.timestamps import PathStamp, TimeFormat, stamp_in_path
from phenocli.tables.cells import cell_to_path
from phenocli.tables.times import format_time

log = logger_of(__name__)

Result = TypeVar("Result")
TimeFrom = Literal["name", "exif", "mtime", "banner"]
DateOrder = Literal["dmy", "mdy", "ymd"]
# What a command asks of times: any that are known, local ones that it can trust, or instants.
TimeNeed = Literal["optional", "local", "instant"]
NO_TIMESTAMP = "no_timestamp"

_TIME_COLUMNS = ("time_local", OFFSET, "time_source")
_FILES_PER_BATCH = 64


@dataclass(frozen=True)
class Clock:
    """Where times come from."""

    time_format: TimeFormat | None = None
    time_from: TimeFrom | None = None
    date_order: DateOrder | None = None  # in a banner
    has_events: bool = False  # then times that earlier events have corrected are read afresh

    @classmethod
    def from_settings(
        cls,
        time_format: str | None,
        time_from: TimeFrom | None,
        date_order: DateOrder | None = None,
    ) -> Self:
        return cls(TimeFormat(time_format) if time_format else None, time_from, date_order)

    def stamp(self, path: str) -> tuple[PathStamp | None, str]:
        """Return the stamp in a path, and the `time_source` that it stands for."""
        if self.time_format and (stamp := self.time_format.stamp_in_path(path)):
            return stamp, TIME_FORMAT
        return stamp_in_path(path), NAME

    @property
    def is_default(self) -> bool:
        return self.time_format is None and self.time_from is None


def read_stamps(manifest: pl.DataFrame, clock: Clock, need: TimeNeed) -> pl.DataFrame:
    """Return the time in each row's path, and the `prefix` that its file's name has before it.

    `is_due` tells the rows that need a time. Those that need no camera either are left null.
    """
    is_due = manifest.select(is_due=_is_due(clock, need)).to_series()
    wanted = is_due | manifest["camera"].is_null()
    times, sources, prefixes = [], [], []
    for path in paths_of(manifest.select("path").filter(wanted)):
        stamp, source = clock.stamp(path)
        times.append(stamp and stamp.time)
        sources.append(stamp and source)
        prefixes.append(stamp.prefix if stamp else "")
    stamps = time_columns(times).with_columns(
        time_source=pl.Series(sources, dtype=pl.String), prefix=path_column(prefixes)
    )
    return spread(stamps, wanted).with_columns(is_due)


def date_frames(
    manifest: pl.DataFrame,
    clock: Clock,
    workers: int | None,
    need: TimeNeed,
    stamps: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Set `time_local`, OFFSET and `time_source`, or for a frame that has no time WHY_UNDATED.

    A time that a manifest gave stands, unless `clock` asks for a new reading. For an instant its
    source is read again all the same, since a table has lost the UTC offset. Names that EXIF
    contradicts are an error, unless times are optional: then their frames stay undated.
    `stamps` is the result of `read_stamps`, if the caller has it already.
    """
    if clock.time_from == MTIME:
        times = _file_times(list(map(_modified_at, paths_of(manifest))), MTIME)
        return _explained(_take_times(manifest, times, times["time_local"].is_not_null()), times)
    if clock.time_from == BANNER:
        unread = ~manifest["time_source"].is_in([BANNER, INTERVAL]).fill_null(False)
        printed = _banner_times(manifest.filter(unread), clock.date_order, workers, need)
        times = spread(_file_times(printed, BANNER), unread)
        return _explained(_take_times(manifest, times, unread), times)
    if stamps is None:
        stamps = read_stamps(manifest, clock, need)
    is_stamped, source = pl.lit(stamps["time_local"].is_not_null()), pl.col("time_source")
    is_due = pl.lit(stamps["is_due"])
    may_open = is_due & (pl.col("keep") | (need == "instant" or not clock.is_default))
    by_exif = (
        source.str.starts_with(EXIF).fill_null(False)
        if clock.is_default
        else pl.lit(clock.time_from == EXIF)
    )
    is_opened = may_open & (~is_stamped | by_exif)
    to_open, named, unchecked = manifest.select(
        to_open=is_opened,
        named=is_due & is_stamped & ~(is_opened & pl.col("time_local").is_not_null()),
        unchecked=may_open & ~is_opened & source.is_null() & clock.is_default,
    )
    opened = _read_files(_exif_times, paths_of(manifest.select("path").filter(to_open)), workers)
    times = spread(_file_times(list(opened), EXIF), to_open)
    manifest = _take_times(manifest, stamps, named)
    manifest = _take_times(manifest, times, times["time_local"].is_not_null())
    return _explained(_check_names(manifest, unchecked, workers, need), times)


def _is_due(clock: Clock, need: TimeNeed) -> pl.Expr:
    is_due = pl.col("time_local").is_null() | (not clock.is_default)
    if need != "instant":
        return is_due
    # A name that ends with the very digits of its row's time has no offset that could be lost.
    stem = pl.col("path").str.replace(r"\.[A-Za-z]+$", "").str.replace_many(list("-_.: T"), [""])
    is_whole = stem.str.ends_with(pl.col("time_local").dt.to_string("%Y%m%d%H%M%S"))
    source = pl.col("time_source")
    if clock.has_events:
        is_due |= source.is_in([NAME + CORRECTED, EXIF + CORRECTED]).fill_null(False)
    return is_due | source.eq_missing(EXIF) | (source.eq_missing(NAME) & ~is_whole)


def _take_times(manifest: pl.DataFrame, times: pl.DataFrame, where: pl.Series) -> pl.DataFrame:
    return manifest.with_columns(times[c].zip_with(where, manifest[c]) for c in _TIME_COLUMNS)


def _explained(manifest: pl.DataFrame, times: pl.DataFrame) -> pl.DataFrame:
    why = times[WHY_UNDATED].fill_null(NO_TIMESTAMP)
    return manifest.with_columns(pl.when(pl.col("time_local").is_null()).then(why))


def _file_times(outcomes: Sequence[datetime | Failure | None], source: str) -> pl.DataFrame:
    times = [outcome if isinstance(outcome, datetime) else None for outcome in outcomes]
    reasons = [outcome.reason if isinstance(outcome, Failure) else None for outcome in outcomes]
    return time_columns(times).with_columns(
        pl.Series(WHY_UNDATED, reasons, pl.String),
        time_source=pl.when(pl.col("time_local").is_not_null()).then(pl.lit(source)),
    )


def _modified_at(path: str) -> datetime | Failure:
    try:
        return datetime.fromtimestamp(int(os.stat(path).st_mtime), UTC)
    except OSError:
        return Failure(reason=UNREADABLE)


def _read_files(
    read: Callable[[Sequence[str]], list[Result]], paths: Sequence[str], workers: int | None
) -> Iterator[Result]:
    starts = range(0, len(paths), _FILES_PER_BATCH)
    batches = [paths[start : start + _FILES_PER_BATCH] for start in starts]
    if cluster.is_connected():
        return chain.from_iterable(cluster.cluster_map(read, batches, itemgetter(0)))
    return chain.from_iterable(parallel_map(read, batches, workers))


def _banner_times(
    manifest: pl.DataFrame, order: DateOrder | None, workers: int | None, need: TimeNeed
) -> list[datetime | Failure | None]:
    """Read each frame's banner, and check it against those of the files before and after it."""
    from phenocli.frames import banners

    paths = paths_of(manifest)
    numbered = file_order(manifest).group_by("series", maintain_order=True).agg("row")["row"]
    series = numbered.to_list()
    series += [[row] for row in sorted(set(range(len(paths))).difference(*series))]
    rows = list(chain.from_iterable(series))
    read = _read_files(banners.read_stills, [paths[row] for row in rows], workers)
    found = dict(zip(rows, with_progress(read, len(rows), "Reading banners"), strict=True))
    readings = {row: one for row, one in found.items() if isinstance(one, banners.Reading)}
    outcomes: dict[int, Any] = {row: one for row, one in found.items() if isinstance(one, Failure)}
    by_place = defaultdict[str, dict[str, list[int]]](dict)
    for own in series:
        by_place[above_layout_folders(os.path.dirname(paths[own[0]]))][paths[own[0]]] = own
    for rows_of in by_place.values():
        printed = {path: list(map(readings.get, own)) for path, own in rows_of.items()}
        for path, times in banners.banner_times(printed, order).items():
            if not isinstance(times, UsageError):
                outcomes |= {r: time for r, time in zip(rows_of[path], times, strict=True) if time}
            elif need == "optional":
                log.warning("%s Its series is left undated.", times.message)
            else:
                raise times
    return list(map(outcomes.get, range(len(paths))))


def _exif_times(paths: Sequence[str]) -> list[datetime | Failure | None]:
    outcomes: list[datetime | Failure | None] = []
    for path in paths:
        try:
            outcomes.append(exif_time(path))
        except FrameError as error:
            outcomes.append(error.verdict)
    return outcomes


def _check_names(
    manifest: pl.DataFrame, unchecked: pl.Series, workers: int | None, need: TimeNeed
) -> pl.DataFrame:
    """Compare one name in each folder with EXIF: names may hold the day that a card was copied."""
    if not unchecked.any():
        return manifest
    at_noon = pl.col("time_local").dt.hour() == 12  # a night frame is never opened
    sample = pl.col("path", "time_local").get(at_noon.cum_sum().arg_max())
    samples = manifest.select("path", "time_local").filter(unchecked)
    samples = samples.group_by(FOLDER, maintain_order=True).agg(sample)
    paths, misnamed = paths_of(samples), []
    for path, (folder, _, named), taken in zip(
        paths, samples.iter_rows(), _read_files(_exif_times, paths, workers), strict=True
    ):
        if isinstance(taken, Failure) or not (conflict := name_conflict(path, named, taken)):
            continue
        if need != "optional":
            raise UsageError(conflict)
        log.warning("%s That folder's frames are left undated.", conflict)
        misnamed.append(folder)
    if not misnamed:
        return manifest
    is_trusted = ~(FOLDER.is_in(misnamed) & unchecked)
    return manifest.with_columns(pl.when(is_trusted).then(pl.col(_TIME_COLUMNS)))


def name_conflict(path: str, named: datetime, taken: datetime | None) -> str:
    """Say so, if a frame's EXIF time is plausible and over a day from the time in its name."""
    if not (taken and _is_plausible(taken)):
        return ""
    if abs(named.replace(tzinfo=None) - taken.replace(tzinfo=None)) <= timedelta(days=1):
        return ""
    return (
        f"{path} is named {format_time(named)} but its EXIF says {format_time(taken)}. Say "
        f"which is right with {setting('time_from', NAME)} or {setting('time_from', EXIF)}."
    )


def _is_plausible(time: datetime) -> bool:
    today = datetime.now(UTC).toordinal()
    return time.year > FACTORY_YEAR and time.toordinal() <= today + 1


def warn_of_unset_clocks(manifest: pl.DataFrame) -> None:
    """Warn of implausible days among the frames that no earlier command has listed."""
    is_news = pl.col(TABLE).is_null() & pl.col("reason").ne_missing(CLOCK_RESET)
    found = manifest.lazy().filter(is_news).select("time_local", "path").collect()
    day = pl.col("time_local").dt.date()
    days = found.drop_nulls().filter(day.is_last_distinct()).sort("time_local")
    if odd_days := [(time, path) for time, path in days.iter_rows() if not _is_plausible(time)]:
        time, path = odd_days[0]
        log.warning(
            "The camera's clock looks unset or in the future on %d day(s): %s is dated %s.",
            len(odd_days),
            cell_to_path(path),
            format_time(time),
        )
