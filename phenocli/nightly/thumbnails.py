"""What the store keeps of a frame's picture, so that health and the report open no file."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

import numpy as np

from phenocli.frames.cameras import is_infrared_twin
from phenocli.frames.driver import Reader
from phenocli.frames.frame import UNREADABLE, Frame
from phenocli.frames.pictures import Picture, every_nth
from phenocli.nightly.health.days import Look, noon_sighting
from phenocli.nightly.rows import Row
from phenocli.nightly.store import Store, StoredFrame
from phenocli.views.following import read_thumbnails

# A thumbnail's roles: the kept frame with the highest sun, which stays for every day; the camera's
# last kept frame; and the rejected one with the highest sun, of each of the latest days.
NOON, LATEST, REJECTED = "noon", "latest", "rejected"
_SPARE = "spare"  # would stand for its day, if that were not excluded or misdated
_ROLES = NOON, LATEST, REJECTED, _SPARE
REJECTED_DAYS = 6  # two rows in the report
_DAYS_KEPT = {LATEST: 1, REJECTED: REJECTED_DAYS}
_SAMPLE_WIDTH_PX, _SAMPLED_PX = 192, 48  # for the fingerprint, and for brightness and colour
_BLANK_SPREAD = 8  # grey levels; a picture with fewer has nothing to tell it from the next

Thumbnails = Mapping[int | None, bytes | None]  # JPEGs by the ids of their frames


class LookReader(Reader[Look, Look]):
    may_fork = True

    def measure(self, picture: Picture, frame: Frame) -> Look:
        small = every_nth(picture.pixels(), max(1, picture.size[0] // _SAMPLE_WIDTH_PX))
        height, width = small.shape[:2]
        step = max(1, width // _SAMPLED_PX)
        red, green, blue = small[height // 8 : height - height // 8 : step, ::step].T.astype("i2")
        brightness = round(float((red + green + blue).mean()) / 3)
        colour = int(np.maximum(abs(red - green), abs(blue - green)).mean())
        middle = small[height // 4 : height - height // 4, width // 8 : width - width // 8]
        is_blank = np.ptp(middle[::step, ::step, 1]) < _BLANK_SPREAD
        fingerprint = 0 if is_blank else zlib.crc32(middle[::2].tobytes())
        return Look(*picture.size, brightness, colour, fingerprint)


def choose_pictures(
    store: Store,
    days: Mapping[str, Sequence[Row]],
    known: Thumbnails,
    root: str,
    workers: int | None,
) -> None:
    """Choose these days' thumbnails again, among the frames at hand and those chosen before.

    `days` are in order. A chosen frame is read, unless its thumbnail is stored or `known`.
    """
    earlier = {
        day: store.take_pictures(day, _ROLES, [row.stored for row in rows])
        for day, rows in days.items()
    }
    jpegs = {frame: jpeg for own in earlier.values() for _, frame, jpeg in own} | dict(known)
    wanted = defaultdict(list)
    for rows in days.values():
        at_hand = _choose(rows, lambda one: bool(jpegs.get(one.id)) or one.is_at_hand(root))
        for role, row in at_hand.items():
            wanted[role].append(row)
    lacking = {
        row.stored.id: row.frame
        for role, rows in wanted.items()
        for row in rows[-_DAYS_KEPT.get(role, len(rows)) :]
        if row.look and not jpegs.get(row.stored.id)
    }
    read = read_thumbnails(list(lacking.values()), workers)
    jpegs |= {frame: one.jpeg for frame, one in zip(lacking, read, strict=True) if one}
    # Chosen again, since a file may have gone in the meantime.
    chosen = {day: _choose(rows, lambda one: bool(jpegs.get(one.id))) for day, rows in days.items()}
    for day, own in earlier.items():
        for frame in store.frames_with(frame for role, frame, _ in own if role in (NOON, _SPARE)):
            if frame.day != day or not {NOON, _SPARE} & chosen[day].keys():
                store.add_picture(_SPARE, frame, jpegs[frame.id])
    for role, row in chain.from_iterable(own.items() for own in chosen.values()):
        store.add_picture(role, row.stored, jpegs.get(row.stored.id))
    for role, count in _DAYS_KEPT.items():
        store.keep_newest_pictures(role, count)


def _choose(rows: Sequence[Row], has_picture: Callable[[StoredFrame], bool]) -> dict[str, Row]:
    pictured = [row for row in rows if row.look and has_picture(row.stored)]
    kept = {row.sighting: row for row in pictured if not row.reason}
    rejected = [row for row in pictured if row.reason and not is_infrared_twin(row.frame.path)]
    rejected += [row for row in rows if row.reason == UNREADABLE]
    chosen = {}
    if noon := noon_sighting(kept):
        chosen = {NOON: kept[noon], LATEST: list(kept.values())[-1]}
    elif doubted := [row for row in rejected if row.doubt and row.look]:
        chosen[_SPARE] = max(doubted, key=lambda row: row.look.brightness if row.look else 0)
    if rejected:  # one at dusk would surprise nobody
        chosen[REJECTED] = max(rejected, key=lambda row: row.sun_elevation_deg)
    return chosen
