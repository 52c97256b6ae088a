"""The record that every model carries: what it is, and in which version of the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from phenocli import __version__
from phenocli.errors import InputError
from phenocli.frames.frame import FrameError

Record = dict[str, Any]

FORMAT_VERSION = 1
RECORD_KEY = "phenocli"  # in ONNX metadata and in XGBoost's attributes
EXPOSURE, CLASSIFIER, SPECIES, DATES = "exposure", "classifier", "species", "dates"
_MADE_BY = {
    EXPOSURE: "an exposure model, from train-exposure",
    CLASSIFIER: "a phase classifier, from train or export-onnx",
    SPECIES: "a species model, from train --taxonomy, import-checkpoint or export-onnx",
    DATES: "a date model, from train-forecast or export-onnx",
}
_MAX_JSON_BYTES = 2**28
_MAX_SIZE_PX = 2048
_DAMAGE = (
    *(OSError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError),
    *(RecursionError, FrameError),
)


def new_record(kind: str) -> Record:
    return {"format_version": FORMAT_VERSION, "kind": kind, "phenocli_version": __version__}


def check_record(record: Record, kind: str, path: Path) -> Record:
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was made by a newer phenocli. Upgrade to use it.")
    if record["kind"] != kind:
        found = _MADE_BY.get(record["kind"], "another kind of model")
        raise InputError(f"{path} is {found}. This command needs {_MADE_BY[kind]}.")
    json.dumps(record, ensure_ascii=False).encode("utf-8", "surrogateescape")  # half a character
    if "preprocessing" in record and not 0 < record["preprocessing"]["size_px"] <= _MAX_SIZE_PX:
        raise ValueError("no such size")
    return record


@contextmanager
def reading_model(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a foreign or damaged file raises inside the block into one plain error."""
    if not path.exists():
        raise InputError(f"The model {path} does not exist.")
    try:
        yield
    except PermissionError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is the wrong kind of model. "
            f"This command needs {_MADE_BY[kind]}."
        ) from error


def read_json(path: Path) -> Any:
    return json.loads(read_model_file(path, _MAX_JSON_BYTES))


def read_model_file(path: Path, max_bytes: int = 2**34) -> bytes:
    if not path.is_file() or path.stat().st_size > max_bytes:  # a pipe or a device has no end
        raise ValueError("too large, or no ordinary file")
    return path.read_bytes()
