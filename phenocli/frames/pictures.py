"""Decoding: any supported file to upright 8-bit RGB, or a refusal. Never a part-grey picture."""

import hashlib
import io
import os
import re
from contextlib import suppress
from typing import NamedTuple, cast

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image

from phenocli.frames.exif import DAMAGE, exif_tags, open_file, read_header
from phenocli.frames.frame import UNREADABLE, FrameError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # width, height

MAX_PIXELS = 200_000_000
_MAX_FILE_BYTES = 2**31
_MAX_STRAY_BYTES = 128
_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
# JPEG markers: JFIF, colour profile, comment, tables, restart interval and the two kinds of frame.
_PLAIN_SEGMENTS = {bytes([0xFF, code]) for code in b"\xe0\xe2\xfe\xdb\xc4\xdd\xc0\xc2"}
_START_OF_SCAN = b"\xff\xda"
# By EXIF orientation: whether to transpose, then cv2.flip's code.
_TURNS = {
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}

cv2.setNumThreads(1)  # the driver has a worker for each core
# Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise it hands each
# frame's planes back to the system, and faulting them in again costs as much as filtering them.
np.empty(30_000_000, np.uint8)


class _Header(NamedTuple):
    width: int
    height: int
    is_jpeg: bool = True
    orientation: int = 1


def _header_of_bare_jpeg(data: bytes) -> _Header | None:
    """Spare Pillow's slow parsing where a JPEG has no EXIF block, as from most network cameras."""
    place = 2 if data.startswith(b"\xff\xd8") else len(data)
    while (marker := data[place : place + 2]) in _PLAIN_SEGMENTS:
        place += 2 + int.from_bytes(data[place + 2 : place + 4])
    if marker == _START_OF_SCAN:
        with suppress(ValueError, KeyError):  # Pillow names the damage better
            height, width, *_ = simplejpeg.decode_jpeg_header(data)
            return _Header(width, height)
    return None


def _any_header(data: bytes) -> _Header:
    image = read_header(io.BytesIO(data))
    tags = {} if image.format == "TIFF" else exif_tags(image)  # Pillow turns a TIFF by itself
    is_jpeg = image.format in ("JPEG", "MPO")
    return _Header(*image.size, is_jpeg, tags.get(ExifTags.Base.Orientation, 1))


class Picture:
    """A file that is read once and decoded once for each size asked of it."""

    def __init__(self, path: str) -> None:
        with open_file(path) as stream:
            if os.fstat(stream.fileno()).st_size > _MAX_FILE_BYTES:
                raise FrameError(UNREADABLE, "the file is over 2 GiB")
            self._data = stream.read()
            header = _header_of_bare_jpeg(self._data) or _any_header(self._data)
            check_pixel_count(header)
        self._turn = _TURNS.get(header.orientation, (False, None))
        self._is_jpeg = header.is_jpeg
        self._stored_size = header.width, header.height
        self._decoded: dict[int, Pixels] = {}
        self.size: Size = (header.height, header.width) if self._turn[0] else self._stored_size

    def digest(self) -> bytes:
        """Identify the file by its content, without decoding it."""
        return hashlib.sha256(self._data).digest()

    def pixels(self, shrink: int = 1) -> Pixels:
        """Return (height, width, 3) RGB at 1/`shrink` of the size: 1, 2, 4 or 8."""
        if shrink not in self._decoded:
            width, height = (-(-side // shrink) for side in self._stored_size)
            decode = _decode_jpeg if self._is_jpeg else _decode_other
            try:
                rgb = decode(self._data, (width, height))
            except DAMAGE as error:
                raise FrameError(UNREADABLE, f"damaged or cut off ({error})") from error
            transposed, flip = self._turn
            turned = cv2.transpose(rgb) if transposed else rgb
            self._decoded[shrink] = cast(Pixels, turned if flip is None else cv2.flip(turned, flip))
        return self._decoded[shrink]


def check_pixel_count(header: Image.Image | _Header) -> None:
    if header.width * header.height > MAX_PIXELS:
        raise FrameError(UNREADABLE, f"{header.width}x{header.height} px is over 200 Mpx")


def largest_shrink(spare: float) -> int:
    """Return the cheapest decoding size for a picture `spare` times as large as is needed."""
    return next((shrink for shrink in (8, 4, 2) if shrink <= spare), 1)


def resize(pixels: Pixels, size: Size) -> Pixels:
    height, width = pixels.shape[:2]
    if (width, height) == size:
        return pixels
    shrinks = size[0] <= width and size[1] <= height
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cast(Pixels, cv2.resize(pixels, size, interpolation=method))


def every_nth(pixels: Pixels, step: int) -> Pixels:
    """Return `pixels[::step, ::step]`, which OpenCV copies several times faster than NumPy."""
    size = max(pixels.shape[1] // step, 1), max(pixels.shape[0] // step, 1)
    whole_steps = pixels[: size[1] * step, : size[0] * step]
    return cast(Pixels, cv2.resize(whole_steps, size, interpolation=cv2.INTER_NEAREST))


def _decode_jpeg(data: bytes, size: Size) -> Pixels:
    least = {"min_width": size[0], "min_height": size[1]}
    try:
        rgb = simplejpeg.decode_jpeg(data, **least)
    except ValueError as error:
        if not _has_only_stray_bytes(data, str(error)):
            raise
        rgb = simplejpeg.decode_jpeg(data, strict=False, **least)
    return cast(Pixels, rgb)


def _has_only_stray_bytes(data: bytes, complaint: str) -> bool:
    """Tell the padding that cheap cameras put before the end marker from real damage.

    Damage leaves bytes over too: many of them, or more zeros than the decoder skipped.
    """
    found = _STRAY_BYTES.search(complaint)
    if not found:
        return False
    count, body = int(found[1]), data[: data.rfind(b"\xff\xd9")]
    padding = len(body) - len(body.rstrip(b"\0"))
    if padding > _MAX_STRAY_BYTES:
        return abs(padding - count) <= 16  # the decoder reads a few bytes ahead
    scan = body[body.rfind(_START_OF_SCAN) :]
    return count <= _MAX_STRAY_BYTES and bytes(2 * _MAX_STRAY_BYTES) not in scan


def _decode_other(data: bytes, size: Size) -> Pixels:
    image = read_header(io.BytesIO(data))
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        raise ValueError("floating-point pixels have no known scale")
    return resize(np.asarray(image.convert("RGB")), size)


def is_grey(frame: Pixels, step: int, bounds: tuple[int, int, int, int] = (0, 0, 0, 0)) -> bool:
    """Tell from every `step`th pixel that a frame shows something, and shows it without colour.

    `bounds` are the widths of a border or banner at the left, top, right and bottom.
    """
    left, top, right, bottom = bounds
    height, width = frame.shape[:2]
    margin = height // 7  # a banner that was not found lies in there
    middle = frame[max(top, margin) : height - max(bottom, margin), left : width - right]
    red, green, blue = cv2.split(every_nth(middle, step))
    chroma = cv2.max(cv2.absdiff(red, green), cv2.absdiff(blue, green))
    midtones = (green > 16) & (green < 240)  # clipped pixels have no colour in any frame
    count = np.count_nonzero(midtones)
    if count < 0.1 * green.size or np.count_nonzero(midtones & (chroma > 2)) > 0.05 * count:
        return False
    return bool(green.std() > 4)
