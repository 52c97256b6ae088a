"""Writing the frames of time-lapse films as JPEG files that have their times in their names.

Each film gets a folder, `<camera>/<film>_<digest>/`, with a record of what was made of it. The
digest is of the film's first frames, since cameras use the same names on every card.
"""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np
import simplejpeg

from phenocli.errors import InputError, UsageError, logger_of, setting
from phenocli.frames.banners import BannerReader, Reading, banner_times
from phenocli.frames.cameras import above_layout_folders, camera_name
from phenocli.frames.finding import (
    FILM,
    FILM_RECORD,
    kind_of_non_frame,
    list_folders,
)
from phenocli.frames.parallel import parallel_map, with_progress
from phenocli.frames.pictures import MAX_PIXELS, Pixels, resize
from phenocli.frames.timestamps import stamp_in_path
from phenocli.tables.files import write_file

if TYPE_CHECKING:
    from av import VideoFrame

log = logger_of(__name__)

_CONTAINERS = "avi,mov,matroska,mpegts,mpeg,asf,dhav"  # a playlist could lead to other files
_PACKETS_IN_DIGEST = 4
_JPEG_QUALITY = 95
_SEARCHES_BEFORE_GIVING_UP = 30  # for a banner, at the start of a film
_CLIP_FRAMES = 70  # over a second of video at 60 frames a second
# On 160 x 120 thumbnails of three Apeman films, a repeat differs from the frame before it by at
# most 4 grey levels anywhere, and any other frame by 98 or more.
_THUMBNAIL_SIZE, _SAME_LEVELS, _BLANK_LEVELS = (160, 120), 12, 8
_LONGEST_REPEAT = 5  # a choice: more frames alike are a still scene, such as a night
# Real frames of a calm night (canadaojp) differ by as little as 4 levels, but so do those around.
_REPEAT_CONTRAST = 10


class Film(NamedTuple):
    path: str
    camera: str


@dataclass(frozen=True)
class Timing:
    """Where times come from: `start` and `interval` if given, or else the banner."""

    start: datetime | None = None
    interval: timedelta = timedelta()
    date_order: str | None = None

    def __str__(self) -> str:
        return f"{self.start} {self.interval}" if self.start else f"banner {self.date_order}"


@dataclass
class Extract:
    """What has been made of one film."""

    film: Film
    folder: Path = Path()
    size: int = 0
    names: dict[int, str] = field(default_factory=dict)  # of the frames, by number in the film
    repeats: int = 0
    damaged: int = 0
    is_clip: bool = False  # a video in real time, of which the first frame is taken
    written: int = 0  # in this run
    problem: InputError | None = None  # why it has no frames

    def frames(self) -> Iterator[tuple[int, str, datetime | None]]:
        """Yield each frame's number in the film, path and time."""
        for number, name in self.names.items():
            stamp = stamp_in_path(name)
            yield number, os.path.abspath(self.folder / name), stamp and stamp.time


class _Glance(NamedTuple):
    number: int
    change: float  # from the frame before, in grey levels; infinite for a first or blank one
    reading: Reading | None


def find_films(sources: Sequence[Path], camera: str | None) -> list[Film]:
    """List the films that are named or lie in the folders, each once and in order."""
    roots: dict[str, str] = {}
    for source in sources:
        path = os.path.abspath(source)
        if source.is_dir():
            listings = list_folders(path)
            films = (os.path.join(one.folder, name) for one in listings for name in one.films)
            for film in sorted(films):
                roots.setdefault(film, path)
        elif not source.exists():
            raise InputError(f"{source} does not exist.")
        elif len(sources) == 1 or kind_of_non_frame(source.name) == FILM:
            roots.setdefault(path, os.path.dirname(path))
    if not roots:
        raise InputError(f"No films in {', '.join(map(str, sources[:3]))}.")
    return [Film(path, camera or camera_name(path, root, "")) for path, root in roots.items()]


