from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc


def fetch_weather(
    lat: Annotated[
        float | None, typer.Option(metavar="DEG", help="Latitude; south is negative.")
    ] = None,
    lon: Annotated[
        float | None, typer.Option(metavar="DEG", help="Longitude; west is negative.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The file to bring up to date, not standard output."),
    ] = None,
    url: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Another server of Open-Meteo's API.")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Its API key. Default: $OPEN_METEO_API_KEY."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take --camera's place from a YAML file.")
    ] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="The camera in --config.")
    ] = None,
) -> None:
    """Fetch 20 years of daily weather and the 16-day forecast from Open-Meteo.

    Example: phenocli fetch-weather --lat 52.43 --lon 16.89 --out weather.csv
    """
    pc.fetch_weather(
        lat=lat, lon=lon, url=url, key=key, camera=camera, config=config, out=out or "-"
    )
