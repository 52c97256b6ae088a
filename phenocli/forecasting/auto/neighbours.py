"""Sites near each other err alike, which helps a site that has no record of its own."""

import numpy as np

from phenocli.forecasting.data import Windows
from phenocli.numeric import Floats

_REACH_KM = 100.0
_KM_A_DEGREE = 111.2
_FEWEST_LANDMARKS, _MOST_LANDMARKS = 5, 120


def coordinates(windows: Windows) -> Floats:
    return np.column_stack([windows.latitude, windows.longitude])


def landmarks(windows: Windows) -> Floats:
    """Return the places from which the map of errors is drawn: the sites, or a sample of them."""
    places = np.unique(coordinates(windows)[~np.isnan(windows.longitude)], axis=0)
    if len(places) < _FEWEST_LANDMARKS:
        return places[:0]
    return places[:: -(-len(places) // _MOST_LANDMARKS)]


def nearness(first: Floats, second: Floats) -> Floats:
    """Return the correlation between each pair of places; 0 where a longitude is unknown."""
    distances = np.linalg.norm(_on_globe(first)[:, None] - _on_globe(second), axis=2)
    return np.asarray(np.nan_to_num(np.exp(-np.degrees(distances) * _KM_A_DEGREE / _REACH_KM)))


def _on_globe(places: Floats) -> Floats:
    latitude, longitude = np.radians(places).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
