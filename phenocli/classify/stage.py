"""Prediction as a frame stage, by a phase classifier or by a cover model."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from phenocli.classify.crops import crop, regions_of
from phenocli.classify.pixels import PixelClassifier, load_cover_network
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame
from phenocli.frames.manifest import unscreened_infrared
from phenocli.frames.pictures import Picture
from phenocli.models.devices import check_device
from phenocli.models.loading import ImageModel, LoadedModel
from phenocli.models.records import CLASSIFIER, COVER, PREDICTOR, read_record, reading_model
from phenocli.tables.cells import name_key
from phenocli.tables.schema import (
    FRAMES,
    OTHER,
    OTHERWISE,
    PREDICTION,
    UNFAMILIAR,
    class_columns,
    column_of,
)
from phenocli.views.regions import Area, Region, areas_in

_CROPS_AT_ONCE = {"cpu": 4, "cuda": 32}


class Predictor(Stage[dict[str, Any]]):
    """A model that gives each of its regions some columns."""

    name = "predict"
    activity = "Predicting"
    kind: str  # what begins the names of its classes' columns
    region_columns: Sequence[str]  # without a region's name
    roi_column: str  # names the region of the plain columns

    def __init__(self, model: ImageModel) -> None:
        self._model, self.device = model, model.loaded().device
        self._outdated: set[str] = set()
        self.classes = [str(name) for name in model.record["classes"]]
        self.regions: Mapping[str, Region] = regions_of(model.record)

    @property
    def columns(self) -> list[str]:  # type: ignore[override]
        return [column_of(one, name) for name in self.regions for one in self.region_columns]

    @property
    def class_folders(self) -> list[str]:
        """The names of folders that hold a class's frames, and are no cameras."""
        return self.classes if self.kind == "p" else []

    def for_camera(self, regions: Mapping[str, Region]) -> Self:
        """Take a camera's regions, unless the model was trained on one part of the view alone."""
        if any(regions) and any(self.regions):
            self.regions = regions
        return self

    def replace_in(self, headers: Sequence[str]) -> None:
        """Note which of a manifest's columns an earlier model wrote for the same regions."""
        classes = {name_key(r): own for r, own in class_columns(headers, self.kind).items()}
        is_whole_frame = "" in self.regions and not self.regions[""].areas
        names = [*self.columns, *([self.roi_column] if is_whole_frame else [])]
        for region in self.regions:
            names += self._earlier(headers, region, [*classes.get(name_key(region), {}).values()])
        keys = set(map(name_key, names))
        self._outdated = {header for header in headers if name_key(header) in keys}

    def is_outdated(self, column: str) -> bool:
        return column in self._outdated

    def screen(self, manifest: pl.DataFrame) -> pl.Expr:
        return pl.when(unscreened_infrared(manifest)).then(pl.lit(INFRARED))

    def measure(self, picture: Picture, frame: Frame) -> dict[str, Any]:
        areas = areas_in(self.regions, frame, picture.size)
        return {name: self._reduce(picture, area) for name, area in areas.items()}

    def conclude(self, measurements: list[dict[str, Any]]) -> list[Verdict]:
        rows = iter(self.values([one for frame in measurements for one in frame.values()]))
        blank = [None] * len(self.region_columns)
        return [
            Verdict([*chain(*(next(rows) if name in frame else blank for name in self.regions))])
            for frame in measurements
        ]

    @abstractmethod
    def _reduce(self, picture: Picture, area: Area) -> Any: ...

    @abstractmethod
    def values(self, reduced: list[Any]) -> list[list[Any]]:
        """Return the `region_columns` of each region that `measure` has reduced."""

    @abstractmethod
    def summary(self, manifest: pl.DataFrame) -> str:
        """Say in a sentence what the model found."""

    def _stacked(self, manifest: pl.DataFrame, column: str) -> pl.Series:
        """Return the values of all regions in one of `region_columns`."""
        return pl.concat([manifest[column_of(column, name)] for name in self.regions]).drop_nulls()

    def _earlier(self, headers: Sequence[str], region: str, classes: list[str]) -> list[str]:
        """Return those of the columns of a region's `classes` that an earlier model wrote."""
        return [*classes, column_of(OTHERWISE, region)]


