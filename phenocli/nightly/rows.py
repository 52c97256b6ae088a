"""From frames' stored results to their rows of frames.csv, and to the stages that they lack."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl

from phenocli.frames.frame import UNREADABLE, Frame, Value
from phenocli.frames.manifest import manifest_of_frames
from phenocli.frames.sun import judge_light
from phenocli.nightly.health.days import Look, Sighting
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.stages import Part, Step
from phenocli.nightly.store import Result, Retry, StoredFrame
from phenocli.tables.schema import FRAMES, STALE

MISSING = "missing"  # the reason of a frame whose file was gone before it was first read


@dataclass(slots=True)
class Row:
    """A frame as the piped commands would give it, as far as its stored results allow."""

    stored: StoredFrame
    frame: Frame
    time_local: datetime | None
    sun_elevation_deg: float
    unlit: str | None  # why it is not to be opened: it is undated, or was taken in the dark
    reason: str | None = None
    values: dict[str, Value] = field(default_factory=dict)
    stale: list[str] = field(default_factory=list)
    lacking: tuple[Step, ...] = ()  # the stages that would have to read it

    @property
    def look(self) -> Look | None:
        return None if self.unlit else self.stored.look

    @property
    def sighting(self) -> Sighting:
        assert self.time_local
        size = self.stored.file.size
        return Sighting(self.time_local, self.sun_elevation_deg, size, self.reason or "", self.look)

    def apply_results(self, steps: Sequence[Step]) -> None:
        """Set the verdict, the values, and what is stale or lacking."""
        stored = self.stored
        self.reason, self.values, self.stale, self.lacking = self.unlit, {}, [], ()
        if self.unlit:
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
            self.stale = [step.stage.name for step in steps]

    def _apply_step(self, step: Step) -> bool:
        """Take one stage's results. Tell whether they reject the frame for good."""
        results = self.stored.results
        found = {
            part: results[key] for part in step.parts if (key := part.key(self.frame)) in results
        }
        current = [result for result in found.values() if result.revision == step.revision]
        if len(current) < len(step.parts):
            self.lacking += (step,)
        if not self.reason:
            if found:
                for part, result in found.items():
                    self._take(part, result)
                    self._number_mask(part)
            else:
                self.stale.append(step.stage.name)
                earlier = [result for result in results.values() if result.stage == step.stage.name]
                if len(earlier) == len(step.parts) == 1:
                    self._take(step.parts[0], earlier[0])
        return len(current) == len(step.parts) and all(result.reason for result in current)

    def _take(self, part: Part, result: Result) -> None:
        self.reason = result.reason
        for column, stored_as in part.columns.items():
            self.values[column] = result.values.get(stored_as)

    def _number_mask(self, part: Part) -> None:
        """A row put into a ROI list renumbers those after it, and changes no measurement."""
        for column, stored_as in part.columns.items():
            if stored_as == "mask_index" and self.values[column] and part.region.areas:
                area = part.region.area_at(self.frame.time)
                self.values[column] = part.region.areas.index(area) + 1


class Rows:
    """The rows of some frames, in the order of frames.csv."""

    def __init__(self, frames: Sequence[StoredFrame], plan: CameraPlan) -> None:
        self._plan = plan
        listed = [Frame(stored.path_under(plan.root), plan.name, stored.time) for stored in frames]
        manifest = manifest_of_frames(listed).with_columns(
            pl.Series("time_source", [stored.time_source or None for stored in frames], pl.String),
            pl.Series("day", [stored.day for stored in frames], pl.String),
        )
        self._lit = (
            judge_light(manifest, plan.site)
            .with_row_index()
            .sort("day", "time_utc", "path", maintain_order=True)
        )
        self.all: list[Row] = []
        sun = self._lit.select("index", "time_local", "sun_elevation", "reason")
        for index, time_local, elevation_deg, too_dark in sun.iter_rows():
            stored = frames[index]
            unlit = too_dark if stored.time else stored.why_undated
            self.all.append(
                row := Row(stored, listed[index], time_local, elevation_deg or 0, unlit)
            )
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
        return self._lit.with_columns(own).select(self._plan.columns)
