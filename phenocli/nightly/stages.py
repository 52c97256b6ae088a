"""The stages that `run` takes a frame through, and the keys under which their results are stored.

To add a stage, add it to `steps_of`. A stored result has two labels:

- Its key stands for what the user chose: the region, and a model of their own. A result under
  another key is stale, and counts for nothing until its frame has been measured again.
- Its revision stands for how it was computed. A frame with another revision is measured again if
  it is at hand. If it is archived, its result stands.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from phenocli.config import CameraSettings
from phenocli.errors import InputError
from phenocli.exposure.stage import DEFAULT_MODEL, ExposureModel, ExposureStage
from phenocli.frames.driver import Stage
from phenocli.frames.frame import Frame
from phenocli.indices.stage import GreennessStage
from phenocli.indices.summaries import measurements, pool
from phenocli.seasons.reading import daily_classes
from phenocli.tables.schema import REGION_GREENNESS, column_of
from phenocli.views.regions import Area, Region

if TYPE_CHECKING:
    from phenocli.classify.stage import PredictStage

_OUTSIDE = "-outside"  # ends the key of a frame that no row of a ROI list covers
# SHA-256 of the exposure model of release 0.1.0, which the keys of store format 1 include.
_FORMAT_1_EXPOSURE_MODEL = "3e30615cf59ec45a1fbb52f99c5610c3154e3cd1063dcbc92ecc7ca7f2ae5e39"


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


class Part:
    """The columns of a stage that rest on one region.

    Each region has a key of its own, so one can be added or renamed at no cost to the others.
    """

    def __init__(self, settings: object, region: Region, columns: Mapping[str, str]) -> None:
        self.region = region
        self.columns = columns  # the names under which they are stored, by their names in tables
        self._keys = {area: digest(settings, _shape(area)) for area in region.areas}
        self._key_without_area = digest(settings)

    def key(self, frame: Frame) -> str:
        """Only the mask of the frame's own date counts, so a new row in a ROI list costs little."""
        if not self.region.covers(frame.time):
            return self._key_without_area + _OUTSIDE
        return self._keys[self.region.area_at(frame.time)] if self._keys else self._key_without_area

    def keys_with_format_1(self, settings: object) -> Iterator[tuple[str, str]]:
        """Yield each key beside the one that store format 1 made of its `settings`."""
        for ending in ("", _OUTSIDE):
            yield self._key_without_area + ending, digest(settings) + ending
        for area, key in self._keys.items():
            yield key, digest(settings, _shape(area))

    @property
    def fingerprint(self) -> object:
        spans = [(key, area.start, area.end) for area, key in self._keys.items()]
        return self._key_without_area, spans


class Step:
    """A stage as `run` uses it."""

    def __init__(
        self,
        stage: Stage[Any],
        *,
        model: Path | None = None,
        regions: Mapping[str, Region] | None = None,
        region_columns: Sequence[str] = (),
        daily: Callable[[pl.DataFrame], pl.DataFrame] | None = None,
    ) -> None:
        """Describe a stage.

        Args:
            model: The user's own model file.
            regions: The regions that it measures, by name. The only one may be called ''.
            region_columns: The columns that it has for each region, without the region's name.
            daily: Reduces a manifest of whole days to rows with a `date`, from which `dates` are
                found. The store keeps those rows under the stage's name.
        """
        self.stage, self.daily = stage, daily
        self._model = _file_digest(model) if model else ""
        regions = regions or {"": Region()}
        own = {name: {column_of(c, name): c for c in region_columns} for name in regions}
        regional = {column for columns in own.values() for column in columns}
        shared = {column: column for column in stage.columns if column not in regional}
        self.parts = [
            Part((stage.name, self._model), region, own[name] | shared)
            for name, region in regions.items()
        ]

    @property
    def revision(self) -> str:
        return str(self.stage.version)

    def key_aliases(self, columns_by_key: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """Map the keys that store format 1 has for the same region and model to the present ones.

        Its keys include the stage's columns, so the store has to say what they were.
        """
        models = [self._model] if self._model else ["", _FORMAT_1_EXPOSURE_MODEL]
        return {
            old: key
            for columns in set(map(tuple, columns_by_key.values()))
            for model in models
            for part in self.parts
            for key, old in part.keys_with_format_1((self.stage.name, columns, model))
        }


def steps_of(settings: CameraSettings, region: Region, device: str) -> list[Step]:
    """Return a camera's stages in order. A frame that one rejects does not reach the next."""
    regions = {"": region}
    exposure_model = ExposureModel(settings.exposure_model or DEFAULT_MODEL)
    exposure = ExposureStage(exposure_model, region if settings.roi else None)
    steps = [
        Step(exposure, model=settings.exposure_model, regions=regions),
        Step(
            GreennessStage(regions),
            regions=regions,
            region_columns=list(REGION_GREENNESS),
            daily=lambda frames: pool(measurements(frames)),
        ),
    ]
    if settings.model:
        predictor = _load_predictor(settings.model, device)
        steps.append(Step(predictor, model=settings.model, daily=daily_classes))
    return steps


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
