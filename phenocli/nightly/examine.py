"""All that is wrong with one camera after a night: with its files, its frames and its results."""

import os
from collections.abc import Iterator, Mapping
from datetime import date
from difflib import get_close_matches

import polars as pl

from phenocli.config import CameraSettings, as_key
from phenocli.errors import suggest, word
from phenocli.indices.summaries import MIN_ELEVATION_DEG, measurements
from phenocli.indices.summaries import STAGE_NAME as GREENNESS
from phenocli.nightly.following import SIZE_CHANGED, view_findings
from phenocli.nightly.health.clock import noon_elevation_deg
from phenocli.nightly.health.days import Day
from phenocli.nightly.health.findings import Finding
from phenocli.nightly.health.rules import OUTSIDE_REGION, examine
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.publish import FORECAST_ERROR
from phenocli.nightly.rows import Rows
from phenocli.nightly.scan import Scan
from phenocli.nightly.screening import screening_findings
from phenocli.nightly.store import UNDATED, Store
from phenocli.tables.cells import match_names
from phenocli.views.events import EXCLUDE

_DAYS_WITHOUT_VALUE = 5  # a choice: fewer may be fog, or fresh snow that is too bright to count
_CLEAR_OF_LOW_SUN_DEG = 3  # so that frames within an hour of noon have the sun high enough
# The findings that say why a camera gives no values.
_CAUSES = frozenset(
    (
        *("bad_frames", "stuck_in_infrared", "unreadable_frames", "outside_region", "view_lost"),
        *("wrong_clock", "size_changed", "stale_results"),
    )
)


def camera_findings(
    store: Store,
    plan: CameraPlan,
    days: Mapping[date, Day],
    found: Scan,
    network: Mapping[str, CameraSettings],
) -> list[Finding]:
    """Return a camera's findings, worst first. `network` has the settings of all cameras."""
    sharers = [name for name, other in network.items() if other.frames == plan.settings.frames]
    findings = [
        *_folder_findings(plan, found),
        *screening_findings(store, plan, days, sharers),
        *examine(days, plan.site, today=plan.today, undated=store.count_frames(UNDATED)),
        *view_findings(plan),
        *_stale_results(days),
        *_misnamed_events(plan, network),
    ]
    if any(one.kind in (SIZE_CHANGED, "view_lost") and one.needs_action for one in findings):
        findings = [one for one in findings if one.kind != OUTSIDE_REGION]  # their effect
    if problem := store.fact(FORECAST_ERROR):
        step = "Correct the file. The earlier forecast stands until then."
        findings.append(Finding("forecast_failed", None, problem, step))
    if _CAUSES.isdisjoint(one.kind for one in findings if one.needs_action):
        findings += _no_values(store, plan, days)
    return findings


def _folder_findings(plan: CameraPlan, found: Scan) -> Iterator[Finding]:
    if found.unlistable:
        step = "Let the user who runs phenocli read it."
        yield Finding("folder_unlistable", None, found.unlistable[0], step)
    if found.unread_films:
        evidence = word(found.unread_films[0], as_key)
        others = f" So do {len(found.unread_films) - 1} more." if found.unread_films[1:] else ""
        step = "To pass over this camera's films, set films: false."
        yield Finding("film_unread", None, f"{evidence} It gives no frames.{others}", step)
    if not os.path.isdir(plan.root):
        evidence = f"There is no folder {plan.root}. The stored results stand."
        step = "Mount its disk, or correct frames in the config."
        yield Finding("folder_missing", None, evidence, step)


def _stale_results(days: Mapping[date, Day]) -> Iterator[Finding]:
    if stale := {day: health.stale for day, health in days.items() if health.stale}:
        yield Finding(
            "stale_results",
            min(stale),
            f"{sum(stale.values())} frame(s) from {min(stale)} to {max(stale)} are away, and "
            "cannot be measured with the present mask or model. See stale in frames.csv.",
            "Bring the frames back for one run, or give the new mask a start date in a ROI list.",
        )


def _misnamed_events(plan: CameraPlan, network: Mapping[str, CameraSettings]) -> Iterator[Finding]:
    """Tell of events for a camera that the config lacks. They go to the one most alike in name."""
    named = {event.camera for event in plan.network_events} - {""}
    readers = [name for name, other in network.items() if other.events == plan.settings.events]
    for name in sorted(named.difference(match_names(named, network))):
        if (get_close_matches(name, readers, 1, 0) or [plan.name])[0] == plan.name:
            yield Finding(
                "unknown_camera",
                None,
                f"{plan.settings.events} has events for {name}, which is no camera of the config.",
                f"Correct the name.{suggest(name, network)}",
            )
            return


def _no_values(store: Store, plan: CameraPlan, days: Mapping[date, Day]) -> Iterator[Finding]:
    """Report that frames come and give no daily greenness, whatever the cause."""
    daily = store.cached_table(GREENNESS)
    last = None if daily is None else daily["date"].filter(daily["date"] <= plan.today).last()
    later = [day for day in days if plan.last_unset_day < str(day) and day <= plan.today]
    later = [day for day in later if str(day) > str(last or "")]
    excluded = plan.events.covers(
        EXCLUDE,
        pl.Series([plan.name] * len(later), dtype=pl.String),
        pl.Series(later, dtype=pl.Date),
    )
    lowest_deg = MIN_ELEVATION_DEG + _CLEAR_OF_LOW_SUN_DEG
    empty = [
        day
        for day, is_excluded in zip(later, excluded, strict=True)
        if not is_excluded and noon_elevation_deg(day, plan.site) > lowest_deg
    ]
    if len(empty) >= (_DAYS_WITHOUT_VALUE if last else 1) and empty[0] < plan.today:
        cause, step = _why_no_value(Rows(store.frames_of_day(str(empty[-1])), plan).table())
        evidence = f"Frames came on {len(empty)} day(s) from {empty[0]}, and none counts: {cause}."
        yield Finding("no_values", empty[0], evidence, step)


def _why_no_value(frames: pl.DataFrame) -> tuple[str, str]:
    """Return the cause, and the next step, for one day's frames of which none counts."""
    measured = measurements(frames)
    if measured.is_empty():
        reasons = ", ".join(frames["reason"].drop_nulls().unique(maintain_order=True))
        return f"the latest are rejected as {reasons}", "See reason in frames.csv."
    if measured["awbflag"].eq_missing(1).all():
        return (
            "their .meta files say balance=1, and automatic white balance hides the season",
            "Give the camera a fixed white balance.",
        )
    if (measured["solar_elev"] < MIN_ELEVATION_DEG).all():
        return (
            f"the sun is under {MIN_ELEVATION_DEG:g} degrees in those that are kept",
            "Let the camera take frames around noon, and check its clock.",
        )
    return "the region or the frame is too dark or too bright", "Check the exposure and the region."
