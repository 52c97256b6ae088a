"""The stages that `run` takes a frame through, and the keys under which their results are stored.

To add a stage, add it to `steps_of`. A stored result has two labels:

- Its key stands for what the user chose: the region, and a model of their own. A result under
  another key is stale, and counts for nothing until its frame has been measured again.
- Its revision stands for how it was computed: the stage's version, where the region had moved to,
  and the files beside the frame. A frame with another revision is measured again if it is at
  hand. If it is archived, its result stands, unless it missed a move that matters.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from PIL import Image, ImageOps

from phenocli.config import CameraSettings
from phenocli.errors import InputError, UsageError
from phenocli.exposure.stage import ExposureModel, ExposureStage
from phenocli.frames.driver import Stage
from phenocli.frames.finding import has_image_suffix
from phenocli.frames.frame import Frame
from phenocli.indices.ndvi import files_read_with
from phenocli.indices.stage import GreennessStage
from phenocli.indices.summaries import measurements, pool
from phenocli.seasons.reading import daily_classes
from phenocli.tables.files import digest, file_digest, file_stamp
from phenocli.tables.schema import NDVI_AND_SNOW, REGION_GREENNESS, TWIN, column_of
from phenocli.views.following import CameraTrack
from phenocli.views.regions import Area, Region, clock_time, union

if TYPE_CHECKING:
    from phenocli.classify.stage import Predictor

_MOVED = "@"  # begins the part of a revision that stands for where the region was
_OUTSIDE = "-outside"  # ends the key of a frame that no row of a ROI list covers
# SHA-256 of the exposure model of release 0.1.0, which the keys of store format 1 include.
_FORMAT_1_EXPOSURE_MODEL = "3e30615cf59ec45a1fbb52f99c5610c3154e3cd1063dcbc92ecc7ca7f2ae5e39"


class Keys(NamedTuple):
    """The keys of one stage and region, as JSON can hold them."""

    without_area: str
    spans: Sequence[tuple[str, str, str]]  # the key, start and end of each row of a ROI list

    def at(self, time: datetime | None) -> str:
        """Only the mask of the frame's own date counts, so a new row in a ROI list costs little."""
        clock = time.replace(tzinfo=None).isoformat() if time else ""
        covering = (key for key, start, end in reversed(self.spans) if start <= clock <= end)
        return next(covering, self.without_area + _OUTSIDE) if self.spans else self.without_area


class Part:
    """The columns of a stage that rest on one region.

    Each region has a key of its own, so one can be added or renamed at no cost to the others.
    """

    def __init__(self, settings: object, region: Region, columns: Mapping[str, str]) -> None:
        self.region = region
        self.columns = columns  # the names under which they are stored, by their names in tables
        spans = [
            (digest(settings, _shape(area)), area.start.isoformat(), area.end.isoformat())
            for area in region.areas
        ]
        self.keys = Keys(digest(settings), spans)
        self.track: CameraTrack | None = None  # once its region has been placed

    def is_misplaced(self, frame: Frame, revision: str) -> bool:
        """Tell a result that was measured as drawn, after a move that is now known to matter."""
        if _MOVED in revision or not (self.track and self.region.placement_of(frame)):
            return False
        return not self.track.lies_as_drawn(self.region, clock_time(frame))

    def placement(self, frame: Frame) -> str:
        """Stand for where the region has moved to in a frame. It is empty if it lies as drawn."""
        moved = self.region.placement_of(frame)
        if moved is None or moved.matrix is None:
            return ""
        return _MOVED + digest(moved.size, moved.matrix.round(6).tolist())

    def keys_with_format_1(self, settings: Iterable[object]) -> Iterator[tuple[str, str]]:
        """Yield each key beside those that store format 1 made of any of `settings`."""
        shapes = [_format_1_shape(area) for area in self.region.areas]
        for one in settings:
            for ending in ("", _OUTSIDE):
                yield self.keys.without_area + ending, digest(one) + ending
            for (key, _, _), shape in zip(self.keys.spans, shapes, strict=True):
                yield key, digest(one, shape)


