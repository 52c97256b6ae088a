"""Arrays on disk: caches between runs, and a temporary file within one."""

import hashlib
import os
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from phenocli.errors import InputError, logger_of
from phenocli.frames.pictures import Pixels
from phenocli.numeric import Indices

log = logger_of(__name__)
Embeddings = NDArray[np.float32]
_MOST_MAPPED_BYTES = 2**27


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


class EmbeddingCache(ArrayCache):
    """Keyed by the network and the very pixels that it was shown, so no entry goes stale."""

    def __init__(self, network_name: str, embed: Callable[[Pixels], Embeddings]) -> None:
        super().__init__("embeddings")
        self._salt = network_name.encode()
        self._embed = embed

    def embed(self, crops: Pixels) -> Embeddings:
        keys = [hashlib.sha256(self._salt + crop.tobytes()).digest() for crop in crops]
        found = self.lookup(keys)
        if new := {key: crop for key, crop in zip(keys, crops, strict=True) if key not in found}:
            fresh = dict(zip(new, self._embed(np.stack(list(new.values()))), strict=True))
            self.store(fresh)
            found |= fresh
        return np.array([found[key] for key in keys])


class ScratchRows:
    """An array in a temporary file, so that training holds only one batch of it in memory."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._dtype = dtype
        self._mapped: NDArray[Any] | None = None
        self.shape: tuple[int, ...] = (0,)
        self.nbytes = 0

    def append(self, rows: NDArray[Any]) -> None:
        try:
            with open(self._file.fileno(), "ab", closefd=False) as stream:
                self.nbytes += stream.write(rows.astype(self._dtype).tobytes())
        except OSError as error:
            raise InputError(
                f"Cannot keep the training data in {tempfile.gettempdir()}: {error.strerror} "
                f"after {self.nbytes / 1e6:.0f} MB. Set TMPDIR to a folder with room."
            ) from error
        self.shape, self._mapped = (len(self) + len(rows), *rows.shape[1:]), None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice | Indices) -> NDArray[Any]:
        """Return a copy of some rows."""
        mapped = self._mapped
        if mapped is None:
            mapped = np.memmap(self._file, self._dtype, "r", shape=self.shape)
            # A map that is kept counts every page that it has ever touched as our memory.
            self._mapped = mapped if self.nbytes <= _MOST_MAPPED_BYTES else None
        return np.array(mapped[rows])

    def parts(self, size: int) -> Iterator[NDArray[Any]]:
        """Yield all rows, `size` at a time."""
        return (self[start : start + size] for start in range(0, len(self), size))
