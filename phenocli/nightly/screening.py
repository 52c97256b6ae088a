"""Frames that only the whole record shows to be wrong: an unset clock's, and another camera's.

They are measured, so that they can be archived, but no date rests on them.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date, datetime, timedelta
from itertools import compress, pairwise

import polars as pl

from phenocli.frames.cameras import site_in_name
from phenocli.frames.frame import Frame
from phenocli.frames.manifest import manifest_of_frames
from phenocli.frames.resets import CLOCK_RESET, card_of, find_resets, last_unset_day
from phenocli.nightly.health.days import Day
from phenocli.nightly.health.findings import Finding, Remedy
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.store import UNDATED, Store, StoredFrame
from phenocli.tables.cells import name_key, readable
from phenocli.views.events import CLOCK, spell_shift

OTHER_CAMERA = "other_camera"  # a frame's reason, and a finding
_RESETS = "resets"  # a fact: by its first time, each reset's last time, shift and first file
_LEAST_SHARE = 0.1  # of the named frames; if no name has so many, names hold a counter
_WITH_TRUE_TIME = "With the true time of one of them in place of this guess"
_SAME_SHIFT = timedelta(hours=1)


def screen(store: Store, plan: CameraPlan, days: Mapping[date, Day]) -> bool:
    """Tell `plan` which frames must not count. If that is news, mark their days and say so.

    `days` are those that have been measured so far.
    """
    all_days = [day for day in store.days() if day != UNDATED]
    dates = pl.Series(all_days, dtype=pl.String).str.to_date("%Y-%m-%d")
    is_confirmed = plan.events.confirms(pl.repeat(plan.name, len(dates), eager=True), dates)
    plan.last_unset_day = str(last_unset_day(dates.filter(~is_confirmed)) or "")
    plan.other_sites = _other_sites(days, plan.name, plan.settings.aliases)
    resets = _uncorrected_resets(store, plan)
    spans = {(first, last) for first, (last, *_) in resets.items()}
    plan.resets = [(datetime.fromisoformat(a), datetime.fromisoformat(b)) for a, b in sorted(spans)]
    changed_spans = spans ^ set(map(tuple, store.fact("screened resets", [])))
    store.set_fact("screened resets", sorted(spans))
    store.mark_due(day for a, b in changed_spans for day in all_days if a[:10] <= day <= b[:10])
    earlier_day, earlier_sites = store.fact("screened", ("", []))
    if (earlier_day, set(earlier_sites)) == (plan.last_unset_day, plan.other_sites):
        return bool(changed_spans)
    store.set_fact("screened", (plan.last_unset_day, sorted(plan.other_sites)))
    first, second = sorted((earlier_day, plan.last_unset_day))
    store.mark_due(day for day in all_days if first < day <= second)
    changed = set(plan.other_sites).symmetric_difference(earlier_sites)
    store.mark_due(str(day) for day, health in days.items() if changed & health.sites.keys())
    return True


def note_resets(store: Store, plan: CameraPlan, folders: Collection[bytes]) -> None:
    """Look for resets in the file order of the cards that these folders belong to.

    What is found stands, since the frames before a reset may later be archived.
    """
    cards = {card_of(os.sep + os.fsdecode(folder)) for folder in folders}
    frames: dict[str, StoredFrame] = {}
    for folder in store.folders() if cards else ():
        if card_of(os.sep + os.fsdecode(folder)) in cards:
            pages = store.frames_in(folder)
            frames |= {one.path_under(plan.root): one for page in pages for one in page}
    # Archived frames count up to the first that is at hand. Those after it are an older card's.
    paths = sorted(frames)
    at_hand = [frames[path].is_listed(plan.root) for path in paths]
    first = at_hand.index(True) if any(at_hand) else 0
    paths = paths[:first] + list(compress(paths, at_hand))
    times = (frames[path].time for path in paths)
    listed = [Frame(path, "", t and plan.local(t)) for path, t in zip(paths, times, strict=True)]
    noted = store.fact(_RESETS, {})
    for reset in find_resets(manifest_of_frames(listed)) if listed else ():
        name = os.path.basename(paths[reset.rows[0]])
        noted[str(reset.first)] = [str(reset.last), spell_shift(reset.shift), name]
    store.set_fact(_RESETS, noted)


def _uncorrected_resets(store: Store, plan: CameraPlan) -> dict[str, list[str]]:
    """Return by its first time each reset that no `clock` event spans."""
    spans = [(str(event.start), str(event.end)) for event in plan.events.of(plan.name, CLOCK)]
    return {
        first: rest
        for first, rest in store.fact(_RESETS, {}).items()
        if not any(start <= first and rest[0] <= end for start, end in spans)
    }


def site_of(path: str, plan: CameraPlan) -> str:
    """Return the site in a frame's name, as names are matched. It is empty if there is none."""
    stamp, _ = plan.clock.stamp(path)
    return name_key(readable(site_in_name(stamp.prefix))) if stamp else ""


