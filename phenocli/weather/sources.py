"""Several sources of a station's weather: the first wins, and later ones fill its gaps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np

from phenocli.errors import logger_of
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import YEAR_DAYS
from phenocli.tables.cells import name_key
from phenocli.weather.station import (
    DAY,
    NOWHERE,
    ROUNDING,
    TEMPERATURES,
    TMEAN,
    VARIABLES,
    ConflictError,
    Records,
    Station,
    day_span,
    is_stuck,
    join_records,
)

log = logger_of(__name__)

_FEWEST_SHARED_DAYS = 14  # a choice: with fewer, a bias is mostly one spell of weather
# The bias is averaged over a Gaussian window round each date, in which the whole year's bias
# counts as some days. Both were chosen on three pairs of stations; see docs/accuracy.md.
_WINDOW_SD_DAYS, _PRIOR_DAYS = 30, 10
_SEASONAL_BIAS_SD_C = 1.0  # how far the seasons' biases lay from the year's, in those pairs
# Assumed, not measured: a forecast's error starts at 1 C, and is the climate's own 4 C on day 16.
_FORECAST_ERROR_C, _FORECAST_ERROR_C_PER_DAY = 1.0, 0.2
_RAIN_RATIOS = 0.5, 2.0  # a choice: a gauge that differs more is more likely blocked than right


@dataclass(frozen=True)
class _Bias:
    """What turns a source's values into the station's."""

    offsets: Floats  # (days, VARIABLES), for temperatures
    factors: Floats  # (VARIABLES,), for rain and vpd
    error_c: Floats  # (days,): the standard error of tmean that remains

    @classmethod
    def between(cls, own: Floats, other: Floats, days: range) -> Self:
        """Compare the days that both have."""
        offsets, factors = np.zeros(own.shape), np.ones(len(VARIABLES))
        error_c = np.zeros(len(days))
        day_of_year = ((np.asarray(days) - 1) % YEAR_DAYS).astype(np.intp)
        for variable, (ours, theirs) in enumerate(zip(own.T, other.T, strict=True)):
            shared = ~np.isnan(differences := ours - theirs)
            unsure = np.zeros(len(days))
            if variable >= TEMPERATURES.stop:
                if shared.sum() >= _FEWEST_SHARED_DAYS and theirs[shared].sum() > 0:
                    ratio = ours[shared].sum() / theirs[shared].sum()
                    factors[variable] = np.clip(ratio, *_RAIN_RATIOS)
            elif shared.sum() >= _FEWEST_SHARED_DAYS:
                bias, bias_variance = _seasonal_mean(day_of_year[shared], differences[shared])
                offsets[:, variable], unsure = bias[day_of_year], bias_variance[day_of_year]
            elif variable != TMEAN:  # a station with means alone shifts the extremes by as much
                offsets[:, variable] = offsets[:, TMEAN]
            if variable == TMEAN and shared.any():
                variance = np.mean((differences - offsets[:, TMEAN])[shared] ** 2)
                error_c = np.sqrt(variance + unsure)
        return cls(offsets, factors, error_c)


def combine(name: str, files: Sequence[Sequence[Records]], as_of: date | None) -> Station:
    """Make one station of its files' rows. What any source measured comes before all forecasts."""
    known = (part.coordinates for parts in files for part in parts)
    where = next((one for one in known if not math.isnan(one.latitude)), NOWHERE)
    sources = _as_sources([kept for parts in files if (kept := _known_on(as_of, parts))])
    parts = [part for source in sources for part in source]
    if not parts:
        return Station(name, day_span(files[0]).start, np.empty((0, len(VARIABLES))), where)
    days = day_span(parts)
    measured = [_values(source, days, is_forecast=False) for source in sources]
    # Somebody may type one table of constant weather to try a model. No logger means it so.
    may_be_constant = len(sources) == 1 and all(part.is_daily for part in parts)
    stuck = [np.flatnonzero(is_stuck(own, may_be_constant=may_be_constant)) for own in measured]
    for source, values, rows in zip(sources, measured, stuck, strict=True):
        values[rows, TEMPERATURES] = np.nan
        _report_stuck(name, source, days.start + rows)
    station = Station(name, days.start, measured[0], where, days.start + np.hstack(stuck))
    if len(sources) == 1 and not any(part.is_forecast for part in parts):
        return station
    biases = [_Bias(np.zeros(station.values.shape), np.ones(len(VARIABLES)), np.zeros(len(days)))]
    for source, values in zip(sources[1:], measured[1:], strict=True):
        # Days that an earlier stand-in filled count too, so that a third source needs no overlap
        # with the first.
        biases.append(_Bias.between(station.values, values, days))
        _report(source, _fill(station, values, biases[-1], 0), biases[-1])
    for source, bias in zip(sources, biases, strict=True):
        forecast = _values(source, days, is_forecast=True)
        lead_days = np.logical_or.accumulate(~np.isnan(forecast[:, TMEAN])).cumsum() - 1
        error_c = _FORECAST_ERROR_C + _FORECAST_ERROR_C_PER_DAY * lead_days
        station.is_forecast[_fill(station, forecast, bias, error_c)] = True
    return station


