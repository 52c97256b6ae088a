"""A camera's part of the morning report: its pictures as files, and the record that is drawn."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from phenocli.frames.finding import THUMBNAIL_SUFFIX
from phenocli.frames.frame import Frame, FrameError
from phenocli.frames.pictures import Size
from phenocli.nightly.forecast import NO_HISTORY, NO_WEATHER_FILE, REASON_WORDS, SEASON_SUMS
from phenocli.nightly.health.days import Day
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.rows import Rows
from phenocli.nightly.store import Store
from phenocli.nightly.thumbnails import LATEST, NOON, REJECTED, REJECTED_DAYS
from phenocli.nightly.weather import long_stopped_on, weather_credit
from phenocli.reports import morning
from phenocli.reports.morning import CameraReport, Sections, Thumbnail, View
from phenocli.tables.files import write_file
from phenocli.views.reasons import CAUSES
from phenocli.views.regions import Region

SECTIONS, _WRITTEN_PICTURES = "report", "written_pictures"  # facts
_MOST_EDGES = 50  # of one region; a mask may be speckled


def update_report(
    store: Store,
    plan: CameraPlan,
    days: Mapping[date, Day],
    tables: Mapping[str, pl.DataFrame],
    folder: Path,
) -> None:
    """Write a camera's pictures, and store its HTML. `tables` are the published ones, by name."""
    latest = next(iter(_thumbnails(store, plan, (LATEST, NOON), 1)), None)
    _write_pictures(store, latest, folder / morning.PICTURES)
    sizes = store.picture_sizes(NOON)
    forecast, has_weather = tables["forecast"], bool(plan.settings.weather)
    no_forecast = REASON_WORDS[NO_HISTORY if has_weather else NO_WEATHER_FILE]
    if end := long_stopped_on(store, plan, days):
        has_weather, no_forecast = False, f"the weather stopped on {end}"
    report = CameraReport(
        name=plan.name,
        coverage={day: (health.frames, health.kept) for day, health in days.items()},
        series=_with_ndvi(tables["series"], tables["daily"]),
        dates=tables["dates"],
        forecast=forecast.filter(has_weather).with_columns(pl.col("reason").replace(REASON_WORDS)),
        no_forecast=no_forecast,
        pictured=list(sizes),
        views=list(_views(plan, sizes, tables["daily"])),
        latest=latest,
        rejected=_thumbnails(store, plan, (REJECTED,), REJECTED_DAYS),
        season_sums=store.cached_table(SEASON_SUMS) if has_weather else None,
        weather_credit=weather_credit(plan.settings),
    )
    store.set_fact(SECTIONS, morning.draw_camera(report, folder))


def stored_sections(store: Store) -> Sections:
    return Sections(*store.fact(SECTIONS, ()))


def _write_pictures(store: Store, latest: Thumbnail | None, folder: Path) -> None:
    """Make the folder's pictures those of the store. Only new ones are written."""
    folder.mkdir(exist_ok=True)
    present = {name for name in os.listdir(folder) if name.endswith(THUMBNAIL_SUFFIX)}
    frames, written = store.pictured_frames(NOON), store.fact(_WRITTEN_PICTURES, {})
    for day, frame in frames.items():
        name = morning.picture_name(day)
        if name not in present or written.get(str(day)) != frame:
            (folder / name).write_bytes(store.picture(NOON, day) or b"")  # redone after a kill
        present.discard(name)
    store.set_fact(_WRITTEN_PICTURES, {str(day): frame for day, frame in frames.items()})
    if latest:
        write_file(folder / morning.picture_name(morning.LATEST), latest.jpeg or b"")
        present.discard(morning.picture_name(morning.LATEST))
    for name in present:
        (folder / name).unlink()


def _thumbnails(
    store: Store, plan: CameraPlan, roles: Sequence[str], count: int
) -> list[Thumbnail]:
    pictures = store.newest_pictures(roles, count, plan.today)
    rows = {row.stored.id: row for row in Rows([frame for frame, _ in pictures], plan).all}
    return [
        Thumbnail(jpeg, row.time_local, os.path.basename(row.frame.path), row.reason or "")
        for frame, jpeg in pictures
        for row in [rows[frame.id]]
    ]


def _with_ndvi(series: pl.DataFrame, daily: pl.DataFrame) -> pl.DataFrame:
    """Add the daily NDVI to the series that were dated, unless it is one of them."""
    if "ndvi_90" not in daily or "ndvi_90" in series["series"]:
        return series
    site = pl.concat_str(pl.col("^(camera|roi)$"), separator="/", ignore_nulls=True)
    ndvi = daily.select("date", site=site, series=pl.lit("ndvi_90"), value="ndvi_90")
    return pl.concat([series, ndvi.drop_nulls("value")], how="diagonal")


def _views(plan: CameraPlan, sizes: Mapping[date, Size], daily: pl.DataFrame) -> Iterator[View]:
    """Cut the pictured days wherever the frame's size, a region's place or its `view` changes."""
    breaks: dict[date, tuple[int, str | None]] = {}
    if "view" in daily:
        own = daily.drop_nulls("view").group_by("date").agg(pl.max("view", "view_reason"))
        breaks = {day: (view, reason) for day, view, reason in own.rows()}
    first, views, last = next(iter(plan.regions.values())), {}, 1
    for day in sizes:
        last = views[day] = breaks.get(day, (last,))[0]

    def noon(day: date) -> Frame:
        return Frame("", plan.name, datetime.combine(day, time(12)))

    def place(day: date) -> tuple[object, ...]:
        masks = sum(area.start.date() <= day for area in first.areas)
        return views[day], first.placement_of(noon(day)), sizes[day], masks

    # Regions also follow shifts of a few pixels, which nobody could see in two small pictures.
    moves = [m.after.time for m in plan.track.moves] if plan.track and plan.track.poses else []
    earlier: tuple[object, ...] = ()
    last_seen = datetime.min
    for key, (day, *later) in groupby(sizes, place):
        has_moved = any(last_seen < moved <= datetime.combine(day, time.max) for moved in moves)
        causes = (
            CAUSES.get(breaks.get(day, (0, ""))[1] or "", "the view changed"),
            "the camera moved, and its regions followed" if has_moved else "",
            "the frames had another size",
            "the next mask of the ROI list began",
        )
        changes = zip(causes, key, earlier, strict=False)
        cause = next((cause for cause, now, before in changes if cause and now != before), "")
        outlines = {
            n: _outline(region, noon(day), sizes[day]) for n, region in plan.regions.items()
        }
        yield View(day, {name: path for name, path in outlines.items() if path}, cause)
        earlier, last_seen = key, datetime.combine(max([day, *later]), time(12))


def _outline(region: Region, frame: Frame, size: Size) -> str:
    """Return the region's edge as an SVG path, in thousandths of the frame's width and height.

    It is empty for the whole frame, and for a region that does not fit the frame.
    """
    try:
        area = region.area_for(frame, size)
    except FrameError:
        return ""
    if area.mask is None and area.size == size:
        return ""
    mask = np.full(area.size[::-1], 255, np.uint8) if area.mask is None else area.mask
    edges, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=area.box[:2])
    paths = []
    for edge in sorted(edges, key=cv2.contourArea, reverse=True)[:_MOST_EDGES]:
        corners = cv2.approxPolyDP(edge, max(size) / 500, closed=True)[:, 0] * 1000 / size
        paths.append("M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in corners) + "Z")
    return "".join(paths)
