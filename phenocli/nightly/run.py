"""The nightly run of a whole network. No camera's trouble stops another."""

import errno
import logging
import os
import sqlite3
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import filelock
import polars as pl

from phenocli.config import TABLES, CameraSettings, as_key, folder_name
from phenocli.errors import InputError, explain, word
from phenocli.nightly.health.days import Day
from phenocli.nightly.health.findings import RUN_FAILED, Finding, findings_table, tell_findings
from phenocli.nightly.health.rules import examine
from phenocli.nightly.measure import count_work, measure
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.publish import FORECAST_ERROR, SECTION, publish
from phenocli.nightly.scan import Scan, forget, scan
from phenocli.nightly.store import FILE_NAME, FORMAT_1_COLUMNS, UNDATED, Store
from phenocli.nightly.thumbnails import noon_comparer
from phenocli.reports.morning import CameraEntry, write_morning_report
from phenocli.tables.cells import path_to_cell
from phenocli.tables.files import remove_drafts
from phenocli.tables.schema import DRY_RUN, HEALTH
from phenocli.tables.writer import write_table

log = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STORE_NOT_WRITTEN = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


@dataclass(frozen=True)
class Camera:
    """One camera's night: scan, measure, publish, examine."""

    name: str
    settings: CameraSettings
    output: Path  # of the whole network
    device: str = "auto"
    workers: int | None = None
    to_forget: Sequence[str] = ()  # patterns of paths

    @property
    def folder(self) -> Path:
        return self.output / folder_name(self.name)

    def run(self) -> list[Finding]:
        plan = CameraPlan(self.name, self.settings, self.device)
        self._prepare_folder()
        with closing(Store(self.folder / FILE_NAME)) as store:
            found, forgotten = self._scan(store, plan)
            store.commit()
            read = measure(store, plan, self.workers)
            days = store.health()
            publish(store, plan, days, self.folder, self.workers)
            findings = _findings(store, plan, days, found)
            store.commit()
        device = f", predicting on {plan.device}" if plan.device and read else ""
        log.info("%s: %d new or changed file(s), %d read%s.", self.name, found.new, read, device)
        if self.to_forget:
            log.info("%s: forgot %d frame(s).", self.name, forgotten)
        return findings

    def dry_run(self) -> Counter[str]:
        """Count what `run` would do, and keep none of it."""
        plan = CameraPlan(self.name, self.settings, self.device)
        path = self.folder / FILE_NAME
        with closing(Store(path if path.exists() else None, is_trial=True)) as store:
            found, forgotten = self._scan(store, plan)
            return Counter(new=found.new, forgotten=forgotten) + count_work(store, plan)

    def section(self) -> str:
        """Return its part of the report, as of its last good run."""
        if not (self.folder / FILE_NAME).exists():
            return ""
        with closing(Store(self.folder / FILE_NAME, is_trial=True)) as store:
            return str(store.fact(SECTION, ""))

    def _scan(self, store: Store, plan: CameraPlan) -> tuple[Scan, int]:
        for step in plan.steps:
            store.key_aliases |= step.key_aliases(store.fact(FORMAT_1_COLUMNS, {}))
        found = scan(store, plan, str(self.output), self.workers)
        return found, forget(store, plan.root, self.to_forget)

    def _prepare_folder(self) -> None:
        self.folder.mkdir(exist_ok=True)
        remove_drafts(self.folder)
        if not (self.folder / FILE_NAME).exists():
            # These are the user's own, or all that is left of frames that have been archived.
            for table in filter(Path.exists, (self.folder / name for name in TABLES)):
                written = datetime.fromtimestamp(table.stat().st_mtime)
                table.replace(table.with_stem(f"{table.stem}-of-{written:%Y%m%d-%H%M%S}"))


