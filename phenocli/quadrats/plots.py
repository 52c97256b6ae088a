"""What a quadrat's id tells: its plot, the year of the visit, and its transect."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phenocli.errors import InputError, UsageError, setting
from phenocli.tables.cells import name_key
from phenocli.tables.reader import Table

QUADRAT_ID = "quadrat_id"
_DATED = re.compile(r"(.+)[-_ ]((?:19|20)\d\d)-?[01]\d-?[0-3]\d")
_LONG_TRANSECT = re.compile(r"GUARDEN-CBNMed-[^-]+")


def quadrat_ids(photos: Table) -> list[str]:
    """Return the manifest's ids, or else the file names without extension."""
    owners: dict[str, str] = {}
    for given, path in zip(photos.names(QUADRAT_ID), photos.data["path"], strict=True):
        name = given or Path(path).stem
        if name in owners:
            raise InputError(
                f"Two photos have the quadrat id {name!r}: {owners[name]} and {path}.\n"
                "Rename one, or list the photos in a table with the columns path and quadrat_id."
            )
        owners[name] = path
    return list(owners)


def visits(
    names: Sequence[str], plots: Sequence[str | None], pattern: str | None, *, by_year: bool
) -> list[list[int]]:
    """Group photos by their entry in `plots`, else by `pattern`, else by the id less its date."""
    groups = defaultdict(list)
    for number, (name, plot) in enumerate(zip(names, plots, strict=True)):
        dated = _DATED.fullmatch(name)
        plot = plot or (_extract(pattern, name, "plot_pattern") if pattern else _plot(name))
        groups[name_key(plot), dated[2] if dated and by_year else ""].append(number)
    return list(groups.values())


def transect(name: str, pattern: str | None) -> str:
    """Without `pattern`, drop the plot's last field. This is not the challenge's official rule."""
    if pattern:
        return _extract(pattern, name, "transect_pattern")
    long_name = _LONG_TRANSECT.match(name)
    return long_name[0] if long_name else _plot(name).rpartition("-")[0]


def _plot(name: str) -> str:
    dated = _DATED.fullmatch(name)
    return dated[1] if dated else name


def _extract(pattern: str, name: str, parameter: str) -> str:
    given = setting(parameter, pattern)
    try:
        found = re.search(pattern, name)
    except re.error as error:
        raise UsageError(f"{given} is not a regular expression: {error}.") from error
    if not found:
        raise UsageError(f"{given} does not match the quadrat id {name!r}.")
    return found[found.lastindex or 0]
