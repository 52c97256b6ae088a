"""Moving regions with their cameras, and marking where that cannot be done."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import groupby

import numpy as np
import polars as pl

from phenocli.frames.driver import FAILURES, Reader, read_outcomes
from phenocli.frames.frame import Failure, Frame, FrameError
from phenocli.frames.manifest import awaits, frames_of, infrared_twins
from phenocli.frames.pictures import Picture
from phenocli.tables.schema import column_of
from phenocli.views import breaks
from phenocli.views.matching import Thumbnail
from phenocli.views.reasons import CAUSES, REMEDIES
from phenocli.views.regions import Placement, Reference, Region, Stretch
from phenocli.views.tracking import Pose, Record, locate, track

log = logging.getLogger(__name__)

VIEW, VIEW_REASON, ROI_SPECIES = "view", "view_reason", "roi_species"
_THUMBNAILS_KEPT = 12  # with their spectra and keypoints, 3 MB each
_MOVES_TOLD = 3


class ThumbnailReader(Reader[Thumbnail, Thumbnail]):
    activity = "Following"
    may_fork = True

    def measure(self, picture: Picture, frame: Frame) -> Thumbnail:
        return Thumbnail.of(picture)

    def conclude(self, measurements: list[Thumbnail]) -> list[Thumbnail]:
        return measurements


class FileRecord(Record):
    """One camera's dated frames. Those nearest noon are read at once, and others when needed."""

    def __init__(self, frames: Sequence[Frame], workers: int | None) -> None:
        self.frames = sorted((frame for frame in frames if frame.time), key=_clock_time)
        self.times = list(map(_clock_time, self.frames))
        noons = [day[0] for day in self.days()]
        outcomes = read_outcomes([self.frames[n] for n in noons], [ThumbnailReader()], workers)
        self._read = {n: outcome for n, (outcome,) in zip(noons, outcomes, strict=True)}
        self._latest = lru_cache(_THUMBNAILS_KEPT)(self._fresh_thumbnail)

    def thumbnail(self, frame: int) -> Thumbnail | None:
        return self._latest(frame)

    def _fresh_thumbnail(self, frame: int) -> Thumbnail | None:
        """Return a copy, so that what matching works out from it is freed with it."""
        if frame not in self._read:
            try:
                return Thumbnail.of(Picture(self.frames[frame].path))
            except FrameError:
                return None
        return None if isinstance(read := self._read[frame], Failure) else replace(read)


@dataclass(frozen=True)
class Move:
    """A move of the camera that a person would notice."""

    before: Pose
    after: Pose

    def __str__(self) -> str:
        old, new = self.before, self.after
        if old.scene != new.scene:
            return "became a different one"
        if old.size != new.size:
            return "went from {}x{} to {}x{} px".format(*old.size, *new.size)
        distance = round(new.distance_from(old))
        right, down = new.shift_from(old).mean(axis=0).round().astype(int).tolist()
        matrix = new.matrix_from(old)
        zoom = abs(np.linalg.det(matrix[:2, :2] / matrix[2, 2])) ** 0.5
        if abs(zoom - 1) * new.size[0] > distance:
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
        self.colour_changes = list(breaks.colour_changes(self.poses))
        self._steps = self._steps_from(None)
        self._by_view: dict[Reference, tuple[Pose | None, list[Pose]]] = {}

    @property
    def moves(self) -> list[Move]:
        """Creep is a move on the day that it has added up to one."""
        moves, told = [], self.poses[0]
        for earlier, pose in zip(self.poses, self.poses[1:], strict=False):
            if pose.size != told.size or pose.has_moved_from(told):
                is_sudden = pose.size != earlier.size or pose.has_moved_from(earlier)
                if is_sudden or pose.has_moved_from(told, times=2):
                    moves.append(Move(earlier if is_sudden else told, pose))
                    told = pose
        return moves

    def pose_of(self, view: Reference) -> Pose | None:
        if view not in self._by_view:
            drawn = locate(self._record, self.poses, Thumbnail(view.jpeg, view.size), view.time)
            self._by_view[view] = drawn, self._steps_from(drawn)
        return self._by_view[view][0]

    def place(self, region: Region, camera: str) -> Region:
        """Return the region with its placements and stretches for this camera."""
        if not self.poses:
            return region
        placements = []
        if region.drawn_on and (drawn := self.pose_of(region.drawn_on)):
            steps = self._by_view[region.drawn_on][1]
            states = breaks.followed_states(region.areas[0], drawn, steps)
            placements = [_placement(pose, drawn) for pose in steps]
        else:
            states = breaks.fixed_states(region.areas, self._steps)
        return replace(
            region,
            placements={**region.placements, camera: placements},
            stretches={**region.stretches, camera: breaks.stretches(states, self.colour_changes)},
        )

    def _steps_from(self, drawn: Pose | None) -> list[Pose]:
        """Return the poses at which regions move. Near the pose `drawn` they lie as drawn."""
        steps: list[Pose] = []
        for pose in self.poses:
            if drawn and pose.points_as(drawn):
                pose = replace(pose, matrix=drawn.matrix)
                if steps and steps[-1].matrix is drawn.matrix:
                    continue
            elif steps and pose.points_as(steps[-1]):
                continue
            steps.append(pose)
        return steps


def follow(
    manifest: pl.DataFrame, regions: Mapping[str, Region], workers: int | None
) -> dict[str, Region]:
    """Return the regions as they follow each camera of a manifest, and tell of moves and breaks."""
    followed = dict(regions)
    has_view = any(region.drawn_on for region in regions.values())
    frames = frames_of(manifest.filter(awaits(FAILURES), ~infrared_twins()))
    for camera, group in groupby(frames, lambda frame: frame.camera):
        own = [frame for frame in group if frame.time]
        if len({_clock_time(frame).date() for frame in own}) < 2 - has_view:
            continue
        course = CameraTrack(FileRecord(own, workers))
        followed = {name: course.place(region, camera) for name, region in followed.items()}
        if course.poses:
            _tell(camera, course, followed)
    return followed


def mark_views(manifest: pl.DataFrame, regions: Mapping[str, Region]) -> pl.DataFrame:
    """Add each region's `view` and `view_reason`, and its `roi_species` if it has one."""
    return manifest.with_columns(view_columns(manifest, regions))


def view_columns(frames: pl.DataFrame, regions: Mapping[str, Region]) -> Iterator[pl.Series]:
    """Yield those columns for rows with `camera` and `time_local`."""
    times = frames["time_local"].to_numpy()
    cameras = frames.with_row_index().group_by("camera").agg("index")
    rows_of = dict(zip(cameras["camera"], cameras["index"], strict=True))
    for name, region in regions.items():
        stretches, places = [Stretch(datetime.min, 1, None)], np.zeros(len(frames), int)
        for camera in region.stretches.keys() & rows_of.keys():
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


def breaks_of(camera: str, regions: Mapping[str, Region]) -> dict[tuple[datetime, str], list[str]]:
    """Return the names of the regions that have a break, by its start and reason."""
    found: dict[tuple[datetime, str], list[str]] = {}
    for name, region in regions.items():
        for start, _, reason in region.stretches.get(camera, ()):
            if reason:
                found.setdefault((start, reason), []).append(name)
    return dict(sorted(found.items()))


def _clock_time(frame: Frame) -> datetime:
    assert frame.time
    return frame.time.replace(tzinfo=None)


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
