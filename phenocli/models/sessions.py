"""Running a model's ONNX file, on CUDA where that really works."""

import io
import json
import logging
import os
import shutil
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from phenocli.errors import InputError, setting
from phenocli.models.records import (
    CLASSIFIER,
    RECORD_KEY,
    SPECIES,
    check_record,
    read_model_file,
    reading_model,
)

log = logging.getLogger(__name__)

Outputs = list[NDArray[np.float32]]

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_FATAL_ONLY = 4
_MAX_BYTES = 2**31  # protobuf's own limit
_LISTED_OUTPUTS = {CLASSIFIER: "classes", SPECIES: "taxa"}  # the key that names the columns
_INPUT_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}


class Runner:
    """An ONNX network with one input. It may be run from many threads."""

    def __init__(self, model: bytes, device: str = "cpu") -> None:
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)
        session = _on_cuda(model) if device != "cpu" and _has_nvidia_gpu() else None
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
        if device == "cuda" and self.device != device:
            raise InputError(
                f"{setting('device', 'cuda')}, but ONNX Runtime cannot use a GPU here. It needs an "
                "NVIDIA driver and the gpu extra (pip install '.[gpu]'). Or give "
                f"{setting('device', 'cpu')}."
            )

    def outputs(self, batch: NDArray[Any]) -> Outputs:
        try:
            outputs = super().outputs(batch)
        except Exception as error:  # ONNX Runtime's errors have no common base
            cause = str(error).partition("\n")[0][:200]
            raise InputError(f"The model {self._path} cannot be run: {cause}") from error
        if listed := _LISTED_OUTPUTS.get(self._kind):
            with reading_model(self._path, self._kind):
                wanted = [(len(batch), len(self.record[listed])), (len(batch),)]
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


def _has_nvidia_gpu() -> bool:
    # The GPU build offers CUDA on any computer, and its own search can miss a container's GPU.
    return _CUDA in onnxruntime.get_available_providers() and (
        any(device.ep_name == _CUDA for device in onnxruntime.get_ep_devices())
        or shutil.which("nvidia-smi") is not None
    )


def _on_cuda(model: bytes) -> Any:
    """Return a CUDA session that has run once, or None: cuDNN is only loaded by the first run."""
    try:
        with redirect_stdout(io.StringIO()):  # its complaints would land in the CSV
            onnxruntime.preload_dlls()
            session = _open(model, [(_CUDA, {"use_tf32": 0}), _CPU])
            source = session.get_inputs()[0]
            blank = np.zeros([1, *source.shape[1:]], _INPUT_TYPES[source.type])
            session.run(None, {source.name: blank})
    except Exception as error:  # noqa: BLE001
        log.info("Not using the GPU: %s", str(error).partition("\n")[0])
        return None
    return session if _CUDA in session.get_providers() else None
