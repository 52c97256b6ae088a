"""Extracting the new films in a camera's folder, so that their frames can be measured."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from phenocli.errors import explain
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.store import Store

_FILMS = "films"  # a fact: for each film that has been tried, its state and what went wrong


def extract_new(
    store: Store,
    plan: CameraPlan,
    paths: Sequence[str],
    folder: Path,
    workers: int | None,
    *,
    has_stills: bool,
) -> list[str]:
    """Extract the films that are new or changed. Return a message for each that gives no frames."""
    earlier, order = store.fact(_FILMS, {}), plan.settings.date_order
    states = {}
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            states[path] = [status.st_size, status.st_mtime_ns, os.access(path, os.R_OK), order]
    tried = {path: earlier[path] for path in states if earlier.get(path, [[]])[0] == states[path]}
    if fresh := sorted(states.keys() - tried.keys()):
        from phenocli.frames.films import Film, Timing, extract

        films, timing = [Film(path, "") for path in fresh], Timing(date_order=order)
        try:
            extracts = extract(films, folder, timing, workers, restore=False, clips=not has_stills)
        except ImportError as error:
            return [f"{fresh[0]} is a film. {explain(error)}."]
        problems = {one.film.path: one.problem.message for one in extracts if one.problem}
        tried |= {path: [states[path], problems.get(path)] for path in fresh}
    store.set_fact(_FILMS, tried)
    return [problem for _, problem in tried.values() if problem]
