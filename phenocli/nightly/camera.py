"""One camera's night: take in, read, publish, examine."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from pathlib import Path

from phenocli.config import TABLES, CameraSettings, folder_name
from phenocli.nightly.album import compare_days
from phenocli.nightly.forgetting import forget
from phenocli.nightly.health.examining import examine
from phenocli.nightly.health.findings import Finding
from phenocli.nightly.intake import take_in
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.publishing import FORECAST_ERROR, SECTION, publish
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
    to_forget: Sequence[str] = ()  # patterns of paths

    @property
    def folder(self) -> Path:
        return self.output / folder_name(self.name)

    def run(self) -> list[Finding]:
        plan = CameraPlan(self.name, self.settings, self.device)
        self._prepare_folder()
        with closing(Store(self.folder / FILE_NAME)) as store:
            unlistable: list[str] = []
            counts = self._take_in(store, plan, unlistable)
            store.commit()
            read = settle(store, plan, self.workers)
            days = load_summaries(store)
            publish(store, plan, days, self.folder, self.workers)
            findings = _findings(store, plan, days, unlistable)
            store.commit()
        device = f", predicting on {plan.predictor.device}" if plan.predictor and read else ""
        log.info(
            "%s: %d new or changed file(s), %d read%s.", self.name, counts["new"], read, device
        )
        if self.to_forget:
            log.info("%s: forgot %d frame(s).", self.name, counts["forgotten"])
        return findings

    def foresee(self) -> Counter[str]:
        """Count what `run` would do, and keep none of it."""
        plan = CameraPlan(self.name, self.settings, self.device)
        path = self.folder / FILE_NAME
        with closing(Store(path if path.exists() else None)) as store:
            store.execute("PRAGMA cache_spill = OFF")  # so the file is not even touched
            return self._take_in(store, plan, []) + foresee(store, plan)

    def section(self) -> str:
        """Return its part of the report, as of its last good run."""
        if not (self.folder / FILE_NAME).exists():
            return ""
        with closing(Store(self.folder / FILE_NAME)) as store:
            return str(store.fact(SECTION, ""))

    def _take_in(self, store: Store, plan: CameraPlan, unlistable: list[str]) -> Counter[str]:
        new = take_in(store, plan, str(self.output), self.workers, unlistable)
        forgotten = forget(store, plan.root, self.to_forget) if self.to_forget else 0
        return Counter(new=new, forgotten=forgotten)

    def _prepare_folder(self) -> None:
        self.folder.mkdir(exist_ok=True)
        remove_drafts(self.folder)
        if not (self.folder / FILE_NAME).exists():
            # These are the user's own, or all that is left of frames that have been archived.
            for table in filter(Path.exists, (self.folder / name for name in TABLES)):
                written = datetime.fromtimestamp(table.stat().st_mtime)
                table.replace(table.with_stem(f"{table.stem}-of-{written:%Y%m%d-%H%M%S}"))


def _findings(
    store: Store, plan: CameraPlan, days: Mapping[date, Summary], unlistable: Sequence[str]
) -> list[Finding]:
    (undated,) = store.execute("SELECT count(*) FROM frame WHERE day = ?", (UNDATED,)).fetchone()
    findings = examine(
        {day: summary.health for day, summary in days.items()},
        plan.site,
        today=plan.today,
        undated=undated,
        compare=partial(compare_days, store),
        region_starts=[area.start.date() for area in plan.region.areas],
    )
    if not os.path.isdir(plan.root):
        evidence = f"There is no folder {plan.root}. The stored results stand."
        step = "Mount its disk, or correct frames in the config."
        findings.insert(0, Finding("folder_missing", None, evidence, step))
    if unlistable:
        step = "Let the user who runs phenocli read it."
        findings.insert(0, Finding("folder_unlistable", None, unlistable[0], step))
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
