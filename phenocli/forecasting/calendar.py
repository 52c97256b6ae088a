"""Between dates and the models' day numbers, in either hemisphere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Self

import numpy as np

from phenocli.forecasting.data import DAYS, Season
from phenocli.numeric import Floats

_SOUTHERN_LAG_DAYS = 182
_LAST_SPRING_DAY = 225  # mid-August; the autumn models cannot begin before July
_LAST_AUTUMN_DAY = 335  # what usually happens in December opens the next spring


@lru_cache(maxsize=2048)
def year_start(year: int, is_south: bool) -> int:
    """Return the ordinal of day 1. A southern year starts on about 2 July."""
    return date(year, 1, 1).toordinal() + _SOUTHERN_LAG_DAYS * is_south


def year_and_day(ordinal: int, is_south: bool) -> tuple[int, int]:
    year = date.fromordinal(ordinal - _SOUTHERN_LAG_DAYS * is_south).year
    return year, ordinal - year_start(year, is_south) + 1


def to_date(year: int, day: float, is_south: bool) -> date:
    return date.fromordinal(year_start(year, is_south) + round(day) - 1)


def day_lengths_h(latitude_deg: float) -> Floats:
    """Return the hours from sunrise to sunset on days 1 to 365, as phenor reckons them."""
    tilt = math.radians(23.439) * np.cos(np.pi * (np.arange(1, DAYS + 1) + 11) / 182.625)
    cosine = (math.tan(math.radians(latitude_deg)) * np.tan(tilt)).clip(-1, 1)
    return np.asarray(24 / np.pi * np.arccos(cosine))


@dataclass(frozen=True)
class Timing:
    """When in the year a target usually happens. That, and not its name, sets its season."""

    usual_day: float

    @classmethod
    def of(cls, days: Sequence[int]) -> Self:
        """Average round the calendar, so that 28 December and 4 January give New Year."""
        angle = np.angle(np.exp(2j * np.pi * np.array(days) / DAYS).sum())
        day = float(angle / (2 * np.pi) * DAYS % DAYS)
        return cls(round(day - DAYS if day > _LAST_AUTUMN_DAY else day, 1))

    @property
    def season(self) -> Season:
        return "spring" if self.usual_day <= _LAST_SPRING_DAY else "autumn"

    def place(self, ordinal: int, is_south: bool) -> tuple[int, int]:
        """Return the year in which a date is nearest the usual day, and its day number there."""
        year, day = year_and_day(ordinal, is_south)
        year += round((day - self.usual_day) / DAYS)
        return year, ordinal - year_start(year, is_south) + 1

    def doy_shift(self, is_south: bool) -> int:
        """Return what turns a day number into a day of the reported year, leap days aside."""
        return _SOUTHERN_LAG_DAYS * is_south - DAYS * self.calendar_year(0, is_south)

    def calendar_year(self, year: int, is_south: bool) -> int:
        """Return the year under which a season is reported: that of its usual date."""
        return year + math.floor((round(self.usual_day) - 1 + _SOUTHERN_LAG_DAYS * is_south) / DAYS)
