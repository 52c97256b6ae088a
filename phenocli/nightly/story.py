"""A camera's part of the morning report, from its store."""

import math
import os
from collections.abc import Mapping, Sequence
from datetime import date

from phenocli.forecasting.outlook_row import COLUMNS as FORECAST_COLUMNS
from phenocli.nightly import album
from phenocli.nightly.forecasts import NO_HISTORY, NO_PAST_WEATHER, NO_WEATHER_FILE
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.results import judge
from phenocli.nightly.store import Store
from phenocli.nightly.summaries import Summary
from phenocli.nightly.views import region_outline
from phenocli.reports.morning import CameraStory, Event, Shot, render_section
from phenocli.seasons.rows import DATE_COLUMNS, date_rows
from phenocli.seasons.series import Curve

_REASONS = {
    NO_HISTORY: "no earlier date to learn from",
    NO_WEATHER_FILE: "the config names no weather file",
    NO_PAST_WEATHER: "the weather does not cover the seasons of its dates",
}


def section_of(
    store: Store,
    plan: CameraPlan,
    days: Mapping[date, Summary],
    curves: Sequence[Curve],
    forecasts: Sequence[Sequence[str]],
) -> str:
    columns = store.fact("columns")
    shots: list[list[Shot]] = []
    outline = ""
    for roles, count in (((album.LATEST, album.NOON), 1), ((album.REJECTED,), 6)):
        shots.append([])
        for stored, jpeg in album.newest_pictures(store, roles, count, plan.today):
            one = judge(stored, plan, columns)
            name = os.path.basename(one.frame.path)
            shots[-1].append(Shot(jpeg, one.local_time, name, one.frame.reason))
            if one.frame.keep and one.look:
                outline = region_outline(plan.region, stored.time, one.look[:2])
    latest, rejected = shots
    coming = {event.phase: event for event in _events(FORECAST_COLUMNS, forecasts)}
    has_weather = bool(plan.settings.weather)
    story = CameraStory(
        plan.name,
        {day: (summary.health.frames, summary.health.kept) for day, summary in days.items()},
        latest[0] if latest else None,
        outline,
        next((_points(curve) for curve in curves if not curve.is_probability), {}),
        {curve.name[2:]: _points(curve) for curve in curves if curve.is_probability},
        _events(DATE_COLUMNS, date_rows(curves)),
        list(coming.values()) if has_weather else [],
        _REASONS[NO_HISTORY if has_weather else NO_WEATHER_FILE],
        rejected,
    )
    return render_section(story)


def _points(curve: Curve) -> dict[date, float]:
    points = zip(curve.days.tolist(), curve.values.tolist(), strict=True)
    return {date.fromordinal(day): value for day, value in points if not math.isnan(value)}


def _events(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Event]:
    events = []
    for cells in (dict(zip(columns, row, strict=True)) for row in rows):
        day, earliest, latest = (
            date.fromisoformat(cells[name]) if cells[name] else None
            for name in ("date", "earliest", "latest")
        )
        reason = _REASONS.get(cells["reason"], cells["reason"].replace("_", " "))
        events.append(Event(cells["phase"], int(cells["year"]), day, earliest, latest, reason))
    return events
