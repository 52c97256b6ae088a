"""One season's model at one place: a date and its interval for each year and target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from phenocli.errors import InputError, setting
from phenocli.forecasting.data import DAYLENGTH, DRIVERS, FIRST_DAY, TMAX, TMEAN, Windows
from phenocli.forecasting.datasets import SpringDays, with_spring_days
from phenocli.forecasting.forecaster import SeasonModel
from phenocli.forecasting.intervals import interval
from phenocli.forecasting.places import Place, has_long_gap, make_windows
from phenocli.numeric import Floats
from phenocli.seasons.calendar import DAYS, Season, to_date

NEVER_REACHED, WEATHER_GAP = "never_reached", "weather_gap"
NO_WEATHER, NEEDS_PAST_YEARS = "no_weather", "needs_past_years"

Row = dict[str, Any]  # of the dates table, without its empty cells

_PAST_YEARS = 20  # older weather is colder than what is to come
_AFTERMATH_DAYS = 30  # how far past the usual date a past year's weather must reach
_LEAD_DAYS = 100  # a season this near is forecast unasked
_EXTREME_C = 8.0  # chosen to lie beyond any real season's anomaly
_YEARS_FOR_SPREAD = 3  # fewer cannot show how years differ, so each also runs colder and warmer
_USUAL_ANOMALY_C = 1.5  # chosen as a season's usual anomaly
_SETTLED_DAYS = 2  # a date that those extremes move by less is given


@dataclass(frozen=True)
class Outlook:
    """One season's model at one place."""

    model: SeasonModel
    season: Season
    place: Place
    spring_days: SpringDays

    def forecasts(self, years: Sequence[int], *, is_current: bool) -> Iterator[Row]:
        """Forecast `years`, or without any, each season that the weather supports.

        With `is_current` the weather ends today, so the coming season is wanted too.
        """
        self._check_drivers()
        history, targets = self.place.history, range(len(self.model.wanted))
        if years:
            asked = [(year - self._report_year(0, t), t) for year in years for t in targets]
        else:
            asked = [
                (year, target)
                for year in history.years
                for target in targets
                if self._is_supported(year, target, is_current)
            ]
        weathers = {year: self._weathers(year) for year, _ in asked if year in history.years}
        if weathers:
            days, own_spread = self.model.predictor.predict_with_spread(self._windows(weathers))
            spread = np.broadcast_to(
                self.model.error_days if own_spread is None else own_spread, days.shape
            )
            ends = np.cumsum([len(weather.versions) for weather in weathers.values()])
            rows = dict(zip(weathers, np.split(np.arange(len(days)), ends[:-1]), strict=True))
        for year, target in asked:
            row = self.model.targets[target]._asdict() | {
                "site": self.place.name,
                "year": self._report_year(year, target),
                "method": self.model.method,
            }
            if year in weathers:
                predicted = days[rows[year], target], float(spread[rows[year][0], target])
                yield row | self._conclude(year, target, weathers[year], *predicted)
            else:
                yield row | {"reason": NO_WEATHER}

    def _report_year(self, year: int, target: int) -> int:
        return self.model.timings[target].calendar_year(year, self.place.is_south)

    def _row(self, day: float) -> int:
        return int(np.clip(round(day) - FIRST_DAY[self.season], 0, DAYS - 1))

    def _known_rows(self, year: int) -> int:
        history = self.place.history
        return int(np.clip(history.known_end - history.window(year, self.season).start, 0, DAYS))

    def _first_row(self, target: int) -> int:
        return self._row(self.model.predictor.first_day(target, self.season))

    def _check_drivers(self) -> None:
        for name in self.model.predictor.essential_drivers:
            if not self.place.history.is_known[DRIVERS.index(name)].any():
                raise InputError(
                    f"{self.model.method} needs {name}, and the weather of {self.place.name} has "
                    f"none (up to {setting('as_of')}, if given)."
                )

    def _is_supported(self, year: int, target: int, is_current: bool) -> bool:
        history = self.place.history
        window, known_rows = history.window(year, self.season), self._known_rows(year)
        first, usual = self._first_row(target), self._row(self.model.timings[target].usual_day)
        if has_long_gap(history.has_begun[window][first:]):
            return False
        if not known_rows:
            return int(window.start) + usual - history.known_end < _LEAD_DAYS
        return is_current or known_rows > min(first, self._row(1), usual - _LEAD_DAYS)

    def _weathers(self, year: int) -> "_Weather":
        """Complete a season that is under way with the weather of each past year."""
        history, known_rows = self.place.history, self._known_rows(year)
        own = history.values[:, history.window(year, self.season)]
        if known_rows == DAYS:
            return _Weather([own], known_rows)
        latest = max(timing.usual_day for timing in self.model.timings[: len(self.model.wanted)])
        needed = slice(known_rows, max(self._row(latest + _AFTERMATH_DAYS), known_rows + 10))
        windows = (history.window(past, self.season) for past in history.years if past < year)
        past = [w for w in windows if not has_long_gap(history.is_known[TMEAN, w][needed])]
        rests = [history.values[:, window] for window in past[-_PAST_YEARS:]]
        is_temperature = np.arange(len(own))[:, None] <= TMAX
        if not rests:  # then only a date that no weather can move any more may be given
            rests = [own + change * is_temperature for change in (-_EXTREME_C, _EXTREME_C)]
        elif len(rests) < _YEARS_FOR_SPREAD:
            changes = (-_USUAL_ANOMALY_C, 0, _USUAL_ANOMALY_C)
            rests = [rest + change * is_temperature for rest in rests for change in changes]
        versions = [np.hstack([own[:, :known_rows], rest[:, known_rows:]]) for rest in rests]
        return _Weather(versions, known_rows, is_invented=not past)

    def _windows(self, weathers: dict[int, "_Weather"]) -> Windows:
        site_years = [(self.place, year) for year, own in weathers.items() for _ in own.versions]
        windows = make_windows(site_years, self.season)
        windows.weather[:, :DAYLENGTH] = [v for own in weathers.values() for v in own.versions]
        return with_spring_days(windows, self.spring_days)

    def _conclude(
        self, year: int, target: int, weather: "_Weather", days: Floats, error: float
    ) -> Row:
        def dated(day: float) -> date | None:
            return to_date(year, day, self.place.is_south) if np.isfinite(day) else None

        history = self.place.history
        earliest, middle, latest = interval(days, error)
        until = self._row(min(middle, DAYS)) + 1
        drivers = [DRIVERS.index(name) for name in self.model.predictor.essential_drivers]
        is_known = np.logical_and.reduce(
            history.is_known[drivers, history.window(year, self.season)]
        )
        if has_long_gap(is_known[self._first_row(target) : min(until, weather.known_rows)]):
            return {"reason": WEATHER_GAP}
        is_ahead = until > weather.known_rows
        if weather.is_invented and (is_ahead or not np.ptp(days) <= _SETTLED_DAYS):
            return {"reason": NEEDS_PAST_YEARS}
        row: Row = {}
        if not weather.is_invented and weather.known_rows < DAYS and (is_ahead or np.ptp(days)):
            scenarios = list(filter(None, map(dated, days)))
            row = {"weather_until": history.last_day, "scenarios": scenarios}
        if not np.isfinite(middle):
            return row | {"reason": NEVER_REACHED}
        # Where the day may never come, the interval runs to the end of the season.
        latest = min(latest, max(FIRST_DAY[self.season] + DAYS - 1, middle + 2 * error))
        earliest, latest = max(earliest, middle - DAYS // 2), min(latest, middle + DAYS // 2)
        # Dates are whole days, so rounding an end outwards would hold more than it says.
        earliest, latest = min(np.ceil(earliest), middle), max(np.floor(latest), middle)
        return row | {"date": dated(middle), "earliest": dated(earliest), "latest": dated(latest)}


@dataclass(frozen=True)
class _Weather:
    versions: list[Floats]  # of one window, alike in their known rows
    known_rows: int
    is_invented: bool = False  # the rest is a very cold and a very warm guess
