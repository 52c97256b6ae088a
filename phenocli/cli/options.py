"""Flags that several commands have."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

_NAMING, _OUTPUT = "Cameras and times", "Output"
_REGION = "A regions file, a mask (black inside), a PhenoCam ROI list, or x,y,w,h"

FramePaths = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Folders, image files, manifests, or - for a pipe."),
]
Roi = Annotated[
    str | None,
    typer.Option(metavar="REGION", help=f"{_REGION}."),
]
Rois = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]REGION", help=f"{_REGION}. Repeat it for several."),
]
RoiFrame = Annotated[
    Path | None,
    typer.Option(
        metavar="FRAME", help="The frame that a mask or box was drawn on, so that it follows moves."
    ),
]
OutTable = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Write the CSV here, not to standard output."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    typer.Option(help="How a banner orders day, month and year.", rich_help_panel=_NAMING),
]
Workers = Annotated[
    int | None, typer.Option(min=1, max=1024, metavar="N", help="Cores to use. Default: all.")
]
Device = Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="Where the network runs.")]
Seed = Annotated[
    int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="Seeds the folds and the fitting.")
]
Folds = Annotated[int, typer.Option(min=2, metavar="K", help="Folds for the held-out scores.")]
SplitChoice = Annotated[
    Literal["blocked", "random"],
    typer.Option(help="Hold out whole days or cameras, or single frames."),
]


@dataclass(kw_only=True)
class ClusterOptions:
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Read the frames on this Dask cluster.",
            rich_help_panel="Many machines",
        ),
    ] = None


@dataclass
class FrameOptions(ClusterOptions):
    """How frames are named and dated."""

    camera: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The camera of all frames.", rich_help_panel=_NAMING),
    ] = None
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Take --camera's settings from a YAML file.",
            rich_help_panel=_NAMING,
        ),
    ] = None
    time_format: Annotated[
        str | None,
        typer.Option(
            metavar="CODES",
            help="How paths spell the time, such as %d-%m-%Y_%H%M.",
            rich_help_panel=_NAMING,
        ),
    ] = None
    time_from: Annotated[
        Literal["name", "exif", "mtime", "banner"] | None,
        typer.Option(help="The source of times to trust first.", rich_help_panel=_NAMING),
    ] = None
    date_order: DateOrder = None
    events: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Your log of events: clocks to correct, and days to exclude.",
            rich_help_panel=_NAMING,
        ),
    ] = None


@dataclass
class SiteOptions:
    """Where the camera stands, and its clock."""

    lat: Annotated[
        float | None, typer.Option(metavar="DEG", help="Latitude; south is negative.")
    ] = None
    lon: Annotated[
        float | None, typer.Option(metavar="DEG", help="Longitude; west is negative.")
    ] = None
    tz: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The camera's clock: Europe/Warsaw, UTC-5 or -05:00."),
    ] = None


@dataclass
class ManifestOptions:
    """Where a manifest and its kept frames go."""

    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Write the CSV here, not to standard output.",
            rich_help_panel=_OUTPUT,
        ),
    ] = None
    kept_only: Annotated[
        bool, typer.Option("--kept-only", help="Leave rejected rows out.", rich_help_panel=_OUTPUT)
    ] = False
    link_to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Link the kept frames here.", rich_help_panel=_OUTPUT),
    ] = None
    copy_to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Copy the kept frames here.", rich_help_panel=_OUTPUT),
    ] = None

    def __post_init__(self) -> None:
        self.out = self.out or "-"
