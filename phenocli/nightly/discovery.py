"""`init`: telling the cameras under a folder apart, and drafting a config for them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import yaml

from phenocli.errors import InputError, UsageError
from phenocli.frames.cameras import above_layout_folders, site_in_name
from phenocli.frames.dating import Clock, date_frames
from phenocli.frames.finding import list_folders
from phenocli.frames.frame import Frame, FrameError
from phenocli.frames.manifest import TIME_FORMAT, frames_of, manifest_of_frames
from phenocli.frames.pictures import Picture, Size
from phenocli.tables.cells import readable

_TRIES = 5  # the latest frames may be half uploaded


class Sample(NamedTuple):
    path: str
    time: datetime
    size: Size


@dataclass
class Found:
    """The frames of one folder, with its date and card folders."""

    folder: Path
    frames: int = 0
    films: int = 0
    dated: list[tuple[datetime, str]] = field(default_factory=list)  # the first and last few
    examples: list[str] = field(default_factory=list)
    sites: Counter[str] = field(default_factory=Counter)  # in the files' names
    named: int = 0  # frames with a time in their path
    formatted: int = 0  # frames that the time_format fits
    names_conflict: bool = False  # with EXIF
    is_mixed: bool = False  # holds frames of several cameras

    def add(self, other: "Found") -> None:
        self.frames += other.frames
        self.films += other.films
        self.dated = sorted(self.dated + other.dated)
        self.examples += other.examples
        self.sites += other.sites
        self.named += other.named
        self.formatted += other.formatted
        self.names_conflict |= other.names_conflict

    @property
    def span(self) -> str:
        return f"{self.dated[0][0].date()} to {self.dated[-1][0].date()}"

    def latest_readable(self) -> Sample | None:
        latest = self.dated[-_TRIES:] or [(datetime.now(), p) for p in self.examples[-_TRIES:]]
        for taken, path in reversed(latest):
            with suppress(FrameError):
                return Sample(path, taken, Picture(path).size)
        return None


def find_cameras(folder: Path) -> dict[str, Found]:
    """Return the cameras under a folder by name, from their paths and a few headers."""
    root = Path(os.path.abspath(folder))
    places = survey_folders(root)
    if not places:
        raise InputError(f"No frames in {folder}. Name the folder that the cameras upload to.")
    cameras = list(_split(root, places, is_root=True))
    return dict(sorted(zip(_names(cameras), cameras, strict=True)))


def survey_folders(
    root: Path, clock: Clock | None = None, masks: Sequence[str] = ()
) -> list[Found]:
    if not root.is_dir():
        raise InputError(f"There is no folder {root}.")
    places: dict[Path, Found] = {}
    for listing in list_folders(str(root), masks):
        if listing.frames or listing.films:
            place = Path(above_layout_folders(listing.folder))
            place = place if place.is_relative_to(root) else root
            paths = [os.path.join(listing.folder, name) for name in sorted(listing.frames)]
            own = _look_at(place, paths, clock or Clock()) if paths else Found(place)
            own.films = len(listing.films)
            places.setdefault(place, Found(place)).add(own)
    return [places[place] for place in sorted(places)]


def joined(folder: Path, places: Sequence[Found]) -> Found:
    whole = Found(folder)
    for place in places:
        whole.add(place)
    whole.is_mixed = len(whole.sites) > 1
    return whole


def _look_at(place: Path, paths: list[str], clock: Clock) -> Found:
    read = [(*clock.stamp(path), path) for path in paths]
    stamps = [(stamp, path) for stamp, _, path in read if stamp]
    found = Found(place, len(paths), examples=paths[-1:], named=len(stamps))
    found.formatted = sum(source == TIME_FORMAT for _, source, _ in read)
    found.sites.update(filter(None, (site_in_name(stamp.prefix) for stamp, _ in stamps)))
    found.dated = sorted((stamp.time.replace(tzinfo=None), path) for stamp, path in stamps)
    found.dated[1:-_TRIES] = []
    # EXIF is read at both ends only: it dates them, or shows that their names mislead.
    ends = [path for _, path in found.dated] or paths
    frames = [Frame(path) for path in sorted({ends[0], ends[-1]})]
    by_exif = clock if clock.is_default else Clock(time_from="exif")
    try:
        frames = frames_of(date_frames(manifest_of_frames(frames), by_exif, 1, "local"))
    except UsageError:
        found.names_conflict = True
    if not stamps:
        found.dated = sorted((f.time.replace(tzinfo=None), f.path) for f in frames if f.time)
    return found


def _split(folder: Path, places: Sequence[Found], *, is_root: bool = False) -> Iterator[Found]:
    whole = joined(folder, places)
    own = next((place for place in places if place.folder == folder), None)
    if len(places) == 1 and (own or not is_root):
        yield whole
        return
    # Cards and months follow each other, while cameras run side by side.
    spans = sorted((place.dated[0][0], place.dated[-1][0]) for place in places if place.dated)
    in_turn = all(old[1] < new[0] for old, new in pairwise(spans))
    is_named_alike = all(place.sites for place in places if place.dated) and bool(whole.sites)
    is_home = own is not None and bool(own.dated) and 2 * own.frames > whole.frames
    if not whole.is_mixed and (
        is_home or (in_turn and (is_named_alike or not is_root) and len(places) > 1)
    ):
        yield whole
        return
    if own and own.dated:  # undated pictures beside the cameras' folders are masks or logos
        own.is_mixed = True
        yield own
    branches = defaultdict(list)
    for place in places:
        if place is not own:
            branches[folder / place.folder.relative_to(folder).parts[0]].append(place)
    for branch, inside in branches.items():
        yield from _split(branch, inside)


_PLAIN = re.compile(r"[\w/][\w./+-]*", re.ASCII)
_TOP = """\
# Fill in tz, and each camera's lat and lon. Then check this file with: phenocli doctor FILE
output: results  # relative paths are read against this file
defaults:  # for every camera that does not say otherwise
  tz:  # the cameras' clock: UTC+1 if it stays on standard time, or a zone such as Europe/Warsaw

