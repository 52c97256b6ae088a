"""What the health checks and the report keep of an opened frame."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import cast

import cv2
import numpy as np
import simplejpeg

from phenocli.frames.driver import Reader
from phenocli.frames.frame import Frame, FrameError
from phenocli.frames.pictures import Picture, Pixels, Size, every_nth, resize
from phenocli.nightly.health.days import Look
from phenocli.views.regions import Region

THUMBNAIL_PX = 432  # the longer side
_QUALITY = 70
_SAMPLE_WIDTH_PX, _SAMPLED_PX = 192, 48
_BLANK_SPREAD = 8


@dataclass(frozen=True)
class View:
    look: Look
    thumbnail: bytes  # JPEG, or empty


@dataclass
class ViewReader(Reader[View, View]):
    spared: Collection[str] = ()  # paths that need no thumbnail, which costs ten times the rest

    may_fork = True

    def measure(self, picture: Picture, frame: Frame) -> View:
        pixels = picture.pixels(1)
        sample = every_nth(pixels, max(1, picture.size[0] // _SAMPLE_WIDTH_PX))
        look = Look(*picture.size, *_light_and_fingerprint(sample))
        if frame.path in self.spared:
            return View(look, b"")
        small = _shrink(pixels)
        return View(
            look, simplejpeg.encode_jpeg(small, _QUALITY, colorsubsampling="420", fastdct=True)
        )

    def conclude(self, measurements: list[View]) -> list[View]:
        return measurements


def region_outline(region: Region, taken: datetime | None, size: Size) -> str:
    """Return the region's edge as an SVG path, in thousandths of the frame's width and height.

    It is empty for the whole frame, and for a region that does not fit the frame.
    """
    try:
        area = region.area_for(taken, size)
    except FrameError:
        return ""
    if area.mask is None and area.size == size:
        return ""
    mask = np.full(area.size[::-1], 255, np.uint8) if area.mask is None else area.mask
    edges, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=area.box[:2])
    paths = []
    for edge in sorted(edges, key=cv2.contourArea, reverse=True)[:50]:  # a mask may be speckled
        corners = cv2.approxPolyDP(edge, max(size) / 500, closed=True)[:, 0] * 1000 / size
        paths.append("M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in corners) + "Z")
    return "".join(paths)


def _shrink(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    scale = min(1, THUMBNAIL_PX / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    # Averaging every pixel of a large frame would cost as much as decoding it.
    if scale < 1:
        doubled = 2 * size[0], 2 * size[1]
        method = cv2.INTER_NEAREST if scale < 0.5 else cv2.INTER_LINEAR
        pixels = cast(Pixels, cv2.resize(pixels, doubled, interpolation=method))
    return np.ascontiguousarray(resize(pixels, size))


def _light_and_fingerprint(small: Pixels) -> tuple[int, int, int]:
    height, width = small.shape[:2]
    step = max(1, width // _SAMPLED_PX)
    red, green, blue = small[height // 8 : height - height // 8 : step, ::step].T.astype(np.int16)
    spread = np.maximum(abs(red - green), abs(blue - green))
    middle = small[height // 4 : height - height // 4, width // 8 : width - width // 8]
    is_blank = np.ptp(middle[::step, ::step, 1]) < _BLANK_SPREAD
    fingerprint = 0 if is_blank else zlib.crc32(middle[::2].tobytes())
    return round(float((red + green + blue).mean()) / 3), int(spread.mean()), fingerprint
