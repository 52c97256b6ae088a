"""One day of one camera, reduced to what dates, health and the report need."""

import json
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from phenocli.frames import columns as known
from phenocli.indices import periods
from phenocli.indices.samples import samples_of
from phenocli.nightly.health.days import Day, Sighting, summarise_day
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.results import Judged
from phenocli.nightly.store import Store
from phenocli.seasons.series import mean_of_day


class Summary(NamedTuple):
    health: Day
    greenness: list[str] | None  # its row of `greenness --days 1`, if a frame counts
    probabilities: list[float]  # the mean of each class
    predicted: int  # the frames behind those means
    stale: int


def sighting_of(judged: Judged) -> Sighting:
    assert judged.local_time
    elevation_deg, size = float(judged.frame.cells["sun_elevation"]), judged.stored.file.size
    return Sighting(judged.local_time, elevation_deg, size, judged.frame.reason, judged.look)


def summarise(day: date, judged: Sequence[Judged], plan: CameraPlan) -> Summary:
    frames = [one.frame for one in judged]
    counted = list(filter(periods.counts, samples_of(frames, plan.columns, "")))
    classes = [f"p_{name}" for name in plan.predictor.classes] if plan.predictor else []
    probabilities = [
        [float(cells[name]) for name in classes]
        for cells in (frame.cells for frame in frames if frame.keep and classes)
        if not known.is_stale(cells, known.PREDICT_STAGE) and cells[known.UNFAMILIAR] != "true"
    ]
    return Summary(
        summarise_day(map(sighting_of, judged)),
        periods.period_row(day, counted) if counted else None,
        mean_of_day(probabilities).tolist() if probabilities else [],
        len(probabilities),
        sum(bool(frame.cells.get(known.STALE)) for frame in frames),
    )


def load_summaries(store: Store) -> dict[date, Summary]:
    rows = store.execute("SELECT day, json FROM summary ORDER BY day")
    loaded = ((date.fromisoformat(day), json.loads(text)) for day, text in rows)
    return {day: Summary(Day(*health), *rest) for day, (health, *rest) in loaded}
