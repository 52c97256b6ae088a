"""Reading a mask image, and refusing one whose region or sense is in doubt.

The limits for paint on a frame were chosen on painted and plain frames of the trail cameras cath08
and cole1, whose shadows and banners are pure black.
"""

from pathlib import Path
from typing import NoReturn

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from phenocli.errors import InputError
from phenocli.frames.exif import DAMAGE, open_file, read_header
from phenocli.frames.frame import FrameError
from phenocli.frames.pictures import Picture, Pixels, check_pixel_count, every_nth
from phenocli.views.matching import Thumbnail
from phenocli.views.regions import Area, Reference

Flags = NDArray[np.bool_]

_DARK = 48  # the lightest level that passes for black paint; printers' black is (35, 31, 32)
_JPEG_NOISE = 4  # levels by which JPEG changes flat paint
_MIN_BACKGROUND_SHARE = 0.6  # of a drawing's light pixels have one level; of a frame's, fewer
_MAX_BANNER_SHARE = 0.15  # of the frame's height or width
_CAPTION_SHARE = 0.08  # of the height; a patch wholly within it of an edge is a caption's plate
_MIN_PATCH_SHARE = 0.0005  # of the frame
# Around a shadow lie specks as dark as it is, and around paint hardly any.
_MAX_SPECKS_BY_PAINT, _MIN_SPECKS_BY_SHADOW = 0.05, 0.12


def read_mask(path: Path) -> tuple[Area, Reference | None]:
    """Read a mask that is black inside. If it was painted on a frame, return that frame too."""
    try:
        with open_file(str(path)) as stream:
            header = read_header(stream)
            check_pixel_count(header)
            is_lossy = header.format in ("JPEG", "MPO", "WEBP")
            grey = _grey_on_white(ImageOps.exif_transpose(header))
        is_drawing = _is_drawing(grey)
        frame = None if is_drawing else Reference.of(Thumbnail.of(Picture(str(path))))
    except FrameError as error:
        raise InputError(f"Cannot read the mask {path}: {error.detail}.") from error
    except DAMAGE as error:
        raise InputError(f"Cannot read the mask {path}: it is damaged ({error}).") from error
    inside = _drawn(grey, path) if is_drawing else _painted(grey, _JPEG_NOISE * is_lossy, path)
    if _is_outline(inside):
        _refuse(path, "has only a line around the region, which is not filled in")
    area = Area.of_mask(str(path), inside, (grey.shape[1], grey.shape[0]))
    return area or _refuse(path, "has no black pixel"), frame


def _refuse(path: Path, cause: str) -> NoReturn:
    raise InputError(
        f"The mask {path} {cause}. Make the region black and all else white, "
        "or draw it with: phenocli regions FRAMES --out draw.html"
    )


