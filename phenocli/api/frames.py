"""`sunfilter`, and what all functions on frames share: settings, inputs, outputs and summary."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack

import polars as pl

from phenocli.api.events import apply_events
from phenocli.api.outputs import check_outputs, table_target
from phenocli.api.parameters import camera_config, public
from phenocli.errors import UsageError, check_range, logger_of, setting
from phenocli.frames import cluster, sun
from phenocli.frames.dating import Clock, DateOrder, TimeFrom
from phenocli.frames.finding import ADVICE, FILM
from phenocli.frames.inputs import Inputs
from phenocli.frames.layout import lay_out
from phenocli.frames.manifest import published
from phenocli.frames.timestamps import parse_zone
from phenocli.tables.reader import FilePath, Source, as_sources
from phenocli.tables.schema import FRAMES
from phenocli.tables.writer import write_table
from phenocli.views.events import read_events

log = logger_of(__name__)

FrameInputs = Source | Sequence[Source]


class FrameSettings(TypedDict, total=False):
    """How frames are named, dated and read. `public` puts these into a function's signature."""

    camera: str | None
    config: FilePath | None
    time_format: str | None
    time_from: TimeFrom | None
    date_order: DateOrder | None
    events: Source | None
    scheduler: str | None


@public
def sunfilter(
    inputs: FrameInputs,
    *,
    lat: float | None = None,
    lon: float | None = None,
    tz: str | None = None,
    window: Literal["civil", "daylight"] = "civil",
    min_elevation: float | None = None,
    workers: int | None = None,
    out: FilePath | None = None,
    kept_only: bool = False,
    link_to: FilePath | None = None,
    copy_to: FilePath | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Date frames and keep those taken in the light.

    Args:
        window: Keep civil dawn to dusk (`civil`), or sunrise to sunset (`daylight`).
        min_elevation: Keep frames with the sun above this many degrees, in place of a window.

    Returns:
        The manifest, with `path`, `camera`, `time_local`, `time_utc`, `time_source`,
        `sun_elevation` (degrees), `dawn`, `sunrise`, `sunset`, `dusk`, `light`, `keep`, `reason`.
    """
    check_range("min_elevation", min_elevation, -90, 90)
    lowest = sun.WINDOW_ELEVATION_DEG[window] if min_elevation is None else min_elevation
    output = FrameOutput(out, kept_only, link_to, copy_to)
    with FrameJob(inputs, workers, **reading) as job:
        site = job.site(lat, lon, tz)
        found = job.inputs(*output.folders, job.setting("roi", None))
        manifest = sun.sunfilter(found, site, min_elevation_deg=lowest)
    return output.deliver(manifest, found)


class FrameJob:
    """The frames to work on and their camera's settings. `with` holds a cluster's connection."""

    def __init__(
        self, inputs: FrameInputs, workers: int | None = None, **given: Unpack[FrameSettings]
    ) -> None:
        self.sources, self._workers = as_sources(inputs), workers
        self._camera, self._scheduler = given.get("camera"), given.get("scheduler")
        self._configured = camera_config(given.get("config"), self._camera)
        events, time_format, time_from, date_order = (
            self.setting(name, given.get(name))
            for name in ("events", "time_format", "time_from", "date_order")
        )
        self.events = None if events is None else read_events(events)
        clock = Clock.from_settings(time_format, time_from, date_order)
        self._clock = replace(clock, has_events=events is not None)
        self._connection = ExitStack()

    def __enter__(self) -> Self:
        if self._scheduler:
            self._connection.enter_context(cluster.connected(self._scheduler))
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def setting(self, name: str, given: Any) -> Any:
        """Return the value that was given, or else the config's."""
        return self._configured.get(name) if given is None else given

    def required(self, name: str, given: Any) -> Any:
        if (value := self.setting(name, given)) is None:
            raise UsageError(
                f"Give {setting(name)}, or {setting('config')} and {setting('camera')} "
                f"with {name} in the file."
            )
        return value

    def site(self, lat: float | None, lon: float | None, tz: str | None) -> sun.Site:
        tz = self.setting("tz", tz)
        zone = None if tz is None else parse_zone(str(tz))
        return sun.Site(self.required("lat", lat), self.required("lon", lon), zone)

    def site_if_given(
        self, lat: float | None, lon: float | None, tz: str | None
    ) -> sun.Site | None:
        is_given = (self.setting("lat", lat), lon, tz) != (None, None, None)
        return self.site(lat, lon, tz) if is_given else None

    def inputs(self, *not_frames: FilePath | None) -> Inputs:
        """Return the inputs, without the masks and output folders in `not_frames`."""
        exclude = [Path(path) for path in not_frames if path]
        amend = partial(apply_events, events=self.events)
        return Inputs(self.sources, self._camera, self._clock, exclude, self._workers, amend=amend)


class FrameOutput:
    """Where a manifest and its kept frames go. They are checked before the work starts."""

    def __init__(
        self,
        out: FilePath | None,
        kept_only: bool = False,
        link_to: FilePath | None = None,
        copy_to: FilePath | None = None,
    ) -> None:
        check_outputs({"out": out})
        self.out, self._kept_only = table_target(out), kept_only
        self.folders = [Path(folder) if folder else None for folder in (link_to, copy_to)]
        if link_to and self.folders[0] == self.folders[1]:
            raise UsageError(
                f"{setting('link_to')} and {setting('copy_to')} name the same folder. Give one."
            )

    def deliver(self, manifest: pl.DataFrame, inputs: Inputs, remark: str = "") -> pl.DataFrame:
        """Lay out the frames, write the manifest, log the summary, and return the manifest."""
        self.lay_out(manifest, inputs)
        table = published(manifest, kept_only=self._kept_only)
        if self.out:
            write_table(table, self.out, FRAMES)
        log.info("%s%s", summary(manifest, inputs), remark)
        return table

    def lay_out(self, manifest: pl.DataFrame, inputs: Inputs) -> None:
        for folder, copy in zip(self.folders, (False, True), strict=True):
            if folder:
                lay_out(manifest, folder, inputs.clock, copy=copy)


def rejections(manifest: pl.DataFrame) -> str:
    """Count the rejected frames by reason, as in `12 night, 1 unreadable`."""
    reasons = Counter(manifest["reason"].filter(~manifest["keep"]).fill_null("by you").to_list())
    return ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())


def summary(manifest: pl.DataFrame, inputs: Inputs) -> str:
    """Say how many frames are kept, why the others are not, and how many files are no frames."""
    text = f"Kept {manifest['keep'].sum()} of {manifest.height} frames."
    if reasons := rejections(manifest):
        text += f" Rejected: {reasons}."
    if inputs.skipped.total():
        text += f" Skipped {inputs.skipped.total()} file(s) that are not frames."
    for kind, advice in ADVICE.items():
        if inputs.skipped[kind] and (kind == FILM or inputs.skipped[kind] > manifest.height):
            text += f" {inputs.skipped[kind]} of them are {advice}."
    return text
