"""The process models inside the ensemble."""

from dataclasses import dataclass

import numpy as np

from phenocli.forecasting.data import FIRST_DAY, Windows
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.process.model import Problem, calibrate
from phenocli.forecasting.process.simulation import crossing_rows
from phenocli.numeric import Floats
from phenocli.seasons.calendar import DAYS, Season

# Thirty dates will do if several sites widen the range of weather.
_FEWEST_TO_CALIBRATE, _FEWEST_AT_ONE_SITE = 30, 100
SHORTEST_RUN_UP_DAYS = 60
# Shapes for a short record, from which only the threshold is learnt: round values that did well
# on PhenoCam and Harvard Forest dates up to 2012.
TYPICAL: dict[Season, dict[str, tuple[float, ...]]] = {
    "spring": {
        "M1": (130, 0, 3, 0),
        "PTTs": (160, 0.2, 20, 0),
        "AT": (103, 5, 0, 600, -0.01),
        "TT": (103, 5, 0),
    },
    "autumn": {"JM": (28, 0, 14), "DM2": (27, 2, 1, 0, 15.5)},
}


@dataclass(frozen=True)
class Member:
    name: str
    parameters: list[float]

    def __post_init__(self) -> None:
        if len(self.parameters) != len(PROCESSES[self.name].bounds):
            raise ValueError("compiled code does not check its indices")

    def days(self, windows: Windows) -> Floats:
        """Return the day number of each window, or NaN if it never comes."""
        summer = np.zeros((len(windows), 4))
        population = np.array([self.parameters], float)
        rows = crossing_rows(PROCESSES[self.name], population, windows.weather, summer)
        return np.asarray(rows[0] + FIRST_DAY[windows.season])


def _can_calibrate(windows: Windows) -> bool:
    several_sites = len(set(windows.sites)) > 2
    return len(windows) >= (_FEWEST_TO_CALIBRATE if several_sites else _FEWEST_AT_ONE_SITE)


def prior_weights(windows: Windows) -> Floats:
    """Once calibrated, the first member is the steadiest, and another has to prove itself."""
    weights = np.ones(len(TYPICAL[windows.season]))
    weights[0] = 16 if _can_calibrate(windows) else 1
    return weights


def fit_members(windows: Windows, days: Floats, seed: int, *, calibrated: bool) -> list[Member]:
    rows = (days - FIRST_DAY[windows.season]).clip(0, DAYS - 1)
    members = []
    for name, typical in TYPICAL[windows.season].items():
        process = PROCESSES[name]
        problem = Problem(process, windows.weather, np.zeros((len(rows), 4)), rows)
        if calibrated and _can_calibrate(windows):
            parameters = calibrate(problem, seed, effort=0.5 / process.effort)
        else:
            shape = np.array([typical], float)
            latest_start = max(float(np.median(rows)) - SHORTEST_RUN_UP_DAYS, 0)
            shape[:, process.start_indices] = shape[:, process.start_indices].clip(max=latest_start)
            parameters = problem.anchors.with_thresholds(shape, np.array([0.5]))[0]
        members.append(Member(name, parameters.tolist()))
    return members
