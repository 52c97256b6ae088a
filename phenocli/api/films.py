"""`extract_frames`: from time-lapse films to dated frames."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from phenocli.api.outputs import check_outputs, deliver
from phenocli.api.parameters import public
from phenocli.errors import UsageError, explain, logger_of, setting
from phenocli.frames.dating import DateOrder
from phenocli.frames.films import Extract, Timing, extract, find_films
from phenocli.frames.frame import Frame
from phenocli.frames.manifest import (
    BANNER,
    INTERVAL,
    manifest_of_frames,
    path_column,
    published,
    with_instants,
)
from phenocli.tables.reader import FilePath, as_sources
from phenocli.tables.schema import FRAMES
from phenocli.tables.times import SpellingError, parse_times

log = logger_of(__name__)

_UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_LONGEST_INTERVAL = timedelta(days=31)


@public
def extract_frames(
    films: FilePath | Sequence[FilePath],
    *,
    out: FilePath,
    start: str | datetime | None = None,
    interval: str | timedelta | None = None,
    date_order: DateOrder | None = None,
    camera: str | None = None,
    manifest: FilePath | None = None,
    workers: int | None = None,
) -> pl.DataFrame:
    """Write the frames of time-lapse films as JPEG files, dated by their banners.

    A repeated frame is written once, and so is a film that an earlier call has extracted.

    Args:
        films: Films, or folders that hold them; one or a list.
        out: The folder for the frames. It gets a folder for each camera, and in that for each film.
        start: For one film without a banner, the time of its first frame.
        interval: With `start`, the time between frames, such as `30m`, `1h` or `90s`.
        manifest: Also write the table here.

    Returns:
        A manifest in the films' order: `path`, `camera`, `time_local` (empty if the banner is not
        legible), `time_source`, `keep`, `reason`, `film` and `film_frame` (from 0).
    """
    if (start is None) != (interval is None):
        raise UsageError(f"Give {setting('start')} and {setting('interval')} together.")
    timing = Timing(date_order=date_order)
    if start is not None and interval is not None:
        timing = Timing(_start(start), _interval(interval))
    if Path(out).exists() and not Path(out).is_dir():
        raise UsageError(f"{setting('out', out)} is a file. Name a folder for the frames.")
    found = find_films([film for film in as_sources(films) if isinstance(film, Path)], camera)
    check_outputs({"manifest": manifest}, [film.path for film in found])
    if timing.start and len(found) > 1:
        raise UsageError(
            f"{setting('start')} is the time of one film, and there are {len(found)}. "
            "Extract them one at a time."
        )
    extracts = extract(found, Path(out), timing, workers)
    problems = [one.problem for one in extracts if one.problem]
    if len(problems) == len(extracts):
        raise problems[0]
    for problem in problems:
        log.warning("%s", explain(problem))
    table = deliver(_manifest(extracts, INTERVAL if timing.start else BANNER), FRAMES, manifest)
    log.info("%s", _summary(extracts, table))
    return table


def _start(given: str | datetime) -> datetime:
    try:
        (start,) = [given] if isinstance(given, datetime) else parse_times([given.strip()])
    except SpellingError as error:
        raise UsageError(f"{setting('start', given)} {error}") from error
    if not 1970 <= start.year < 2100 or (isinstance(given, str) and ":" not in given):
        raise UsageError(f"{setting('start', given)} is not a time such as '2024-05-14 06:00'.")
    return start


def _interval(given: str | timedelta) -> timedelta:
    interval = given if isinstance(given, timedelta) else timedelta()
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(s|m|min|h|d)", str(given).strip().lower())
    if found:
        interval = timedelta(seconds=float(found[1]) * _UNITS_S[found[2]])
    if not timedelta(seconds=1) <= interval <= _LONGEST_INTERVAL:
        raise UsageError(
            f"{setting('interval', given)} is not a time from 1s to 31d, such as 30m or 1h."
        )
    return interval


def _manifest(extracts: Sequence[Extract], time_source: str) -> pl.DataFrame:
    rows = [(one.film, *frame) for one in extracts for frame in one.frames()]
    manifest = manifest_of_frames([Frame(path, film.camera, time) for film, _, path, time in rows])
    manifest = manifest.with_columns(
        time_source=pl.when(pl.col("time_local").is_not_null()).then(pl.lit(time_source)),
        film=path_column(film.path for film, *_ in rows),
        film_frame=pl.Series([number for _, number, *_ in rows], dtype=pl.Int64),
    )
    return published(with_instants(manifest))


def _summary(extracts: Sequence[Extract], table: pl.DataFrame) -> str:
    films = sum(not one.problem for one in extracts)
    text = f"{table.height} frames from {films} film(s), {sum(e.written for e in extracts)} new."
    counts = {
        "have no legible time": table["time_local"].null_count(),
        "repeated frame(s) are left out": sum(one.repeats for one in extracts),
        "damaged frame(s) are left out": sum(one.damaged for one in extracts),
    }
    return text + "".join(f" {count} {what}." for what, count in counts.items() if count)
