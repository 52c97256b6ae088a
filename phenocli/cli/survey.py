from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import phenocli as pc
from phenocli.cli.options import ClusterOptions, Device, FramePaths, OutTable, Workers
from phenocli.errors import UsageError, setting

_TILES, _SELECTION, _VISITS = "Fine control: tiles", "Fine control: selection", "Repeated visits"


def _flag(panel: str, text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **options)


def _share(panel: str, text: str) -> Any:
    return _flag(panel, text, metavar="SHARE")


@dataclass
class TileOptions:
    crop: Annotated[
        list[str] | None,
        _flag(
            _TILES, "Cut off the edges. Default: 0.1. Several are averaged.", metavar="SHARE,..."
        ),
    ] = None
    scales: Annotated[
        list[str] | None,
        _flag(_TILES, "Tiles along a side, such as 4,5. Default: the model's.", metavar="N,..."),
    ] = None
    overlap: Annotated[float, _share(_TILES, "Of neighbouring tiles.")] = 0.0
    resize: Annotated[
        Literal["area", "bilinear", "lanczos"], _flag(_TILES, "The paper's is bilinear.")
    ] = "area"
    jpeg_quality: Annotated[
        int | None, _flag(_TILES, "Recompress each tile, as at 85.", metavar="Q")
    ] = None
    tile_filter: Annotated[
        Path | None,
        _flag(_TILES, "Drop tiles by colour, learnt from DIR/plant, DIR/non-plant.", metavar="DIR"),
    ] = None
    plant_threshold: Annotated[float, _share(_TILES, "What --tile-filter asks of a tile.")] = 0.5
    no_cache: Annotated[
        bool, _flag(_TILES, "Neither read nor store tile scores.", "--no-cache")
    ] = False


@dataclass
class SelectionOptions:
    threshold: Annotated[
        float | None,
        _flag(_SELECTION, "Replace the model's.", metavar="SCORE"),
    ] = None
    min_species: Annotated[
        int | None, _flag(_SELECTION, "Default: 0 for a trained model.", metavar="N")
    ] = None
    max_species: Annotated[
        int | None, _flag(_SELECTION, "Keep the N with most score in all.", metavar="N")
    ] = None
    top_k: Annotated[int, _flag(_SELECTION, "Species that a tile names.", metavar="K")] = 1
    max_over_tiles: Annotated[
        bool, _flag(_SELECTION, "Each species takes its best tile.", "--max-over-tiles")
    ] = False
    pooling: Annotated[
        float | None,
        _flag(
            _SELECTION,
            "Average scores over this many tile widths. Default: the model's; 0 is none.",
            metavar="WIDTHS",
        ),
    ] = None
    kernel: Annotated[bool, _flag(_SELECTION, "The paper's kernel smoothing.", "--kernel")] = False
    z_score: Annotated[bool, _flag(_SELECTION, "Standardise each tile's scores.", "--z-score")] = (
        False
    )
    unlisted_weight: Annotated[float, _share(_SELECTION, "Of species not in --species-list.")] = 0.0
    blend_visits: Annotated[
        float, _share(_VISITS, "Take this much of a score from the plot's best visit.")
    ] = 0.0
    merge_visits: Annotated[
        int | None, _flag(_VISITS, "A species on N visits is listed on all.", metavar="N")
    ] = None
    plot_pattern: Annotated[
        str | None,
        _flag(_VISITS, "Finds the plot in an id. Default: all but its date.", metavar="REGEX"),
    ] = None
    by_year: Annotated[bool, _flag(_VISITS, "Keep the years apart.", "--by-year")] = False


def survey(
    paths: FramePaths,
    tiles: TileOptions,
    selection: SelectionOptions,
    cluster: ClusterOptions,
    model: Annotated[
        list[Path],
        typer.Option(
            metavar="DIR|FILE.onnx", help="A species model. Repeat it to average several."
        ),
    ],
    out: OutTable = None,
    format: Annotated[
        Literal["long", "wide", "plantclef"],
        typer.Option("--format", help="A row per species, a matrix, or a submission file."),
    ] = "long",
    values: Annotated[
        Literal["presence", "cover", "score"], typer.Option(help="What the matrix holds.")
    ] = "presence",
    overlay: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw here which tile named which species.")
    ] = None,
    species_list: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The species that grow at the site.")
    ] = None,
    mean_species: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="The paper's rule: force this mean over the photos, so lists depend on the batch.",
        ),
    ] = None,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """List the species in photos of plots. Cover is the share of tiles, not of the ground.

    Example: phenocli survey plots/ --model flora.onnx --overlay pictures/ --out species.csv
    """
    numbers: dict[str, Any] = {
        "crop": _numbers("crop", tiles.crop, float),
        "scales": _numbers("scales", tiles.scales, int),
    }
    pc.survey(
        paths,
        **{**vars(tiles), **numbers},
        **vars(selection),
        **vars(cluster),
        out=out or "-",
        model=model,
        format=format,
        values=values,
        overlay=overlay,
        species_list=species_list,
        mean_species=mean_species,
        device=device,
        workers=workers,
    )


def _numbers(name: str, given: list[str] | None, kind: type) -> list[Any]:
    try:
        return [kind(word) for word in ",".join(given or []).replace(",", " ").split()]
    except ValueError:
        raise UsageError(f"{setting(name)} takes numbers, with commas between them.") from None
