"""From a field camera's frames to plant phases, season dates and forecasts.

Each command is a function of the same name, which takes paths or DataFrames and returns a polars
DataFrame. docs/how-to/python.md shows how they chain.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from phenocli.errors import InputError as InputError
from phenocli.errors import UsageError as UsageError

__version__ = "0.2.0"

# By their module in api/, which is imported on first use so that the command starts quickly.
_FUNCTIONS = {
    "films": ("extract_frames",),
    "frames": ("sunfilter",),
    "exposure": ("score_exposure", "train_exposure"),
    "views": ("regions", "season_map"),
    "indices": ("greenness",),
    "classify": ("label", "predict", "explain"),
    "training": ("train", "export_onnx"),
    "quadrats": ("survey", "import_checkpoint"),
    "seasons": ("dates", "evaluate"),
    "weather": ("fetch_weather",),
    "forecasting": ("forecast", "train_forecast"),
    "nightly": ("init", "run", "doctor"),
}
_MODULE_OF = {name: module for module, names in _FUNCTIONS.items() for name in names}
__all__ = ["InputError", "UsageError", *_MODULE_OF]

if TYPE_CHECKING:
    from phenocli.api.classify import explain as explain
    from phenocli.api.classify import label as label
    from phenocli.api.classify import predict as predict
    from phenocli.api.exposure import score_exposure as score_exposure
    from phenocli.api.exposure import train_exposure as train_exposure
    from phenocli.api.films import extract_frames as extract_frames
    from phenocli.api.forecasting import forecast as forecast
    from phenocli.api.forecasting import train_forecast as train_forecast
    from phenocli.api.frames import sunfilter as sunfilter
    from phenocli.api.indices import greenness as greenness
    from phenocli.api.nightly import doctor as doctor
    from phenocli.api.nightly import init as init
    from phenocli.api.nightly import run as run
    from phenocli.api.quadrats import import_checkpoint as import_checkpoint
    from phenocli.api.quadrats import survey as survey
    from phenocli.api.seasons import dates as dates
    from phenocli.api.seasons import evaluate as evaluate
    from phenocli.api.training import export_onnx as export_onnx
    from phenocli.api.training import train as train
    from phenocli.api.views import regions as regions
    from phenocli.api.views import season_map as season_map
    from phenocli.api.weather import fetch_weather as fetch_weather
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'phenocli' has no attribute {name!r}")
        return getattr(import_module(f"phenocli.api.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
