"""The parameters that several public functions have: their checks and their documentation."""

import inspect
import os
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, get_args, get_origin

import numpy as np

from phenocli.errors import UsageError, check_range, setting, suggest

if TYPE_CHECKING:
    from phenocli.config import Network

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

Device = Literal["auto", "cpu", "cuda"]
Split = Literal["blocked", "random"]

_RANGES = {"workers": (1, 1024), "seed": (0, 2**31 - 1), "folds": (2, 1000)}
_OUTPUTS = ("out", "series", "seasons", "plot", "table")
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_UPDATE_THEIR_OUTPUT = ("fetch_weather",)
_SHARED = {
    "inputs": "Folders, image files, manifests or DataFrames with a `path` column; one or a list.",
    "lat": "Latitude in degrees; south is negative.",
    "lon": "Longitude in degrees; west is negative.",
    "tz": "The camera's clock: a zone such as `Europe/Warsaw`, or an offset such as `UTC-5`.",
    "roi": "A regions file, a mask (black inside), a PhenoCam ROI list, or `x,y,w,h` in pixels.",
    "roi_frame": "The frame that a mask or box was drawn on, so that it follows the camera.",
    "camera": "The camera of all frames.",
    "config": "A nightly YAML file, from which the settings of `camera` are taken.",
    "time_format": "How paths spell the time, in strftime codes such as `%d-%m-%Y_%H%M`.",
    "time_from": "The source of times to trust first.",
    "date_order": "The order of day, month and year in banners, where their dates leave it open.",
    "events": "The operator's log, with the columns `camera,start,end,event,value,note`.",
    "out": "Also write the table here: CSV, or by extension .csv.gz, .xlsx or .parquet.",
    "kept_only": "Leave rejected frames out.",
    "link_to": "A folder in which to link the kept frames.",
    "copy_to": "A folder to which to copy the kept frames.",
    "workers": "The cores to use. Default: all.",
    "scheduler": "The address of a Dask cluster on which to read the frames.",
    "device": "Where the network runs.",
    "seed": "Seeds the folds and the fitting.",
    "folds": "The number of folds for the held-out scores.",
    "weather": "Daily weather as downloaded, or a table of `date` and `tmean` [C]; one or a list.",
    "observations": "Dates seen, as `site,year,species,phase,doy` or from `dates`; one or a list.",
    "sites": "A table of `site,latitude,longitude[,elevation]`, in degrees and metres.",
    "site": "The only site to predict, and the name of dates that have none.",
    "species": "Predict only these species.",
    "phase": "Predict only these phases.",
    "units": "The units of weather that does not state its own.",
    "split": "Hold out whole days or cameras (`blocked`), or single frames (`random`).",
}


def public(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Check a function's choices and shared ranges, and document its shared parameters.

    They are added to the docstring's `Args:`, unless it describes them itself.
    """
    signature = _spelt_out(inspect.signature(function))

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        bound = signature.bind(*arguments, **keywords)
        for name, value in (given := bound.arguments).items():
            value = given[name] = _plain(name, value, signature.parameters[name])
            choices = list(choices_in(signature.parameters[name].annotation))
            if choices and isinstance(value, str | int) and value not in choices:
                listing = ", ".join(map(str, choices))
                raise UsageError(f"{setting(name, value)} is not one of {listing}.")
            if name in _RANGES and isinstance(value, int | float):
                check_range(name, value, *_RANGES[name])
        if given.get("config"):
            _read_network.cache_clear()
            if function.__name__ not in _UPDATE_THEIR_OUTPUT:
                _check_outputs_against(Path(given["config"]), given)
        with _one_blas_thread():
            return function(*bound.args, **bound.kwargs)

    own = inspect.cleandoc(function.__doc__ or "")
    shared = "".join(
        textwrap.fill(
            f"{name}: {_SHARED[name]}", 96, initial_indent="    ", subsequent_indent=" " * 8
        )
        + "\n"
        for name in signature.parameters
        if name in _SHARED and not re.search(rf"^    {name}:", own, re.MULTILINE)
    )
    above, returns, below = own.partition("\nReturns:")
    checked.__doc__ = above + ("" if "Args:" in above else "\nArgs:\n") + shared + returns + below
    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Hold OpenBLAS to one thread, as the command does: idle ones would spin on the workers' cores.

    SciPy and OpenCV bring copies of their own, which read the environment when they are loaded.
    """
    if _BLAS_THREADS in os.environ:
        yield
        return
    from threadpoolctl import ThreadpoolController

    def copies() -> list[Any]:
        return list(ThreadpoolController().select(internal_api="openblas").lib_controllers)

    before = {}
    for copy in copies():
        before[copy.filepath] = copy.num_threads
        copy.set_num_threads(1)
    os.environ[_BLAS_THREADS] = "1"
    try:
        yield
    finally:
        os.environ.pop(_BLAS_THREADS, None)
        usual = max(before.values(), default=os.cpu_count() or 1)
        for copy in copies():
            copy.set_num_threads(before.get(copy.filepath, usual))


def _spelt_out(signature: inspect.Signature) -> inspect.Signature:
    """Replace `**settings: Unpack[Settings]` by its keys, each a keyword that defaults to None."""
    *named, last = signature.parameters.values()
    if last.kind != last.VAR_KEYWORD:
        return signature
    (settings,) = get_args(last.annotation)
    keys = (
        inspect.Parameter(name, last.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in settings.__annotations__.items()
    )
    return signature.replace(parameters=[*named, *keys])


@lru_cache(maxsize=1)
def _read_network(config: Path) -> "Network":
    """Read a config once in each call of a public function, since it may come through a pipe."""
    from phenocli.config import read_network  # pydantic is slow to import

    return read_network(config)


def _check_outputs_against(config: Path, given: dict[str, Any]) -> None:
    """Refuse outputs that would replace the config, or a file that it names."""
    targets = {name: Path(given[name]) for name in _OUTPUTS if given.get(name)}
    if not (existing := {name: path for name, path in targets.items() if path.is_file()}):
        return
    named = {os.path.realpath(config): "the config"}
    for camera, settings in _read_network(config).cameras.items():
        named |= {os.path.realpath(file): f"{key} of {camera}" for key, file in settings.files()}
    for name, target in existing.items():
        if what := named.get(os.path.realpath(target)):
            raise UsageError(
                f"{setting(name, target)} is {what}, and would be lost. Name another file."
            )


def _plain(name: str, value: object, parameter: inspect.Parameter) -> object:
    """Take a NumPy number as Python's, and `~/` as a shell would. Refuse text for a number."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str) and parameter.annotation in (float, int, float | None, int | None):
        raise UsageError(f"{setting(name, value)} is text. Give a number.")
    if isinstance(value, str | Path) and str(value).startswith("~/"):
        return os.path.expanduser(value)
    return [_plain(name, one, parameter) for one in value] if isinstance(value, list) else value


def choices_in(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for part in get_args(annotation):
            yield from choices_in(part)


def camera_config(config: str | PathLike[str] | None, camera: str | None) -> dict[str, Any]:
    """Return a camera's settings from a nightly YAML file, or none if no file is given."""
    if config is None:
        return {}
    if not camera:
        raise UsageError(
            f"{setting('config')} needs {setting('camera', 'NAME')}, to say whose settings to take."
        )
    cameras = _read_network(Path(config)).cameras
    if camera not in cameras:
        raise UsageError(
            f"{config} has no camera {camera!r}.{suggest(camera, cameras)} "
            f"It has {', '.join(list(cameras)[:8])}."
        )
    return cameras[camera].model_dump()
