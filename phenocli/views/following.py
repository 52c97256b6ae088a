"""Moving regions with their cameras, and marking where that cannot be done."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import chain, groupby
from operator import attrgetter, truediv

import numpy as np
import polars as pl

from phenocli.errors import logger_of
from phenocli.frames.driver import FAILURES, Reader, read_outcomes
from phenocli.frames.frame import Failure, Frame
from phenocli.frames.manifest import awaits, frames_of, infrared_twins, sparing_users_columns
from phenocli.frames.pictures import Picture
from phenocli.tables.schema import ROI_SPECIES, VIEW, VIEW_REASON, column_of
from phenocli.views import breaks
from phenocli.views.matching import Thumbnail
from phenocli.views.reasons import CAUSES, REMEDIES
from phenocli.views.regions import Placement, Reference, Region, Stretch, clock_time
from phenocli.views.tracking import Overview, Pose, Record, Shot, days_of, locate, track

log = logger_of(__name__)

THUMBNAILS_KEPT = 12  # with their spectra and keypoints, 3 MB each
_MOVES_TOLD = 3
_is_alike = lru_cache(2048)(breaks.is_alike)


class ThumbnailReader(Reader[Thumbnail, Thumbnail]):
    activity = "Following"
    may_fork = True

    def measure(self, picture: Picture, frame: Frame) -> Thumbnail:
        return Thumbnail.of(picture)


def read_thumbnails(frames: Sequence[Frame], workers: int | None) -> Iterator[Thumbnail | None]:
    for (outcome,) in read_outcomes(frames, [ThumbnailReader()], workers):
        yield None if isinstance(outcome, Failure) else outcome


class FileRecord(Record):
    """One camera's dated frames. Those nearest noon are read at once, and others when needed."""

    def __init__(self, frames: Sequence[Frame], workers: int | None) -> None:
        self.frames = frames  # by the numbers of their shots
        self._shots = shots_of(frames)
        self._days = list(days_of(self._shots))
        noons = [day[0] for day in self._days]
        thumbnails = read_thumbnails([frames[shot.number] for shot in noons], workers)
        self._read = dict(zip(noons, thumbnails, strict=True))
        self._latest = lru_cache(THUMBNAILS_KEPT)(self._fresh_thumbnail)

    def noon_shots(self) -> Iterator[tuple[Shot, Overview]]:
        return chain.from_iterable(map(self.first_readable, self._days))

    def shots_between(self, first: Shot, last: Shot) -> list[Shot]:
        return self._shots[bisect_right(self._shots, first) : bisect_left(self._shots, last)]

    def thumbnail(self, shot: Shot) -> Thumbnail | None:
        return self._latest(shot)

    def _fresh_thumbnail(self, shot: Shot) -> Thumbnail | None:
        """Return a copy, so that what matching works out from it is freed with it."""
        if shot not in self._read:
            (self._read[shot],) = read_thumbnails([self.frames[shot.number]], 1)
        return replace(read) if (read := self._read[shot]) else None


def shots_of(frames: Sequence[Frame]) -> list[Shot]:
    """Return the dated frames in time order, numbered by their places."""
    return sorted(Shot(clock_time(frame), n) for n, frame in enumerate(frames) if frame.time)


@dataclass(frozen=True)
class Move:
    """A move of the camera that a person would notice."""

    before: Pose
    after: Pose

    @property
    def sentence(self) -> str:
        first, last = self.before.time, self.after.time
        if first.date() == last.date():
            return f"On {last.date()}, between {first:%H:%M} and {last:%H:%M}, the scene {self}."
        return f"Between {first.date()} and {last.date()} the scene {self}."

    def __str__(self) -> str:
        old, new = self.before, self.after
        if old.scene != new.scene:
            return "became a different one"
        if old.size != new.size:
            return "went from {}x{} to {}x{} px".format(*old.size, *new.size)
        distance = round(new.distance_from(old))
        shifts = np.array(new.shift_from(old))
        right, down = shifts.mean(axis=0).round().astype(int).tolist()
        spans = (points.var(axis=0).sum() for points in (new.extent, new.extent - shifts))
        zoom = truediv(*spans) ** 0.5
        if abs(zoom - 1) * new.size[0] > 1.5 * distance:
            return f"was zoomed {'in' if zoom > 1 else 'out'} by {abs(zoom - 1):.0%}"
        if np.hypot(right, down) < distance / 2:
            return f"moved {distance} px (turned)"
        ways = (right, "right" if right > 0 else "left"), (down, "down" if down > 0 else "up")
        return f"moved {distance} px ({', '.join(f'{abs(px)} {way}' for px, way in ways if px)})"


