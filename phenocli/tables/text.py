"""The text of a table, from a file, a gzipped file or standard input."""

import gzip
import io
import sys
import zlib
from functools import partial
from pathlib import Path
from typing import IO, TextIO

from phenocli.errors import InputError

STANDARD_INPUT = Path("-")
MAX_TABLE_BYTES = 2**30
MAX_LINES = 3_000_000  # of a table that is held as text; each row costs memory, however short
MAX_LINE_BYTES = 2**20
SPLIT_IT = "Split it, for example by site or by year."
_GZIP_START = b"\x1f\x8b"


def name_of(source: Path) -> str:
    return "standard input" if source == STANDARD_INPUT else str(source)


def open_text(source: Path) -> TextIO:
    return as_text(read_content(source, MAX_LINES)[0])


def as_text(data: bytes) -> TextIO:
    # Paths may hold any bytes, and must come out as they went in.
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape", newline="")


def read_content(source: Path, max_lines: int) -> tuple[bytes, int]:
    """Return the bytes of a text within the limits, and the number of its lines."""
    name = name_of(source)
    try:
        data = _read_bytes(source)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged or cut-off gzip file. Fetch it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    if not data or data.isspace() or data == "\ufeff".encode():
        raise InputError(f"{name} is empty.")
    if b"\0" in data[:4096]:
        raise InputError(
            f"{name} is not a UTF-8 text table (a workbook, an archive, or UTF-16?). "
            "Unpack it, or save it as CSV UTF-8."
        )
    lines = max(data.count(end) for end in (b"\n", b"\r") if end == b"\n" or end in data)
    if lines > max_lines:
        raise InputError(f"{name} has over {max_lines:,} lines. {SPLIT_IT}")
    for start in range(0, len(data) - MAX_LINE_BYTES, MAX_LINE_BYTES):
        if all(data.find(end, start, start + MAX_LINE_BYTES) < 0 for end in b"\n\r"):
            raise InputError(f"{name} has a line of over 1 MiB, so it is not a CSV table.")
    return data, lines


def _read_bytes(source: Path) -> bytes:
    if source == STANDARD_INPUT:
        data = _read_bounded(sys.stdin.buffer, source) if sys.stdin else b""
    else:
        _check_size(source.stat().st_size, source)
        with source.open("rb") as stream:
            data = _read_bounded(stream, source)
    if data.startswith(_GZIP_START):
        return _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), source)
    return data


def _read_bounded(stream: IO[bytes] | gzip.GzipFile, source: Path) -> bytes:
    """One `read` up to the limit would reserve that much memory for the smallest table."""
    data = io.BytesIO()
    for piece in iter(partial(stream.read, 2**20), b""):
        _check_size(data.tell() + len(piece), source)
        data.write(piece)
    return data.getvalue()


def _check_size(size_bytes: int, source: Path) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise InputError(f"{name_of(source)} is over 1 GiB. {SPLIT_IT}")
