"""The CSV writer."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from phenocli.errors import InputError
from phenocli.tables.cells import escape
from phenocli.tables.files import replacing

_BATCH_ROWS = 512
_NEEDS_CARE = "\"\r\t=+@'"
_MINUS_BEFORE_TEXT = re.compile(r",-(?!\d+(?:\.\d+)?,)", re.ASCII)


def write_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[str]],
    target: Path | None,
    *,
    comments: Sequence[str] = (),
    quote_all: bool = False,
) -> None:
    """Write UTF-8 CSV to the file `target`, or to standard output if it is None."""
    top = "".join(f"# {' '.join(line.split())}".rstrip() + "\n" for line in comments)
    parts = chain([_encode(top)], render_rows(chain([columns], rows), quote_all=quote_all))
    if target is None:
        if not sys.stdout:
            raise InputError("Standard output is closed. Give --out FILE.")
        _write(list(parts), sys.stdout.buffer)  # a failure midway must not send half a table
        return
    with replacing(target) as draft, draft.open("wb") as stream:
        _write(parts, stream)


def render_rows(rows: Iterable[Sequence[str]], *, quote_all: bool = False) -> Iterator[bytes]:
    """Yield the CSV of `rows`, some hundred at a time."""
    rows = iter(rows)
    while batch := list(islice(rows, _BATCH_ROWS)):
        lines = list(map(",".join, batch))
        if not quote_all and _is_plain(lines, sum(map(len, batch))):
            yield _encode("\n".join(lines) + "\n")
        else:
            text = _LineFeeds()
            writer = csv.writer(text, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
            writer.writerows(map(escape, row) for row in batch)
            yield _encode(text.getvalue())


def _is_plain(lines: list[str], cells: int) -> bool:
    """Tell, without a loop over cells, that none needs quotes or an apostrophe."""
    text = f",{','.join(lines)},"
    return (
        all(lines)
        and text.count(",") == cells + 1
        and not any(character in text for character in _NEEDS_CARE + "\n")
        and not _MINUS_BEFORE_TEXT.search(text)
    )


class _LineFeeds(io.StringIO):
    """Ends rows with LF. The csv module is told CRLF, because only then does it quote a CR."""

    def write(self, row: str, /) -> int:
        return super().write(row[:-2] + "\n")


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _write(parts: Iterable[bytes], stream: BinaryIO) -> None:
    for part in parts:
        rest = memoryview(part)
        while rest:  # under PYTHONUNBUFFERED a write may take only a part
            rest = rest[stream.write(rest) :]
    stream.flush()
