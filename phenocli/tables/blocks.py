"""Long tables of measurements, split into columns by NumPy and not row by row."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from phenocli.numeric import Indices
from phenocli.tables.headers import Expected
from phenocli.tables.rows import Limits, RowReader, first_named, start_data_rows
from phenocli.tables.table import Table

_LIMITS = Limits(lines=40_000_000, cells=1_000_000_000)  # rows become numbers, which are small
_BLOCK_CHARACTERS = 2**22
_WORD_BYTES = 8
_WIDEST_CELL_BYTES = 64  # wider cells are not compared with each other
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(_WORD_BYTES + 1)], np.uint64)
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing
_SLOT_BITS = 19
_LINE_FEED, _QUOTE = b'\n"'


class Block:
    """Rows that are read by column. Here they are those of `table`."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.line_numbers = np.array(table.line_numbers, np.int32)

    def column(self, index: int) -> tuple[list[str], Indices, Indices]:
        """Return a column's cells with few repeats, the row of each, and each row's cell."""
        rows = np.arange(len(self.table.rows))
        return [row[index] for row in self.table.rows], rows, rows


class _PlainBlock(Block):
    """Full rows, one to a line, that are still bytes. `table` has only their header."""

    def __init__(self, header: Table, data: bytes, bounds: Sequence[Indices], first_line: int):
        self.table = header
        self._data = data + bytes(_WIDEST_CELL_BYTES + _WORD_BYTES)
        self._starts, self._ends = (side.reshape(-1, len(header.columns)) for side in bounds)
        self.line_numbers = np.arange(first_line, first_line + len(self._starts), dtype=np.int32)

    @classmethod
    def split(cls, header: Table, text: str, first_line: int) -> Self | None:
        """Return None for text that needs the care of the row reader."""
        data = text.encode("utf-8", "surrogateescape")
        data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
        if b"\r" in data or b"\0" in data or not data.endswith(b"\n"):
            return None
        codes, width = np.frombuffer(data, np.uint8), len(header.columns)
        is_line_end = codes == _LINE_FEED
        ends = np.flatnonzero(is_line_end | (codes == ord(header.separator)))
        lines = np.count_nonzero(is_line_end)
        if len(ends) != lines * width or not is_line_end[ends[width - 1 :: width]].all():
            return None
        starts = np.concatenate([[0], ends[:-1] + 1])
        if b'"' in data:
            quoted = (codes[starts] == _QUOTE) & (codes[ends - 1] == _QUOTE) & (ends - starts > 1)
            if 2 * np.count_nonzero(quoted) != np.count_nonzero(codes == _QUOTE):
                return None
            starts, ends = starts + quoted, ends - quoted
        block = cls(header, data, (starts, ends), first_line)
        leads = block.column(first_named(header.columns))[0]
        return block if start_data_rows(leads, header.columns) else None

    def column(self, index: int) -> tuple[list[str], Indices, Indices]:
        starts, ends = self._starts[:, index].copy(), self._ends[:, index]
        rows = np.arange(len(starts))
        alike = self._earlier_alike(starts, ends - starts)
        firsts = np.flatnonzero(alike == rows)
        rows[firsts] = np.arange(len(firsts))
        bounds = map(slice, starts[firsts].tolist(), ends[firsts].tolist())
        joined = b"\n".join(map(self._data.__getitem__, bounds))
        return joined.decode("utf-8", "surrogateescape").split("\n"), firsts, rows[alike]

    def _earlier_alike(self, starts: Indices, lengths: Indices) -> Indices:
        """Return the first row with each row's bytes, or the row itself where hashes collide."""
        rows = np.arange(len(starts))
        if lengths.max() > _WIDEST_CELL_BYTES:
            return rows
        word_at = np.ndarray(len(self._data) - _WORD_BYTES, "<u8", self._data, strides=(1,))
        words = [
            word_at[starts + offset] & _FIRST_BYTES[(lengths - offset).clip(0, _WORD_BYTES)]
            for offset in range(0, lengths.max(), _WORD_BYTES)
        ]
        hashes = np.zeros(len(rows), np.uint64)
        for word in words:
            hashes = (hashes ^ word ^ (word >> 29)) * _SCRAMBLE
        slots = (hashes >> (64 - _SLOT_BITS)).astype(np.intp)
        first_in_slot = np.empty(2**_SLOT_BITS, np.int32)
        first_in_slot[slots[::-1]] = rows[::-1]
        alike = first_in_slot[slots].astype(np.intp)
        for word in words:
            alike = np.where(word[alike] == word, alike, rows)
        return alike


def read_blocks(source: Path, expected: Expected) -> Iterator[Block]:
    """Yield a file's rows. The first block of each table in it has them in `table` too."""
    reader = RowReader(source, expected, _LIMITS)
    yield from map(Block, reader.batches(to_the_end=False))
    while text := reader.take_lines(_BLOCK_CHARACTERS):
        header, first_line = reader.header, reader.next_line
        if reader.is_amid_plain_rows and (block := _PlainBlock.split(header, text, first_line)):
            reader.next_line += len(block.line_numbers)
            yield block
        else:
            reader.give_back(io.StringIO(text, newline=""))
            yield from map(Block, reader.batches(to_the_end=False))
