"""The record that every model carries: what it is, and in which version of the format."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from phenocli import __version__
from phenocli.errors import InputError, setting
from phenocli.frames.frame import FrameError
from phenocli.tables.files import check_folder, write_file

Record = dict[str, Any]

FORMAT_VERSION = 1
RECORD_KEY = "phenocli"  # in ONNX metadata and in XGBoost's attributes
EXPOSURE, CLASSIFIER, SPECIES, DATES = "exposure", "classifier", "species", "dates"
COVER = "cover"
PREDICTOR = f"{CLASSIFIER} {COVER}"  # asks for either kind
_MADE_BY = {
    COVER: "a cover model, from train or export-onnx",
    PREDICTOR: "a phase classifier or a cover model, from train or export-onnx",
    EXPOSURE: "an exposure model, from train-exposure",
    CLASSIFIER: "a phase classifier, from train or export-onnx",
    SPECIES: "a species model, from train with a taxonomy, import-checkpoint or export-onnx",
    DATES: "a date model, from train-forecast or export-onnx",
}
_RECORD_FILE = "model.json"
FRAMES_FILE, METRICS_FILE, REPORT_FILE = "training-frames.csv", "metrics.csv", "report.html"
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
    if record["kind"] not in kind.split():
        found = _MADE_BY.get(record["kind"], "another kind of model")
        raise InputError(f"{path} is {found}. This command needs {_MADE_BY[kind]}.")
    json.dumps(record, ensure_ascii=False).encode("utf-8", "surrogateescape")  # half a character
    if "preprocessing" in record and not 0 < record["preprocessing"]["size_px"] <= _MAX_SIZE_PX:
        raise ValueError("no such size")
    return record


def check_exists(model: Path) -> None:
    if not model.exists():
        raise InputError(f"The model {model} does not exist.")


@contextmanager
def reading_model(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a foreign or damaged file raises inside the block into one plain error."""
    check_exists(path)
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


def check_model_folder(folder: Path, kind: str) -> None:
    """Fail now, and not after training, if a model of `kind` cannot be saved in `folder`."""
    check_folder(folder)
    earlier = kind
    with suppress(OSError, ValueError, KeyError, TypeError):  # a damaged one may go
        earlier = json.loads((folder / _RECORD_FILE).read_bytes())["kind"]
    if earlier != kind:
        raise InputError(
            f"{folder} holds a model of another kind ({earlier}). Name another folder."
        )


def write_model(folder: Path, record: Record, weights: bytes) -> None:
    """Save a model. An earlier one stays whole until `model.json` is replaced, in one step."""
    folder.mkdir(parents=True, exist_ok=True)
    name = f"weights-{_digest(weights)}.safetensors"
    write_file(folder / name, weights)
    text = json.dumps(record | {"weights": name}, indent=2)
    write_file(folder / _RECORD_FILE, f"{text}\n".encode())
    for earlier in folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors"):
        if earlier.name != name:
            earlier.unlink()


def model_path(path: Path) -> Path:
    """Take a folder's `model.json` to mean the folder."""
    return path.parent if path.name == _RECORD_FILE else path


def read_record(folder: Path, kind: str) -> Record:
    with reading_model(folder, kind):
        return check_record(read_json(_inside(folder, _RECORD_FILE)), kind, folder)


def exportable_kind(folder: Path, target: Path) -> str:
    """Return the kind of the model in `folder`, if it may be exported to `target`."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. export-onnx takes the folder that training wrote.")
    if target.resolve() in {(folder / _RECORD_FILE).resolve(), *folder.resolve().glob("weights-*")}:
        raise InputError(f"{setting('out', target)} is a part of the model. Name a new .onnx file.")
    with reading_model(folder, CLASSIFIER):
        return str(read_json(_inside(folder, _RECORD_FILE))["kind"])


def read_weights(folder: Path, record: Record) -> bytes:
    path = _inside(folder, record["weights"])
    weights = read_model_file(path)
    if _digest(weights) not in path.name:
        raise InputError(f"{path} is damaged: it is not the file that was saved. Copy it again.")
    return weights


def _inside(folder: Path, name: str) -> Path:
    path = folder / Path(name).name
    if path.resolve().parent != folder.resolve():
        raise InputError(f"{path} leads out of the model's folder. Put the file itself there.")
    return path


def _digest(weights: bytes) -> str:
    return hashlib.sha256(weights).hexdigest()[:12]
