"""The start, peak and end of each class from its daily probabilities."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.numbering import dates_table
from phenocli.seasons.series import (
    BREAK_DAYS,
    GAP_DAYS,
    Curve,
    Days,
    Probabilities,
    Reason,
    Season,
    Transition,
    gap_around,
    pieces_of,
    turning_points,
)
from phenocli.tables.cells import name_key

# All were chosen on the simulated flowerings of benchmarks/dates_simulated.py.
_SURE_MARGIN = 0.4  # a lead over the next class that earns a day its whole vote
_LEAST_VOTES = 3.2  # to start or end a phase: more than three frames, or two full days, can give
_FULL_DAY_VOTES = 1.5
_DOUBT_VOTES = 0.6
_LONGEST_LULL_DAYS = 14
_LEAST_SHARE = 0.25  # of the longest spell within half a year
_PEAK_TOLERANCE = 0.05
_ABSENCE = re.compile(r"(not?|non|without)_.+|none?|nothing|absent|other|background")


def phase_curves(series: Probabilities, *, smooth_days: int = 1) -> list[Curve]:
    """Average each class over `smooth_days` either side, and date the spells in which it leads."""
    days = series.days
    every_day = np.arange(days[0], days[-1] + 1) if len(days) else days
    averaged, counts = _averaged(days, series.means, smooth_days)
    # In the vote a day counts twice, so that two neighbours who disagree do not tie.
    shares = (averaged * counts + series.means) / (counts + 1)
    weights = _weights(days, series.counts)
    # A model is trained to see through a change of colours.
    pieces = pieces_of(days, [one for one in series.breaks if not one.keeps_view])
    curves = []
    for index, name in enumerate(series.classes):
        own = averaged[:, index]
        rivals = np.column_stack([np.delete(shares, index, axis=1), 1 - shares.sum(axis=1)])
        votes = weights * np.clip((shares[:, index] - rivals.max(axis=1)) / _SURE_MARGIN, -1, 1)
        smooth, seasons = np.full(len(every_day), np.nan), []
        for rows, before, after in pieces:
            span = np.arange(days[rows][0], days[rows][-1] + 1)
            smooth[span - days[0]] = np.interp(span, days[rows], own[rows])
            tally = _Tally(days[rows], own[rows], np.append(0, votes[rows].cumsum()))
            seasons += tally.seasons(before, after)
        phases = [(f"{name}_{part}", None) for part in ("start", "peak", "end")]
        if_none = Reason.NOT_SEEN if len(days) else Reason.UNFAMILIAR
        seasons, dates = dates_table(series, seasons, phases, days, if_none)
        if _is_absence(name, series):
            seasons, dates = [], dates.clear()
        values, none = series.means[:, index], np.zeros(len(days), bool)
        curves.append(Curve(series, f"p_{name}", days, values, none, smooth, dates, seasons))
    return curves


def _is_absence(name: str, series: Probabilities) -> bool:
    """Tell a class that stands for no phase, such as `not_flowering`."""
    negated = {f"{no}{name_key(other)}" for no in ("non", "not") for other in series.classes}
    key = name_key(name)
    return name == series.otherwise or key in negated or bool(_ABSENCE.fullmatch(key))


def _averaged(days: Days, means: Floats, reach: int) -> tuple[Floats, Days]:
    """Return the mean of the days within `reach` of each, and how many those are."""
    totals = np.vstack([np.zeros(means.shape[1]), np.rint(means * 1e6).cumsum(axis=0)])
    first, last = np.searchsorted(days, days - reach), np.searchsorted(days, days + reach, "right")
    counts = (last - first)[:, None]
    return (totals[last] - totals[first]) / counts / 1e6, counts


def _weights(days: Days, counts: Days) -> Floats:
    """A day counts for more if it has several frames, or stands for several days."""
    steps = np.diff(days, prepend=days[:1] - GAP_DAYS, append=days[-1:] + GAP_DAYS)
    return np.where((counts > 2) | (np.minimum(steps[1:], steps[:-1]) > 2), _FULL_DAY_VOTES, 1.0)


@dataclass(frozen=True)
class _Tally:
    """The running sum of the days' votes for a class. It climbs while the phase lasts."""

    days: Days
    probabilities: Floats
    totals: Floats  # before each day, and after the last

    def seasons(self, too_late: str, too_early: str) -> list[Season]:
        seasons = []
        for start, stop in self._spells():
            first, last = int(self.days[start]), int(self.days[stop - 1])
            opening = self._boundary(start, 1) or Transition(first, reason=too_late)
            closing = self._boundary(stop, -1) or Transition(last, reason=too_early)
            unseen = next((event for event in (closing, opening) if not event.interval), None)
            peak = unseen or self._peak(start, stop)
            # A lull may yet be bridged, and a short spell dropped for a longer one.
            waits = [self.days[-1] - day <= _LONGEST_LULL_DAYS for day in (first, last, last)]
            transitions = [
                one._replace(is_provisional=bool(wait) and too_early == Reason.UNDER_WAY)
                for one, wait in zip((opening, peak, closing), waits, strict=True)
            ]
            seasons.append(Season(first, last, transitions))
        return seasons

    def _spells(self) -> list[tuple[int, int]]:
        """Return the first row of each spell, and the row after its last."""
        spells: list[tuple[int, int]] = []
        for start, stop in pairwise(turning_points(self.totals, _LEAST_VOTES)):
            if self.totals[stop] < self.totals[start]:
                continue
            if spells:
                lull = self.days[start] - self.days[spells[-1][1] - 1] - 1
                if lull <= min(_LONGEST_LULL_DAYS, *map(self._length, (spells[-1], (start, stop)))):
                    start = spells.pop()[0]
            spells.append((start, stop))
        lengths = np.array(list(map(self._length, spells)))
        firsts = self.days[[start for start, _ in spells]]
        return [
            spell
            for spell, length, first in zip(spells, lengths, firsts, strict=True)
            if length >= _LEAST_SHARE * lengths[np.abs(firsts - first) < BREAK_DAYS].max()
            or spell[0] == 0
            or spell[1] == len(self.days)
        ]

    def _length(self, spell: tuple[int, int]) -> int:
        return int(self.days[spell[1] - 1] - self.days[spell[0]]) + 1

    def _boundary(self, row: int, sign: int) -> Transition | None:
        """Date the change just before `row`: a start for sign 1, an end for -1."""
        excess = sign * (self.totals - self.totals[row])
        earlier, later = excess[:row][::-1], excess[row + 1 :]
        if (earlier if sign > 0 else later).max(initial=0) < _LEAST_VOTES:
            return None  # the few frames beyond it may all be wrong
        before, after = map(int, self.days[row - 1 : row + 1])
        first = max(row - 1 - _doubtful(earlier), 0)
        last = min(row + _doubtful(later), len(self.days) - 1)
        day = (before + after + (sign > 0)) // 2
        interval = min(int(self.days[first]), day - 1), max(int(self.days[last]), day + 1)
        return Transition(day, interval, Reason.IN_GAP if after - before > GAP_DAYS else None)

    def _peak(self, start: int, stop: int) -> Transition:
        """Take the middle of the days near the maximum: on a plateau, the maximum is chance."""
        days = np.arange(self.days[start], self.days[stop - 1] + 1)
        daily = np.interp(days, self.days, self.probabilities)
        top = days[daily >= daily.max() - _PEAK_TOLERANCE]
        day, first, last = int(np.median(top)), int(top[0]) - 1, int(top[-1]) + 1
        interval = (
            (gap_around(self.days, first) or (first, first))[0],
            (gap_around(self.days, last) or (last, last))[1],
        )
        return Transition(day, interval, Reason.IN_GAP if gap_around(self.days, day) else None)


def _doubtful(excess: Floats) -> int:
    """Count the days over which a boundary could move, and lose few votes."""
    is_sure = excess >= _LEAST_VOTES
    near = np.flatnonzero(excess[: is_sure.argmax() if is_sure.any() else None] < _DOUBT_VOTES)
    return int(near[-1]) + 1 if len(near) else 0
