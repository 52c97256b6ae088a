"""Working through the due days: reading what their frames lack, and storing their rows."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import chain
from typing import Any

from phenocli.frames.driver import Reader, read_outcomes
from phenocli.frames.manifest import frame_order, rows_of
from phenocli.nightly.album import choose_pictures, spared_thumbnails
from phenocli.nightly.plan import CameraPlan, Step
from phenocli.nightly.results import Judged, judge, record
from phenocli.nightly.store import UNDATED, Retry, Store
from phenocli.nightly.summaries import summarise
from phenocli.nightly.twins import without_twins
from phenocli.nightly.views import View, ViewReader
from phenocli.tables.writer import render_rows

UNPUBLISHED = "unpublished"  # a fact: the store holds rows that frames.csv does not
_FRAMES_PER_COMMIT = 2000  # what a kill can cost

_Columns = Mapping[str, Sequence[str]]


def settle(store: Store, plan: CameraPlan, workers: int | None) -> int:
    """Return the number of frames that were read."""
    columns = _known_columns(store, plan)
    count = 0
    for days in _batches(store, plan, columns):
        thumbnails, spared = {}, spared_thumbnails(days)
        for steps, group in _by_lacking_steps(store, days).items():
            readers: list[Reader[Any, Any]] = [ViewReader(spared), *(step.stage for step in steps)]
            outcomes = read_outcomes([one.frame for one in group], readers, workers)
            for one, outcome in zip(group, outcomes, strict=True):
                record(one, outcome)
                store.save(one.stored)
                if isinstance(outcome[0], View):
                    thumbnails[one.stored.id] = outcome[0].thumbnail
            count += len(group)
        for day, judged in days.items():
            fresh = (judge(one.stored, plan, columns) if one.lacking else one for one in judged)
            in_order = sorted(fresh, key=lambda one: frame_order(one.frame))
            _finish_day(store, plan, day, in_order, thumbnails)
        store.commit()
    return count


def foresee(store: Store, plan: CameraPlan) -> Counter[str]:
    """Count the frames that `settle` would read, also by stage, and those that it could not."""
    counts: Counter[str] = Counter()
    for days in _batches(store, plan, _known_columns(store, plan)):
        counts["stale"] += sum(bool(one.lacking) for one in chain(*days.values()))
        for steps, group in _by_lacking_steps(store, days).items():
            counts.update(dict.fromkeys(("read", *(s.stage.name for s in steps)), len(group)))
    counts["stale"] -= counts["read"]
    return counts


def _known_columns(store: Store, plan: CameraPlan) -> _Columns:
    current = {key: step.stage.columns for step in plan.steps for key in step.keys}
    columns: _Columns = store.fact("columns", {}) | current
    store.set_fact("columns", columns)
    return columns


def _batches(
    store: Store, plan: CameraPlan, columns: _Columns
) -> Iterator[dict[str, list[Judged]]]:
    batch, count = {}, 0
    for day in store.due_days():
        frames = without_twins(store, store.frames("day = ?", day), plan.root)
        batch[day] = [judge(stored, plan, columns) for stored in frames]
        count += len(batch[day])
        if count >= _FRAMES_PER_COMMIT:
            yield batch
            batch, count = {}, 0
    if batch:
        yield batch


def _by_lacking_steps(
    store: Store, days: Mapping[str, Sequence[Judged]]
) -> dict[tuple[Step, ...], list[Judged]]:
    """Group the frames that can be read. The others wait until their files are listed again."""
    groups = defaultdict(list)
    for one in chain(*days.values()):
        if one.lacking and one.stored.is_at_hand(one.frame.root):
            groups[tuple(one.lacking)].append(one)
        elif one.lacking or one.stored.retry == Retry.WHEN_LISTED:
            one.stored.retry = Retry.WHEN_LISTED if one.lacking else Retry.NO
            store.save(one.stored)
    return groups


def _finish_day(
    store: Store,
    plan: CameraPlan,
    day: str,
    judged: Sequence[Judged],
    thumbnails: Mapping[int | None, bytes],
) -> None:
    rows = b"".join(render_rows(rows_of((one.frame for one in judged), plan.columns)))
    if store.execute("SELECT rows FROM csv WHERE day = ?", (day,)).fetchone() != (rows,):
        store.execute("REPLACE INTO csv VALUES (?, ?)", (day, rows))
        store.set_fact(UNPUBLISHED, True)
    if day != UNDATED:
        store.execute("DELETE FROM summary WHERE day = ?", (day,))
        if judged:
            summary = json.dumps(summarise(date.fromisoformat(day), judged, plan))
            store.execute("INSERT INTO summary VALUES (?, ?)", (day, summary))
        choose_pictures(store, day, judged, thumbnails)
    store.execute("DELETE FROM due WHERE day = ?", (day,))
