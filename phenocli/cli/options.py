"""Flags that several commands have."""

import logging
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from phenocli.cli.outputs import check_outputs, output_file
from phenocli.errors import UsageError

if TYPE_CHECKING:
    from phenocli.frames.inputs import Inputs
    from phenocli.frames.manifest import Manifest
    from phenocli.frames.sunfilter import Site

log = logging.getLogger(__name__)

_NAMING, _OUTPUT = "Cameras and times", "Output"

FramePaths = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Folders, image files, manifests, or - for a pipe."),
]
Roi = Annotated[
    str | None,
    typer.Option(metavar="REGION", help="A mask (black inside), a PhenoCam ROI list, or x,y,w,h."),
]
OutTable = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the CSV here, not to standard output."),
]
ModelRoi = Annotated[
    str | None,
    typer.Option(metavar="REGION", help="Replace the model's region, as for a moved camera."),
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

    def during_command(self) -> AbstractContextManager[None]:
        if not self.scheduler:
            return nullcontext()
        from phenocli.frames.cluster import connected

        return connected(self.scheduler)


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
        Literal["name", "exif", "mtime"] | None,
        typer.Option(help="The source of times to trust first.", rich_help_panel=_NAMING),
    ] = None

    def setting(self, key: str, flag: Any) -> Any:
        """Return a flag's value or, if it was not given, the config's."""
        configured = self._configured.get(key)
        return configured if flag is None else flag

    def required_setting(self, key: str, flag: Any) -> Any:
        value = self.setting(key, flag)
        if value is None:
            raise UsageError(f"Give --{key}, or --config and --camera with {key} in the file.")
        return value

    @cached_property
    def _configured(self) -> dict[str, Any]:
        if self.config is None:
            return {}
        if not self.camera:
            raise UsageError("--config needs --camera NAME, to say whose settings to take.")
        from phenocli.config import camera_settings

        return camera_settings(self.config, self.camera).model_dump()

    def inputs(
        self, paths: list[Path], *not_frames: Path | str | None, workers: int | None
    ) -> "Inputs":
        from phenocli.frames.dating import Clock
        from phenocli.frames.inputs import Inputs

        codes = self.setting("time_format", self.time_format)
        clock = Clock.from_settings(codes, self.setting("time_from", self.time_from))
        exclude = [Path(path) for path in not_frames if path]
        return Inputs(paths, self.camera, clock, exclude, workers)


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

    def required(self, frames: FrameOptions) -> "Site":
        from phenocli.frames.sunfilter import Site
        from phenocli.frames.zones import parse_zone

        tz = frames.setting("tz", self.tz)
        return Site(
            frames.required_setting("lat", self.lat),
            frames.required_setting("lon", self.lon),
            None if tz is None else parse_zone(tz),
        )

    def given(self, frames: FrameOptions) -> "Site | None":
        values = frames.setting("lat", self.lat), self.lon, self.tz
        return None if values == (None, None, None) else self.required(frames)


@dataclass
class ManifestOptions:
    """Where a manifest and its kept frames go."""

    out: Annotated[
        Path | None,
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
        self.out = output_file(self.out)
        check_outputs({"--out": self.out}, ())
        if self.link_to and self.link_to == self.copy_to:
            raise UsageError("--link-to and --copy-to name the same folder. Give one.")

    @property
    def folders(self) -> tuple[Path | None, Path | None]:
        return self.link_to, self.copy_to

    def deliver(self, manifest: "Manifest", inputs: "Inputs", remark: str = "") -> None:
        self.lay_out(manifest, inputs)
        manifest.write(self.out, kept_only=self.kept_only)
        log.info("%s%s", summary(manifest), remark)

    def lay_out(self, manifest: "Manifest", inputs: "Inputs") -> None:
        from phenocli.frames.layout import lay_out

        for folder, copy in ((self.link_to, False), (self.copy_to, True)):
            if folder:
                lay_out(manifest.frames, folder, inputs.clock, copy=copy)


def summary(manifest: "Manifest") -> str:
    from phenocli.frames.finding import FILM

    reasons = Counter(frame.reason or "by you" for frame in manifest.frames if not frame.keep)
    text = f"Kept {len(manifest.frames) - reasons.total()} of {len(manifest.frames)} frames."
    if reasons:
        text += f" Rejected: {', '.join(f'{n} {name}' for name, n in reasons.most_common())}."
    if manifest.skipped:
        text += f" Skipped {manifest.skipped.total()} file(s) that are not frames"
        films = manifest.skipped[FILM]
        text += f", {films} of them films, which are not supported." if films else "."
    return text
