"""One frame under two paths, as after it was renamed, moved, or copied and then deleted."""

from collections import defaultdict
from collections.abc import Sequence

from phenocli.nightly.results import look_of
from phenocli.nightly.store import Retry, Store, StoredFrame


def without_twins(store: Store, frames: Sequence[StoredFrame], root: str) -> list[StoredFrame]:
    """Drop each of a day's frames whose file is gone and lives on as another, which inherits."""
    alike = defaultdict(list)
    for frame in frames:
        alike[frame.time, frame.file.size, frame.time or frame.file.name].append(frame)
    dropped = set()
    for group in (group for group in alike.values() if len(group) > 1):
        present = {frame.id: frame for frame in group if frame.is_at_hand(root)}
        for frame in group:
            heirs = (twin for twin in present.values() if _are_twins(frame, twin))
            if frame.id not in present and (heir := next(heirs, None)):
                heir.results = frame.results | heir.results
                store.execute("UPDATE picture SET frame = ? WHERE frame = ?", (heir.id, frame.id))
                store.execute("DELETE FROM frame WHERE id = ?", (frame.id,))
                dropped.add(frame.id)
        for frame in (frame for frame in group if frame.id not in dropped):
            if frame.retry != Retry.EVERY_RUN:
                has_copy = frame.id in present and len(present) > 1
                frame.retry = Retry.WHEN_GONE if has_copy else Retry.NO
            store.save(frame)
    return [frame for frame in frames if frame.id not in dropped]


def _are_twins(one: StoredFrame, other: StoredFrame) -> bool:
    """Two pictures of a burst may share their time and, by chance, their size."""
    looks = look_of(one), look_of(other)
    if all(looks) and looks[0] != looks[1]:
        return False
    return one.file.name == other.file.name or one.file.mtime_ns == other.file.mtime_ns
