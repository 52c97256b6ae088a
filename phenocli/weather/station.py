"""A station's daily weather, joined from the rows of its tables and from hourly readings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from phenocli.errors import InputError
from phenocli.numeric import Floats, Indices

VARIABLES = ("tmean", "tmin", "tmax", "precip", "vpd")  # degrees C, mm, Pa
TMEAN, TMIN, TMAX, PRECIP, VPD = range(len(VARIABLES))
TEMPERATURES = slice(TMEAN, TMAX + 1)
HOUR = 3600
DAY = 24 * HOUR
Stamps = NDArray[np.int64]  # wall-clock seconds, such that `stamp // DAY` is a date's ordinal

_LONGEST_PAUSE = 6 * HOUR  # synoptic stations report four times a day
ROUNDING = (0.051, 0.051, 0.051, 0.051, 0.51)  # of a value that was saved with fewer decimals
# A sensor that repeats one value, and one that wavers round it.
_STUCK_WITHIN_C = 0.051, 0.51
# The least likely stretch in the real records of docs/accuracy.md has a chance of 5e-9.
_STUCK_CHANCE = 1e-10
_SMOOTH_CURVE_C = 5.0  # chosen: what gets so far by small steps alone follows the seasons
_DROPOUTS, _DROPOUT_DAYS = 3, 14  # so many within so many days; no real record has that
_MOST_REPEATS_IN_AIR = 0.3  # of the steps between night and day; real records have under 0.01


class Coordinates(NamedTuple):
    """Degrees north, degrees east and metres. What is not known is NaN."""

    latitude: float
    longitude: float = math.nan
    elevation: float = math.nan


NOWHERE = Coordinates(math.nan)


@dataclass
class Station:
    """Weather for every day from a station's first to its last."""

    name: str
    first_day: int  # as from date.toordinal()
    values: Floats  # (days, VARIABLES), NaN where missing
    coordinates: Coordinates = NOWHERE
    stuck_days: Indices = field(default_factory=lambda: np.zeros(0, np.intp))  # of any source
    # For each day. `error_c` is the standard error of tmean.
    is_forecast: NDArray[np.bool_] = field(init=False)
    error_c: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.is_forecast = np.zeros(len(self.values), bool)
        self.error_c = np.zeros(len(self.values))

    @property
    def last_measured(self) -> date | None:
        """The last day whose mean temperature is no forecast."""
        days = np.flatnonzero(~np.isnan(self.values[:, TMEAN]) & ~self.is_forecast)
        return date.fromordinal(self.first_day + int(days[-1])) if len(days) else None


