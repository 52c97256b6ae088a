"""Observed dates, from a plain table, from `dates`, from USA-NPN or from PEP725."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from phenocli.errors import InputError
from phenocli.tables.arrays import NO_VALUE, check_whole, read_numbers
from phenocli.tables.cells import is_number, name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Table, read_table
from phenocli.tables.times import YEARS, read_plausible_times, read_times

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


_YEAR = "year|first_yes_year|mean_first_yes_year|yr"
_DOY = "doy|first_yes_doy|mean_first_yes_doy|day_of_year|yday"
_DATE = "date"
_DATE_AND_BOUNDS = (_DATE, "earliest", "latest")
_SPECIES = "species|scientific_name|taxon|species_name|common_name"
_PHASE = "phase|phenophase_description|phenophase|phase_id|bbch|stage|event"
_HEADER = Expected.any_of(
    [_YEAR, _DOY], [_DATE], ["year", "day", "pep_id|s_id"], ["year", "month", "day"]
)
_NOT_OBSERVATIONS = ("tmean", "tavg", "tmax", "gcc", "gcc_90", "predicted")
_PEP725_FILE = re.compile(r"PEP725_[A-Z]{2}_(.+?)\.csv(\.gz)?", re.IGNORECASE)
_LATER_CYCLES = frozenset(map(str, range(2, 20)))
_WIDEST_INTERVAL_DAYS = 45
_YEAR_DAYS = 365.2425
_EARLIEST_LEAD_DAYS = 120  # an onset further ahead of the usual one is a late flush of last season

Plant = tuple[str, str]  # the site, and the plant's number

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Observation:
    site: str
    species: str
    phase: str
    year: int  # as the file has it, which for a date across New Year is not the year of `day`
    day: int  # as from date.toordinal()


def read_observations(paths: Sequence[Path]) -> list[Observation]:
    """Return a row for each date. Names that differ in case or spacing get their first spelling."""
    observations: list[Observation] = []
    spellings: list[dict[str, str]] = [{}, {}, {}]
    for path in paths:
        table = read_table(path, _HEADER)
        _check_holds_events(table)
        names = table.names(SITE), _species(table, path), _phases(table)
        sites, species, phases = map(_respelt, names, spellings)
        dated = {
            row: Observation(sites[row], species[row], phases[row], year, day)
            for row, (year, day) in _dates(table).items()
        }
        if skipped := len(table.rows) - len(dated):
            log.info("%s: %d rows without a date are left out", table.name, skipped)
        if vague := [row for row in _vague_rows(table) if dated.pop(row, None)]:
            log.info(
                "%s: %d dates are left out, since earliest and latest lie over %d days apart",
                *(table.name, len(vague), _WIDEST_INTERVAL_DAYS),
            )
        is_npn = table.index("first_yes_doy") is not None
        observations += _first_onsets(table, dated) if is_npn else dated.values()
    if not observations:
        raise InputError(f"No row has a date in {', '.join(map(str, paths))}.")
    return observations


def sites_in_observations(paths: Sequence[Path]) -> dict[str, Site]:
    """Return the coordinates that the files carry, under the names of `read_observations`."""
    sites: dict[str, Site] = {}
    spellings: dict[str, str] = {}
    for path in paths:
        table = read_table(path, _HEADER)
        names = _respelt(table.names(SITE), spellings)
        if table.index(table.first_of(LATITUDE)) is not None:
            sites = sites_of(table, names, skip_unplaced=True) | sites
    return sites


def _check_holds_events(table: Table) -> None:
    """Refuse a daily series, whose every row would otherwise pass for an observed date."""
    if table.index(table.first_of(_PHASE)) is None:
        for column in _NOT_OBSERVATIONS:
            if table.index(column) is not None:
                raise InputError(
                    f"{table.name} has {column} and no phase, so it looks like a daily series. "
                    "Observations have a row for each event: site,year,species,phase,doy."
                )


def _species(table: Table, path: Path) -> list[str]:
    column = table.first_of(_SPECIES)
    if table.index(column) is None and (named := _PEP725_FILE.fullmatch(path.name)):
        return [named[1].replace("_", " ")] * len(table.rows)
    return [
        species if species.startswith(genus) else f"{genus} {species}".strip()
        for genus, species in zip(table.names("genus"), table.names(column), strict=True)
    ]


def _phases(table: Table) -> list[str]:
    """Make the second crop of a year, which `dates` gives cycle 2, a phase of its own."""
    return [
        f"{phase}_{cycle}" if cycle in _LATER_CYCLES else phase
        for phase, cycle in zip(table.names(_PHASE), table.names("cycle"), strict=True)
    ]


def _respelt(names: list[str], spellings: dict[str, str]) -> list[str]:
    """Give each name the first spelling that it had, which `spellings` remembers."""
    usual = {name: spellings.setdefault(name_key(name), name) for name in dict.fromkeys(names)}
    return [usual[name] for name in names]


def _dates(table: Table) -> dict[int, tuple[int, int]]:
    """Return the year and the date's ordinal, for each row that has a date."""
    has_doy = table.index(table.first_of(_DOY)) is not None
    has_month = not has_doy and table.index("month") is not None
    # Without a month beside it, `day` is the day of the year, as in PEP725.
    columns = [table.first_of(_YEAR), table.first_of(f"{_DOY}|day"), "month"]
    years, days, *months = (
        np.where(np.isin(numbers, UNKNOWN_CODES), np.nan, numbers)
        for numbers in read_numbers(table, columns if has_month else columns[:2])
    )
    check_whole(table, columns[0], years, *YEARS)
    dates = {}
    rows = zip(_written_dates(table), years.tolist(), days.tolist(), strict=True)
    for row, (written, year, day) in enumerate(rows):
        if written:
            year = written.year if math.isnan(year) else year
            if abs(written.year - year) > 1:
                raise table.error(row, f"the date {written} is not in year {year:g}. Correct one.")
            dates[row] = int(year), written.toordinal()
        elif not math.isnan(day):
            if math.isnan(year):
                raise table.error(row, "the year is missing. Fill it in.")
            month = float(months[0][row]) if months else None
            dates[row] = int(year), _ordinal(table, row, int(year), month, day)
    return dates


