"""From observations and weather to what the models of each season learn from."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from phenocli.errors import logger_of
from phenocli.forecasting.auto.forcing import Trial, sample_of
from phenocli.forecasting.data import (
    FIRST_DAY,
    STRAY_DAYS,
    Dataset,
    Season,
    Target,
    Windows,
)
from phenocli.forecasting.observations import NoUsableDatesError
from phenocli.forecasting.places import Place, make_windows
from phenocli.seasons.calendar import DAYS, Timing, to_date, year_start
from phenocli.tables.cells import name_key

log = logger_of(__name__)

SpringDays = dict[str, dict[tuple[str, int], float]]  # by species, then by site and year

# Where a late phase's dates are too few to tell what drives it, its name does, or else its time.
# The numbers are BBCH stages.
_RIPENING_NAME = (
    r"rip[ei]|v[eé]raison|harvest|pick|vintage|vendange|brix|matur|fruit|seed|(_|bbch)[78]\d_"
)
_SENESCENCE_NAME = (
    r"senesc|(lea\w+|needles?)_(colo|fall|drop)|(ed|ing)_(leaves|needles)|greendown|dorman"
    r"|(_|bbch)9\d_"
)
_NAME_LOG_ODDS, _EARLY_LOG_ODDS = 3, 0.5  # chosen: a name is worth about five years of dates
_LATE_SUMMER_DAY = 250  # 7 September


@dataclass(frozen=True)
class Evidence:
    datasets: dict[Season, Dataset]
    timings: dict[Target, Timing]
    places: Mapping[str, Place]


def gather_evidence(
    observations: pl.DataFrame,
    places: Mapping[str, Place],
    wanted: Collection[Target],
    fixed: tuple[Season, Mapping[Target, Timing]] | None = None,
) -> Evidence:
    """Sort observations into seasons. Other phases of the `wanted` species come along as helpers.

    An observation is left out unless the weather is whole from the season's start up to it.
    `fixed` is the season and the timings of a saved model, which has all the targets.
    """
    species = {target.species for target in wanted}
    timings, by_target = _on_calendar(
        observations.filter(pl.col("species").is_in(species)), places, fixed[1] if fixed else {}
    )
    seasons = {
        target: fixed[0] if fixed else _season(target, timings[target], own, places)
        for target, own in by_target.items()
    }
    usable: dict[Target, pl.DataFrame] = {}
    for season in set(seasons.values()):
        dates = pl.concat(by_target[target] for target in seasons if seasons[target] == season)
        usable |= _by_target(_with_weather(dates, places, season))
    _report_losses(
        {t: (len(by_target[t]), len(usable.get(t, ()))) for t in by_target if t in wanted}
    )

    datasets = {}
    for season in FIRST_DAY:
        targets = [target for target in sorted(usable) if seasons[target] == season]
        targets.sort(key=lambda target: target not in wanted)
        if count := sum(target in wanted for target in targets):
            datasets[season] = _dataset(season, {t: usable[t] for t in targets}, count, places)
            _report_strays(datasets[season], places)
    if autumn := datasets.get("autumn"):
        late = pl.col("species").is_in([target.species for target in autumn.targets])
        springs = spring_days(observations.filter(late), places)
        datasets["autumn"] = replace(autumn, windows=with_spring_days(autumn.windows, springs))
    return Evidence(datasets, timings, places)


def spring_days(observations: pl.DataFrame, places: Mapping[str, Place]) -> SpringDays:
    """Return when each species began its spring, going by its most often observed spring phase."""
    here = observations.filter(pl.col("site").is_in(places.keys()))
    timings, by_target = _on_calendar(here, places, {})
    by_species = {
        target.species: by_target[target].select("site", "year", "day")
        for target in sorted(by_target, key=lambda target: (len(by_target[target]), target))
        if timings[target].season == "spring"
    }
    return {
        species: {(site, year): day for site, year, day in own.rows()}
        for species, own in by_species.items()
    }


def with_spring_days(windows: Windows, days: SpringDays) -> Windows:
    keys = list(zip(windows.sites.tolist(), windows.years.tolist(), strict=True))
    arrays = {name: np.array([own.get(key, np.nan) for key in keys]) for name, own in days.items()}
    return replace(windows, spring_days=arrays)


def _by_target(observations: pl.DataFrame) -> dict[Target, pl.DataFrame]:
    parts = observations.partition_by(*Target._fields, as_dict=True)
    return {Target(*key): own for key, own in parts.items()}


def _on_calendar(
    observations: pl.DataFrame, places: Mapping[str, Place], known: Mapping[Target, Timing]
) -> tuple[dict[Target, Timing], dict[Target, pl.DataFrame]]:
    """Return each target's timing, and its dates with the models' `year` and `day` number.

    A date belongs to the year in which it is nearest to the usual day.
    """
    south = [name for name, place in places.items() if place.is_south]
    lag_days = pl.col("site").is_in(south) * (year_start(1, is_south=True) - year_start(1))
    shifted = observations.with_columns(pl.col("date") - pl.duration(days=lag_days))
    day = pl.col("date").dt
    timings, by_target = dict(known), {}
    for target, own in _by_target(shifted).items():
        if target not in timings:
            timings[target] = Timing.of(own["date"].dt.ordinal_day().to_list())
        years_on = ((day.ordinal_day() - timings[target].usual_day) / DAYS).round()
        year = day.year() + years_on.cast(pl.Int64)
        number = (pl.col("date") - pl.date(year, 1, 1)).dt.total_days() + 1
        by_target[target] = own.select("site", *Target._fields, year=year, day=number)
    return timings, by_target


def _season(
    target: Target, timing: Timing, dates: pl.DataFrame, places: Mapping[str, Place]
) -> Season:
    """Tell ripening from autumn by whether sums of heat or of cold explain the dates better."""
    if timing.season == "spring":
        return "spring"
    words = f"_{name_key(target.phase)}_"
    log_odds = _EARLY_LOG_ODDS if timing.usual_day < _LATE_SUMMER_DAY else -_EARLY_LOG_ODDS
    for pattern, sign in ((_RIPENING_NAME, 1), (_SENESCENCE_NAME, -1)):
        if re.search(pattern, words):
            log_odds = sign * _NAME_LOG_ODDS
    if len(dates := _with_weather(dates, places, "autumn")):
        sample = dates.sort("site", "year", "day")[sample_of(len(dates))]
        windows, days = _windows(sample, places, "autumn"), sample["day"].to_numpy().astype(float)
        log_odds += Trial.run(replace(windows, season="ripening"), days).log_evidence
        log_odds -= Trial.run(windows, days).log_evidence
    return "ripening" if log_odds > 0 else "autumn"


def _with_weather(dates: pl.DataFrame, places: Mapping[str, Place], season: Season) -> pl.DataFrame:
    years, days = dates["year"].to_numpy(), dates["day"].to_numpy()
    has_weather = np.zeros(len(dates), bool)
    for site, rows in dates.with_row_index().group_by("site").agg("index").rows():
        has_weather[rows] = places[site].history.leads_up_to(years[rows], days[rows], season)
    return dates.filter(has_weather)


def _windows(dates: pl.DataFrame, places: Mapping[str, Place], season: Season) -> Windows:
    site_years = dates.select("site", "year").rows()
    return make_windows([(places[site], year) for site, year in site_years], season)


def _report_losses(counts: Mapping[Target, tuple[int, int]]) -> None:
    given, usable = (sum(pair[side] for pair in counts.values()) for side in (0, 1))
    needed = (
        "from 1 January (for ripening, 1 April; for autumn, 1 June; in the south, half a year on) "
        "up to the date"
    )
    if not usable:
        raise NoUsableDatesError(f"No observation has the weather that it needs: {needed}.")
    if usable < given:
        log.warning(
            "Left out %d of %d observations that lack weather %s.", given - usable, given, needed
        )
    for target, (_, left) in counts.items():
        if not left:
            log.warning("That leaves nothing to learn %s from.", target)


def _report_strays(data: Dataset, places: Mapping[str, Place]) -> None:
    if len(strays := data.where(data.strays() & (data.target_of < data.wanted))):
        site, target = str(strays.sites[0]), strays.targets[strays.target_of[0]]
        day = to_date(int(strays.years[0]), strays.day[0], places[site].is_south)
        log.warning(
            "%d date(s) lie over %d days from their site's others, such as %s for %s. "
            "Check them for typing errors; auto leaves them out.",
            *(len(strays), STRAY_DAYS, day, " ".join(filter(None, (site, *target)))),
        )


def _dataset(
    season: Season,
    by_target: Mapping[Target, pl.DataFrame],
    wanted: int,
    places: Mapping[str, Place],
) -> Dataset:
    numbered = (own.with_columns(target=index) for index, own in enumerate(by_target.values()))
    # Sorted, so that the order of a file's rows changes nothing.
    dates = pl.concat(numbered).sort("site", "year", "target", "day")
    dates = dates.with_columns(window=pl.struct("site", "year").rle_id())
    windows = _windows(dates.filter(pl.col("window").is_first_distinct()), places, season)
    window_of, target_of, days = dates.select("window", "target", "day").to_numpy().T
    return Dataset(windows, list(by_target), wanted, window_of, target_of, days.astype(float))
