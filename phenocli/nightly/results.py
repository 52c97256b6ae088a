"""From a frame's stored results to its row, and to the stages that it still lacks.

A stage's result is [key, reason, cells]. The key stands for the stage's settings, and the store's
`columns` fact names the cells of each key.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from phenocli.frames import columns as known
from phenocli.frames.frame import UNREADABLE, Frame, FrameError
from phenocli.frames.sun import CIVIL_ELEVATION_DEG
from phenocli.frames.sunfilter import judge_light
from phenocli.nightly.health.days import Look
from phenocli.nightly.plan import CameraPlan, Step
from phenocli.nightly.store import Retry, StoredFrame
from phenocli.tables.times import format_time

WHY_UNDATED = "undated"
MISSING = "missing"  # the file was gone before it was first read
_UNFINISHED = (Retry.WHEN_LISTED, Retry.EVERY_RUN)
_LOOK = "look"  # null for a file that is no picture
_SEPARATOR = "\x1f"


@dataclass(slots=True)
class Judged:
    stored: StoredFrame
    frame: Frame
    local_time: datetime | None = None
    look: Look | None = None
    lacking: list[Step] = field(default_factory=list)


def look_of(stored: StoredFrame) -> Look | None:
    look = stored.results.get(_LOOK)
    return Look(*look) if look else None


def is_unreadable(stored: StoredFrame) -> bool:
    return stored.results.get(_LOOK, ()) is None


def judge(stored: StoredFrame, plan: CameraPlan, columns: Mapping[str, Sequence[str]]) -> Judged:
    """Give the row that the piped commands would, as far as the results at hand allow."""
    frame = Frame(stored.path_under(plan.root), plan.root, camera=plan.name, time=stored.time)
    frame.time_source = stored.time_source
    judged = Judged(stored, frame)
    if not stored.time:
        frame.reasons = (stored.results[WHY_UNDATED],)
        return judged
    frame.cells["time_local"] = format_time(stored.time)
    local, too_dark = judge_light(frame, stored.time, plan.site, CIVIL_ELEVATION_DEG)
    judged.local_time = local.replace(tzinfo=None)
    if too_dark:
        frame.reasons = (too_dark,)
    elif look := look_of(stored):
        judged.look = look
        _apply_results(judged, plan, columns)
    elif is_unreadable(stored) or not stored.file.size:
        frame.reasons = (UNREADABLE,)
        judged.lacking = plan.steps if stored.retry in _UNFINISHED else []
    else:
        frame.reasons, judged.lacking = (MISSING,), plan.steps
        frame.cells[known.STALE] = " ".join(step.stage.name for step in plan.steps)
    return judged


def _apply_results(judged: Judged, plan: CameraPlan, columns: Mapping[str, Sequence[str]]) -> None:
    frame, stale = judged.frame, []
    for step in plan.steps:
        key, reason, cells = judged.stored.results.get(step.stage.name, (None, None, ""))
        is_current = key == step.key(frame.time)
        if not is_current:
            judged.lacking.append(step)
        if frame.keep:
            stale += [] if is_current else [step.stage.name]
            frame.reasons = (reason,) if reason else ()
            if cells:
                frame.cells.update(zip(columns[key], cells.split(_SEPARATOR), strict=True))
        if reason and is_current:
            break
    frame.cells[known.STALE] = " ".join(stale)
    if plan.region.areas and frame.cells.get("mask_index") and known.GREENNESS_STAGE not in stale:
        # A row put into the ROI list renumbers those after it, and changes no measurement.
        area = plan.region.area_at(frame.time)
        frame.cells["mask_index"] = str(plan.region.areas.index(area) + 1)


def record(judged: Judged, outcomes: Sequence[Any]) -> None:
    """Take the driver's outcomes: a View, then one for each lacking step that was reached."""
    stored, view = judged.stored, outcomes[0]
    if stored.retry in _UNFINISHED:
        stored.retry = Retry.NO
    if isinstance(view, FrameError):
        stored.results.setdefault(_LOOK, None)  # what an earlier reading gave is not thrown away
        stored.retry = Retry.EVERY_RUN if view.may_pass else stored.retry
        return
    stored.results[_LOOK] = view.look
    for step, outcome in zip(judged.lacking, outcomes[1:], strict=False):
        cells = "" if isinstance(outcome, FrameError) else _SEPARATOR.join(outcome.cells)
        stored.results[step.stage.name] = [step.key(stored.time), outcome.reason, cells]
