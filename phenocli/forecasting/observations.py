"""Observed dates and where their sites are: from a plain table, `dates`, USA-NPN or PEP725."""

import logging
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
import polars as pl

from phenocli.errors import InputError
from phenocli.numeric import Indices
from phenocli.seasons.calendar import DAYS, EPOCH, YEAR_DAYS
from phenocli.tables.cells import match_names, name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Source, Table, name_of, read_table
from phenocli.tables.schema import DATES
from phenocli.tables.table import NO_VALUE
from phenocli.tables.times import YEARS

log = logging.getLogger(__name__)

NAMES = ("site", "species", "phase")
NO_OBSERVATIONS = pl.DataFrame(schema=DATES.dtypes([*NAMES, "year", "date"]))

SITE = "site|camera|site_id|site_name|pep_id|s_id|station|station_id|location|plot"
_SITE_OR_NAME = f"{SITE}|name"
_LATITUDE = "latitude|lat|latitude_(deg)|latitude_(°)"
_LONGITUDE = "longitude|lon|long|lng|longitude_(deg)|longitude_(°)"
_ELEVATION = (
    "elevation|elev|altitude|alt|elevation_in_meters|elevation_m|elevation_(m)|altitude_(m)"
)
_YEAR = "year|first_yes_year|mean_first_yes_year|yr"
_DOY = "doy|first_yes_doy|mean_first_yes_doy|day_of_year|yday"
_SPECIES = "species|scientific_name|taxon|species_name|common_name"
_PHASE = "phase|phenophase_description|phenophase|phase_id|bbch|stage|event"
_HEADER = Expected.any_of(
    [_YEAR, _DOY], ["date"], ["year", "day", "pep_id|s_id"], ["year", "month", "day"]
)
_NOT_OBSERVATIONS = ("tmean", "tavg", "tmax", "gcc", "gcc_90", "predicted")
_PEP725_FILE = re.compile(r"PEP725_[A-Z]{2}_(.+?)\.csv(\.gz)?", re.IGNORECASE)
_LATER_CYCLES = list(map(str, range(2, 20)))
_UNKNOWN_CODES = [-999.0, -9999.0]  # as USA-NPN and PEP725 write a missing number
_SAME_PLACE_DEG = 0.01  # about a kilometre
_WIDEST_INTERVAL_DAYS = 45  # chosen: a date as vague as that says less than the other years do
_EARLIEST_LEAD_DAYS = 120  # an onset further ahead of the usual one is a late flush of last season


@dataclass(frozen=True)
class Site:
    latitude: float  # degrees north
    longitude: float = math.nan  # degrees east
    elevation: float = math.nan  # m


def read_observations(sources: Sequence[Source]) -> pl.DataFrame:
    """Return `site species phase year date`, with a row for each date.

    A name that is not given is "", and names that differ in case or spacing get their first
    spelling. `year` is the table's own, which for a date across New Year is not that of `date`.
    """
    seen = pl.concat(_dated_rows(read_table(source, _HEADER)) for source in sources)
    if seen.is_empty():
        raise InputError(f"No row has a date in {', '.join(map(name_of, sources))}.")
    return seen.with_columns(_first_spellings(seen[name]) for name in NAMES)


def respelt(names: pl.Series, known: Iterable[str]) -> pl.Series:
    """Spell each of `names` that is among the `known` as they do."""
    return names.replace(match_names(names.unique(), known))


def ordinals(dates: pl.Series) -> Indices:
    """Return dates as the numbers of `date.toordinal()`."""
    return np.asarray(dates.to_physical(), np.intp) + EPOCH


def read_sites(source: Source) -> dict[str, Site]:
    """Read `site,latitude,longitude[,elevation]`, or the stations file of PEP725."""
    # PEP725 leaves its separator unquoted in station names.
    table = read_table(source, Expected.any_of([_SITE_OR_NAME, _LATITUDE], free_text="name"))
    if not len(table):
        raise InputError(f"{table.name} lists no sites.")
    names = table.names(_SITE_OR_NAME)
    if names.has_nulls() and len(names) > 1:
        raise table.error(names.is_null().arg_true()[0], "the site has no name. Fill it in.")
    return _sites(table, names)


