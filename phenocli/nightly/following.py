"""Following a camera in `run`: its record as the store keeps it, and the findings on its view.

Each night the whole record is tracked again from stored matches, so a late upload gives what a
fresh run would. Only one frame of each new day is read for it, and a few more around a move.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import zip_longest

import numpy as np

from phenocli.config import as_key
from phenocli.errors import word
from phenocli.frames.cameras import is_infrared_twin
from phenocli.frames.frame import Frame
from phenocli.nightly.copies import merge_copies
from phenocli.nightly.health.findings import Finding
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.rows import Rows
from phenocli.nightly.store import UNDATED, Store, StoredFrame
from phenocli.nightly.thumbnails import NOON, Thumbnails
from phenocli.tables.files import digest
from phenocli.views.following import THUMBNAILS_KEPT, CameraTrack, Move, breaks_of, read_thumbnails
from phenocli.views.matching import Match, Thumbnail
from phenocli.views.reasons import CAMERA_MOVED, CAUSES, COLOUR_CHANGE, REMEDIES
from phenocli.views.tracking import OVERVIEW_SIZE, Overview, Pose, Record, Shot, days_of

SIZE_CHANGED = "size_changed"
_NOONS = "noon shots"  # a fact: by day, the time, number and id of the frame that stands for it
_DAYS_AT_A_TIME = 50
_RECENT_DAYS = 3  # whose thumbnails the next night's frame may be matched with
_FOLLOWED_LISTED = timedelta(days=35)  # so that a monthly visitor to the report still sees it
_LISTED = timedelta(days=365)  # after which a break has left the dates of the present season


def follow_camera(
    store: Store, plan: CameraPlan, workers: int | None, *, may_read: bool = True
) -> Thumbnails:
    """Let the plan's regions follow the camera, and mark the days on which that changes a row.

    Return the thumbnails of the frames that were read for it.
    """
    record = _StoredRecord(store, plan, may_read)
    if may_read:
        record.take_in(sorted({*store.due_days(), *replaced_noons(store)} - {UNDATED}), workers)
    plan.track = CameraTrack(record)
    parts = [part for step in plan.steps for part in step.parts.values()]
    for region in {id(part.region): part.region for part in parts}.values():  # stages share them
        plan.track.place(region, plan.name)
    for part in parts:
        part.track = plan.track
    record.keep_thumbnails()
    changes = sorted(_changes(plan))
    pairs = zip_longest(changes, map(tuple, store.fact("views", [])))
    for differing in (pair for pair in pairs if pair[0] != pair[1]):
        since = min(filter(None, differing))[0][:10]
        store.mark_due(day for day in store.days() if day >= since)
        store.set_fact("views", changes)
        break
    return record.thumbnails_read


def replaced_noons(store: Store) -> list[str]:
    """Return the days whose noon frame has given way to another file since it was followed."""
    days = {frame: day for day, (_, _, frame) in store.fact(_NOONS, {}).items()}
    return [days[frame] for frame in store.lost_ids(days)]


def _changes(plan: CameraPlan) -> Iterator[tuple[str, str]]:
    """Yield each time at which a region moves or gets another view, with a digest of how."""
    for step in plan.steps:
        for name, part in step.parts.items():
            for number, placement in enumerate(part.region.placements[plan.name]):
                moved = part.placement(Frame("", plan.name, placement.start))
                yield str(placement.start) if number else "", f"{step.stage.name} {name} {moved}"
    for name, region in plan.regions.items():
        for number, (start, *view) in enumerate(region.stretches[plan.name]):
            yield str(start) if number else "", digest(name, region.species, view)


class _StoredRecord(Record):
    """A shot's number stands for its time and size, so it outlasts a move or a new name."""

    def __init__(self, store: Store, plan: CameraPlan, may_read: bool) -> None:
        self._store, self._plan, self._may_read = store, plan, may_read
        self._ids: dict[Shot, int] = {}  # of the stored frames
        self._noons = {day: self._shot(entry) for day, entry in store.fact(_NOONS, {}).items()}
        self._read: dict[Shot, Thumbnail | None] = {}
        self._latest = lru_cache(THUMBNAILS_KEPT)(self._fresh_thumbnail)
        self._keys: set[Shot] = set()

    @property
    def thumbnails_read(self) -> Thumbnails:
        return {self._ids[shot]: one.jpeg for shot, one in self._read.items() if one}

    def take_in(self, days: Sequence[str], workers: int | None) -> None:
        """Note these days' lit frames, and read the one nearest noon if it is new."""
        store, plan = self._store, self._plan
        for start in range(0, len(days), _DAYS_AT_A_TIME):
            batch = days[start : start + _DAYS_AT_A_TIME]
            frames = [
                f for day in batch for f in merge_copies(store, store.frames_of_day(day), plan)
            ]
            ids = {
                Shot(row.time_local, _number(row.stored)): row.stored.id or 0
                for row in Rows(frames, plan).all
                if row.time_local and not (row.unopened or row.doubt)
                if not is_infrared_twin(row.frame.path)
            }
            self._ids |= ids
            by_day = {str(own[0].time.date()): own for own in days_of(ids)}
            new = (own[0] for own in by_day.values() if not store.cached(_key(own[0])))
            self._read_frames(new, workers)
            for day in batch:
                own = by_day.get(day, [])
                store.cache(f"shots {day}", json.dumps(list(map(self._entry, own))).encode())
                self._noons.pop(day, None)
                self._noons.update((day, shot) for shot, _ in self.first_readable(own))
        store.set_fact(_NOONS, {day: self._entry(self._noons[day]) for day in sorted(self._noons)})

    def _entry(self, shot: Shot) -> tuple[str, int, int]:
        return str(shot.time), shot.number, self._ids[shot]

    def _shot(self, entry: tuple[str, int, int]) -> Shot:
        self._ids[shot := Shot(datetime.fromisoformat(entry[0]), entry[1])] = entry[2]
        return shot

    def noon_shots(self) -> Iterator[tuple[Shot, Overview]]:
        for shot in sorted(self._noons.values()):
            yield from self.first_readable([shot])

    def shots_between(self, first: Shot, last: Shot) -> list[Shot]:
        listed = (self._store.cached(f"shots {shot.time.date()}") for shot in (first, last))
        shots = (self._shot(entry) for day in listed for entry in json.loads(day or b"[]"))
        return sorted(shot for shot in shots if first < shot < last)

    def thumbnail(self, shot: Shot) -> Thumbnail | None:
        return self._latest(shot)

    def overview(self, shot: Shot) -> Overview | None:
        if data := self._store.cached(_key(shot)):
            width, height, tiles = np.frombuffer(data, "<i4", 3).tolist()
            colours = np.frombuffer(data, np.uint8, offset=12).reshape(*OVERVIEW_SIZE[::-1], 3)
            return Overview((width, height), tiles, colours)
        if seen := super().overview(shot):
            numbers = np.array([*seen.size, seen.tiles], "<i4")
            self._store.cache(_key(shot), numbers.tobytes() + seen.colours.tobytes())
        return seen

    def match(self, old: Shot | Thumbnail, new: Shot, *, anywhere: bool) -> Match | None:
        name = old.number if isinstance(old, Shot) else digest(old.jpeg.hex(), old.size)
        key = f"tiles {name} {new.number} {anywhere:d}"
        if (data := self._store.cached(key)) is None:
            match = super().match(old, new, anywhere=anywhere)
            data = b""
            if match:
                data = np.array(
                    [*match.matrix.flat, match.tiles, *match.extent.flat], "<f8"
                ).tobytes()
            if match or all(self.thumbnail(s) for s in (old, new) if isinstance(s, Shot)):
                self._store.cache(key, data)
        if not data:
            return None
        self._keys.update([old] if isinstance(old, Shot) else [])
        numbers = np.frombuffer(data, "<f8")
        return Match(numbers[:9].reshape(3, 3), int(numbers[9]), numbers[10:].reshape(-1, 2))

    def keep_thumbnails(self) -> None:
        """Store those of the key frames and the latest days, whose files may be archived."""
        wanted = self._keys | set(sorted(self._noons.values())[-_RECENT_DAYS:])
        kept, by_number = set(self._store.fact("thumbnails", [])), {s.number: s for s in wanted}
        for number in kept - by_number.keys():
            self._store.cache(f"thumbnail {number}", None)
        for number in by_number.keys() - kept:
            if thumbnail := self.thumbnail(by_number[number]):
                self._store.cache(f"thumbnail {number}", thumbnail.jpeg)
        self._store.set_fact("thumbnails", sorted(by_number))

    def _read_frames(self, shots: Iterable[Shot], workers: int | None) -> None:
        root, by_id = self._plan.root, {self._ids[shot]: shot for shot in shots if self._may_read}
        at_hand = (one for one in self._store.frames_with(by_id) if one.is_at_hand(root))
        paths = {by_id[one.id or 0]: one.path_under(root) for one in at_hand}
        if paths:
            thumbnails = read_thumbnails(list(map(Frame, paths.values())), workers)
            self._read.update(zip(paths, thumbnails, strict=True))

    def _fresh_thumbnail(self, shot: Shot) -> Thumbnail | None:
        jpeg = self._store.cached(f"thumbnail {shot.number}")
        if jpeg and self._store.cached(_key(shot)) and (seen := self.overview(shot)):
            return Thumbnail(jpeg, seen.size)
        if shot not in self._read:
            self._read_frames([shot], 1)
        if read := self._read.get(shot):
            return Thumbnail(read.jpeg, read.size)
        # An archived day has its noon picture, which may be of a frame some hours from this one.
        day, frame = shot.time.date(), next(iter(self._store.frames_with([self._ids[shot]])), None)
        is_noon = self._noons.get(str(day), shot) == shot
        if is_noon and frame and frame.look and (jpeg := self._store.picture(NOON, day)):
            return Thumbnail(jpeg, (frame.look.width, frame.look.height))
        return None


