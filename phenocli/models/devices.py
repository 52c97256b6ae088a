"""Where a network runs: whether a GPU really works, and batches that fit its memory."""

import re
import shutil
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError, logger_of, setting

if TYPE_CHECKING:
    import torch

log = logger_of(__name__)

Run = Callable[[NDArray[Any]], Sequence[NDArray[np.float32]]]

NO_DRIVER = "no NVIDIA driver is installed"
_ON_GPU = threading.Lock()
# As torch, ONNX Runtime and cuDNN say it.
_OUT_OF_MEMORY = re.compile("out ?of ?memory|failed to allocate|alloc_failed", re.IGNORECASE)


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def torch_gpu_problem() -> str | None:
    """Say why torch cannot use a GPU, or return None once a kernel has run on it."""
    import torch

    with warnings.catch_warnings(record=True, action="always") as complaints:
        if torch.cuda.is_available():
            try:
                (torch.ones(2, device="cuda") + 1).cpu()
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                if "no kernel image" not in cause:
                    return f"its first kernel failed ({cause})"
                capability = ".".join(map(str, torch.cuda.get_device_capability()))
                return (
                    f"this build of torch has no kernels for the card (compute capability "
                    f"{capability}); pytorch.org lists builds for older cards"
                )
            return None
    if not has_nvidia_driver():
        return NO_DRIVER
    if not torch.version.cuda:
        return "this build of torch is for CPUs only"
    if any("too old" in str(complaint.message) for complaint in complaints):
        return f"the NVIDIA driver is too old for torch's CUDA {torch.version.cuda}"
    return "the NVIDIA driver shows it no card"


def torch_device(choice: str) -> "torch.device":
    """Resolve `auto`, `cpu` or `cuda`."""
    import torch

    return torch.device("cpu" if choice == "cpu" else settle(choice, "torch", torch_gpu_problem()))


def check_device(choice: str) -> None:
    """Refuse `cuda` where there is none, also for work that always runs on the CPU."""
    if choice == "cuda":
        torch_device(choice)


def settle(choice: str, library: str, problem: str | None) -> str:
    """Return the device for `auto` or `cuda`, given what keeps a library off the GPU."""
    if problem and choice == "cuda":
        raise InputError(
            f"{setting('device', 'cuda')}, but {library} cannot use a GPU: {problem}. "
            f"Give {setting('device', 'cpu')}."
        )
    if problem and problem != NO_DRIVER:
        log.info("Running on the CPU, since %s cannot use the GPU: %s.", library, problem)
    return "cpu" if problem else "cuda"


def run_on_gpu(run: Run, batch: NDArray[Any]) -> list[NDArray[np.float32]]:
    """Run one worker's batch at a time, and in halves while the GPU has no room for it."""
    try:
        with _ON_GPU:
            return list(run(batch))
    except Exception as error:  # ONNX Runtime's errors have no common base
        if len(batch) == 1 or not _OUT_OF_MEMORY.search(f"{error!r} {error.__cause__}"):
            raise
    halves = [run_on_gpu(run, half) for half in np.array_split(batch, 2)]
    return [np.concatenate(parts) for parts in zip(*halves, strict=True)]
