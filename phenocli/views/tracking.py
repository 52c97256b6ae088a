"""Tracking where one camera points, from one frame a day."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from functools import cached_property, partial
from itertools import groupby, islice, pairwise, product, starmap
from typing import NamedTuple, Self

import cv2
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
_WORN_SHARE = 0.55  # of the tiles of a key frame's best match; likewise
# A region's view is matched with this many days, or until that share of its tiles agree.
_DAYS_TRIED, _SAME_LOOK_SHARE = 24, 0.75
_LASTING_DAYS = 3  # a scene seen on fewer days may be fog, or a bird on the housing
_SAME_SEASON_DAYS = 16  # the fortnightly dukehw frames all match their neighbours
SNOW_SHARE = 0.1  # a larger change in the white share may be snow that has come or gone
_ALIKE_CORRELATION = 0.5  # of two coarse pictures, which one scene keeps through its seasons
# The search for the frame of a move ends after this many that match neither day.
_MAX_SETBACKS = 3
_MAX_FAILED_JOINS = 8  # after that a key is searched for only in its own season


class Overview(NamedTuple):
    """What is kept of a frame besides its matches."""

    size: Size
    tiles: int  # that have detail to match: few in fog or at night
    colours: Pixels  # RGB, of OVERVIEW_SIZE

    @classmethod
    def of(cls, thumbnail: Thumbnail) -> Self:
        return cls(thumbnail.size, thumbnail.tiles, resize(thumbnail.rgb, OVERVIEW_SIZE))


def white_share(colours: Pixels) -> Floats:
    """Return the share of the lowest third that may be snow, for one overview or a stack."""
    green, blue = (colours[..., -OVERVIEW_SIZE[1] // 3 :, :, channel] for channel in (1, 2))
    return np.asarray(np.mean((green > 130) & (blue > 0.9 * green), axis=(-2, -1)))


class Shot(NamedTuple):
    """A frame of a record."""

    time: datetime  # on the camera's clock
    number: int  # by which the record knows it


class Record(ABC):
    """One camera's frames. Tracking is a function of its answers alone, so `run` can store them."""

    @abstractmethod
    def noon_shots(self) -> Iterable[tuple[Shot, Overview]]:
        """Yield each day's readable frame nearest noon, in time order."""

    @abstractmethod
    def shots_between(self, first: Shot, last: Shot) -> list[Shot]:
        """Return the frames between those of two days, in time order."""

    @abstractmethod
    def thumbnail(self, shot: Shot) -> Thumbnail | None:
        """Return None for a frame that cannot be read."""

    def overview(self, shot: Shot) -> Overview | None:
        thumbnail = self.thumbnail(shot)
        return Overview.of(thumbnail) if thumbnail else None

    def match(self, old: Shot | Thumbnail, new: Shot, *, anywhere: bool) -> Match | None:
        first, second = self.thumbnail(old) if isinstance(old, Shot) else old, self.thumbnail(new)
        match = match_anywhere if anywhere else match_nearby
        return match(first, second) if first and second else None

    def first_readable(self, day: Iterable[Shot]) -> Iterator[tuple[Shot, Overview]]:
        """Yield the first of some frames that can be read, if any."""
        return islice(((shot, seen) for shot in day if (seen := self.overview(shot))), 1)


@dataclass(frozen=True, eq=False)
class Pose:
    """Where the camera points, from a frame on."""

    shot: Shot
    overview: Overview
    scene: Shot  # the first of its scene; only poses of one scene can be compared
    matrix: Floats  # a homography, from pixels of the scene's first frame to those of this one
    extent: Floats  # points of this frame around the part that was matched
    is_matched: bool = True  # or else it is taken to point as the one before
    best_tiles: int = 0  # the most with which a later frame has matched it
    is_daily: bool = True  # its frame is the day's nearest noon

    @property
    def time(self) -> datetime:
        return self.shot.time

    @property
    def size(self) -> Size:
        return self.overview.size

    def matrix_from(self, other: "Pose") -> Floats:
        return self.matrix @ np.linalg.inv(other.matrix)

    def shift_from(self, other: "Pose") -> list[tuple[float, float]]:
        """Return how far (right, down) the scene has moved at each point of `extent`, in px."""
        to_other = other.matrix
        if other.size != self.size:
            to_other = scaling(other.size, self.size) @ to_other
        points = self._extent_in_scene.dot(to_other.T).tolist()
        pairs = zip(self.extent.tolist(), points, strict=True)
        return [(x - old_x / scale, y - old_y / scale) for (x, y), (old_x, old_y, scale) in pairs]

    def distance_from(self, other: "Pose") -> float:
        return sum(starmap(math.hypot, self.shift_from(other))) / len(self.extent)

    @cached_property
    def _extent_in_scene(self) -> Floats:
        points = np.ones((len(self.extent), 3))
        points[:, :2] = self.extent
        return points @ cv2.invert(self.matrix)[1].T

    def points_as(self, other: "Pose", times: float = 1) -> bool:
        """Tell that the camera has only swayed, or `times` as much."""
        if (self.scene, self.size) != (other.scene, other.size):
            return False
        return self.distance_from(other) <= times * max(_STILL_PX, _STILL_SHARE * self.size[0])

    def has_moved_from(self, other: "Pose", times: float = 1) -> bool:
        """Tell a move that a person would notice, or `times` as much."""
        limit_px = times * max(_MOVE_PX, _MOVE_SHARE * self.size[0])
        return self.scene != other.scene or self.distance_from(other) > limit_px


