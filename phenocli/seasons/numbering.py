"""Which year a date is reported under, and which of that year's cycles it belongs to."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from phenocli.numeric import Floats
from phenocli.seasons.calendar import (
    DAYS,
    EPOCH,
    YEAR_DAYS,
    circular_mean,
    nearest_anniversary,
    year_of,
    year_start,
)
from phenocli.seasons.series import Days, Doubt, Reason, Season, Series, Transition
from phenocli.tables.schema import DATES

DATE_COLUMNS = (
    *("site", "year", "species", "phase", "doy", "date", "earliest", "latest"),
    *("cycle", "reason", "threshold", "provisional"),
)
_TYPES = DATES.dtypes(DATE_COLUMNS)
Phase = tuple[str, float | None]  # a name, with its threshold in percent if it has one

_NEW_YEAR_DAYS = 60  # how far a date may stray across New Year and keep its usual year
_VAGUE_DAYS = 45  # in a longer gap, other years say more than the curve does
_SAME_YEAR_DAYS = 270  # seasons nearer than this are cycles of one year
_LEAST_DAYS_OF_YEAR = 180  # in the record, before a year is said to have no season
# How far from the end of a record a date that it cuts off is likely to lie.
_LEAD_DAYS: dict[str | None, int] = {
    Reason.STARTS_LATE: -90,
    Reason.AFTER_BREAK: -90,
    Reason.UNDER_WAY: 90,
    Reason.BEFORE_BREAK: 90,
}


def dates_table(
    series: Series, seasons: Sequence[Season], phases: Sequence[Phase], days: Days, if_none: str
) -> tuple[list[Season], pl.DataFrame]:
    """Give seasons their year and cycle, and return them with their rows of the dates table.

    `days` are those with values. Years without a season get rows that say `if_none`.
    """
    seasons = [
        season._replace(transitions=[_with_doubts(t, series.doubts) for t in season.transitions])
        for season in seasons
    ]
    cycles = _cycles(seasons)
    usual = {
        (cycle, index): _usual_date(
            [s.transitions[index] for s, c in zip(seasons, cycles, strict=True) if c == cycle]
        )
        for cycle in set(cycles)
        for index in range(len(phases))
    }
    numbered, placed = [], []
    dated: set[tuple[int, Phase, int]] = set()
    for season, cycle in zip(seasons, cycles, strict=True):
        own = [_placed(one, usual[cycle, index]) for index, one in enumerate(season.transitions)]
        keys = [
            (year, phase) for phase, (year, one) in zip(phases, own, strict=True) if one.interval
        ]
        while any((*key, cycle) in dated for key in keys):  # as in January and December of a year
            cycle += 1
        dated |= {(*key, cycle) for key in keys}
        placed += [((year, p, cycle), one) for p, (year, one) in zip(phases, own, strict=True)]
        transitions = [transition for _, transition in own]
        numbered.append(
            season._replace(transitions=transitions, year=own[season.bounds[0]][0], cycle=cycle)
        )
    taken = {year for (year, *_), _ in placed}
    taken |= {year_of(day) for season in seasons for day in (season.first, season.last)}
    reached = _years(days if len(days) else series.days)
    for doubt in series.doubts:
        reached |= set(range(year_of(doubt.first), year_of(doubt.last) + 1))
    for year in sorted(reached - taken):
        within = Transition(year_start(year) + DAYS // 2, reason=if_none)
        none = _with_doubts(within, series.doubts) if len(days) else within
        if not seasons or none.reason != if_none or _is_spanned(year, days):
            placed += [((year, phase, 1), none) for phase in phases]
    rows = [
        _row(series, *key, transition)
        for key, transition in sorted(placed, key=lambda pair: pair[0][0])
        if transition.interval or (key not in dated and key[0] in reached)
    ]
    return numbered, pl.DataFrame(list(dict.fromkeys(rows)), _TYPES, orient="row")


def _with_doubts(found: Transition, doubts: Sequence[Doubt]) -> Transition:
    """Give a date the reason of the doubtful days that its interval touches."""
    first, last = found.interval or (found.day, found.day)
    for doubt in doubts:
        if doubt.first <= last and first <= doubt.last:
            is_lost = doubt.is_unusable and doubt.first <= found.day <= doubt.last
            if is_lost or found.interval:
                found = found._replace(reason=doubt.reason)
            if is_lost:
                return Transition(found.day, reason=doubt.reason)
    return found


def _row(
    series: Series, year: int, phase: Phase, cycle: int, found: Transition
) -> tuple[object, ...]:
    when: list[int | None] = [None] * 4
    if found.interval:
        when = [found.day - year_start(year) + 1]
        when += [day - EPOCH for day in (found.day, *found.interval)]
    name, percent = phase
    is_provisional = found.is_provisional or found.reason == Reason.UNDER_WAY
    remarks = found.reason and str(found.reason), percent, is_provisional
    return series.site, year, series.species or None, name, *when, cycle, *remarks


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
        return year, event._replace(day=day)
    around = event.day + _LEAD_DAYS.get(event.reason, 0)
    return year_of(event.day if usual is None else nearest_anniversary(usual, around)), event


def _years(days: Days) -> set[int]:
    since_1970 = (days - EPOCH).astype("datetime64[D]").astype("datetime64[Y]").astype(int)
    return set((np.unique(since_1970) + 1970).tolist())


def _is_spanned(year: int, days: Days) -> bool:
    own = days[slice(*days.searchsorted([year_start(year), year_start(year + 1)]))]
    return bool(len(own) and own[-1] - own[0] >= _LEAST_DAYS_OF_YEAR)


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
