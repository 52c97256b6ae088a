"""Observed dates and where their sites are: from a plain table, `dates`, USA-NPN or PEP725."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import polars as pl

from phenocli.errors import InputError, logger_of
from phenocli.seasons.calendar import DAYS, YEAR_DAYS, as_ordinals
from phenocli.tables.cells import match_names, name_key
from phenocli.tables.headers import Expected
from phenocli.tables.reader import Source, Table, name_of, read_table
from phenocli.tables.schema import DATES
from phenocli.tables.table import NO_VALUE
from phenocli.tables.times import YEARS
from phenocli.weather.station import Coordinates

log = logger_of(__name__)

NAMES = ("site", "species", "phase")
NO_OBSERVATIONS = pl.DataFrame(schema=DATES.dtypes([*NAMES, "year", "date"]))

SITE = "site|camera|site_id|site_name|pep_id|s_id|station|station_id|location|plot"
_SITE_OR_NAME = f"{SITE}|name"
_LATITUDE = "latitude|lat|latitude_(deg)|latitude_(°)"
_LONGITUDE = "longitude|lon|long|lng|longitude_(deg)|longitude_(°)"
_ELEVATION = (
    "elevation|elev|altitude|alt|elevation_in_meters|elevation_m|elevation_(m)|altitude_(m)"
)
_YEAR = "year|first_yes_year|mean_first_yes_year|yr|pheno_year"
_DOY = "doy|first_yes_doy|mean_first_yes_doy|day_of_year|yday"
_SPECIES = "species|scientific_name|taxon|species_name|common_name"
_PHASE = "phase|phenophase_description|phenophase|phase_id|bbch|stage|event"
_CULTIVAR = "cultivar|variety|cultivar_name|variety_name|cv"
_DAYS_SINCE_NO = "numdays_since_prior_no|mean_numdays_since_prior_no"
_ROW_PER_DATE = Expected.any_of(
    [_YEAR, _DOY], ["date"], ["year", "day", "pep_id|s_id"], ["year", "month", "day"]
)
_HEADER = replace(
    _ROW_PER_DATE,
    lacking=lambda cells: [] if _phase_columns(cells) else _ROW_PER_DATE.lacking(cells),
)
# In a table with a column for each phase: what marks such a column, and is no part of its name.
_DAY_MARK = r"(?i)^(date|doy|yday|jday)[\s_.-]+(of[\s_.-]+)?|[\s_.(-]+(date|doy|yday|jday)\)?$"
_PHASE_WORDS = r"(?i)bloom|blossom|flower|bud|leaf|green|senesc|v[eé]raison|harvest|ripe|matur|bbch"
_NOT_A_DAY = r"(?i)length|duration|days|count|number|yield|weight|area|temp|sum|dens|colou?r$|note"
_DATE_CELL = r"[0-9]{4}|[0-9]+[-/. ][0-9A-Za-z]+[-/. ][0-9]+"
_NOT_OBSERVATIONS = ("tmean", "tavg", "tmax", "gcc", "gcc_90", "predicted")
_PEP725_FILE = re.compile(r"PEP725_[A-Z]{2}_(.+?)\.csv(\.gz)?", re.IGNORECASE)
_LATER_CYCLES = list(map(str, range(2, 20)))
_UNKNOWN_CODES = [-999.0, -9999.0]  # as USA-NPN and PEP725 write a missing number
_UNKNOWN_DAY = -99.0  # a common code too, but a real longitude
_SAME_PLACE_DEG = 0.01  # about a kilometre
_WIDEST_INTERVAL_DAYS = 45  # chosen: a date as vague as that says less than the other years do
_LONGEST_SINCE_NO_DAYS = 30  # with no "no" so long before it, a first "yes" is not the onset
_USUAL_THRESHOLD = 25  # the default of `dates`
_EARLIEST_LEAD_DAYS = 120  # an onset further ahead of the usual one is a late flush of last season


class NoUsableDatesError(InputError):
    """No observation has a date, or the weather that led up to it."""


def read_observations(sources: Sequence[Source]) -> pl.DataFrame:
    """Return `site species phase year date`, with a row for each date.

    A name that is not given is "", and names that differ in case or spacing get their first
    spelling. `year` is the table's own, which for a date across New Year is not that of `date`.
    Of a phase with several thresholds, all but 25 % are phases of their own, as `greenup_50pct`.
    """
    seen = pl.concat(_dated_rows(read_table(source, _HEADER)) for source in sources)
    if seen.is_empty():
        raise NoUsableDatesError(
            f"No row has a date to go by in {', '.join(map(name_of, sources))}."
        )
    return phase_per_threshold(seen.with_columns(_first_spellings(seen[name]) for name in NAMES))


def phase_per_threshold(dates: pl.DataFrame) -> pl.DataFrame:
    """Drop `threshold`. Where a phase has several, it goes into the names of all but 25 %."""
    threshold = pl.col("threshold")
    is_another = (threshold.drop_nulls().n_unique().over("phase") > 1) & (
        threshold != _USUAL_THRESHOLD
    )
    own_name = pl.format("{}_{}pct", "phase", threshold.cast(pl.String).str.strip_suffix(".0"))
    phase = pl.when(is_another).then(own_name).otherwise("phase")
    return dates.with_columns(phase=phase).drop("threshold")


def respelt(names: pl.Series, known: Iterable[str]) -> pl.Series:
    """Spell each of `names` that is among the `known` as they do."""
    return names.replace(match_names(names.unique(), known))


def read_sites(source: Source) -> dict[str, Coordinates]:
    """Read `site,latitude,longitude[,elevation]`, or the stations file of PEP725."""
    # PEP725 leaves its separator unquoted in station names.
    table = read_table(source, Expected.any_of([_SITE_OR_NAME, _LATITUDE], free_text="name"))
    if not len(table):
        raise InputError(f"{table.name} lists no sites.")
    names = table.names(_SITE_OR_NAME)
    if names.has_nulls() and len(names) > 1:
        raise table.error(names.is_null().arg_true()[0], "the site has no name. Fill it in.")
    return _sites(table, names)


def sites_in_observations(sources: Sequence[Source]) -> dict[str, Coordinates]:
    """Return the coordinates that tables of observations carry."""
    sites: dict[str, Coordinates] = {}
    for source in sources:
        table = read_table(source, _HEADER)
        table = table.filter(_known(table, _LATITUDE).is_not_null())
        sites = _sites(table, respelt(table.names(SITE).fill_null(""), sites)) | sites
    return sites


def _first_spellings(names: pl.Series) -> pl.Series:
    distinct = names.unique(maintain_order=True).to_list()
    first = {name_key(name): name for name in reversed(distinct)}
    return respelt(names, first.values())


def _known(table: Table, column: str, *other_codes: float) -> pl.Series:
    numbers = table.numbers(column)
    return numbers.set(numbers.is_in([*_UNKNOWN_CODES, *other_codes]), None)


def _sites(table: Table, names: pl.Series) -> dict[str, Coordinates]:
    """Return the coordinates in a table, in which a site may have many rows."""
    coordinates = [_known(table, column) for column in (_LATITUDE, _LONGITUDE, _ELEVATION)]
    rows = pl.DataFrame([_first_spellings(names.fill_null("")).alias("site"), *coordinates])
    distinct = rows.with_row_index().unique(rows.columns, keep="first", maintain_order=True)
    found: dict[str, tuple[int, Coordinates]] = {}
    for row, name, *values in distinct.iter_rows():
        site = Coordinates(*(math.nan if value is None else value for value in values))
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


def _fault(site: Coordinates) -> str | None:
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
    rows = pl.DataFrame(names).fill_null("").with_columns(threshold=read_thresholds(table))
    if _ROW_PER_DATE.lacking(table.columns):
        return _from_phase_columns(table, rows)
    rows = rows.hstack(_dates(table)).with_columns(
        plant=table.text("individual_id"),
        since_no=_known(table, _DAYS_SINCE_NO),
        is_vague=_is_vague(table),
        is_provisional=table.booleans("provisional").fill_null(False),
    )

    def leave_out(rows: pl.DataFrame, is_unfit: pl.Expr, why: str) -> pl.DataFrame:
        if lost := len(rows) - len(kept := rows.filter(~is_unfit)):
            log.info("%s: %d rows %s are left out", table.name, lost, why)
        return kept

    rows = leave_out(rows, pl.col("date").is_null(), "without a date")
    too_wide = f"whose earliest and latest lie over {_WIDEST_INTERVAL_DAYS} days apart"
    rows = leave_out(rows, pl.col("is_vague"), too_wide)
    rows = leave_out(rows, pl.col("is_provisional"), "with a provisional date")
    if table.find("first_yes_doy"):
        rows = _first_onsets(rows)
    if table.find(_DAYS_SINCE_NO):
        is_unbounded = ~(pl.col("since_no") <= _LONGEST_SINCE_NO_DAYS).fill_null(False)
        why = f'with no "no" in the {_LONGEST_SINCE_NO_DAYS} days before the onset'
        rows = leave_out(rows, is_unbounded, why)
    return rows.select(*NAMES, "threshold", "year", "date")


def read_thresholds(table: Table) -> pl.Series:
    """Return the thresholds of `dates`. A column of that name with words in it is the user's."""
    return table.text("threshold").str.replace(",", ".").cast(pl.Float64, strict=False)


