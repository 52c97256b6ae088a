"""Errors that are the user's to fix. Anything else that is raised is a bug."""

import logging
import math
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches

_EXTRAS = {
    **dict.fromkeys(("torch", "torchvision", "timm", "huggingface_hub"), "train"),
    **dict.fromkeys(("onnx", "onnxscript", "onnx_ir"), "train"),
    **dict.fromkeys(("av", "rapidocr"), "films"),
    "distributed": "cluster",
}

_MARK = "\N{INVISIBLE SEPARATOR}"
_SETTING = re.compile(rf"{_MARK}(\w+)(?:=('?)(.*?)\2)?{_MARK}", re.DOTALL)

Wording = Callable[[str, str | None], str]  # spells a setting's name, with its value if given


def setting(name: str, value: object = None) -> str:
    """Mark a parameter's name in a message, so that `word` can make it a flag or a config key."""
    if value is None:
        return f"{_MARK}{name}{_MARK}"
    spelt = value if isinstance(value, int | float) else f"'{value}'"
    return f"{_MARK}{name}={spelt}{_MARK}"


def word(message: str, wording: Wording) -> str:
    """Spell the settings that are marked in a message."""
    return _SETTING.sub(lambda found: wording(found[1], found[3]), message)


def logger_of(module: str) -> logging.Logger:
    """Return a logger that spells settings as Python's parameters. `marked` has them marked."""
    logger = logging.getLogger(module)
    logger.addFilter(_unmark)
    return logger


def _unmark(record: logging.LogRecord) -> bool:
    record.marked = marked = record.getMessage()
    if _MARK in marked:
        record.msg, record.args = marked.replace(_MARK, ""), None
    return True


def as_flag(name: str, value: str | None) -> str:
    flag = "--" + name.replace("_", "-")
    return flag if value in (None, "True") else f"{flag} {value}"


class InputError(Exception):
    """The job cannot be done. The message names the thing, the cause and what to do.

    `message` has its settings marked, and `str` spells them as Python's parameters.
    """

    exit_status = 1

    @property
    def message(self) -> str:
        return super().__str__()

    @property
    def settings(self) -> list[str]:
        """The names of the settings that the message speaks of."""
        return [found[1] for found in _SETTING.finditer(self.message)]

    def __str__(self) -> str:
        return self.message.replace(_MARK, "")


class UsageError(InputError):
    """A setting is missing or wrong."""

    exit_status = 2


def check_range(name: str, value: float | None, lowest: float, highest: float = math.inf) -> None:
    """Refuse a setting that is given and lies outside its range."""
    if value is not None and not lowest <= value <= highest:
        allowed = f"{lowest:g} or more" if highest == math.inf else f"{lowest:g} to {highest:.10g}"
        raise UsageError(f"{setting(name, value)} is out of range. Give {allowed}.")


def suggest(typed: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, or nothing if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(typed.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def explain(error: Exception) -> str:
    """Put any error into a line or two for the user, with its settings still marked."""
    if isinstance(error, InputError):
        return error.message
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'Cannot write the output'}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. Try fewer {setting('workers')}, or less input at a time."
    if type(error).__name__ == "OutOfMemoryError":  # torch's, which is too slow to import here
        return (
            f"The GPU is out of memory. Try {setting('workers', 1)}, a smaller network, "
            f"or {setting('device', 'cpu')}."
        )
    if isinstance(error, RuntimeError) and str(error).startswith("Symlink loop"):  # Path.resolve
        return f"{error}: the link leads back to itself. Remove it."
    if isinstance(error, ImportError) and (extra := _EXTRAS.get(str(error.name).split(".")[0])):
        return (
            f"This needs {error.name}, from the {extra} extra. "
            f"In phenocli's folder, run: pip install '.[{extra}]'"
        )
    summary = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {summary}\nThis is a bug in phenocli; --debug shows where."
