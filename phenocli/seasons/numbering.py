"""Which year a date is reported under, and which of that year's cycles it belongs to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from phenocli.numeric import Floats
from phenocli.seasons.calendar import (
    EPOCH,
    YEAR_DAYS,
    circular_mean,
    nearest_anniversary,
    year_of,
    year_start,
)
from phenocli.seasons.series import Days, Reason
from phenocli.tables.schema import DATES

DATE_COLUMNS = (
    *("site", "year", "species", "phase", "doy", "date", "earliest", "latest"),
    *("cycle", "reason"),
)
_TYPES = DATES.dtypes(DATE_COLUMNS)
_NEW_YEAR_DAYS = 60  # how far a date may stray across New Year and keep its usual year
_VAGUE_DAYS = 45
_SAME_YEAR_DAYS = 270
_LEAST_DAYS_OF_YEAR = 180
_LEAD_DAYS = {
    Reason.STARTS_LATE: -90,
    Reason.AFTER_BREAK: -90,
    Reason.UNDER_WAY: 90,
    Reason.BEFORE_BREAK: 90,
}


@dataclass(frozen=True)
class Transition:
    """A date with its interval. Without one it is missing, and `day` is where the search ended."""

    day: int
    interval: tuple[int, int] | None = None
    reason: Reason | None = None


@dataclass(frozen=True)
class Season:
    first: int  # the days on which it is in full swing, as far as the record goes
    last: int
    transitions: Sequence[Transition]  # one for each phase


def edge_reasons(piece: slice, size: int) -> tuple[Reason, Reason]:
    """Say why a date before, and one after, a piece of a record of `size` days is missing."""
    return (
        Reason.AFTER_BREAK if piece.start else Reason.STARTS_LATE,
        Reason.BEFORE_BREAK if piece.stop < size else Reason.UNDER_WAY,
    )


def dates_table(
    site: str, seasons: Sequence[Season], phases: Sequence[str], days: Days, if_none: Reason
) -> pl.DataFrame:
    """Give transitions their year and cycle. Years without a season get rows that say `if_none`."""
    cycles = _cycles(seasons)
    usual = {
        (cycle, index): _usual_date(
            [s.transitions[index] for s, c in zip(seasons, cycles, strict=True) if c == cycle]
        )
        for cycle in set(cycles)
        for index in range(len(phases))
    }
    placed = [
        ((year, phase, cycle), transition)
        for season, cycle in zip(seasons, cycles, strict=True)
        for index, phase in enumerate(phases)
        for year, transition in [_placed(season.transitions[index], usual[cycle, index])]
    ]
    taken = {year for (year, *_), _ in placed}
    taken |= {year_of(day) for season in seasons for day in (season.first, season.last)}
    placed += [
        ((year, phase, 1), Transition(0, reason=if_none))
        for year in _years(days, whole=bool(seasons))
        for phase in phases
        if year not in taken
    ]
    dated = {key for key, transition in placed if transition.interval}
    rows = [
        _row(site, *key, transition)
        for key, transition in sorted(placed, key=lambda pair: pair[0][0])
        if transition.interval or key not in dated
    ]
    return pl.DataFrame(list(dict.fromkeys(rows)), _TYPES, orient="row")


def _row(site: str, year: int, phase: str, cycle: int, found: Transition) -> tuple[object, ...]:
    when: list[int | None] = [None] * 4
    if found.interval:
        when = [found.day - year_start(year) + 1]
        when += [day - EPOCH for day in (found.day, *found.interval)]
    return site, year, None, phase, *when, cycle, found.reason and str(found.reason)


def _usual_date(events: Sequence[Transition]) -> float | None:
    known = [event.day for event in events if event.interval and not _is_vague(event)]
    return _usual_day(np.array(known, float)) if known else None


def _is_vague(event: Transition) -> bool:
    first, last = event.interval or (0, 0)
    return event.reason == Reason.IN_GAP and last - first > _VAGUE_DAYS


def _placed(event: Transition, usual: float | None) -> tuple[int, Transition]:
    """Return the year of a transition, and the transition as it is reported."""
    if event.interval:
        day, (first, last) = event.day, event.interval
        expected = day if usual is None else round(nearest_anniversary(usual, day))
        if _is_vague(event):  # other years say more than a straight line across the gap does
            day = min(max(expected, first + 1), last - 1)
        year = year_of(expected if abs(expected - day) <= _NEW_YEAR_DAYS else day)
        return year, Transition(day, event.interval, event.reason)
    around = event.day + (_LEAD_DAYS.get(event.reason, 0) if event.reason else 0)
    return year_of(event.day if usual is None else nearest_anniversary(usual, around)), event


def _years(days: Days, *, whole: bool) -> list[int]:
    """Return the years with data; if `whole`, only those that the record mostly spans."""
    years = sorted(set(map(year_of, days.tolist())))
    if not whole:
        return years
    first, last = int(days[0]) + _LEAST_DAYS_OF_YEAR, int(days[-1]) - _LEAST_DAYS_OF_YEAR
    return [year for year in years if year_of(first) <= year <= year_of(last)]


def _usual_day(days: Floats) -> float:
    """Average round the calendar. The result is near the first of `days`."""
    return float(days[0] + circular_mean(days - days[0]))


def _cycles(seasons: Sequence[Season]) -> list[int]:
    """Number seasons by their time of year, so that a crop keeps its number in a year without
    the other one. Cycles follow the calendar, but those that are rare come last."""
    if not any(map(_repeats_within_a_year, zip(*(s.transitions for s in seasons), strict=True))):
        return [1] * len(seasons)
    middles = np.array([(season.first + season.last) / 2 for season in seasons])
    in_order = np.sort(middles % YEAR_DAYS)
    lulls = np.diff(in_order, append=in_order[0] + YEAR_DAYS)
    years, places = np.divmod(middles - in_order[lulls.argmax()] - lulls.max() / 2, YEAR_DAYS)
    by_year = defaultdict(list)
    for index, year in enumerate(years):
        by_year[year].append(index)
    most = max(map(len, by_year.values()))
    full = np.array([own for own in by_year.values() if len(own) == most])
    usual_places = places[full].mean(axis=0)
    slots = np.zeros(len(seasons), int)
    for own in by_year.values():
        free = 0
        for left, index in zip(range(len(own) - 1, -1, -1), own, strict=True):
            free += int(np.abs(usual_places[free : most - left] - places[index]).argmin())
            slots[index], free = free, free + 1
    counts = np.bincount(slots)
    in_calendar = [_usual_day(middles[slots == slot]) % YEAR_DAYS for slot in range(most)]
    ranked = sorted(range(most), key=lambda s: (2 * counts[s] < counts.max(), in_calendar[s]))
    return [ranked.index(slot) + 1 for slot in slots]


def _repeats_within_a_year(events: Sequence[Transition]) -> bool:
    return bool(
        (
            np.diff([e.day for e in events if e.interval and not _is_vague(e)]) < _SAME_YEAR_DAYS
        ).any()
    )
