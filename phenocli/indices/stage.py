"""Greenness as a frame stage."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np

from phenocli.frames import columns as known
from phenocli.frames.cameras import is_infrared_twin
from phenocli.frames.driver import Stage, Verdict
from phenocli.frames.frame import INFRARED, Frame
from phenocli.frames.pictures import Picture, Pixels, every_nth, is_grey
from phenocli.indices.colours import Tally, colour_statistics, tally
from phenocli.indices.naming import greenness_columns
from phenocli.tables.cells import name_key
from phenocli.views.regions import Region

_EDGE_PX = 30  # the network leaves this out of a frame's brightness
_SAMPLES_ACROSS = 64
_MAX_SIDECAR_BYTES = 2**16
_SIDECAR_KEYS = [re.compile(rf"^{key}=(\d+)\s*$", re.MULTILINE) for key in ("exposure", "balance")]
_ROW_FORMAT = ",".join("%.5f" for _ in known.COLOURS)


@dataclass(frozen=True)
class _Measured:
    regions: list[tuple[Tally, int] | None]  # with the number of the mask
    frame_cells: list[str]


class GreennessStage(Stage[_Measured | None]):
    name = known.GREENNESS_STAGE
    activity = "Measuring"
    may_fork = True
    batch_size = 16

    def __init__(self, regions: Mapping[str, Region], earlier: Collection[str] = ()) -> None:
        """`regions` are by name, and `earlier` names those whose columns this run replaces."""
        self.columns = greenness_columns(regions)
        self._regions = list(regions.values())
        self._outdated = set(map(name_key, greenness_columns([*earlier, *regions])))

    def is_outdated(self, column: str) -> bool:
        return name_key(column) in self._outdated

    def screen(self, frame: Frame) -> str | None:
        return INFRARED if is_infrared_twin(frame.path) else None

    def measure(self, picture: Picture, frame: Frame) -> _Measured | None:
        # One region's list may begin later than another's. If none has begun, the first says so.
        covered = [region.covers(frame.time) for region in self._regions]
        areas = [
            region.area_for(frame.time, picture.size) if is_covered or not any(covered) else None
            for region, is_covered in zip(self._regions, covered, strict=True)
        ]
        pixels = picture.pixels()
        step = max(min(picture.size) // _SAMPLES_ACROSS, 1)
        if is_grey(pixels, step):
            return None
        regions = [
            (tally(pixels, area), region.areas.index(area) + 1 if region.areas else 1)
            if area
            else None
            for region, area in zip(self._regions, areas, strict=True)
        ]
        return _Measured(regions, [f"{_brightness(pixels, step):.0f}", *_settings(frame.path)])

    def conclude(self, measurements: list[_Measured | None]) -> list[Verdict]:
        tallies = [part[0] for m in measurements if m for part in m.regions if part]
        rows = iter(colour_statistics(np.array(tallies)).tolist() if tallies else [])
        blank = [""] * len(known.REGION_GREENNESS)
        verdicts = []
        for measured in measurements:
            if measured is None:
                verdicts.append(Verdict([""] * len(self.columns), INFRARED))
                continue
            cells = ([*_cells(next(rows)), str(p[1])] if p else blank for p in measured.regions)
            verdicts.append(Verdict([*chain.from_iterable(cells), *measured.frame_cells]))
        return verdicts


def _cells(row: list[float]) -> list[str]:
    text = _ROW_FORMAT % tuple(row) + ","
    return text.replace("nan", "").replace(".00000,", ",").split(",")[:-1]


def _brightness(frame: Pixels, step: int) -> float:
    """Estimate the whole frame's mean R + G + B, by which the network screens frames."""
    if min(frame.shape[:2]) > 2 * _EDGE_PX:
        frame = frame[_EDGE_PX:-_EDGE_PX, _EDGE_PX:-_EDGE_PX]
    return sum(cv2.mean(every_nth(frame, step)))


def _settings(path: str) -> list[str]:
    """Return the exposure and the white balance flag in a frame's `.meta` file."""
    sidecar, text = os.path.splitext(path)[0] + ".meta", ""
    if os.path.isfile(sidecar) and os.access(sidecar, os.R_OK):
        with open(sidecar, encoding="latin-1") as stream:
            text = stream.read(_MAX_SIDECAR_BYTES)
    return [found[1] if (found := key.search(text)) else "" for key in _SIDECAR_KEYS]
