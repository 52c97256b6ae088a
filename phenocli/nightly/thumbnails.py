"""What the store keeps of a frame's picture, so that health and the report open no file."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
import simplejpeg

from phenocli.frames.cameras import is_infrared_twin
from phenocli.frames.driver import Reader, read_outcomes
from phenocli.frames.frame import UNREADABLE, Frame
from phenocli.frames.pictures import Picture, Pixels, every_nth, resize
from phenocli.nightly.health.days import Look, noon_sighting
from phenocli.nightly.rows import Row
from phenocli.nightly.store import Store

# A thumbnail's roles: the kept frame with the highest sun, which stays for every day; the camera's
# last kept frame; and the rejected one with the highest sun, of each of the latest days.
NOON, LATEST, REJECTED = "noon", "latest", "rejected"
_SPARE = "spare"  # would stand for its day, if that were not excluded or misdated
_ROLES = NOON, LATEST, REJECTED, _SPARE
REJECTED_DAYS = 6  # two rows in the report
THUMBNAIL_PX = 432  # the longer side: a third of a PhenoCam frame
_QUALITY = 70
_SAMPLE_WIDTH_PX, _SAMPLED_PX = 192, 48  # for the fingerprint, and for brightness and colour
_BLANK_SPREAD = 8  # grey levels; a picture with fewer has nothing to tell it from the next

Thumbnails = dict[int | None, bytes]  # JPEGs by the ids of their frames


@dataclass(frozen=True)
class View:
    look: Look
    thumbnail: bytes  # JPEG, or empty


@dataclass
class ViewReader(Reader[View, View]):
    """Gives each frame's `Look`, and a thumbnail."""

    spared: Collection[str] = ()  # paths that need no thumbnail, which costs ten times the rest

    may_fork = True

    def measure(self, picture: Picture, frame: Frame) -> View:
        pixels = picture.pixels(1)
        sample = every_nth(pixels, max(1, picture.size[0] // _SAMPLE_WIDTH_PX))
        look = Look(*picture.size, *_light_and_fingerprint(sample))
        if frame.path in self.spared:
            return View(look, b"")
        small = _shrink(pixels)
        return View(
            look, simplejpeg.encode_jpeg(small, _QUALITY, colorsubsampling="420", fastdct=True)
        )

    def conclude(self, measurements: list[View]) -> list[View]:
        return measurements


def spared_paths(rows: Sequence[Row]) -> set[str]:
    """Name the frames that need no thumbnail: all but one an hour, except on the last two days."""
    newest = sorted({row.stored.day for row in rows if row.time_local})[-2:]
    to_read = [row for row in rows if row.lacking and row.stored.day not in newest]
    by_hour = {(row.stored.day, row.sighting.time.hour): row for row in to_read}
    return {row.frame.path for row in to_read} - {row.frame.path for row in by_hour.values()}


def choose_pictures(
    store: Store, day: str, rows: Sequence[Row], fresh: Thumbnails, root: str
) -> None:
    """Choose a day's thumbnails again, among the frames just read and those chosen before."""
    earlier = store.take_pictures(day, _ROLES, [row.stored for row in rows])
    jpegs: dict[int | None, bytes | None] = {frame: jpeg for _, frame, jpeg in earlier}
    jpegs |= {row.stored.id: jpeg for row in rows if (jpeg := fresh.get(row.stored.id))}
    chosen = _choose(rows, jpegs)
    if NOON not in chosen:  # the frame that stood for the day no longer counts
        others = [row for row in rows if not row.reason and row.stored.is_at_hand(root)]
        for row in sorted(others, key=_sun_height)[-1:]:
            ((view,),) = read_outcomes([row.frame], [ViewReader()], 1)
            chosen = _choose(
                rows, jpegs := jpegs | {row.stored.id: getattr(view, "thumbnail", b"")}
            )
    for role, row in chosen.items():
        store.add_picture(role, row.stored, jpegs.get(row.stored.id))
    noons = [frame for role, frame, _ in earlier if role in (NOON, _SPARE)]
    for frame in store.frames_with(noons):
        if frame.day != day or not {NOON, _SPARE} & chosen.keys():
            store.add_picture(_SPARE, frame, jpegs[frame.id])
    store.keep_newest_pictures(LATEST, 1)
    store.keep_newest_pictures(REJECTED, REJECTED_DAYS)


def _choose(rows: Sequence[Row], jpegs: Mapping[int | None, bytes | None]) -> dict[str, Row]:
    pictured = [row for row in rows if row.look and jpegs.get(row.stored.id)]
    kept = {row.sighting: row for row in pictured if not row.reason}
    rejected = [row for row in pictured if row.reason and not is_infrared_twin(row.frame.path)]
    rejected += [row for row in rows if row.reason == UNREADABLE]
    chosen = {}
    if noon := noon_sighting(kept):
        chosen = {NOON: kept[noon], LATEST: list(kept.values())[-1]}
    elif doubted := [row for row in rejected if row.doubt and row.look]:
        chosen[_SPARE] = max(doubted, key=lambda row: row.look.brightness if row.look else 0)
    if rejected:  # one at dusk would surprise nobody
        chosen[REJECTED] = max(rejected, key=_sun_height)
    return chosen


def _sun_height(row: Row) -> float:
    return row.sun_elevation_deg


def _shrink(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    scale = min(1, THUMBNAIL_PX / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    # Averaging every pixel of a large frame would cost as much as decoding it.
    if scale < 1:
        doubled = 2 * size[0], 2 * size[1]
        method = cv2.INTER_NEAREST if scale < 0.5 else cv2.INTER_LINEAR
        pixels = cast(Pixels, cv2.resize(pixels, doubled, interpolation=method))
    return np.ascontiguousarray(resize(pixels, size))


def _light_and_fingerprint(small: Pixels) -> tuple[int, int, int]:
    height, width = small.shape[:2]
    step = max(1, width // _SAMPLED_PX)
    red, green, blue = small[height // 8 : height - height // 8 : step, ::step].T.astype(np.int16)
    spread = np.maximum(abs(red - green), abs(blue - green))
    middle = small[height // 4 : height - height // 4, width // 8 : width - width // 8]
    is_blank = np.ptp(middle[::step, ::step, 1]) < _BLANK_SPREAD
    fingerprint = 0 if is_blank else zlib.crc32(middle[::2].tobytes())
    return round(float((red + green + blue).mean()) / 3), int(spread.mean()), fingerprint
