"""The flags of `survey` that few people need."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from phenocli.errors import UsageError

if TYPE_CHECKING:
    from phenocli.quadrats.tiles import Tiling

_TILES, _SELECTION, _VISITS = "Fine control: tiles", "Fine control: selection", "Repeated visits"
_MAX_SCALE = 32


def _flag(panel: str, text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **options)


def _share(panel: str, text: str, most: float = 1) -> Any:
    return _flag(panel, text, min=0, max=most, metavar="SHARE")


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
    overlap: Annotated[float, _share(_TILES, "Of neighbouring tiles.", 0.9)] = 0.0
    resize: Annotated[
        Literal["area", "bilinear", "lanczos"], _flag(_TILES, "The paper's is bilinear.")
    ] = "area"
    jpeg_quality: Annotated[
        int | None, _flag(_TILES, "Recompress each tile, as at 85.", min=1, max=100, metavar="Q")
    ] = None
    tile_filter: Annotated[
        Path | None,
        _flag(_TILES, "Drop tiles by colour, learnt from DIR/plant, DIR/non-plant.", metavar="DIR"),
    ] = None
    plant_threshold: Annotated[float, _share(_TILES, "What --tile-filter asks of a tile.")] = 0.5
    no_cache: Annotated[
        bool, _flag(_TILES, "Neither read nor store tile scores.", "--no-cache")
    ] = False

    def tilings(self) -> list["Tiling"]:
        from phenocli.quadrats.tiles import Tiling

        crops = _numbers("--crop", self.crop, float, 0, 0.9) or [Tiling.crop]
        scales = tuple(sorted(_numbers("--scales", self.scales, int, 1, _MAX_SCALE)))
        return [
            Tiling(crop, scales, self.overlap, self.resize, self.jpeg_quality) for crop in crops
        ]


@dataclass
class SelectionOptions:
    threshold: Annotated[
        float | None,
        _flag(_SELECTION, "Replace the model's.", min=0, metavar="SCORE"),
    ] = None
    min_species: Annotated[
        int | None, _flag(_SELECTION, "Default: 1, but 0 on bare ground.", min=0, metavar="N")
    ] = None
    max_species: Annotated[
        int | None, _flag(_SELECTION, "Keep the N with most score in all.", min=1, metavar="N")
    ] = None
    top_k: Annotated[int, _flag(_SELECTION, "Species that a tile names.", min=1, metavar="K")] = 1
    max_over_tiles: Annotated[
        bool, _flag(_SELECTION, "Each species takes its best tile.", "--max-over-tiles")
    ] = False
    pooling: Annotated[
        float | None,
        _flag(
            _SELECTION,
            "Average scores over this many tile widths. Default: the model's; 0 is none.",
            min=0,
            max=10,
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
        int | None, _flag(_VISITS, "A species on N visits is listed on all.", min=1, metavar="N")
    ] = None
    plot_pattern: Annotated[
        str | None,
        _flag(_VISITS, "Finds the plot in an id. Default: all but its date.", metavar="REGEX"),
    ] = None
    by_year: Annotated[bool, _flag(_VISITS, "Keep the years apart.", "--by-year")] = False

    def check(self, mean_species: float | None, tiles: TileOptions) -> None:
        if mean_species is not None and self.threshold is not None:
            raise UsageError("--mean-species finds the threshold itself. Leave --threshold out.")
        if (self.kernel or self.z_score) and mean_species is None and self.threshold is None:
            raise UsageError(
                "The model's threshold does not hold for the scores of --kernel and --z-score. "
                "Give --mean-species or --threshold."
            )
        if self.kernel and tiles.overlap:
            raise UsageError("--kernel needs tiles that do not overlap. Leave --overlap out.")
        if (self.min_species or 0) > (self.max_species or math.inf):
            raise UsageError("--min-species is more than --max-species.")


def _numbers(
    flag: str, given: list[str] | None, kind: type, least: float, most: float
) -> list[Any]:
    words = ",".join(given or []).replace(",", " ").split()
    try:
        numbers = [kind(word) for word in words]
        if all(least <= number <= most for number in numbers):
            return list(dict.fromkeys(numbers))
    except ValueError:
        pass
    raise UsageError(f"{flag} takes numbers from {least} to {most}, with commas between them.")