def _known_on(as_of: date | None, parts: Sequence[Records]) -> list[Records]:
    """Leave out later measurements, and forecasts that begin later, which were issued later."""
    if as_of is None:
        return list(parts)
    kept = []
    for part in parts:
        is_past = part.stamps // DAY <= as_of.toordinal()
        if is_past.all() or (part.is_forecast and is_past.any()):
            kept.append(part)
        elif is_past.any():
            kept.append(part.take(np.flatnonzero(is_past)))
    return kept


def _as_sources(files: Sequence[list[Records]]) -> list[list[Records]]:
    """Join each file to the source before it, unless they differ on a day that both have."""
    sources: list[list[Records]] = []
    for parts in files:
        if sources and _continues(sources[-1], parts):
            sources[-1] += parts
        else:
            sources.append(parts)
    return sources


def _continues(source: Sequence[Records], parts: Sequence[Records]) -> bool:
    names = set(map(name_key, {part.station for part in (*source, *parts)}))
    if len(names - {""}) > 1:
        return False
    days = day_span(parts)
    earlier = [one for one in source if one.days.start < days.stop and one.days.stop > days.start]
    both = day_span([*earlier, *parts])
    try:
        join_records([*earlier, *parts], both)
    except ConflictError:
        return False
    if not earlier or "" not in names:  # a station's own mean may join its extremes
        return True
    first, second = (join_records(rows, both) for rows in (earlier, parts))
    return not (np.abs(first - second) > ROUNDING).any()


def _values(source: Sequence[Records], days: range, *, is_forecast: bool) -> Floats:
    return join_records([part for part in source if part.is_forecast == is_forecast], days)


def _seasonal_mean(day_of_year: Indices, differences: Floats) -> tuple[Floats, Floats]:
    """Return the bias on each day of the year, and its variance from the lack of days near it.

    Far from all shared days it is their mean, shrunk to zero as far as that may be seasonal.
    """
    apart = np.abs(np.subtract.outer(np.arange(366), np.arange(366)))
    window = np.exp(-0.5 * (np.minimum(apart, 366 - apart) / _WINDOW_SD_DAYS) ** 2)
    weight = window @ np.bincount(day_of_year, minlength=366) + _PRIOR_DAYS
    variance = _PRIOR_DAYS / weight * min(differences.var(), _SEASONAL_BIAS_SD_C**2)
    mean = differences.mean()
    prior = mean**3 / (mean**2 + variance) if mean else 0
    total = window @ np.bincount(day_of_year, differences, 366) + _PRIOR_DAYS * prior
    return total / weight, variance


def _fill(station: Station, values: Floats, bias: _Bias, error_c: Floats | float) -> Indices:
    """Put corrected values into a station's gaps. Return the days that gained a temperature."""
    gaps = np.isnan(station.values) & ~np.isnan(values)
    station.values[gaps] = (values * bias.factors + bias.offsets)[gaps]
    days = np.flatnonzero(gaps[:, TMEAN])
    station.error_c[days] = np.hypot(bias.error_c, error_c)[days]
    return days


def _file_names(source: Sequence[Records]) -> str:
    return ", ".join(dict.fromkeys(part.file for part in source))


def _report_stuck(station: str, source: Sequence[Records], days: Indices) -> None:
    if len(days):
        latest = np.split(days, np.flatnonzero(np.diff(days) > 1) + 1)[-1]
        log.warning(
            "%s: the temperature%s stands still on %d days, last from %s to %s, as if the sensor "
            "were stuck or buried. Those days count as missing.",
            *(_file_names(source), f" of {station}" if station else "", len(days)),
            *map(date.fromordinal, latest[[0, -1]].tolist()),
        )


def _report(source: Sequence[Records], filled: Indices, bias: _Bias) -> None:
    files = _file_names(source)
    if len(filled):
        shift = bias.offsets[filled, TMEAN].mean()
        how = f"corrected by {shift:+.1f} °C on average" if shift else "as they are"
        log.info("%s supplies %d day(s) of temperature, %s.", files, len(filled), how)
    elif not any(part.is_forecast for part in source):
        log.warning(
            "%s adds no day to the weather before it. If it is for another site, "
            "name the stations in a site column.",
            files,
        )
