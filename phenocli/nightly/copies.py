"""Which stored frames are one picture: after a file was moved, copied, completed or replaced.

Only frames of one time are compared. A measured frame whose file is gone gives way only to a copy
of it or to a sound new version. A pointer, or a damaged or shrunk copy, leaves its results alone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from phenocli.frames.frame import FrameError
from phenocli.frames.pictures import Picture
from phenocli.frames.resets import FACTORY_YEAR
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.rows import Row
from phenocli.nightly.store import Retry, Store, StoredFrame

_DAY_NS = 86_400 * 10**9
_MOST_COMPARED = 100  # far over any burst; a wrong time_format may give all frames one time
_RECOMPRESSION_LEVELS = 1  # by which saving a JPEG again changes its mean brightness or colour


def merge_copies(
    store: Store, frames: Sequence[StoredFrame], plan: CameraPlan
) -> list[StoredFrame]:
    """Return a day's frames without those that another replaces, as far as no reading is needed."""
    dropped = set()
    for group, listed in _groups(frames, plan):
        for old, new in _successions(group, listed):
            if old.id in dropped:
                continue
            if _is_copy(old, new):
                store.merge(old, new)
                dropped.add(old.id)
            elif _is_shrunk(old, new, plan.root):
                _keep_results(new, is_stub=True)
                store.merge(old, new)
                dropped.add(old.id)
            elif _is_superseded(old, new):
                store.discard(old)
                dropped.add(old.id)
        may_go = {old.id for old, _ in _successions(listed, listed, if_gone=True)}
        for frame in listed:
            retry = Retry.WHEN_GONE if frame.id in may_go else Retry.NO
            if frame.retry not in (retry, Retry.EVERY_RUN):
                frame.retry = retry
                store.save(frame)
    return [frame for frame in frames if frame.id not in dropped]


def settle_replaced(store: Store, rows: Sequence[Row], plan: CameraPlan) -> list[StoredFrame]:
    """Return the frames that are left once new files have been compared with those they replace."""
    row_of = {row.stored.id: row for row in rows}
    for group, listed in _groups([row.stored for row in rows], plan):
        for old, new in _successions(group, listed):
            can_tell = old.look and new.retry != Retry.EVERY_RUN
            if can_tell and old.id in row_of and _settle(store, row_of[old.id], row_of[new.id]):
                del row_of[old.id]
    return [row.stored for row in row_of.values()]


def _groups(
    frames: Sequence[StoredFrame], plan: CameraPlan
) -> Iterator[tuple[list[StoredFrame], list[StoredFrame]]]:
    """Yield the frames that share a time, or a name if undated, and those whose files are there."""
    alike = defaultdict(list)
    for frame in frames:
        alike[frame.day, plan.local(frame.time) if frame.time else frame.file.name].append(frame)
    for group in alike.values():
        if len(group) > 1:
            yield group, [frame for frame in group if frame.is_listed(plan.root)]


def _successions(
    group: Sequence[StoredFrame], listed: Sequence[StoredFrame], *, if_gone: bool = False
) -> Iterator[tuple[StoredFrame, StoredFrame]]:
    """Pair each frame whose file is gone, or might go, with the listed ones that it could be."""
    index: dict[bytes | int, list[StoredFrame]] = defaultdict(list)  # by name and by size
    for new in listed:
        index[new.file.name].append(new)
        index[new.file.size].append(new)
    present = set() if if_gone else {new.id for new in listed}
    for old in (old for old in group if old.id not in present):
        is_nondescript = old.is_unreadable or not old.file.size
        others = listed if is_nondescript else index[old.file.name] + index[old.file.size]
        yield from ((old, new) for new in others[:_MOST_COMPARED] if new is not old)


def _is_at_same_path(old: StoredFrame, new: StoredFrame) -> bool:
    return (old.folder, old.file.name) == (new.folder, new.file.name)


def _is_copy(old: StoredFrame, new: StoredFrame) -> bool:
    """Tell a copy from another picture of a burst, which may share its time and even its size."""
    if old.file.size != new.file.size or _is_at_same_path(old, new):
        return False
    if old.look and new.look and old.look != new.look:
        return False
    return old.file.name == new.file.name or old.file.mtime_ns == new.file.mtime_ns


def _is_shrunk(old: StoredFrame, new: StoredFrame, root: str) -> bool:
    """Tell a smaller copy before it is read, when it would pass for a change of the camera."""
    if not old.look or old.file.name != new.file.name:
        return False
    try:
        return (new.look or Picture(new.path_under(root)).size)[0] < old.look.width
    except FrameError:
        return False


def _is_superseded(old: StoredFrame, new: StoredFrame) -> bool:
    """Tell an unmeasured frame that has come again, such as half an upload and the whole."""
    if old.look or not (old.time or _is_at_same_path(old, new)):
        return False
    return (
        old.is_unreadable or old.file.name == new.file.name or old.file.size in (0, new.file.size)
    )


def _settle(store: Store, old: Row, new: Row) -> bool:
    """Merge a measured frame whose file is gone into a new one, unless they are two pictures."""
    before, after = old.stored, new.stored
    assert before.look
    if not _is_same_picture(old, new):
        if before.file.name != after.file.name:
            return False
        is_recovered, is_same_path = not before.look.is_known, _is_at_same_path(before, after)
        is_much_later = abs(after.file.mtime_ns - before.file.mtime_ns) > _DAY_NS
        if not after.look:
            _keep_results(after, is_stub=not new.unopened or before.file.size != after.file.size)
        elif not is_recovered and (not is_same_path or _is_unset(before)):
            return False  # another camera's, or after another reset of the clock
        elif not is_recovered and is_much_later and not _looks_alike(before, after):
            return False
        elif _count_values(new) < _count_values(old):
            _keep_results(after, is_stub=True)
        elif is_much_later and not is_recovered:
            _keep_results(after, is_stub=False)
    store.merge(before, after)
    return True


def _is_unset(frame: StoredFrame) -> bool:
    return frame.time is not None and frame.time.year <= FACTORY_YEAR


def _keep_results(new: StoredFrame, *, is_stub: bool) -> None:
    """Drop what was read from a lesser version, so that it inherits the original's results."""
    new.look, new.results, new.is_stub = None, {}, is_stub


def _is_same_picture(old: Row, new: Row) -> bool:
    before, after = old.stored.look, new.stored.look
    if before and before.is_known:
        return before == after
    shared = [
        name for name, value in new.values.items() if None not in (value, old.values.get(name))
    ]
    return bool(shared) and all(old.values[name] == new.values[name] for name in shared)


def _looks_alike(old: StoredFrame, new: StoredFrame) -> bool:
    assert old.look
    assert new.look
    changes = old.look.brightness - new.look.brightness, old.look.colour - new.look.colour
    return max(map(abs, changes)) <= _RECOMPRESSION_LEVELS


def _count_values(row: Row) -> int:
    return 0 if row.stale else sum(value is not None for value in row.values.values())
