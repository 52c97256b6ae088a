"""One camera's night: take in, read, publish, examine."""

import logging
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from pathlib import Path

from phenocli.nightly.album import compare_days
from phenocli.nightly.config import CameraSettings, folder_name
from phenocli.nightly.health.examining import examine
from phenocli.nightly.health.findings import Finding
from phenocli.nightly.intake import take_in
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.publishing import FORECAST_ERROR, FRAMES_FILE, SECTION, publish
from phenocli.nightly.settling import foresee, settle
from phenocli.nightly.store import FILE_NAME, UNDATED, Store
from phenocli.nightly.summaries import Summary, load_summaries
from phenocli.tables.files import remove_drafts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Camera:
    name: str
    settings: CameraSettings
    output: Path  # of the whole network
    device: str = "auto"
    workers: int | None = None

    @property
    def folder(self) -> Path:
        return self.output / folder_name(self.name)

    def run(self) -> list[Finding]:
        plan = CameraPlan(self.name, self.settings, self.device)
        self._prepare_folder()
        with closing(Store(self.folder / FILE_NAME)) as store:
            new = take_in(store, plan, [str(self.output)], self.workers)
            store.commit()
            read = settle(store, plan, self.workers)
            days = load_summaries(store)
            publish(store, plan, days, self.folder, self.workers)
            findings = _findings(store, plan, days)
            store.commit()
        device = f", predicting on {plan.predictor.device}" if plan.predictor and read else ""
        log.info("%s: %d new or changed file(s), %d read%s.", self.name, new, read, device)
        return findings

    def foresee(self) -> Counter[str]:
        """Count what `run` would do, and keep none of it."""
        plan = CameraPlan(self.name, self.settings, self.device)
        path = self.folder / FILE_NAME
        with closing(Store(path if path.exists() else None)) as store:
            store.execute("PRAGMA cache_spill = OFF")  # so the file is not even touched
            new = take_in(store, plan, [str(self.output)], self.workers)
            return foresee(store, plan) + Counter(new=new)

    def section(self) -> str:
        """Return its part of the report, as of its last good run."""
        if not (self.folder / FILE_NAME).exists():
            return ""
        with closing(Store(self.folder / FILE_NAME)) as store:
            return str(store.fact(SECTION, ""))

    def _prepare_folder(self) -> None:
        self.folder.mkdir(exist_ok=True)
        remove_drafts(self.folder)
        frames = self.folder / FRAMES_FILE
        if frames.exists() and not (self.folder / FILE_NAME).exists():
            # It may be all that is left of frames that have been archived since.
            written = datetime.fromtimestamp(frames.stat().st_mtime)
            frames.replace(frames.with_stem(f"frames-of-{written:%Y%m%d-%H%M%S}"))


def _findings(store: Store, plan: CameraPlan, days: Mapping[date, Summary]) -> list[Finding]:
    (undated,) = store.execute("SELECT count(*) FROM frame WHERE day = ?", (UNDATED,)).fetchone()
    findings = examine(
        {day: summary.health for day, summary in days.items()},
        plan.site,
        today=datetime.now(plan.zone).date(),
        undated=undated,
        compare=partial(compare_days, store),
        region_starts=[area.start.date() for area in plan.region.areas],
    )
    if not os.path.isdir(plan.root):
        evidence = f"There is no folder {plan.root}. The stored results stand."
        step = "Mount its disk, or correct frames in the config."
        findings.insert(0, Finding("folder_missing", None, evidence, step))
    if problem := store.fact(FORECAST_ERROR):
        step = "Correct the file. The earlier forecast stands until then."
        findings.append(Finding("forecast_failed", None, problem, step))
    if stale := {day: summary.stale for day, summary in days.items() if summary.stale}:
        evidence = (
            f"{sum(stale.values())} frame(s) from {min(stale)} to {max(stale)} are away, and "
            "cannot be measured with the present mask or model. See stale in frames.csv."
        )
        step = "Bring the frames back for one run, or give the new mask a start date in a ROI list."
        findings.append(Finding("stale_results", min(stale), evidence, step))
    return findings
