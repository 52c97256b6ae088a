"""A smoothing spline on the grid of days: Whittaker's smoother (Eilers 2003, Anal. Chem. 75)."""

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from phenocli.numeric import Floats
from phenocli.seasons.cleaning import LEAST_NOISE, local_noise, persistence
from phenocli.seasons.series import GAP_DAYS, Days

_BANDWIDTHS_DAYS = np.geomspace(1.5, 24, 17)
_BEND = np.array([1.0, -2.0, 1.0])


class Spline:
    """The curve through `values`, as stiff as their noise calls for. `days` start at 0."""

    def __init__(self, days: Days, values: Floats) -> None:
        self.days = days
        self._weights = np.zeros(days[-1] + 1)
        self._weights[days] = 1
        self._penalty = _penalty_bands(len(self._weights))
        lasting = persistence(days, values)
        spacing = float(np.median(np.diff(days)))
        likeliest = min(_BANDWIDTHS_DAYS**4 / spacing, key=lambda s: self._deviance(s, values))
        self._factor = self._factorise(likeliest * lasting**0.5)
        fitted = _solve(self._factor, self._spread(values))
        variances = local_noise(days, values) ** 2
        unexplained = max(float(np.mean((values - fitted[days]) ** 2 / variances)), 1)
        self._variances = self._spread(variances * max(lasting, unexplained))
        # What smoothing does to the curve, it has done to the truth: it cuts the corners.
        self.bias = _solve(self._factor, self._weights * fitted) - fitted
        self.curve = _without_overshoot(fitted, days)

    def deviation(self, combination: Floats) -> float:
        """Return the standard error of a weighted sum of the curve's days."""
        return float(np.sqrt(_solve(self._factor, combination) ** 2 @ self._variances))

    def deviation_on(self, day: int) -> float:
        return self.deviation((np.arange(len(self.curve)) == day).astype(float))

    def _spread(self, values: Floats) -> Floats:
        daily = np.zeros(len(self._weights))
        daily[self.days] = values
        return daily

    def _factorise(self, stiffness: float) -> Floats:
        bands = stiffness * self._penalty
        bands[0] += self._weights
        return np.asarray(cholesky_banded(bands, lower=True, check_finite=False))

    def _deviance(self, stiffness: float, values: Floats) -> float:
        """Return minus twice the restricted log-likelihood, but for a constant."""
        factor = self._factorise(stiffness)
        curve = _solve(factor, self._spread(values))
        misfit = ((values - curve[self.days]) ** 2).sum() + stiffness * (
            np.diff(curve, 2) ** 2
        ).sum()
        return float(
            (len(values) - 2) * np.log(misfit + len(values) * LEAST_NOISE**2)
            + 2 * np.log(factor[0]).sum()
            - (len(curve) - 2) * np.log(stiffness)
        )


def _solve(factor: Floats, daily: Floats) -> Floats:
    return np.asarray(cho_solve_banded((factor, True), daily, check_finite=False))


def _penalty_bands(size: int) -> Floats:
    """Return the lower bands of D'D, where D takes second differences."""
    bands = np.zeros((3, size))
    for band in range(3):
        bands[band, : size - band] = np.convolve(
            np.ones(size - 2), _BEND[band:] * _BEND[: 3 - band]
        )
    return bands


def _without_overshoot(curve: Floats, days: Days) -> Floats:
    """Run straight across gaps, where a spline would swing out to peaks that nobody saw."""
    curve = curve.copy()
    for index in np.flatnonzero(np.diff(days) > GAP_DAYS):
        first, last = days[index : index + 2]
        curve[first : last + 1] = np.linspace(curve[first], curve[last], last - first + 1)
    return curve
