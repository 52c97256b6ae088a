"""Decoding: any supported file to upright 8-bit RGB, or a refusal. Never a part-grey picture."""

import hashlib
import io
import os
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from phenocli.frames import jpeg
from phenocli.frames.exif import DAMAGE, exif_tags, open_file, read_header
from phenocli.frames.frame import UNREADABLE, FrameError

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # width, height

MAX_PIXELS = 200_000_000
_MAX_FILE_BYTES = 2**31
_WHITE_12_BIT = 4095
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


def _header(data: bytes) -> _Header:
    if size := jpeg.size_without_exif(data):  # Pillow takes far longer to find that out
        return _Header(*size)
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
            header = _header(self._data)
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
            decode = jpeg.decode if self._is_jpeg else _decode_other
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


def halved(pixels: Pixels, longest_px: int) -> Pixels:
    """Halve a picture until no side is over `longest_px`. That is quicker than any other scale."""
    while max(pixels.shape[:2]) > longest_px and min(pixels.shape[:2]) > 1:
        height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
        pixels = resize(pixels[: 2 * height, : 2 * width], (width, height))
    return pixels


def every_nth(pixels: Pixels, step: int) -> Pixels:
    """Return `pixels[::step, ::step]`, which OpenCV copies several times faster than NumPy."""
    size = max(pixels.shape[1] // step, 1), max(pixels.shape[0] // step, 1)
    whole_steps = pixels[: size[1] * step, : size[0] * step]
    return cast(Pixels, cv2.resize(whole_steps, size, interpolation=cv2.INTER_NEAREST))


def _decode_other(data: bytes, size: Size) -> Pixels:
    image = read_header(io.BytesIO(data))
    stated_white = getattr(image, "tag_v2", {}).get(ExifTags.Base.MaxSampleValue)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        raise ValueError("floating-point pixels have no known scale")
    rgb = np.asarray(image.convert("RGB"))
    if rgb.max() < 64:  # as from a sensor of up to 14 bits, in a file of 16
        rgb = _rescaled(data, rgb, int(np.max(stated_white or _WHITE_12_BIT)))
    return resize(rgb, size)


def _rescaled(data: bytes, high_bytes: Pixels, white: int) -> Pixels:
    """Scale a 16-bit picture so that `white` is 255, if none of its values is above that."""
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    deep = cv2.imdecode(np.frombuffer(data, np.uint8), flags)  # Pillow has no 16-bit colour
    if deep is None or deep.dtype != np.uint16 or deep.max() > white:
        return high_bytes
    return cast(Pixels, cv2.convertScaleAbs(deep, alpha=255 / white))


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
    # A grey day in snow has faint colours that vary. Night mode has none, or one tint throughout.
    return bool(green.std() > 4 and (red.astype(np.int16) - blue)[midtones].std() < 0.7)
