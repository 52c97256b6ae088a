"""What is wrong with a camera, and telling it once."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from phenocli.tables.cells import path_to_cell
from phenocli.tables.files import write_file
from phenocli.tables.schema import HEALTH

log = logging.getLogger(__name__)

WRONG_CLOCK, SILENT, RUN_FAILED = "wrong_clock", "silent", "run_failed"


@dataclass(frozen=True)
class Finding:
    kind: str
    since: date | None
    evidence: str
    next_step: str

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
        return f"{self.kind} {self.since}" if has_fixed_start else self.kind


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

    Return for each finding whether it is new.
    """
    memory = output / ".told.json"
    told: dict[str, list[str]] = {}
    with suppress(FileNotFoundError, ValueError):
        told = json.loads(memory.read_bytes())
    is_new, lasting = [], {}
    for camera, own in findings.items():
        earlier = told.get(camera, [])
        for one in own:
            is_new.append(one.identity not in earlier)
            level = logging.WARNING if is_new[-1] else logging.INFO
            log.log(level, "%s: %s. %s %s", camera, one.title, one.evidence, one.next_step)
        was_examined = all(one.kind != RUN_FAILED for one in own)
        lasting[camera] = sorted(
            {one.identity for one in own}.union([] if was_examined else earlier)
        )
    if lasting != told:  # last, since a finding told twice is better than one never told
        write_file(memory, json.dumps(lasting).encode())
    return is_new
