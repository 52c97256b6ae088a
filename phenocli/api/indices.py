"""`greenness`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

import polars as pl

from phenocli.api.frames import (
    FrameInputs,
    FrameJob,
    FrameOutput,
    FrameSettings,
    rejections,
    summary,
)
from phenocli.api.outputs import check_outputs, names_folder, table_target
from phenocli.api.parameters import public
from phenocli.errors import InputError, UsageError, check_range, logger_of, setting
from phenocli.frames.dating import TimeNeed
from phenocli.frames.driver import run_stage
from phenocli.frames.frame import INFRARED
from phenocli.frames.inputs import Inputs, identify_frames, list_frames
from phenocli.frames.manifest import infrared_twins, optional, published, sparing_users_columns
from phenocli.frames.sun import Site, add_sun_elevation
from phenocli.indices import network_files, summaries
from phenocli.indices.stage import GreennessStage, TwinStage
from phenocli.tables.reader import FilePath
from phenocli.tables.schema import DAILY, NDVI_AND_SNOW, column_of, regions_in
from phenocli.tables.writer import STANDARD_OUTPUT, write_table
from phenocli.views.events import Events
from phenocli.views.following import follow, mark_views
from phenocli.views.region_files import Roi, load_regions, name_regions
from phenocli.views.regions import Region

log = logger_of(__name__)


@public
def greenness(
    inputs: FrameInputs,
    *,
    roi: Roi = None,
    roi_frame: FilePath | None = None,
    days: Literal[1, 3] | None = None,
    min_elevation: float = summaries.MIN_ELEVATION_DEG,
    format: Literal["csv", "phenocam"] = "csv",
    lat: float | None = None,
    lon: float | None = None,
    tz: str | None = None,
    workers: int | None = None,
    out: FilePath | None = None,
    kept_only: bool = False,
    link_to: FilePath | None = None,
    copy_to: FilePath | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Measure GCC and other colour indices, per frame or per period.

    A table that has greenness already, such as a PhenoCam roistats file, is summarised without
    opening a frame, unless `roi` is given.

    Args:
        roi: A regions file, a mask image (black inside), a PhenoCam ROI list, or `x,y,w,h` in
            pixels. Give several as a list, or as a dict by name. Default: the whole frame.
        days: Return a row for each period of this many days, and not for each frame.
        min_elevation: The lowest sun that counts in a period, in degrees.
        format: `phenocam` writes `out` as the network's file, or all of them if it names a folder.

    Returns:
        The manifest with `gcc`, `rcc`, `bcc` (0 to 1) and each channel's statistics (0 to 255), as
        `gcc_<name>` for named regions; `ndvi` where an `_IR_` twin lies beside the frame; `snow`
        (a probability); and `view`, which changes at a break. With `days`: `camera`, `roi`, `date`,
        `image_count`, `gcc_90`, `ndvi_90`, `snow_flag` and the network's other columns.
    """
    check_range("min_elevation", min_elevation, -90, 90)
    is_manifest = not days and format == "csv"
    folder = Path(out) if out and format == "phenocam" and _is_for_folder(out) else None
    output = FrameOutput(None if folder else out, kept_only, link_to, copy_to)
    tables = network_files.FrameTables()
    with FrameJob(inputs, workers, **reading) as job:
        drawn = job.setting("roi", roi or None)
        roi_frame = roi_frame if roi else job.setting("roi_frame", roi_frame)
        regions = name_regions(drawn)
        check_outputs({"out": output.out}, [*regions.values(), *job.sources * (not is_manifest)])
        site = job.site_if_given(lat, lon, tz)
        found = replace(job.inputs(*output.folders, *regions.values()), read=tables.read)
        manifest = _frames_under_sun(found, site, "optional" if is_manifest else "local")
        twins = pl.DataFrame()
        if is_manifest or roi or not tables.has_measured(manifest):
            followed = _followed(manifest, load_regions(drawn, roi_frame), workers)
            stage = GreennessStage(followed, regions_in(manifest.columns))
            added = [column_of(name, region) for name in NDVI_AND_SNOW for region in followed]
            manifest = sparing_users_columns(manifest, added)
            manifest = mark_views(run_stage(manifest, stage, workers), followed)
            if folder and not days:
                twins = _measured_twins(manifest, followed, workers)
    if is_manifest:
        return output.deliver(manifest, found)

    logged = job.events or Events()
    if folder and len(twins):
        series = network_files.network_series(twins, regions, tables.headers, site, logged)
        series = [replace(one, product=network_files.INFRARED) for one in series]
        network_files.write_network_files(series, None, min_elevation, folder, found.paths)
        if not manifest["keep"].any():
            return published(manifest, kept_only=kept_only)
    measured = _dated_measurements(manifest, with_all_statistics=format == "phenocam")
    result = published(manifest, kept_only=kept_only)
    if days:
        summaries.check_summarisable(measured, min_elevation)
        result = summaries.with_empty_periods(summaries.pool(measured, days, min_elevation), days)
        result = summaries.with_logged_snow(result, logged)
    output.lay_out(manifest, found)
    if format == "phenocam":
        series = network_files.network_series(measured, regions, tables.headers, site, logged)
        if folder:
            network_files.write_network_files(series, days, min_elevation, folder, found.paths)
        elif len(series) > 1:
            raise UsageError(
                f"A network file holds one region of one camera. Let {setting('out')} be a folder."
            )
        elif output.out:
            series[0].write(days, min_elevation, output.out)
    elif output.out:
        write_table(result, output.out, DAILY)
    log.info("%s", summary(manifest, found))
    return result


