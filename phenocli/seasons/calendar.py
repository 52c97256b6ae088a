"""The one calendar of season dates and forecasts. Days are `date.toordinal()` numbers.

A date is reported under the year of its usual date, so one that strays across New Year keeps its
year. The forecast models count days from the start of the hemisphere's year.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

DAYS = 365  # in a model's year, which has no leap day
YEAR_DAYS = 365.2425  # in the mean Gregorian year
EPOCH = date(1970, 1, 1).toordinal()  # day 0 of NumPy's and polars' dates

_SOUTHERN_LAG_DAYS = 182  # half a year
_LAST_SPRING_DAY = 225  # mid-August; the autumn models cannot begin before July
_LAST_AUTUMN_DAY = 335  # what usually happens in December opens the next spring

Season = Literal["spring", "autumn"]


def as_ordinals(times: pl.Series) -> NDArray[np.int64]:
    """Return the days of dates or times, and 0 for null."""
    days = times.to_numpy().astype("datetime64[D]")
    return np.where(np.isnat(days), 0, days.astype(np.int64) + EPOCH)


def as_dates(days: ArrayLike) -> pl.Series:
    """Return days as a column of dates, and null for 0."""
    since = np.asarray(days, np.int64) - EPOCH
    return pl.Series(np.where(since > -EPOCH, since.astype("datetime64[D]"), np.datetime64("NaT")))


def year_of(day: float) -> int:
    """Return the calendar year of an ordinal day."""
    return date.fromordinal(round(day)).year


@lru_cache(maxsize=2048)
def year_start(year: int, is_south: bool = False) -> int:
    """Return the ordinal of day 1. A southern year starts on about 2 July."""
    return date(year, 1, 1).toordinal() + _SOUTHERN_LAG_DAYS * is_south


def year_and_day(ordinal: int, is_south: bool) -> tuple[int, int]:
    """Return the hemisphere's year that holds a date, and the date's number in it, from 1."""
    year = year_of(ordinal - _SOUTHERN_LAG_DAYS * is_south)
    return year, ordinal - year_start(year, is_south) + 1


def to_date(year: int, day: float, is_south: bool) -> date:
    """Return the date of a day number. It is the inverse of `year_and_day`."""
    return date.fromordinal(year_start(year, is_south) + round(day) - 1)


def circular_mean(days: ArrayLike, period: float = YEAR_DAYS) -> float:
    """Return the mean time of year, from -period / 2 to period / 2.

    Days are averaged round the calendar, so that 28 December and 4 January give New Year.
    """
    angle = np.angle(np.exp(2j * np.pi * np.asarray(days) / period).sum())
    return float(angle / (2 * np.pi) * period)


def nearest_anniversary(usual: float, day: float) -> float:
    """Return the anniversary of the ordinal day `usual` that is nearest to `day`."""
    return usual + round((day - usual) / YEAR_DAYS) * YEAR_DAYS


@dataclass(frozen=True)
class Timing:
    """When in the year a phase usually happens. That, and not its name, sets its season."""

    usual_day: float

    @classmethod
    def of(cls, days: Sequence[int]) -> Self:
        """Return the timing of a phase that was seen on these day numbers."""
        day = circular_mean(days, DAYS) % DAYS
        return cls(round(day - DAYS if day > _LAST_AUTUMN_DAY else day, 1))

    @property
    def season(self) -> Season:
        return "spring" if self.usual_day <= _LAST_SPRING_DAY else "autumn"

    def doy_shift(self, is_south: bool) -> int:
        """Return what turns a day number into a day of the reported year, leap days aside."""
        return _SOUTHERN_LAG_DAYS * is_south - DAYS * self.calendar_year(0, is_south)

    def calendar_year(self, year: int, is_south: bool) -> int:
        """Return the year under which a season is reported: that of its usual date."""
        return year + math.floor((round(self.usual_day) - 1 + _SOUTHERN_LAG_DAYS * is_south) / DAYS)