@dataclass(frozen=True)
class Records:
    """The rows that one table has for one station, either measured or forecast."""

    file: str
    is_daily: bool
    stamps: Stamps  # midnight for daily rows
    values: Floats  # (rows, VARIABLES)
    place: Callable[[int], str]  # names a row's file and line
    assumed_unit: str  # that of the temperatures, if the file does not state it
    station: str = ""
    coordinates: Coordinates = NOWHERE
    is_forecast: bool = False

    @cached_property
    def days(self) -> range:
        """The ordinals of the days from the first row to the last."""
        return range(int(self.stamps.min()) // DAY, int(self.stamps.max()) // DAY + 1)

    def take(self, rows: Indices) -> Self:
        return replace(
            self,
            stamps=self.stamps[rows],
            values=self.values[rows],
            place=lambda row: self.place(int(rows[row])),
        )


class ConflictError(InputError):
    """Two rows give one moment different values."""


def day_span(parts: Sequence[Records]) -> range:
    """Return the ordinals of the days from the first row to the last."""
    return range(min(part.days.start for part in parts), max(part.days.stop for part in parts))


def join_records(parts: Sequence[Records], span: range) -> Floats:
    """Return (days of `span`, VARIABLES). A day with no mean gets (tmin + tmax) / 2."""
    table = np.full((len(span), len(VARIABLES)), np.nan)
    # Daily rows come last and win, since a logger's own extremes are the true ones.
    for is_daily in (False, True):
        if alike := [part for part in parts if part.is_daily == is_daily]:
            stamps, values = _without_repeats(alike)
            days, values = (stamps // DAY, values) if is_daily else _reduce_to_days(stamps, values)
            rows = days - span.start
            table[rows] = np.where(np.isnan(values), table[rows], values)
    no_mean = np.isnan(table[:, TMEAN])
    table[no_mean, TMEAN] = (table[no_mean, TMIN] + table[no_mean, TMAX]) / 2
    return table


def is_stuck(daily: Floats, *, may_be_constant: bool) -> NDArray[np.bool_]:
    """Flag the days, of (days, VARIABLES), on which the temperature sensor was stuck.

    Either the mean, the minimum or the maximum stands still, or day and night are alike. Unless
    the weather `may_be_constant` on purpose, the last is also found with no sound day beside it.
    """
    extremes = daily[:, [TMIN, TMAX]]
    most_repeats = 1 if may_be_constant else _MOST_REPEATS_IN_AIR
    night_and_day = _stands_still(extremes.ravel(), most_repeats)
    stuck = night_and_day[::2] | night_and_day[1::2]
    for series in daily[:, TEMPERATURES].T:
        stuck |= _stands_still(series)
    stuck |= _drops_out(*extremes.T)
    # The days on which it stuck and came free show its value as one of their extremes.
    shares_extreme = (np.abs(np.diff(extremes, axis=0)) <= _STUCK_WITHIN_C[0]).any(axis=1)
    begins, ends = shares_extreme & stuck[1:], shares_extreme & stuck[:-1]
    stuck[:-1] |= begins
    stuck[1:] |= ends
    return stuck


def _drops_out(tmin: Floats, tmax: Floats) -> NDArray[np.bool_]:
    """Flag single days that read one value day and night, such as 0, if that soon recurs."""
    found, flat = np.zeros(len(tmin), bool), np.flatnonzero(tmin == tmax)
    # In some tables the extremes are only copies of the mean.
    if _DROPOUTS <= len(flat) < np.count_nonzero(tmin < tmax):
        days = sliding_window_view(flat, _DROPOUTS)
        is_alike, is_soon = np.ptp(tmin[days], axis=1) == 0, np.ptp(days, axis=1) < _DROPOUT_DAYS
        found[days[is_alike & is_soon]] = True
    return found


def _stands_still(series_c: Floats, most_repeats: float = 1) -> NDArray[np.bool_]:
    """Flag stretches of like values that are too long to be chance.

    The chance comes from how often the series itself repeats a value, so whole degrees and even
    climates need longer stretches. A smooth curve, as of daily normals, may rest where it turns.
    """
    found, steps = np.zeros(len(series_c), bool), np.abs(np.diff(series_c))
    for tolerance in _STUCK_WITHIN_C:
        is_repeat = steps <= tolerance
        share = np.count_nonzero(is_repeat) / max(int(np.count_nonzero(steps >= 0)), 1)
        if (chance := min(float(share), most_repeats)) in (0, 1):
            continue
        needed = math.ceil(math.log(_STUCK_CHANCE, chance))
        before = np.append(0, np.cumsum(is_repeat))
        for start in np.flatnonzero(before[needed:] - before[:-needed] == needed):
            stretch = slice(start, start + needed + 1)
            found[stretch] |= np.ptp(series_c[stretch]) <= tolerance  # a slow drift is weather
    starts = np.flatnonzero(np.append(True, ~(steps <= _STUCK_WITHIN_C[-1])))
    spans = np.maximum.reduceat(series_c, starts) - np.minimum.reduceat(series_c, starts)
    return found & np.repeat(spans < _SMOOTH_CURVE_C, np.diff(starts, append=len(series_c)))


def _without_repeats(parts: Sequence[Records]) -> tuple[Stamps, Floats]:
    """Sort the rows, and merge those of one moment. They may add to each other, but not differ."""
    stamps = np.concatenate([part.stamps for part in parts])
    values = np.concatenate([part.values for part in parts])
    if (np.diff(stamps) > 0).all():
        return stamps, values
    order = np.argsort(stamps, kind="stable")
    stamps, values = stamps[order], values[order]
    starts = np.flatnonzero(np.diff(stamps, prepend=0))
    lowest, highest = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    differs = highest - lowest > ROUNDING
    moments = stamps[starts]
    if differs.any() and (parts[0].is_daily or not _is_clock_change(moments[differs.any(axis=1)])):
        group, variable = np.argwhere(differs)[0]
        rows = np.flatnonzero(stamps == moments[group])
        rivals = values[rows, variable]
        pair = order[np.sort(rows[[np.nanargmin(rivals), np.nanargmax(rivals)]])]
        raise _conflict(parts, pair.tolist(), int(variable))
    return moments, (lowest + highest) / 2


def _is_clock_change(moments: Stamps) -> bool:
    """Tell whether repeats are confined to the night hour that ends summer time each year."""
    apart = np.diff(moments)
    nights = np.split(moments, np.flatnonzero(apart > 300 * DAY) + 1)
    return all(np.ptp(night) <= HOUR and (night[-1] + HOUR) % DAY <= 5 * HOUR for night in nights)


def _conflict(parts: Sequence[Records], pair: Sequence[int], variable: int) -> ConflictError:
    starts = np.cumsum([0, *(len(part.stamps) for part in parts)])
    claims = []
    for joined_row in pair:
        index = int(np.searchsorted(starts, joined_row, "right")) - 1
        part, row = parts[index], int(joined_row - starts[index])
        claims.append(f"{part.values[row, variable]:g} ({part.place(row)})")
    moment = datetime.min + timedelta(seconds=int(part.stamps[row]) - DAY)
    return ConflictError(
        f"{VARIABLES[variable]} of {moment.date() if part.is_daily else moment} is both "
        f"{' and '.join(claims)}. Remove one, or tell stations apart with a site column."
    )


def _reduce_to_days(stamps: Stamps, values: Floats) -> tuple[Stamps, Floats]:
    """Return the ordinals of the days, and their weather. `stamps` are sorted and distinct.

    A variable is missing on a day on which its readings pause for over six hours. Rain is also
    missing if two readings in a row are, because every lost reading lowers the sum.
    """
    days, _ = _days_and_starts(stamps)
    daily = np.full((len(days), values.shape[1]), np.nan)
    midrange = (values[:, TMIN] + values[:, TMAX]) / 2
    temperature = np.where(np.isnan(values[:, TMEAN]), midrange, values[:, TMEAN])
    readings = {
        TMEAN: temperature,
        TMIN: np.fmin(values[:, TMIN], temperature),
        TMAX: np.fmax(values[:, TMAX], temperature),
        PRECIP: values[:, PRECIP],
        VPD: values[:, VPD],
    }
    for variable, series in readings.items():
        known = ~np.isnan(series)
        if known.any():
            own_days, reduced = _reduce(variable, stamps[known], series[known])
            daily[np.searchsorted(days, own_days), variable] = reduced
    return days, daily


def _days_and_starts(stamps: Stamps) -> tuple[Stamps, Indices]:
    """Return the days of sorted `stamps`, and each day's first row."""
    starts = np.flatnonzero(np.diff(stamps // DAY, prepend=0))
    return stamps[starts] // DAY, starts


def _reduce(variable: int, stamps: Stamps, series: Floats) -> tuple[Stamps, Floats]:
    days, starts = _days_and_starts(stamps)
    ends = np.append(starts[1:], len(stamps)) - 1
    # Each day is taken as a circle, so that a late start and an early end add up to one pause.
    pause_after = np.diff(stamps, append=0)
    pause_after[ends] = stamps[starts] + DAY - stamps[ends]
    longest = np.maximum.reduceat(pause_after, starts)
    is_whole = longest <= _LONGEST_PAUSE
    if variable == TMIN:
        reduced = np.minimum.reduceat(series, starts)
    elif variable == TMAX:
        reduced = np.maximum.reduceat(series, starts)
    elif variable == PRECIP:
        reduced = np.add.reduceat(series, starts)
        is_whole &= longest < 2.5 * DAY / (ends - starts + 1)
    else:
        # A reading stands for the time nearest to it, so uneven spacing does not tilt the mean.
        pause_before = np.roll(pause_after, 1)
        pause_before[starts] = pause_after[ends]
        reduced = np.add.reduceat(series * (pause_before + pause_after), starts) / (2 * DAY)
    return days, np.where(is_whole, reduced, np.nan)
