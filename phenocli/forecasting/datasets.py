"""From observations and weather to what the models of each season learn from."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phenocli.errors import InputError
from phenocli.forecasting.data import CORE_START_DAY, FIRST_DAY, TMEAN, Dataset, Target, Windows
from phenocli.forecasting.observations import Observation
from phenocli.forecasting.places import Place, has_long_gap, make_windows
from phenocli.seasons.calendar import DAYS, Season, Timing, year_and_day

log = logging.getLogger(__name__)

SpringDays = dict[str, dict[tuple[str, int], float]]  # by species, then by site and year


class NoUsableDatesError(InputError):
    """No observation has the weather that led up to it."""


@dataclass(frozen=True)
class Evidence:
    datasets: dict[Season, Dataset]
    timings: dict[Target, Timing]
    places: Mapping[str, Place]


def gather_evidence(
    observations: Sequence[Observation],
    places: Mapping[str, Place],
    wanted: Collection[Target],
    timings: Mapping[Target, Timing] | None = None,
) -> Evidence:
    """Sort observations into seasons. Other phases of the `wanted` species come along as helpers.

    An observation is left out unless the weather is whole from the season's start up to it.
    """
    species = {target.species for target in wanted}
    by_target = _by_target([seen for seen in observations if seen.species in species])
    timings = {target: _timing(seen, places) for target, seen in by_target.items()} | dict(
        timings or {}
    )
    usable: dict[Target, list[tuple[Place, int, int]]] = {}
    for target, own in by_target.items():
        placed = [
            (places[seen.site], *timings[target].place(seen.day, places[seen.site].is_south))
            for seen in own
        ]
        usable[target] = [row for row in placed if _has_weather(*row, timings[target].season)]
    _report_losses({t: (len(by_target[t]), len(usable[t])) for t in by_target if t in wanted})

    datasets = {}
    for season in FIRST_DAY:
        targets = [t for t in sorted(usable) if usable[t] and timings[t].season == season]
        targets.sort(key=lambda target: target not in wanted)
        if count := sum(target in wanted for target in targets):
            datasets[season] = _dataset(season, targets, count, usable)
    if "autumn" in datasets:
        windows = with_spring_days(datasets["autumn"].windows, spring_days(observations, places))
        datasets["autumn"] = replace(datasets["autumn"], windows=windows)
    return Evidence(datasets, timings, places)


def spring_days(observations: Sequence[Observation], places: Mapping[str, Place]) -> SpringDays:
    """Return when each species began its spring, going by its most often observed spring phase."""
    days: SpringDays = {}
    by_target = _by_target([seen for seen in observations if seen.site in places])
    for target in sorted(by_target, key=lambda target: (len(by_target[target]), target)):
        timing = _timing(by_target[target], places)
        if timing.season == "spring":
            days[target.species] = {}
            for seen in by_target[target]:
                year, day = timing.place(seen.day, places[seen.site].is_south)
                days[target.species][seen.site, year] = day
    return days


def with_spring_days(windows: Windows, days: SpringDays) -> Windows:
    keys = list(zip(windows.sites.tolist(), windows.years.tolist(), strict=True))
    arrays = {name: np.array([own.get(key, np.nan) for key in keys]) for name, own in days.items()}
    return replace(windows, spring_days=arrays)


def _by_target(observations: Sequence[Observation]) -> dict[Target, list[Observation]]:
    by_target = defaultdict(list)
    for seen in observations:
        by_target[seen.species, seen.phase].append(seen)
    return {Target(*key): own for key, own in by_target.items()}


def _timing(observations: Sequence[Observation], places: Mapping[str, Place]) -> Timing:
    return Timing.of([year_and_day(o.day, places[o.site].is_south)[1] for o in observations])


def _has_weather(place: Place, year: int, day: int, season: Season) -> bool:
    if year not in place.history.years:
        return False
    is_known = place.history.is_known[TMEAN, place.history.window(year, season)]
    last = min(max(day - FIRST_DAY[season], 0), DAYS - 1)
    start = max(min(CORE_START_DAY[season] - FIRST_DAY[season], last - 30), 0)
    return not has_long_gap(is_known[start : last + 1])


def _report_losses(counts: Mapping[Target, tuple[int, int]]) -> None:
    given, usable = (sum(pair[side] for pair in counts.values()) for side in (0, 1))
    needed = "from 1 January (for autumn, 1 June; in the south, half a year on) up to the date"
    if not usable:
        raise NoUsableDatesError(f"No observation has the weather that it needs: {needed}.")
    if usable < given:
        log.warning(
            "Left out %d of %d observations that lack weather %s.", given - usable, given, needed
        )
    for target, (_, left) in counts.items():
        if not left:
            log.warning("That leaves nothing to learn %s from.", " ".join(target).strip())


def _dataset(
    season: Season,
    targets: list[Target],
    wanted: int,
    usable: Mapping[Target, list[tuple[Place, int, int]]],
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
