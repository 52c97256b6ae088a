import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from phenocli.cli.options import (
    FrameOptions,
    FramePaths,
    ManifestOptions,
    SiteOptions,
    Workers,
    summary,
)
from phenocli.cli.outputs import check_outputs
from phenocli.errors import InputError, UsageError

if TYPE_CHECKING:
    from phenocli.frames.manifest import Manifest

log = logging.getLogger(__name__)


@dataclass
class _Output(ManifestOptions):
    format: Annotated[
        Literal["csv", "phenocam"],
        typer.Option(help="phenocam: the network's files; all three if --out is a folder."),
    ] = "csv"

    def __post_init__(self) -> None:
        self.folder = None
        if self.format == "phenocam" and self.out and self.out.is_dir():
            self.folder, self.out = self.out, None
        super().__post_init__()


def greenness(
    paths: FramePaths,
    frames: FrameOptions,
    output: _Output,
    site: SiteOptions,
    roi: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]REGION",
            help="A mask (black inside), a PhenoCam ROI list, or x,y,w,h. Repeat it for several.",
        ),
    ] = None,
    days: Annotated[
        Literal["1", "3"] | None, typer.Option(help="Write a row per period, not per frame.")
    ] = None,
    min_elevation: Annotated[
        float,
        typer.Option(min=-90, max=90, metavar="DEG", help="The lowest sun that counts in --days."),
    ] = 10.0,
    workers: Workers = None,
) -> None:
    """Measure GCC and other colour indices, per frame or per period.

    Example: phenocli greenness good.csv --roi canopy.tif --days 3 --out gcc.csv
    """
    from phenocli.frames.inputs import load_frames
    from phenocli.frames.sunfilter import add_sun_elevation
    from phenocli.greenness import tables
    from phenocli.greenness.naming import name_regions, regions_in
    from phenocli.greenness.samples import series_of

    is_manifest = not days and output.format == "csv"
    if not is_manifest:
        check_outputs({"--out": output.out}, paths)
    configured = frames.setting("roi", None)
    texts = name_regions(roi) if roi else {"": configured} if configured else {}
    reader = tables.FrameTables()
    inputs = frames.inputs(paths, *output.folders, *texts.values(), workers=workers)
    inputs = replace(inputs, read=reader.read)
    place = site.given(frames)
    manifest = load_frames(
        inputs, need="instant" if place else "optional" if is_manifest else "local"
    )
    if place:
        add_sun_elevation(manifest, place)
    if is_manifest or roi or not regions_in(manifest.columns):
        _measure(manifest, texts, workers)
    elif unmeasured := next((f for f in manifest.frames if f.keep and not _has_gcc(f.cells)), None):
        raise UsageError(
            f"Some inputs have greenness and {unmeasured.path} has none. "
            "Give --roi to measure them all."
        )
    if is_manifest:
        output.deliver(manifest, inputs)
        return

    series = series_of(manifest.frames, manifest.columns, regions_in(manifest.columns))
    if not series:
        raise InputError(
            "No kept frame has both a time and a greenness. For times, see --time-format."
        )
    if undated := sum(frame.keep and not frame.time for frame in manifest.frames):
        log.info("%d frames have no time, and are left out.", undated)
    period = int(days) if days else None
    if period:
        tables.check_summarisable(series, min_elevation)
    output.lay_out(manifest, inputs)
    if output.format == "csv":
        from phenocli.tables.writer import write_table

        write_table(*tables.summary_table(series, period or 1, min_elevation), output.out)
    else:
        from phenocli.greenness.network_files import network_series

        found = network_series(series, texts, reader.headers, place)
        if not output.folder and len(found) > 1:
            raise UsageError(
                "A network file holds one region of one camera. For several, let --out be a folder."
            )
        for one in found:
            for length in [period] if period or not output.folder else [None, 1, 3]:
                target = output.folder / one.file_name(length) if output.folder else output.out
                one.write(length, min_elevation, target)
                if output.folder:
                    log.info("Wrote %s%s.", target, f" for {one.region}" if one.region else "")
    log.info("%s", summary(manifest))


def _has_gcc(cells: dict[str, str]) -> bool:
    return any(column[:3].lower() == "gcc" for column in cells)


def _measure(manifest: "Manifest", texts: dict[str, str], workers: int | None) -> None:
    from phenocli.frames.driver import run_stages
    from phenocli.frames.regions import Region, load_region
    from phenocli.greenness.naming import regions_in
    from phenocli.greenness.stage import GreennessStage

    regions = {name: load_region(text) for name, text in texts.items()}
    if not regions:
        log.info("No --roi is given, so the whole frame is measured, with its sky and banner.")
    stage = GreennessStage(regions or {"": Region()}, regions_in(manifest.columns))
    run_stages(manifest, [stage], workers)
