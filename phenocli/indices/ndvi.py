"""Camera NDVI, from a PhenoCam's colour frame and the `_IR_` twin beside it."""

import math
import operator
import os
import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

SIDECAR_SUFFIX = ".meta"
VISIBLE_SHARES = {"r": 0.30, "g": 0.59, "b": 0.11}  # in a twin's signal; Petach et al. (2014)
_MOST_APART = timedelta(minutes=10)  # as in vegindex
_NAME = re.compile(r"(.+?)(_IR)?_(\d{4})_(\d\d)_(\d\d)_(\d\d)(\d\d)(\d\d)\.(?i:jpe?g|png|tiff?)")
_MAX_SIDECAR_BYTES = 2**16
_SIDECAR_KEYS = [re.compile(rf"^{key}=(\d{{1,15}})\s*$", re.M) for key in ("exposure", "balance")]


def camera_ndvi(
    mean_rgb: Sequence[float], exposure: int | None, twin_mean: float, twin_exposure: int | None
) -> float | None:
    """Return NDVI from a region's mean digital numbers and each frame's exposure.

    The twin sees visible and infrared light together. There is no value without both exposures,
    or if the twin is darker than the visible light alone.
    Reference: Petach et al. (2014), Agric. For. Meteorol. 195.
    """
    if not exposure or not twin_exposure:
        return None
    visible = sum(map(operator.mul, VISIBLE_SHARES.values(), mean_rgb))
    red = mean_rgb[0] / math.sqrt(exposure)
    infrared: float = twin_mean / math.sqrt(twin_exposure) - visible / math.sqrt(exposure)
    return (infrared - red) / (infrared + red) if infrared > 0 else None


def twin_of(path: str) -> str | None:
    """Return the site's `_IR_` frame in the same folder that is nearest in time, if it is near."""
    folder, name = os.path.split(path)
    site, time, is_twin = _parsed(name) or ("", datetime.min, True)
    if is_twin:
        return None
    try:
        twins = _twins_in(folder, os.stat(folder).st_mtime_ns).get(site, [])
    except OSError:
        return None
    place = bisect_left(twins, (time, ""))
    near = ((abs(taken - time), name) for taken, name in twins[max(place - 1, 0) : place + 1])
    apart, twin = min(near, default=(timedelta.max, ""))
    return os.path.join(folder, twin) if apart <= _MOST_APART else None


def files_read_with(path: str) -> list[str]:
    """Name the other files on which a frame's greenness and NDVI rest."""
    twin = twin_of(path)
    return [_sidecar_of(path), *((twin, _sidecar_of(twin)) if twin else ())]


def camera_settings(path: str) -> list[int | None]:
    """Return the exposure and the white balance flag in a frame's `.meta` file."""
    sidecar, text = _sidecar_of(path), ""
    if os.path.isfile(sidecar) and os.access(sidecar, os.R_OK):
        with open(sidecar, encoding="latin-1") as stream:
            text = stream.read(_MAX_SIDECAR_BYTES)
    return [int(found[1]) if (found := key.search(text)) else None for key in _SIDECAR_KEYS]


def _sidecar_of(path: str) -> str:
    return os.path.splitext(path)[0] + SIDECAR_SUFFIX


def _parsed(name: str) -> tuple[str, datetime, bool] | None:
    """Return the site and the time in a PhenoCam name, and whether it is a twin's."""
    if found := _NAME.fullmatch(name):
        with suppress(ValueError):
            year, month, day, hour, minute, second = map(int, found.groups()[2:])
            return found[1], datetime(year, month, day, hour, minute, second), bool(found[2])
    return None


@lru_cache(maxsize=64)
def _twins_in(folder: str, changed_ns: int) -> dict[str, list[tuple[datetime, str]]]:
    """List a folder's twins by site, in time order. It is listed anew once it has changed."""
    twins: dict[str, list[tuple[datetime, str]]] = {}
    for name in sorted(name for name in os.listdir(folder) if "_IR_" in name):
        if (parsed := _parsed(name)) and parsed[2]:
            twins.setdefault(parsed[0], []).append((parsed[1], name))
    return twins
