"""An ordered parallel map with bounded work in flight, and its progress bar."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from typing import Any, TypeVar

from phenocli.errors import InputError, setting

Item = TypeVar("Item")
Result = TypeVar("Result")

_inherited: Callable[[Any], Any]  # in a forked worker, the function that it maps


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int | None,
    *,
    may_fork: bool = False,
) -> Iterator[Result]:
    """Map on threads, since the decoders, OpenCV and the networks release the interpreter's lock.

    Work in many short calls still queues for that lock. With `may_fork` it runs in processes where
    forking is safe, and then nothing but its results comes back. The function must then not use
    polars, whose threads a forked process lacks.
    """
    workers = workers or usable_cores()
    pool: Executor
    if may_fork and workers > 1 and sys.platform == "linux":
        context = multiprocessing.get_context("fork")
        pool, function = ProcessPoolExecutor(workers, context, _start_worker, (function,)), _call
    else:
        pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor as error:
        raise InputError(
            f"A worker was killed, perhaps for memory. Try fewer {setting('workers')}."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _inherited
    _inherited = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _call(item: Any) -> Any:
    return _inherited(item)


def _exit_with_parent() -> None:
    """An orphan would hold the pipe open, and the next command would wait for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    """Show a bar, if standard error is a terminal and summaries are wanted."""
    if not (sys.stderr.isatty() and logging.getLogger("phenocli").isEnabledFor(logging.INFO)):
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total, console=Console(stderr=True), transient=True)
