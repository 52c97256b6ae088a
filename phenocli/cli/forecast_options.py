"""Flags that forecast and train-forecast share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

_DATA = "Weather, sites and dates"


@dataclass
class SourceOptions:
    weather: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE...",
            help="Weather, as downloaded. Later files fill gaps.",
            rich_help_panel=_DATA,
        ),
    ] = None
    observations: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="CSV...", help="Dates seen: site,year,species,phase,doy.", rich_help_panel=_DATA
        ),
    ] = None
    lat: Annotated[
        float | None,
        typer.Option(metavar="DEG", help="Latitude; south is negative.", rich_help_panel=_DATA),
    ] = None
    sites: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV", help="site,latitude,longitude[,elevation].", rich_help_panel=_DATA
        ),
    ] = None
    site: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The site to forecast, or of unnamed dates.", rich_help_panel=_DATA
        ),
    ] = None
    species: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME...", help="Predict only these.", rich_help_panel=_DATA),
    ] = None
    phase: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME...", help="Predict only these.", rich_help_panel=_DATA),
    ] = None
    units: Annotated[
        Literal["metric", "imperial", "tenths"] | None,
        typer.Option(help="For weather that does not state its own.", rich_help_panel=_DATA),
    ] = None
    weather_columns: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=HEADER...",
            help="Name the weather's columns, as in date=Zeit tmean=Luft.",
            rich_help_panel=_DATA,
        ),
    ] = None
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Take --camera's settings from a YAML file.", rich_help_panel=_DATA
        ),
    ] = None
    camera: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The camera in --config.", rich_help_panel=_DATA),
    ] = None
