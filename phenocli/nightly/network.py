"""The nightly run of a whole network. No camera's trouble stops another."""

import errno
import json
import logging
import sqlite3
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from pathlib import Path

import filelock

from phenocli.errors import InputError, explain
from phenocli.frames import columns as known
from phenocli.nightly.camera import Camera
from phenocli.nightly.health.findings import COLUMNS, Finding
from phenocli.nightly.store import FILE_NAME
from phenocli.reports.morning import CameraEntry, write_morning_report
from phenocli.tables.files import remove_drafts, write_file
from phenocli.tables.writer import write_table

log = logging.getLogger(__name__)

_STAGES = known.EXPOSURE_STAGE, known.GREENNESS_STAGE, known.PREDICT_STAGE
FORESEEN_COLUMNS = ("camera", "new", "read", *_STAGES, "stale", "problem")
_TOLD_FILE = ".told.json"
_RUN_FAILED = "run_failed"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STORE_NOT_WRITTEN = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


def run_network(
    cameras: Sequence[Camera], output: Path, tell: Callable[[str, Finding], None]
) -> int:
    """Do the night's work, `tell` the findings that are new, and return their number."""
    output.mkdir(parents=True, exist_ok=True)
    with _alone_in(output):
        remove_drafts(output)
        entries, findings, unwritten = [], {}, []
        for camera in cameras:
            try:
                findings[camera.name] = camera.run()
            except Exception as error:  # noqa: BLE001
                log.debug("%s", traceback.format_exc())
                findings[camera.name] = [_failure(camera, error)]
                unwritten += findings[camera.name] * _is_disk_trouble(error)
            section = ""
            with suppress(InputError, sqlite3.Error):  # the run has just reported it
                section = camera.section()
            entries.append(CameraEntry(camera.name, findings[camera.name], section))
        rows = ([name, *one.cells()] for name, own in findings.items() for one in own)
        write_table(("camera", *COLUMNS), rows, output / "health.csv")
        write_morning_report(output / "index.html", entries, date.today())
        new = _tell_new(findings, output / _TOLD_FILE, tell)
    if unwritten:
        raise InputError(f"{unwritten[0].evidence} Earlier results are whole.")
    return new


def foresee_network(cameras: Sequence[Camera], output: Path) -> list[list[str]]:
    """Return a row under FORESEEN_COLUMNS for each camera, and change nothing."""
    rows = []
    with ExitStack() as stack:
        if (output / ".lock").exists():
            stack.enter_context(_alone_in(output))
        for camera in cameras:
            try:
                counts = camera.foresee()
                problem = "" if Path(str(camera.settings.frames)).is_dir() else "no frames folder"
                rows.append(
                    [camera.name, *(str(counts[c]) for c in FORESEEN_COLUMNS[1:-1]), problem]
                )
            except (InputError, OSError, sqlite3.Error) as error:
                blanks = [""] * (len(FORESEEN_COLUMNS) - 2)
                rows.append([camera.name, *blanks, _failure(camera, error).evidence])
    return rows


@contextmanager
def _alone_in(output: Path) -> Iterator[None]:
    try:
        with filelock.FileLock(output / ".lock", timeout=0):
            yield
    except filelock.Timeout:
        raise InputError(f"Another run is still at work in {output}, so this one leaves.") from None


def _failure(camera: Camera, error: Exception) -> Finding:
    evidence, step = explain(error).replace("\n", " "), "Correct that. Earlier results stand."
    if isinstance(error, sqlite3.Error):
        evidence = f"Cannot use {camera.folder / FILE_NAME}: {error}."
        step = "Restore it from a backup, or move it away to measure the frames at hand again."
    if _is_disk_trouble(error):
        step = "Make room on the disk, and check that it can be written to."
    elif "--time-f" in evidence:
        step = "Set time_from or time_format for this camera in the config."
    return Finding(_RUN_FAILED, None, evidence, step)


def _is_disk_trouble(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "").startswith(_STORE_NOT_WRITTEN)
    cause = error.__cause__ or error
    return isinstance(cause, OSError) and cause.errno in _NO_ROOM


def _tell_new(
    findings: Mapping[str, Sequence[Finding]], memory: Path, tell: Callable[[str, Finding], None]
) -> int:
    told: dict[str, list[str]] = {}
    with suppress(FileNotFoundError, ValueError):
        told = json.loads(memory.read_bytes())
    count, lasting = 0, {}
    for camera, own in findings.items():
        earlier = told.get(camera, [])
        # One failure may follow another, and each is news.
        identities = [one.evidence if one.kind == _RUN_FAILED else one.identity for one in own]
        for one, identity in zip(own, identities, strict=True):
            if identity not in earlier:
                tell(camera, one)
                count += 1
        was_examined = all(one.kind != _RUN_FAILED for one in own)
        lasting[camera] = sorted({*identities, *([] if was_examined else earlier)})
    if lasting != told:  # last, since a finding told twice is better than one never told
        write_file(memory, json.dumps(lasting).encode())
    return count
