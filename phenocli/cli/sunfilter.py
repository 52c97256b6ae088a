from typing import Annotated, Literal

import typer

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
    from phenocli.frames import sunfilter as library
    from phenocli.frames.sun import WINDOW_ELEVATION_DEG

    place = site.required(frames)
    lowest = WINDOW_ELEVATION_DEG[window] if min_elevation is None else min_elevation
    inputs = frames.inputs(paths, *output.folders, frames.setting("roi", None), workers=workers)
    output.deliver(library.sunfilter(inputs, place, min_elevation_deg=lowest), inputs)
