"""Tracking where one camera points, from one frame a day."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from itertools import groupby, pairwise, product
from typing import NamedTuple, Self

import numpy as np

from phenocli.frames.pictures import Pixels, Size, resize
from phenocli.numeric import Floats
from phenocli.views.matching import (
    MIN_TILES,
    Match,
    Thumbnail,
    match_anywhere,
    match_nearby,
    scaling,
    transform,
)

OVERVIEW_SIZE = 32, 24
# Under this a camera counts as unmoved. Masts sway by as much, and it keeps regions within 3 px.
_STILL_PX, _STILL_SHARE = 2.5, 0.002  # whichever is more; the share is of the width
_MOVE_PX, _MOVE_SHARE = 7.0, 0.003  # the dukehw tower turns by up to 6 px between fortnights
_STRONG_SHARE = 0.3  # of the tiles that a key frame has detail in; under it a fresher key is sought
_LASTING_DAYS = 3  # a scene seen on fewer days may be fog, or a bird on the housing
_SAME_SEASON_DAYS = 16  # the fortnightly dukehw frames all match their neighbours
SNOW_SHARE = 0.1  # a larger change in the white share may be snow that has come or gone
_ALIKE_CORRELATION = 0.5  # of two coarse pictures, which one scene keeps through its seasons
_MAX_UNPLACED = 4  # frames passed over in looking for the one at which the camera moved


class Overview(NamedTuple):
    """What is kept of a frame besides its matches."""

    size: Size
    tiles: int  # that have detail to match: few in fog or at night
    colours: Pixels  # RGB, of OVERVIEW_SIZE

    @classmethod
    def of(cls, thumbnail: Thumbnail) -> Self:
        return cls(thumbnail.size, thumbnail.tiles, resize(thumbnail.rgb, OVERVIEW_SIZE))

    @property
    def white_share(self) -> float:
        """The share of the lowest third that may be snow."""
        _, green, blue = self.colours[-OVERVIEW_SIZE[1] // 3 :].T
        return float(np.mean((green > 130) & (blue > 0.9 * green)))


class Record(ABC):
    """One camera's frames in time order, known by their numbers. `run` stores the answers."""

    times: Sequence[datetime]  # on the camera's clock

    @abstractmethod
    def thumbnail(self, frame: int) -> Thumbnail | None:
        """Return None for a frame that cannot be read."""

    def days(self) -> Iterator[list[int]]:
        """Yield each day's frames, those nearest noon first."""
        for day, frames in groupby(range(len(self.times)), lambda n: self.times[n].date()):
            noon = datetime.combine(day, time(12))
            yield sorted(frames, key=lambda n: abs(self.times[n] - noon))

    def overview(self, frame: int) -> Overview | None:
        thumbnail = self.thumbnail(frame)
        return Overview.of(thumbnail) if thumbnail else None

    def match(self, old: int | Thumbnail, new: int, *, anywhere: bool) -> Match | None:
        first, second = self.thumbnail(old) if isinstance(old, int) else old, self.thumbnail(new)
        match = match_anywhere if anywhere else match_nearby
        return match(first, second) if first and second else None


@dataclass(frozen=True, eq=False)
class Pose:
    """Where the camera points, from a frame on."""

    frame: int
    time: datetime
    overview: Overview
    scene: int  # only poses of one scene can be compared
    matrix: Floats  # a homography, from pixels of the scene's first frame to those of this one
    extent: Floats  # points of this frame around the part that was matched
    is_matched: bool = True  # or else it is taken to point as the one before
    is_daily: bool = True  # its frame is the day's nearest noon

    @property
    def size(self) -> Size:
        return self.overview.size

    def matrix_from(self, other: "Pose") -> Floats:
        return self.matrix @ np.linalg.inv(other.matrix)

    def shift_from(self, other: "Pose") -> Floats:
        """Return how far (right, down) the scene has moved at each point of `extent`, in px."""
        back = scaling(other.size, self.size) @ other.matrix_from(self)
        return self.extent - transform(back, self.extent)

    def distance_from(self, other: "Pose") -> float:
        return float(np.hypot(*self.shift_from(other).T).mean())

    def points_as(self, other: "Pose") -> bool:
        if (self.scene, self.size) != (other.scene, other.size):
            return False
        return self.distance_from(other) <= max(_STILL_PX, _STILL_SHARE * self.size[0])

    def has_moved_from(self, other: "Pose", times: float = 1) -> bool:
        """Tell a move that a person would notice, or `times` as much."""
        limit_px = times * max(_MOVE_PX, _MOVE_SHARE * self.size[0])
        return self.scene != other.scene or self.distance_from(other) > limit_px


