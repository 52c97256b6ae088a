import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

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
from phenocli.errors import UsageError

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
    from phenocli.indices import measuring, tables
    from phenocli.indices.naming import name_regions
    from phenocli.indices.network_files import network_series, write_network_files
    from phenocli.tables.writer import write_table

    is_manifest = not days and output.format == "csv"
    configured = frames.setting("roi", None)
    regions = name_regions(roi) if roi else {"": configured} if configured else {}
    check_outputs({"--out": output.out}, [*map(Path, regions.values()), *paths * (not is_manifest)])
    reader, place = tables.FrameTables(), site.given(frames)
    inputs = frames.inputs(paths, *output.folders, *regions.values(), workers=workers)
    inputs = replace(inputs, read=reader.read)
    manifest = measuring.frames_under_sun(inputs, place, "optional" if is_manifest else "local")
    if is_manifest or roi or not measuring.is_measured(manifest):
        measuring.measure(manifest, regions, workers)
    if is_manifest:
        output.deliver(manifest, inputs)
        return

    series, period = tables.dated_series(manifest), int(days) if days else None
    if period:
        tables.check_summarisable(series, min_elevation)
    output.lay_out(manifest, inputs)
    if period and output.format == "csv":
        write_table(*tables.summary_table(series, period, min_elevation), output.out)
    else:
        found = network_series(series, regions, reader.headers, place)
        if output.folder:
            write_network_files(found, period, min_elevation, output.folder, paths)
        elif len(found) == 1:
            found[0].write(period, min_elevation, output.out)
        else:
            raise UsageError(
                "A network file holds one region of one camera. Let --out be a folder."
            )
    log.info("%s", summary(manifest))
