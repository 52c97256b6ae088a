from typing import Annotated, Literal

import typer

import phenocli as pc
from phenocli.cli.options import (
    FrameOptions,
    FramePaths,
    ManifestOptions,
    RoiFrame,
    Rois,
    SiteOptions,
    Workers,
)


def greenness(
    paths: FramePaths,
    frames: FrameOptions,
    output: ManifestOptions,
    site: SiteOptions,
    roi: Rois = None,
    roi_frame: RoiFrame = None,
    days: Annotated[
        Literal["1", "3"] | None, typer.Option(help="Write a row per period, not per frame.")
    ] = None,
    min_elevation: Annotated[
        float,
        typer.Option(min=-90, max=90, metavar="DEG", help="The lowest sun that counts in --days."),
    ] = 10.0,
    format: Annotated[
        Literal["csv", "phenocam"],
        typer.Option(help="phenocam: the network's files; all three if --out is a folder."),
    ] = "csv",
    workers: Workers = None,
) -> None:
    """Measure GCC and other colour indices, per frame or per period.

    Example: phenocli greenness good.csv --roi canopy.tif --days 3 --out gcc.csv
    """
    pc.greenness(
        paths,
        roi=roi,
        roi_frame=roi_frame,
        days=None if days is None else 1 if days == "1" else 3,
        min_elevation=min_elevation,
        format=format,
        workers=workers,
        **vars(frames) | vars(output) | vars(site),
    )
