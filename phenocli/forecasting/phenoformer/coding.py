"""Between the world's units and the network's, for training and inference alike. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import InputError, logger_of
from phenocli.forecasting.data import DRIVERS, Dataset, Season, Windows
from phenocli.forecasting.methods import Predictor
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS

if TYPE_CHECKING:
    from phenocli.models.sessions import Session

log = logger_of(__name__)

Singles = NDArray[np.float32]

_SITE_DATA = ("elevation", "latitude", "longitude")
_LEAST_SPREAD = 1e-6  # below this, a standard deviation is the rounding error of a constant
_LEAST_SPREAD_DAYS = 1.0
_PREDICTED_AT_ONCE = 64


@dataclass(frozen=True)
class Coding:
    """What the input channels and the outputs are, and their scales in the training data."""

    season: Season
    wanted: int
    # The channels, in this order.
    drivers: list[str]
    site_data: list[str]
    spring_species: list[str]
    input_means: list[float]
    input_gains: list[float]  # 1 / standard deviation, or 0 where there was nothing to learn from
    # The outputs: which of the data set's targets each one is.
    targets: list[int]
    day_means: list[float]
    day_spreads: list[float]

    @classmethod
    def fit(cls, train: Dataset, *, helpers: bool, site_data: bool, spring_days: bool) -> Self:
        if not helpers:
            train = train.where(train.target_of < train.wanted)
        targets = np.unique(train.target_of).tolist()
        rows, days = mean_days(train, targets)
        windows = train.windows.take(rows)
        drivers = [name for name in DRIVERS if _is_mostly_known(_driver(windows, name))]
        sites = [name for name in _SITE_DATA if site_data and _is_telling(getattr(windows, name))]
        species = [train.targets[target].species for target in targets if spring_days]
        scales = [_mean_and_gain(values) for values in _channels(windows, drivers, sites, species)]
        return cls(
            season=windows.season,
            wanted=int(train.wanted),
            drivers=drivers,
            site_data=sites,
            spring_species=species,
            input_means=[mean for mean, _ in scales],
            input_gains=[gain for _, gain in scales],
            targets=targets,
            day_means=np.nanmean(days, axis=0).tolist(),
            day_spreads=np.maximum(np.nanstd(days, axis=0), _LEAST_SPREAD_DAYS).tolist(),
        )

    @classmethod
    def restore(cls, values: dict[str, Any]) -> Self:
        """Rebuild from `asdict`. A damaged record raises here, and not at the first prediction."""
        coding = cls(**{name: values[name] for name in cls.__dataclass_fields__})
        channels = len(coding.drivers) + len(coding.site_data) + len(coding.spring_species)
        inputs = np.array([coding.input_means, coding.input_gains], dtype=float)
        outputs = np.array([coding.day_means, coding.day_spreads], dtype=float)
        if not (
            inputs.shape == (2, channels)
            and outputs.shape == (2, len(coding.targets))
            and set(coding.drivers) <= set(DRIVERS)
            and set(coding.site_data) <= set(_SITE_DATA)
            and all(isinstance(number, int) for number in (coding.wanted, *coding.targets))
            and 0 <= min(coding.targets) < coding.wanted
        ):
            raise ValueError("PhenoFormer's inputs and outputs do not add up")
        return coding

    def require_inputs(self, windows: Windows) -> None:
        """Refuse weather without a driver that was trained on, and warn of lesser gaps."""
        names = [*self.drivers, *self.site_data]
        channels = _channels(windows, self.drivers, self.site_data, [])
        for name, values in zip(names, channels, strict=True):
            unknown = int(np.isnan(values[:, 0]).sum())
            if name in self.drivers and unknown:
                raise InputError(
                    f"This PhenoFormer was trained with {name}, which the weather lacks. "
                    "Add it, or train on weather like this."
                )
            if unknown:
                log.warning("PhenoFormer assumes a mean %s for %d site-years.", name, unknown)

    def encode(self, windows: Windows) -> Singles:
        """Return standardised (windows, channels, DAYS). What is unknown is the mean, 0."""
        channels = _channels(windows, self.drivers, self.site_data, self.spring_species)
        inputs = np.empty((len(windows), len(channels), DAYS), np.float32)
        for index, values in enumerate(channels):
            inputs[:, index] = (values - self.input_means[index]) * self.input_gains[index]
        return np.nan_to_num(inputs, copy=False)

    def encode_days(self, days: Floats) -> Singles:
        return ((days - self.day_means) / self.day_spreads).astype(np.float32)

    def decode_days(self, outputs: Singles) -> Floats:
        """Return day numbers of shape (windows, wanted targets)."""
        return self.by_wanted_target(outputs * np.array(self.day_spreads) + self.day_means)

    def by_wanted_target(self, by_output: NDArray[np.floating[Any]]) -> Floats:
        """Turn a column per output into one per wanted target; NaN for one never observed."""
        result = np.full((len(by_output), self.wanted), np.nan)
        for output, target in enumerate(self.targets):
            if target < self.wanted:
                result[:, target] = by_output[:, output]
        return result


def mean_days(data: Dataset, targets: Sequence[int]) -> tuple[Indices, Floats]:
    """Return the windows with any of the sorted `targets`, and each one's mean day there or NaN."""
    data = data.where(np.isin(data.target_of, targets)).without_replicates()
    rows, row_of = np.unique(data.window_of, return_inverse=True)
    days = np.full((len(rows), len(targets)), np.nan)
    days[row_of, np.searchsorted(targets, data.target_of)] = data.day
    return rows, days


def _channels(
    windows: Windows, drivers: list[str], site_data: list[str], spring_species: list[str]
) -> list[Floats]:
    """Return (windows, DAYS) for each driver, then (windows, 1) for what is the same every day."""
    unseen = np.full(len(windows), np.nan)
    return [
        *(_driver(windows, name) for name in drivers),
        *(getattr(windows, name)[:, None] for name in site_data),
        *(windows.spring_days.get(species, unseen)[:, None] for species in spring_species),
    ]


def _driver(windows: Windows, name: str) -> Floats:
    return windows.weather[:, DRIVERS.index(name)]


def _is_mostly_known(values: Floats) -> bool:
    return bool(np.isnan(values).mean() <= 0.5)


def _is_telling(values: Floats) -> bool:
    return _is_mostly_known(values) and bool(np.nanstd(values) > _LEAST_SPREAD)


def _mean_and_gain(values: Floats) -> tuple[float, float]:
    known = values[~np.isnan(values)]
    if not known.size or (spread := float(known.std())) <= _LEAST_SPREAD:
        return 0.0, 0.0
    return float(known.mean()), 1 / spread


class ExportedPhenoFormer(Predictor):
    """Predicts with an ONNX file. `values` is the JSON part of `PhenoFormer.state()`."""

    def __init__(self, session: "Session", values: dict[str, Any]) -> None:
        self._session, self._coding = session, Coding.restore(values)
        self.device = session.device

    def predict(self, windows: Windows) -> Floats:
        """Return day numbers of shape (windows, wanted targets)."""
        self._coding.require_inputs(windows)
        inputs = self._coding.encode(windows)
        outputs = np.empty((len(inputs), len(self._coding.targets)), np.float32)
        for start in range(0, len(inputs), _PREDICTED_AT_ONCE):
            batch = slice(start, start + _PREDICTED_AT_ONCE)
            outputs[batch] = self._session.run(inputs[batch])
        return self._coding.decode_days(outputs)