def sites_in_observations(sources: Sequence[Source]) -> dict[str, Site]:
    """Return the coordinates that tables of observations carry."""
    sites: dict[str, Site] = {}
    for source in sources:
        table = read_table(source, _HEADER)
        table = table.filter(_known(table, _LATITUDE).is_not_null())
        sites = _sites(table, respelt(table.names(SITE).fill_null(""), sites)) | sites
    return sites


def _first_spellings(names: pl.Series) -> pl.Series:
    distinct = names.unique(maintain_order=True).to_list()
    first = {name_key(name): name for name in reversed(distinct)}
    return respelt(names, first.values())


def _known(table: Table, column: str) -> pl.Series:
    numbers = table.numbers(column)
    return numbers.set(numbers.is_in(_UNKNOWN_CODES), None)


def _sites(table: Table, names: pl.Series) -> dict[str, Site]:
    """Return the coordinates in a table, in which a site may have many rows."""
    coordinates = [_known(table, column) for column in (_LATITUDE, _LONGITUDE, _ELEVATION)]
    rows = pl.DataFrame([_first_spellings(names.fill_null("")).alias("site"), *coordinates])
    distinct = rows.with_row_index().unique(rows.columns, keep="first", maintain_order=True)
    found: dict[str, tuple[int, Site]] = {}
    for row, name, *values in distinct.iter_rows():
        site = Site(*(math.nan if value is None else value for value in values))
        if problem := _fault(site):
            raise table.error(row, problem)
        first, known = found.setdefault(name, (row, site))
        apart = abs(known.latitude - site.latitude), abs(known.longitude - site.longitude)
        if max(apart) > _SAME_PLACE_DEG:
            raise table.error(
                row,
                f"site {name!r} has other coordinates on {table.place(first).rpartition(', ')[2]}. "
                "Give each place its own name.",
            )
    return {name: site for name, (_, site) in found.items()}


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


def _dated_rows(table: Table) -> pl.DataFrame:
    _check_holds_events(table)
    names = {"site": table.names(SITE), "species": _species(table), "phase": _phases(table)}
    rows = pl.DataFrame(names).fill_null("").hstack(_dates(table))
    is_dated = rows["date"].is_not_null()
    if skipped := (~is_dated).sum():
        log.info("%s: %d rows without a date are left out", table.name, skipped)
    is_vague = is_dated & _is_vague(table)
    if vague := is_vague.sum():
        log.info(
            "%s: %d dates are left out, since earliest and latest lie over %d days apart",
            *(table.name, vague, _WIDEST_INTERVAL_DAYS),
        )
    rows = rows.with_columns(plant=table.text("individual_id")).filter(is_dated & ~is_vague)
    return (_first_onsets(rows) if table.find("first_yes_doy") else rows).drop("plant")


def _check_holds_events(table: Table) -> None:
    """Refuse a daily series, whose every row would otherwise pass for an observed date."""
    if not table.find(_PHASE):
        for column in filter(table.find, _NOT_OBSERVATIONS):
            raise InputError(
                f"{table.name} has {column} and no phase, so it looks like a daily series. "
                "Observations have a row for each event: site,year,species,phase,doy."
            )


def _species(table: Table) -> pl.Series:
    if not table.find(_SPECIES) and (named := _PEP725_FILE.fullmatch(PurePath(table.name).name)):
        return pl.repeat(named[1].replace("_", " "), len(table), eager=True)
    genus, species = (pl.lit(table.names(name).fill_null("")) for name in ("genus", _SPECIES))
    full = pl.when(species.str.starts_with(genus)).then(species).otherwise(genus + " " + species)
    return pl.select(full.str.strip_chars()).to_series()


def _phases(table: Table) -> pl.Series:
    """Make the second crop of a year, which `dates` gives cycle 2, a phase of its own."""
    phases, cycles = (table.names(column).fill_null("") for column in (_PHASE, "cycle"))
    return (phases + "_" + cycles).zip_with(cycles.is_in(_LATER_CYCLES), phases)


