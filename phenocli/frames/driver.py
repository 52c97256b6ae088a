"""The frame driver: it owns reading, order, batching, failures, progress and workers."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar

from phenocli.errors import InputError
from phenocli.frames import cluster
from phenocli.frames import columns as known
from phenocli.frames.frame import NO_REGION, UNREADABLE, WRONG_SIZE, Frame, FrameError
from phenocli.frames.manifest import Manifest
from phenocli.frames.parallel import parallel_map, usable_cores, with_progress
from phenocli.frames.pictures import Picture

log = logging.getLogger(__name__)

Measurement = TypeVar("Measurement")
Result = TypeVar("Result")

FAILURES = frozenset((UNREADABLE, WRONG_SIZE, NO_REGION))
_FAILURES_SHOWN = 5


class Reader(ABC, Generic[Measurement, Result]):
    """Something to work out from each frame's pixels. Both methods run on workers."""

    activity = "Reading"
    batch_size = 8
    may_fork = False  # true if it keeps no state and holds no network or device
    may_travel = True  # it can be pickled for a cluster, and keeps no state

    @abstractmethod
    def measure(self, picture: Picture, frame: Frame) -> Measurement:
        """Reduce one picture to something small. Raise FrameError if that cannot be done."""

    @abstractmethod
    def conclude(self, measurements: list[Measurement]) -> Sequence[Result]:
        """Turn a batch of measurements into results, as a model would."""


@dataclass(frozen=True)
class Verdict:
    cells: Sequence[str]  # one for each of the stage's columns
    reason: str | None = None


class Stage(Reader[Measurement, Verdict]):
    """A reader whose results become columns of the manifest."""

    name: str
    columns: Sequence[str]
    reasons: frozenset[str] = frozenset()  # those it gives, beside the driver's FAILURES

    def is_outdated(self, column: str) -> bool:
        """Tell a column that an earlier run wrote and this one replaces."""
        return False

    def screen(self, frame: Frame) -> str | None:
        """Give a reason to reject a frame without opening it."""
        return None


def read_frames(
    frames: Sequence[Frame], reader: Reader[Any, Result], workers: int | None
) -> Iterator[tuple[Frame, Result]]:
    """Yield each frame that can be measured with its result, in order."""
    failures: list[tuple[Frame, FrameError]] = []
    for frame, (outcome,) in zip(frames, read_outcomes(frames, [reader], workers), strict=True):
        if isinstance(outcome, FrameError):
            failures.append((frame, outcome))
        else:
            yield frame, outcome
    _report(failures, nothing_worked=len(failures) == len(frames))


def run_stages(manifest: Manifest, stages: Sequence[Stage[Any]], workers: int | None) -> None:
    """Fill in the stages' columns and verdicts, reading each frame once for all of them."""
    own_columns = {name for stage in stages for name in stage.columns}
    filters = [name for name in known.FILTER_RESULTS if name not in own_columns]
    stage_reasons = frozenset().union(*(stage.reasons for stage in stages))
    reasons = stage_reasons | FAILURES
    # A frame that another filter could not read waits for that filter, or it would skip it.
    due = [
        frame
        for frame in manifest.frames
        if frame.awaits(reasons) and (frame.keep or all(frame.cells.get(n) != "" for n in filters))
    ]
    screened = [
        next(filter(None, (stage.screen(frame) for stage in stages)), None) for frame in due
    ]
    for frame, reason in zip(due, screened, strict=True):
        if reason:
            frame.judge(reason, reasons)
    due = [frame for frame, reason in zip(due, screened, strict=True) if not reason]
    retried = sum(frame.reason in FAILURES for frame in due)
    others_measured = len(due) < len(manifest.frames) and retried == len(due)

    manifest.add_columns(("time_source", *known.VERDICT))
    for stage in stages:
        manifest.reset_columns(stage.columns, stage.is_outdated)
    failures: list[tuple[Frame, FrameError]] = []
    for frame, outcomes in zip(due, read_outcomes(due, stages, workers), strict=True):
        for stage, outcome in zip(stages, outcomes, strict=False):
            if isinstance(outcome, FrameError):
                failures.append((frame, outcome))
            else:
                frame.cells.update(zip(stage.columns, outcome.cells, strict=True))
                if stale := frame.cells.get(known.STALE):
                    frame.cells[known.STALE] = " ".join(s for s in stale.split() if s != stage.name)
        frame.judge(outcomes[-1].reason, reasons)
    _report(failures, nothing_worked=len(failures) == len(due) and not others_measured)


def read_outcomes(
    frames: Sequence[Frame], readers: Sequence[Reader[Any, Any]], workers: int | None
) -> Iterator[list[Any]]:
    """Yield for each frame the readers' results, up to the first FrameError or rejection."""
    # Batches do not depend on the number of workers, so neither do results.
    size = max(reader.batch_size for reader in readers)
    batches = [frames[start : start + size] for start in range(0, len(frames), size)]
    read = partial(_read_batch, readers)
    if cluster.is_connected() and all(reader.may_travel for reader in readers):
        outcomes = cluster.cluster_map(read, batches, lambda batch: batch[0].path)
    else:
        workers = min(workers or usable_cores(), len(frames) // size + 1)
        may_fork = all(reader.may_fork for reader in readers)
        outcomes = parallel_map(read, batches, workers, may_fork=may_fork)
    return iter(with_progress(chain.from_iterable(outcomes), len(frames), readers[0].activity))


def _read_batch(readers: Sequence[Reader[Any, Any]], frames: Sequence[Frame]) -> list[list[Any]]:
    measured = [_measure(readers, frame) for frame in frames]
    for step, reader in enumerate(readers):
        waiting = [row for row in measured if step < len(row)]
        waiting = [row for row in waiting if not isinstance(row[step], FrameError)]
        size = reader.batch_size  # a network slows down once its layers outgrow the CPU's cache
        parts = (waiting[start : start + size] for start in range(0, len(waiting), size))
        results = chain.from_iterable(reader.conclude([r[step] for r in part]) for part in parts)
        for row, result in zip(waiting, results, strict=True):
            row[step] = result
            if isinstance(result, Verdict) and result.reason:
                del row[step + 1 :]
    return measured


def _measure(readers: Sequence[Reader[Any, Any]], frame: Frame) -> list[Any]:
    """Measure for all readers at once, so that only one picture's pixels are held."""
    measurements = []
    try:
        picture = Picture(frame.path)
        for reader in readers:
            measurements.append(reader.measure(picture, frame))
    except FrameError as error:
        measurements.append(FrameError(*error.args))  # its traceback holds pixels
    return measurements


def _report(failures: list[tuple[Frame, FrameError]], *, nothing_worked: bool) -> None:
    if failures and nothing_worked:
        frame, error = min(failures, key=lambda failure: failure[1].reason == UNREADABLE)
        raise InputError(f"No frame could be measured. {frame.path}: {error.detail}.")
    for frame, error in failures[:_FAILURES_SHOWN]:
        log.info("%s: %s: %s", error.reason, frame.path, error.detail)
    if len(failures) > _FAILURES_SHOWN:
        log.info("... and %d more frames could not be measured.", len(failures) - _FAILURES_SHOWN)
