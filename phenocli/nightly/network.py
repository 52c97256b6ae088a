"""The nightly run of a whole network. No camera's trouble stops another."""

import errno
import logging
import re
import sqlite3
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from pathlib import Path

import filelock

from phenocli.errors import InputError, explain
from phenocli.frames import columns as known
from phenocli.nightly.camera import Camera
from phenocli.nightly.health.findings import COLUMNS, RUN_FAILED, Finding
from phenocli.nightly.store import FILE_NAME
from phenocli.nightly.telling import tell_findings
from phenocli.reports.morning import CameraEntry, write_morning_report
from phenocli.tables.files import remove_drafts
from phenocli.tables.writer import write_table

log = logging.getLogger(__name__)

_STAGES = known.EXPOSURE_STAGE, known.GREENNESS_STAGE, known.PREDICT_STAGE
FORESEEN_COLUMNS = ("camera", "new", "read", *_STAGES, "stale", "forgotten", "problem")
_FLAG_FOR_KEY = re.compile(r"--(roi|tz|lat|lon|units|time-from|time-format)\b")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STORE_NOT_WRITTEN = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


def run_network(cameras: Sequence[Camera], output: Path) -> int:
    """Do the night's work, and return the number of new findings."""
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
        new = tell_findings(findings, output)
    if unwritten:
        raise InputError(f"{unwritten[0].evidence} Earlier results are whole.")
    if all(own and own[0].kind == RUN_FAILED for own in findings.values()):
        raise InputError(f"No camera could be run. {findings[cameras[0].name][0].evidence}")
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
    evidence = _FLAG_FOR_KEY.sub(lambda flag: flag[1].replace("-", "_"), evidence)
    return Finding(RUN_FAILED, None, evidence, step)


def _is_disk_trouble(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "").startswith(_STORE_NOT_WRITTEN)
    cause = error.__cause__ or error
    return isinstance(cause, OSError) and cause.errno in _NO_ROOM
