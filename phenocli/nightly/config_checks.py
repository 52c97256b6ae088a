"""`doctor`'s checks of a config, which load what a run would load. Nothing is written."""

from collections.abc import Iterator
from datetime import date
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from phenocli.config import CameraSettings, as_key, read_network
from phenocli.errors import InputError, explain, word
from phenocli.forecasting.forecaster import Forecaster
from phenocli.forecasting.inputs import Inputs
from phenocli.forecasting.observations import read_observations
from phenocli.frames.frame import UNREADABLE, Frame, FrameError
from phenocli.frames.pictures import Picture
from phenocli.nightly.discovery import Found, joined, survey_folders
from phenocli.nightly.install_checks import (
    OK,
    PROBLEM,
    WARNING,
    CaveatError,
    Check,
    attempt,
    check_output,
)
from phenocli.nightly.plan import CameraPlan


def check_config(path: Path) -> Iterator[Check]:
    for check in _check_network(path):
        yield check._replace(detail=word(check.detail, as_key))


def _check_network(path: Path) -> Iterator[Check]:
    try:
        network = read_network(path)
    except InputError as error:
        yield Check(PROBLEM, "config", str(error))
        return
    yield Check(OK if network.cameras else PROBLEM, "config", f"{len(network.cameras)} camera(s)")
    yield attempt("output", partial(check_output, network.output))
    for name, settings in network.cameras.items():
        yield from _check_camera(name, settings)


def _check_camera(name: str, settings: CameraSettings) -> Iterator[Check]:
    plans: list[CameraPlan] = []
    surveys: list[Found] = []

    def load() -> str:
        plans.append(plan := CameraPlan(name, settings))
        classes = sum(column.startswith("p_") for column in plan.columns)
        model = f" ({classes} classes, {plan.device})" if classes else ""
        return f"site, zone, masks and models load{model}"

    def survey(root: Path) -> str:
        clock, masks = (plans[0].clock, list(plans[0].masks)) if plans else (None, [])
        surveys.append(found := joined(root, survey_folders(root, clock, masks)))
        return _frames(found, settings, is_formatted=bool(clock and clock.time_format))

    yield attempt(f"{name}: settings", load)
    if settings.frames:
        yield attempt(f"{name}: frames", partial(survey, settings.frames))
    if plans and surveys and surveys[0].frames:
        yield attempt(f"{name}: latest frame", partial(_fit, plans[0], surveys[0]))
    if settings.weather:
        yield attempt(f"{name}: weather", partial(_weather, name, settings))
    if settings.observations:
        yield attempt(f"{name}: observations", partial(_observations, settings.observations))
    if settings.forecast_model:
        yield attempt(f"{name}: forecast_model", partial(_date_model, settings.forecast_model))
    if (settings.observations or settings.forecast_model) and not settings.weather:
        yield Check(WARNING, f"{name}: weather", "none is given, so there will be no forecast.")


def _frames(found: Found, settings: CameraSettings, *, is_formatted: bool) -> str:
    has_films = found.films and settings.films is not False
    if has_films or settings.time_from == "banner":
        for package in "av", "rapidocr":
            if not find_spec(package):
                raise InputError(explain(ModuleNotFoundError(name=package)))
    if has_films and not found.frames:
        return f"{found.films} film(s)"
    if not found.frames:
        raise CaveatError(f"{found.folder} has no frames. Is its disk mounted?")
    if found.names_conflict:
        raise InputError("Names and EXIF are over a day apart. Give time_from: name or exif.")
    if is_formatted and not found.formatted:
        raise InputError(f"time_format fits no frame, such as {found.examples[-1]}.")
    if found.is_mixed:
        sites = ", ".join(site for site, _ in found.sites.most_common(8))
        raise CaveatError(f"{found.folder} has frames of {sites}. Only this camera's will count.")
    if found.dated:
        return f"{found.frames}, from {found.span}"
    if settings.time_from not in ("mtime", "banner"):
        raise InputError(
            f"No time is found for {found.examples[-1]}. Give a time_format that fits."
        )
    return str(found.frames)


def _fit(plan: CameraPlan, found: Found) -> str:
    """Take one frame through every stage, which tries each mask and model on its size."""
    sample = found.latest_readable()
    if not sample:
        raise CaveatError("None of the latest frames can be read.")
    path, taken, (width, height) = sample
    frame = Frame(path, plan.name, taken)
    try:
        picture = Picture(path)
        for step in plan.steps:
            step.stage.conclude([step.stage.measure(picture, frame)])
    except FrameError as error:
        kind = CaveatError if error.reason == UNREADABLE else InputError
        raise kind(f"{path}: {error.detail}.") from error
    return f"{width}x{height} px, which fits the masks and models"


def _weather(name: str, settings: CameraSettings) -> str:
    if not (files := settings.weather_at_hand):
        return "the first run will fetch it"
    inputs = Inputs(
        files,
        (),
        settings.lat or 0,
        site=name,
        units=settings.units,
        weather_columns=settings.weather_columns,
    )
    inputs.places([name])  # fails where the file has several stations, and none is this camera's
    stations = inputs.stations.values()
    first = min(station.first_day for station in stations)
    last = max(station.first_day + len(station.values) - 1 for station in stations)
    return f"from {date.fromordinal(first)} to {date.fromordinal(last)}"


def _observations(path: Path) -> str:
    return f"{len(read_observations([path]))} date(s)"


def _date_model(path: Path) -> str:
    return f"{sum(len(m.targets) for m in Forecaster.load(path).seasons.values())} phase(s)"