def _is_for_folder(out: FilePath) -> bool:
    """Tell a folder, also one that is still to be made: a network file's name has a suffix."""
    if table_target(out) == STANDARD_OUTPUT:
        return False
    return names_folder(out) or not (Path(out).suffix or Path(out).exists())


def _frames_under_sun(inputs: Inputs, site: Site | None, need: TimeNeed) -> pl.DataFrame:
    """List and date the frames. With a `site`, those that sunfilter has not seen get a sun."""
    manifest = list_frames(inputs, ("time_utc", "sun_elevation") if site else ())
    lacks_sun = site and not manifest.select(optional(manifest, "sun_elevation").count()).item()
    manifest = identify_frames(manifest, inputs, need="instant" if lacks_sun else need)
    return add_sun_elevation(manifest, site) if site else manifest


def _followed(
    manifest: pl.DataFrame, regions: Mapping[str, Region], workers: int | None
) -> dict[str, Region]:
    if not regions:
        log.info(
            "No %s is given, so the whole frame is measured, with its sky and banner.",
            setting("roi"),
        )
    return follow(manifest, regions or {"": Region()}, workers)


def _measured_twins(
    manifest: pl.DataFrame, regions: Mapping[str, Region], workers: int | None
) -> pl.DataFrame:
    """Return the `summaries.measurements` of the `_IR_` frames that have no other fault."""
    twins = manifest.filter(infrared_twins(), pl.col("reason") == INFRARED)
    twins = twins.with_columns(keep=True, reason=pl.lit(None, pl.String))
    if twins.is_empty():
        return twins
    try:
        measured = run_stage(twins, TwinStage(regions), workers)
    except InputError as error:  # the colour frames' files are still of use
        log.warning("Of the infrared twins: %s", error.message)
        return twins.clear()
    return summaries.measurements(measured, network_files.MEASURED, of_twins=True)


def _dated_measurements(manifest: pl.DataFrame, *, with_all_statistics: bool) -> pl.DataFrame:
    statistics = network_files.MEASURED if with_all_statistics else summaries.POOLED
    measured = summaries.measurements(manifest, statistics)
    if not manifest["keep"].any():
        raise InputError(f"Every frame is rejected ({rejections(manifest)}), so none can be used.")
    if measured.is_empty():
        raise InputError(
            f"No kept frame has both a time and a greenness. See {setting('time_format')}."
        )
    if undated := (manifest["keep"] & manifest["time_local"].is_null()).sum():
        log.info("%d frames have no time, and are left out.", undated)
    return measured
