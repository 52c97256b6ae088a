"""The date to expect at any site: that of the forcing ensemble, with a learnt correction."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from phenocli.forecasting.auto.forcing import FARTHEST_DAYS, Ensemble
from phenocli.forecasting.auto.site_effects import Parts
from phenocli.forecasting.data import FIRST_DAY, TMEAN, TNORMAL, Windows
from phenocli.forecasting.process.catalogue import PROCESSES
from phenocli.forecasting.process.model import ProcessModel
from phenocli.numeric import Floats, Indices
from phenocli.seasons.calendar import DAYS

# Priors, in days for each unit. With little data the fit stays near the ensemble's date. They
# were chosen on the PhenoCam and Swiss dates up to 2012.
_SLOPE_SD = 0.2
_PERIODS = ((-150, -90), (-90, -60), (-60, -30), (-30, 0))  # days from the usual date
_PERIOD_SD = 0.05  # for each degree C
_SITE_SD = (0.1, 0.1, 0.03, 8.0)  # usual temperature, latitude, longitude, km of elevation
_YEAR_SD, _TILT_SD, _TREND_STEP_SD = 1.5, 1.0, 0.3
_LEAST_QUARTER = (3.0, 6.0, 0.4)  # degrees, degrees and km: a small network has one weather
_YEARS_TO_LOOSEN = 12
_FEWEST_SITES_A_YEAR = 4  # to tell a year's effect from noise
_REACH_KM = 100.0  # chosen: about the reach of one climate
_KM_A_DEGREE = 111.2
_FEWEST_LANDMARKS, _MOST_LANDMARKS = 5, 120  # the second for speed


@dataclass(frozen=True)
class ProcessMember:
    """A process model. Those saved by version 0.1.0 have several of these for the ensemble."""

    name: str
    parameters: list[float]

    def days_and_variance(self, windows: Windows) -> tuple[Floats, Floats]:
        process = PROCESSES[self.name]
        parameters = dict(zip(process.bounds, self.parameters, strict=True))
        return ProcessModel(process, [parameters]).predict(windows)[:, 0], np.zeros(len(windows))


Member = Ensemble | ProcessMember


class Features(NamedTuple):
    """What the correction reads. Each array has a row for each window."""

    # The members' days, mean temperatures of the periods, then the site's climate and coordinates.
    values: Floats
    never: NDArray[np.bool_]  # no member reaches its threshold
    variance: Floats  # of the day, within the ensemble
    years: Indices
    places: Floats

    @classmethod
    def of(cls, members: list[Member], usual_day: float, windows: Windows) -> Self:
        days, variances = np.array([m.days_and_variance(windows) for m in members]).swapaxes(0, 1)
        farthest = usual_day - FARTHEST_DAYS, usual_day + FARTHEST_DAYS
        row = usual_day - FIRST_DAY[windows.season]

        def mean(driver: int, start: int, end: int) -> Floats:
            first = int(np.clip(row + start, 0, DAYS - 1))
            period = windows.weather[:, driver, first : max(int(row + end), first + 1)]
            return np.asarray(period.mean(axis=1))

        columns = [
            *np.nan_to_num(days, nan=farthest[1]).clip(*farthest),
            *(mean(TMEAN, *period) for period in _PERIODS),
            *(
                mean(TNORMAL, -120, 0),
                windows.latitude,
                windows.longitude,
                windows.elevation / 1000,
            ),
        ]
        places = np.column_stack([windows.latitude, windows.longitude])
        never = np.asarray(np.isnan(days).all(axis=0))
        return cls(np.column_stack(columns), never, variances.mean(axis=0), windows.years, places)


@dataclass(frozen=True)
class Population:
    members: list[Member]
    usual_day: float
    # Of the features: range and centre in training, and coefficients.
    low: list[float]
    high: list[float]
    centre: list[float]
    coefficients: list[float] = field(default_factory=list)
    level: float = 0.0
    # What the weather left unexplained in each year from `first_year`: a drift, and the year's own.
    first_year: int = 0
    trend: list[float] = field(default_factory=list)
    year_effects: list[list[float]] = field(default_factory=list)

    # What neighbouring sites have in common: latitude, longitude and weight of each landmark.
    landmarks: list[list[float]] = field(default_factory=list)

    def features(self, windows: Windows) -> Features:
        return Features.of(self.members, self.usual_day, windows)

    def days(self, given: Features) -> Floats:
        """Return the expected day numbers, or NaN where no member ever reaches its threshold."""
        features = given.values
        days = self.usual_day + self.level + self._centred(features) @ self.coefficients
        if self.landmarks:
            places, weights = np.hsplit(np.array(self.landmarks), [2])
            days += _nearness(given.places, places) @ weights[:, 0]
        if self.trend:
            place = given.years - self.first_year
            known = place.clip(0, len(self.trend) - 1)
            own = (np.take(self.year_effects, known, axis=0) * self._geography(features)).sum(
                axis=1
            )
            days += np.take(self.trend, known) + own * (place == known)
        return np.where(given.never, np.nan, days)

    def year_variance(self, years: Indices) -> Floats:
        """Return the variance that the effect of a year adds, where that is not known."""
        if not self.trend:
            return np.zeros(len(years))
        beyond = np.maximum(
            years - (self.first_year + len(self.trend) - 1), self.first_year - years
        )
        variance = (
            float(np.square(self.year_effects).sum(axis=1).mean()) + _TREND_STEP_SD**2 * beyond
        )
        return np.where(beyond > 0, variance, 0)

    def _centred(self, features: Floats) -> Floats:
        """The correction is not carried beyond what training saw. The members are."""
        held, count = features.clip(self.low, self.high), len(self.members)
        held[:, :count] = features[:, :count]
        return np.asarray(np.nan_to_num(held - self.centre))

    def _geography(self, features: Floats) -> Floats:
        """Return 1, then latitude, longitude and elevation in quarters of their range."""
        quarter = np.maximum((np.subtract(self.high, self.low) / 4)[-3:], _LEAST_QUARTER)
        return np.column_stack([np.ones(len(features)), self._centred(features)[:, -3:] / quarter])

    @classmethod
    def fit(
        cls,
        members: list[Member],
        usual_day: float,
        given: Features,
        days: Floats,
        sites: Indices,
        noise: Parts,
        neighbourly: float,
    ) -> Self:
        """Ridge regression with residuals of covariance `noise` [days^2]. `sites` are in runs.

        `neighbourly` is the share of the sites' lasting differences that neighbours have in common.
        """
        features = given.values.copy()
        features[:, np.isnan(features).all(axis=0)] = 0
        low, high, centre = (
            f(features, axis=0).tolist() for f in (np.nanmin, np.nanmax, np.nanmean)
        )
        first_year = int(given.years.min())
        model = cls(members, usual_day, low, high, centre, first_year=first_year)

        years = np.arange(first_year, given.years.max() + 1)
        if len(days) < _FEWEST_SITES_A_YEAR * len(np.unique(given.years)):
            years = years[:0]
        steps = np.greater_equal.outer(given.years, years)
        # A year's own effect tilts across the map, so one odd spring cannot set the coefficients.
        by_year = (
            np.equal.outer(given.years, years)[..., None] * model._geography(features)[:, None]
        )
        design = np.column_stack(
            [np.ones(len(days)), model._centred(features), steps, by_year.reshape(len(days), -1)]
        )
        places = _landmarks(given.places)[: None if neighbourly else 0]
        local_sd = np.sqrt(neighbourly * noise.lasting)
        if len(places):
            noise = noise._replace(lasting=noise.lasting - local_sd**2)
        whitening = np.linalg.inv(
            np.linalg.cholesky(_nearness(places, places) + 0.01 * np.eye(len(places)))
        ).T
        design = np.column_stack([design, _nearness(given.places, places) @ whitening])
        prior = np.zeros(design.shape[1])
        prior[1 : 1 + len(members)] = 1
        deviations = np.concatenate(
            [
                [1000, _SLOPE_SD, *[_PERIOD_SD] * len(_PERIODS), *_SITE_SD],
                np.full(len(years), _TREND_STEP_SD),
                np.tile([_YEAR_SD, _TILT_SD, _TILT_SD, _TILT_SD], len(years)),
                np.full(len(places), local_sd),
            ]
        )
        # Sites share their weather, so it takes many years to earn a correction, not many dates.
        freedom = np.clip(len(np.unique(given.years)) / _YEARS_TO_LOOSEN, 1, 4)
        deviations[1 + len(members) : features.shape[1]] *= freedom
        columns = np.column_stack([design, days - usual_day - design @ prior])
        products = _weighted_products(columns, given.years, sites, noise)
        fitted = prior + np.linalg.solve(
            products[:-1, :-1] + np.diag(deviations**-2), products[:-1, -1]
        )
        (level,), slopes, drift, effects, local = np.split(
            fitted, np.cumsum([1, features.shape[1], len(years), 4 * len(years)])
        )
        return replace(
            model,
            level=float(level),
            coefficients=slopes.tolist(),
            trend=drift.cumsum().tolist(),
            year_effects=effects.reshape(-1, 4).tolist(),
            landmarks=np.column_stack([places, whitening @ local]).tolist(),
        )


def _landmarks(sites: Floats) -> Floats:
    """Return the places from which the map of errors is drawn: the sites, or a sample of them."""
    places = np.unique(sites[~np.isnan(sites[:, 1])], axis=0)
    if len(places) < _FEWEST_LANDMARKS:
        return places[:0]
    return places[:: -(-len(places) // _MOST_LANDMARKS)]


def _nearness(first: Floats, second: Floats) -> Floats:
    """Return the correlation between each pair of places; 0 where a longitude is unknown."""
    distances = np.sqrt((2 - 2 * _on_globe(first) @ _on_globe(second).T).clip(min=0))
    return np.asarray(np.nan_to_num(np.exp(-np.degrees(distances) * _KM_A_DEGREE / _REACH_KM)))


def _on_globe(places: Floats) -> Floats:
    latitude, longitude = np.radians(places).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def _weighted_products(columns: Floats, years: Indices, sites: Indices, noise: Parts) -> Floats:
    """Return columns' inv(covariance) columns, where only the years of one site are correlated."""
    starts = np.flatnonzero(np.diff(sites, prepend=-1))
    lengths = np.diff(starts, append=len(sites))
    whitened = np.empty_like(columns)
    for length in np.unique(lengths):  # sites with as many years are done together
        rows = starts[lengths == length, None] + np.arange(length)
        covariance = noise.at(years[rows][:, :, None] - years[rows][:, None, :])
        whitened[rows] = np.linalg.inv(np.linalg.cholesky(covariance)) @ columns[rows]
    return whitened.T @ whitened
