"""Errors that are the user's to fix. Anything else that is raised is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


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
