from typing import Annotated, Literal

import typer

import phenocli as pc
from phenocli.cli.options import FrameOptions, FramePaths, ManifestOptions, SiteOptions, Workers


def sunfilter(
    paths: FramePaths,
    site: SiteOptions,
    frames: FrameOptions,
    output: ManifestOptions,
    window: Annotated[
        Literal["civil", "daylight"],
        typer.Option(help="Keep dawn to dusk, or sunrise to sunset."),
    ] = "civil",
    min_elevation: Annotated[
        float | None,
        typer.Option(min=-90, max=90, metavar="DEG", help="Keep a sun above this, not a --window."),
    ] = None,
    workers: Workers = None,
) -> None:
    """Date frames and keep those taken in the light.

    Example: phenocli sunfilter dump/ --lat 52.43 --lon 16.89 --tz Europe/Warsaw
    """
    options = vars(site) | vars(frames) | vars(output)
    pc.sunfilter(paths, window=window, min_elevation=min_elevation, workers=workers, **options)
