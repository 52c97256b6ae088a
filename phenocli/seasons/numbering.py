"""Which year a date is reported under, and which of that year's cycles it belongs to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.series import YEAR_DAYS, Days, Reason, SeasonDate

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
    events: Sequence[Transition]  # one for each phase


def edge_reasons(piece: slice, size: int) -> tuple[Reason, Reason]:
    """Say why a date before, and one after, a piece of a record of `size` days is missing."""
    return (
        Reason.AFTER_BREAK if piece.start else Reason.STARTS_LATE,
        Reason.BEFORE_BREAK if piece.stop < size else Reason.UNDER_WAY,
    )


def name_dates(
    seasons: Sequence[Season], phases: Sequence[str], days: Days, if_none: Reason
) -> list[SeasonDate]:
    """Give events their year and cycle. Years without a season get rows that say `if_none`."""
    cycles = _cycles(seasons)
    usual = {
        (cycle, index): _usual_date(
            [s.events[index] for s, c in zip(seasons, cycles, strict=True) if c == cycle]
        )
        for cycle in set(cycles)
        for index in range(len(phases))
    }
    dates = [
        _date(event, phases[index], cycle, usual[cycle, index])
        for season, cycle in zip(seasons, cycles, strict=True)
        for index, event in enumerate(season.events)
    ]
    taken = {found.year for found in dates}
    taken |= {_year(day) for season in seasons for day in (season.first, season.last)}
    for year in _years(days, whole=bool(seasons)):
        dates += [SeasonDate(phase, year, reason=if_none) for phase in phases if year not in taken]
    dated = {(found.phase, found.year, found.cycle) for found in dates if found.day}
    told = [d for d in dict.fromkeys(dates) if d.day or (d.phase, d.year, d.cycle) not in dated]
    return sorted(told, key=lambda found: found.year)


def _usual_date(events: Sequence[Transition]) -> float | None:
    known = [event.day for event in events if event.interval and not _is_vague(event)]
    return _usual_day(np.array(known, float)) if known else None


def _is_vague(event: Transition) -> bool:
    first, last = event.interval or (0, 0)
    return event.reason == Reason.IN_GAP and last - first > _VAGUE_DAYS


def _date(event: Transition, phase: str, cycle: int, usual: float | None) -> SeasonDate:
    if event.interval:
        day, (first, last) = event.day, event.interval
        expected = day if usual is None else round(_nearest(usual, day))
        if _is_vague(event):  # other years say more than a straight line across the gap does
            day = min(max(expected, first + 1), last - 1)
        year = _year(expected if abs(expected - day) <= _NEW_YEAR_DAYS else day)
        return SeasonDate(phase, year, cycle, day, first, last, event.reason or "")
    around = event.day + (_LEAD_DAYS.get(event.reason, 0) if event.reason else 0)
    year = _year(event.day if usual is None else _nearest(usual, around))
    return SeasonDate(phase, year, cycle, reason=event.reason or "")


def _year(day: float) -> int:
    return date.fromordinal(round(day)).year


def _years(days: Days, *, whole: bool) -> list[int]:
    """Return the years with data; if `whole`, only those that the record mostly spans."""
    years = sorted({_year(day) for day in days.tolist()})
    if not whole:
        return years
    first, last = int(days[0]) + _LEAST_DAYS_OF_YEAR, int(days[-1]) - _LEAST_DAYS_OF_YEAR
    return [year for year in years if _year(first) <= year <= _year(last)]


def _usual_day(days: Floats) -> float:
    """Average round the calendar. The result is near the first of `days`."""
    angles = 2j * np.pi * (days - days[0]) / YEAR_DAYS
    return float(days[0] + np.angle(np.exp(angles).sum()) / (2 * np.pi) * YEAR_DAYS)


def _nearest(usual: float, day: float) -> float:
    """Return the anniversary of `usual` that is nearest to `day`."""
    return usual + round((day - usual) / YEAR_DAYS) * YEAR_DAYS


def _cycles(seasons: Sequence[Season]) -> list[int]:
    """Number seasons by their time of year, so that a crop keeps its number in a year without
    the other one. Cycles follow the calendar, but those that are rare come last."""
    if not any(map(_repeats_within_a_year, zip(*(s.events for s in seasons), strict=True))):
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
