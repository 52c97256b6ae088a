"""A model of pictures, as a folder or an ONNX file, whose network loads when it is first needed."""

import hashlib
import json
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from phenocli.errors import InputError
from phenocli.models.devices import Run, run_on_gpu
from phenocli.models.records import Record, model_path, read_record

_LOADING = threading.Lock()


class LoadedModel(NamedTuple):
    record: Record
    outputs: Run
    device: str  # the one that really runs it


FolderLoader = Callable[[Path, str], LoadedModel]  # takes the choice of device


class ImageModel:
    """Pickles without its record and network. Each process that gets it loads them once."""

    def __init__(self, path: Path, kind: str, device: str, load_folder: FolderLoader) -> None:
        """A folder is only described at first, so that cached results do not wait for torch."""
        self.path = model_path(path)
        self._source = self.path.absolute(), kind, device, load_folder
        self._loaded = None if self.path.is_dir() else _load(self.path, *self._source[1:])
        self.record = self._loaded.record if self._loaded else read_record(self.path, kind)
        self.fingerprint = _fingerprint(self.record)
        if device == "cuda":
            self.loaded()  # fail now if there is no GPU

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loaded": None, "record": None}

    def loaded(self) -> LoadedModel:
        with _LOADING:
            self._loaded = self._loaded or _load_unchanged(self.fingerprint, *self._source)
        return self._loaded


def _fingerprint(record: Record) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()


@lru_cache(maxsize=4)
def _load_unchanged(
    fingerprint: str, path: Path, kind: str, device: str, load_folder: FolderLoader
) -> LoadedModel:
    model = _load(path, kind, device, load_folder)
    if _fingerprint(model.record) != fingerprint:
        raise InputError(f"The model {path} changed during the run. Run it again.")
    return model


def _load(path: Path, kind: str, choice: str, load_folder: FolderLoader) -> LoadedModel:
    if path.is_dir():
        model = load_folder(path, choice)
    else:
        from phenocli.models.sessions import Session

        session = Session(path, kind, choice)
        model = LoadedModel(session.record, session.outputs, session.device)
    if model.device == "cuda":
        return model._replace(outputs=partial(run_on_gpu, model.outputs))
    return model
