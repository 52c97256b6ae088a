"""The summary of spring and summer that four autumn models move their threshold by."""

from collections.abc import Mapping

import numpy as np

from phenocli.forecasting.data import DAYLENGTH, DAYS, PRECIP, TMEAN, TMIN, VPD, Windows
from phenocli.numeric import Floats, Indices


def spring_rows(windows: Windows) -> Indices:
    """Return the row from 0 on which 150 degree days above 5 C are reached, from 2 January."""
    warmth = np.maximum(windows.weather[:, TMEAN, 1:] - 5, 0).cumsum(axis=1)
    return np.asarray(1 + (warmth[:, :-1] < 150).sum(axis=1))


def usual_spring_rows(windows: Windows) -> dict[str, float]:
    """Return each site's mean spring row, counting each of its years once."""
    by_site: dict[str, dict[int, int]] = {}
    for site, year, row in zip(windows.sites, windows.years, spring_rows(windows), strict=True):
        by_site.setdefault(str(site), {})[year] = row
    return {site: float(np.mean(list(rows.values()))) for site, rows in by_site.items()}


def summer_summary(windows: Windows, usual_spring: Mapping[str, float]) -> Floats:
    """Return (windows, 4): spring's anomaly, the growth index, mean minimum and dry days."""
    weather, rows = windows.weather, np.arange(DAYS)
    spring = spring_rows(windows)
    usual = np.array([usual_spring.get(site, np.nan) for site in windows.sites])
    is_over = (rows >= 169) & (weather[:, DAYLENGTH] <= 11)
    end = np.where(is_over.any(axis=1), is_over.argmax(axis=1), DAYS - 1)
    growing = (rows >= np.minimum(spring, end)[:, None]) & (rows <= end[:, None])
    index = (
        ((weather[:, TMIN] + 2) / 7).clip(0, 1)
        * ((4100 - weather[:, VPD]) / 3200).clip(0, 1)
        * (weather[:, DAYLENGTH] - 10).clip(0, 1)
    )
    return np.column_stack(
        [
            np.nan_to_num(spring - usual).round(4),
            index.sum(axis=1, where=growing),
            weather[:, TMIN].mean(axis=1, where=growing),
            (weather[:, PRECIP] <= 2).sum(axis=1, where=growing),
        ]
    )
