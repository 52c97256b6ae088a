"""The health rules of one camera: frames that fail to come, or come and are of no use.

The thresholds are choices, set so that a day of fog or one lost upload raises no finding.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import date, timedelta
from itertools import islice, pairwise
from typing import NamedTuple

from phenocli.frames.sun import Site
from phenocli.nightly.health.clock import noon_elevation_deg, wrong_clock
from phenocli.nightly.health.days import FULL_DAYLIGHT_DEG, Day, History
from phenocli.nightly.health.findings import SILENT, WRONG_CLOCK, Finding, Remedy
from phenocli.views.events import EXCLUDE, RETIRED

BAD_FRAMES, STUCK_IN_INFRARED, OUTSIDE_REGION = "bad_frames", "stuck_in_infrared", "outside_region"
_MIN_FRAMES = 3
_FROZEN_MINUTES = 60  # a burst of one picture is no fault


class _Rule(NamedTuple):
    kind: str
    tally: Callable[[Day], tuple[int, int]]  # the frames that fail, and those that could
    share: float  # of a day's frames
    days: int
    what: str
    next_step: str


_RULES = (
    _Rule(
        "unreadable_frames",
        lambda day: (day.unreadable, day.opened),
        share=0.25,
        days=1,
        what="opened frames are damaged or cut off",
        next_step="Check the camera's card and its uploads.",
    ),
    _Rule(
        OUTSIDE_REGION,
        lambda day: (day.outside_region, day.opened),
        share=0.5,
        days=1,
        what="opened frames have no region that fits them",
        next_step="Give roi a mask of the frames' size, or a ROI list that covers their dates.",
    ),
    _Rule(
        STUCK_IN_INFRARED,
        lambda day: (day.infrared, day.in_daylight),
        share=0.9,  # PhenoCams send a twin of each
        days=1,
        what="frames in full daylight are infrared or grey",
        next_step="Restart the camera, and check its light sensor and infrared filter.",
    ),
    _Rule(
        BAD_FRAMES,
        lambda day: (day.bad, day.in_daylight - day.infrared),
        share=0.5,
        days=3,  # a day or two of fog is weather
        what="frames in full daylight are badly exposed",
        next_step="See them in the report. Clean the lens, or check the exposure settings.",
    ),
)


def useless_frames(history: History) -> Iterator[Finding]:
    for rule in _RULES:
        spell = []
        for when, day in reversed(history):
            failed, judged = rule.tally(day)
            if failed < rule.share * judged:
                # The morning's first few frames do not end a spell.
                is_begun = when == history[-1][0] and len(history) > 1
                if not (is_begun and 4 * judged < rule.tally(history[-2][1])[1]):
                    break
            elif judged:
                spell.append((when, failed, judged))
        failed, judged = sum(day[1] for day in spell), sum(day[2] for day in spell)
        if len(spell) >= rule.days and failed >= _MIN_FRAMES:
            since = spell[-1][0]
            evidence = f"{failed} of {judged} {rule.what}, since {since}."
            leave_out = Remedy("To leave these days out", EXCLUDE, since, spell[0][0])
            remedy = leave_out if rule.kind == BAD_FRAMES else None
            yield Finding(rule.kind, since, evidence, rule.next_step, remedy)


def frozen_picture(history: History) -> Finding | None:
    days = [(when, day) for when, day in history if day.repeats]
    if not days or not days[-1][1].fingerprint:
        return None
    (since, last), repeats = days[-1], 0
    for when, day in reversed(days):
        if day.fingerprint != last.fingerprint:
            break
        since, repeats = when, repeats + day.repeats
        if not day.is_all_repeats:
            break
    is_brief = since == days[-1][0] and last.repeat_minutes < _FROZEN_MINUTES
    if repeats < _MIN_FRAMES or is_brief:
        return None
    return Finding(
        "frozen_picture",
        since,
        f"The last {repeats} opened frames, since {since}, are one and the same picture.",
        "Restart the camera, and whatever fetches its frames.",
        Remedy("To leave these days out", EXCLUDE, since, days[-1][0]),
    )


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
    retirement = Remedy("If it has been taken down", RETIRED, last + timedelta(1), None)
    return Finding(SILENT, last + timedelta(1), evidence, next_step, retirement)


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


# A cause is reported without its effects.
_EFFECTS = {WRONG_CLOCK: (BAD_FRAMES, STUCK_IN_INFRARED)}
_UNDATED_SHARE = 0.05


def examine(days: Mapping[date, Day], site: Site, *, today: date, undated: int) -> list[Finding]:
    """Return what is wrong as of the camera's latest frames, worst first. No frame is opened."""
    tomorrow = today + timedelta(1)
    history = sorted(entry for entry in days.items() if entry[0] <= tomorrow)
    future = sorted(entry for entry in days.items() if entry[0] > tomorrow)
    candidates = (
        silence(history, site, today) if history or not (future or undated) else None,
        frozen_picture(history),
        wrong_clock(history, site),
        _future_dates(future),
        _undated_frames(undated, history),
        *useless_frames(history),
        few_frames(history, site),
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
