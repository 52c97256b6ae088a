"""The two simplest date models, which any other has to beat."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from phenocli.forecasting.data import TMEAN, Dataset, Windows
from phenocli.forecasting.method import Arrays, DateModel, FitSettings
from phenocli.numeric import Floats

_FIRST_OF_MARCH, _LAST_OF_MAY = 60, 151
# A line through two dates fits their noise exactly, and its slope can be anything.
_FEWEST_FOR_A_SLOPE = 3
_LEAST_SPREAD_C = 0.01


@dataclass(frozen=True)
class Null(DateModel):
    """Each target's mean day in the training data, whatever the weather."""

    mean_days: Floats

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        days = (train.day[train.target_of == target] for target in range(train.wanted))
        return cls(np.array([own.mean() if len(own) else np.nan for own in days]))

    def predict(self, windows: Windows) -> Floats:
        return np.tile(self.mean_days, (len(windows), 1))

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {}, {"mean_days": self.mean_days}

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        return cls(arrays["mean_days"].astype(np.float64).reshape(-1))


@dataclass(frozen=True)
class Linear(DateModel):
    """A least-squares line from the mean temperature of March to May to a spring day."""

    lines: Floats  # (targets, 2): days per degree C, and the day at 0 degrees C

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        warmth_c = _spring_warmth_c(train.windows)[train.window_of]
        chosen = (train.target_of == target for target in range(train.wanted))
        return cls(np.array([_fit_line(warmth_c[own], train.day[own]) for own in chosen]))

    def predict(self, windows: Windows) -> Floats:
        slopes, intercepts = self.lines.T
        days = np.outer(_spring_warmth_c(windows), slopes) + intercepts
        return np.asarray(np.clip(days, windows.day_numbers[0], windows.day_numbers[-1]))

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {}, {"lines": self.lines}

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        return cls(arrays["lines"].astype(np.float64).reshape(-1, 2))


def _spring_warmth_c(windows: Windows) -> Floats:
    numbers = windows.day_numbers
    in_spring = (numbers >= _FIRST_OF_MARCH) & (numbers <= _LAST_OF_MAY)
    return np.asarray(windows.weather[:, TMEAN, in_spring].mean(axis=1))


def _fit_line(warmth_c: Floats, days: Floats) -> tuple[float, float]:
    """Return slope and intercept. Data that cannot show a slope get a flat line at their mean."""
    if len(days) == 0:
        return np.nan, np.nan
    if len(days) < _FEWEST_FOR_A_SLOPE or warmth_c.std() < _LEAST_SPREAD_C:
        return 0.0, float(days.mean())
    slope, intercept = np.polyfit(warmth_c, days, 1)
    return float(slope), float(intercept)
