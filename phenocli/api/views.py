"""`regions` and `season_map`."""

from datetime import date
from pathlib import Path
from typing import Literal, Unpack

import numpy as np
import polars as pl

from phenocli.api.frames import FrameInputs, FrameJob, FrameSettings
from phenocli.api.outputs import check_outputs, check_plot_path, deliver
from phenocli.api.parameters import public
from phenocli.errors import InputError, UsageError, check_range, logger_of, setting
from phenocli.frames.dating import TimeNeed
from phenocli.frames.frame import Frame
from phenocli.frames.inputs import Inputs, load_frames
from phenocli.frames.manifest import frames_of, infrared_twins, optional
from phenocli.indices.summaries import MIN_ELEVATION_DEG
from phenocli.seasons.calendar import EPOCH
from phenocli.tables.files import check_writable, write_file
from phenocli.tables.reader import FilePath
from phenocli.tables.schema import REGIONS, SEASON_MAP
from phenocli.views.aligning import Alignment
from phenocli.views.region_files import RegionsFile, name_regions
from phenocli.views.vegetation import automatic_outlines

log = logger_of(__name__)

_BLOCKS_ALONG = 80  # a crown of a PhenoCam frame then has some tens of blocks
_MAX_BLOCKS_ALONG = 400


@public
def regions(
    inputs: FrameInputs,
    *,
    out: FilePath | None = None,
    count: int = 1,
    roi: FilePath | None = None,
    plot: FilePath | None = None,
    workers: int | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Find the vegetation in one camera's frames, or write a page on which to draw regions.

    Args:
        out: A regions file (.json), or the drawing page (.html), which saves one.
        count: Split the vegetation into up to this many parts whose seasons differ.
        roi: An earlier regions file, to start from in place of the automatic regions.
        plot: Draw the regions and their curves here (.png, .svg or .pdf). Default: beside a
            regions file, as `<name>-preview.png`.

    Returns:
        A row for each region, with `roi` (its name), `species` and `share` (of the frame, 0 to 1).
    """
    check_range("count", count, 1, 100)
    target = None if out is None else Path(out)
    is_page = bool(target and target.suffix.lower() in (".html", ".htm"))
    beside = target.with_name(f"{target.stem}-preview.png") if target and not is_page else None
    picture = Path(plot) if plot else beside
    _check_regions_outputs(target, picture, is_page=is_page)
    earlier = None if roi is None else RegionsFile.read(Path(roi))
    with FrameJob(inputs, workers, **reading) as job:
        frames = _frames_of_one_camera(job.inputs(picture, *_masks_of(job)), "optional")
        sample = Alignment.of_sample(frames, workers, earlier.view if earlier else None)
        outlines = earlier.outlines if earlier else automatic_outlines(sample, count, workers)
    if not outlines and not is_page:
        raise InputError(
            f"Nothing is green in the {len(sample.frames)} frame(s) looked at. Add frames of the "
            f"growing season, or draw the regions with {setting('out', 'draw.html')}."
        )
    found = RegionsFile(sample.view, outlines)
    if target and is_page:
        from phenocli.reports.regions import write_drawing_page

        write_drawing_page(target, found, sample, Path(roi or "plants.json").name, workers)
        log.info("Wrote %s. Open it in a browser, draw, and save the regions file.", target)
    elif target:
        found.write(target)
    if picture:
        from phenocli.reports.regions import regions_picture

        write_file(picture, regions_picture(found, sample, picture.suffix[1:].lower(), workers))
    table = _regions_table(found)
    if not is_page:
        share, check = table["share"].sum(), f" Check them in {picture}." if picture else ""
        log.info("Found %d region(s), in %.0f %% of the frame.%s", len(table), 100 * share, check)
    return table


@public
def season_map(
    inputs: FrameInputs,
    *,
    out: FilePath | None = None,
    phase: Literal["greenup", "senescence"] = "greenup",
    year: int | None = None,
    threshold: float = 25,
    block: int | None = None,
    table: FilePath | None = None,
    workers: int | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Date a phase in each small block of one camera's view.

    Args:
        out: Draw the map here (.png, .svg or .pdf).
        phase: The date to map.
        year: Its year. Default: the latest that has the date.
        threshold: The percentage of a block's amplitude at which it is dated.
        block: The side of a block in pixels. Default: an 80th of the frame's longer side.
        table: Also write the table here: CSV, or by extension .csv.gz, .xlsx or .parquet.

    Returns:
        A row for each block that has a season, with `site`, `year`, `phase`, `x`, `y`, `width`
        and `height` (pixels of the frame in the map), `doy`, `date` and `amplitude` (of GCC).
    """
    from phenocli.seasons.blocks import BlockSeries  # SciPy is slow to import

    check_range("threshold", threshold, 5, 90)
    check_range("year", year, 1900, 2200)
    check_range("block", block, 1)
    if out:
        check_plot_path(Path(out), "out")
    with FrameJob(inputs, workers, **reading) as job:
        check_outputs({"table": table}, job.sources)
        frames = _frames_of_one_camera(job.inputs(out, *_masks_of(job)), "local")
        # A season of the south, or of winter rains, begins or ends in the year beside its own.
        frames = [f for f in frames if f.time and (not year or abs(f.time.year - year) <= 1)]
        if not frames:
            raise InputError(f"No kept frame is dated{f' in or around {year}' if year else ''}.")
        aligned = Alignment.of_record(frames, workers)
        along = round(max(aligned.view.size) / block) if block else _BLOCKS_ALONG
        grid = aligned.size_of(min(max(along, 1), _MAX_BLOCKS_ALONG))
        series = BlockSeries.of(aligned.colours(grid, workers), aligned.whole)
    year, day, peak = series.season_date(phase, year, threshold)
    days, amplitudes = series.crossings(day, peak, threshold)
    if np.isnan(days).all():
        raise InputError(
            f"No block has a clear {phase} in {year}. Try a larger {setting('block')}."
        )
    if out:
        from phenocli.reports.regions import season_picture

        title = f"{frames[0].camera}: {phase} {year}, at {threshold:g} % of the amplitude"
        write_file(Path(out), season_picture(aligned, days, title, Path(out).suffix[1:].lower()))
    rows, columns = np.nonzero(~np.isnan(days))
    x, y = (
        np.linspace(0, side, n + 1).round() for side, n in zip(aligned.view.size, grid, strict=True)
    )
    blocks = {
        "site": frames[0].camera,
        "year": year,
        "phase": phase,
        **{"x": x[columns], "y": y[rows], "width": np.diff(x)[columns], "height": np.diff(y)[rows]},
        "doy": days[rows, columns] - date(year, 1, 1).toordinal() + 1,
        "date": days[rows, columns].astype(np.int32) - EPOCH,
        "amplitude": amplitudes[rows, columns],
    }
    log.info(
        "Dated %d of %d blocks. The whole view has %s.", len(rows), days.size, date.fromordinal(day)
    )
    return deliver(pl.DataFrame(blocks).cast(pl.Schema(SEASON_MAP.dtypes())), SEASON_MAP, table)


def _check_regions_outputs(target: Path | None, picture: Path | None, *, is_page: bool) -> None:
    """Refuse to replace a file with anything that a person drew or named."""
    if picture:
        check_plot_path(picture)
    if target is None:
        return
    if not is_page and target.suffix.lower() != ".json":
        raise UsageError(f"{setting('out', target)} must end in .json, or in .html for the page.")
    check_writable(target)
    if not is_page and target.is_file() and not RegionsFile.is_automatic(target):
        raise UsageError(
            f"{setting('out', target)} was not found automatically, or has been edited since, and "
            "would be lost. Name another file."
        )


def _masks_of(job: FrameJob) -> list[str]:
    return list(name_regions(job.setting("roi", None)).values())


def _frames_of_one_camera(inputs: Inputs, need: TimeNeed) -> list[Frame]:
    manifest = load_frames(inputs, need=need)
    is_high = (optional(manifest, "sun_elevation") >= MIN_ELEVATION_DEG).fill_null(True)
    kept = manifest.filter("keep", ~infrared_twins(), is_high)
    cameras = kept["camera"].unique(maintain_order=True)
    if kept.is_empty():
        raise InputError(f"No frame is kept, in colour and in a sun above {MIN_ELEVATION_DEG:g}°.")
    if len(cameras) > 1:
        raise InputError(
            f"The frames are of {len(cameras)} cameras, such as {cameras[0]} and {cameras[1]}. "
            "Give those of one."
        )
    return frames_of(kept)


def _regions_table(found: RegionsFile) -> pl.DataFrame:
    width, height = found.view.size
    rows = [
        (name, region.species or None, np.count_nonzero(region.areas[0].inside) / width / height)
        for name, region in found.regions(Path())
    ]
    return deliver(pl.DataFrame(rows, REGIONS.dtypes(), orient="row"), REGIONS, None)
