"""The frame driver: it owns reading, order, batching, failures, progress and workers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, Generic, TypeVar, cast

import polars as pl

from phenocli.errors import InputError, logger_of
from phenocli.frames import cluster
from phenocli.frames.frame import NO_REGION, UNREADABLE, WRONG_SIZE, Frame, FrameError
from phenocli.frames.frame import Failure as Failure
from phenocli.frames.frame import Verdict as Verdict
from phenocli.frames.manifest import OFFSET, awaits, frames_of, judge, spread, without_words
from phenocli.frames.parallel import parallel_map, usable_cores, with_progress
from phenocli.frames.pictures import Picture
from phenocli.tables.schema import FRAMES, IDENTITY, STALE
from phenocli.tables.writer import as_written

log = logger_of(__name__)

Measurement = TypeVar("Measurement")
Result = TypeVar("Result")

FAILURES = frozenset((UNREADABLE, WRONG_SIZE, NO_REGION))
_FAILURES_SHOWN = 5
_FILTER_RESULTS = ("light", "exposure_score")  # a filter fills this for each frame that it judges
_ROWS_GATHERED = 4096
_MEASURED = "phenocli:measured"


class Reader(ABC, Generic[Measurement, Result]):
    """Something to work out from each frame's pixels. Both methods run on workers."""

    activity = "Reading"
    batch_size = 8
    may_fork = False  # true if it keeps no state and holds no network or device
    may_travel = True  # it can be pickled for a cluster, and keeps no state

    @abstractmethod
    def measure(self, picture: Picture, frame: Frame) -> Measurement:
        """Reduce one picture to something small. Raise FrameError if that cannot be done."""

    def conclude(self, measurements: list[Measurement]) -> Sequence[Result]:
        """Turn a batch of measurements into results, as a model would. Or else they are those."""
        return cast(Sequence[Result], measurements)


class Stage(Reader[Measurement, Verdict]):
    """A reader whose results become columns of the manifest."""

    name: str
    version = 1  # raise it when the arithmetic changes, so that `run` measures frames again
    columns: Sequence[str]
    reasons: frozenset[str] = frozenset()  # those it gives, beside the driver's FAILURES

    def is_outdated(self, column: str) -> bool:
        """Tell a column that an earlier run wrote and this one replaces."""
        return False

    def screen(self, manifest: pl.DataFrame) -> pl.Expr:
        """Give each row a reason to reject it without opening its file, or null."""
        return pl.lit(None, pl.String)


def read_frames(
    frames: Sequence[Frame], reader: Reader[Any, Result], workers: int | None
) -> Iterator[tuple[Frame, Result]]:
    """Yield each frame that can be measured with its result, in order."""
    failures: list[tuple[Frame, Failure]] = []
    for frame, (outcome,) in zip(frames, read_outcomes(frames, [reader], workers), strict=True):
        if isinstance(outcome, Failure):
            failures.append((frame, outcome))
        else:
            yield frame, outcome
    _report(failures, nothing_worked=len(failures) == len(frames))


def run_stage(manifest: pl.DataFrame, stage: Stage[Any], workers: int | None) -> pl.DataFrame:
    """Fill in the stage's columns and verdicts for the frames that await it."""
    own_reasons = stage.reasons | FAILURES
    # A frame that another filter could not read waits for that filter, or it would skip it.
    filters = [n for n in _FILTER_RESULTS if n in manifest.columns and n not in stage.columns]
    is_filtered = pl.all_horizontal(True, *(pl.col(name).is_not_null() for name in filters))
    is_due = awaits(own_reasons) & (pl.col("keep") | is_filtered)
    due, screened = manifest.select(due=is_due, screened=stage.screen(manifest))
    to_open = due & screened.is_null()

    frames = frames_of(manifest.select(*IDENTITY, OFFSET).filter(to_open))
    results, failures = _measure_all(frames, stage, workers)
    retried = manifest["reason"].filter(to_open).is_in(FAILURES).sum()
    others_measured = retried == len(frames) < manifest.height
    _report(failures, nothing_worked=len(failures) == len(frames) and not others_measured)

    results = spread(results, to_open)
    manifest = judge(manifest, results["reason"].fill_null(screened), own_reasons, due)
    if STALE in manifest.columns:
        others = without_words(pl.col(STALE), [stage.name])
        is_measured = results[_MEASURED].fill_null(False)
        manifest = manifest.with_columns(stale=pl.when(is_measured).then(others).otherwise(STALE))
    return _replace_columns(manifest, results[list(stage.columns)], stage)


def results_table(stage: Stage[Any], verdicts: Sequence[Verdict]) -> pl.DataFrame:
    """Return a row of the stage's columns for each verdict, rounded as tables write them."""
    blank = (None,) * len(stage.columns)
    rows = [verdict.values or blank for verdict in verdicts]
    columns = zip(*rows, strict=True) if rows else [()] * len(blank)
    dtypes = FRAMES.dtypes(stage.columns)
    table = pl.DataFrame(
        [
            pl.Series(name, values, dtypes[name], strict=False)
            for name, values in zip(stage.columns, columns, strict=True)
        ]
    )
    return as_written(table, FRAMES)


def _measure_all(
    frames: Sequence[Frame], stage: Stage[Any], workers: int | None
) -> tuple[pl.DataFrame, list[tuple[Frame, Failure]]]:
    """Gather the verdicts some thousand at a time, since Python's numbers take far more memory."""
    judged = zip(frames, read_outcomes(frames, [stage], workers), strict=True)
    tables, failures = [], []
    for _ in range(len(frames) // _ROWS_GATHERED + 1):
        batch = [(frame, verdict) for frame, (verdict,) in islice(judged, _ROWS_GATHERED)]
        failures += [(frame, verdict) for frame, verdict in batch if isinstance(verdict, Failure)]
        verdicts = [verdict for _, verdict in batch]
        tables.append(
            results_table(stage, verdicts).with_columns(
                pl.Series("reason", [verdict.reason for verdict in verdicts], pl.String),
                pl.Series(_MEASURED, [not isinstance(v, Failure) for v in verdicts], pl.Boolean),
            )
        )
    return pl.concat(tables), failures


def _replace_columns(manifest: pl.DataFrame, new: pl.DataFrame, stage: Stage[Any]) -> pl.DataFrame:
    """Put the stage's columns where those of its earlier run stood, or else last."""
    old = [name for name in manifest.columns if name in new.columns or stage.is_outdated(name)]
    place = manifest.columns.index(old[0]) if old else manifest.width
    others = manifest.drop(old).get_columns()
    return pl.DataFrame([*others[:place], *new, *others[place:]])


def read_outcomes(
    frames: Sequence[Frame], readers: Sequence[Reader[Any, Any]], workers: int | None
) -> Iterator[list[Any]]:
    """Yield for each frame the readers' results, up to the first Failure or rejection."""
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
        waiting = [row for row in waiting if not isinstance(row[step], Failure)]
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
        measurements.append(error.verdict)
    return measurements


def _report(failures: list[tuple[Frame, Failure]], *, nothing_worked: bool) -> None:
    if failures and nothing_worked:
        frame, failure = min(failures, key=lambda pair: pair[1].reason == UNREADABLE)
        raise InputError(f"No frame could be measured. {frame.path}: {failure.detail}.")
    for frame, failure in failures[:_FAILURES_SHOWN]:
        log.info("%s: %s: %s", failure.reason, frame.path, failure.detail)
    if len(failures) > _FAILURES_SHOWN:
        log.info("... and %d more frames could not be measured.", len(failures) - _FAILURES_SHOWN)
