"""Measured frames as numbers, in one series for each camera and region."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from astral import refraction_at_zenith

from phenocli.errors import InputError
from phenocli.frames import columns as known
from phenocli.frames.cameras import is_infrared_twin
from phenocli.frames.frame import Frame
from phenocli.indices.naming import column_of
from phenocli.tables.cells import name_key

REFRACTED_ELEVATION = "solar_elev"  # the network's column
_MISSING = ("", "na", "nan", "none", "-9999", "-9999.0", "-9999.00000")
_FRAME_BRIGHTNESS = (30, 725)


@dataclass(slots=True)
class Sample:
    frame: Frame
    time: datetime  # on the wall clock
    solar_elevation_deg: float  # with refraction; all numbers are NaN where not known
    gcc: float
    mean_rgb: tuple[float, float, float]
    is_white_balanced: bool
    is_well_lit: bool  # by the network's screen of the whole frame

    @property
    def filename(self) -> str:
        return os.path.basename(self.frame.path)


def samples_of(frames: Iterable[Frame], columns: Sequence[str], region: str) -> list[Sample]:
    """Return the kept and dated frames that have a current measurement of `region`, in order."""
    spelling = {name_key(column): column for column in columns}

    def header(name: str) -> str:
        return spelling.get(name_key(name), name)

    gcc, index = (header(column_of(name, region)) for name in ("gcc", "mask_index"))
    means = [header(column_of(f"{channel}_mean", region)) for channel in "rgb"]
    samples = []
    for frame in frames:
        cells = frame.cells
        if not (frame.keep and frame.time and (cells.get(gcc) or cells.get(index))):
            continue
        if known.is_stale(cells, known.GREENNESS_STAGE) or is_infrared_twin(frame.path):
            continue
        red, green, blue = (_number(frame, name) for name in means)
        brightness = _number(frame, "frame_brightness")
        samples.append(
            Sample(
                frame,
                datetime.fromisoformat(cells["time_local"]),
                _refracted_elevation_deg(frame),
                _number(frame, gcc),
                (red, green, blue),
                _number(frame, "awbflag") == 1,
                not (brightness < _FRAME_BRIGHTNESS[0] or brightness > _FRAME_BRIGHTNESS[1]),
            )
        )
    return sorted(samples, key=lambda sample: sample.time)


def series_of(
    frames: Iterable[Frame], columns: Sequence[str], regions: Sequence[str]
) -> Mapping[tuple[str, str], list[Sample]]:
    """Return the samples by camera and region, where there are any."""
    cameras: dict[str, list[Frame]] = {}
    for frame in frames:
        cameras.setdefault(frame.camera, []).append(frame)
    return {
        (camera, region): samples
        for camera, own in cameras.items()
        for region in regions
        if (samples := samples_of(own, columns, region))
    }


def _refracted_elevation_deg(frame: Frame) -> float:
    geometric = _number(frame, "sun_elevation")
    if math.isnan(geometric):
        return _number(frame, REFRACTED_ELEVATION)
    return geometric + refraction_at_zenith(90 - geometric)


def _number(frame: Frame, column: str) -> float:
    cell = frame.cells.get(column, "").strip()
    if cell.lower() in _MISSING:
        return math.nan
    try:
        if math.isfinite(value := float(cell)):
            return value
    except ValueError:
        pass
    raise InputError(f"{frame.listed_at}: {column} is {cell[:40]!r}, which is not a number.")