def extract(
    films: Sequence[Film],
    out: Path,
    timing: Timing,
    workers: int | None,
    *,
    restore: bool = True,
    clips: bool = True,
) -> list[Extract]:
    """Write the frames that `out` does not yet have. A film that fails has its `problem`.

    With `restore`, frames of an earlier run whose files are gone are written again. Without
    `clips`, videos in real time give no frame.
    """
    extracts: dict[object, Extract] = {}
    for one in (_recall(film, out, timing) for film in films):
        key = one.film if one.problem else (one.folder.parent, one.folder.name[-8:])
        if key not in extracts or one.size > extracts[key].size:  # copies of a film are one film
            extracts[key] = one
    by_place = defaultdict(list)
    for one in extracts.values():
        if not one.problem and not one.names:
            by_place[above_layout_folders(os.path.dirname(one.film.path))].append(one)
        elif restore and not one.problem:
            _write(one, timing)
    for fresh in by_place.values():
        looks = parallel_map(partial(_look_through, timing=timing), fresh, workers)
        _name_frames(fresh, list(with_progress(looks, len(fresh), "Reading films")), timing)
        named = [one for one in fresh if not one.problem and (clips or not one.is_clip)]
        list(parallel_map(partial(_write, timing=timing), named, workers))
    return list(extracts.values())


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    """Open a film, whatever its name says of its format, and yield its packets."""
    import av

    try:
        if not os.path.isfile(path):
            raise InputError(f"The film {path} is missing, or is a dangling link.")
        with av.open(f"file:{path}", options={"format_whitelist": _CONTAINERS}) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError(f"The film {path} has no pictures that can be decoded.")
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            yield container.demux(stream)
    except av.FFmpegError as error:
        raise InputError(f"The film {path} cannot be read: {error.strerror}.") from error


def _decoded(path: str) -> Iterator["VideoFrame | None"]:
    """Yield a film's frames in order, with None in the place of a damaged one."""
    import av

    with _opened(path) as packets, suppress(av.InvalidDataError):  # then the film ends there
        for packet in packets:
            try:
                frames = [None] if packet.is_corrupt else packet.decode()
            except av.FFmpegError:
                frames = [None]
            yield from (None if not frame or frame.is_corrupt else frame for frame in frames)


def _pixels(frame: "VideoFrame") -> Pixels:
    upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    return np.ascontiguousarray(upright, np.uint8)


def _recall(film: Film, out: Path, timing: Timing) -> Extract:
    """Find the film's folder. Its frames are named already if an earlier run did the same work."""
    try:
        with _opened(film.path) as packets:
            start = b"".join(map(bytes, islice(packets, _PACKETS_IN_DIGEST)))
    except InputError as problem:
        return Extract(film, problem=problem)
    digest = hashlib.sha256(start).hexdigest()[:8]
    home = out / (re.sub(r"[^\w .+-]|^\.", "_", film.camera))
    folder = next(home.glob(f"*_{digest}"), home / f"{Path(film.path).stem}_{digest}")
    one = Extract(film, folder, os.path.getsize(film.path))
    record = _read_record(folder)
    if record.get("timing") == str(timing) and record["size"] >= one.size:
        one.names = {int(number): name for number, name in record["names"].items()}
        one.size, one.repeats, one.damaged = record["size"], record["repeats"], record["damaged"]
    return one


def _read_record(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads((folder / FILM_RECORD).read_bytes()))
    return {}


def _look_through(one: Extract, timing: Timing) -> list[_Glance]:
    """Compare each whole frame with the one before it, and read its banner."""
    glances: list[_Glance] = []
    reader, earlier, has_banner = BannerReader(), None, False
    try:
        for number, frame in enumerate(_decoded(one.film.path)):
            if frame is None:
                one.damaged += 1
                continue
            pixels = _pixels(frame)
            thumbnail = resize(pixels, _THUMBNAIL_SIZE)[..., 1]
            change = np.inf
            if earlier is not None and thumbnail.std() > _BLANK_LEVELS:
                change = float(cv2.absdiff(thumbnail, earlier).max())
            reading = None if timing.start else reader.read(pixels)
            glances.append(_Glance(number, change, reading))
            earlier, has_banner = thumbnail, has_banner or bool(reading)
            if one.damaged + len(glances) <= _CLIP_FRAMES and _runs_in_real_time(glances):
                one.is_clip = True
                return [glance for glance in glances if glance.reading][:1]
            if not (timing.start or has_banner) and len(glances) == _SEARCHES_BEFORE_GIVING_UP:
                break
    except InputError as problem:
        one.problem = problem
    if not (one.problem or glances):
        one.problem = InputError(f"The film {one.film.path} has no whole frame.")
    elif not (one.problem or timing.start or has_banner):
        one.problem = UsageError(
            f"No time can be read in the banner of {one.film.path}. "
            f"Give extract-frames its {setting('start')} and {setting('interval')}."
        )
    return [] if one.problem else glances


