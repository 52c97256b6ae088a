"""The few thumbnails that the store keeps, so that health and the report open no frame."""

import json
from collections.abc import Mapping, Sequence
from datetime import date

from phenocli.frames.frame import UNREADABLE
from phenocli.nightly.health.days import noon_sighting
from phenocli.nightly.results import Judged
from phenocli.nightly.store import UNDATED, Store, StoredFrame
from phenocli.nightly.summaries import sighting_of

NOON, LATEST, REJECTED = "noon", "latest", "rejected"
_DAYS_KEPT = {LATEST: 1, REJECTED: 6}


def spared_thumbnails(days: Mapping[str, Sequence[Judged]]) -> set[str]:
    """One frame of each hour is enough to choose from, except on the newest two days."""
    spared = set()
    for day in sorted(day for day in days if day != UNDATED)[:-2]:
        to_read = [one for one in days[day] if one.lacking]
        by_hour = {one.local_time.hour: one for one in to_read if one.local_time}
        spared |= {one.frame.path for one in to_read} - {one.frame.path for one in by_hour.values()}
    return spared


def choose_pictures(
    store: Store, day: str, judged: Sequence[Judged], fresh: Mapping[int | None, bytes]
) -> None:
    """Choose a day's pictures again, among the frames just read and those chosen before."""
    roles = "role IN (?, ?, ?) AND day = ?", (NOON, LATEST, REJECTED, day)
    earlier = dict(store.execute(f"SELECT frame, jpeg FROM picture WHERE {roles[0]}", roles[1]))
    store.execute(f"DELETE FROM picture WHERE {roles[0]}", roles[1])
    store.execute("DELETE FROM comparison WHERE ? IN (earlier, later)", (day,))
    jpegs = {
        one.stored.id: fresh.get(one.stored.id) or earlier.get(one.stored.id) for one in judged
    }
    kept = {sighting_of(one): one for one in judged if one.frame.keep and jpegs[one.stored.id]}
    rejected = [
        one
        for one in judged
        if one.frame.reason == UNREADABLE
        or (one.frame.reason and one.look and jpegs[one.stored.id])
    ]
    chosen = {}
    if noon := noon_sighting(kept):
        chosen = {NOON: kept[noon], LATEST: list(kept.values())[-1]}
    if rejected:  # one at dusk would surprise nobody
        chosen[REJECTED] = max(rejected, key=lambda one: sighting_of(one).sun_elevation_deg)
    for role, one in chosen.items():
        values = role, day, one.stored.id, jpegs[one.stored.id]
        store.execute("INSERT INTO picture VALUES (?, ?, ?, ?)", values)
    for role, count in _DAYS_KEPT.items():
        newest = "SELECT day FROM picture WHERE role = ?1 ORDER BY day DESC LIMIT ?2"
        store.execute(
            f"DELETE FROM picture WHERE role = ?1 AND day NOT IN ({newest})", (role, count)
        )


def newest_pictures(
    store: Store, roles: Sequence[str], count: int, today: date
) -> list[tuple[StoredFrame, bytes | None]]:
    """Return the pictures of the latest days, in the first of `roles` that each day has.

    Days in the future come last.
    """
    marks = ", ".join("?" * len(roles))
    rows = store.execute(
        f"SELECT frame, jpeg FROM picture WHERE role IN ({marks}) "
        "ORDER BY day > ?, day DESC, role LIMIT ?",
        (*roles, today.isoformat(), count),
    ).fetchall()
    return [(frame, jpeg) for number, jpeg in rows for frame in store.frames("id = ?", number)]


def compare_days(store: Store, earlier: date, later: date) -> Sequence[float] | None:
    """Compare two days' noon views, once."""
    days = earlier.isoformat(), later.isoformat()
    known = store.execute("SELECT json FROM comparison WHERE earlier = ? AND later = ?", days)
    if row := known.fetchone():
        return list(json.loads(row[0]))
    query = "SELECT jpeg FROM picture WHERE role = ? AND day = ?"
    views = [jpeg for day in days for (jpeg,) in store.execute(query, (NOON, day))]
    if len(views) < 2:
        return None
    from phenocli.nightly.health.matching import compare_views

    result = compare_views(*views)
    store.execute("INSERT INTO comparison VALUES (?, ?, ?)", (*days, json.dumps(result)))
    return result
