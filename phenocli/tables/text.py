"""The text of a table, from a file, a gzipped file or standard input."""

import gzip
import io
import sys
import zlib
from pathlib import Path
from typing import TextIO

from phenocli.errors import InputError

STANDARD_INPUT = Path("-")
MAX_TABLE_BYTES = 2**30
_GZIP_START = b"\x1f\x8b"


def name_of(source: Path) -> str:
    return "standard input" if source == STANDARD_INPUT else str(source)


def open_text(source: Path) -> TextIO:
    name = name_of(source)
    try:
        data = _read_bytes(source)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged or cut-off gzip file. Fetch it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    if len(data) > MAX_TABLE_BYTES:
        raise InputError(f"{name} is over 1 GiB. Split it, for example by site or by year.")
    if not data or data.isspace():
        raise InputError(f"{name} is empty.")
    if b"\0" in data[:4096]:
        raise InputError(
            f"{name} is not a UTF-8 text table (a workbook, an archive, or UTF-16?). "
            "Unpack it, or save it as CSV UTF-8."
        )
    # Paths may hold any bytes, and must come out as they went in.
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape", newline="")


def _read_bytes(source: Path) -> bytes:
    if source == STANDARD_INPUT:
        data = sys.stdin.buffer.read(MAX_TABLE_BYTES + 1) if sys.stdin else b""
    else:
        with source.open("rb") as stream:
            data = stream.read(MAX_TABLE_BYTES + 1)
    if data.startswith(_GZIP_START) and len(data) <= MAX_TABLE_BYTES:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_TABLE_BYTES + 1)
    return data
