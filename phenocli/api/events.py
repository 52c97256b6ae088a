"""What the operator's events, and a clock's resets, do to the frames of a single command."""

from datetime import timedelta

import polars as pl

from phenocli.errors import logger_of, setting
from phenocli.frames.dating import TimeNeed
from phenocli.frames.manifest import CORRECTED, given_columns, judge, optional, paths_of
from phenocli.frames.resets import CLOCK_RESET, Reset, find_resets, last_unset_day
from phenocli.tables.times import format_time
from phenocli.views.events import (
    CLOCK,
    Events,
    correct_clocks,
    event_line,
    exclude_frames,
    spell_shift,
)

log = logger_of(__name__)

_RESETS_SHOWN = 5


def apply_events(manifest: pl.DataFrame, need: TimeNeed, events: Events | None) -> pl.DataFrame:
    """Correct the dated frames' clocks, and reject those that are excluded or wrongly dated.

    Resets are looked for where times matter, unless sunfilter has done so. Without `events`,
    earlier exclusions stand.
    """
    if events is not None:
        stamped = manifest["time_local"]
        manifest = exclude_frames(correct_clocks(manifest, events), events)
        is_late = (pl.col("time_local") != stamped) & optional(manifest, "light").is_not_null()
        if need != "instant" and (late := manifest.select(is_late.sum()).item()):
            log.warning(
                "sunfilter judged %d frame(s) before their clock was corrected. Give it %s too.",
                late,
                setting("events"),
            )
    if need == "optional" or (need == "local" and "light" in given_columns(manifest)):
        return manifest
    return _reject_resets(manifest, events or Events())


def _reject_resets(manifest: pl.DataFrame, events: Events) -> pl.DataFrame:
    trusted = events.confirms(manifest["camera"], manifest["time_local"])
    trusted |= manifest["time_source"].str.ends_with(CORRECTED).fill_null(False)
    resets = [reset for reset in find_resets(manifest) if not trusted[reset.rows[0]]]
    in_order = {row for reset in resets for row in reset.rows}
    resets += [
        reset
        for reset in _unset_clocks(
            manifest.select("camera", "time_local", row=pl.row_index()).filter(~trusted)
        )
        if not in_order.issuperset(reset.rows)
    ]
    for reset in resets[:_RESETS_SHOWN]:
        _warn_of(reset, manifest[reset.rows[0]])
    is_reset = pl.row_index().is_in([row for reset in resets for row in reset.rows])
    return judge(manifest, pl.when(is_reset).then(pl.lit(CLOCK_RESET)), [CLOCK_RESET])


def _unset_clocks(frames: pl.DataFrame) -> list[Reset]:
    """Find each camera's frames with a factory date. They are taken to follow all its others."""
    resets, day = [], pl.col("time_local").dt.date()
    for own in frames.drop_nulls().partition_by("camera"):
        if last_day := last_unset_day(own.select(day.unique().sort()).to_series()):
            unset = own.filter(day <= last_day).sort("time_local")
            first, last = unset["time_local"][[0, -1]]
            shift = own.select(day.max()).item() + timedelta(1) - first.date()
            resets.append(Reset(unset["row"].to_list(), first, last, shift))
    return resets


def _warn_of(reset: Reset, first: pl.DataFrame) -> None:
    camera = first["camera"][0]
    log.warning(
        "The clock of %s seems to have been reset: %d frame(s) are dated from %s, such as %s, "
        "and are rejected as %s.\nTo date them, put a line such as this into a file for %s, with "
        "the true time to add in place of this guess: %s\nIf their times are right, put: %s",
        camera,
        len(reset.rows),
        format_time(reset.first),
        paths_of(first)[0],
        CLOCK_RESET,
        setting("events"),
        event_line(camera, reset.first, reset.last, CLOCK, spell_shift(reset.shift)),
        event_line(camera, reset.first, reset.last, CLOCK, spell_shift(timedelta())),
    )
