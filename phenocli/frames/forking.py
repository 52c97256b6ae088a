"""Worker processes that inherit their function and never outlive their parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_function: Callable[[Any], Any]


def forked_pool(function: Callable[[Any], Any], workers: int) -> ProcessPoolExecutor:
    """Return a pool in which `call_adopted` is `function`."""
    return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _adopt, (function,))


def call_adopted(item: Any) -> Any:
    return _function(item)


def _adopt(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """An orphan would hold the pipe open, and the next command would wait for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
