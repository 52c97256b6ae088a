"""A camera's clock setting: a zone name or a fixed offset."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from phenocli.errors import UsageError, suggest

_OFFSET = re.compile(r"(?:UTC|GMT|Z)?\s*(?:([-+\u2212])(\d\d?)(?::?([0-5]\d))?)?", re.IGNORECASE)


def parse_offset(text: str) -> timezone:
    """Read `UTC`, `UTC-5`, `+0530` or `-05:00`. West of Greenwich is negative."""
    found = _OFFSET.fullmatch(text.strip())
    if not found or not found[0] or int(found[2] or 0) > 14:
        raise ValueError(f"{text!r} is not a UTC offset")
    offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    return timezone(offset if found[1] == "+" else -offset)


def parse_zone(text: str) -> tzinfo:
    try:
        return parse_offset(text)
    except ValueError:
        pass
    try:
        if text != "localtime":  # the computer's own zone says nothing about the camera
            return ZoneInfo(text)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    names = available_timezones() - {"localtime"}
    for name in names:
        if name.lower() == text.strip().lower():
            return ZoneInfo(name)
    raise UsageError(
        f"Unknown time zone {text!r}.{suggest(text, names)} "
        "Give a name such as Europe/Warsaw or an offset such as UTC-5."
    )
