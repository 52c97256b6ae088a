"""`doctor`'s checks of the install. Nothing is written."""

import base64
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from phenocli import __version__
from phenocli.errors import InputError
from phenocli.tables.files import check_folder_writable

OK, WARNING, PROBLEM = "ok", "warning", "PROBLEM"
_PACKAGES = (
    *("astral", "cv2", "filelock", "jinja2", "matplotlib", "numba", "numpy", "onnxruntime", "PIL"),
    *("pydantic", "safetensors", "scipy", "simplejpeg", "sklearn", "sqlite3", "xgboost", "yaml"),
    *("fastexcel", "polars", "xlsxwriter"),
)
_TRAINING_PACKAGES = ("onnx", "onnxscript", "timm", "torch", "torchvision")
# The ONNX graph y = Conv(x, x) on one number: the least that needs both CUDA and cuDNN.
_TRIAL_NETWORK = base64.b64decode(
    "CAg6UAoRCgF4CgF4EgF5IgRDb252OgASAWdaGwoBeBIWChQIARIQCgIIAQoCCAEK"
    "AggBCgIIAWIbCgF5EhYKFAgBEhAKAggBCgIIAQoCCAEKAggBQgQKABAR"
)
_LOW_DISK_BYTES = 2**30


class Check(NamedTuple):
    status: str
    subject: str
    detail: str


class CaveatError(Exception):
    """Something that a run survives, and its owner would not expect."""


def attempt(subject: str, trial: Callable[[], str]) -> Check:
    """Run a check, which returns what it found or raises."""
    try:
        return Check(OK, subject, trial())
    except CaveatError as caveat:
        return Check(WARNING, subject, str(caveat))
    except InputError as error:
        return Check(PROBLEM, subject, error.message)
    except OSError as error:
        return Check(PROBLEM, subject, f"{error.filename}: {error.strerror}.")


def check_install() -> Iterator[Check]:
    yield Check(OK, "phenocli", f"{__version__} on Python {platform.python_version()}")
    packages = attempt("packages", _packages)
    yield packages
    # Only looked for: torch and xgboost in one process crash on macOS.
    can_train = all(map(find_spec, _TRAINING_PACKAGES))
    yield Check(OK, "train extra", "installed" if can_train else "absent; run does not need it")
    if packages.status == OK:
        yield attempt("GPU", _gpu)


def check_output(folder: Path) -> str:
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    check_folder_writable(nearest, for_target=folder)
    free = shutil.disk_usage(nearest).free
    if free < _LOW_DISK_BYTES:
        raise CaveatError(f"{folder} has only {free / 2**20:.0f} MiB free.")
    return f"{folder} can be written, and has {free / 2**30:.0f} GiB free"


def _packages() -> str:
    for name in _PACKAGES:
        try:
            import_module(name)
        except Exception as error:  # a missing system library surfaces as any kind of error
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{name} does not load ({cause}). Install phenocli again.") from error
    return f"all {len(_PACKAGES)} load"


def _gpu() -> str:
    from phenocli.models.devices import NO_DRIVER, torch_gpu_problem
    from phenocli.models.sessions import Runner

    problems = {"ONNX Runtime": Runner(_TRIAL_NETWORK, "auto").gpu_problem}
    if problems["ONNX Runtime"] == NO_DRIVER:
        return "none; networks run on the CPU"
    if find_spec("torch"):
        problems["torch"] = torch_gpu_problem()
    if causes := [f"{name} runs on the CPU: {why}." for name, why in problems.items() if why]:
        raise CaveatError(" ".join(causes))
    return f"networks run on CUDA, in {' and '.join(problems)}"