def _runs_in_real_time(glances: Sequence[_Glance]) -> bool:
    """Tell a video clip: its banner stands still for many frames, and then moves by a second."""
    times = [min(glance.reading.times.values()) for glance in glances if glance.reading]
    steps = [after.timestamp() - before.timestamp() for before, after in pairwise(times)]
    return set(steps) == {0, 1} and len(steps) > _LONGEST_REPEAT * sum(steps)


def _name_frames(
    extracts: Sequence[Extract], looks: Sequence[Sequence[_Glance]], timing: Timing
) -> None:
    """Name the frames of one folder's films by their times, and leave the repeats out."""
    readings = {
        one.film.path: [glance.reading for glance in glances]
        for one, glances in zip(extracts, looks, strict=True)
    }
    printed = banner_times(readings, timing.date_order)
    for one, glances in zip(extracts, looks, strict=True):
        if isinstance(times := printed[one.film.path], UsageError):
            one.problem = times
            continue
        seen = set()
        for glance, time, is_repeat in zip(glances, times, _repeats(glances), strict=True):
            if timing.start and not is_repeat:
                time = timing.start + (glance.number - one.repeats) * timing.interval
            if time in seen or (is_repeat and not time):
                one.repeats += 1
            elif time:
                seen.add(time)
                one.names[glance.number] = f"frame_{glance.number:06}_{time:%Y%m%dT%H%M%S%z}.jpg"
            else:
                one.names[glance.number] = f"frame_{glance.number:06}.jpg"


def _repeats(glances: Sequence[_Glance]) -> Iterator[bool]:
    """Tell the frames that change far less than those around them, in short runs."""
    changes, end = [glance.change for glance in glances], 0
    for is_alike, run in groupby(changes, lambda change: change <= _SAME_LEVELS):
        own = list(run)
        start, end = end, end + len(own)
        around = min(changes[start - 1 : start] + changes[end : end + 1], default=np.inf)
        stands_out = is_alike and _REPEAT_CONTRAST * max(own) <= around
        yield from [stands_out and len(own) <= _LONGEST_REPEAT] * len(own)


def _write(one: Extract, timing: Timing) -> None:
    """Write the frames that the folder lacks, and remove ours that had other times."""
    one.folder.mkdir(parents=True, exist_ok=True)
    present = {name for name in os.listdir(one.folder) if re.fullmatch(r"frame_\d+.*\.jpg", name)}
    lacking = {number: name for number, name in one.names.items() if name not in present}
    frames = islice(_decoded(one.film.path), max(lacking) + 1) if lacking else ()
    for number, frame in enumerate(frames):
        if frame and number in lacking:
            jpeg = simplejpeg.encode_jpeg(_pixels(frame), _JPEG_QUALITY, colorsubsampling="422")
            write_file(one.folder / lacking[number], jpeg)
            one.written += 1
    earlier = _read_record(one.folder)
    for name in present.intersection(earlier.get("names", {}).values()) - set(one.names.values()):
        (one.folder / name).unlink()
    names = {str(number): name for number, name in one.names.items()}
    record = {"timing": str(timing), "size": one.size, "names": names}
    record |= {"repeats": one.repeats, "damaged": one.damaged}
    if record != earlier:
        write_file(one.folder / FILM_RECORD, json.dumps(record).encode())
