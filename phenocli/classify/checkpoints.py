"""What a killed study needs to go on: tensors in files named after all that shaped them."""

import hashlib
import shutil
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import safetensors.torch
from torch import Tensor

from phenocli.errors import InputError
from phenocli.tables.files import replacing

Tensors = dict[str, Tensor]


class Checkpoints:
    """Files are written behind the training, one at a time, so that a GPU does not wait."""

    def __init__(self, model_folder: Path) -> None:
        self._folder = model_folder / ".unfinished"
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def load(self, key: str) -> Tensors:
        """Return nothing for a file that is absent or damaged: that work is done again."""
        self.wait()
        try:
            return safetensors.torch.load(self._path(key).read_bytes())
        except (OSError, safetensors.SafetensorError):
            return {}

    def save(self, key: str, tensors: Mapping[str, Tensor]) -> None:
        self.wait()
        self._writing = self._writer.submit(self._write, self._path(key), copied(tensors))

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._writer.shutdown()

    def clear(self) -> None:
        self.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, key: str) -> Path:
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.safetensors"

    def _write(self, path: Path, tensors: Tensors) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            try:
                safetensors.torch.save_file(tensors, draft)
            except safetensors.SafetensorError as error:
                raise InputError(f"Cannot write a checkpoint in {path.parent}: {error}") from error


def copied(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name: tensor.contiguous().to("cpu", copy=True) for name, tensor in tensors.items()}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    """Undo `prefixed`."""
    start = f"{prefix}/"
    return {k.removeprefix(start): tensor for k, tensor in tensors.items() if k.startswith(start)}