# A camera may also have:
#   roi: plants.json               from phenocli regions; or a mask, a ROI list, or x,y,w,h
#   events: events.csv             your log of days to leave out, wrong clocks and new cameras
#   species: Tilia cordata
#   model: phases.onnx             from train and export-onnx
#   exposure_model: exposure.json  from train-exposure
#   weather: station.csv           daily weather, for a forecast; open-meteo fetches it
#   observations: earlier.csv      dates of the years before the camera
#   forecast_model: dates/         from train-forecast
cameras:"""


def draft_config(cameras: Mapping[str, Found]) -> str:
    lines = [_TOP + (" {}" if all(camera.is_mixed for camera in cameras.values()) else "")]
    for name, camera in cameras.items():
        lines += _mixed_folder(camera) if camera.is_mixed else _camera(name, camera)
    return "\n".join(lines) + "\n"


def _names(cameras: Sequence[Found]) -> list[str]:
    """Name each after the site in its files' names, else after as much of its path as it takes."""
    names = [next(iter(camera.sites), camera.folder.name or "camera") for camera in cameras]
    for depth in range(1, max(len(camera.folder.parts) for camera in cameras)):
        uses = Counter(name.casefold() for name in names)
        names = [
            name if uses[name.casefold()] == 1 else "-".join(camera.folder.parts[1:][-depth:])
            for name, camera in zip(names, cameras, strict=True)
        ]
    taken: Counter[str] = Counter()
    for index, name in enumerate(names):
        name = readable(name)
        taken[name.casefold()] += 1
        names[index] = name if taken[name.casefold()] == 1 else f"{name}-{taken[name.casefold()]}"
    return names


def _camera(name: str, camera: Found) -> Iterator[str]:
    yield f"  {_quote(name)}:"
    if camera.frames:
        yield from _about_frames(camera)
    if camera.films:
        yield f"    # {camera.films} film(s), whose times are read from their banners"
    yield f"    frames: {_quote(str(camera.folder))}"
    yield "    lat:  # degrees; south is negative"
    yield "    lon:  # degrees; west is negative"
    if camera.names_conflict:
        yield "    time_from:  # name or exif: they are over a day apart, so say which is right"
    if camera.frames and not camera.dated:
        yield '    time_format:  # how the names give the time, such as "%d-%m-%Y_%H%M"'
    masks = sorted(camera.folder.glob("ROI/*roi.csv")) or sorted(camera.folder.glob("ROI/*"))
    for mask in masks[:3]:
        yield f"    # roi: {_quote(str(mask))}"


def _about_frames(camera: Found) -> Iterator[str]:
    span = f", {camera.span}" if camera.dated else ""
    sample = camera.latest_readable()
    size = "{}x{} px".format(*sample.size) if sample else "the latest are unreadable"
    yield f"    # {camera.frames} frame(s){span}, {size}"
    example = os.path.relpath(sample.path if sample else camera.examples[-1], camera.folder)
    source = "the names" if camera.named else "EXIF" if camera.dated else "neither names nor EXIF"
    yield f"    # times are in {source}; a frame is named like {_quote(example)}"


def _mixed_folder(camera: Found) -> Iterator[str]:
    sites = ", ".join(_quote(site) for site, _ in camera.sites.most_common(8))
    yield f"  # Left out: {camera.frames} frame(s) in {_quote(str(camera.folder))}"
    yield f"  # {sites or 'They'} need a folder each, with no other camera's frames in or under it."


def _quote(text: str) -> str:
    """Spell text on one line, so that YAML reads it back as it is, and a comment cannot end."""
    if _PLAIN.fullmatch(text):
        return text
    is_printable = text.isprintable()
    return yaml.dump(text, default_style='"', width=2**30, allow_unicode=is_printable).strip()
