"""Text in a table's cells: names, file paths, and what a spreadsheet would take for a formula."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import polars as pl

NUMBER = r"^[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_FORMULA = r"^'*[-=+@\t\r]"
# polars holds only valid UTF-8, so a path's other bytes are kept as private-use characters.
_BYTE_TO_CELL = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_CELL_TO_BYTE = {cell: byte for byte, cell in _BYTE_TO_CELL.items()}
UNDECODED_BYTE = "[\U0010fe80-\U0010feff]"


def escape(cells: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_risky = cells.str.contains(_FORMULA) & ~cells.str.contains(NUMBER)
    return pl.when(~is_risky).then(cells).otherwise("'" + cells)


def unescape(cells: pl.Expr) -> pl.Expr:
    """Undo `escape`."""
    return cells.str.replace(f"^'({_FORMULA[1:]})", "$1")


def path_to_cell(path: str) -> str:
    """Return a path as a table can hold it, also if it has bytes that are not UTF-8."""
    return path if path.isascii() else path.translate(_BYTE_TO_CELL)


def cell_to_path(cell: str) -> str:
    """Undo `path_to_cell`."""
    return cell if cell.isascii() else cell.translate(_CELL_TO_BYTE)


def readable(name: str) -> str:
    """Spell the bytes of a file's name that are not UTF-8 as `\\xfc`, so that it is text."""
    if name.isascii():
        return name
    return cell_to_path(name).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def tidy_name(name: str) -> str:
    """Undo what programs do to names: odd spaces, and a `.0` after one that is a number."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(name.split()))


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """Return the spelling under which `Leaf Out` and `leaf_out` are the same name."""
    plain = tidy_name(unicodedata.normalize("NFKC", name)).rstrip(".").casefold()
    return re.sub(r"[\s_-]+", "_", plain)


def match_names(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to the known name that it spells, if any. An exact match wins."""
    exact = dict.fromkeys(known)
    by_key = {name_key(name): name for name in reversed(exact)}
    return {
        name: name if name in exact else by_key[name_key(name)]
        for name in names
        if name_key(name) in by_key
    }