def _written_dates(table: Table) -> list[date | None]:
    if table.index(_DATE) is None:
        return [None] * len(table.rows)
    moments = read_plausible_times(_without_codes(table), _DATE)
    return [moment.date() if moment else None for moment in moments]


def _vague_rows(table: Table) -> list[int]:
    """Find the dates that `dates` could only place somewhere in a long gap."""
    if any(table.index(column) is None for column in _DATE_AND_BOUNDS):
        return []
    if any(map(is_number, table.cells("earliest"))):  # the user's own columns, in days
        return []
    _, starts, ends = read_times(_without_codes(table), _DATE_AND_BOUNDS)
    return [
        row
        for row, (start, end) in enumerate(zip(starts, ends, strict=True))
        if start and end and end.toordinal() - start.toordinal() > _WIDEST_INTERVAL_DAYS
    ]


def _without_codes(table: Table) -> Table:
    """Return the columns of dates, with `NA` and the like left empty."""
    rows = zip(*map(table.cells, _DATE_AND_BOUNDS), strict=True)
    blanked = [["" if cell.lower() in NO_VALUE else cell for cell in row] for row in rows]
    return replace(table, columns=list(_DATE_AND_BOUNDS), rows=blanked)


def _ordinal(table: Table, row: int, year: int, month: float | None, day: float) -> int:
    if month is None:
        if not -365 <= day <= 730:
            raise table.error(row, f"doy {day:g} is not a day of the year. 1 January is 1.")
        return date(year, 1, 1).toordinal() + round(day) - 1
    try:
        return date(year, int(month), int(day)).toordinal()
    except (ValueError, OverflowError):
        raise table.error(row, f"{year}-{month:g}-{day:g} is not a date. Correct it.") from None


def _first_onsets(table: Table, dated: dict[int, Observation]) -> list[Observation]:
    """Keep the first of each season's runs of "yes" reports, for each plant and phase."""
    plants = table.cells("individual_id")
    by_target: dict[tuple[str, str], list[int]] = {}
    for row in sorted(dated, key=lambda row: dated[row].day):
        by_target.setdefault((dated[row].species, dated[row].phase), []).append(row)
    kept: list[int] = []
    for rows in by_target.values():
        in_order = [((dated[row].site, plants[row]), dated[row].day) for row in rows]
        start = _usual_onset(in_order) - _EARLIEST_LEAD_DAYS
        firsts: dict[tuple[Plant, float], int] = {}
        for row, (plant, day) in zip(rows, in_order, strict=True):
            firsts.setdefault((plant, (day - start) // _YEAR_DAYS), row)
        kept += firsts.values()
    return [dated[row] for row in sorted(kept)]


def _usual_onset(in_order: Sequence[tuple[Plant, int]]) -> int:
    """Return the circular median of plants' first onsets in each year, as days after 1 January."""
    firsts = {(plant, day // _YEAR_DAYS): day % _YEAR_DAYS for plant, day in reversed(in_order)}
    apart = np.abs(np.arange(365)[:, None] - np.array(list(firsts.values())))
    return int(np.minimum(apart, _YEAR_DAYS - apart).sum(axis=1).argmin())
