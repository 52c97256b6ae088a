"""Observed dates, from a plain table, from `dates`, from USA-NPN or from PEP725."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from phenocli.errors import InputError
from phenocli.forecast.sites import LATITUDE, SITE, Site, sites_of
from phenocli.tables.arrays import NO_VALUE, check_whole, read_numbers
from phenocli.tables.cells import name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Table, read_table
from phenocli.tables.times import read_times

_YEAR = "year|first_yes_year|yr"
_DOY = "doy|first_yes_doy|day_of_year|yday"
_DATE = "date"
_PHASE = "phase|phenophase_description|phenophase|phase_id|bbch|stage|event"
_HEADER = Expected.any_of(
    [_YEAR, _DOY], [_DATE], ["year", "day", "pep_id|s_id"], ["year", "month", "day"]
)
_YEARS = (1650, 2300)
_UNKNOWN_CODES = (-999, -9999)
_PEP725_FILE = re.compile(r"PEP725_[A-Z]{2}_(.+?)\.csv(\.gz)?", re.IGNORECASE)
_SAME_SEASON_DAYS = 270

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
    observations = []
    spellings: list[dict[str, str]] = [{}, {}, {}]
    for path in paths:
        table = read_table(path, _HEADER)
        names = _sites(table), _species(table, path), table.words(table.first_of(_PHASE))
        sites, species, phases = map(_respelt, names, spellings)
        dated = {
            row: Observation(sites[row], species[row], phases[row], year, day)
            for row, (year, day) in _dates(table).items()
        }
        if skipped := len(table.rows) - len(dated):
            log.info("%s: %d rows without a date are left out", table.name, skipped)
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
        names = _respelt(_sites(table), spellings)
        if table.index(table.first_of(LATITUDE)) is not None:
            sites = sites_of(table, names, skip_unplaced=True) | sites
    return sites


def _sites(table: Table) -> list[str]:
    return table.words(table.first_of(SITE))


def _species(table: Table, path: Path) -> list[str]:
    if table.index("species") is None and (named := _PEP725_FILE.fullmatch(path.name)):
        return [named[1].replace("_", " ")] * len(table.rows)
    return (
        [
            species
            if name_key(species).startswith(name_key(genus))
            else f"{genus} {species}".strip()
            for genus, species in zip(table.words("genus"), table.words("species"), strict=True)
        ]
        if table.index("genus") is not None
        else table.words("species")
    )


def _respelt(names: list[str], spellings: dict[str, str]) -> list[str]:
    """Give each name the first spelling that it had, which `spellings` remembers."""
    usual = {name: spellings.setdefault(name_key(name), name) for name in dict.fromkeys(names)}
    return [usual[name] for name in names]


def _dates(table: Table) -> dict[int, tuple[int, int]]:
    """Return the year and the date's ordinal, for each row that has a date."""
    year_column, doy_column = table.first_of(_YEAR), table.first_of(_DOY)
    if table.index(doy_column) is None and table.index("month") is None:
        doy_column = "day"  # as PEP725 has it
    by_month = table.index(doy_column) is None
    columns = [year_column, "day", "month"] if by_month else [year_column, doy_column]
    if table.index(year_column) is None:
        columns = columns[:1]
    numbers = [
        np.where(np.isin(n, _UNKNOWN_CODES), np.nan, n) for n in read_numbers(table, columns)
    ]
    check_whole(table, year_column, numbers[0], *_YEARS)
    dates = {}
    for row, (written, year, *parts) in enumerate(
        zip(_written_dates(table), *(column.tolist() for column in numbers), strict=True)
    ):
        has_year = year == year
        if written:
            if has_year and abs(written.year - year) > 1:
                raise table.error(row, f"the date {written} is not in year {year:g}. Correct one.")
            dates[row] = int(year) if has_year else written.year, written.toordinal()
        elif parts and parts[0] == parts[0]:
            if not has_year:
                raise table.error(row, "the year is missing. Fill it in.")
            dates[row] = int(year), _ordinal(table, row, int(year), *parts)
    return dates


def _written_dates(table: Table) -> list[date | None]:
    cells = [["" if cell.lower() in NO_VALUE else cell] for cell in table.cells(_DATE)]
    (moments,) = read_times(replace(table, columns=[_DATE], rows=cells), [_DATE])
    return [moment.date() if moment else None for moment in moments]


def _ordinal(table: Table, row: int, year: int, day: float, month: float | None = None) -> int:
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
    last_onset: dict[tuple[str, ...], int] = {}
    kept = []
    for row in sorted(dated, key=lambda row: dated[row].day):
        seen = dated[row]
        series = (plants[row], seen.site, seen.species, seen.phase)
        if seen.day - last_onset.get(series, 0) > _SAME_SEASON_DAYS:
            last_onset[series] = seen.day
            kept.append(row)
    return [dated[row] for row in sorted(kept)]
