"""A species model as `survey` uses it: described at once, and loaded when a tile needs it."""

import hashlib
import json
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from phenocli.errors import InputError
from phenocli.frames.pictures import Pixels
from phenocli.models.records import SPECIES, Record, model_path, read_record, reading_model
from phenocli.quadrats.evidence import Scores
from phenocli.quadrats.taxonomy import Flora

_LOADING = threading.Lock()
_CHECKPOINT_SUFFIXES = (".tar", ".pth", ".pt", ".safetensors")


class Network(NamedTuple):
    record: Record
    outputs: Callable[[Pixels], Sequence[Scores]]  # the species' scores, and the plant's
    device: str


@dataclass(frozen=True)
class ModelSource:
    """Small enough to send to another process, which loads the network once."""

    path: Path
    device: str
    fingerprint: str
    size_px: int

    def network(self) -> Network:
        with _LOADING:
            key = self.path, self.device
            if key not in _loaded or _loaded[key][0] != self:
                _keep(self, _load(self.path, self.device))
            return _loaded[key][1]


_loaded: dict[tuple[Path, str], tuple[ModelSource, Network]] = {}


@dataclass(frozen=True)
class Model:
    source: ModelSource
    flora: Flora
    scales: tuple[int, ...]
    pooling: float
    threshold: float


def open_model(path: Path, device: str) -> Model:
    """A folder's network is not loaded yet, so cached scores do not wait for torch."""
    path = model_path(path)
    if path.suffix in _CHECKPOINT_SUFFIXES and path.is_file():
        raise InputError(
            f"{path} is a checkpoint. Make a model of it first: "
            f"phenocli import-checkpoint {path} --out flora/"
        )
    with reading_model(path, SPECIES):
        network = None if path.is_dir() else _load(path, device)
        record = network.record if network else read_record(path, SPECIES)
        size_px, survey = int(record["preprocessing"]["size_px"]), record["survey"]
        source = ModelSource(path.absolute(), device, fingerprint(record), size_px)
        scales = tuple(map(int, survey["scales"]))
        numbers = float(survey["pooling"]), float(survey["threshold"])
        if (
            min(size_px, *scales) < 1
            or max(scales) > 32
            or not all(0 <= number < math.inf for number in numbers)
        ):
            raise ValueError("impossible settings")
        model = Model(source, Flora.from_record(record), scales, *numbers)
    if network:
        _keep(source, network)
    elif device == "cuda":
        source.network()  # fail now if there is no GPU
    return model


def fingerprint(record: Record) -> str:
    """Identify what decides the tile scores. The weights' name holds their digest."""
    deciding = [record[key] for key in ("weights", "backbone", "preprocessing", "heads", "taxa")]
    return hashlib.sha256(json.dumps(deciding).encode()).hexdigest()


def _keep(source: ModelSource, network: Network) -> None:
    if fingerprint(network.record) != source.fingerprint:
        raise InputError(f"The model {source.path} changed during the run. Run it again.")
    _loaded[source.path, source.device] = source, network


def _load(path: Path, choice: str) -> Network:
    if not path.is_dir():
        from phenocli.models.sessions import Session

        session = Session(path, SPECIES, choice)
        return Network(session.record, session.outputs, session.device)
    import torch

    from phenocli.models.devices import torch_device
    from phenocli.quadrats.network import SpeciesModel

    device = torch_device(choice)
    model = SpeciesModel.load(path).to(device)
    torch.set_num_threads(1)  # each of the driver's workers scores its own photo
    return Network(model.record, model.outputs, device.type)