class CameraTrack:
    """Where one camera pointed throughout its record."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.poses = track(record)
        self.colour_changes = breaks.colour_changes(self.poses)
        self._steps = self._steps_from(None)
        self._by_view: dict[Reference, tuple[Pose | None, list[Pose]]] = {}

    @cached_property
    def moves(self) -> list[Move]:
        """Creep is a move on the day that it has added up to one."""
        moves, told = [], self.poses[0]
        for earlier, pose in zip(self.poses, self.poses[1:], strict=False):
            if pose.size != told.size or pose.has_moved_from(told):
                is_sudden = pose.size != earlier.size or pose.has_moved_from(earlier)
                if is_sudden or pose.has_moved_from(told, times=3):
                    moves.append(Move(earlier if is_sudden else told, pose))
                    told = pose
        return moves

    def pose_of(self, view: Reference) -> Pose | None:
        if view not in self._by_view:
            drawn = locate(self._record, self.poses, Thumbnail(view.jpeg, view.size), view.time)
            self._by_view[view] = drawn, self._steps_from(drawn)
        return self._by_view[view][0]

    def place(self, region: Region, camera: str) -> None:
        """Fill in a region's placements and stretches for this camera."""
        placements, states = [], None
        if region.drawn_on and self.poses and (drawn := self.pose_of(region.drawn_on)):
            steps = self._by_view[region.drawn_on][1]
            states = breaks.followed_states(region.areas[0], drawn, steps)
            placements = [_placement(pose, drawn) for pose in steps]
        elif self.poses:
            states = breaks.fixed_states(region.areas, self._steps)
        region.placements[camera] = placements
        region.stretches[camera] = breaks.stretches(states, self.colour_changes) if states else []

    def lies_as_drawn(self, region: Region, time: datetime) -> bool:
        """Tell that a followed region would have shown the same at `time` had it stayed."""
        if not (region.drawn_on and (drawn := self.pose_of(region.drawn_on))):
            return True
        steps = self._by_view[region.drawn_on][1]
        pose = steps[max(bisect_right(steps, time, key=lambda step: step.time) - 1, 0)]
        return _is_alike(region.areas[0], drawn, pose)

    def _steps_from(self, drawn: Pose | None) -> list[Pose]:
        """Return the poses at which regions move. Near the pose `drawn` they lie as drawn."""
        steps: list[Pose] = []
        for pose in self.poses:
            if drawn and pose.points_as(drawn):
                pose = replace(pose, matrix=drawn.matrix)
                if steps and steps[-1].matrix is drawn.matrix:
                    continue
            elif steps and pose.points_as(steps[-1], times=0.6):
                continue
            steps.append(pose)
        return steps


def follow(
    manifest: pl.DataFrame, regions: Mapping[str, Region], workers: int | None
) -> dict[str, Region]:
    """Return the regions as they follow each camera of a manifest, and tell of moves and breaks."""
    followed = {name: region.unfollowed() for name, region in regions.items()}
    frames = frames_of(manifest.filter(awaits(FAILURES), ~infrared_twins()))
    for camera, course in _place_all(frames, followed.values(), workers):
        _tell(camera, course, followed)
    return followed


def follow_quietly(frames: Sequence[Frame], region: Region, workers: int | None) -> Region:
    """Follow for a stage that gives no dates. Moves and breaks are left for others to tell."""
    followed = region.unfollowed()
    if region.drawn_on:
        deque(_place_all(frames, [followed], workers), maxlen=0)
    return followed


def _place_all(
    frames: Sequence[Frame], regions: Collection[Region], workers: int | None
) -> Iterator[tuple[str, CameraTrack]]:
    """Track one camera after another, and place the regions in each."""
    has_view = any(region.drawn_on for region in regions)
    by_camera = attrgetter("camera")
    for camera, group in groupby(sorted(frames, key=by_camera), by_camera):
        own = [frame for frame in group if frame.time]
        if len({clock_time(frame).date() for frame in own}) >= (1 if has_view else 2):
            course = CameraTrack(FileRecord(own, workers))
            for region in regions:
                course.place(region, camera)
            if course.poses:
                yield camera, course


