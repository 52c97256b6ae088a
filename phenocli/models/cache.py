"""Arrays kept between runs, so that a network need not see the same pixels twice."""

import logging
import os
import sqlite3
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("PHENOCLI_CACHE") or platformdirs.user_cache_dir("phenocli"))


class ArrayCache:
    """Flat float32 arrays by key, in a file of the cache folder."""

    def __init__(self, name: str) -> None:
        self.hits = 0
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            path = cache_folder() / f"{name}.sqlite"
            self._database = sqlite3.connect(path, timeout=30, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            log.info("Working without the cache: %s.", error)
        self._execute(
            "CREATE TABLE IF NOT EXISTS embedding (key BLOB PRIMARY KEY, value BLOB)", [()]
        )

    def lookup(self, keys: Sequence[bytes]) -> dict[bytes, NDArray[np.float32]]:
        stored = self._execute(
            "SELECT key, value FROM embedding WHERE key = ?", [(k,) for k in keys]
        )
        with self._lock:
            self.hits += len(stored)
        return {key: np.frombuffer(value, np.float32) for key, value in stored}

    def store(self, arrays: Mapping[bytes, NDArray[np.float32]]) -> None:
        rows = [(key, value.tobytes()) for key, value in arrays.items()]
        self._execute("INSERT OR REPLACE INTO embedding VALUES (?, ?)", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _execute(self, sql: str, rows: Sequence[tuple[bytes, ...]]) -> list[tuple[bytes, bytes]]:
        """Run a statement for each row. A cache that fails only costs time, so training goes on."""
        with self._lock:
            if self._database:
                try:
                    with self._database as database:
                        return [result for row in rows for result in database.execute(sql, row)]
                except sqlite3.Error as error:
                    log.info("Working without the cache: %s.", error)
                    self.close()
            return []
