"""The process models by name, with their parameters' bounds from Garnot et al."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from phenocli.forecasting.data import Season
from phenocli.forecasting.process import equations as eq
from phenocli.numeric import Floats

Equation = Callable[[Floats, eq.Day, Floats, eq.State], eq.Step]


class Bounds(NamedTuple):
    low: float
    high: float
    steep: bool = False  # its useful values lie near 0, orders of magnitude inside the bounds


@dataclass(frozen=True)
class Process:
    name: str
    season: Season
    equation: Equation
    bounds: dict[str, Bounds]
    intercept: str | None = "F_crit"  # the parameter that adds to the threshold and nothing else
    quiet_rows: int = 0  # rows that never count, beside those before t0 and t0_chill
    drivers: tuple[str, ...] = ("tmean",)

    @property
    def effort(self) -> int:
        """How widely to search: equations of plain sums are several times cheaper to try."""
        return 4 if self.name in ("TT", "PTT", "WM") else 2 if self.name in ("JM", "DM1Za20") else 1

    @property
    def reads_spring_anomaly(self) -> bool:
        return "b_s" in self.bounds

    @property
    def reads_summer(self) -> bool:
        return self.reads_spring_anomaly or len(self.drivers) > 1

    @property
    def start_indices(self) -> list[int]:
        return [index for index, name in enumerate(self.bounds) if name.startswith("t0")]


def _spring(name: str, equation: Equation, intercept: str = "F_crit", **bounds: Bounds) -> Process:
    return Process(name, "spring", equation, bounds, intercept)


def _autumn(
    name: str,
    equation: Equation,
    intercept: str | None = "F_crit",
    drivers: tuple[str, ...] = ("tmean",),
    **bounds: Bounds,
) -> Process:
    return Process(name, "autumn", equation, bounds, intercept, eq.SOLSTICE_ROW, drivers)


B = Bounds
_START, _WARM, _HEAT = B(103, 365), B(0, 10), B(0, 2000)
_COOL, _EXPONENT, _HOURS, _COLD = B(10, 30), B(0, 2), B(8, 16), B(0, 1e5)
_SLOPE, _PERCENT = B(-5, 5, steep=True), B(0, 100)
_CHILL = {
    "t0": _START,
    "t0_chill": B(1, 365),
    "T_base": _WARM,
    "T_opt": B(-5, 10),
    "T_min": B(-5, 10),
    "T_max": B(0, 15),
}

# fmt: off
_PROCESSES = (
    _spring("TT", eq.tt, t0=_START, T_base=_WARM, F_crit=_HEAT),
    _spring("PTT", eq.ptt, t0=_START, T_base=_WARM, F_crit=_HEAT),
    _spring("PTTs", eq.ptts, t0=_START, b=B(0, 100, True), c=B(0, 100, True), F_crit=B(0, 350)),
    _spring("M1", eq.m1, t0=_START, T_base=_WARM, k=B(0, 5), F_crit=_HEAT),
    # With the paper's c >= 0, chilling raises the need for heat. The classical model has c < 0.
    _spring("AT", eq.at, "a", t0=B(1, 365), T_base=B(-10, 10), a=B(0, 500), b=B(0, 1000), c=_SLOPE),
    _spring("PA", eq.pa, "F_crit", **_CHILL, C_ini=B(0, 1), F_crit=_HEAT, C_req=B(0, 350)),
    _spring("SQ", eq.sq, "F_crit", **_CHILL, F_crit=_HEAT, C_req=B(0, 350, True)),
    _spring(
        "DP", eq.dp, a=_SLOPE, b=_PERCENT, c=B(0, 5, True), d=B(0, 100, True), e=B(-1000, 0, True),
        f=B(0, 20, True), g=B(0, 10, True), F_crit=_PERCENT, C_crit=_PERCENT, L_crit=B(8, 14),
        D_crit=_PERCENT,
    ),
    _autumn("WM", eq.wm, None, T_b1=B(0, 30), T_b2=B(0, 20), P_b=_HOURS),
    _autumn("DM1", eq.dm1, T_base=_COOL, x=_EXPONENT, y=_EXPONENT, F_crit=_COLD, P_start=_HOURS),
    _autumn("DM2", eq.dm2, T_base=_COOL, x=_EXPONENT, y=_EXPONENT, F_crit=_COLD, P_start=_HOURS),
    _autumn("DM1Za20", eq.dm1_za20, T_base=_COOL, F_crit=_COLD, P_start=_HOURS),
    _autumn("JM", eq.jm, T_base=_COOL, F_crit=_HEAT, P_start=_HOURS),
    _autumn("DPDI", eq.dpdi, "D_crit", a=_SLOPE, b=_PERCENT, L_crit=_HOURS, D_crit=_PERCENT),
    _autumn(
        "DM1s", eq.dm1s, "a_s", T_base=_COOL, x=_EXPONENT, y=_EXPONENT, a_s=_COLD,
        b_s=B(0, 1000, True), P_start=_HOURS,
    ),
    _autumn(
        "DPDIs", eq.dpdis, "a_s", a=_SLOPE, b=_PERCENT, a_s=_PERCENT, b_s=B(0, 10, True),
        L_crit=_HOURS,
    ),
    _autumn(
        "PIAG", eq.piag, "n", ("tmean", "tmin", "vpd"), a=B(0, 0.1), b=B(0, 250), n=B(0, 300),
        o=B(0, 5, True), P_start=_HOURS,
    ),
    _autumn(
        "DMP", eq.dmp, "g", ("tmean", "tmin", "precip"), a=B(0, 0.1), b=B(0, 250), g=B(0, 150),
        h=B(-15, 40, True), i=B(-40, 15, True), P_start=_HOURS,
    ),
)
# fmt: on
PROCESSES = {process.name: process for process in _PROCESSES}
HEAT_SUMS = ("TT", "PTT", "PTTs", "M1")  # the spring models without chill also serve ripening


def process_for(name: str, season: Season) -> Process:
    """Return a model for a season's windows. In those of ripening, `t0` is a day of the year."""
    process = PROCESSES[name]
    if season != "ripening":
        return process
    return replace(process, season=season, bounds=process.bounds | {"t0": B(1, 263)})
