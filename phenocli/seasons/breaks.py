"""What is known against a series: the changes of its `view`, and the operator's events."""

import logging
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

import polars as pl

from phenocli.errors import logger_of, setting
from phenocli.seasons.calendar import as_dates
from phenocli.seasons.series import GAP_DAYS, Break, Days, Doubt, Greenness, Probabilities, Reason
from phenocli.tables.table import Table
from phenocli.views.events import CLOCK, EXCLUDE, REPLACED, SNOW, Events, correct_clocks
from phenocli.views.reasons import CAMERA_MOVED, CAUSES, COLOUR_CHANGE, UNUSABLE

log = logger_of(__name__)

AnySeries = TypeVar("AnySeries", bound=Greenness | Probabilities)


def view_history(days: Days, views: pl.Series, words: pl.Series) -> tuple[list[Break], list[Doubt]]:
    """Return the breaks between views, and the stretches whose dates must carry a reason.

    `views` and `words` are the columns `view` and `view_reason`. A camera that is out of view, or
    elsewhere for a few days, and comes back to the view that it left makes a gap, and no break.
    """
    stretches = (
        pl.DataFrame({"day": days, "view": views, "word": words})
        .drop_nulls("view")
        .sort("day", maintain_order=True)
        .group_by(stretch=pl.col("view").rle_id(), maintain_order=True)
        .agg(pl.first("view", "word"), first=pl.min("day"), last=pl.max("day"))
        .with_columns(following=pl.col("view").shift(-1))
    )
    breaks, doubts, seen = [], [], set()
    current, pending = None, None
    for _, view, word, first, last, following in stretches.iter_rows():
        reason, is_new = CAUSES.get(word, Reason.VIEW_CHANGED), view not in seen
        seen.add(view)
        is_brief = current is not None and following == current and last - first < GAP_DAYS
        if is_brief or (word in UNUSABLE and (is_new or current is None or view != current)):
            doubts.append(Doubt(first, last, reason, is_unusable=True))
            pending = pending or Break(first, reason)
            continue
        if view != current and (pending or current is not None):
            breaks.append(pending or Break(first, reason, keeps_view=word == COLOUR_CHANGE))
        if word == CAMERA_MOVED and view != 1:
            doubts.append(Doubt(first, last, reason))
        current, pending = view, None
    return breaks + ([pending] if pending else []), doubts


def with_clocks(table: Table, events: Events, camera: str | None) -> Table:
    """Apply the `clock` events to the frames of a manifest that they have not yet corrected.

    `camera` is the name that the user gave, which holds unless the table has several.
    """
    if not any(event.kind == CLOCK for event in events):
        return table
    cameras = table.names("camera")
    stamped = pl.DataFrame(
        {
            "path": table.text("path").fill_null(""),
            "camera": [camera] * len(table) if camera and cameras.n_unique() == 1 else cameras,
            "time_local": table.plausible_times("time_local"),
            "time_source": table.text("time_source").str.to_lowercase().fill_null(""),
        }
    )
    times = correct_clocks(stamped, events)["time_local"]
    if not (count := (times != stamped["time_local"]).sum()):
        return table
    log.warning(
        "%s: %d frame(s) were judged and measured before their clock was corrected. Their times "
        "are corrected now, but those that were rejected stay out. Give %s to the first command.",
        *(table.name, count, setting("events")),
    )
    return replace(table, data=table.data.with_columns(times.alias(str(table.find("time_local")))))


def warn_of_clocks(table: str, camera: str, days: Days, events: Events) -> None:
    """Tell of `clock` events for days that do not show whether they have been corrected."""
    for event in events.of(camera, CLOCK):
        is_spanned = (days >= event.start.toordinal()) & (days <= event.end.toordinal())
        if event.shift and is_spanned.any():
            log.log(
                logging.WARNING if abs(event.shift) >= timedelta(hours=12) else logging.INFO,
                "%s: the clock event from %s is not applied, since the table does not show whether "
                "it has been. If it has not, give %s to the command that made the table.",
                *(table, event.start.date(), setting("events")),
            )


def with_events(series: AnySeries, events: Events) -> AnySeries:
    """Drop the excluded days, flag those under snow, and break where the camera was replaced."""
    own = events.of(series.camera)
    if not len(own):
        return series
    cameras = pl.repeat(series.camera, len(series.days), eager=True)
    is_excluded, is_snow = (
        own.covers(kind, cameras, as_dates(series.days)).to_numpy() for kind in (EXCLUDE, SNOW)
    )
    replaced = [
        Break(event.start.toordinal(), Reason.REPLACED, keeps_view=True)
        for event in own.of(series.camera, REPLACED)
    ]
    kept = ~is_excluded
    changes: dict[str, Any] = {"breaks": sorted([*series.breaks, *replaced])}
    if isinstance(series, Greenness):
        flagged = is_snow if series.flagged is None else is_snow | series.flagged
        changes |= {"values": series.values[kept], "flagged": flagged[kept]}
    else:
        changes |= {"means": series.means[kept], "counts": series.counts[kept]}
    return replace(series, days=series.days[kept], **changes)
