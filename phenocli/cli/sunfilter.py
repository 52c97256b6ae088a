from typing import Annotated, Literal

import typer

from phenocli.cli.options import FrameOptions, FramePaths, ManifestOptions, Workers


def sunfilter(
    paths: FramePaths,
    frames: FrameOptions,
    output: ManifestOptions,
    lat: Annotated[
        float | None, typer.Option(metavar="DEG", help="Latitude; south is negative.")
    ] = None,
    lon: Annotated[
        float | None, typer.Option(metavar="DEG", help="Longitude; west is negative.")
    ] = None,
    tz: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The camera's clock: Europe/Warsaw, UTC-5 or -05:00."),
    ] = None,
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
    from phenocli.frames.zones import parse_zone

    tz = frames.setting("tz", tz)
    site = library.Site(
        frames.required_setting("lat", lat),
        frames.required_setting("lon", lon),
        None if tz is None else parse_zone(tz),
    )
    lowest = WINDOW_ELEVATION_DEG[window] if min_elevation is None else min_elevation
    inputs = frames.inputs(paths, *output.folders, frames.setting("roi", None), workers=workers)
    output.deliver(library.sunfilter(inputs, site, min_elevation_deg=lowest), inputs)
