"""Winter chill by the Dynamic Model, and PhenoFlex, which lets that chill release heat.

Both run by the hour, as in chillR: the Dynamic Model of Fishman et al. (1987), and PhenoFlex of
Luedeling et al. (2021). Hours follow a sine wave about the daily mean.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from phenocli.forecasting.data import FIRST_DAY, TMAX, TMEAN, TMIN, Dataset, Season, Windows
from phenocli.forecasting.methods import Arrays, DateModel, FitSettings
from phenocli.frames.parallel import parallel_map
from phenocli.numeric import Floats

Parameters = Mapping[str, float]

PHENOFLEX_PARAMETERS = ("yc", "zc", "s1", "Tu", "E0", "E1", "A0", "A1", "Tf", "Tc", "Tb", "slope")
DYNAMIC_MODEL = {"E0": 4153.5, "E1": 12888.8, "A0": 139500, "A1": 2.567e18, "Tf": 4, "slope": 1.6}
_KELVIN = 273  # as the model rounds it
_USUAL_SWING_C = 4.5  # from the mean to the extremes, where the weather has none
_WAVE = np.sin(2 * np.pi * (np.arange(24) - 9) / 24)[:, None]  # warmest at 15:00
_CHILL_BEGINS_DAY = -60  # 1 November

# What calibration tries. `Tc` keeps chillR's default, since spring days are never so hot.
_CHILL_SHIFTS_C = 0, 2, 4  # of the Dynamic Model's response, for plants of warm winters
_STEEPNESS = 0.15, 0.4, 1.0
_BASES_C, _OPTIMA_C, _CRITICAL_C = (0, 2, 4, 7), (18, 22, 25, 28), 36
_LEADS_DAYS = range(10, 131, 8)  # `yc` is the chill usually reached so long before the date
_MOST_DATES = 500  # a larger set is calibrated on a sample


def daily_portions(tmean_c: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """Return about the chill portions that the Dynamic Model gives a day of this mean.

    It is 0 below -5 C and above 15 C. The plateau from 0 to 10 C is the model's mean on the weather
    of the orchard sets. The slopes are gentler than its own, since days differ in their swing.
    """
    return np.asarray(0.77 * (2 - np.abs(tmean_c - 5) / 5).clip(0, 1))


def chill_portions(weather: Floats, parameters: Parameters = DYNAMIC_MODEL) -> Floats:
    """Return (windows, days): the portions summed up to the end of each day."""
    return np.column_stack([chill[-1] for _, chill in _hourly_chill(weather, parameters)])


def _hours_c(weather: Floats) -> Iterator[Floats]:
    """Yield each day's temperatures, as (24, windows)."""
    swings = np.nan_to_num((weather[:, TMAX] - weather[:, TMIN]) / 2, nan=_USUAL_SWING_C)
    for mean, swing in zip(weather[:, TMEAN].T, swings.T, strict=True):
        yield mean + swing * _WAVE


def _hourly_chill(weather: Floats, p: Parameters) -> Iterator[tuple[Floats, Floats]]:
    """Yield each day's temperatures, and the portions summed before each hour and after the last.

    Cold builds up a precursor, and warmth breaks it down. Each time that it reaches 1, a share of
    it becomes a chill portion for good.
    """
    precursor, total = np.zeros((2, len(weather)))
    for hours in _hours_c(weather):
        kelvin = hours + _KELVIN
        balance = p["A0"] / p["A1"] * np.exp((p["E1"] - p["E0"]) / kelvin)
        kept = np.exp(-p["A1"] * np.exp(-p["E1"] / kelvin))
        gained, share = balance * (1 - kept), _transition(kelvin, p["Tf"] + _KELVIN, p["slope"])
        portions = [total]
        for hour in range(24):
            precursor = precursor * kept[hour] + gained[hour]
            portions.append(precursor * share[hour] * (precursor >= 1))
            precursor -= portions[-1]
        chill = np.cumsum(portions, axis=0)
        total = chill[-1]
        yield hours, chill


def _transition(value: Floats, middle: float, slope: float) -> Floats:
    """Return the models' sigmoid: 0 for a value of 0, and a half at `middle`."""
    exponent = slope * middle * (value - middle) / np.maximum(value, 1e-9)
    return np.asarray(1 / (1 + np.exp(-exponent.clip(-40, 40))))


