"""An ordered parallel map with bounded work in flight, and its progress bar."""

import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from phenocli.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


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
    forking is safe, and then nothing but its results comes back.
    """
    workers = workers or usable_cores()
    pool: Executor
    if may_fork and workers > 1 and sys.platform == "linux":
        from phenocli.frames.forking import call_adopted, forked_pool

        pool, function = forked_pool(function, workers), call_adopted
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
        raise InputError("A worker was killed, perhaps for memory. Try fewer --workers.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    """Show a bar, if standard error is a terminal and summaries are wanted."""
    if not (sys.stderr.isatty() and logging.getLogger("phenocli").isEnabledFor(logging.INFO)):
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total, console=Console(stderr=True), transient=True)
