"""From a picture and its region to the exposure features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import cast

import cv2
import numpy as np

from phenocli.exposure.banners import picture_bounds
from phenocli.exposure.brisque import brisque_scores, contrast_moments
from phenocli.exposure.features import (
    colour_features,
    halo_features,
    sharpness_features,
    tone_features,
)
from phenocli.exposure.masks import SAMPLE_STEP, Mask, bands
from phenocli.exposure.scene import scene_of
from phenocli.frames.pictures import (
    Picture,
    Pixels,
    Size,
    every_nth,
    halved,
    is_grey,
    largest_shrink,
    resize,
)
from phenocli.models.logistic import Features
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

    def __init__(self, pixels: Pixels) -> None:
        self.rgb = halved(pixels, _OVERVIEW_PX)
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
    picture: Picture, area: Area, size_px: int | None, *, for_trees: bool = True
) -> tuple[Measurement, Overview]:
    """Measure the area with its long side at about `size_px`, or every pixel of it if None.

    `for_trees` adds the inputs that only a user's own model has.
    """
    spare = max(area.size) * _SIZE_TOLERANCE / size_px if size_px else 1
    shrink = largest_shrink(min(spare, min(area.size) / 2))  # a thin box must keep a row
    # Decoding at half size saves little, and this way `run` decodes once for greenness too.
    pixels = (
        halved(picture.pixels(), max(picture.size) - 1) if shrink == 2 else picture.pixels(shrink)
    )
    overview = Overview(pixels)
    box = np.s_[:, :] if area.size == picture.size else area.window(shrink)
    rgb = pixels[box]
    if size_px and max(rgb.shape) > size_px * _SIZE_TOLERANCE:
        grey = _grey(rgb := _reduce(rgb, size_px))
    else:
        grey = overview.grey[box] if pixels is overview.rgb else _grey(rgb)
    window, mask = _without_banners(
        area if area.mask is not None else None,
        grey.shape,
        _window(overview, picture.size, area, grey.shape),
    )
    rgb, grey = rgb[window], np.ascontiguousarray(grey[window])

    features = tone_features(grey, mask) | sharpness_features(grey, mask, with_quantiles=for_trees)
    if for_trees:
        features |= halo_features(grey, mask.inside)
    # A reduced picture is an estimate already, and samples of it give much the same statistics.
    is_reduced = size_px is not None and max(area.size) > size_px * _SIZE_TOLERANCE
    if is_reduced and mask.sampled.count:
        features |= colour_features(every_nth(rgb, SAMPLE_STEP), mask.sampled)
        grey, mask = (bands(grey), mask.banded) if mask.banded else (grey, mask)
    else:
        features |= colour_features(rgb, mask)
    return Measurement(features, contrast_moments(grey, mask), is_reduced), overview


def feature_columns(measurements: Sequence[Measurement]) -> Features:
    """Complete the features of a batch: BRISQUE, and the ratios that a user's model has besides."""
    moments = np.array([measurement.contrast_moments for measurement in measurements])
    names, rows = measurements[0].features, [list(one.features.values()) for one in measurements]
    own = dict(zip(names, np.transpose(rows), strict=True)) | {"brisque": brisque_scores(moments)}
    if "sobel_99" not in own:
        return own
    # Ratios hold across scenes and exposures where the features themselves do not.
    return own | {
        "crispness": own["lap_var"] ** 0.5 / (255 * own["sobel_mean"] + 0.1),
        "detail": 255 * own["sobel_mean"] / (own["rms_contrast"] + 0.1),
        "edge_strength": 255 * own["sobel_99"] / (own["dynrng"] + 1),
        "edge_spread": own["sobel_25"] / (own["sobel_90"] + 0.01),
        "fine_contrast": moments[:, 0, 0, 1],
        "scale_ratio": moments[:, 0, 0, 1] / (moments[:, 1, 0, 1] + 1e-4),
        "graininess": moments[:, 0, 1, 3],
    }


def _grey(rgb: Pixels) -> Pixels:
    return cast(Pixels, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def _reduce(rgb: Pixels, long_side_px: int) -> Pixels:
    scale = long_side_px / max(rgb.shape)
    return resize(rgb, (max(round(rgb.shape[1] * scale), 1), max(round(rgb.shape[0] * scale), 1)))


def _window(overview: Overview, size: Size, area: Area, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Carry the overview's bounds over to the area's patch: its top, bottom, left and right."""
    window = []
    for axis in 1, 0:
        to_frame = size[axis] / overview.grey.shape[1 - axis]
        to_patch = shape[1 - axis] / area.size[axis]
        edges = overview.bounds[axis] * to_frame, size[axis] - overview.bounds[axis + 2] * to_frame
        places = (round((edge - area.box[axis]) * to_patch) for edge in edges)
        window += [min(max(place, 0), shape[1 - axis]) for place in places]
    return tuple(window)


@lru_cache(maxsize=4)
def _without_banners(
    masked: Area | None, shape: tuple[int, int], window: tuple[int, int, int, int]
) -> tuple[tuple[slice, slice], Mask]:
    """Return the part of a patch to measure, and its mask. It is all, if nothing else is left."""
    inside = masked.mask_at(shape[::-1]) if masked else None
    top, bottom, left, right = window
    part = np.s_[top:bottom, left:right]
    if top < bottom and left < right and (inside is None or inside[part].any()):
        return part, Mask((bottom - top, right - left), None if inside is None else inside[part])
    return np.s_[:, :], Mask(shape, inside)
