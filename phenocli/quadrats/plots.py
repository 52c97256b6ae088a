"""What a quadrat's id tells: its plot, the year of the visit, and its transect."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phenocli.errors import InputError, UsageError
from phenocli.frames.frame import Frame
from phenocli.tables.cells import name_key, tidy_name

QUADRAT_ID = "quadrat_id"
_DATED = re.compile(r"(.+)[-_ ]((?:19|20)\d\d)-?[01]\d-?[0-3]\d")
_LONG_TRANSECT = re.compile(r"GUARDEN-CBNMed-[^-]+")


def cell(frame: Frame, column: str) -> str:
    """Return a manifest's cell, however its header is spelt."""
    return next((tidy_name(c) for name, c in frame.cells.items() if name_key(name) == column), "")


def quadrat_ids(frames: Sequence[Frame]) -> list[str]:
    """Return the manifest's ids, or else the file names without extension."""
    owners: dict[str, Frame] = {}
    for frame in frames:
        name = cell(frame, QUADRAT_ID) or Path(frame.path).stem
        if (first := owners.setdefault(name, frame)) is not frame:
            raise InputError(
                f"Two photos have the quadrat id {name!r}: {first.path} and {frame.path}.\n"
                "Rename one, or list the photos in a table with the columns path and quadrat_id."
            )
    return list(owners)


def visits(
    names: Sequence[str], plots: Sequence[str], pattern: str | None, *, by_year: bool
) -> list[list[int]]:
    """Group photos by their entry in `plots`, else by `pattern`, else by the id less its date."""
    groups = defaultdict(list)
    for number, (name, plot) in enumerate(zip(names, plots, strict=True)):
        dated = _DATED.fullmatch(name)
        plot = plot or (_extract(pattern, name, "--plot-pattern") if pattern else _plot(name))
        groups[name_key(plot), dated[2] if dated and by_year else ""].append(number)
    return list(groups.values())


def transect(name: str, pattern: str | None) -> str:
    """Without `pattern`, drop the plot's last field. This is not the challenge's official rule."""
    if pattern:
        return _extract(pattern, name, "--transect-pattern")
    long_name = _LONG_TRANSECT.match(name)
    return long_name[0] if long_name else _plot(name).rpartition("-")[0]


def _plot(name: str) -> str:
    dated = _DATED.fullmatch(name)
    return dated[1] if dated else name


def _extract(pattern: str, name: str, flag: str) -> str:
    try:
        found = re.search(pattern, name)
    except re.error as error:
        raise UsageError(f"{flag} {pattern} is not a regular expression: {error}.") from error
    if not found:
        raise UsageError(f"{flag} {pattern} does not match the quadrat id {name!r}.")
    return found[found.lastindex or 0]