class Step:
    """A stage as `run` uses it."""

    def __init__(
        self,
        stage: Stage[Any],
        *,
        model: Path | None = None,
        regions: Mapping[str, Region] | None = None,
        region_columns: Sequence[str] = (),
        companions: Callable[[str], Sequence[str]] = lambda path: (),
        from_companions: Sequence[str] = (),
        daily: Callable[[pl.DataFrame], pl.DataFrame] | None = None,
    ) -> None:
        """Describe a stage.

        Args:
            model: The user's own model file.
            regions: The regions that it measures, by name. The only one may be called ''.
            region_columns: The columns that it has for each region, without the region's name.
            companions: Names the other files that it reads with the frame at a path. The frame is
                measured again when one of them comes or changes.
            from_companions: The columns that need those files. They keep their values when the
                frame is measured again after the files were archived.
            daily: Reduces a manifest of whole days to rows with a `date`, from which `dates` are
                found. The store keeps those rows under the stage's name.
        """
        self.stage, self.daily, self._companions = stage, daily, companions
        self.from_companions = from_companions
        self._model = file_digest(model) if model else ""
        # Exposure is of all regions joined, so adding one changes it, but its verdicts still count.
        self.reports_stale = bool(daily or model)
        regions = regions or {"": Region()}
        own = {name: {column_of(c, name): c for c in region_columns} for name in regions}
        regional = {column for columns in own.values() for column in columns}
        shared = {column: column for column in stage.columns if column not in regional}
        self.parts = {
            name: Part((stage.name, self._model), region, own[name] | shared)
            for name, region in regions.items()
        }

    def labels(self, frame: Frame) -> Iterator[tuple[Part, str, str]]:
        """Yield each part with the key and the revision that its result for a frame should have."""
        files = [stamp for path in self._companions(frame.path) if (stamp := file_stamp(path))]
        revision = f"{self.stage.version}{' ' + digest(files) if files else ''}"
        for part in self.parts.values():
            yield part, part.keys.at(frame.time), f"{revision} {part.placement(frame)}".rstrip()

    def key_aliases(self, columns_by_key: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """Map the keys that store format 1 has for the same region and model to the present ones.

        Its keys include the stage's columns, so the store has to say what they were.
        """
        models = [self._model] if self._model else ["", _FORMAT_1_EXPOSURE_MODEL]
        column_lists = set(map(tuple, columns_by_key.values()))
        settings = [(self.stage.name, names, model) for names in column_lists for model in models]
        parts = self.parts.values() if settings else ()
        return {old: key for part in parts for key, old in part.keys_with_format_1(settings)}


def steps_of(settings: CameraSettings, regions: Mapping[str, Region], device: str) -> list[Step]:
    """Return a camera's stages in order. A frame that one rejects does not reach the next."""
    exposure_model = ExposureModel(settings.exposure_model) if settings.exposure_model else None
    whole = joined_region(regions)
    exposure = ExposureStage(exposure_model, whole if settings.roi else None)
    steps = [
        Step(exposure, model=settings.exposure_model, regions={"": whole}),
        Step(
            GreennessStage(regions),
            regions=regions,
            region_columns=[*REGION_GREENNESS, *NDVI_AND_SNOW],
            companions=files_read_with,
            from_companions=["ndvi", "ir_mean", *TWIN, "camera_exposure"],
            daily=lambda frames: pool(measurements(frames)),
        ),
    ]
    if settings.model:
        predictor = _load_predictor(settings.model, device).for_camera(regions)
        # The model's own regions are in its file, and need no key unless they follow the camera.
        keyed = {
            name: region if region.drawn_on or predictor.regions is regions else Region()
            for name, region in predictor.regions.items()
        }
        steps.append(
            Step(
                predictor,
                model=settings.model,
                regions=keyed,
                region_columns=predictor.region_columns,
                daily=daily_classes,
            )
        )
    return steps


def joined_region(regions: Mapping[str, Region]) -> Region:
    """Return the regions as one, or the whole frame if they are for different views or dates."""
    try:
        return union(regions.values())
    except UsageError:
        return Region()


def _load_predictor(model: Path, device: str) -> "Predictor":
    if model.is_dir():
        raise InputError(
            f"run takes a model as ONNX, and {model} is a folder. "
            f"Convert it: phenocli export-onnx {model} --out {model.name}.onnx"
        )
    from phenocli.classify.stage import load_predictor

    return load_predictor(model, device)


def _shape(area: Area) -> tuple[object, ...]:
    mask = "" if area.mask is None else hashlib.sha256(area.mask.tobytes()).hexdigest()
    return area.box, area.frame_size, mask


def _format_1_shape(area: Area) -> tuple[object, ...]:
    """Return an area's shape as release 0.1.0 read its mask: only pure black was inside.

    If that was mostly another part of the frame, its results are not this region's.
    """
    if not (area.frame_size and has_image_suffix(area.name) and os.path.isfile(area.name)):
        return _shape(area)
    with Image.open(area.name) as image:
        upright = ImageOps.exif_transpose(image)
        inside = np.asarray(upright.convert("L")) == 0
        inside &= np.asarray(upright.convert("RGBA"))[..., 3] > 0
    x, y, width, height = area.box
    shared = np.count_nonzero(inside[y : y + height, x : x + width] & (area.inside > 0))
    is_same_part = 2 * shared >= min(np.count_nonzero(inside), np.count_nonzero(area.inside))
    black = Area.of_mask(area.name, inside, area.frame_size)
    return _shape(black if black and is_same_part else area)
