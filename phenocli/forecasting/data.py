"""What date models learn from: a year of weather for each site-year, and the dates seen in it.

Days are numbered as in the north, with 1 January as 1 and 31 December before it as 0. A southern
site's calendar is shifted by half a year, so that no model needs to know the hemisphere.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS
from phenocli.weather.station import VARIABLES

# Heat drives spring. Of the phases after mid-August, it drives ripening, and cold drives autumn.
Season = Literal["spring", "ripening", "autumn"]

FIRST_DAY: dict[Season, int] = {"spring": -101, "ripening": 1, "autumn": 1}  # of a window
# A long gap in the weather from this day to a date spoils that date.
CORE_START_DAY: dict[Season, int] = {"spring": 1, "ripening": 91, "autumn": 152}
# degrees C, mm, Pa, hours; `tnormal` is that day's mean temperature over up to 30 earlier years.
DRIVERS = (*VARIABLES, "daylength", "tnormal")
TMEAN, TMIN, TMAX, PRECIP, VPD, DAYLENGTH, TNORMAL = range(len(DRIVERS))
# Chosen: no weather moves a date by two months, nor by so many times its median deviation.
STRAY_DAYS, _STRAY_SPREADS = 60, 6


class Target(NamedTuple):
    species: str
    phase: str

    def __str__(self) -> str:
        return " ".join(self).strip()


@dataclass(frozen=True)
class Windows:
    """Site-years on one season's axis. Every field but `season` has a row for each."""

    season: Season
    weather: Floats  # (windows, DRIVERS, DAYS); no gaps, but all NaN for a driver that is lacking
    sites: NDArray[np.str_]
    years: Indices
    latitude: Floats  # degrees from the equator, never negative
    longitude: Floats  # NaN where unknown; a southern site stands at its antipode
    elevation: Floats  # m, NaN where unknown
    # For autumn windows: the day on which each species was seen to start its spring, or NaN.
    spring_days: dict[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.years)

    @property
    def day_numbers(self) -> Indices:
        return FIRST_DAY[self.season] + np.arange(DAYS)

    def take(self, rows: Indices | slice) -> Self:
        names = [own.name for own in fields(self) if own.name not in ("season", "spring_days")]
        return replace(
            self,
            spring_days={species: days[rows] for species, days in self.spring_days.items()},
            **{name: getattr(self, name)[rows] for name in names},
        )


@dataclass(frozen=True)
class Dataset:
    """Observed dates of one season. A site-year may have several for one target."""

    windows: Windows  # shared between the parts of a split: use only those that `window_of` names
    targets: Sequence[Target]
    wanted: int  # the first so many targets are to be predicted; the rest may help with that
    window_of: Indices
    target_of: Indices
    day: Floats

    def __len__(self) -> int:
        return len(self.day)

    @property
    def years(self) -> Indices:
        return self.windows.years[self.window_of]

    @property
    def sites(self) -> NDArray[np.str_]:
        return self.windows.sites[self.window_of]

    @property
    def table(self) -> pl.DataFrame:
        """A row for each date: its `site`, `year`, `target` number and `day`."""
        columns = {"year": self.years, "target": self.target_of, "day": self.day}
        return pl.DataFrame({"site": pl.Series(self.sites, dtype=pl.String)} | columns)

    def strays(self) -> NDArray[np.bool_]:
        """Flag the dates so far from their site's others that they are most likely mistyped."""
        day, series = pl.col("day"), ("site", "target")
        distance = (day - day.median()).abs()
        limit = (_STRAY_SPREADS * distance.median()).clip(lower_bound=STRAY_DAYS)
        return self.table.select((distance > limit).over(series)).to_series().to_numpy()

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            window_of=self.window_of[chosen],
            target_of=self.target_of[chosen],
            day=self.day[chosen],
        )

    def without_replicates(self) -> Self:
        """Average the dates of one window and target, and put them in that order."""
        keys, group = np.unique(
            self.window_of * len(self.targets) + self.target_of, return_inverse=True
        )
        window_of, target_of = np.divmod(keys, len(self.targets))
        means = np.bincount(group, self.day) / np.bincount(group)
        return replace(self, window_of=window_of, target_of=target_of, day=means)

    def used_windows(self) -> tuple[Windows, Indices]:
        """Return the windows that have a date here, and each date's place among them."""
        used, places = np.unique(self.window_of, return_inverse=True)
        return self.windows.take(used), places

    def of_target(self, target: int) -> tuple[Windows, Floats]:
        """Return a window for each observation of one target, and the days observed."""
        own = self.target_of == target
        return self.windows.take(self.window_of[own]), self.day[own]