def _is_outline(inside: Flags) -> bool:
    """Tell paint that encloses several times its own area."""
    paint = inside.astype(np.uint8)
    edges, _ = cv2.findContours(paint, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return sum(map(cv2.contourArea, edges)) > 2.5 * cv2.countNonZero(paint) + 100


def _grey_on_white(image: Image.Image) -> Pixels:
    """Where a paint program left the layer clear, the hidden colour is often black."""
    grey = np.array(image.convert("L"))
    if image.has_transparency_data:
        grey[np.asarray(image.convert("RGBA"))[..., 3] == 0] = 255
    return grey


def _is_drawing(grey: Pixels) -> bool:
    """Tell a mask on a plain background from one painted on a frame."""
    counts = np.bincount(every_nth(grey, max(min(grey.shape) // 200, 1)).ravel(), minlength=256)
    light = counts[_DARK + 1 :]
    plain = np.convolve(light, np.ones(2 * _JPEG_NOISE + 1)).max()
    is_shaded = counts[_JPEG_NOISE + 1 : _DARK + 1].sum() > max(counts.max(), counts.sum() / 4)
    return bool(plain >= _MIN_BACKGROUND_SHARE * light.sum() and not is_shaded)


def _drawn(grey: Pixels, path: Path) -> Flags:
    if 0 < grey.max() <= _DARK:
        values = "0 and 1" if grey.max() == 1 else f"values up to {grey.max()}"
        _refuse(path, f"holds only {values}, so it is not clear which part is the region")
    black, dark = grey == 0, grey <= _DARK
    # PhenoCam leaves soft edges out. But JPEG, or paint that is not pure black, leaves few zeros.
    is_flat = np.count_nonzero(black) >= 0.8 * np.count_nonzero(grey <= _JPEG_NOISE)
    inside = black if is_flat and black.sum() >= 0.2 * dark.sum() else dark
    border = np.concatenate([inside[0], inside[-1], inside[:, 0], inside[:, -1]])
    if border.mean() > 0.9 and inside[[0, 0, -1, -1], [0, -1, 0, -1]].all():
        light = cv2.erode((~dark).astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,))
        if light.any():
            _refuse(path, "is black all around, as if its white part were meant")
    return inside


def _painted(grey: Pixels, tolerance: int, path: Path) -> Flags:
    """Return the patches of one flat, dark colour that are neither a banner nor a shadow."""
    side = 2 * max(max(grey.shape) // 400, 2) + 1
    square = np.ones((side, side), np.uint8)
    is_picture = without_bars(grey <= _DARK)
    highest = cv2.dilate(grey, square)
    is_flat = is_picture & (highest <= _DARK) & (highest - cv2.erode(grey, square) <= tolerance)
    level = int(np.bincount(grey[is_flat], minlength=1).argmax())
    is_paint = is_picture & (grey >= level - tolerance) & (grey <= level + tolerance)
    solid = cv2.morphologyEx(is_paint.astype(np.uint8), cv2.MORPH_OPEN, square)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(solid)
    areas = statistics[:, cv2.CC_STAT_AREA]
    inside, doubtful_px = np.zeros_like(is_paint), 0
    for label in np.flatnonzero(areas >= _MIN_PATCH_SHARE * grey.size)[1:]:
        top, height = statistics[label, [cv2.CC_STAT_TOP, cv2.CC_STAT_HEIGHT]] / len(grey)
        if top + height < _CAPTION_SHARE or top > 1 - _CAPTION_SHARE:
            continue
        patch = (labels == label).astype(np.uint8)
        near, wide = cv2.dilate(patch, square), cv2.dilate(patch, square, iterations=3)
        ring = (wide > near) & is_picture
        specks = is_paint[ring].mean() if ring.any() else 1
        if specks <= _MAX_SPECKS_BY_PAINT:
            inside |= is_paint & (near > 0)
        else:
            is_plain_shadow = specks >= _MIN_SPECKS_BY_SHADOW
            doubtful_px += areas[label] / (10 if is_plain_shadow else 1)
    if inside.sum() <= 20 * doubtful_px:
        _refuse(path, "is a frame on which black paint cannot be told from shadow or banner")
    return inside


def without_bars(is_dark: Flags) -> Flags:
    """Leave out the dark bars along a frame's edges, in which trail cameras print their banner."""
    is_picture = np.ones_like(is_dark)
    for turns in range(4):
        rows, is_kept = np.rot90(is_dark, turns), np.rot90(is_picture, turns)
        shares = rows[: round(_MAX_BANNER_SHARE * len(rows)) + 1].mean(axis=1)
        drops = shares[:-1] - shares[np.minimum(np.arange(2, len(shares) + 1), len(shares) - 1)]
        is_end = (shares[:-1] > 0.6) & (drops > np.maximum(1 - shares[:-1], 0.1))
        is_end &= np.minimum.accumulate(shares[:-1]) > 0.4  # text leaves that much of a row
        for end in np.flatnonzero(is_end)[-1:]:
            is_kept[: end + 1] = False
    return is_picture
