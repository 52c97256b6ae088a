"""What is wrong with a camera, and telling it once."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

import polars as pl

from phenocli.errors import logger_of
from phenocli.tables.cells import path_to_cell
from phenocli.tables.files import write_file
from phenocli.tables.schema import HEALTH
from phenocli.views.events import EXCLUDE, REPLACED, RETIRED, SEEN, Event, Events, event_line

log = logger_of(__name__)

WRONG_CLOCK, SILENT, RUN_FAILED = "wrong_clock", "silent", "run_failed"


# What a replaced camera explains, if it begins within these days of the event.
_OF_REPLACEMENT, _REPLACEMENT_DAYS = ("size_changed", "view_shifted", "colour_change"), 7
_ABOUT_FILES = (RUN_FAILED, "table_edited", "store_lost", "results_left")  # told even if retired


class Remedy(NamedTuple):
    """A line of the events file that answers a finding."""

    condition: str  # such as "If it has been taken down"
    event: str
    start: date | None
    end: date | None
    value: str = ""


@dataclass(frozen=True)
class Finding:
    kind: str
    since: date | None
    evidence: str
    next_step: str
    remedy: Remedy | None = None  # without one, it can be marked as seen
    occasion: str = ""  # tells it from the last one of its kind and day
    needs_action: bool = True  # or else it is only told, once

    @property
    def title(self) -> str:
        return self.kind.replace("_", " ").capitalize()

    @property
    def identity(self) -> str:
        """What stays the same from night to night while the trouble lasts."""
        if self.kind == RUN_FAILED:  # another failure is news, but not another frame's name in it
            return " ".join(re.sub(r"\S*\d\S*", "", self.evidence).split())
        # Later frames may move the day on which these two began.
        has_fixed_start = self.since and self.kind not in (WRONG_CLOCK, SILENT)
        return f"{self.kind} {self.since} {self.occasion}".strip() if has_fixed_start else self.kind


def unanswered(
    findings: Iterable[Finding], camera: str, events: Events, file: Path | None, today: date
) -> Iterator[Finding]:
    """Drop the findings that a camera's `events` answer, and give the others the line to add."""
    where = f"add this line to {file or 'an events file that the config names'}"
    for one in findings:
        if not one.needs_action:
            yield one
        elif not any(_answers(event, one, today) for event in events):
            seen = Remedy("If it needs no action", SEEN, one.since or today, one.since, one.kind)
            condition, kind, start, end, value = one.remedy or seen
            line = event_line(camera, start, end, kind, value)
            yield replace(one, next_step=f"{one.next_step} {condition}, {where}: {line}")


def _answers(event: Event, finding: Finding, today: date) -> bool:
    start, end, since = event.start.date(), event.end.date(), finding.since or today
    if event.kind == SEEN:
        return event.value == finding.kind and start <= today and since <= end
    if event.kind == RETIRED:
        return start <= today <= end and finding.kind not in _ABOUT_FILES
    if event.kind == EXCLUDE:
        return start <= since and today <= end and finding.kind in (SILENT, "few_frames")
    is_near = abs((since - start).days) <= _REPLACEMENT_DAYS
    return event.kind == REPLACED and is_near and finding.kind in _OF_REPLACEMENT


def findings_table(findings: Mapping[str, Sequence[Finding]]) -> pl.DataFrame:
    """Return the rows of health.csv for findings by camera."""
    rows = [
        (path_to_cell(camera), one.kind, one.since, *map(path_to_cell, texts))
        for camera, own in findings.items()
        for one in own
        for texts in [(one.evidence, one.next_step)]
    ]
    return pl.DataFrame(rows, HEALTH.dtypes(), orient="row")


def tell_findings(findings: Mapping[str, Sequence[Finding]], output: Path) -> list[bool]:
    """Log new findings as warnings and standing ones as remarks, so that cron mails each once.

    Return for each finding whether it is new and needs action.
    """
    memory = output / ".told.json"
    told: dict[str, list[str]] = {}
    with suppress(FileNotFoundError, ValueError):
        told = json.loads(memory.read_bytes())
    is_new, lasting = [], {}
    for camera, own in findings.items():
        earlier = told.get(camera, [])
        for one in own:
            is_new.append(one.needs_action and one.identity not in earlier)
            level = logging.WARNING if one.identity not in earlier else logging.INFO
            log.log(level, "%s: %s. %s %s", camera, one.title, one.evidence, one.next_step)
        was_examined = all(one.kind != RUN_FAILED for one in own)
        lasting[camera] = sorted(
            {one.identity for one in own}.union([] if was_examined else earlier)
        )
    if lasting != told:  # last, since a finding told twice is better than one never told
        write_file(memory, json.dumps(lasting).encode())
    return is_new
