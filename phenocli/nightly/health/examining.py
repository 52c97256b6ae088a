"""All the health checks of one camera."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from phenocli.frames.sunfilter import Site
from phenocli.nightly.health import quality, rhythm, shifts
from phenocli.nightly.health.clock import wrong_clock
from phenocli.nightly.health.days import Day, History
from phenocli.nightly.health.findings import WRONG_CLOCK, Finding

# A cause is reported without its effects.
_EFFECTS = {
    WRONG_CLOCK: (quality.BAD_FRAMES, quality.STUCK_IN_INFRARED),
    shifts.SIZE_CHANGED: (quality.OUTSIDE_REGION,),
}
_UNDATED_SHARE = 0.05


def examine(
    days: Mapping[date, Day],
    site: Site,
    *,
    today: date,
    undated: int,
    compare: shifts.Compare,
    region_starts: Sequence[date] = (),
) -> list[Finding]:
    """Return what is wrong as of the camera's latest frames, worst first. No frame is opened.

    `compare` gives `compare_views` of the noon thumbnails of two days that have a kept frame.
    """
    tomorrow = today + timedelta(1)
    history = sorted(entry for entry in days.items() if entry[0] <= tomorrow)
    future = sorted(entry for entry in days.items() if entry[0] > tomorrow)
    masks_from = max(region_starts, default=date.min)
    candidates = (
        rhythm.silence(history, site, today) if history or not (future or undated) else None,
        quality.frozen_picture(history),
        wrong_clock(history, site),
        _future_dates(future),
        _undated_frames(undated, history),
        shifts.changed_size(history, masks_from),
        shifts.shifted_view(history, compare, masks_from),
        *quality.useless_frames(history),
        rhythm.few_frames(history, site),
    )
    findings = [finding for finding in candidates if finding]
    explained = {kind for finding in findings for kind in _EFFECTS.get(finding.kind, ())}
    return [finding for finding in findings if finding.kind not in explained]


def _future_dates(future: History) -> Finding | None:
    if not future:
        return None
    return Finding(
        "future_dates",
        None,
        f"{sum(day.frames for _, day in future)} frame(s) are dated in the future, "
        f"up to {future[-1][0]}.",
        "Set the camera's date, or check the order of day and month in time_format. "
        "Move such frames away, and drop their rows with run --forget.",
    )


def _undated_frames(undated: int, history: History) -> Finding | None:
    total = undated + sum(day.frames for _, day in history)
    if undated <= _UNDATED_SHARE * total or (history and undated < 3):
        return None
    return Finding(
        "undated_frames",
        None,
        f"{undated} of {total} frames have no time in their name or EXIF, and are left out.",
        "Give the camera a time_format, such as %d-%m-%Y_%H%M.",
    )
