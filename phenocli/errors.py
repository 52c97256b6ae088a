"""Errors that are the user's to fix. Anything else that is raised is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches

_EXTRAS = dict.fromkeys(("torch", "torchvision", "timm", "onnx", "huggingface_hub"), "train")
_EXTRAS["distributed"] = "cluster"


class InputError(Exception):
    """The job cannot be done. The message names the thing, the cause and what to do."""

    exit_status = 1


class UsageError(InputError):
    """A flag is missing or wrong."""

    exit_status = 2


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, or nothing if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def explain(error: Exception) -> str:
    """Put any error into a line or two for the user."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'Cannot write the output'}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Try fewer --workers, or less input at a time."
    if type(error).__name__ == "OutOfMemoryError":  # torch's, which is too slow to import here
        return "The GPU is out of memory. Try --workers 1, a smaller network, or --device cpu."
    if isinstance(error, RuntimeError) and str(error).startswith("Symlink loop"):  # Path.resolve
        return f"{error}: the link leads back to itself. Remove it."
    if isinstance(error, ImportError) and (extra := _EXTRAS.get(str(error.name).split(".")[0])):
        return (
            f"This needs {error.name}, from the {extra} extra. "
            f"In phenocli's folder, run: pip install '.[{extra}]'"
        )
    summary = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {summary}\nThis is a bug in phenocli; --debug shows where."