def _other_sites(days: Mapping[date, Day], camera: str, aliases: Iterable[str]) -> set[str]:
    """Name the sites whose frames came while the camera's own did. A renamed site's follow them.

    The camera's own site is the one of its name, or else the one with the most frames.
    """
    own = name_key(camera)
    same = dict.fromkeys(map(name_key, aliases), own)
    counts: Counter[str] = Counter()
    spans: dict[str, tuple[date, date]] = {}
    for day, health in days.items():
        for name, count in health.sites.items():
            site = same.get(name, name)
            counts[site] += count
            spans[site] = spans.get(site, (day,))[0], day
    if own not in counts:
        own = max(sorted(counts), key=counts.__getitem__, default="")
        if counts[own] <= _LEAST_SHARE * counts.total() or counts[own] < 2:
            return set()
    start, end = spans[own]
    return {
        site
        for site, (first, last) in spans.items()
        if site != own and ((first < end and last > start) or (first, last) == (start, end))
    }


def screening_findings(
    store: Store, plan: CameraPlan, days: Mapping[date, Day], sharers: Collection[str]
) -> Iterator[Finding]:
    """Report the frames that do not count. `sharers` are the cameras with the same folder."""
    if plan.last_unset_day:
        yield _clock_reset(store, plan, days)
    for first, last in plan.resets:
        _, shift, name = store.fact(_RESETS)[str(first)]
        if str(last.date()) > plan.last_unset_day:
            yield Finding(
                CLOCK_RESET,
                first.date(),
                f"The time steps back to {first} at {readable(name)}, as after a loss of power. "
                f"The frames dated from then to {last} are left out.",
                "Set the camera's clock.",
                Remedy(_WITH_TRUE_TIME, CLOCK, first, last, shift),
            )
    if strangers := set(plan.other_sites).difference(map(name_key, sharers)):
        mixed = {day: sum(one.sites.get(s, 0) for s in strangers) for day, one in days.items()}
        yield Finding(
            OTHER_CAMERA,
            min(day for day, count in mixed.items() if count),
            f"{sum(mixed.values())} frame(s) in {plan.root} are named for "
            f"{', '.join(sorted(strangers)[:8])}, and are left out.",
            "Give each a camera of that name in the config, with this folder or its own. If they "
            "are this camera's, list all its names as aliases.",
        )


def _clock_reset(store: Store, plan: CameraPlan, days: Mapping[date, Day]) -> Finding:
    unset = [day for day in days if str(day) <= plan.last_unset_day]
    ends = [store.frames_of_day(str(day)) for day in (unset[0], unset[-1])]
    stamps = [(plan.local(one.time), one.file) for day in ends for one in day if one.time]
    stamps.sort()
    shifts = [
        plan.local(datetime.fromtimestamp(file.mtime_ns / 1e9, plan.zone)) - time
        for time, file in (stamps[0], stamps[-1])
    ]
    if abs(shifts[0] - shifts[1]) < _SAME_SHIFT:
        shift, basis = shifts[0], "If the files' own times are right"
    else:
        gaps = pairwise([*(day for day in days if day > unset[-1]), date.max])
        before = (old for old, new in gaps if new - old > unset[-1] - unset[0] + timedelta(1))
        shift = next(before, plan.today - timedelta(len(unset))) + timedelta(1) - unset[0]
        basis = _WITH_TRUE_TIME
    return Finding(
        CLOCK_RESET,
        unset[0],
        f"{sum(days[day].frames for day in unset)} frame(s) are dated {unset[0]} to {unset[-1]}, "
        f"as by a clock that has lost its time, such as {os.fsdecode(stamps[0][1].name)}. "
        "They are left out.",
        "Set the camera's clock.",
        Remedy(basis, CLOCK, unset[0], unset[-1], spell_shift(shift)),
    )
