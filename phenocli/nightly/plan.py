"""What is to be done for one camera: its settings, with masks and models loaded."""

import hashlib
import json
from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phenocli import __version__
from phenocli.config import CameraSettings
from phenocli.errors import InputError
from phenocli.exposure.model import DEFAULT_MODEL, ExposureModel
from phenocli.exposure.stage import ExposureStage
from phenocli.frames import columns as known
from phenocli.frames.dating import Clock
from phenocli.frames.driver import Stage
from phenocli.frames.sunfilter import Site
from phenocli.frames.zones import parse_zone
from phenocli.indices.stage import GreennessStage
from phenocli.views.regions import Area, Region, load_region

if TYPE_CHECKING:
    from phenocli.classify.stage import PredictStage


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


class Step:
    """A stage, and the key under which its results are stored. Another key means other results."""

    def __init__(self, stage: Stage[Any], model: Path | None, region: Region | None) -> None:
        self.stage = stage
        self._region = region or Region()
        self._settings = stage.name, stage.columns, _file_digest(model) if model else ""
        self._keys = {area: digest(self._settings, _shape(area)) for area in self._region.areas}
        self._key_without_area = digest(self._settings)

    def key(self, time: datetime | None) -> str:
        """Only the mask of the frame's own date counts, so a new row in a ROI list costs little."""
        if not self._region.covers(time):
            return f"{self._key_without_area}-outside"
        return self._keys[self._region.area_at(time)] if self._keys else self._key_without_area

    @property
    def keys(self) -> Iterable[str]:
        return (self._key_without_area, *self._keys.values())


class CameraPlan:
    def __init__(self, name: str, settings: CameraSettings, device: str = "auto") -> None:
        if (
            settings.frames is None
            or settings.lat is None
            or settings.lon is None
            or not settings.tz
        ):
            lacking = [k for k in ("frames", "lat", "lon", "tz") if getattr(settings, k) is None]
            raise InputError(f"The config gives no {', '.join(lacking)} for {name}. Fill that in.")
        self.name, self.settings, self.root = name, settings, str(settings.frames)
        self.zone: tzinfo = parse_zone(settings.tz)
        self.site = Site(settings.lat, settings.lon, self.zone)
        self.clock = Clock.from_settings(settings.time_format, settings.time_from)
        self.region = load_region(settings.roi)
        own_region = self.region if settings.roi else None
        exposure_model = settings.exposure_model or DEFAULT_MODEL
        exposure = ExposureStage(ExposureModel(exposure_model), own_region)
        self.steps = [
            Step(exposure, exposure_model, own_region),
            Step(GreennessStage({"": self.region}), None, own_region),
        ]
        self.predictor = _load_predictor(settings.model, device) if settings.model else None
        if self.predictor:
            self.steps.append(Step(self.predictor, settings.model, None))
        own_columns = (column for step in self.steps for column in step.stage.columns)
        self.columns = (*known.IDENTITY, *known.SUN, *known.VERDICT, *own_columns, known.STALE)

    @property
    def masks(self) -> set[str]:
        """Files that may lie among the frames."""
        return {area.name for area in self.region.areas}

    @property
    def fingerprint(self) -> str:
        """Changes with anything that changes a row of frames.csv."""
        spans = [(area.start, area.end) for area in self.region.areas]
        keys = [list(step.keys) for step in self.steps]
        place = self.settings.lat, self.settings.lon, self.settings.tz
        return digest(__version__, self.name, self.root, place, keys, spans)

    @property
    def today(self) -> date:
        return datetime.now(self.zone).date()

    def day_of(self, time: datetime) -> date:
        return (time.astimezone(self.zone) if time.tzinfo else time).date()


def _load_predictor(model: Path, device: str) -> "PredictStage":
    if model.is_dir():
        raise InputError(
            f"run takes a classifier as ONNX, and {model} is a folder. "
            f"Convert it: phenocli export-onnx {model} --out {model.name}.onnx"
        )
    from phenocli.classify.stage import load_predictor

    return load_predictor(model, device)


def _file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _shape(area: Area) -> tuple[object, ...]:
    mask = "" if area.mask is None else hashlib.sha256(area.mask.tobytes()).hexdigest()
    return area.box, area.frame_size, mask