def _phase_columns(headers: Sequence[str]) -> dict[str, list[str]]:
    """Return the headers of each phase, of a table that has years and a column for each phase."""
    columns: dict[str, list[str]] = {}
    if set(map(name_key, headers)) & set(_YEAR.split("|")):
        for header in headers:
            phase = re.sub(_DAY_MARK, "", header.strip())
            is_day = re.search(_PHASE_WORDS, phase) and not re.search(_NOT_A_DAY, phase)
            if is_day or phase != header.strip():
                columns.setdefault(phase, []).append(header)
    return columns


def _from_phase_columns(table: Table, names: pl.DataFrame) -> pl.DataFrame:
    """Read a column of dates or of days of the year for each phase. Of both, the date wins."""
    phases = []
    for phase, headers in _phase_columns(table.columns).items():
        dated = [header for header in headers if table.text(header).str.contains(_DATE_CELL).any()]
        days = [header for header in headers if header not in dated]
        dates = _dates(table, next(iter(dated), "date"), next(iter(days), "doy"))
        phases.append(names.with_columns(phase=pl.lit(phase)).hstack(dates).drop_nulls("date"))
    log.info("%s: each of %s is a phase", table.name, ", ".join(_phase_columns(table.columns)))
    return pl.concat(phases)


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
        # `Acer(Acer_pseudoplatanus)` has the genus first. Synonyms may follow in brackets.
        name = re.sub(r"^[^_(]+\(|_?[()].*", "", named[1]).replace("_", " ")
        return pl.repeat(name, len(table), eager=True)
    columns = "genus", _SPECIES, _CULTIVAR
    genus, species, cultivar = (pl.lit(table.names(name).fill_null("")) for name in columns)
    full = pl.when(species.str.starts_with(genus)).then(species).otherwise(genus + " " + species)
    is_named = ~cultivar.str.to_lowercase().is_in(NO_VALUE) & ~full.str.ends_with(cultivar)
    full = pl.when(is_named).then(full.str.strip_chars() + " " + cultivar).otherwise(full)
    return pl.select(full.str.strip_chars()).to_series()