def track(record: Record) -> list[Pose]:
    """Return a pose for each day, and one for each further frame at which the camera moved."""
    tracker = _Tracker(record)
    for frame, overview in _daily_frames(record):
        tracker.add(frame, overview)
    days = tracker.poses_in_scenes()
    between = (pose for pair in pairwise(days) for pose in _moves_between(record, *pair))
    return sorted([*days, *between], key=lambda pose: pose.frame)


def locate(
    record: Record, poses: Sequence[Pose], view: Thumbnail, taken: datetime | None
) -> Pose | None:
    """Find the pose of a picture that need not be in the record, such as that of a regions file."""
    matched = [pose for pose in poses if pose.is_matched] or list(poses)
    tries = matched[:: -(-len(matched) // 8)]
    if taken:
        nearest = sorted(matched, key=lambda pose: abs(pose.time - taken))
        in_season = sorted(matched, key=lambda pose: _season_gap_days(pose.time, taken))
        tries = [*nearest[:2], *in_season[:2], *tries]
    overview = Overview.of(view)
    best: tuple[Pose, Match] | None = None
    for pose, anywhere in product(dict.fromkeys(tries), (False, True)):
        match = record.match(view, pose.frame, anywhere=anywhere)
        if match and (not best or match.tiles > best[1].tiles):
            best = pose, match
            if _is_strong(match, overview):
                break
    if not best:
        return None
    pose, back = best[0], np.linalg.inv(best[1].matrix)
    extent = transform(back, best[1].extent)
    return replace(pose, overview=overview, matrix=back @ pose.matrix, extent=extent)


def _daily_frames(record: Record) -> Iterator[tuple[int, Overview]]:
    """Yield each day's readable frame nearest noon."""
    for frames in record.days():
        for frame in frames:
            if overview := record.overview(frame):
                yield frame, overview
                break


@dataclass
class _Tracker:
    """Links each day to a key frame. Here a pose's `scene` numbers a chain of such links.

    A key is kept while it matches well, so errors do not add up and slow creep does. A day that
    matches nothing begins a chain of its own, which is joined to an earlier one if they ever match.
    """

    record: Record
    poses: dict[int, Pose] = field(default_factory=dict)  # by frame
    keys: list[int] = field(default_factory=list)  # the one last used comes last

    def add(self, frame: int, overview: Overview) -> None:
        when, latest = self.record.times[frame], [*self.poses][-2:][::-1]
        recent = [*self.keys[-1:], *latest]
        found = _best_match(self.record, [self.poses[n] for n in recent], frame, overview)
        if not found:
            found = _best_match(self.record, self._old_keys(when, recent), frame, overview)
        if not found:
            corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * overview.size
            self.poses[frame] = Pose(frame, when, overview, frame, np.eye(3), corners, False)
            return
        key, self.poses[frame] = found
        if not key.is_matched:
            extent = transform(key.matrix_from(self.poses[frame]), self.poses[frame].extent)
            self.poses[key.frame] = replace(key, extent=extent, is_matched=True)
        is_new_key = key.frame not in self.keys[-1:]
        self.keys = [*(n for n in self.keys if n != key.frame), key.frame]
        if is_new_key or key.scene in latest:  # the first days of a chain may all be poor ones
            self._join_chains(self.poses[frame])

    def _old_keys(self, when: datetime, tried: Sequence[int] = (), but: int = -1) -> list[Pose]:
        """Return the latest key and the two nearest in season, of chains other than `but`."""
        keys = [self.poses[n] for n in self.keys if n not in tried and self.poses[n].scene != but]
        return [*keys[-1:], *sorted(keys, key=lambda key: _season_gap_days(key.time, when))[:2]]

    def _join_chains(self, pose: Pose) -> None:
        keys = self._old_keys(pose.time, but=pose.scene)
        if found := _best_match(self.record, keys, pose.frame, pose.overview):
            self._rebase(pose, found[1])

    def _rebase(self, pose: Pose, seen: Pose) -> None:
        """Move the chain of `pose` into that of `seen`, which is the same frame."""
        change = np.linalg.inv(pose.matrix) @ seen.matrix
        for frame, other in self.poses.items():
            if other.scene == pose.scene:
                self.poses[frame] = replace(other, scene=seen.scene, matrix=other.matrix @ change)

    def poses_in_scenes(self) -> list[Pose]:
        """Let each chain go on from the day before it, unless it should have matched that."""
        chains: dict[int, list[Pose]] = {}
        for pose in self.poses.values():
            chains.setdefault(pose.scene, []).append(pose)
        links: dict[int, tuple[int, Floats]] = {}  # by chain: its scene, and the way from there
        poses: list[Pose] = []
        lasting: list[Pose] = []
        for pose in self.poses.values():
            chain = chains[pose.scene]
            if pose.scene not in links:
                if not poses or _are_other_scenes(lasting, chain):
                    links[pose.scene] = pose.frame, np.eye(3)
                else:
                    assumed = scaling(poses[-1].size, pose.size) @ poses[-1].matrix
                    links[pose.scene] = poses[-1].scene, np.linalg.inv(pose.matrix) @ assumed
            scene, change = links[pose.scene]
            if poses and not pose.is_matched:
                pose = replace(
                    pose, extent=transform(scaling(poses[-1].size, pose.size), poses[-1].extent)
                )
            poses.append(replace(pose, scene=scene, matrix=pose.matrix @ change))
            if len(chain) >= _LASTING_DAYS:
                lasting = chain
        return poses


def _best_match(
    record: Record, keys: Iterable[Pose], frame: int, overview: Overview
) -> tuple[Pose, Pose] | None:
    """Return the first key that matches well, or else the best, and the frame's pose by it."""
    keys = [
        key for key in dict.fromkeys(keys) if min(key.overview.tiles, overview.tiles) >= MIN_TILES
    ]
    best: tuple[Pose, Match] | None = None
    for key, anywhere in ((key, anywhere) for anywhere in (False, True) for key in keys):
        match = record.match(key.frame, frame, anywhere=anywhere)
        if match and (not best or match.tiles > best[1].tiles):
            best = key, match
            if _is_strong(match, key.overview):
                break
    if not best:
        return None
    key, match = best
    matrix = match.matrix @ key.matrix
    return key, Pose(frame, record.times[frame], overview, key.scene, matrix, match.extent)


def _is_strong(match: Match, key: Overview) -> bool:
    return match.tiles >= _STRONG_SHARE * key.tiles


def _season_gap_days(first: date, second: date) -> float:
    return abs((first.toordinal() - second.toordinal() + 182.6) % 365.25 - 182.6)


def _are_other_scenes(old: Sequence[Pose], new: Sequence[Pose]) -> bool:
    """Tell that two chains would have matched if they showed one scene."""
    if min(len(old), len(new)) < _LASTING_DAYS:
        return False
    for after in new[:_LASTING_DAYS]:
        before = min(old, key=lambda pose: _season_gap_days(pose.time, after.time))
        first, second = before.overview, after.overview
        if abs(first.white_share - second.white_share) > SNOW_SHARE:
            return False
        if min(first.tiles, second.tiles) < _STRONG_SHARE * max(first.tiles, second.tiles):
            return False  # mist, or a wet lens
        layouts = [overview.colours[..., 1].ravel() for overview in (first, second)]
        is_alike = np.corrcoef(layouts).min() > _ALIKE_CORRELATION
        if is_alike and _season_gap_days(before.time, after.time) > _SAME_SEASON_DAYS:
            return False
    return True


def _moves_between(record: Record, before: Pose, after: Pose) -> Iterator[Pose]:
    """Find by halving at which frames between two others the camera moved."""
    if after.frame - before.frame < 2 or after.points_as(before):
        return
    middle = (before.frame + after.frame) / 2
    frames = sorted(range(before.frame + 1, after.frame), key=lambda n: abs(n - middle))
    for frame in frames[:: max(len(frames) // _MAX_UNPLACED, 1)]:
        if not (overview := record.overview(frame)):
            continue
        _, pose = _best_match(record, [before, after], frame, overview) or (None, None)
        if pose is None and before.size != after.size:
            same = after if overview.size == after.size else before
            pose = replace(same, frame=frame, time=record.times[frame], is_matched=False)
        if pose:
            pose = replace(pose, is_daily=False)
            yield from _moves_between(record, before, pose)
            yield pose
            yield from _moves_between(record, pose, after)
            return
