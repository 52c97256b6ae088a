"""The nightly run of a whole network. No camera's trouble stops another."""

import errno
import os
import sqlite3
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import filelock
import polars as pl

from phenocli.config import CameraSettings, as_key, folder_name, kept_roi_frame
from phenocli.errors import InputError, explain, logger_of, word
from phenocli.nightly.examine import camera_findings
from phenocli.nightly.following import follow_camera, replaced_noons
from phenocli.nightly.health.findings import (
    RUN_FAILED,
    Finding,
    findings_table,
    tell_findings,
    unanswered,
)
from phenocli.nightly.measure import count_work, measure
from phenocli.nightly.network import join_tables, write_data_package
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.publish import publish
from phenocli.nightly.recovery import Ledger, copy_findings, recover
from phenocli.nightly.renaming import earlier_folders, rename_folders, result_folders
from phenocli.nightly.report import stored_sections
from phenocli.nightly.scan import Scan, follow_settings, forget, scan
from phenocli.nightly.screening import screen
from phenocli.nightly.store import FILE_NAME, FILM_FRAMES, Store
from phenocli.nightly.weather import fetch_weather, weather_findings
from phenocli.reports.morning import CameraEntry, Sections, write_morning_report
from phenocli.tables.cells import path_to_cell
from phenocli.tables.files import remove_drafts, write_if_changed
from phenocli.tables.schema import DRY_RUN, HEALTH
from phenocli.tables.writer import render_csv

log = logger_of(__name__)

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
    others: Mapping[str, CameraSettings] = field(default_factory=dict)  # the network's cameras

    @property
    def folder(self) -> Path:
        return self.output / folder_name(self.name)

    def run(self, fetch_problems: Mapping[Path, str]) -> list[Finding]:
        plan = CameraPlan(self.name, self.settings, self.device)
        self.folder.mkdir(exist_ok=True)
        remove_drafts(self.folder, recursive=True)
        self._keep_roi_frame()
        ledger = Ledger(self.folder)
        with closing(Store(self.folder / FILE_NAME)) as store:
            follow_settings(store, plan)
            recover(store, plan, ledger)
            found, forgotten = self._scan(store, plan, self.folder / FILM_FRAMES)
            store.commit()
            read = self._measure(store, plan)
            while screen(store, plan, days := store.health()):
                read += self._measure(store, plan)
            publish(store, plan, days, ledger, self.workers)
            findings = [*camera_findings(store, plan, days, found, self.others)]
            findings += weather_findings(store, plan, days, fetch_problems)
            store.commit()
        device = f", predicting on {plan.device}" if plan.device and read else ""
        log.info("%s: %d new or changed file(s), %d read%s.", self.name, found.new, read, device)
        if self.to_forget:
            log.info("%s: forgot %d frame(s).", self.name, forgotten)
        findings += copy_findings(self.folder)
        return list(unanswered(findings, self.name, plan.events, self.settings.events, plan.today))

    def dry_run(self, folder: Path) -> Counter[str]:
        """Count what `run` would do with the store in `folder`, and keep none of it."""
        plan = CameraPlan(self.name, self.settings, self.device)
        path = folder / FILE_NAME
        with closing(Store(path if path.exists() else None, is_trial=True)) as store:
            follow_settings(store, plan)
            found, forgotten = self._scan(store, plan)
            follow_camera(store, plan, self.workers, may_read=False)
            return Counter(new=found.new, forgotten=forgotten) + count_work(store, plan)

    def sections(self) -> Sections:
        """Return its part of the report, as of its last good run."""
        if not (self.folder / FILE_NAME).exists():
            return Sections()
        with closing(Store(self.folder / FILE_NAME, is_trial=True)) as store:
            return stored_sections(store)

    def _keep_roi_frame(self) -> None:
        if frame := self.settings.roi_frame:
            copy = kept_roi_frame(self.output, frame)
            copy.parent.mkdir(parents=True, exist_ok=True)
            remove_drafts(copy.parent)
            write_if_changed(copy, frame.read_bytes())

    def _measure(self, store: Store, plan: CameraPlan) -> int:
        thumbnails = follow_camera(store, plan, self.workers)
        read = measure(store, plan, thumbnails, self.workers)
        return read + self._measure(store, plan) if replaced_noons(store) else read

    def _scan(
        self, store: Store, plan: CameraPlan, film_frames: Path | None = None
    ) -> tuple[Scan, int]:
        found = scan(store, plan, str(self.output), self.workers, film_frames)
        forgotten = forget(store, plan.root, self.to_forget)
        screen(store, plan, store.health())
        return found, forgotten


def run_network(cameras: Sequence[Camera], output: Path) -> pl.DataFrame:
    """Do the night's work. Return the rows of health.csv, and whether each finding is `new`."""
    output.mkdir(parents=True, exist_ok=True)
    with _alone_in(output):
        remove_drafts(output)
        settings = {camera.name: camera.settings for camera in cameras}
        displaced = rename_folders(output, earlier_folders(output, settings))
        left = _results_left(output, cameras, displaced)
        fetch_problems = fetch_weather(settings)
        sections, findings, unwritten = {}, {}, []
        for camera in cameras:
            try:
                findings[camera.name] = camera.run(fetch_problems) + left.get(camera.name, [])
            except Exception as error:  # noqa: BLE001
                log.debug("%s", traceback.format_exc())
                findings[camera.name] = [_failure(camera, error)]
                if _is_disk_trouble(error):
                    unwritten += findings[camera.name]
            with suppress(InputError, sqlite3.Error):  # the run has just reported it
                sections[camera.name] = camera.sections()
        ledger = Ledger(output)
        join_tables(ledger, settings)
        findings[cameras[0].name] += copy_findings(output)
        health = findings_table(findings)
        ledger.adopt("health.csv")
        ledger.write("health.csv", b"".join(render_csv(health, HEALTH)))
        write_data_package(ledger, settings)
        entries = [
            CameraEntry(name, folder_name(name), own, sections.get(name, Sections()))
            for name, own in findings.items()
        ]
        write_morning_report(output, entries, date.today())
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
        earlier = earlier_folders(output, {camera.name: camera.settings for camera in cameras})
        for camera in cameras:
            row: dict[str, object] = {}
            try:
                counts = camera.dry_run(earlier.get(camera.name, camera.folder))
                row |= {name: counts[name] for name in DRY_RUN.columns}
                has_folder = os.path.isdir(str(camera.settings.frames))
                row["problem"] = None if has_folder else "no frames folder"
            except (InputError, OSError, sqlite3.Error) as error:
                row["problem"] = path_to_cell(_failure(camera, error).evidence)
            rows.append(row | {"camera": path_to_cell(camera.name)})
    return pl.DataFrame(rows, DRY_RUN.dtypes())


def _results_left(
    output: Path, cameras: Sequence[Camera], displaced: Sequence[str]
) -> dict[str, list[Finding]]:
    """Tell new and `displaced` cameras of the results that no camera has, which may be theirs."""
    folders = set(result_folders(output))
    left = sorted(folder.name for folder in folders - {camera.folder for camera in cameras})
    evidence = f"No camera has the results in {', '.join(left[:8])}, and they may be this one's."
    step = "If so, check its frames in the config, or give that folder this camera's name."
    new = [camera.name for camera in cameras if left and camera.folder not in folders]
    return {name: [Finding("results_left", None, evidence, step)] for name in (*new, *displaced)}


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
        step = "Restore it from a backup, or move it away: the rows of frames.csv are taken back."
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            evidence = f"Another program has locked {camera.folder / FILE_NAME}."
            step = "Close that program, and leave the file where it is. The next run catches up."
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