def _phases(table: Table) -> pl.Series:
    """Make the second crop of a year, which `dates` gives cycle 2, a phase of its own."""
    phases, cycles = (table.names(column).fill_null("") for column in (_PHASE, "cycle"))
    return (phases + "_" + cycles).zip_with(cycles.is_in(_LATER_CYCLES), phases)


def _dates(
    table: Table, date_column: str = "date", day_column: str = f"{_DOY}|day"
) -> pl.DataFrame:
    """Return each row's `year` and `date`. A written date wins over a day of the year."""
    # Without a month beside it, `day` is the day of the year, as in PEP725.
    years, days = _known(table, _YEAR), _known(table, day_column, _UNKNOWN_DAY)
    is_wrong = ~years.is_between(*YEARS) | (years != years.floor())
    table.refuse(is_wrong, _YEAR, f"is wrong. Write a whole number from {YEARS[0]} to {YEARS[1]}.")
    written = _without_codes(table, date_column).plausible_times(date_column).dt.date()
    for row in ((written.dt.year() - years).abs() > 1).arg_true().head(1):
        problem = f"the date {written[row]} is not in year {years[row]:g}. Correct one."
        raise table.error(row, problem)
    years = years.cast(pl.Int64).fill_null(written.dt.year())
    days = days.set(written.is_not_null(), None)
    for row in (days.is_not_null() & years.is_null()).arg_true().head(1):
        raise table.error(row, "the year is missing. Fill it in.")
    if table.find("month") and name_key(table.find(day_column) or "") == "day":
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
    in_order = rows.with_row_index().with_columns(day=as_ordinals(rows["date"]))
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
