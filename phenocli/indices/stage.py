"""Greenness as a frame stage."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
import polars as pl

from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame, FrameError, Value
from phenocli.frames.manifest import infrared_twins
from phenocli.frames.pictures import Picture, Pixels, Size, every_nth, is_grey
from phenocli.indices.colours import Tally, colour_statistics, first_channel_mean, tally
from phenocli.indices.ndvi import camera_ndvi, camera_settings, twin_of
from phenocli.indices.snow import Sample, snow_probabilities, snow_samples, snow_zones
from phenocli.indices.summaries import STAGE_NAME
from phenocli.tables.cells import name_key, path_to_cell
from phenocli.tables.schema import (
    COLOURS,
    FRAME_GREENNESS,
    NDVI_AND_SNOW,
    REGION_GREENNESS,
    REGION_VIEW,
    TWIN,
    column_of,
)
from phenocli.views.regions import Region, areas_in

_EDGE_PX = 30  # vegindex leaves this out of a frame's brightness
_MEAN_PLACES = [list(COLOURS).index(f"{channel}_mean") for channel in "rgb"]
_SAMPLES_ACROSS = 64  # some 5,000 pixels, enough for screens whose limits are this wide


class _InRegion(NamedTuple):
    tally: Tally
    mask_index: int
    snow: list[Sample]
    twin_mean: float | None


class _Measured(NamedTuple):
    regions: list[_InRegion | None]
    brightness: int
    exposure: int | None = None
    awbflag: int | None = None
    twin_name: str | None = None
    twin_exposure: int | None = None


def greenness_columns(regions: Collection[str]) -> list[str]:
    def each(statistics: Iterable[str]) -> list[str]:
        return [column_of(name, region) for region in regions for name in statistics]

    return [*each(REGION_GREENNESS), *FRAME_GREENNESS, *each(NDVI_AND_SNOW), *TWIN]


class GreennessStage(Stage[_Measured | None]):
    name = STAGE_NAME
    version = 2
    activity = "Measuring"
    may_fork = True
    batch_size = 16
    _needs_colour = True

    def __init__(self, regions: Mapping[str, Region], earlier: Collection[str] = ()) -> None:
        """`regions` are by name, and `earlier` names those whose columns this run replaces."""
        self.columns = greenness_columns(regions)
        self._regions = regions
        views = [column_of(name, old) for old in {*earlier} - {*regions} for name in REGION_VIEW]
        self._outdated = set(map(name_key, [*greenness_columns([*earlier, *regions]), *views]))

    def is_outdated(self, column: str) -> bool:
        return name_key(column) in self._outdated

    def screen(self, manifest: pl.DataFrame) -> pl.Expr:
        return pl.when(infrared_twins()).then(pl.lit(INFRARED))

    def measure(self, picture: Picture, frame: Frame) -> _Measured | None:
        """Count the regions' pixels, also in the twin. Return None for a frame without colour."""
        shown = areas_in(self._regions, frame, picture.size)
        pixels = picture.pixels()
        step = max(min(picture.size) // _SAMPLES_ACROSS, 1)
        if self._needs_colour and is_grey(pixels, step):
            return None
        twin, twin_pixels = _read_twin(frame.path, picture.size)
        zones = snow_zones(tuple(shown.values()), picture.size)
        snow = {zone: snow_samples(pixels, zone) for zone in {*zones.values()}}
        regions = [
            _InRegion(
                tally(pixels, area),
                region.row_at(frame.time),
                snow[zones[area]],
                None if twin_pixels is None else first_channel_mean(twin_pixels, area),
            )
            if (area := shown.get(name))
            else None
            for name, region in self._regions.items()
        ]
        exposure, awbflag = camera_settings(frame.path)
        measured = _Measured(regions, _brightness(pixels, step), exposure, awbflag)
        if not twin:
            return measured
        name = path_to_cell(os.path.basename(twin))
        return measured._replace(twin_name=name, twin_exposure=camera_settings(twin)[0])

    def conclude(self, measurements: list[_Measured | None]) -> list[Verdict]:
        parts = [part for m in measurements if m for part in m.regions if part]
        tallies = np.array([part.tally for part in parts])
        colours = iter(colour_statistics(tallies).tolist() if parts else [])
        snow = iter(snow_probabilities([part.snow for part in parts]))
        return [_verdict(m, colours, snow) if m else Verdict(reason=INFRARED) for m in measurements]


class TwinStage(GreennessStage):
    """Measures `_IR_` frames themselves. Their statistics are those of the red channel."""

    _needs_colour = False

    def screen(self, manifest: pl.DataFrame) -> pl.Expr:
        return pl.lit(None, pl.String)


def _verdict(measured: _Measured, colours: Iterator[list[float]], snow: Iterator[float]) -> Verdict:
    """Lay a frame's values out as `greenness_columns`, taking its regions' from the batch's."""
    first: list[Value] = []
    last: list[Value] = []
    for part in measured.regions:
        if not part:
            first += [None] * len(REGION_GREENNESS)
            last += [None] * len(NDVI_AND_SNOW)
            continue
        row, ndvi = next(colours), None
        if part.twin_mean is not None:
            mean_rgb = [row[place] for place in _MEAN_PLACES]
            ndvi = camera_ndvi(mean_rgb, measured.exposure, part.twin_mean, measured.twin_exposure)
        first += [*row, part.mask_index]
        last += [ndvi, next(snow), part.twin_mean]
    own = measured.brightness, measured.exposure, measured.awbflag
    return Verdict([*first, *own, *last, measured.twin_name, measured.twin_exposure])


def _read_twin(path: str, size: Size) -> tuple[str, Pixels] | tuple[None, None]:
    """Return the path and pixels of a frame's twin. A damaged one costs the frame only its NDVI."""
    with suppress(FrameError):
        if (twin := twin_of(path)) and (picture := Picture(twin)).size == size:
            return twin, picture.pixels()
    return None, None


def _brightness(frame: Pixels, step: int) -> int:
    """Estimate the whole frame's mean R + G + B, by which the network screens frames."""
    if min(frame.shape[:2]) > 2 * _EDGE_PX:
        frame = frame[_EDGE_PX:-_EDGE_PX, _EDGE_PX:-_EDGE_PX]
    return round(sum(cv2.mean(every_nth(frame, step))))
