"""Finding the vegetation in a series of aligned pictures: what is green at times, and has a season.

The constants were chosen by eye on the real cameras that docs/accuracy.md lists.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels, Size, resize
from phenocli.numeric import Floats, running_median_of_three
from phenocli.views.aligning import Alignment
from phenocli.views.masks import without_bars
from phenocli.views.matching import Thumbnail
from phenocli.views.region_files import Outline
from phenocli.views.regions import clock_time

Cells = NDArray[np.bool_]

_CELLS_ALONG = 144  # the longer side of a frame; the blurs below are in such cells
_MIN_GCC = 0.35  # grey has 0.333
_MIN_GREEN_TO_BLUE = 1.06  # sky, water and haze have as much blue as green
_DARK, _CLIPPED = 40, 235  # R + G + B, and any one of them; beyond these a colour says nothing
_MIN_SEASON_DAYS = 90
_MIN_AMPLITUDE = 0.02  # of GCC, for a view to have a season at all
_AMPLITUDE_SHARE = 0.4  # of that of the most seasonal tenth of the vegetation
_MIN_PATCH_SHARE = 0.03  # of the largest patch
_MIN_HOLE_SHARE = 0.002  # of the vegetation


def automatic_outlines(sample: Alignment, count: int, workers: int | None) -> list[Outline]:
    """Outline the vegetation as `plants`, or as up to `count` parts of it, the largest first."""
    size = sample.size_of(_CELLS_ALONG)
    frames, pictures = zip(*sample.colours(size, workers), strict=True)
    colours = _filled(np.array(pictures)) * _clear_of_banners(sample, size)[..., None]
    cells = find_vegetation(colours, list(map(clock_time, frames)))
    parts = split_by_season(colours, cells, count) if count > 1 and cells.any() else [cells]
    edges = filter(None, (_edges(part, sample.view.size) for part in parts))
    return [
        Outline(f"plants_{number}" if count > 1 else "plants", "", polygons)
        for number, polygons in enumerate(edges, 1)
    ]


def _clear_of_banners(sample: Alignment, size: Size) -> Cells:
    """Tell the cells clear of a trail camera's bars, from which a green logo may stick out."""
    rgb = Thumbnail(sample.view.jpeg, sample.view.size).rgb
    is_bar = ~without_bars(rgb.max(axis=2) < 48)
    near = cv2.dilate(is_bar.astype(np.uint8), np.ones((len(rgb) // 10 | 1, 1), np.uint8))
    return cast(Cells, resize(cast(Pixels, near * 255), size) == 0)


def find_vegetation(colours: Floats, times: Sequence[datetime]) -> Cells:
    """Tell the cells of (time, row, column, RGB) that show plants."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    total = red + green + blue + 1e-6
    gcc = green / total
    is_green = (gcc > _MIN_GCC) & (green > _MIN_GREEN_TO_BLUE * blue) & (green > 0.9 * red)
    is_green &= (total > _DARK) & (colours.max(axis=-1) < _CLIPPED)
    often = is_green.mean(axis=0)
    is_plant = often >= max(0.1, 0.4 * np.quantile(often, 0.99))
    is_plant &= (blue > green).mean(axis=0) < 0.5
    if is_plant.any() and (times[-1] - times[0]).days >= _MIN_SEASON_DAYS:
        low, high = np.quantile(running_median_of_three(gcc), [0.1, 0.9], axis=0)
        amplitude = cv2.blur(high - low, (3, 3))
        if (usual := np.quantile(amplitude[is_plant], 0.9)) > _MIN_AMPLITUDE:
            is_plant &= amplitude > _AMPLITUDE_SHARE * usual
    return _tidied(is_plant)


def split_by_season(colours: Floats, cells: Cells, count: int) -> list[Cells]:
    """Split cells into up to `count` parts whose colours take different courses, largest first."""
    weights = cv2.GaussianBlur(cells.astype(np.float32), (0, 0), 2)[cells]
    shares = colours[..., :2] / (colours.sum(axis=-1, keepdims=True) + 1e-6) * cells[..., None]
    smooth = np.array(
        [cv2.GaussianBlur(day, (0, 0), 2)[cells] / weights[:, None] for day in shares]
    )
    courses = running_median_of_three(smooth)
    if len(courses) >= 12:  # with fewer days, the colour itself is all that tells plants apart
        courses = (courses - courses.mean(axis=0)) / (courses.std(axis=0) + 0.005)
    features = np.ascontiguousarray(
        courses.transpose(1, 0, 2).reshape(len(weights), -1), np.float32
    )
    cv2.setRNGSeed(0)
    stop = cv2.TERM_CRITERIA_MAX_ITER, 30, 0
    count = min(count, len(features))
    _, labels, _ = cv2.kmeans(features, count, np.empty(0), stop, 3, cv2.KMEANS_PP_CENTERS)
    plane = np.full(cells.shape, -1)
    plane[cells] = labels.ravel()
    votes = [cv2.GaussianBlur((plane == n).astype(np.float32), (0, 0), 1.5) for n in range(count)]
    parts = (_without_specks(cells & (np.argmax(votes, axis=0) == n)) for n in range(count))
    return sorted(filter(np.any, parts), key=np.sum, reverse=True)


def _edges(cells: Cells, size: Size) -> list[Floats]:
    """Return the edges of the cells' patches and holes, as polygons in a frame of `size`."""
    fine = cells.repeat(4, axis=0).repeat(4, axis=1).astype(np.uint8)
    edges, _ = cv2.findContours(fine, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    polygons = (cv2.approxPolyDP(edge, 3, closed=True)[:, 0] for edge in edges)
    return [(p + 0.5) * size / fine.shape[::-1] for p in polygons if len(p) > 2]


def _filled(colours: Floats) -> Floats:
    """Give a cell that is out of view at times its mean colour then, or black if that is often."""
    is_seen = ~np.isnan(colours)
    mean = np.nansum(colours, axis=0) / np.maximum(is_seen.sum(axis=0), 1)
    return cast(Floats, np.where(is_seen, colours, mean) * (is_seen.mean(axis=0) > 0.9))


def _tidied(cells: Cells) -> Cells:
    """Smooth the edge, and keep a cell's width from it, where a pixel of sky weighs much."""
    share = cv2.GaussianBlur(cells.astype(np.float32), (0, 0), 1.2)
    patches = _without_specks(share > 0.7)
    return ~_without_specks(~patches, least=_MIN_HOLE_SHARE * patches.sum())


def _without_specks(cells: Cells, least: float = 0) -> Cells:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(cells.astype(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA] * (np.arange(len(statistics)) > 0)
    least = least or max(_MIN_PATCH_SHARE * areas.max(), 4)
    return cells & np.isin(labels, np.flatnonzero(areas >= least))
