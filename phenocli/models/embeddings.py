"""A cache of embeddings, so that training again costs no second pass of the backbone."""

import hashlib
import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels

log = logging.getLogger(__name__)

Embeddings = NDArray[np.float32]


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

    def lookup(self, keys: Sequence[bytes]) -> dict[bytes, Embeddings]:
        stored = self._execute(
            "SELECT key, value FROM embedding WHERE key = ?", [(k,) for k in keys]
        )
        with self._lock:
            self.hits += len(stored)
        return {key: np.frombuffer(value, np.float32) for key, value in stored}

    def store(self, arrays: Mapping[bytes, Embeddings]) -> None:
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


class EmbeddingCache(ArrayCache):
    """Keyed by the network and the very pixels that it was shown, so no entry goes stale."""

    def __init__(self, network_name: str, embed: Callable[[Pixels], Embeddings]) -> None:
        super().__init__("embeddings")
        self._salt = network_name.encode()
        self._embed = embed

    def embed(self, crops: Sequence[Pixels]) -> list[Embeddings]:
        keys = [hashlib.sha256(self._salt + crop.tobytes()).digest() for crop in crops]
        found = self.lookup(keys)
        if new := {key: crop for key, crop in zip(keys, crops, strict=True) if key not in found}:
            fresh = dict(zip(new, self._embed(np.stack(list(new.values()))), strict=True))
            self.store(fresh)
            found |= fresh
        return [found[key] for key in keys]
