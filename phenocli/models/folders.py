"""A model folder: `model.json`, and the weights that it names."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from phenocli.errors import InputError
from phenocli.models.records import (
    CLASSIFIER,
    Record,
    check_record,
    read_json,
    read_model_file,
    reading_model,
)
from phenocli.tables.files import check_folder, write_file

_RECORD_FILE = "model.json"
FRAMES_FILE = "training-frames.csv"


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
        raise InputError(f"--out {target} is a part of the model. Name a new .onnx file.")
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
