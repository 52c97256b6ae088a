"""Taking rows out of the store. Only frames whose files have gone can be forgotten."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from phenocli.nightly.store import Store


def forget(store: Store, root: str, patterns: Sequence[str]) -> int:
    """Drop the frames whose path matches a pattern, and count them."""
    count = 0
    for (day,) in store.execute("SELECT DISTINCT day FROM frame").fetchall():
        for frame in store.frames("day = ?", day):
            is_named = any(fnmatchcase(frame.path_under(root), pattern) for pattern in patterns)
            if is_named and not frame.is_at_hand(root):
                store.execute("DELETE FROM frame WHERE id = ?", (frame.id,))
                store.mark_due([day])
                count += 1
    return count
