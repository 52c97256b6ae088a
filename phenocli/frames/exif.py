"""Opening a picture's header, and the time and orientation in its EXIF block."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from phenocli.frames.frame import UNREADABLE, FrameError
from phenocli.frames.timestamps import parse_offset

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_EXIF_TIME = re.compile(r"((?:19|20)\d\d)\D(\d\d)\D(\d\d)\D+(\d\d?)\D(\d\d)\D(\d\d)")
# What Pillow's plugins raise for a damaged file.
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)

Image.MAX_IMAGE_PIXELS = None  # pictures.py has the limit, with a message of its own


@contextmanager
def open_file(path: str) -> Iterator[BinaryIO]:
    """Open a picture's file. Whatever goes wrong with it inside the block is a FrameError."""
    try:
        if not os.path.isfile(path):  # opening a pipe would wait for ever
            raise FrameError(UNREADABLE, "missing, or a dangling link", may_pass=True)
        with open(path, "rb") as stream:
            yield stream
    except UnidentifiedImageError as error:
        if path.lower().endswith((".heic", ".heif")):
            raise FrameError(UNREADABLE, "HEIC cannot be decoded; convert it to JPEG") from error
        raise FrameError(UNREADABLE, "empty, or not a picture") from error
    except DAMAGE as error:
        of_system = getattr(error, "strerror", None)
        raise FrameError(UNREADABLE, of_system or str(error), bool(of_system)) from error


def read_header(stream: BinaryIO) -> Image.Image:
    return Image.open(stream, formats=_FORMATS)


def exif_tags(image: Image.Image) -> Image.Exif:
    """Return the EXIF tags. A damaged block is an empty one: the picture may still be whole."""
    # Without this test Pillow decodes a whole PNG to look for a block at its end.
    if "exif" in image.info or image.format == "TIFF":
        with suppress(*DAMAGE):
            return image.getexif()
    return Image.Exif()


def exif_time(path: str) -> datetime | None:
    """Return when the picture was taken, aware if EXIF has the offset too."""
    with open_file(path) as stream:
        image = read_header(stream)
        with suppress(*DAMAGE):
            tags = exif_tags(image).get_ifd(ExifTags.IFD.Exif)
            # The plain DateTime tag is left alone: editors set it to the day of the edit.
            text = tags.get(ExifTags.Base.DateTimeOriginal) or tags.get(
                ExifTags.Base.DateTimeDigitized
            )
            if found := _EXIF_TIME.search(str(text)):
                year, month, day, hour, minute, second = map(int, found.groups())
                taken = datetime(year, month, day, hour, minute, second)
                with suppress(ValueError):
                    offset = str(tags.get(ExifTags.Base.OffsetTimeOriginal)).strip("\0")
                    return taken.replace(tzinfo=parse_offset(offset))
                return taken
            return _reconyx_time(tags.get(ExifTags.Base.MakerNote, b""))
    return None


def _reconyx_time(note: bytes) -> datetime | None:
    """Read the maker note of a HyperFire HC500, HC600 or PC900, which has no other time."""
    if note[:2] != b"\x01\xf1":
        return None
    second, minute, hour, month, day, year = struct.unpack_from("<6H", note, 22)
    return datetime(year, month, day, hour, minute, second)
