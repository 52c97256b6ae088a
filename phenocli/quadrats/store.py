"""Embeddings on disk, so that training holds only one batch of them in memory."""

from typing import IO

import numpy as np
from numpy.typing import NDArray

_LARGEST = float(np.finfo(np.float16).max)


class EmbeddingStore:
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
