"""Breaks in a region's record: changes of view or colour across which values cannot be compared."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial, reduce
from itertools import compress, groupby
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels, Size
from phenocli.numeric import Floats, nan_quantile
from phenocli.views.matching import scaling, transform
from phenocli.views.reasons import CAMERA_MOVED, COLOUR_CHANGE, NO_MATCH, OUT_OF_VIEW, UNUSABLE
from phenocli.views.regions import Area, Stretch
from phenocli.views.tracking import OVERVIEW_SIZE, SNOW_SHARE, Pose, white_share

State = tuple[datetime, Hashable, str | None]  # from when, what tells the view, and the reason

_MIN_IN_VIEW = 0.5
# A region that cannot follow is still sound after a move that keeps to both of these.
_MIN_OVERLAP = 0.9
_MAX_GCC_CHANGE = 0.005  # a twentieth of a deciduous canopy's season
_POINTS = 2000  # that stand for a region
_GRACE = timedelta(days=1)  # a row of a ROI list may begin at midnight, hours from the move

# A change of colours, in ln(G / (R + B)). Chosen on the real cameras of docs/accuracy.md.
_MIN_COLOUR_STEP = 0.04  # 0.01 of GCC
_WINDOW_DAYS, _MIN_WINDOW_DAYS = 7, 3  # with frames, on either side
_SUDDEN = timedelta(days=7.5)
_USABLE_LEVELS = 16, 240
_MIN_CELLS = 40


def followed_states(area: Area, drawn: Pose, poses: Sequence[Pose]) -> Iterator[State]:
    """Judge each pose for an area that follows the camera from the pose `drawn`."""
    points = _points(area)
    for pose in poses:
        if pose.scene != drawn.scene:
            yield pose.time, pose.scene, NO_MATCH
            continue
        moved = transform(pose.matrix_from(drawn), points)
        if _is_inside(_whole(pose.size), moved).mean() < _MIN_IN_VIEW:
            yield pose.time, OUT_OF_VIEW, OUT_OF_VIEW
        else:
            yield pose.time, None, None


def fixed_states(areas: Sequence[Area], poses: Sequence[Pose]) -> Iterator[State]:
    """Judge each pose for areas that stay as drawn. Each suits its first view of its size."""
    drawn: Sequence[Area | None] = areas or (None,)
    for area in drawn:
        start, end = (area.start, area.end) if area else (datetime.min, datetime.max)
        begun = [pose for pose in poses if pose.time - _GRACE <= start or pose is poses[0]]
        later = [pose for pose in poses[len(begun) :] if pose.time <= end - _GRACE]
        own = [begun[-1], *later]
        fitting = (pose for pose in own if not area or area.frame_size in (None, pose.size))
        views = [current := next(fitting, own[0])]
        for pose in own:
            same = (view for view in (current, *views[-8:], views[0]) if is_alike(area, view, pose))
            if (current := next(same, pose)) not in views:
                views.append(pose)
            is_first = current is views[0]
            since = start if pose is own[0] else pose.time
            yield since, None if is_first else current, None if is_first else CAMERA_MOVED


def stretches(states: Iterable[State], colour_changes: Mapping[datetime, int]) -> list[Stretch]:
    """Number the views in the order in which they appear."""
    by_start = {start: (view, reason) for start, view, reason in states}
    numbers: dict[Hashable, int] = {}
    found: list[Stretch] = []
    (view, reason), balance = by_start[min(by_start)], 0
    for start in sorted({*by_start, *colour_changes}):
        view, reason = by_start.get(start, (view, reason))
        balance = colour_changes.get(start, balance)
        era = 0 if reason in UNUSABLE else balance
        number = numbers.setdefault((view, era), len(numbers) + 1)
        if not found or found[-1].view != number:
            found.append(Stretch(start, number, reason or (COLOUR_CHANGE if era else None)))
    return found


def is_alike(area: Area | None, first: Pose, second: Pose) -> bool:
    """Tell that an area, as drawn, shows much the same in two poses."""
    if first.scene != second.scene or (area and first.size != second.size):
        return False
    if not second.has_moved_from(first):
        return True
    before, after = (area or _whole(pose.size) for pose in (first, second))
    meant, measured = transform(second.matrix_from(first), _points(before)), _points(after)
    kept = (
        _is_inside(after, meant),
        _is_inside(before, transform(first.matrix_from(second), measured)),
    )
    if min(share.mean() for share in kept) < _MIN_OVERLAP:
        return False
    return bool(np.ptp(_gcc_at(second, meant, measured)) <= _MAX_GCC_CHANGE)


@lru_cache(maxsize=8)
def _whole(size: Size) -> Area:
    return Area("", (0, 0, *size))


@lru_cache(maxsize=8)
def _points(area: Area) -> Floats:
    """Return (x, y) of pixels spread evenly over an area, on no grid that a shift could meet."""
    shares = np.arange(_POINTS) * (5**0.5 - 1) / 2 % 1
    if area.mask is None:
        chosen = (shares * area.size[0] * area.size[1]).astype(int)
    else:
        inside = np.flatnonzero(area.mask)
        chosen = inside[(shares * len(inside)).astype(int)]
    y, x = np.divmod(chosen, area.size[0])
    return np.column_stack([x + area.box[0], y + area.box[1]]).astype(np.float64)


def _is_inside(area: Area, points: Floats) -> NDArray[np.bool_]:
    left, top, width, height = area.box
    x, y = points.round().astype(int).T
    x, y = x - left, y - top
    is_inside = (x >= 0) & (y >= 0) & (x < width) & (y < height)
    if area.mask is not None:
        is_inside &= area.mask.take(y * width + x, mode="clip") > 0
    return cast(NDArray[np.bool_], is_inside)


def _gcc_at(pose: Pose, *sets: Floats) -> Floats:
    """Return the GCC of each set of points in a frame, between the cells of its overview."""
    places = transform(scaling(pose.size, OVERVIEW_SIZE), sets).astype(np.float32)
    x, y = places.T.reshape(2, len(sets), -1)
    picked = cv2.remap(pose.overview.colours, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    rgb = np.array([cv2.sumElems(row[None]) for row in picked])
    return cast(Floats, rgb[:, 1] / np.maximum(rgb.sum(axis=1), 1))


def colour_changes(poses: Sequence[Pose]) -> dict[datetime, int]:
    """Number the camera's colour balances from 0, by the day of each change. One may come back."""
    levels, current, changes = [0.0], 0, {}
    for day, step in _colour_steps(poses):
        level = levels[current] + step
        current = int(np.abs(np.subtract(levels, level)).argmin())
        if abs(levels[current] - level) > max(_MIN_COLOUR_STEP / 2, abs(step) / 5):
            current = len(levels)
            levels.append(level)
        changes[day] = current
    return changes


