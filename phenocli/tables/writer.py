"""The CSV writer."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from phenocli.tables.cells import escape
from phenocli.tables.files import replacing


def write_table(columns: Sequence[str], rows: Iterable[Sequence[str]], target: Path | None) -> None:
    """Write UTF-8 CSV to the file `target`, or to standard output if it is None."""
    if target is None:
        _write(columns, rows, sys.stdout.buffer)
        return
    with replacing(target) as draft, draft.open("wb") as stream:
        _write(columns, rows, stream)


class _LineFeeds(io.StringIO):
    """Ends rows with LF. The csv module is told CRLF, because only then does it quote a CR."""

    def write(self, row: str, /) -> int:
        return super().write(row[:-2] + "\n")


def _write(columns: Sequence[str], rows: Iterable[Sequence[str]], stream: BinaryIO) -> None:
    text = _LineFeeds()
    writer = csv.writer(text)
    writer.writerow(map(escape, columns))
    writer.writerows(map(escape, row) for row in rows)
    rest = memoryview(text.getvalue().encode("utf-8", "surrogateescape"))
    while rest:  # under PYTHONUNBUFFERED a write may take only a part
        rest = rest[stream.write(rest) :]
    stream.flush()
