"""How single values are spelt in a table."""

import math
import re
import unicodedata
from functools import lru_cache

MINUS_SIGN = "\N{MINUS SIGN}"  # as spreadsheets write it in Nordic settings
_NUMBER = re.compile(r"[-+]?(\d+(?:\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_RISKY_STARTS = frozenset((*_FORMULA_STARTS, "'"))

# Spreadsheets translate true and false when they save.
_TRUE = "true yes y t 1 1.0 wahr prawda vrai verdadero vero verdadeiro waar sant sand tosi pravda"
_FALSE = "false no n f 0 0.0 falsch fałsz faux falso onwaar falskt falsk usann epätosi nepravda"
BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)


def escape(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if cell[:1] in _RISKY_STARTS and _looks_like_formula(cell) and not is_number(cell):
        return "'" + cell
    return cell


def unescape(cell: str) -> str:
    """Undo `escape`."""
    return cell[1:] if cell[:1] == "'" and _looks_like_formula(cell) else cell


def _looks_like_formula(cell: str) -> bool:
    return cell.lstrip("'").startswith(_FORMULA_STARTS)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def format_number(value: float) -> str:
    """Spell a number with six significant digits; NaN is an empty cell."""
    text = "" if math.isnan(value) else f"{value + 0.0:.6g}"
    if "e" in text and 1e-9 <= abs(value) < 1e15:  # spreadsheets save 7.8125e-05 as 7.81E-05
        return f"{float(text):.15f}".rstrip("0").rstrip(".")
    return text


def format_probability(value: float) -> str:
    return f"{value:.6f}"


def readable(name: str) -> str:
    """Spell the bytes of a file's name that are not UTF-8 as `\\xfc`, so that it is text."""
    if name.isascii():
        return name
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def tidy_name(name: str) -> str:
    """Undo what programs do to names: odd spaces, and a `.0` after one that is a number."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(name.split()))


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """Return the spelling under which `Leaf Out` and `leaf_out` are the same column or label."""
    plain = unicodedata.normalize("NFKC", name).strip().rstrip(".").casefold()
    return re.sub(r"[\s_-]+", "_", plain)
