"""The start, peak and end of each class from its daily cover, and the amount of each season."""

from dataclasses import dataclass

import numpy as np

from phenocli.numeric import Floats
from phenocli.seasons.numbering import dates_table
from phenocli.seasons.series import (
    BREAK_DAYS,
    GAP_DAYS,
    Curve,
    Days,
    Measures,
    Probabilities,
    Reason,
    Season,
    Transition,
    pieces_of,
)

# Choices, tried on rendered flowers and simulated series. No real flowering series was at hand.
_EDGE_SHARE = 0.1  # of a season's height above the base: where it starts and ends
_LEAST_RISE = 0.001  # of the region: less is a few stray pixels
_FAINT_RISE = 0.025  # gets no dates: glints on a flowerless dukehw tree were counted as up to 2 %
_RISE_IN_NOISE = 5  # standard deviations that a peak must stand above the base
_RISE_IN_SPREAD = 4  # and that its logarithm must stand above those of the days out of season
_CLEAR_FACTOR = 2.5  # or how many times the highest of those days it must be
_LEAST_SHARE = 0.2  # of the highest season within half a year
_LEAST_DAYS = 3  # from the first to the last day above the edge
_LONGEST_LULL_DAYS = 7
_PEAK_TOLERANCE = 0.03  # of the height: days this near the top may be the peak in any record
_MAD_TO_SD, _Z = 1.4826, 1.645


def cover_curves(series: Probabilities) -> list[Curve]:
    """Smooth each class's cover, and date the spells in which it stands above its noise."""
    days, curves = series.days, []
    every_day = np.arange(days[0], days[-1] + 1) if len(days) else days
    for name, values in zip(series.classes, series.means.T, strict=True):
        smooth, is_outlier = np.full(len(every_day), np.nan), np.zeros(len(days), bool)
        spells: list[tuple[float, Season]] = []  # each with its height
        for rows, before, after in pieces_of(days, series.breaks):
            record = _Record.of(days[rows], values[rows])
            span = np.arange(record.days[0], record.days[-1] + 1)
            smooth[span - days[0]] = np.interp(span, record.days, record.smooth)
            is_outlier[rows] = record.values != values[rows]
            spells += [
                (record.smooth[spell[1]] - record.base, record.season(*spell, before, after))
                for spell in record.spells()
            ]
        clear = [(height, season) for height, season in spells if height >= _FAINT_RISE]
        seasons = [
            season
            for height, season in clear
            if height
            >= _LEAST_SHARE * max(h for h, s in clear if abs(s.first - season.first) < BREAK_DAYS)
        ]
        phases = [(f"{name}_{part}", None) for part in ("start", "peak", "end")]
        if_none = Reason.FAINT if len(clear) < len(spells) else Reason.NO_SEASON
        seasons, dates = dates_table(series, seasons, phases, days, if_none)
        curve = Curve(series, f"cover_{name}", days, values, is_outlier, smooth, dates, seasons)
        curves.append(curve)
    return curves


