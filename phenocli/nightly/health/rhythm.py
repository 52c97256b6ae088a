"""Frames that fail to come, judged against the camera's own rhythm."""

from datetime import date, timedelta
from itertools import islice, pairwise

from phenocli.frames.sunfilter import Site
from phenocli.nightly.health.clock import noon_elevation_deg
from phenocli.nightly.health.days import FULL_DAYLIGHT_DEG, History
from phenocli.nightly.health.findings import SILENT, Finding

_RHYTHM_DAYS = 60  # days with frames
_USUAL_DAYS, _MIN_USUAL_DAYS = 14, 3
_NEW_NORMAL_DAYS = 30
_LAST_UNSET_YEAR = 2000  # a clock that lost its battery starts again in this year or before


def silence(history: History, site: Site, today: date) -> Finding | None:
    if not history:
        return Finding(
            SILENT, None, "No dated frame has come.", "Check the camera's frames folder."
        )
    last = history[-1][0]
    gaps = sorted((new - old).days for (old, _), (new, _) in pairwise(history[-_RHYTHM_DAYS:]))
    usual_gap = gaps[(len(gaps) - 1) * 9 // 10] if gaps else 1
    # A camera that works by daylight or on solar power rests through the polar night.
    days_since = (last + timedelta(n + 1) for n in range((today - last).days))
    lit_days = (day for day in days_since if noon_elevation_deg(day, site) > 0)
    if next(islice(lit_days, 2 * usual_gap, None), None) is None:
        return None
    rhythm = "every day" if usual_gap == 1 else f"at least every {usual_gap} days"
    evidence = f"The last frame is from {last}, {(today - last).days} days ago."
    if gaps:
        evidence += f" Frames used to come {rhythm}."
    next_step = "Check the camera's power and link, and that its disk is mounted."
    if history[0][0].year <= _LAST_UNSET_YEAR < last.year:
        next_step += f" Some frames are dated {history[0][0].year}, so its clock may have reset."
    return Finding(SILENT, last + timedelta(1), evidence, next_step)


def few_frames(history: History, site: Site) -> Finding | None:
    """Report days on end with under half the usual frames. After a month that is the new usual."""
    if not history or noon_elevation_deg(history[-1][0], site) < 2 * FULL_DAYLIGHT_DEG:
        return None  # near the polar night, the hours of daylight halve within days
    days = history[-(_NEW_NORMAL_DAYS + 2 * _USUAL_DAYS) :]
    counts = [day.frames for _, day in days]
    # The last day may be unfinished, so two more must be low.
    for start in range(_MIN_USUAL_DAYS, len(days) - 2):
        before = sorted(counts[max(0, start - _USUAL_DAYS) : start])
        if 2 * max(counts[start:]) >= before[len(before) // 4]:
            continue
        if len(days) - start > _NEW_NORMAL_DAYS:
            return None
        since, low = days[start][0], counts[start:-1]
        return Finding(
            "few_frames",
            since,
            f"{sum(low) / len(low):.0f} frame(s) a day have come since {since}, "
            f"against {before[len(before) // 2]} before.",
            "Check the camera's battery, link and schedule.",
        )
    return None
