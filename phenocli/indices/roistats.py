"""Reading the PhenoCam Network's per-frame files."""

import re
from dataclasses import replace

from phenocli.errors import InputError
from phenocli.frames import columns as known
from phenocli.indices.naming import column_of
from phenocli.tables.cells import name_key
from phenocli.tables.reader import Table

ROISTATS_SIGNS = ("date", "local_std_time", "filename")
_HEADER_LINE = re.compile(r'"?#\s*([^:]+):\s*([^"\r\n]*)')
_RENAMED = {"filename": "path", "date": "time_local", "exposure": "camera_exposure"}


def header_of(table: Table) -> dict[str, str]:
    """Return the `# Key: value` lines above a network file, with keys such as `utc_offset`."""
    lines = (_HEADER_LINE.match(line) for line in table.preamble)
    return {name_key(line[1]): line[2].strip(" ,;\t") for line in lines if line}


def is_roistats(table: Table) -> bool:
    return all(table.index(name) is not None for name in ROISTATS_SIGNS)


def as_manifest_table(table: Table) -> Table:
    """Rename the columns as a manifest has them. The region is named as in `DB_1000`."""
    if table.index("gcc") is None:
        raise InputError(f"{table.name} has no gcc column. Infrared statistics have no greenness.")
    table.restore_decimal_points(["gcc"], ["filename"])
    header = header_of(table)
    code = header.get("veg_type"), header.get("roi_id_number")
    region = f"{code[0]}_{code[1]}" if all(code) else ""
    keys = [name_key(column) for column in table.columns]
    columns = [
        column_of(key, region) if key in known.REGION_GREENNESS else _RENAMED.get(key, key)
        for key in keys
    ]
    day, clock = keys.index("date"), keys.index("local_std_time")
    for row in table.rows:
        row[day] = f"{row[day].strip()} {row[clock].strip()}"
        row.append(header.get("site", ""))
    return replace(table, columns=[*columns, "camera"])
