"""Fitted models for each season with what is needed to use them, and their files."""

import base64
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from phenocli.errors import InputError
from phenocli.forecasting.data import DRIVERS, FIRST_DAY, Season, Target, Windows
from phenocli.forecasting.methods import NETWORKS, Arrays, DateModel, Predictor, model_class
from phenocli.models.records import (
    DATES,
    Record,
    model_path,
    new_record,
    read_record,
    read_weights,
    reading_model,
    write_model,
)
from phenocli.seasons.calendar import DAYS, Timing
from phenocli.weather.station import Coordinates

DEFAULT_MODEL = Path(__file__).with_name("default-model")
_MOST_DAYS = 100 * DAYS  # only a damaged file has more


@dataclass(frozen=True)
class SeasonModel:
    method: str
    predictor: Predictor
    targets: Sequence[Target]  # the predicted ones, then the helpers
    timings: Sequence[Timing]
    error_days: Sequence[float]  # of each predicted target, on held-out dates, as a deviation

    @property
    def wanted(self) -> Sequence[Target]:
        return self.targets[: len(self.error_days)]


@dataclass(frozen=True)
class Forecaster:
    seasons: Mapping[Season, SeasonModel]
    sites: Mapping[str, Coordinates] = field(default_factory=dict)  # those of training
    last_observation: date | None = None
    notes: Record = field(default_factory=dict)  # held-out scores and credit
    # Of a model for any place: the mean January and July [C] of each site that it was fitted at.
    climates: Sequence[Sequence[float]] = ()

    def distance_c(self, climate: tuple[float, float]) -> float:
        """Return how far a place's January and July lie from the nearest in `climates`, or 0."""
        if not self.climates:
            return 0.0
        return float(np.hypot(*np.nan_to_num(np.subtract(self.climates, climate)).T).min())

    @property
    def wanted(self) -> set[Target]:
        return {target for model in self.seasons.values() for target in model.wanted}

    @property
    def device(self) -> str:
        return "cuda" if any(m.predictor.device == "cuda" for m in self.seasons.values()) else "cpu"

    def to_record(self) -> tuple[Record, dict[Season, Arrays]]:
        seasons, arrays = {}, {}
        for season, model in self.seasons.items():
            assert isinstance(model.predictor, DateModel)
            values, arrays[season] = model.predictor.state()
            seasons[season] = {
                "method": model.method,
                "targets": model.targets,
                "usual_days": [timing.usual_day for timing in model.timings],
                "error_days": model.error_days,
                "values": values,
            }
        last = self.last_observation and self.last_observation.isoformat()
        sites = {
            name: {key: value for key, value in site._asdict().items() if not np.isnan(value)}
            for name, site in self.sites.items()
        }
        known = {"last_observation": last, "sites": sites, "notes": self.notes}
        return new_record(DATES) | known | {"climates": self.climates, "seasons": seasons}, arrays

    def save(self, folder: Path) -> None:
        record, arrays = self.to_record()
        joined = {f"{s}/{name}": array for s, own in arrays.items() for name, array in own.items()}
        write_model(folder, record, _pack(joined))

    @classmethod
    def load(cls, path: Path, device: str = "auto") -> Self:
        """Open a model's folder or its ONNX file."""
        path = model_path(path)
        with reading_model(path, DATES):
            record, predictors = _open_folder(path) if path.is_dir() else _open_onnx(path, device)
            seasons = {}
            for season, predictor in predictors.items():
                own = record["seasons"][season]
                seasons[season] = model = SeasonModel(
                    own["method"],
                    predictor,
                    [Target(*map(str, target)) for target in own["targets"]],
                    [Timing(float(day)) for day in own["usual_days"]],
                    [float(days) for days in own["error_days"]],
                )
                _try_out(model, season)
            last = record["last_observation"] and date.fromisoformat(record["last_observation"])
            sites = {
                name: Coordinates(**{key: float(value) for key, value in site.items()})
                for name, site in record["sites"].items()
            }
            climates = [(float(cold), float(warm)) for cold, warm in record.get("climates", ())]
            return cls(seasons, sites, last, record["notes"], climates)