def mark_views(manifest: pl.DataFrame, regions: Mapping[str, Region]) -> pl.DataFrame:
    """Add each region's `view` and `view_reason`, and its `roi_species` if it has one."""
    manifest = sparing_users_columns(manifest, [column_of(VIEW, name) for name in regions])
    outdated = [column_of(ROI_SPECIES, name) for name in regions if not regions[name].species]
    return manifest.drop(outdated, strict=False).with_columns(view_columns(manifest, regions))


def view_headers(regions: Mapping[str, Region]) -> list[str]:
    return [
        column_of(column, name)
        for name, region in regions.items()
        for column in (VIEW, VIEW_REASON, ROI_SPECIES)[: 3 if region.species else 2]
    ]


def view_columns(frames: pl.DataFrame, regions: Mapping[str, Region]) -> Iterator[pl.Series]:
    """Yield those columns for rows with `camera` and `time_local`."""
    times = frames["time_local"].to_numpy()
    cameras = frames.select("camera").with_row_index().group_by("camera").agg("index")
    rows_of = dict(zip(cameras["camera"], cameras["index"], strict=True))
    for name, region in regions.items():
        stretches, places = [Stretch(datetime.min, 1, None)], np.zeros(len(frames), int)
        for camera in filter(region.stretches.get, rows_of):
            own, rows = region.stretches[camera], rows_of[camera].to_numpy()
            starts = np.array([stretch.start for stretch in own[1:]], times.dtype)
            places[rows] = len(stretches) + np.searchsorted(starts, times[rows], "right")
            stretches += own
        _, views, reasons = zip(*stretches, strict=True)
        dated = pl.Series(places).set(frames["time_local"].is_null(), None)
        yield pl.Series(column_of(VIEW, name), views, pl.Int64).gather(dated)
        yield pl.Series(column_of(VIEW_REASON, name), reasons, pl.String).gather(dated)
        if region.species:
            yield pl.repeat(region.species, len(frames), eager=True).alias(
                column_of(ROI_SPECIES, name)
            )


def breaks_of(
    camera: str, regions: Mapping[str, Region], *, latest_only: bool = False
) -> dict[tuple[datetime, str], list[str]]:
    """Return the names of the regions that have a break, by its start and reason."""
    found: dict[tuple[datetime, str], list[str]] = {}
    for name, region in regions.items():
        for start, _, reason in region.stretches.get(camera, ())[-1 if latest_only else 0 :]:
            if reason:
                found.setdefault((start, reason), []).append(name)
    return dict(sorted(found.items()))


def _placement(pose: Pose, drawn: Pose) -> Placement:
    is_moved = pose.scene == drawn.scene and pose.matrix is not drawn.matrix
    return Placement(pose.time, pose.size, pose.matrix_from(drawn) if is_moved else None)


def _tell(camera: str, course: CameraTrack, regions: Mapping[str, Region]) -> None:
    if moves := course.moves:
        told = "; ".join(f"on {move.after.time:%Y-%m-%d} {move}" for move in moves[:_MOVES_TOLD])
        more = f", and moved {len(moves) - _MOVES_TOLD} more times" * (len(moves) > _MOVES_TOLD)
        is_followed = any(region.placements[camera] for region in regions.values())
        log.info(
            "%s: the scene %s%s.%s", camera, told, more, " The regions follow it." * is_followed
        )
    if any(region.drawn_on and not region.placements[camera] for region in regions.values()):
        log.warning(
            "%s: no frame matches the view that the regions were drawn on. They are measured as "
            "drawn; check that they are for this camera.",
            camera,
        )
    found = breaks_of(camera, regions)
    for reason in dict.fromkeys(reason for _, reason in found):
        (first, _), *later = (key for key in found if key[1] == reason)
        names = f" ({', '.join(filter(None, found[first, reason]))})".replace(" ()", "")
        again = f", and {len(later)} more time(s)" * bool(later)
        log.warning(
            "%s: from %s%s, %s%s. %s",
            camera,
            first.date(),
            again,
            CAUSES[reason],
            names,
            REMEDIES[reason],
        )
