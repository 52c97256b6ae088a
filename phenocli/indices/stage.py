"""Greenness as a frame stage."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np
import polars as pl

from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame
from phenocli.frames.manifest import infrared_twins
from phenocli.frames.pictures import Picture, Pixels, every_nth, is_grey
from phenocli.indices.colours import Tally, colour_statistics, tally
from phenocli.indices.summaries import STAGE_NAME
from phenocli.tables.cells import name_key
from phenocli.tables.schema import FRAME_GREENNESS, REGION_GREENNESS, column_of
from phenocli.views.reasons import REGION_VIEW
from phenocli.views.regions import Region

_EDGE_PX = 30  # vegindex leaves this out of a frame's brightness
_SAMPLES_ACROSS = 64  # some 5,000 pixels, enough for screens whose limits are this wide
_MAX_SIDECAR_BYTES = 2**16
_SIDECAR_KEYS = [re.compile(rf"^{key}=(\d{{1,15}})\s*$", re.M) for key in ("exposure", "balance")]


@dataclass(frozen=True)
class _Measured:
    regions: list[tuple[Tally, int] | None]  # with the number of the mask
    frame_values: list[int | None]


def greenness_columns(regions: Iterable[str]) -> list[str]:
    own = [column_of(name, region) for region in regions for name in REGION_GREENNESS]
    return [*own, *FRAME_GREENNESS]


class GreennessStage(Stage[_Measured | None]):
    name = STAGE_NAME
    activity = "Measuring"
    may_fork = True
    batch_size = 16

    def __init__(self, regions: Mapping[str, Region], earlier: Collection[str] = ()) -> None:
        """`regions` are by name, and `earlier` names those whose columns this run replaces."""
        self.columns = greenness_columns(regions)
        self._regions = list(regions.values())
        views = [column_of(name, old) for old in {*earlier} - {*regions} for name in REGION_VIEW]
        self._outdated = set(map(name_key, [*greenness_columns([*earlier, *regions]), *views]))

    def is_outdated(self, column: str) -> bool:
        return name_key(column) in self._outdated

    def screen(self, manifest: pl.DataFrame) -> pl.Expr:
        return pl.when(infrared_twins()).then(pl.lit(INFRARED))

    def measure(self, picture: Picture, frame: Frame) -> _Measured | None:
        """Count the regions' pixels. Return None for a frame without colour."""
        # One region's list may begin later than another's. If none has begun, the first says so.
        covered = [region.covers(frame) for region in self._regions]
        areas = [
            region.area_for(frame, picture.size) if is_covered or not any(covered) else None
            for region, is_covered in zip(self._regions, covered, strict=True)
        ]
        pixels = picture.pixels()
        step = max(min(picture.size) // _SAMPLES_ACROSS, 1)
        if is_grey(pixels, step):
            return None
        regions = [
            (tally(pixels, area), region.row_at(frame.time)) if area else None
            for region, area in zip(self._regions, areas, strict=True)
        ]
        return _Measured(regions, [_brightness(pixels, step), *_camera_settings(frame.path)])

    def conclude(self, measurements: list[_Measured | None]) -> list[Verdict]:
        tallies = [part[0] for m in measurements if m for part in m.regions if part]
        rows = iter(colour_statistics(np.array(tallies)).tolist() if tallies else [])
        blank = [None] * len(REGION_GREENNESS)
        verdicts = []
        for measured in measurements:
            if measured is None:
                verdicts.append(Verdict(reason=INFRARED))
                continue
            values = ([*next(rows), part[1]] if part else blank for part in measured.regions)
            verdicts.append(Verdict([*chain.from_iterable(values), *measured.frame_values]))
        return verdicts


def _brightness(frame: Pixels, step: int) -> int:
    """Estimate the whole frame's mean R + G + B, by which the network screens frames."""
    if min(frame.shape[:2]) > 2 * _EDGE_PX:
        frame = frame[_EDGE_PX:-_EDGE_PX, _EDGE_PX:-_EDGE_PX]
    return round(sum(cv2.mean(every_nth(frame, step))))


def _camera_settings(path: str) -> list[int | None]:
    """Return the exposure and the white balance flag in a frame's `.meta` file."""
    sidecar, text = os.path.splitext(path)[0] + ".meta", ""
    if os.path.isfile(sidecar) and os.access(sidecar, os.R_OK):
        with open(sidecar, encoding="latin-1") as stream:
            text = stream.read(_MAX_SIDECAR_BYTES)
    return [int(found[1]) if (found := key.search(text)) else None for key in _SIDECAR_KEYS]
