"""A process model with parameters for each target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from phenocli.errors import InputError
from phenocli.forecasting.data import FIRST_DAY, Dataset, Season, Windows
from phenocli.forecasting.method import Arrays, DateModel, FitSettings
from phenocli.forecasting.process.calibration import Problem, calibrate
from phenocli.forecasting.process.catalogue import PROCESSES, Process
from phenocli.forecasting.process.kernels import crossing_rows, first_rows
from phenocli.forecasting.process.summer import summer_summary, usual_spring_rows
from phenocli.frames.parallel import parallel_map
from phenocli.numeric import Floats
from phenocli.tables.arrays import read_numbers
from phenocli.tables.reader import read_table

Parameters = Mapping[str, float]


@dataclass(frozen=True)
class ProcessModel(DateModel):
    process: Process
    parameters: Sequence[Parameters | None]  # by target
    usual_spring: Mapping[str, float] = field(default_factory=dict)  # by site, of training years

    @classmethod
    def fit(
        cls, method: str, train: Dataset, validation: Dataset | None, settings: FitSettings
    ) -> Self:
        process = PROCESSES[method]
        usual_spring = {}
        if process.reads_spring_anomaly:
            usual_spring = usual_spring_rows(train.used_windows()[0])

        def fit_target(target: int) -> Parameters | None:
            windows, days = train.of_target(target)
            if not len(days):
                return None
            summer = _summer_of(process, windows, usual_spring)
            problem = Problem(process, windows.weather, summer, days - FIRST_DAY[process.season])
            values = calibrate(problem, settings.seed).tolist()
            return dict(zip(process.bounds, values, strict=True))

        fitted = parallel_map(fit_target, range(train.wanted), settings.workers)
        return cls(process, list(fitted), usual_spring)

    def predict(self, windows: Windows) -> Floats:
        summer = _summer_of(self.process, windows, self.usual_spring)
        days = np.full((len(windows), len(self.parameters)), np.nan)
        for target, parameters in enumerate(self.parameters):
            if parameters:
                rows = crossing_rows(
                    self.process, self._vector(parameters), windows.weather, summer
                )
                days[:, target] = rows[0] + FIRST_DAY[self.process.season]
        return days

    @property
    def essential_drivers(self) -> Sequence[str]:
        return self.process.drivers

    def first_day(self, target: int, season: Season) -> int:
        parameters = self.parameters[target]
        if not parameters or self.process.reads_summer:
            return 1
        row = first_rows(self.process, self._vector(parameters))[0]
        return int(row) + FIRST_DAY[season]

    def _vector(self, parameters: Parameters) -> Floats:
        return np.array([[parameters[name] for name in self.process.bounds]], float)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {"parameters": self.parameters, "usual_spring": self.usual_spring}, {}

    @classmethod
    def restore(cls, method: str, values: dict[str, Any], arrays: Arrays) -> Self:
        process = PROCESSES[method]
        parameters = [
            given and {name: float(given[name]) for name in process.bounds}
            for given in values["parameters"]
        ]
        return cls(process, parameters, {k: float(v) for k, v in values["usual_spring"].items()})


def _summer_of(process: Process, windows: Windows, usual_spring: Mapping[str, float]) -> Floats:
    if process.reads_summer:
        return summer_summary(windows, usual_spring)
    return np.zeros((len(windows), 4))


def read_parameters(path: Path, process: Process) -> Parameters:
    """Read `parameter,value`. Bounds are for calibration only, so any finite value will do."""
    table = read_table(path, ["parameter", "value"])
    (values,) = read_numbers(table, ["value"])
    names = {name.lower(): name for name in process.bounds}
    wanted = f"{process.name} takes {', '.join(process.bounds)}."
    parameters: dict[str, float] = {}
    for row, (name, value) in enumerate(
        zip(table.words("parameter"), values.tolist(), strict=True)
    ):
        if name.lower() not in names:
            raise table.error(row, f"there is no parameter {name!r}. {wanted}")
        if np.isnan(value):
            raise table.error(row, f"{name} has no value. Give a number.")
        if names[name.lower()] in parameters:
            raise table.error(row, f"{name} is given twice. Keep one set of parameters.")
        parameters[names[name.lower()]] = float(value)
    if missing := [name for name in process.bounds if name not in parameters]:
        raise InputError(f"{path} lacks {', '.join(missing)}. {wanted}")
    return parameters