def _dates(table: Table) -> pl.DataFrame:
    """Return each row's `year` and `date`. A written date wins over a day of the year."""
    # Without a month beside it, `day` is the day of the year, as in PEP725.
    day_column = f"{_DOY}|day"
    years, days = _known(table, _YEAR), _known(table, day_column)
    is_wrong = ~years.is_between(*YEARS) | (years != years.floor())
    table.refuse(is_wrong, _YEAR, f"is wrong. Write a whole number from {YEARS[0]} to {YEARS[1]}.")
    written = _without_codes(table, "date").plausible_times("date").dt.date()
    for row in ((written.dt.year() - years).abs() > 1).arg_true().head(1):
        problem = f"the date {written[row]} is not in year {years[row]:g}. Correct one."
        raise table.error(row, problem)
    years = years.cast(pl.Int64).fill_null(written.dt.year())
    days = days.set(written.is_not_null(), None)
    for row in (days.is_not_null() & years.is_null()).arg_true().head(1):
        raise table.error(row, "the year is missing. Fill it in.")
    if table.find("month") and not table.find(_DOY):
        parts = (
            part.cast(pl.Int64, strict=False) for part in (years, _known(table, "month"), days)
        )
        counted = pl.select(pl.format("{}-{}-{}", *parts).str.to_date("%F", strict=False))[:, 0]
        is_wrong = days.is_not_null() & counted.is_null()
        table.refuse(is_wrong, day_column, "is not a date in that month. Correct it.")
    else:
        is_wrong = ~days.is_between(-DAYS, 2 * DAYS)
        table.refuse(is_wrong, day_column, "is not a day of the year. 1 January is 1.")
        elapsed = pl.duration(days=pl.lit(days).round().cast(pl.Int64) - 1)
        counted = pl.select(pl.date(pl.lit(years), 1, 1) + elapsed)[:, 0]
    return pl.DataFrame({"year": years, "date": written.fill_null(counted)})


def _without_codes(table: Table, *columns: str) -> Table:
    """Leave `NA` and the like empty in columns of dates."""
    spelt = [
        header
        for header in map(table.find, columns)
        if header in table.data.select(pl.col(pl.String)).columns
    ]
    cells = (table.text(header) for header in filter(None, spelt))
    blanked = (own.set(own.str.to_lowercase().is_in(NO_VALUE), None) for own in cells)
    return replace(table, data=table.data.with_columns(blanked))


def _is_vague(table: Table) -> pl.Series:
    """Find the dates that `dates` could only place somewhere in a long gap."""
    columns = "date", "earliest", "latest"
    # Numbers are the user's own columns, in days.
    is_number = table.text("earliest").cast(pl.Float64, strict=False).is_finite()
    if not all(map(table.find, columns)) or is_number.any():
        return pl.repeat(False, len(table), eager=True)
    _, starts, ends = (times.dt.date() for times in _without_codes(table, *columns).times(*columns))
    return ((ends - starts).dt.total_days() > _WIDEST_INTERVAL_DAYS).fill_null(False)


def _first_onsets(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the first of each season's runs of "yes" reports, for each plant and phase."""
    in_order = rows.with_row_index().with_columns(day=ordinals(rows["date"]))
    kept = [in_order.clear()]
    for own in in_order.sort("day", "index").partition_by("species", "phase"):
        since_start = pl.col("day") - (_usual_onset(own) - _EARLIEST_LEAD_DAYS)
        kept.append(own.filter(_is_plants_first(since_start // YEAR_DAYS)))
    return pl.concat(kept).sort("index").select(rows.columns)


def _is_plants_first(period: pl.Expr) -> pl.Expr:
    return pl.struct("site", "plant", period).is_first_distinct()


def _usual_onset(in_order: pl.DataFrame) -> int:
    """Return the circular median of plants' first onsets in each year, as days after 1 January."""
    firsts = in_order.filter(_is_plants_first(pl.col("day") // YEAR_DAYS))["day"].to_numpy()
    apart = np.abs(np.arange(DAYS)[:, None] - firsts % YEAR_DAYS)
    return int(np.minimum(apart, YEAR_DAYS - apart).sum(axis=1).argmin())
