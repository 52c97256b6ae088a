"""Where the sites are."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phenocli.errors import InputError
from phenocli.tables.arrays import read_numbers
from phenocli.tables.cells import name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Table, read_table

SITE = "site|camera|site_id|site_name|pep_id|s_id|station|station_id|location|plot"
LATITUDE = "latitude|lat|latitude_(deg)|latitude_(°)"
_LONGITUDE = "longitude|lon|long|lng|longitude_(deg)|longitude_(°)"
_ELEVATION = (
    "elevation|elev|altitude|alt|elevation_in_meters|elevation_m|elevation_(m)|altitude_(m)"
)
_SITE_OR_NAME = f"{SITE}|name"
UNKNOWN_CODES = (-999, -9999)
_SAME_PLACE_DEG = 0.01


@dataclass(frozen=True)
class Site:
    latitude: float  # degrees north
    longitude: float = math.nan  # degrees east
    elevation: float = math.nan  # m


def read_sites(path: Path) -> dict[str, Site]:
    """Read `site,latitude,longitude[,elevation]`, or the stations file of PEP725."""
    # PEP725 leaves its separator unquoted in station names.
    table = read_table(path, Expected.any_of([_SITE_OR_NAME, LATITUDE], free_text="name"))
    if not table.rows:
        raise InputError(f"{table.name} lists no sites.")
    names = table.names(_SITE_OR_NAME)
    if "" in names and len(names) > 1:
        raise table.error(names.index(""), "the site has no name. Fill it in.")
    return sites_of(table, names, skip_unplaced=False)


def sites_of(table: Table, names: list[str], *, skip_unplaced: bool) -> dict[str, Site]:
    """Return the coordinates in a table, in which a site may have many rows."""
    columns = [table.first_of(aliases) for aliases in (LATITUDE, _LONGITUDE, _ELEVATION)]
    # A code, unlike NaN, equals itself, so repeated rows can be told.
    numbers = [
        np.nan_to_num(c, nan=UNKNOWN_CODES[0]).tolist() for c in read_numbers(table, columns)
    ]
    first_rows: dict[str, int] = {}
    sites: dict[str, Site] = {}
    distinct: dict[tuple[object, ...], int] = {}
    for row, key in enumerate(zip(names, *numbers, strict=True)):
        distinct.setdefault(key, row)
    for row in distinct.values():
        name, values = names[row], [column[row] for column in numbers]
        site = Site(*(math.nan if value in UNKNOWN_CODES else value for value in values))
        if skip_unplaced and math.isnan(site.latitude):
            continue
        if problem := _fault(site):
            raise table.error(row, problem)
        first = first_rows.setdefault(name_key(name), row)
        known = sites.setdefault(names[first], site)
        apart = abs(known.latitude - site.latitude), abs(known.longitude - site.longitude)
        if max(apart) > _SAME_PLACE_DEG:
            raise table.error(
                row,
                f"site {name!r} has other coordinates on line {table.line_numbers[first]}. "
                "Give each place its own name.",
            )
    return sites


def _fault(site: Site) -> str | None:
    if math.isnan(site.latitude):
        return "the latitude is missing. Give it in degrees north."
    if abs(site.latitude) > 90:
        return f"latitude {site.latitude:g} is not from -90 to 90. Is it the longitude?"
    if site.longitude < -180 or site.longitude > 360:
        return f"longitude {site.longitude:g} is not in degrees east."
    if site.elevation < -500 or site.elevation > 9000:
        return f"elevation {site.elevation:g} is not in metres."
    return None
