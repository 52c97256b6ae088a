"""Gathering the record that a camera's part of the morning report is drawn from."""

import os
from collections.abc import Mapping, Sequence
from datetime import date, datetime

import cv2
import numpy as np
import polars as pl

from phenocli.frames.frame import FrameError
from phenocli.frames.pictures import Size
from phenocli.nightly.forecast import NO_HISTORY, NO_WEATHER_FILE, REASON_WORDS
from phenocli.nightly.health.days import Day
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.rows import Rows
from phenocli.nightly.store import Store
from phenocli.nightly.thumbnails import LATEST, NOON, REJECTED, REJECTED_DAYS
from phenocli.reports.morning import CameraReport, Thumbnail
from phenocli.views.regions import Region


def camera_report(
    store: Store, plan: CameraPlan, days: Mapping[date, Day], tables: Mapping[str, pl.DataFrame]
) -> CameraReport:
    """Join a camera's published `tables`, by their names, with its coverage and thumbnails."""
    latest = _thumbnails(store, plan, (LATEST, NOON), 1)
    forecast, has_weather = tables["forecast"], bool(plan.settings.weather)
    return CameraReport(
        name=plan.name,
        coverage={day: (health.frames, health.kept) for day, health in days.items()},
        series=tables["series"],
        dates=tables["dates"],
        forecast=forecast.filter(has_weather).with_columns(pl.col("reason").replace(REASON_WORDS)),
        no_forecast=REASON_WORDS[NO_HISTORY if has_weather else NO_WEATHER_FILE],
        latest=latest[0] if latest else None,
        rejected=_thumbnails(store, plan, (REJECTED,), REJECTED_DAYS),
    )


def _thumbnails(
    store: Store, plan: CameraPlan, roles: Sequence[str], count: int
) -> list[Thumbnail]:
    pictures = store.newest_pictures(roles, count, plan.today)
    rows = {row.stored.id: row for row in Rows([frame for frame, _ in pictures], plan).all}
    thumbnails = []
    for frame, jpeg in pictures:
        row, outline = rows[frame.id], ""
        if row.look and not row.reason:
            outline = _region_outline(plan.region, row.frame.time, row.look[:2])
        name = os.path.basename(row.frame.path)
        thumbnails.append(Thumbnail(jpeg, row.time_local, name, row.reason or "", outline))
    return thumbnails


def _region_outline(region: Region, taken: datetime | None, size: Size) -> str:
    """Return the region's edge as an SVG path, in thousandths of the frame's width and height.

    It is empty for the whole frame, and for a region that does not fit the frame.
    """
    try:
        area = region.area_for(taken, size)
    except FrameError:
        return ""
    if area.mask is None and area.size == size:
        return ""
    mask = np.full(area.size[::-1], 255, np.uint8) if area.mask is None else area.mask
    edges, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=area.box[:2])
    paths = []
    for edge in sorted(edges, key=cv2.contourArea, reverse=True)[:50]:  # a mask may be speckled
        corners = cv2.approxPolyDP(edge, max(size) / 500, closed=True)[:, 0] * 1000 / size
        paths.append("M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in corners) + "Z")
    return "".join(paths)