def export_forecaster(folder: Path, target: Path) -> float:
    """Write a model with a network as one ONNX file. Return how far its days differ at most."""
    forecaster = Forecaster.load(folder)
    if all(model.method not in NETWORKS for model in forecaster.seasons.values()):
        raise InputError(f"{folder} holds no network: forecast reads it as it is, without torch.")
    from phenocli.forecasting.phenoformer.model import PhenoFormer, export_onnx

    record, arrays = forecaster.to_record()
    predictors = {season: model.predictor for season, model in forecaster.seasons.items()}
    outer = next(model for model in predictors.values() if isinstance(model, PhenoFormer))
    differences = []
    for season, model in predictors.items():
        if model is outer:
            continue
        inner = _pack(arrays[season])
        if isinstance(model, PhenoFormer):
            with tempfile.TemporaryDirectory() as scratch:
                differences.append(export_onnx(model, new_record(DATES), Path(scratch, "inner")))
                inner = Path(scratch, "inner").read_bytes()
        record["seasons"][season]["embedded"] = base64.b64encode(inner).decode("ascii")
    return max([*differences, export_onnx(outer, record, target)])


def _pack(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({k: np.ascontiguousarray(array) for k, array in arrays.items()})


def _unpack(data: bytes) -> Arrays:
    try:
        return safetensors.numpy.load(data)
    except SafetensorError as error:
        raise ValueError(str(error)) from error


def _open_folder(folder: Path) -> tuple[Record, dict[Season, Predictor]]:
    record = read_record(folder, DATES)
    joined = _unpack(read_weights(folder, record))
    predictors: dict[Season, Predictor] = {}
    for season, own in record["seasons"].items():
        prefix = f"{season}/"
        arrays = {k.removeprefix(prefix): v for k, v in joined.items() if k.startswith(prefix)}
        predictors[season] = model_class(own["method"]).restore(
            own["method"], own["values"], arrays
        )
    return record, predictors


def _open_onnx(path: Path, device: str) -> tuple[Record, dict[Season, Predictor]]:
    """The file's graph is one season's network. The other seasons' models lie in the record."""
    from phenocli.forecasting.phenoformer.coding import ExportedPhenoFormer
    from phenocli.models.sessions import Session

    outer = Session(path, DATES, device)
    predictors: dict[Season, Predictor] = {}
    for season, own in outer.record["seasons"].items():
        method, inner = own["method"], base64.b64decode(own.get("embedded", ""))
        if method in NETWORKS:
            session = Session(path, DATES, device, inner) if inner else outer
            predictors[season] = ExportedPhenoFormer(session, own["values"])
        else:
            predictors[season] = model_class(method).restore(method, own["values"], _unpack(inner))
    return outer.record, predictors


def _try_out(model: SeasonModel, season: Season) -> None:
    """Fail now if the model ever will."""
    days = model.predictor.predict(_trial_window(season))
    given = [*model.error_days, *(timing.usual_day for timing in model.timings)]
    if (
        days.shape != (1, len(model.wanted))
        or len(model.timings) != len(model.targets)
        or len(model.error_days) > len(model.targets)
        or not all(abs(number) < _MOST_DAYS for number in (*given, *days[~np.isnan(days)]))
    ):
        raise ValueError("the record does not fit the model")
    for target in range(len(model.wanted)):
        model.predictor.first_day(target, season)


def _trial_window(season: Season) -> Windows:
    if season not in FIRST_DAY:
        raise ValueError("no such season")
    weather, ones = np.full((1, len(DRIVERS), DAYS), 12.0), np.ones(1)
    return Windows(season, weather, np.array([""]), np.array([2000]), 45 * ones, ones, ones)
