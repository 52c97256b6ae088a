"""Running a model's ONNX file, on CUDA where that really works."""

import io
import json
import os
from contextlib import redirect_stdout
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.models.devices import NO_DRIVER, has_nvidia_driver, settle
from phenocli.models.records import (
    CLASSIFIER,
    RECORD_KEY,
    SPECIES,
    check_record,
    read_model_file,
    reading_model,
)

Outputs = list[NDArray[np.float32]]

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_FATAL_ONLY = 4
_CAUSES = {
    "driver version is insufficient": "the NVIDIA driver is too old",
    "no kernel image": "this build has no kernels for the card",
    "no CUDA-capable device": "the NVIDIA driver shows it no card",
}
_MAX_BYTES = 2**31  # protobuf's own limit
_LISTED_OUTPUTS = {CLASSIFIER: "classes", SPECIES: "taxa"}  # the key that names the columns
_INPUT_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}


class Runner:
    """An ONNX network with one input. It may be run from many threads."""

    def __init__(self, model: bytes, device: str = "cpu") -> None:
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)
        self.gpu_problem = "" if device == "cpu" else _why_no_cuda()
        session = None
        if self.gpu_problem is None:
            session, self.gpu_problem = _on_cuda(model)
        self.device = "cuda" if session else "cpu"
        self._session = session or _open(model, [_CPU])
        self._input = self._session.get_inputs()[0].name

    def outputs(self, batch: NDArray[Any]) -> Outputs:
        return list(self._session.run(None, {self._input: batch}))

    def run(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        """Return the first output."""
        return self.outputs(batch)[0]


class Session(Runner):
    """A model's ONNX file, with its record."""

    def __init__(self, path: Path, kind: str, device: str, inner: bytes = b"") -> None:
        """Open the file at `path`, or the `inner` network that its record held."""
        self._path, self._kind = path, kind
        with reading_model(path, kind):
            super().__init__(inner or read_model_file(path, _MAX_BYTES), device)
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.record = check_record(json.loads(metadata[RECORD_KEY]), kind, path)
        if device != "cpu":
            settle(device, "ONNX Runtime", self.gpu_problem)

    def outputs(self, batch: NDArray[Any]) -> Outputs:
        try:
            outputs = super().outputs(batch)
        except Exception as error:  # ONNX Runtime's errors have no common base
            cause = str(error).partition("\n")[0][:200]
            raise InputError(f"The model {self._path} cannot be run: {cause}") from error
        if listed := _LISTED_OUTPUTS.get(self.record["kind"]):
            with reading_model(self._path, self._kind):
                wanted = [(len(batch), len(self.record[listed])), (len(batch),)]
                wanted += [(len(batch),)] if "least_cosine" in self.record else []
                if [output.shape for output in outputs] != wanted:
                    raise ValueError("the outputs do not fit the record")
        return outputs


def _open(model: bytes, providers: list[Any]) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each of the driver's workers runs its own batch
    options.log_severity_level = _FATAL_ONLY
    # A graph may name files that hold its weights. They are sought under what is no folder.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise ValueError(str(error)) from error


def _why_no_cuda() -> str | None:
    """Say what rules the GPU out before it is tried."""
    # The GPU build offers CUDA on any computer, and its own search can miss a container's GPU.
    is_seen = any(device.ep_name == _CUDA for device in onnxruntime.get_ep_devices())
    if not (is_seen or has_nvidia_driver()):
        return NO_DRIVER
    if _CUDA not in onnxruntime.get_available_providers():
        return "this build is for CPUs only; the one for GPUs needs Linux or Windows on x86-64"
    return None


def _on_cuda(model: bytes) -> tuple[Any, str | None]:
    """Return a CUDA session that has run once, since only that loads cuDNN, or else the cause."""
    cause = "the driver is too old, or shows no card"
    try:
        with redirect_stdout(io.StringIO()):  # its complaints would land in the CSV
            onnxruntime.preload_dlls()
            session = _open(model, [(_CUDA, {"use_tf32": 0}), _CPU])
            source = session.get_inputs()[0]
            blank = np.zeros([1, *source.shape[1:]], _INPUT_TYPES[source.type])
            session.run(None, {source.name: blank})
        if _CUDA in session.get_providers():
            return session, None
    except Exception as error:  # noqa: BLE001
        text = str(error).partition("\n")[0]
        cause = next((why for sign, why in _CAUSES.items() if sign in text), text[:200])
    if not any(found.name.startswith("nvidia-cudnn") for found in distributions()):
        cause += "; CUDA's libraries may be missing, which pip install '.[gpu]' adds"
    return None, cause