def _heat(hours_c: Floats, base: float, optimum: float, critical: float) -> Floats:
    """Return growing degree hours (Anderson et al. 1986), scaled to 1 at the optimum."""
    rising = (1 - np.cos(np.pi * np.interp(hours_c, (base, optimum), (0, 1)))) / 2
    falling = 1 - np.sin(np.pi / 2 * np.interp(hours_c, (optimum, critical), (0, 1)))
    return np.where(hours_c <= optimum, rising, falling)


def _heat_sums(weather: Floats, p: Parameters) -> Floats:
    """Return (windows, days): the heat that chill has released, up to the end of each day."""
    daily = [
        (_heat(hours, p["Tb"], p["Tu"], p["Tc"]) * _transition(chill[:-1], p["yc"], p["s1"])).sum(0)
        for hours, chill in _hourly_chill(weather, p)
    ]
    return np.column_stack(daily).cumsum(axis=1)


@dataclass(frozen=True)
class PhenoFlex(DateModel):
    """The date is the day on which heat reaches `zc`. Heat counts as chill nears `yc`."""

    parameters: Sequence[Parameters | None]  # by target

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        def fit_target(target: int) -> Parameters | None:
            windows, days = train.of_target(target)
            step = len(days) // _MOST_DATES + 1
            rows = (days - FIRST_DAY["spring"]).clip(0, windows.weather.shape[2] - 1)
            return _calibrate(windows.weather[::step], rows[::step]) if len(days) else None

        return cls(list(parallel_map(fit_target, range(train.wanted), settings.workers)))

    def predict(self, windows: Windows) -> Floats:
        days = np.full((len(windows), len(self.parameters)), np.nan)
        for target, own in enumerate(self.parameters):
            if own:
                with np.errstate(all="ignore"):  # a user's parameters may be anything
                    is_reached = _heat_sums(windows.weather, own) >= own["zc"]
                first = is_reached.argmax(axis=1) + FIRST_DAY["spring"]
                days[:, target] = np.where(is_reached.any(axis=1), first, np.nan)
        return days

    def first_day(self, target: int, season: Season) -> int:
        return _CHILL_BEGINS_DAY

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {"parameters": self.parameters}, {}

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        sets = values["parameters"]
        return cls(
            [own and {name: float(own[name]) for name in PHENOFLEX_PARAMETERS} for own in sets]
        )


def _shifted_chill(shift_c: float) -> Parameters:
    """Return the Dynamic Model, stretched so that its best temperature of 8 C moves up."""
    stretch = 1 + shift_c / (_KELVIN + 8)
    energies = {name: DYNAMIC_MODEL[name] * stretch for name in ("E0", "E1")}
    return DYNAMIC_MODEL | energies | {"Tf": DYNAMIC_MODEL["Tf"] + shift_c}


def _calibrate(weather: Floats, rows: Floats) -> Parameters:
    """Return the grid's parameters with the least squared error. It is searched by whole days."""
    hours = np.stack(list(_hours_c(weather)), axis=2)
    responses = list(product(_BASES_C, _OPTIMA_C))
    heat = np.array([_heat(hours, *response, _CRITICAL_C).sum(axis=0) for response in responses])
    on_the_day = np.arange(len(rows)), rows.round().astype(np.intp)
    trials: list[tuple[float, Parameters]] = []
    for chill_model in map(_shifted_chill, _CHILL_SHIFTS_C):
        chill = chill_portions(weather, chill_model)
        starts = (int(np.median(rows)) - np.array(_LEADS_DAYS)).clip(min=0)
        needs = np.unique(np.median(chill, axis=0)[starts].clip(min=1).round(1))
        for yc, s1 in product(needs.tolist(), _STEEPNESS):
            sums = (heat * _transition(chill, yc, s1)).cumsum(axis=2)
            zc = np.median(sums[:, *on_the_day], axis=1) * (1 - 1e-9)
            losses = (((sums < zc[:, None, None]).sum(axis=2) - rows) ** 2).mean(axis=1)
            base, optimum = responses[losses.argmin()]
            own = {"yc": yc, "s1": s1, "Tb": base, "Tu": optimum, "Tc": _CRITICAL_C}
            trials.append((losses.min(), {**chill_model, **own}))
    best = min(trials, key=lambda trial: trial[0])[1]
    threshold = np.median(_heat_sums(weather, best)[on_the_day]) * (1 - 1e-9)
    return {**best, "zc": float(threshold)}