@dataclass(frozen=True)
class _Record:
    """An unbroken record of one class's cover, 0 to 1."""

    days: Days
    values: Floats  # with outliers replaced
    smooth: Floats
    base: float  # what the model counts when the class is absent
    noise: float  # the standard deviation of that
    scatter: float  # of a value, as a share of its height above the base

    @classmethod
    def of(cls, days: Days, values: Floats) -> "_Record":
        before, after = _neighbours(days, values, GAP_DAYS)
        middle = np.median([before, values, after], axis=0)
        base = float(np.quantile(middle, 0.2))
        heights, errors = middle - base, np.abs(values - (before + after) / 2) / 1.5**0.5
        is_low = heights <= min(np.median(heights), heights.max() / 4)
        noise = _MAD_TO_SD * np.quantile(errors[is_low], 0.6)  # false cover is skewed
        is_high = heights > max(heights.max() / 4, _LEAST_RISE)
        scatter = _MAD_TO_SD * np.median(errors[is_high] / heights[is_high]) if is_high.any() else 0
        # Glare, snow or fog on a single day doubles or halves what both its neighbours show.
        allowed = np.maximum(heights * np.where(values > middle, 1, 0.5), 3 * noise + _LEAST_RISE)
        is_odd = np.abs(values - np.median([values, *_neighbours(days, values, 3)], 0)) > allowed
        kept = np.where(is_odd, middle, values)
        smooth = np.average([kept, *_neighbours(days, kept, 2)], 0, (2, 1, 1))
        # In a record of the flowering weeks alone, the lowest days lie on the slopes at its ends.
        is_sloping = min(-heights.min(), np.median(heights) / 2) > _EDGE_SHARE / 2 * heights.max()
        inner = heights[len(days) // 5 : len(days) - len(days) // 5]
        if is_sloping and inner.min() >= 0 and heights.max() > max(_FAINT_RISE, base / 2):
            base = 0.0
        return cls(days, kept, smooth, base, float(noise), float(scatter))

    def spells(self) -> list[tuple[int, int, int, float]]:
        """Return the first, highest and last row of each season, and the level of its edges."""
        found: list[tuple[int, int, int, float]] = []
        is_free = np.ones(len(self.days), bool)
        least = self.base + max(_RISE_IN_NOISE * self.noise, _LEAST_RISE)
        for top in np.argsort(-self.smooth, kind="stable").tolist():
            if self.smooth[top] < least:
                break
            if not is_free[top]:
                continue
            height = self.smooth[top] - self.base
            level = self.base + max(_EDGE_SHARE * height, 2 * self.noise)
            first, last = self._spell_around(top, level)
            is_brief = self._span(first, last) < _LEAST_DAYS
            if is_free[first : last + 1].all() and not is_brief:
                found.append((first, top, last, level))
            is_free[first : last + 1] = False
        # False cover comes in spells of weather, which the change from day to day understates.
        logs, is_rest = np.log(self.smooth + _LEAST_RISE), np.ones(len(self.days), bool)
        for first, _, last, _ in found:
            is_rest[max(first - 1, 0) : last + 2] = False
        while found and is_rest.any():
            first, top, last, _ = found[-1]  # the lowest
            rest = logs[is_rest]
            if logs[top] >= min(
                rest.mean() + _RISE_IN_SPREAD * rest.std(), rest.max() + np.log(_CLEAR_FACTOR)
            ):
                break
            is_rest[first : last + 1] = True
            found.pop()
        return sorted(found)

    def _spell_around(self, top: int, level: float) -> tuple[int, int]:
        above = np.flatnonzero(self.smooth >= level)
        is_lull = (np.diff(above) > 1) & (np.diff(self.days[above]) > _LONGEST_LULL_DAYS)
        spell = next(own for own in np.split(above, np.flatnonzero(is_lull) + 1) if top in own)
        return int(spell[0]), int(spell[-1])

    def _span(self, first: int, last: int) -> int:
        """Count the days between the first and last value that is high by itself. One is none."""
        own = self.values[first : last + 1] - self.base
        high = self.days[first : last + 1][own >= _EDGE_SHARE * own.max()]
        return int(high[-1] - high[0]) + 1

    def season(
        self, first: int, top: int, last: int, level: float, too_late: str, too_early: str
    ) -> Season:
        height = float(self.smooth[top]) - self.base
        # The edge lies at a share of a height that is itself in doubt.
        doubt = _Z * (self.noise + 2 * self.scatter * (level - self.base))
        start = self._edge(first, top, level, doubt, -1) or Transition(
            int(self.days[first]), reason=too_late
        )
        end = self._edge(last, top, level, doubt, 1) or Transition(
            int(self.days[last]), reason=too_early
        )
        tolerance = _Z * (self.noise + self.scatter * height) + _PEAK_TOLERANCE * height
        rows = first + np.flatnonzero(self.smooth[first : last + 1] >= self.smooth[top] - tolerance)
        peak = self._peak(rows)
        # Until the cover has clearly fallen, and unless it was seen to rise, more may lie outside.
        for edge, outer in ((start, self.smooth[first]), (end, self.smooth[last])):
            if not edge.interval and outer > self.base + height / 2:
                peak = edge
        if peak.interval and not end.interval:
            peak = peak._replace(is_provisional=too_early == Reason.UNDER_WAY)
        amount = None
        if start.interval and end.interval:
            span = np.arange(start.day, end.day + 1)
            amount = float((np.interp(span, self.days, self.values) - self.base).sum())
        measures = Measures(self.base, self.base + height, peak.day, amount)
        reach = int(self.days[first]), int(self.days[last])
        return Season(*reach, [start, peak, end], measures if peak.interval else None)

    def _edge(self, row: int, top: int, level: float, doubt: float, way: int) -> Transition | None:
        """Date the crossing of `level` just beyond `row`: a start for way -1, an end for 1."""
        if not 0 <= row + way < len(self.days):
            return None
        pair = [row + way, row]
        crossing = np.interp(level, self.smooth[pair], self.days[pair])
        day = int(np.floor(crossing) if way > 0 else np.ceil(crossing))
        outer, inner = row + way, row
        lowest = max(level - doubt, (level + self.base) / 2)
        while 0 <= outer + way < len(self.days) and self.smooth[outer] > lowest:
            outer += way
        while inner != top and self.values[inner] < level + doubt:
            inner -= way
        early, late = sorted((int(self.days[outer]), int(self.days[inner])))
        in_gap = abs(self.days[row + way] - self.days[row]) > GAP_DAYS
        interval = min(early, day - 1), max(late, day + 1)
        return Transition(day, interval, Reason.IN_GAP if in_gap else None)

    def _peak(self, near_top: Days) -> Transition:
        """Take the middle of the days near the top, each weighed by how near it is."""
        weights = self.smooth[near_top] - self.smooth[near_top].min() + 1e-12
        day = round(float(np.average(self.days[near_top], weights=weights)))
        outer = np.clip([near_top[0] - 1, near_top[-1] + 1], 0, len(self.days) - 1)
        early, late = self.days[outer].tolist()
        has_gap = np.diff(self.days[outer[0] : outer[1] + 1]).max(initial=0) > GAP_DAYS
        return Transition(
            day, (min(early, day - 1), max(late, day + 1)), Reason.IN_GAP if has_gap else None
        )


def _neighbours(days: Days, values: Floats, reach_days: int) -> tuple[Floats, Floats]:
    """Return the value before and after each. Where none is in reach, that is its own."""
    is_near = np.diff(days) <= reach_days
    before, after = values.copy(), values.copy()
    before[1:][is_near], after[:-1][is_near] = values[:-1][is_near], values[1:][is_near]
    return before, after
