"""What every way of predicting dates provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from phenocli.forecasting.data import CORE_START_DAY, Dataset, Season, Windows
from phenocli.numeric import Floats

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class FitSettings:
    seed: int = 0
    workers: int | None = None
    device: str = "auto"
    epochs: int = 300  # the most that a network trains for


class Predictor(ABC):
    """Predicts all the wanted targets of one season."""

    device = "cpu"  # where it really ran

    @abstractmethod
    def predict(self, windows: Windows) -> Floats:
        """Return day numbers of shape (windows, wanted targets); NaN if the day never comes."""

    def predict_with_spread(self, windows: Windows) -> tuple[Floats, Floats | None]:
        """Return the days and, if the model can tell them itself, their standard deviations."""
        return self.predict(windows), None

    @property
    def essential_drivers(self) -> Sequence[str]:
        """The drivers in which a long gap spoils a date."""
        return ("tmean",)

    def first_day(self, target: int, season: Season) -> int:
        """Return the day from which a long gap spoils a date."""
        return CORE_START_DAY[season]


class DateModel(Predictor):
    """A method that can be fitted and saved."""

    @classmethod
    @abstractmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        """Fit `method` on `train`. `validation` may decide when to stop, and nothing else.

        A wanted target may have no observation in `train`; its predictions are then NaN.
        """

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], Arrays]:
        """Return what `restore` needs: small values for JSON, and arrays for safetensors."""

    @classmethod
    @abstractmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        """Rebuild a model. The input is a user's file, so it must never run code or hang."""
