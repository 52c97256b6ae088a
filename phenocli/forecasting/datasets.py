"""From observations and weather to what the models of each season learn from."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from phenocli.forecasting.auto.forcing import Trial
from phenocli.forecasting.data import (
    CORE_START_DAY,
    FIRST_DAY,
    STRAY_DAYS,
    Dataset,
    Season,
    Target,
    Windows,
)
from phenocli.forecasting.observations import NoUsableDatesError
from phenocli.forecasting.places import LONGEST_FILLED_GAP_DAYS, Place, make_windows
from phenocli.seasons.calendar import DAYS, Timing, as_ordinals, to_date, year_and_day
from phenocli.tables.cells import name_key

log = logging.getLogger(__name__)

SpringDays = dict[str, dict[tuple[str, int], float]]  # by species, then by site and year
Placed = tuple[Place, int, int]  # an observation's place, year and day number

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
    by_target = _by_target(observations.filter(pl.col("species").is_in(species)))
    timings = dict(fixed[1]) if fixed else {t: _timing(by_target[t], places) for t in by_target}
    seasons: dict[Target, Season] = {}
    usable: dict[Target, list[Placed]] = {}
    for target, own in by_target.items():
        placed = _placed(own, places, timings[target])
        seasons[target] = fixed[0] if fixed else _season(target, timings[target], placed)
        usable[target] = _with_weather(placed, seasons[target])
    _report_losses({t: (len(by_target[t]), len(usable[t])) for t in by_target if t in wanted})

    datasets = {}
    for season in FIRST_DAY:
        targets = [t for t in sorted(usable) if usable[t] and seasons[t] == season]
        targets.sort(key=lambda target: target not in wanted)
        if count := sum(target in wanted for target in targets):
            datasets[season] = _dataset(season, targets, count, usable)
            _report_strays(datasets[season], places)
    if "autumn" in datasets:
        late = pl.col("species").is_in([target.species for target in datasets["autumn"].targets])
        springs = spring_days(observations.filter(late), places)
        windows = with_spring_days(datasets["autumn"].windows, springs)
        datasets["autumn"] = replace(datasets["autumn"], windows=windows)
    return Evidence(datasets, timings, places)


def spring_days(observations: pl.DataFrame, places: Mapping[str, Place]) -> SpringDays:
    """Return when each species began its spring, going by its most often observed spring phase."""
    days: SpringDays = {}
    by_target = _by_target(observations.filter(pl.col("site").is_in(places.keys())))
    for target in sorted(by_target, key=lambda target: (len(by_target[target]), target)):
        timing = _timing(by_target[target], places)
        if timing.season == "spring":
            placed = _placed(by_target[target], places, timing)
            days[target.species] = {(place.name, year): day for place, year, day in placed}
    return days


def with_spring_days(windows: Windows, days: SpringDays) -> Windows:
    keys = list(zip(windows.sites.tolist(), windows.years.tolist(), strict=True))
    arrays = {name: np.array([own.get(key, np.nan) for key in keys]) for name, own in days.items()}
    return replace(windows, spring_days=arrays)


def _by_target(observations: pl.DataFrame) -> dict[Target, pl.DataFrame]:
    parts = observations.partition_by(*Target._fields, as_dict=True)
    return {Target(*key): own for key, own in parts.items()}


def _sightings(seen: pl.DataFrame, places: Mapping[str, Place]) -> Iterator[tuple[Place, int]]:
    return zip(
        map(places.__getitem__, seen["site"]), as_ordinals(seen["date"]).tolist(), strict=True
    )


def _timing(seen: pl.DataFrame, places: Mapping[str, Place]) -> Timing:
    return Timing.of([year_and_day(day, at.is_south)[1] for at, day in _sightings(seen, places)])


def _placed(seen: pl.DataFrame, places: Mapping[str, Place], timing: Timing) -> list[Placed]:
    return [(at, *timing.place(day, at.is_south)) for at, day in _sightings(seen, places)]


def _season(target: Target, timing: Timing, placed: list[Placed]) -> Season:
    """Tell ripening from autumn by whether sums of heat or of cold explain the dates better."""
    if timing.season == "spring":
        return "spring"
    words = f"_{name_key(target.phase)}_"
    log_odds = _EARLY_LOG_ODDS if timing.usual_day < _LATE_SUMMER_DAY else -_EARLY_LOG_ODDS
    for pattern, sign in ((_RIPENING_NAME, 1), (_SENESCENCE_NAME, -1)):
        if re.search(pattern, words):
            log_odds = sign * _NAME_LOG_ODDS
    if rows := sorted(_with_weather(placed, "autumn"), key=lambda row: (row[0].name, *row[1:])):
        windows = make_windows([row[:2] for row in rows], "autumn")
        days = np.array([row[2] for row in rows], float)
        log_odds += Trial.run(replace(windows, season="ripening"), days).log_evidence
        log_odds -= Trial.run(windows, days).log_evidence
    return "ripening" if log_odds > 0 else "autumn"


def _with_weather(placed: list[Placed], season: Season) -> list[Placed]:
    return [row for row in placed if _has_weather(*row, season)]


def _has_weather(place: Place, year: int, day: int, season: Season) -> bool:
    if year not in place.history.years:
        return False
    first = FIRST_DAY[season]
    last = min(max(day - first, 0), DAYS - 1)
    start = max(min(CORE_START_DAY[season] - first, last - 30), 0)
    offset, missing = place.history.window(year, season).start, place.history.missing_before
    return bool(missing[offset + last + 1] - missing[offset + start] <= LONGEST_FILLED_GAP_DAYS)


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
            log.warning("That leaves nothing to learn %s from.", " ".join(target).strip())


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
    targets: list[Target],
    wanted: int,
    usable: Mapping[Target, list[Placed]],
) -> Dataset:
    rows = [
        (place.name, year, index, day, place)
        for index, target in enumerate(targets)
        for place, year, day in usable[target]
    ]
    rows.sort(key=lambda row: row[:4])  # so that the order of a file's rows changes nothing
    numbers: dict[tuple[Place, int], int] = {}
    window_of = [numbers.setdefault((row[4], row[1]), len(numbers)) for row in rows]
    return Dataset(
        make_windows(list(numbers), season),
        targets,
        wanted,
        np.array(window_of),
        np.array([row[2] for row in rows]),
        np.array([row[3] for row in rows], float),
    )