def run_network(cameras: Sequence[Camera], output: Path) -> pl.DataFrame:
    """Do the night's work. Return the rows of health.csv, and whether each finding is `new`."""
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
                if _is_disk_trouble(error):
                    unwritten += findings[camera.name]
            section = ""
            with suppress(InputError, sqlite3.Error):  # the run has just reported it
                section = camera.section()
            entries.append(CameraEntry(camera.name, findings[camera.name], section))
        health = findings_table(findings)
        write_table(health, output / "health.csv", HEALTH)
        write_morning_report(output / "index.html", entries, date.today())
        is_new = tell_findings(findings, output)
    if unwritten:
        raise InputError(f"{unwritten[0].evidence} Earlier results are whole.")
    if all(own and own[0].kind == RUN_FAILED for own in findings.values()):
        raise InputError(f"No camera could be run. {findings[cameras[0].name][0].evidence}")
    return health.with_columns(pl.Series("new", is_new, pl.Boolean))


def dry_run_network(cameras: Sequence[Camera], output: Path) -> pl.DataFrame:
    """Count for each camera what a run would do, and change nothing."""
    rows = []
    with ExitStack() as stack:
        if (output / ".lock").exists():
            stack.enter_context(_alone_in(output))
        for camera in cameras:
            row: dict[str, object] = {}
            try:
                counts = camera.dry_run()
                row |= {name: counts[name] for name in DRY_RUN.columns}
                has_folder = os.path.isdir(str(camera.settings.frames))
                row["problem"] = None if has_folder else "no frames folder"
            except (InputError, OSError, sqlite3.Error) as error:
                row["problem"] = path_to_cell(_failure(camera, error).evidence)
            rows.append(row | {"camera": path_to_cell(camera.name)})
    return pl.DataFrame(rows, DRY_RUN.dtypes())


def _findings(
    store: Store, plan: CameraPlan, days: Mapping[date, Day], found: Scan
) -> list[Finding]:
    findings = []
    if found.unlistable:
        step = "Let the user who runs phenocli read it."
        findings.append(Finding("folder_unlistable", None, found.unlistable[0], step))
    if not os.path.isdir(plan.root):
        evidence = f"There is no folder {plan.root}. The stored results stand."
        step = "Mount its disk, or correct frames in the config."
        findings.append(Finding("folder_missing", None, evidence, step))
    findings += examine(
        days,
        plan.site,
        today=plan.today,
        undated=store.count_frames(UNDATED),
        compare=noon_comparer(store),
        region_starts=[area.start.date() for area in plan.region.areas],
    )
    if problem := store.fact(FORECAST_ERROR):
        step = "Correct the file. The earlier forecast stands until then."
        findings.append(Finding("forecast_failed", None, problem, step))
    if stale := {day: health.stale for day, health in days.items() if health.stale}:
        evidence = (
            f"{sum(stale.values())} frame(s) from {min(stale)} to {max(stale)} are away, and "
            "cannot be measured with the present mask or model. See stale in frames.csv."
        )
        step = "Bring the frames back for one run, or give the new mask a start date in a ROI list."
        findings.append(Finding("stale_results", min(stale), evidence, step))
    return findings


@contextmanager
def _alone_in(output: Path) -> Iterator[None]:
    try:
        with filelock.FileLock(output / ".lock", timeout=0):
            yield
    except filelock.Timeout:
        raise InputError(f"Another run is still at work in {output}, so this one leaves.") from None


def _failure(camera: Camera, error: Exception) -> Finding:
    evidence = word(explain(error), as_key).replace("\n", " ")
    step = "Correct that. Earlier results stand."
    if isinstance(error, sqlite3.Error):
        evidence = f"Cannot use {camera.folder / FILE_NAME}: {error}."
        step = "Restore it from a backup, or move it away to measure the frames at hand again."
    if _is_disk_trouble(error):
        step = "Make room on the disk, and check that it can be written to."
    elif isinstance(error, InputError) and {"time_from", "time_format"} & set(error.settings):
        step = "Set time_from or time_format for this camera in the config."
    return Finding(RUN_FAILED, None, evidence, step)


def _is_disk_trouble(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "").startswith(_STORE_NOT_WRITTEN)
    cause = error.__cause__ or error
    return isinstance(cause, OSError) and cause.errno in _NO_ROOM
