"""Sending batches of files to a Dask cluster that shares the file system."""

import hashlib
import logging
import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar

from phenocli import __version__
from phenocli.errors import InputError, UsageError, logger_of, setting

log = logger_of(__name__)

Batch = TypeVar("Batch")
Result = TypeVar("Result")

_CONNECT_S, _POLL_S = 5, 5
_WORKERLESS_S = 1800  # long enough for a batch queue to start the first worker
_BATCHES_PER_TASK = 4  # a scheduler takes a millisecond or two over each task
_TASKS_PER_THREAD = 3
_client: ContextVar[Any] = ContextVar("client", default=None)
_UNPICKLING = threading.Lock()


def is_connected() -> bool:
    return _client.get() is not None


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Within the block, frames are read by the workers of the scheduler at `address`."""
    from distributed import Client

    if not log.isEnabledFor(logging.DEBUG):
        for name in "distributed", "distributed.client":  # the second has a level of its own
            logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. "
            f"Start it, or leave {setting('scheduler')} out."
        ) from error
    except ValueError as error:
        raise UsageError(
            f"{setting('scheduler', address)} is no address such as tcp://head:8786."
        ) from error
    token = _client.set(client)
    try:
        yield
    finally:
        _client.reset(token)
        client.close()  # type: ignore[no-untyped-call]


def cluster_map(
    function: Callable[[Batch], Result], batches: Sequence[Batch], path_of: Callable[[Batch], str]
) -> Iterator[Result]:
    """Map in order, with a few tasks in flight for each of the cluster's threads."""
    from distributed import KilledWorker

    client = _client.get()
    payload = pickle.dumps(function)
    pending: deque[Any] = deque()
    threads, counted_at = 0, -float("inf")
    try:
        # As a task's result, it reaches each worker once, and is made again if its holder dies.
        job = client.submit(bytes, payload, key=f"phenocli-{hashlib.sha256(payload).hexdigest()}")
        for start in range(0, len(batches), _BATCHES_PER_TASK):
            if time.monotonic() - counted_at > _POLL_S:  # workers come and go
                threads, counted_at = sum(client.nthreads().values()), time.monotonic()
            task = batches[start : start + _BATCHES_PER_TASK]
            readable = [path for path in map(path_of, task) if os.access(path, os.R_OK)]
            pending.append(client.submit(_work, __version__, job, task, readable, pure=False))
            while len(pending) > _TASKS_PER_THREAD * max(threads, 1):
                yield from _wait_for(client, pending.popleft())
        while pending:
            yield from _wait_for(client, pending.popleft())
    except KilledWorker as error:
        raise InputError("Several workers died on one batch, perhaps for memory.") from error
    except Exception as error:
        # A client that has lost its scheduler raises errors of many kinds.
        if client.status == "running" and not isinstance(error, CancelledError | OSError):
            raise
        raise InputError(
            "The Dask scheduler dropped the work. Check that it runs, and that it and every "
            "worker have phenocli installed."
        ) from error


def _wait_for(client: Any, future: Any) -> list[Any]:
    workerless_s = 0
    while workerless_s < _WORKERLESS_S:
        try:
            return list(future.result(_POLL_S))
        except TimeoutError:
            workerless_s = 0 if client.nthreads() else workerless_s + _POLL_S
            if workerless_s == _POLL_S:
                log.info("The cluster has no worker. Waiting for one.")
    raise InputError(f"The cluster has had no worker for {_WORKERLESS_S // 60} minutes.")


def _work(version: str, payload: bytes, batches: Sequence[Any], readable: list[str]) -> list[Any]:
    if version != __version__:
        raise InputError(f"A worker has phenocli {__version__}, not {version}. Install the same.")
    # Without this, a worker that lacks a mount would call good frames unreadable.
    for path in readable:
        if not os.access(path, os.R_OK):
            raise InputError(f"A worker cannot read {path}. Mount it at that path on every worker.")
    with _UNPICKLING:
        function = _unpickled(payload)
    return list(map(function, batches))


@lru_cache(maxsize=8)
def _unpickled(payload: bytes) -> Any:
    return pickle.loads(payload)
