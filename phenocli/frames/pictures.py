"""Decoding: any supported file to upright 8-bit RGB, or a refusal. Never a part-grey picture."""

import hashlib
import io
import os
import re
from typing import cast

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


class Picture:
    """A file that is read once and decoded once for each size asked of it."""

    def __init__(self, path: str) -> None:
        with open_file(path) as stream:
            header = read_header(stream)
            check_pixel_count(header)
            if os.fstat(stream.fileno()).st_size > _MAX_FILE_BYTES:
                raise FrameError(UNREADABLE, "the file is over 2 GiB")
            # Pillow turns a TIFF upright by itself.
            tags = {} if header.format == "TIFF" else exif_tags(header)
            self._turn = _TURNS.get(tags.get(ExifTags.Base.Orientation, 1), (False, None))
            stream.seek(0)
            self._data = stream.read()
        self._is_jpeg = header.format in ("JPEG", "MPO")
        self._stored_size = header.size
        self._decoded: dict[int, Pixels] = {}
        self.size: Size = (header.height, header.width) if self._turn[0] else header.size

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


def check_pixel_count(header: Image.Image) -> None:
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
    scan = body[body.rfind(b"\xff\xda") :]
    return count <= _MAX_STRAY_BYTES and bytes(2 * _MAX_STRAY_BYTES) not in scan


def _decode_other(data: bytes, size: Size) -> Pixels:
    image = read_header(io.BytesIO(data))
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        raise ValueError("floating-point pixels have no known scale")
    return resize(np.asarray(image.convert("RGB")), size)
