"""Decoding a JPEG strictly, while telling a camera's harmless flaws from lost pixels.

The decoder stops at its first complaint. So a flaw is never just ignored, since it may hide damage
further on: a flawed header is mended and decoded strictly again, and stray bytes in the picture's
data are accepted only if the rest of it is shown to be whole.
"""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import simplejpeg
from numpy.typing import NDArray

_START, _END = b"\xff\xd8", b"\xff\xd9"
_JFIF, _SCAN, _RESTART_INTERVAL, _FIRST_RESTART = 0xE0, 0xDA, 0xDD, 0xD0
_SEQUENTIAL, _TABLES = (0xC0, 0xC1), (0xC4, 0xDB)
# JFIF, colour profile, comment, tables, restart interval, and baseline or progressive frames.
_PLAIN_SEGMENTS = frozenset(b"\xe0\xe2\xfe\xdb\xc4\xdd\xc0\xc2\xda")
_MARKER = re.compile(rb"\xff([^\x00\xff])")
_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0xd([0-79])")
_MAX_STRAY_BYTES = 128  # a choice: cameras leave a few, and damage usually far more
_MAX_RESTART_PADDING = 4  # beyond the few bytes that the decoder reads ahead
_MAX_SEGMENTS = 4096


def size_without_exif(data: bytes) -> tuple[int, int] | None:
    """Return the width and height of a JPEG that has no EXIF block, as from a network camera."""
    if data.startswith(_START) and all(code in _PLAIN_SEGMENTS for code, _ in _segments(data)):
        with suppress(ValueError, KeyError):
            height, width, *_ = simplejpeg.decode_jpeg_header(data)
            return width, height
    return None


def decode(data: bytes, size: tuple[int, int]) -> NDArray[np.uint8]:
    """Return RGB pixels of at least `size` (width, height). Raise ValueError if any are lost."""

    def pixels(jpeg: bytes, *, strict: bool = True) -> NDArray[np.uint8]:
        rgb: NDArray[np.uint8] = simplejpeg.decode_jpeg(
            jpeg, min_width=size[0], min_height=size[1], strict=strict
        )
        return rgb

    with suppress(ValueError):
        return pixels(data)
    header, scan = _mended_header(data)
    try:
        return pixels(header + scan)
    except ValueError as complaint:
        stray = _STRAY_BYTES.search(str(complaint))
        if not (stray and _is_padding(scan, int(stray[1]))):
            raise
        # At the end marker, all else has been decoded without a fault.
        if stray[2] != "9" and not _has_whole_intervals(header, scan):
            raise
    return pixels(header + scan, strict=False)


def _segments(data: bytes) -> Iterator[tuple[int, slice]]:
    """Yield the code and place of each segment up to the first scan, passing over stray bytes."""
    end = len(_START)
    for _ in range(_MAX_SEGMENTS):
        if not (marker := _MARKER.search(data, end)):
            return
        end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        yield (code := marker[1][0]), slice(marker.start(), end)
        if code == _SCAN:
            return


def _mended_header(data: bytes) -> tuple[bytes, bytes]:
    """Return the header without the flaws that cost no pixel, and the data after it."""
    parts, is_sequential, end = [_START], False, len(_START)
    for code, place in _segments(data):
        segment, end = data[place], place.stop
        is_sequential |= code in _SEQUENTIAL
        if code == _JFIF and segment[4:9] == b"JFIF\0":
            segment = segment[:9] + b"\x01" + segment[10:]  # the only revision that there is
        elif code == _SCAN and is_sequential:
            segment = segment[:-3] + b"\x00\x3f\x00"  # all 64 coefficients; Samsung writes zeros
        parts.append(segment)
    return b"".join(parts), data[end:]


def _is_padding(scan: bytes, count: int) -> bool:
    """Tell a camera's padding from damage, which leaves many bytes over or a stretch of zeros."""
    body = scan.partition(_END)[0]
    padding = len(body) - len(body.rstrip(b"\0"))
    if padding > _MAX_STRAY_BYTES and abs(padding - count) <= 16:  # the decoder reads a few ahead
        return True
    last_scan = body.rstrip(b"\0").rpartition(bytes([0xFF, _SCAN]))[2]
    has_hole = bytes(2 * _MAX_STRAY_BYTES) in last_scan
    return count <= _MAX_STRAY_BYTES and not has_hole


def _has_whole_intervals(header: bytes, scan: bytes) -> bool:
    """Decode each stretch between restart markers as a picture of its own, and tell if all are."""
    places = dict(_segments(header))
    frame = next((places[code] for code in _SEQUENTIAL if code in places), None)
    interval = int.from_bytes(header[places.get(_RESTART_INTERVAL, slice(0))][4:])
    if not (frame and interval):
        return False
    height, width, channels = struct.unpack_from(">HHB", header, frame.start + 5)
    sampling = header[frame][11::3] if channels > 1 else b"\x11"
    unit_width, unit_height = 8 * max(s >> 4 for s in sampling), 8 * max(s & 15 for s in sampling)
    across = -(-width // unit_width)
    starts = range(0, units := across * -(-height // unit_height), interval)
    parts = _MARKER.split(scan.partition(_END)[0])
    if b"".join(parts[1::2]) != bytes(_FIRST_RESTART + n % 8 for n in range(len(starts) - 1)):
        return False
    tables = [header[place] for code, place in _segments(header) if code in _TABLES]
    for start, stretch in zip(starts, parts[::2], strict=True):
        count = min(interval, units - start)
        columns = math.gcd(count, across)
        size = struct.pack(
            ">HH",
            *(min(side, 0xFFFF) for side in (count // columns * unit_height, columns * unit_width)),
        )
        own_frame = header[frame][:5] + size + header[frame][9:]
        alone = b"".join([_START, *tables, own_frame, header[places[_SCAN]], stretch, _END])
        try:
            simplejpeg.decode_jpeg(alone, "gray", min_width=1, min_height=1)
        except ValueError as complaint:
            stray = _STRAY_BYTES.search(str(complaint))
            if not stray or int(stray[1]) > _MAX_RESTART_PADDING:
                return False
    return _END in scan
