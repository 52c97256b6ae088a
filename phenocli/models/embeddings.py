"""Embeddings on disk: a cache between training runs, and a scratch file within one."""

import hashlib
from collections.abc import Callable, Sequence
from typing import IO

import numpy as np
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels
from phenocli.models.cache import ArrayCache

Embeddings = NDArray[np.float32]
_LARGEST = float(np.finfo(np.float16).max)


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


class EmbeddingStore:
    """Rows in a scratch file, so that training holds only one batch of them in memory."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self.count = self.width = 0

    def append(self, embeddings: NDArray[np.float32]) -> None:
        self._scratch.seek(0, 2)
        self._scratch.write(embeddings.clip(-_LARGEST, _LARGEST).astype(np.float16).tobytes())
        self._scratch.flush()
        self.count, self.width = self.count + len(embeddings), embeddings.shape[1]

    def rows(self, numbers: NDArray[np.intp]) -> NDArray[np.float16]:
        # A map that is kept would count every page that it has ever touched as our memory.
        mapped = np.memmap(self._scratch, np.float16, "r", shape=(self.count, self.width))
        return np.asarray(mapped[numbers])
