"""Telling each finding once, so that cron does not send the same mail every night."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from phenocli.nightly.health.findings import RUN_FAILED, Finding
from phenocli.tables.files import write_file

log = logging.getLogger(__name__)


def tell_findings(findings: Mapping[str, Sequence[Finding]], output: Path) -> int:
    """Log the new findings as warnings and the standing ones as remarks. Count the new ones."""
    memory = output / ".told.json"
    told: dict[str, list[str]] = {}
    with suppress(FileNotFoundError, ValueError):
        told = json.loads(memory.read_bytes())
    count, lasting = 0, {}
    for camera, own in findings.items():
        earlier = told.get(camera, [])
        for one in own:
            is_new = one.identity not in earlier
            level = logging.WARNING if is_new else logging.INFO
            log.log(level, "%s: %s. %s %s", camera, one.title, one.evidence, one.next_step)
            count += is_new
        was_examined = all(one.kind != RUN_FAILED for one in own)
        lasting[camera] = sorted(
            {one.identity for one in own}.union([] if was_examined else earlier)
        )
    if lasting != told:  # last, since a finding told twice is better than one never told
        write_file(memory, json.dumps(lasting).encode())
    return count