class PhaseStage(Predictor):
    """Gives each region its class, the probabilities, and whether it is unfamiliar."""

    kind, roi_column = "p", "predicted_roi"

    def __init__(self, model: ImageModel) -> None:
        super().__init__(model)
        self.batch_size = _CROPS_AT_ONCE[self.device]
        self.size_px = int(model.record["preprocessing"]["size_px"])
        self._absent = [str(name) for name in [model.record["otherwise"]] if name]
        self.region_columns = (
            *(*PREDICTION, UNFAMILIAR),
            *([OTHERWISE] if self._absent else []),
            *(f"p_{name}" for name in self.classes),
        )

    def _reduce(self, picture: Picture, area: Area) -> Any:
        return crop(picture, area, self.size_px)

    def values(self, reduced: list[Any]) -> list[list[Any]]:
        rows, crops = [], iter(reduced)
        while batch := list(islice(crops, self.batch_size)):
            probabilities, novelties = self._model.loaded().outputs(np.stack(batch))
            for row, novelty in zip(probabilities.tolist(), novelties.tolist(), strict=True):
                best = self.classes[np.argmax(row)]
                rows.append([best, max(row), novelty > 1, *self._absent, *row])
        return rows

    def summary(self, manifest: pl.DataFrame) -> str:
        counts = Counter(self._stacked(manifest.filter("keep"), "predicted"))
        text = ", ".join(f"{count} {name}" for name, count in counts.most_common(8)) or "nothing"
        if unfamiliar := self._stacked(manifest, UNFAMILIAR).sum():
            text += f". {unfamiliar} unfamiliar: unlike the training frames, so look at the camera"
        return f"{text}."


class CoverStage(Predictor):
    """Gives each region the share of its pixels that each class covers."""

    kind, roi_column = "cover", "cover_roi"

    def __init__(self, model: ImageModel) -> None:
        super().__init__(model)
        self.classifier = PixelClassifier(model)
        self.region_columns = [f"cover_{name}" for name in self.classes]

    def for_camera(self, regions: Mapping[str, Region]) -> Self:
        if any(region.areas for region in regions.values()):
            self.regions = regions
        return self

    def _reduce(self, picture: Picture, area: Area) -> Any:
        return self.classifier.count(picture.pixels(), area).shares(len(self.classes)).tolist()

    def values(self, reduced: list[Any]) -> list[list[Any]]:
        return reduced

    def summary(self, manifest: pl.DataFrame) -> str:
        covers = {n: self._stacked(manifest, f"cover_{n}").to_list() for n in self.classes[:-1]}
        return ", ".join(f"{n} up to {max(own, default=0):.1%}" for n, own in covers.items()) + "."

    def _earlier(self, headers: Sequence[str], region: str, classes: list[str]) -> list[str]:
        """Take those just before `cover_other`, since `cover_percent` may be the user's."""
        keys, last = list(map(name_key, headers)), name_key(column_of(f"cover_{OTHER}", region))
        before = headers[: keys.index(last)] if last in keys else []
        return list(takewhile(classes.__contains__, reversed(before)))


def load_predictor(
    path: Path, device: str = "auto", regions: Mapping[str, Region] | None = None
) -> Predictor:
    """Open an ONNX file or a model folder. `regions` replace the model's own."""
    model = ImageModel(path, PREDICTOR, device, _load_folder)
    with reading_model(model.path, PREDICTOR):
        stage = CoverStage(model) if model.record["kind"] == COVER else PhaseStage(model)
        if len(FRAMES.dtypes(stage.columns)) < len(stage.columns):
            raise ValueError("a class has no name of its own")
    stage.regions = regions or stage.regions
    return stage


def _load_folder(folder: Path, device: str) -> LoadedModel:
    if read_record(folder, PREDICTOR)["kind"] != CLASSIFIER:
        check_device(device)
        return load_cover_network(folder)[1]
    from phenocli.classify.network import load_classifier
    from phenocli.models.networks import ready_to_run

    return ready_to_run(load_classifier, folder, device)
