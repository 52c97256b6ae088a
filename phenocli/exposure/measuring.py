"""From a picture and its region to the exposure features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from phenocli.exposure.banners import picture_bounds
from phenocli.exposure.brisque import brisque_scores, contrast_moments, sampled_contrast_moments
from phenocli.exposure.features import (
    colour_features,
    halo_features,
    halved,
    sharpness_features,
    tone_features,
)
from phenocli.exposure.scene import scene_of
from phenocli.frames.pictures import Picture, Pixels, every_nth, is_grey, largest_shrink, resize
from phenocli.numeric import Floats
from phenocli.tables.schema import EXPOSURE_FEATURES
from phenocli.views.regions import Area

WORKING_SIZE_PX = 640  # sharpness depends on size; this one most cameras reach
_OVERVIEW_PX = 1000
_SIZE_TOLERANCE = 1.1  # 648 px, half a PhenoCam frame, is near enough to need no resizing

# What a user's model sees: the twelve features, quantiles of lightness and gradient, ratios, halos.
MODEL_INPUTS = (
    *EXPOSURE_FEATURES,
    *("l_low", "l_median", "sobel_25", "sobel_50", "sobel_90", "sobel_99"),
    *("crispness", "detail", "edge_strength", "edge_spread"),
    *("fine_contrast", "scale_ratio", "graininess", "near_clip", "halo_across", "halo_down"),
)


class Overview:
    """The whole frame at 500 to 1000 px, and where its picture lies within banners and borders."""

    def __init__(self, picture: Picture, shrink: int) -> None:
        self.rgb = halved(picture.pixels(shrink), _OVERVIEW_PX)
        self.grey = _grey(self.rgb)
        self.bounds = picture_bounds(self.grey)

    @property
    def is_grey(self) -> bool:
        return is_grey(self.rgb, 8, self.bounds)

    @cached_property
    def scene(self) -> Pixels:
        left, top, right, bottom = self.bounds
        height, width = self.grey.shape
        return scene_of(self.rgb[top : height - bottom, left : width - right])


@dataclass(frozen=True)
class Measurement:
    features: dict[str, float]  # all but `brisque`, which is scored a batch at a time
    contrast_moments: Floats
    is_reduced: bool  # fewer pixels were measured than the area has


def measure_exposure(
    picture: Picture, area: Area, size_px: int | None, *, with_halos: bool = True
) -> tuple[Measurement, Overview]:
    """Measure the area with its long side at about `size_px`, or every pixel of it if None."""
    shrink = largest_shrink(max(area.size) * _SIZE_TOLERANCE / size_px) if size_px else 1
    overview = Overview(picture, shrink)
    rgb = area.cut(picture, shrink)
    if size_px and max(rgb.shape) > size_px * _SIZE_TOLERANCE:
        rgb = _reduce(rgb, size_px)
    grey = overview.grey if rgb is overview.rgb else _grey(rgb)
    inside = area.mask_at((rgb.shape[1], rgb.shape[0]))
    window = _window(overview, picture, area, grey)
    if grey[window].size and (inside is None or inside[window].any()):
        rgb, grey = rgb[window], np.ascontiguousarray(grey[window])
        inside = None if inside is None else inside[window]

    features = tone_features(grey, inside) | sharpness_features(grey, inside)
    if with_halos:
        features |= halo_features(grey, inside)
    # A reduced picture is an estimate already, and samples of it give much the same statistics.
    is_reduced = size_px is not None and max(area.size) > size_px * _SIZE_TOLERANCE
    if is_reduced and (inside is None or every_nth(inside, 3).any()):
        sample_inside = None if inside is None else every_nth(inside, 3)
        features |= colour_features(every_nth(rgb, 3), sample_inside)
        moments = sampled_contrast_moments(grey, inside)
    else:
        features |= colour_features(rgb, inside)
        moments = contrast_moments(grey, inside)
    return Measurement(features, moments, is_reduced), overview


def feature_rows(measurements: Sequence[Measurement]) -> list[dict[str, float]]:
    """Complete the features of a batch: BRISQUE, and the ratios that the model uses besides."""
    moments = np.array([measurement.contrast_moments for measurement in measurements])
    rows = []
    for measurement, brisque in zip(measurements, brisque_scores(moments), strict=True):
        row = measurement.features | {"brisque": brisque}
        (fine, fine_pairs, *_), (coarse, *_) = measurement.contrast_moments
        # Ratios hold across scenes and exposures where the features themselves do not.
        row["crispness"] = row["lap_var"] ** 0.5 / (255 * row["sobel_mean"] + 0.1)
        row["detail"] = 255 * row["sobel_mean"] / (row["rms_contrast"] + 0.1)
        row["edge_strength"] = 255 * row["sobel_99"] / (row["dynrng"] + 1)
        row["edge_spread"] = row["sobel_25"] / (row["sobel_90"] + 0.01)
        row["fine_contrast"] = fine[1]
        row["scale_ratio"] = fine[1] / (coarse[1] + 1e-4)
        row["graininess"] = fine_pairs[3]
        rows.append(row)
    return rows


def _grey(rgb: Pixels) -> Pixels:
    return cast(Pixels, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def _reduce(rgb: Pixels, long_side_px: int) -> Pixels:
    scale = long_side_px / max(rgb.shape)
    return resize(rgb, (max(round(rgb.shape[1] * scale), 1), max(round(rgb.shape[0] * scale), 1)))


def _window(overview: Overview, picture: Picture, area: Area, patch: Pixels) -> tuple[slice, slice]:
    """Carry the overview's bounds over to the rows and columns of the area's patch."""
    bounds = overview.bounds

    def along(axis: int) -> slice:
        to_frame = picture.size[axis] / overview.grey.shape[1 - axis]
        to_patch = patch.shape[1 - axis] / area.size[axis]
        edges = bounds[axis] * to_frame, picture.size[axis] - bounds[axis + 2] * to_frame
        return slice(*(max(round((edge - area.box[axis]) * to_patch), 0) for edge in edges))

    return along(1), along(0)