def _number(frame: StoredFrame) -> int:
    return int(digest(frame.time, frame.file.size)[:12], 16)


def _key(shot: Shot) -> str:
    return f"overview {shot.number}"


def view_findings(plan: CameraPlan) -> Iterator[Finding]:
    """Tell of the breaks that still hold, or else of a recent move that needs no action."""
    if not (plan.track and plan.track.poses):
        return
    now, moves = plan.track.poses[-1].time, plan.track.moves
    breaks = breaks_of(plan.name, plan.regions, latest_only=True)
    findings: dict[str, Finding] = {}
    for (start, reason), names in breaks.items():
        move = next((move for move in reversed(moves) if move.after.time <= start), None)
        kind, evidence = "view_lost", f"From {start.date()}, {CAUSES[reason]}"
        evidence += f" ({', '.join(names)})." if any(names) else "."
        if reason == COLOUR_CHANGE:
            kind = COLOUR_CHANGE
        elif move:
            evidence += f" {move.sentence}"
        if reason == CAMERA_MOVED:
            kind = _kind(move)
        if now - start <= _LISTED or kind == "view_lost":
            findings[kind] = Finding(kind, start.date(), evidence, _remedy(reason))
    yield from findings.values()
    if findings.keys() <= {COLOUR_CHANGE}:
        yield from _harmless_move(plan, moves, plan.track.poses[-1])


