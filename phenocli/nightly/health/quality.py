"""Frames that come but are of no use."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from phenocli.nightly.health.days import Day, History
from phenocli.nightly.health.findings import Finding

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
            yield Finding(rule.kind, since, evidence, rule.next_step)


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
    )
