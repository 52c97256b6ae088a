"""One camera's frames as they would look from a single view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self, cast

import cv2
import numpy as np

from phenocli.errors import InputError
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import WRONG_SIZE, Frame, FrameError
from phenocli.frames.pictures import Picture, Size, largest_shrink, resize
from phenocli.numeric import Floats
from phenocli.views.following import CameraTrack, FileRecord, shots_of
from phenocli.views.matching import scaling
from phenocli.views.reasons import UNUSABLE
from phenocli.views.regions import Area, Reference, Region, clock_time
from phenocli.views.tracking import Pose, days_of

_SAMPLE_DAYS = 40  # about one in nine days of a year
_SAMPLED_SPAN_DAYS = 366  # the latest with frames; over more, a sample this small skips seasons


@dataclass(frozen=True)
class Alignment:
    """A view, and how each of a camera's frames lies to it."""

    view: Reference
    whole: Region  # the whole view, following the camera
    frames: Sequence[Frame]  # those that show at least half of it, in time order

    @classmethod
    def of_record(
        cls, frames: Sequence[Frame], workers: int | None, view: Reference | None = None
    ) -> Self:
        """Align dated frames to `view`, or else to a green day of the camera's latest pose."""
        record = FileRecord(frames, workers)
        course, camera = CameraTrack(record), frames[0].camera
        if not course.poses:
            raise InputError(f"No frame of {camera} can be read, such as {frames[0].path}.")
        if view is None:
            pose = _clearest(course.poses)
            thumbnail = record.thumbnail(pose.shot)
            assert thumbnail
            view = Reference.of(thumbnail, pose.time)
        whole = Region((Area("", (0, 0, *view.size), view.size),), drawn_on=view)
        course.place(whole, camera)
        shown = [
            frame
            for frame in sorted(frames, key=clock_time)
            if whole.stretch_of(frame).reason not in UNUSABLE
        ]
        is_clear = {frames[pose.shot.number]: pose.is_matched for pose in course.poses}
        return cls(view, whole, [frame for frame in shown if is_clear.get(frame, True)] or shown)

    @classmethod
    def of_sample(
        cls, frames: Sequence[Frame], workers: int | None, view: Reference | None = None
    ) -> Self:
        """Align the noon frames of some days. If no frame has a time, each stands for a day."""
        dated = [frame for frame in frames if frame.time]
        days = dated or [
            frame._replace(time=datetime.min + timedelta(n + 2)) for n, frame in enumerate(frames)
        ]
        noons = [days[day[0].number] for day in days_of(shots_of(days))]
        by_day = [frame for frame in noons if 8 <= clock_time(frame).hour < 16]
        noons = (by_day or noons)[-_SAMPLED_SPAN_DAYS:]
        places = np.unique(np.linspace(0, len(noons) - 1, _SAMPLE_DAYS).round().astype(int))
        found = cls.of_record([noons[n] for n in places], workers, view)
        return found if dated or view else replace(found, view=found.view._replace(time=None))

    @property
    def frame_of_view(self) -> Frame:
        """The frame nearest in time to the view's own."""
        taken = self.view.time or clock_time(self.frames[-1])
        return min(self.frames, key=lambda frame: abs(clock_time(frame) - taken))

    def size_of(self, long_side: int) -> Size:
        """Return the view's size at a smaller scale."""
        spare = max(max(self.view.size) / long_side, 1)
        width, height = (max(round(side / spare), 1) for side in self.view.size)
        return width, height

    def colours(
        self, size: Size, workers: int | None, frames: Sequence[Frame] | None = None
    ) -> Iterator[tuple[Frame, Floats]]:
        """Yield each frame's RGB as the view has it, at `size`. NaN is outside the frame."""
        reader = _AlignedReader(self.whole, self.view.size, size)
        return read_frames(self.frames if frames is None else frames, reader, workers)


def _clearest(poses: Sequence[Pose]) -> Pose:
    """Choose the frame to draw on: of those that point as the latest, a crisp one in leaf."""
    matched = [pose for pose in poses if pose.is_matched] or poses
    latest = [
        pose
        for pose in matched
        if pose.size == matched[-1].size and not pose.has_moved_from(matched[-1])
    ]
    most_tiles = max(pose.overview.tiles for pose in latest)
    crisp = (pose for pose in latest if pose.overview.tiles >= 0.8 * most_tiles)
    return max(
        crisp, key=lambda pose: float(np.mean(pose.overview.colours @ np.array([-1, 2, -1])))
    )


@dataclass
class _AlignedReader(Reader[Floats, Floats]):
    whole: Region
    view_size: Size
    size: Size

    may_fork = True

    def measure(self, picture: Picture, frame: Frame) -> Floats:
        placement = self.whole.placement_of(frame)
        if picture.size != (placement.size if placement else self.view_size):
            raise FrameError(WRONG_SIZE, "the frame has another size than the others of its day")
        pixels = picture.pixels(largest_shrink(picture.size[0] / self.size[0]))
        small = resize(pixels.astype(np.float32), self.size)
        if placement is None or placement.matrix is None:
            return cast(Floats, small)
        matrix = scaling(picture.size, self.size) @ placement.matrix
        matrix = matrix @ scaling(self.size, self.view_size)
        flags, outside = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR, (np.nan,) * 3
        return cast(
            Floats, cv2.warpPerspective(small, matrix, self.size, flags=flags, borderValue=outside)
        )