def track(record: Record) -> list[Pose]:
    """Return a pose for each day, and one for each further frame at which the camera moved."""
    tracker = _Tracker(record)
    for shot, overview in record.noon_shots():
        tracker.add(shot, overview)
    days = tracker.poses_in_scenes()
    between = (pose for pair in pairwise(days) for pose in _moves_between(record, *pair))
    return sorted([*days, *between], key=lambda pose: pose.shot)


def locate(
    record: Record, poses: Sequence[Pose], view: Thumbnail, taken: datetime | None
) -> Pose | None:
    """Find the pose of a picture that need not be in the record, such as that of a regions file."""
    matched = [pose for pose in poses if pose.is_matched] or list(poses)
    spread = matched[:: -(-len(matched) // _DAYS_TRIED)]
    likely = []
    if taken:
        likely += sorted(matched, key=lambda pose: abs(pose.time - taken))[:2]
        likely += sorted(matched, key=lambda pose: _season_gap_days(pose.time, taken))[:2]
    overview = Overview.of(view)
    best: tuple[Pose, Match] | None = None
    for anywhere, tries in (False, [*likely, *spread]), (True, [*likely, *spread[::3]]):
        if best and _is_strong(best[1], overview):
            break
        for pose in dict.fromkeys(tries):
            match = record.match(view, pose.shot, anywhere=anywhere)
            if match and (not best or match.tiles > best[1].tiles):
                best = pose, match
                if match.tiles >= _SAME_LOOK_SHARE * overview.tiles:
                    break
    if not best:
        return None
    pose, back = best[0], np.linalg.inv(best[1].matrix)
    extent = transform(back, best[1].extent)
    return replace(pose, overview=overview, matrix=back @ pose.matrix, extent=extent)


def days_of(shots: Iterable[Shot]) -> Iterator[list[Shot]]:
    """Yield the frames of each day in turn, those nearest noon first."""
    for day, own in groupby(sorted(shots), lambda shot: shot.time.date()):
        noon = datetime.combine(day, time(12))
        yield sorted(own, key=lambda shot: abs(shot.time - noon))


@dataclass
class _Tracker:
    """Links each day to a key frame. Here a pose's `scene` names a chain of such links.

    A key is kept while it matches well, so errors do not add up and slow creep does. A day that
    matches nothing begins a chain of its own, which is joined to an earlier one if they ever match.
    """

    record: Record
    poses: dict[Shot, Pose] = field(default_factory=dict)
    keys: list[Shot] = field(default_factory=list)  # the one last used comes last
    failed_joins: Counter[Shot] = field(default_factory=Counter)  # by key

    def add(self, shot: Shot, overview: Overview) -> None:
        when, latest = shot.time, list(islice(reversed(self.poses), 3))
        recent = [*self.keys[-1:], *latest[:2]]
        # Where nothing ever matches, a daily search would cost more than all the measuring.
        searches = any(self.poses[n].is_matched for n in latest) or len(self.poses) % 5 == 0
        searches |= len(latest) < 3
        best_among = partial(
            _best_match, self.record, shot=shot, overview=overview, searches=searches
        )
        found = best_among([self.poses[n] for n in recent])
        found = found or best_among(self._old_keys(when, recent))
        if not found:
            corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * overview.size
            self.poses[shot] = Pose(shot, overview, shot, np.eye(3), corners, False)
            return
        key, self.poses[shot] = found
        self.poses[key.shot] = key
        if not key.is_matched:
            extent = transform(key.matrix_from(self.poses[shot]), self.poses[shot].extent)
            self.poses[key.shot] = replace(key, extent=extent, is_matched=True)
        is_new_key = key.shot not in self.keys[-1:]
        self.keys = [*(n for n in self.keys if n != key.shot), key.shot]
        if is_new_key or key.scene in latest[:2]:  # the first days of a chain may all be poor ones
            self._join_chains(self.poses[shot])

    def _old_keys(
        self, when: datetime, tried: Sequence[Shot] = (), but: Shot | None = None
    ) -> list[Pose]:
        """Return the latest key and the two nearest in season, of chains other than `but`."""
        keys = [self.poses[n] for n in self.keys if n not in tried and self.poses[n].scene != but]
        return [*keys[-1:], *sorted(keys, key=lambda key: _season_gap_days(key.time, when))[:2]]

    def _join_chains(self, pose: Pose) -> None:
        keys = self._old_keys(pose.time, but=pose.scene)
        searches = any(
            self.failed_joins[key.shot] < _MAX_FAILED_JOINS
            or _season_gap_days(key.time, pose.time) <= _SAME_SEASON_DAYS
            for key in keys
        )
        if found := _best_match(self.record, keys, pose.shot, pose.overview, searches=searches):
            self._rebase(pose, found[1])
        else:
            self.failed_joins.update({key.shot for key in keys})

    def _rebase(self, pose: Pose, seen: Pose) -> None:
        """Move the chain of `pose` into that of `seen`, which is the same frame."""
        change = np.linalg.inv(pose.matrix) @ seen.matrix
        for shot, other in self.poses.items():
            if other.scene == pose.scene:
                self.poses[shot] = replace(other, scene=seen.scene, matrix=other.matrix @ change)

    def poses_in_scenes(self) -> list[Pose]:
        """Let each chain go on from the day before it, unless it should have matched that."""
        chains: dict[Shot, list[Pose]] = {}
        for pose in self.poses.values():
            chains.setdefault(pose.scene, []).append(pose)
        links: dict[Shot, tuple[Shot, Floats]] = {}  # by chain: its scene, and the way from there
        poses: list[Pose] = []
        lasting: list[Pose] = []
        for pose in self.poses.values():
            chain = chains[pose.scene]
            if pose.scene not in links:
                if not poses or _are_other_scenes(lasting, chain):
                    links[pose.scene] = pose.shot, np.eye(3)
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
    record: Record, keys: Iterable[Pose], shot: Shot, overview: Overview, *, searches: bool = True
) -> tuple[Pose, Pose] | None:
    """Return the first key that matches well, or else the best, and the frame's pose by it."""
    keys = [
        key for key in dict.fromkeys(keys) if min(key.overview.tiles, overview.tiles) >= MIN_TILES
    ]
    best: tuple[Pose, Match, bool] | None = None  # and whether it took a search
    for key, anywhere in [*product(keys, [False]), *product(keys[: 2 * searches], [True])]:
        if anywhere and best and not best[2] and _is_strong(best[1], best[0].overview):
            break
        match = record.match(key.shot, shot, anywhere=anywhere)
        if match and (not best or match.tiles > best[1].tiles):
            best = key, match, anywhere
            if _is_strong(match, key.overview) and match.tiles >= _WORN_SHARE * key.best_tiles:
                break
    if not best:
        return None
    key, match, _ = best
    matrix = match.matrix @ key.matrix
    return replace(key, best_tiles=max(key.best_tiles, match.tiles)), Pose(
        shot, overview, key.scene, matrix, match.extent
    )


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
        if abs(white_share(first.colours) - white_share(second.colours)) > SNOW_SHARE:
            return False
        if min(first.tiles, second.tiles) < _STRONG_SHARE * max(first.tiles, second.tiles):
            return False  # mist, or a wet lens
        layouts = [overview.colours[..., 1].ravel() for overview in (first, second)]
        is_alike = np.corrcoef(layouts).min() > _ALIKE_CORRELATION
        if is_alike and _season_gap_days(before.time, after.time) > _SAME_SEASON_DAYS:
            return False
    return True


def _moves_between(record: Record, before: Pose, after: Pose) -> Iterator[Pose]:
    """Find by halving at which frame between two days the camera moved."""
    if after.size == before.size and not after.has_moved_from(before):
        return
    shots, setbacks = record.shots_between(before.shot, after.shot), 0
    while shots and setbacks < _MAX_SETBACKS:
        middle = len(shots) // 2
        pose = _pose_between(record, before, after, shots[middle], searches=not setbacks)
        if pose is None:  # dark or foggy, as are those within the hour
            when = shots[middle].time
            shots = [n for n in shots if abs(n.time - when) > timedelta(hours=1)]
            setbacks += 1
            continue
        yield replace(pose, is_daily=False)
        if pose.size == before.size and not pose.has_moved_from(before):
            shots = shots[middle + 1 :]
        else:
            shots = shots[:middle]
            setbacks += pose.has_moved_from(after)


def _pose_between(
    record: Record, before: Pose, after: Pose, shot: Shot, *, searches: bool
) -> Pose | None:
    if not (overview := record.overview(shot)):
        return None
    best_match = partial(_best_match, record, [before, after], shot, overview)
    # Nearly every frame points as one of the two, and a search takes ten times as long.
    if found := best_match(searches=False) or (searches and best_match()):
        return found[1]
    alike = [pose for pose in (before, after) if pose.size == overview.size]
    if len(alike) != 1:
        return None
    return replace(alike[0], shot=shot, is_matched=False)
