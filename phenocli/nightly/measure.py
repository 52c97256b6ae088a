"""Working through the due days: reading what their frames lack, and storing their rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl

from phenocli.frames.driver import Reader, read_outcomes, results_table
from phenocli.frames.frame import Failure, Verdict
from phenocli.nightly.copies import merge_copies, settle_replaced
from phenocli.nightly.health.days import Look, summarise_day
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.recovery import UNPUBLISHED
from phenocli.nightly.rows import Row, Rows
from phenocli.nightly.screening import site_of
from phenocli.nightly.stages import Step
from phenocli.nightly.store import UNDATED, Result, Retry, Store, StoredFrame
from phenocli.nightly.thumbnails import LookReader, Thumbnails, choose_pictures
from phenocli.tables.schema import FRAMES
from phenocli.tables.writer import render_csv

_FRAMES_PER_COMMIT = 2000  # what a kill can cost
_CSV_ROW = re.compile(rb'(?:[^"\n]+|"[^"]*")*+\n')  # a quoted path may hold a line feed


def measure(store: Store, plan: CameraPlan, thumbnails: Thumbnails, workers: int | None) -> int:
    """Finish every due day, and return the number of frames that were read."""
    count = 0
    for days, rows in _batches(store, plan):
        for steps, group in _readable(store, plan, rows.all).items():
            _read(group, steps, workers)
            for row in group:
                store.save(row.stored)
                row.apply_results(plan.steps)
            count += len(group)
        if len(frames := settle_replaced(store, rows.all, plan)) < len(rows.all):
            rows = Rows(frames, plan)
        by_day: dict[str, list[Row]] = {day: [] for day in days if day != UNDATED}
        for row in rows.all:
            by_day.get(row.stored.day, []).append(row)
        choose_pictures(store, by_day, thumbnails, plan.root, workers)
        _finish_days(store, plan, days, rows, by_day)
        store.commit()
    return count


def count_work(store: Store, plan: CameraPlan) -> Counter[str]:
    """Count the frames that `measure` would `read`, also by stage, and those left `stale`."""
    counts: Counter[str] = Counter()
    for _, rows in _batches(store, plan):
        counts["stale"] += sum(bool(row.stale) for row in rows.all)
        for steps, group in _readable(store, plan, rows.all).items():
            counts.update(dict.fromkeys(("read", *(step.stage.name for step in steps)), len(group)))
            counts["stale"] -= sum(bool(row.stale) for row in group)
    return counts


def daily_rows(store: Store, plan: CameraPlan) -> dict[str, pl.DataFrame]:
    """Return the daily rows of each stage that has them, by its name."""
    tables = {}
    for step in plan.steps:
        if step.daily:
            stored = store.cached_table(step.stage.name)
            if stored is None:
                stored = step.daily(Rows([], plan).table())
            if "roi" in stored.columns:  # in the order of the columns, as the commands have them
                places = {name: place for place, name in enumerate(step.parts)}
                order = pl.col("roi").fill_null("").replace_strict(places, default=0)
                stored = stored.sort(order, maintain_order=True)
            tables[step.stage.name] = stored
    return tables


def _batches(store: Store, plan: CameraPlan) -> Iterator[tuple[list[str], Rows]]:
    """Yield the due days, some at a time, with their frames' rows."""
    due = store.due_days()
    days: list[str] = []
    frames: list[StoredFrame] = []
    for day in due:
        days.append(day)
        frames += merge_copies(store, store.frames_of_day(day), plan)
        if len(frames) >= _FRAMES_PER_COMMIT or day == due[-1]:
            yield days, Rows(frames, plan)
            days, frames = [], []


def _readable(
    store: Store, plan: CameraPlan, rows: Sequence[Row]
) -> dict[tuple[Step, ...], list[Row]]:
    """Group the frames at hand by the stages that they lack. The others wait for their files."""
    groups = defaultdict(list)
    for row in rows:
        if row.lacking and row.stored.is_at_hand(plan.root):
            groups[row.lacking].append(row)
        elif row.lacking or row.stored.retry == Retry.WHEN_LISTED:
            row.stored.retry = Retry.WHEN_LISTED if row.lacking else Retry.NO
            store.save(row.stored)
    return groups


def _read(rows: Sequence[Row], steps: Sequence[Step], workers: int | None) -> None:
    """Read each frame once for all `steps`, and put the results into it."""
    readers: list[Reader[Any, Any]] = [LookReader(), *(step.stage for step in steps)]
    outcomes = list(read_outcomes([row.frame for row in rows], readers, workers))
    for row, (look, *_) in zip(rows, outcomes, strict=True):
        _record_look(row.stored, look)
    for place, step in enumerate(steps, 1):
        pairs = zip(rows, outcomes, strict=True)
        reached = [(row, outcome[place]) for row, outcome in pairs if place < len(outcome)]
        table = results_table(step.stage, [verdict for _, verdict in reached])
        for (row, verdict), values in zip(reached, table.iter_rows(named=True), strict=True):
            _record_result(row, step, verdict, values)


def _record_look(stored: StoredFrame, look: Look | Failure) -> None:
    if stored.retry in (Retry.WHEN_LISTED, Retry.EVERY_RUN):
        stored.retry = Retry.NO
    if isinstance(look, Look):
        stored.look, stored.is_unreadable = look, False
    else:
        stored.is_unreadable = not stored.look  # what an earlier reading gave is not thrown away
        stored.retry = Retry.EVERY_RUN if look.may_pass else stored.retry


def _record_result(row: Row, step: Step, verdict: Verdict, values: dict[str, Any]) -> None:
    name, earlier = step.stage.name, row.stored.results
    row.stored.results = {key: result for key, result in earlier.items() if result.stage != name}
    for part, key, revision in step.labels(row.frame):
        own = {stored_as: values[column] for column, stored_as in part.columns.items()}
        if key in earlier and not part.is_misplaced(row.frame, earlier[key].revision):
            own |= {n: earlier[key].values.get(n) for n in step.from_companions if own[n] is None}
        result = Result(name, revision, verdict.reason, own if verdict.values else {})
        row.stored.results[key] = result


def _finish_days(
    store: Store,
    plan: CameraPlan,
    days: Sequence[str],
    rows: Rows,
    by_day: Mapping[str, Sequence[Row]],
) -> None:
    table = rows.table()
    lines_by_day = defaultdict(list)
    lines = _CSV_ROW.findall(b"".join(render_csv(table, FRAMES, header=False)))
    for row, line in zip(rows.all, lines, strict=True):
        lines_by_day[row.stored.day].append(line)
    for day in days:
        health = None
        if own := by_day.get(day):
            health = summarise_day(row.sighting for row in own)._replace(
                stale=sum(row.is_reported_stale for row in own),
                sites=dict(Counter(filter(None, (site_of(row.frame.path, plan) for row in own)))),
            )
        if store.finish_day(day, b"".join(lines_by_day[day]), health):
            store.set_fact(UNPUBLISHED, True)
    dates = list(map(date.fromisoformat, by_day))
    for step in plan.steps:
        if step.daily:
            parts = [step.daily(table)]
            if (earlier := store.cached_table(step.stage.name)) is not None and len(earlier):
                parts.append(earlier.filter(~pl.col("date").is_in(dates)))
            daily = pl.concat(parts, how="diagonal_relaxed")
            in_order = daily.sort("date", maintain_order=True) if len(daily) else daily
            store.cache_table(step.stage.name, in_order)
