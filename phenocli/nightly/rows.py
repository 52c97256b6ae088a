"""From frames' stored results to their rows of frames.csv, and to the stages that they lack."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl

from phenocli.frames.frame import UNREADABLE, Frame, Value
from phenocli.frames.manifest import manifest_of_frames
from phenocli.frames.resets import CLOCK_RESET
from phenocli.frames.sun import judge_light
from phenocli.nightly.health.days import Look, Sighting
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.screening import OTHER_CAMERA, site_of
from phenocli.nightly.stages import Part, Step
from phenocli.nightly.store import Result, Retry, StoredFrame
from phenocli.tables.schema import FRAMES, STALE
from phenocli.views.events import CORRECTED, EXCLUDE, EXCLUDED
from phenocli.views.following import view_columns

MISSING = "missing"  # the reason of a frame whose file was gone before it was first read


@dataclass(slots=True)
class Row:
    """A frame as the piped commands would give it, as far as its stored results allow."""

    stored: StoredFrame
    frame: Frame
    time_local: datetime | None
    sun_elevation_deg: float
    unopened: str | None  # why it is not to be opened: it is undated, dark or excluded
    doubt: str | None = None  # why it is measured, but must not count
    reason: str | None = None
    values: dict[str, Value] = field(default_factory=dict)
    stale: list[str] = field(default_factory=list)  # the stages with no result that counts
    is_reported_stale: bool = False  # a region's values, or the answer of the user's model
    lacking: tuple[Step, ...] = ()  # the stages that would have to read it

    @property
    def look(self) -> Look | None:
        return None if self.unopened else self.stored.look

    @property
    def sighting(self) -> Sighting:
        assert self.time_local
        size = max(self.stored.file.size, 0)
        return Sighting(self.time_local, self.sun_elevation_deg, size, self.reason or "", self.look)

    def apply_results(self, steps: Sequence[Step]) -> None:
        """Set the verdict, the values, and what is stale or lacking."""
        stored = self.stored
        self.reason, self.values, self.stale, self.lacking = self.unopened, {}, [], ()
        self.is_reported_stale = False
        if self.unopened:
            return
        if stored.look:
            for step in steps:
                if self._apply_step(step):
                    break
        elif stored.is_unreadable or not stored.file.size:
            self.reason = UNREADABLE
            if stored.retry in (Retry.WHEN_LISTED, Retry.EVERY_RUN):
                self.lacking = tuple(steps)
        else:
            self.reason, self.lacking = MISSING, tuple(steps)
            self.stale, self.is_reported_stale = [step.stage.name for step in steps], True
        self.reason = self.doubt or self.reason

    def _apply_step(self, step: Step) -> bool:
        """Take one stage's results. Tell whether they reject the frame for good."""
        results = self.stored.results
        found, current = {}, 0
        for part, key, revision in step.labels(self.frame):
            if key in results and not part.is_misplaced(self.frame, results[key].revision):
                found[part] = results[key]
                current += results[key].revision == revision
        if current < len(step.parts):
            self.lacking += (step,)
        if not self.reason:
            stored = [result for result in results.values() if result.stage == step.stage.name]
            for part, result in found.items():
                self._take(part, result)
                self._number_mask(part)
            if not found:
                self.stale.append(step.stage.name)
                if stored and len(step.parts) == 1:
                    self._take(next(iter(step.parts.values())), stored[-1])
            has_changed_region = len(found) < min(len(stored), len(step.parts))
            self.is_reported_stale |= step.reports_stale and (not found or has_changed_region)
        return current == len(step.parts) and all(result.reason for result in found.values())

    def _take(self, part: Part, result: Result) -> None:
        self.reason = result.reason
        for column, stored_as in part.columns.items():
            self.values[column] = result.values.get(stored_as)

    def _number_mask(self, part: Part) -> None:
        """A row put into a ROI list renumbers those after it, and changes no measurement."""
        for column, stored_as in part.columns.items():
            if stored_as == "mask_index" and self.values[column]:
                self.values[column] = part.region.row_at(self.frame.time)


class Rows:
    """The rows of some frames, in the order of frames.csv."""

    def __init__(self, frames: Sequence[StoredFrame], plan: CameraPlan) -> None:
        self._plan = plan
        listed = [
            Frame(one.path_under(plan.root), plan.name, plan.true_time(one)) for one in frames
        ]
        sources = [
            stored.time_source + (CORRECTED if frame.time != stored.time else "") or None
            for stored, frame in zip(frames, listed, strict=True)
        ]
        manifest = manifest_of_frames(listed).with_columns(
            pl.Series("time_source", sources, pl.String),
            pl.Series("day", [stored.day for stored in frames], pl.String),
        )
        lit = judge_light(manifest, plan.site).with_row_index()
        self._lit = lit = lit.sort("day", "time_utc", "path", maintain_order=True)
        excluded = plan.events.covers(EXCLUDE, lit["camera"], lit["time_local"])
        self.all: list[Row] = []
        sun = lit.select("index", "time_local", pl.col("sun_elevation").fill_null(0), "reason")
        for (index, time, elevation_deg, dark), is_excluded in zip(
            sun.rows(), excluded, strict=True
        ):
            stored, frame, doubt = frames[index], listed[index], None
            is_reset = (
                time and frame.time == stored.time and any(a <= time <= b for a, b in plan.resets)
            )
            if is_reset or stored.day <= plan.last_unset_day:
                dark, doubt = None, CLOCK_RESET  # until the clock is corrected, any may be lit
            elif plan.other_sites and site_of(frame.path, plan) in plan.other_sites:
                doubt = OTHER_CAMERA
            unopened = dark or (EXCLUDED if is_excluded else None) if time else stored.why_undated
            self.all.append(row := Row(stored, frame, time, elevation_deg, unopened, doubt))
            row.apply_results(plan.steps)

    def table(self) -> pl.DataFrame:
        """Return the typed manifest, with the columns of frames.csv."""
        columns: dict[str, list[Any]] = {
            "keep": [not row.reason for row in self.all],
            "reason": [row.reason for row in self.all],
            STALE: [" ".join(row.stale) or None for row in self.all],
        }
        for name in self._plan.stage_columns:
            columns[name] = [row.values.get(name) for row in self.all]
        own = pl.DataFrame(columns, FRAMES.dtypes(columns))
        views = view_columns(self._lit, self._plan.regions)
        return self._lit.with_columns(*own, *views).select(self._plan.columns)
