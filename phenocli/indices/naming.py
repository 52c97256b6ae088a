"""Named regions, and the columns that they get."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from phenocli.errors import UsageError
from phenocli.frames import columns as known
from phenocli.tables.cells import name_key

_NAMED = re.compile(r"(\w[\w.-]*)=(.+)", re.DOTALL)
_NETWORK_NAME = re.compile(r"(?:^|_)([A-Z]{2})_(\d{4})(?:_\d\d|_roi)?$", re.IGNORECASE)


def column_of(statistic: str, region: str) -> str:
    return f"{statistic}_{region}" if region else statistic


def regions_in(columns: Iterable[str]) -> list[str]:
    """Name the regions that a per-frame table has statistics of. The unnamed one is ''."""
    spelling = {name_key(column): column for column in columns}
    return [
        column[4:]
        for key, column in spelling.items()
        if key == "gcc" or (key.startswith("gcc_") and f"r_g_correl{key[3:]}" in spelling)
    ]


def greenness_columns(regions: Iterable[str]) -> list[str]:
    own = [column_of(name, region) for region in regions for name in known.REGION_GREENNESS]
    return [*own, *known.FRAME_GREENNESS]


def name_regions(texts: Sequence[str]) -> dict[str, str]:
    """Read each `[NAME=]REGION`. Where there are several, a file lends its name."""
    named: dict[str, str] = {}
    for number, text in enumerate(texts, 1):
        if (found := _NAMED.fullmatch(text)) and not os.path.exists(text):
            name, text = found[1], found[2]
        elif len(texts) == 1:
            name = ""
        else:
            name = Path(text).stem if os.path.exists(text) else f"roi{number}"
        if name_key(name) in map(name_key, named):
            raise UsageError(f"Two regions are named {name!r}. Name each, as --roi oak=mask.png.")
        named[name] = text
    return named


def network_code(name: str) -> tuple[str, str] | None:
    """Find the vegetation type and ROI number in `DB_1000` or `harvard_DB_0001_01`."""
    found = _NETWORK_NAME.search(name)
    return (found[1].upper(), found[2]) if found else None
