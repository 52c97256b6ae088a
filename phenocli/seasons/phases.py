"""The start, peak and end of each class from its daily probabilities."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.numbering import Season, Transition, dates_table, edge_reasons
from phenocli.seasons.series import (
    BREAK_DAYS,
    GAP_DAYS,
    Curve,
    Days,
    Probabilities,
    Reason,
    gap_around,
    stretches,
    turning_points,
)

_SURE_MARGIN = 0.4  # a lead over the next class that earns a day its whole vote
_LEAST_VOTES = 3.2  # to start or end a phase: more than three frames, or two full days, can give
_FULL_DAY_VOTES = 1.5
_DOUBT_VOTES = 0.6
_LONGEST_LULL_DAYS = 14
_LEAST_SHARE = 0.25  # of the longest spell within half a year
_PEAK_TOLERANCE = 0.05


def phase_curves(series: Probabilities, *, smooth_days: int = 1) -> list[Curve]:
    """Average each class over `smooth_days` either side, and date the spells in which it leads."""
    days = series.days
    if not len(days):
        return []
    every_day = np.arange(days[0], days[-1] + 1)
    averaged, counts = _averaged(days, series.means, smooth_days)
    # In the vote a day counts twice, so that two neighbours who disagree do not tie.
    shares = (averaged * counts + series.means) / (counts + 1)
    weights = _weights(days, series.counts)
    pieces = stretches(days, BREAK_DAYS)
    curves = []
    for index, name in enumerate(series.classes):
        own = averaged[:, index]
        rivals = np.column_stack([np.delete(shares, index, axis=1), 1 - shares.sum(axis=1)])
        votes = weights * np.clip((shares[:, index] - rivals.max(axis=1)) / _SURE_MARGIN, -1, 1)
        smooth = np.interp(every_day, days, own)
        seasons = []
        for before, after in pairwise(pieces):
            smooth[days[before][-1] + 1 - days[0] : days[after][0] - days[0]] = np.nan
        for piece in pieces:
            tally = _Tally(days[piece], own[piece], np.append(0, votes[piece].cumsum()))
            seasons += tally.seasons(*edge_reasons(piece, len(days)))
        phases = [f"{name}_{part}" for part in ("start", "peak", "end")]
        dates = dates_table(series.site, seasons, phases, days, Reason.NOT_SEEN)
        if name == series.otherwise:
            dates = dates.clear()
        values, none = series.means[:, index], np.zeros(len(days), bool)
        curves.append(Curve(series.site, f"p_{name}", days, values, none, smooth, dates))
    return curves


def _averaged(days: Days, means: Floats, reach: int) -> tuple[Floats, Days]:
    """Return the mean of the days within `reach` of each, and how many those are."""
    totals = np.vstack([np.zeros(means.shape[1]), np.rint(means * 1e6).cumsum(axis=0)])
    first, last = np.searchsorted(days, days - reach), np.searchsorted(days, days + reach, "right")
    counts = (last - first)[:, None]
    return (totals[last] - totals[first]) / counts / 1e6, counts


def _weights(days: Days, counts: Days) -> Floats:
    """A day counts for more if it has several frames, or stands for several days."""
    steps = np.pad(np.diff(days), 1, constant_values=GAP_DAYS)
    return np.where((counts > 2) | (np.minimum(steps[1:], steps[:-1]) > 2), _FULL_DAY_VOTES, 1.0)


@dataclass(frozen=True)
class _Tally:
    """The running sum of the days' votes for a class. It climbs while the phase lasts."""

    days: Days
    probabilities: Floats
    totals: Floats  # before each day, and after the last

    def seasons(self, too_late: Reason, too_early: Reason) -> list[Season]:
        seasons = []
        for start, stop in self._spells():
            first, last = int(self.days[start]), int(self.days[stop - 1])
            opening = self._boundary(start, 1) or Transition(first, reason=too_late)
            closing = self._boundary(stop, -1) or Transition(last, reason=too_early)
            unseen = next((event for event in (closing, opening) if not event.interval), None)
            peak = unseen or self._peak(start, stop)
            seasons.append(Season(first, last, (opening, peak, closing)))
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
