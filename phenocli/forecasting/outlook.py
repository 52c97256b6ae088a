"""One season's model at each place: a date and its interval for each year and target.

Weather that is not known for certain is run in several scenarios. Days to come and long gaps take
the weather of other years, and forecast or borrowed days get errors of their known size.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from statistics import NormalDist, median
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from phenocli.errors import InputError, setting
from phenocli.forecasting.data import DAYLENGTH, DRIVERS, FIRST_DAY, TMAX, TMEAN, Season
from phenocli.forecasting.datasets import SpringDays, with_spring_days
from phenocli.forecasting.forecaster import SeasonModel
from phenocli.forecasting.places import PAST_YEARS, Place, has_long_gap, make_windows
from phenocli.forecasting.scores import COVERAGE
from phenocli.numeric import Floats
from phenocli.seasons.calendar import DAYS, to_date, year_start

NEVER_REACHED, WEATHER_GAP = "never_reached", "weather_gap"
NO_WEATHER, NEEDS_PAST_YEARS = "no_weather", "needs_past_years"
OTHER_CLIMATE = "other_climate"
CHANCE_DAYS = {"chance_7d": 7, "chance_14d": 14}

Row = dict[str, Any]  # of the dates table, without its empty cells

_WARMING_C_A_YEAR = 0.03  # removed the bias of forecasts 60 days ahead, in trials on 12 orchards
_AFTERMATH_DAYS = 30  # how far past the usual date another year's weather must reach
_LEAD_DAYS = 100  # a season this near is forecast unasked
_EXTREME_C = 8.0  # chosen to lie beyond any real season's anomaly
_SETTLED_DAYS = 2  # a date that those extremes move by less is given
_YEARS_FOR_SPREAD = 3  # fewer cannot show how years differ, so each also runs colder and warmer
_USUAL_ANOMALY_C = 1.5  # chosen as a season's usual anomaly
_LONGEST_GAP_SHARE = 0.5  # of the days that lead up to a date; with more, it is other years' date
_ERROR_SPELL_DAYS = 7  # chosen: a weather forecast errs in one direction for about a week
_ERROR_SCENARIOS = 10
_NORMAL_DRAWS = np.array([NormalDist().inv_cdf((n + 0.5) / 200) for n in range(200)])
_WINDOWS_AT_ONCE = 1000  # chosen for speed: 20 MB of weather
# Chosen: the error grows by about what a degree does to spring, and soon says nothing.
_DAYS_A_DEGREE_AWAY, FARTHEST_CLIMATE_C = 2.0, 7.0


@dataclass(frozen=True)
class _Weather:
    scenarios: list[Floats]  # of one window, alike where the weather is certain
    known_rows: int
    is_borrowed: bool = False  # other years stand in for the days that are not known
    is_invented: bool = False  # no year can, so the days to come are very cold, and very warm


def forecast_rows(outlooks: Iterable["Outlook"], spring_days: SpringDays) -> Iterator[Row]:
    """Forecast at places that share a model. Several go through it together, which is faster."""
    for batch in _batches(outlooks):
        model, season = batch[0].model, batch[0].season
        weathers = [(one.place, year, own) for one in batch for year, own in one.weathers.items()]
        site_years = [(place, year) for place, year, own in weathers for _ in own.scenarios]
        days = spread = np.empty((0, len(model.wanted)))
        if site_years:
            windows = with_spring_days(make_windows(site_years, season), spring_days)
            windows.weather[:, :DAYLENGTH] = [one for *_, own in weathers for one in own.scenarios]
            days, own_spread = model.predictor.predict_with_spread(windows)
            spread = np.full(days.shape, model.error_days) if own_spread is None else own_spread
        ends = np.cumsum([one.window_count for one in batch])
        for one, *predicted in zip(
            batch, np.split(days, ends), np.split(spread, ends), strict=False
        ):
            yield from one.rows(*predicted)


def _batches(outlooks: Iterable["Outlook"]) -> Iterator[list["Outlook"]]:
    batch, windows = [], 0
    for outlook in outlooks:
        batch.append(outlook)
        windows += outlook.window_count
        if windows >= _WINDOWS_AT_ONCE:
            yield batch
            batch, windows = [], 0
    if batch:
        yield batch


@dataclass(frozen=True)
class Outlook:
    """What is asked of one season's model at one place."""

    model: SeasonModel
    season: Season
    place: Place
    years: Sequence[int]  # as reported; without any, each season that the weather supports
    as_of: date | None = None  # then the weather ends today, so the coming season is wanted too
    climate_distance_c: float = 0.0  # from the nearest climate that the model was fitted in

    @cached_property
    def asked(self) -> list[tuple[int, int]]:
        """The years of the windows, each with the number of a target."""
        self._check_drivers()
        targets = range(len(self.model.wanted))
        if self.years:
            return [(year - self._report_year(0, t), t) for year in self.years for t in targets]
        return [
            (year, target)
            for year in self.place.history.years
            for target in targets
            if self._is_supported(year, target)
        ]

    @cached_property
    def weathers(self) -> dict[int, _Weather]:
        years = {year for year, _ in self.asked}.intersection(self.place.history.years)
        return {year: self._weather(year) for year in sorted(years) if not self._is_too_far}

    @property
    def window_count(self) -> int:
        return sum(len(weather.scenarios) for weather in self.weathers.values())

    def rows(self, days: Floats, spread: Floats) -> Iterator[Row]:
        """Yield the forecasts, given the model's answers as (scenarios of `weathers`, targets)."""
        variance = np.hypot(spread, _DAYS_A_DEGREE_AWAY * self.climate_distance_c) ** 2
        ends = np.cumsum([len(weather.scenarios) for weather in self.weathers.values()], dtype=int)
        days_in = dict(zip(self.weathers, np.split(days, ends), strict=False))
        errors_in = {
            year: np.sqrt(own.mean(axis=0)).tolist()
            for year, own in zip(self.weathers, np.split(variance, ends), strict=False)
        }
        for year, target in self.asked:
            row = self.model.targets[target]._asdict() | {
                "site": self.place.name,
                "year": self._report_year(year, target),
                "method": self.model.method,
                "season": self.season,
                "window_year": year,
            }
            if year in self.weathers:
                yield row | self._conclude(
                    year, target, days_in[year][:, target], errors_in[year][target]
                )
            else:
                yield row | {"reason": OTHER_CLIMATE if self._is_too_far else NO_WEATHER}

    @property
    def _is_too_far(self) -> bool:
        return self.climate_distance_c > FARTHEST_CLIMATE_C

    def _report_year(self, year: int, target: int) -> int:
        return self.model.timings[target].calendar_year(year, self.place.is_south)

    def _row(self, day: float) -> int:
        return min(max(round(day) - FIRST_DAY[self.season], 0), DAYS - 1)

    def _known_rows(self, year: int) -> int:
        history = self.place.history
        return min(max(history.known_end - int(history.window(year, self.season).start), 0), DAYS)

    @cached_property
    def _first_rows(self) -> list[int]:
        """By target, the row from which a long gap spoils its date."""
        targets = range(len(self.model.wanted))
        return [self._row(self.model.predictor.first_day(t, self.season)) for t in targets]

    @cached_property
    def _has_drivers(self) -> NDArray[np.bool_]:
        """For each day of the history, whether it has all that the model needs."""
        drivers = [DRIVERS.index(name) for name in self.model.predictor.essential_drivers]
        return np.asarray(self.place.history.is_known[drivers].all(axis=0))

    def _check_drivers(self) -> None:
        is_known, site, as_of = self.place.history.is_known, self.place.name, self.as_of
        if as_of and not is_known[TMEAN].any():
            raise InputError(f"The weather of {site} begins after {setting('as_of', as_of)}.")
        for name in self.model.predictor.essential_drivers:
            if not is_known[DRIVERS.index(name)].any():
                raise InputError(
                    f"{self.model.method} needs {name}, which the weather of {site} lacks."
                )

    def _is_supported(self, year: int, target: int) -> bool:
        history = self.place.history
        window, known_rows = history.window(year, self.season), self._known_rows(year)
        first, usual = self._first_rows[target], self._row(self.model.timings[target].usual_day)
        if has_long_gap(history.has_begun[window][first:]):
            return False
        if not known_rows:
            return int(window.start) + usual - history.known_end < _LEAD_DAYS
        return bool(self.as_of) or known_rows > min(first, self._row(1), usual - _LEAD_DAYS)

    def _weather(self, year: int) -> _Weather:
        history, known_rows = self.place.history, self._known_rows(year)
        window = history.window(year, self.season)
        own, is_known = history.values[:, window], history.is_known[:, window]
        latest = max(timing.usual_day for timing in self.model.timings[: len(self.model.wanted)])
        end = self._row(latest + _AFTERMATH_DAYS)
        first = min(self._first_rows)
        rows = np.arange(DAYS)
        is_ahead = rows >= known_rows
        is_needed = ~is_known[TMEAN] & (rows >= first) & (rows < end)
        is_needed[known_rows : max(end, known_rows + 10)] = True
        others = self._other_years(year, is_needed) if is_needed.any() else []
        scenarios = [np.where(is_known, own, other) for other in others] or [own]
        if is_invented := known_rows < DAYS and not others:
            # Then only a date that no weather can move any more may be given.
            scenarios = [
                _warmer(own, np.where(is_ahead, change, 0)) for change in (-_EXTREME_C, _EXTREME_C)
            ]
        elif (errors := history.error_c[window]).any():
            count = math.lcm(len(scenarios), 2) if others else _ERROR_SCENARIOS
            scenarios = [
                _warmer(scenarios[index % len(scenarios)], errors * spell)
                for index, spell in enumerate(_error_spells(count))
            ]
        return _Weather(scenarios, known_rows, bool(others), is_invented)

    def _other_years(self, year: int, is_needed: NDArray[np.bool_]) -> list[Floats]:
        """Return the nearest years that have the needed days, each as warm as if it were `year`."""
        history = self.place.history
        windows = {other: history.window(other, self.season) for other in history.years}
        usable = [
            other
            for other in sorted(windows, key=lambda other: abs(other - year))
            if other != year and not has_long_gap(history.is_measured[windows[other]][is_needed])
        ]
        changes = (
            (-_USUAL_ANOMALY_C, 0, _USUAL_ANOMALY_C) if len(usable) < _YEARS_FOR_SPREAD else (0,)
        )
        return [
            _warmer(history.values[:, windows[other]], _WARMING_C_A_YEAR * (year - other) + change)
            for other in sorted(usable[:PAST_YEARS])
            for change in changes
        ]

    def _conclude(self, year: int, target: int, days: Floats, error: float) -> Row:
        def dated(day: float) -> date | None:
            return to_date(year, day, self.place.is_south) if np.isfinite(day) else None

        history, weather = self.place.history, self.weathers[year]
        today, window = self.as_of or history.last_day, history.window(year, self.season)
        middle, draws = _possible_days(days, error)
        until = self._row(min(middle, DAYS)) + 1
        run_up = slice(self._first_rows[target], min(until, weather.known_rows))
        row: Row = {}
        if has_long_gap(has_drivers := self._has_drivers[window][run_up]):
            has_temperature = history.is_known[TMEAN, window][run_up]
            missing = np.count_nonzero(~has_temperature)
            is_bridged = weather.is_borrowed and (has_drivers == has_temperature).all()
            if not is_bridged or missing > _LONGEST_GAP_SHARE * (until - run_up.start):
                return {"reason": WEATHER_GAP}
            row["remark"] = f"other years stand in for {missing} days without weather"
        is_ahead = until > weather.known_rows
        if weather.is_invented and (is_ahead or not np.ptp(days) <= _SETTLED_DAYS):
            return {"reason": NEEDS_PAST_YEARS}
        if weather.is_borrowed and weather.known_rows < DAYS and (is_ahead or np.ptp(days) > 0.5):
            row |= {
                "weather_until": history.last_day,
                "scenarios": list(filter(None, map(dated, days))),
            }
        if not np.isfinite(middle):
            return row | {"reason": NEVER_REACHED}
        tail = round(len(draws) * (1 - COVERAGE) / 2)
        earliest, latest = float(draws[tail]), float(draws[-1 - tail])
        # Where the day may never come, the interval runs to the end of the season.
        latest = min(latest, max(FIRST_DAY[self.season] + DAYS - 1, middle + 2 * error))
        earliest, latest = max(earliest, middle - DAYS // 2), min(latest, middle + DAYS // 2)
        # Dates are whole days, so rounding an end outwards would hold more than it says.
        earliest, latest = min(np.ceil(earliest), middle), max(np.floor(latest), middle)
        if (
            today
            and (now := today.toordinal() - year_start(year, self.place.is_south) + 1) < latest
        ):
            ahead = draws.round() - now
            row |= {name: np.mean((ahead > 0) & (ahead <= n)) for name, n in CHANCE_DAYS.items()}
            row |= {"today": today, "weather_until": history.last_day}
        return row | {"date": dated(middle), "earliest": dated(earliest), "latest": dated(latest)}


def _possible_days(scenario_days: Floats, error_days: float) -> tuple[float, Floats]:
    """Return the middle day, and equally likely days in order. One that never comes is infinite."""
    if len(scenario_days) == 1:  # a short cut for seasons that are over, as most are
        day = math.inf if math.isnan(scenario_days[0]) else float(scenario_days[0])
        return day, day + error_days * _NORMAL_DRAWS
    days = np.where(np.isnan(scenario_days), np.inf, scenario_days)
    middle = median(days.tolist())
    if math.isfinite(middle):
        # A few past years show less spread than the coming one can have.
        days = middle + (days - middle) * ((len(days) + 1) / (len(days) - 1)) ** 0.5
    return middle, np.sort(np.add.outer(days, error_days * _NORMAL_DRAWS), axis=None)


def _warmer(weather: Floats, change_c: Floats | float) -> Floats:
    changed = weather.copy()
    changed[: TMAX + 1] += change_c
    return changed


@cache
def _error_spells(count: int) -> Floats:
    """Return (count, DAYS) of errors with a spread of 1. Each comes with its opposite."""
    noise = np.random.default_rng(0).normal(size=(count // 2, DAYS + _ERROR_SPELL_DAYS - 1))
    spells = sliding_window_view(noise, _ERROR_SPELL_DAYS, axis=1).sum(axis=2)
    return np.asarray(np.vstack([spells, -spells]) / math.sqrt(_ERROR_SPELL_DAYS))
