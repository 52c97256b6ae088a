"""What every method of predicting dates provides, and the methods by name."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from phenocli.errors import UsageError, setting, suggest
from phenocli.forecasting.data import CORE_START_DAY, Dataset, Season, Windows
from phenocli.forecasting.process.catalogue import HEAT_SUMS, PROCESSES
from phenocli.numeric import Floats
from phenocli.tables.cells import name_key

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class FitSettings:
    seed: int = 0
    workers: int | None = None
    device: str = "auto"
    epochs: int = 300  # the most that a network trains for
    prior: Floats | None = None  # for `auto`, in place of the shipped one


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


AUTO, PHENOFLEX, MEAN_DATE = "auto", "PhenoFlex", "null"
_FORESTS = ("rf-daily", "rf-monthly", "gbm-daily", "gbm-monthly")
NETWORKS = tuple(f"phenoformer-{variant}" for variant in "abcdef")
METHODS = (AUTO, *PROCESSES, PHENOFLEX, "null", "linear", *_FORESTS, *NETWORKS)
_GROUPS = {
    "all": METHODS,
    "process": tuple(PROCESSES),
    "baselines": ("null", "linear", *_FORESTS),
    "phenoformer": ("phenoformer-e",),
}
_ONLY_IN = {name: process.season for name, process in PROCESSES.items()} | {
    "linear": "spring",
    PHENOFLEX: "spring",
    "phenoformer-f": "autumn",
}


def resolve_methods(names: Sequence[str]) -> list[str]:
    """Spell the names our way, with groups such as `all` written out."""
    known = {name_key(name): (name,) for name in METHODS} | _GROUPS
    for name in names:
        if name_key(name) not in known:
            hint = suggest(name, [*METHODS, *_GROUPS]) or " docs/methods/forecasts.md lists them."
            raise UsageError(f"There is no {setting('method', name)}.{hint}")
    return list(dict.fromkeys(method for name in names for method in known[name_key(name)]))


def serves(method: str, season: Season) -> bool:
    return _ONLY_IN.get(method, season) == season or (season == "ripening" and method in HEAT_SUMS)


def model_class(method: str) -> type[DateModel]:
    """Return the class of a method, importing it only now. KeyError if there is none."""
    if method not in METHODS:
        raise KeyError(method)
    if method == AUTO:
        from phenocli.forecasting.auto.model import Auto

        return Auto
    if method == PHENOFLEX:
        from phenocli.forecasting.chill import PhenoFlex

        return PhenoFlex
    if method in PROCESSES:
        from phenocli.forecasting.process.model import ProcessModel

        return ProcessModel
    if method in NETWORKS:
        from phenocli.forecasting.phenoformer.model import PhenoFormer

        return PhenoFormer
    from phenocli.forecasting.baselines import Forest, Linear, Null

    return {"null": Null, "linear": Linear}.get(method, Forest)