def _harmless_move(plan: CameraPlan, moves: Sequence[Move], latest: Pose) -> Iterator[Finding]:
    """Tell of the last move, unless it is old, undone, or has its row in a ROI list."""
    areas = (area for region in plan.regions.values() for area in region.areas)
    redrawn = max((area.start for area in areas), default=datetime.min)
    moves = [move for move in moves if move.before.time >= redrawn]
    if not moves:
        return
    first = last = moves[-1]
    for move in reversed(moves):  # a camera that keeps moving is told of once
        first = move if first.after.time - move.after.time <= _FOLLOWED_LISTED else first
    earlier = [first.before, *(move.before for move in moves[-2:-1])]
    if any(latest.size == old.size and not latest.has_moved_from(old) for old in earlier):
        return
    age, kind = latest.time - last.after.time, _kind(last)
    if not all(region.placements[plan.name] for region in plan.regions.values()):
        step = f"The values still hold, but may not after another move. {_remedy(CAMERA_MOVED)}"
        if age <= _LISTED:
            yield Finding(kind, last.after.time.date(), last.sentence, step)
    elif age <= _FOLLOWED_LISTED:
        step = "None: the regions follow it."
        yield Finding(kind, first.after.time.date(), last.sentence, step, needs_action=False)


def _remedy(reason: str) -> str:
    return word(REMEDIES[reason], as_key)


def _kind(move: Move | None) -> str:
    return SIZE_CHANGED if move and move.before.size != move.after.size else "view_shifted"
