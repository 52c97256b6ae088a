"""Finding the frames that a camera took after its clock was reset, from their order on the card."""

import os
import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from phenocli.frames.cameras import CARD_FOLDER
from phenocli.frames.manifest import FOLDER

CLOCK_RESET = "clock_reset"  # a frame's reason
FACTORY_YEAR = 2000  # a clock that lost its battery starts again in 1970, 1980, 1999 or 2000

# All four are choices.
_LEAST_STEP_BACK = timedelta(hours=2)  # more than daylight saving and a corrected drift
_LARGEST_COUNTER_STEP = 100  # frames may have been deleted; beyond that it is another series
_MOST_STEPS_BACK = 0.1  # as a share of all steps; with more, the numbers are not a counter
_CARD_CHANGE = timedelta(days=14)  # between the end of a card and the start of the next

_CARD_FOLDER = rf"{re.escape(os.sep)}{CARD_FOLDER}$"
_STAMP_OR_SUFFIX = r"[-_ ]*(19|20)\d\d\D?(0[1-9]|1[0-2])\D?[0-3]\d\D{0,3}\d\d.*$|\.[A-Za-z]+$"


class Reset(NamedTuple):
    rows: list[int]  # of the manifest, in the order of taking
    first: datetime  # as stamped
    last: datetime
    shift: timedelta  # what to add, if the camera did not pause


def card_of(folder: str) -> str:
    """Return the folder that holds all of a camera's numbered folders, or else `folder` itself."""
    return re.sub(_CARD_FOLDER, "", folder)


def file_order(manifest: pl.DataFrame) -> pl.DataFrame:
    """Return the rows whose names have a counter, as in `RCNX0001.JPG`, in its order.

    The columns are the manifest's `row`, its `series` of like names, `card_folder` and `counter`.
    """
    name = pl.col("path").str.slice(FOLDER.str.len_chars()).str.replace(_STAMP_OR_SUFFIX, "")
    parts = pl.col("name").str.extract_groups(r"^(.*\D)(\d{1,6})(\D*)$").struct
    return (
        manifest.lazy()
        .select("camera", "time_local", FOLDER, name=name, row=pl.row_index())
        .filter(pl.col("name").str.contains(r"\D\d{1,6}\D*$"))
        .select(
            "row",
            "time_local",
            series=pl.concat_str(
                [pl.col("folder").str.replace(_CARD_FOLDER, ""), parts[0], parts[2], "camera"],
                separator="/",
                ignore_nulls=True,
            ),
            card_folder=pl.col("folder").str.extract(_CARD_FOLDER),
            counter=parts[1].cast(pl.Int32),
        )
        .sort("series", "card_folder", "counter", "time_local")
        .collect()
    )


def find_resets(manifest: pl.DataFrame) -> list[Reset]:
    """Return each run of frames that is dated before the frames that were taken before it.

    A run ends where the time jumps forward past the last good one, as when the clock is set again.
    """
    step = pl.col("time_local").diff()
    follows = pl.col("counter").diff().is_between(1, _LARGEST_COUNTER_STEP)
    follows |= pl.col("card_folder") != pl.col("card_folder").shift()
    ordered = file_order(manifest).drop_nulls("time_local")
    ordered = ordered.with_columns(
        goes_back=((step < -_LEAST_STEP_BACK) & follows).fill_null(False).over("series")
    )
    resets = []
    for series in ordered.filter(pl.col("goes_back").any().over("series")).partition_by("series"):
        steps = series["time_local"].diff()
        if (steps < -_LEAST_STEP_BACK).sum() <= max(2, _MOST_STEPS_BACK * series.height):
            resets += _resets_in(series, steps.abs().quantile(0.5, "lower"))  # type: ignore[arg-type]
    return resets


def last_unset_day(days: Iterable[date]) -> date | None:
    """Return the last of a camera's sorted days that an unset clock has given, if any.

    Those begin by 2 January 2000, or in that year and over a year before the next frame.
    """
    last, start = None, None
    for day, following in pairwise([*days, None]):
        assert day
        start = start or day
        if following is None or (following - day).days > 366:
            is_factory_date = start < date(FACTORY_YEAR, 1, 3)
            if is_factory_date or (following and start.year <= FACTORY_YEAR):
                last = day
            start = None
    return last


def _resets_in(series: pl.DataFrame, usual_step: timedelta) -> list[Reset]:
    rows, times = series["row"].to_list(), series["time_local"].to_list()
    jump = max(_LEAST_STEP_BACK, 2 * usual_step)
    starts = series["goes_back"].arg_true().to_list()
    resets, card_start, end = [], 0, 0
    for start, next_start in pairwise([*starts, len(times)]):
        last_good = times[start - 1]
        if start < end or last_good > datetime.now() + timedelta(days=2):
            continue
        # Where a new card's files have replaced the first of an old card's, all times are right.
        pause = times[card_start] - times[next_start - 1]
        if timedelta() <= pause <= _CARD_CHANGE + card_start * usual_step:
            card_start = start
            continue
        later = range(start + 1, len(times))
        is_set = (n for n in later if times[n] > last_good and times[n] - times[n - 1] > jump)
        end = next(is_set, len(times))
        run = times[start:end]
        resets.append(Reset(rows[start:end], min(run), max(run), last_good + usual_step - run[0]))
    return resets