def _colour_steps(poses: Sequence[Pose]) -> Iterator[tuple[datetime, float]]:
    """Yield the first day and the size of each lasting change in the camera's colours.

    A new white balance is a sudden step of one size in all that the camera sees, also in what has
    no season. Leaves, snow and mowing change only their own part of the picture.
    """
    daily = [pose for pose in poses if pose.is_daily and pose.is_matched]
    for _, in_scene in groupby(compress(daily, _have_colour(daily)), lambda pose: pose.scene):
        days = list(in_scene)
        colours = np.array([pose.overview.colours for pose in days])
        greenness, white = _aligned(_greenness(colours), days), white_share(colours)
        jumps = nan_quantile(np.diff(greenness, axis=0).T, 0.5)
        for day in np.flatnonzero(np.abs(jumps) > _MIN_COLOUR_STEP / 2) + 1:
            before, after = slice(max(day - _WINDOW_DAYS, 0), day), slice(day, day + _WINDOW_DAYS)
            has_snowed = abs(np.median(white[before]) - np.median(white[after])) > SNOW_SHARE
            gap = days[day].time - days[day - 1].time
            if not has_snowed and (step := _shared_step(greenness[before], greenness[after], gap)):
                yield datetime.combine(days[day].time, datetime.min.time()), step


def _have_colour(poses: Sequence[Pose]) -> NDArray[np.bool_]:
    """Tell the frames that are not in infrared mode. A banner may have colour even then."""
    cells = np.array([pose.overview.colours for pose in poses]).reshape(
        -1, math.prod(OVERVIEW_SIZE), 3
    )
    channels = cells[..., 0], cells[..., 1], cells[..., 2]
    spread = reduce(np.maximum, channels) - reduce(np.minimum, channels)
    return cast(NDArray[np.bool_], np.mean(spread > 3, axis=1) > 0.15)


def _greenness(colours: Pixels) -> Floats:
    """Return ln(G / (R + B)) in a stack of overviews. It is NaN if clipped, or in a banner."""
    levels = np.arange(256, dtype=np.float32)
    levels[: _USABLE_LEVELS[0]] = levels[_USABLE_LEVELS[1] + 1 :] = np.nan
    planes = cv2.split(colours.reshape(len(colours), -1, 3))
    red, greenness, blue = (cv2.LUT(plane, levels).reshape(colours.shape[:-1]) for plane in planes)
    np.add(red, blue, red)  # in place, since ten years make large arrays
    np.log(np.divide(greenness, red, greenness), greenness)
    greenness[:, :2] = greenness[:, -1:] = np.nan
    return cast(Floats, greenness)


def _aligned(planes: Floats, poses: Sequence[Pose]) -> Floats:
    """Return (day, cell) values of the poses' overviews, by the cells of the middle one."""
    to_cells = {size: scaling(size, OVERVIEW_SIZE) for size in {pose.size for pose in poses}}
    from_scene = np.array([to_cells[pose.size] @ pose.matrix for pose in poses])
    matrices = from_scene @ np.linalg.inv(from_scene[len(poses) // 2])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    warp = partial(cv2.warpPerspective, dsize=OVERVIEW_SIZE, flags=flags, borderValue=(np.nan,))
    return np.array(list(map(warp, planes, matrices))).reshape(len(poses), -1)


def _shared_step(before: Floats, after: Floats, gap: timedelta) -> float:
    """Return the step between (day, cell) values on either side of a day, or 0 if it is none."""
    if min(len(before), len(after)) < _MIN_WINDOW_DAYS:
        return 0
    level = nan_quantile(before[-_MIN_WINDOW_DAYS:], 0.5)
    steps = nan_quantile(after[:_MIN_WINDOW_DAYS], 0.5) - level
    steps = steps[~np.isnan(steps)]
    if len(steps) < _MIN_CELLS or abs(step := np.median(steps)) < _MIN_COLOUR_STEP:
        return 0
    # From here on, all is in shares of the step.
    earlier, later = (nan_quantile((side - level).T, 0.5) / step for side in (before, after))
    is_sudden = later[0] - earlier[-1] > 0.7
    is_lasting = np.quantile(later, 0.15) - np.quantile(earlier, 0.85) > 0.5
    least, low = np.quantile(steps / step, [0.05, 0.2])
    # Over a long gap leaves come out all at once too, and only what has no season tells.
    is_shared = low > 0.65 and least > (0.3 if gap <= _SUDDEN else 0.7)
    return float(step) if is_sudden and is_lasting and is_shared else 0
