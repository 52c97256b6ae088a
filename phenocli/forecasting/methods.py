"""The methods by name. Each is imported only when it is used."""

from collections.abc import Sequence

from phenocli.errors import UsageError, suggest
from phenocli.forecasting.data import Season
from phenocli.forecasting.method import DateModel
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.tables.cells import name_key

AUTO = "auto"
_FORESTS = ("rf-daily", "rf-monthly", "gbm-daily", "gbm-monthly")
NETWORKS = tuple(f"phenoformer-{variant}" for variant in "abcdef")
METHODS = (AUTO, *PROCESSES, "null", "linear", *_FORESTS, *NETWORKS)
_GROUPS = {
    "all": METHODS,
    "process": tuple(PROCESSES),
    "baselines": ("null", "linear", *_FORESTS),
    "phenoformer": ("phenoformer-e",),
}
_ONLY_IN = {name: process.season for name, process in PROCESSES.items()} | {
    "linear": "spring",
    "phenoformer-f": "autumn",
}


def resolve_methods(names: Sequence[str]) -> list[str]:
    """Spell the names our way, with groups such as `all` written out."""
    known = {name_key(name): (name,) for name in METHODS} | _GROUPS
    for name in names:
        if name_key(name) not in known:
            hint = suggest(name, [*METHODS, *_GROUPS]) or " docs/forecast.md lists them."
            raise UsageError(f"There is no --method {name}.{hint}")
    return list(dict.fromkeys(method for name in names for method in known[name_key(name)]))


def serves(method: str, season: Season) -> bool:
    return _ONLY_IN.get(method, season) == season


def model_class(method: str) -> type[DateModel]:
    if method == AUTO:
        from phenocli.forecasting.auto.model import Auto

        return Auto
    if method in PROCESSES:
        from phenocli.forecasting.process.model import ProcessModel

        return ProcessModel
    if method in _FORESTS:
        from phenocli.forecasting.forests import Forest

        return Forest
    if method in NETWORKS:
        from phenocli.forecasting.phenoformer.model import PhenoFormer

        return PhenoFormer
    from phenocli.forecasting.baselines import Linear, Null

    return {"null": Null, "linear": Linear}[method]
