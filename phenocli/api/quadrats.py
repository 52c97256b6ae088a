"""Species in photos of plots: `survey` and `import_checkpoint`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import polars as pl

from phenocli.api.frames import FrameJob
from phenocli.api.outputs import check_outputs, table_target
from phenocli.api.parameters import Device, public
from phenocli.errors import UsageError, check_range, logger_of, setting
from phenocli.frames.inputs import list_frames
from phenocli.models.records import SPECIES, check_model_folder
from phenocli.quadrats.scoring import open_model
from phenocli.quadrats.selection import ListRule, TileRule
from phenocli.quadrats.survey import SurveySettings, run_survey
from phenocli.quadrats.tiles import MAX_SCALE, Resampling, TileFilter, Tiling
from phenocli.tables.files import check_folder
from phenocli.tables.reader import FilePath, Source, as_sources
from phenocli.tables.schema import SURVEY
from phenocli.tables.writer import write_table

log = logger_of(__name__)


@public
def survey(
    inputs: Source | Sequence[Source],
    *,
    model: FilePath | Sequence[FilePath],
    out: FilePath | None = None,
    format: Literal["long", "wide", "plantclef"] = "long",
    values: Literal["presence", "cover", "score"] = "presence",
    overlay: FilePath | None = None,
    species_list: Source | None = None,
    mean_species: float | None = None,
    crop: float | Sequence[float] | None = None,
    scales: int | Sequence[int] | None = None,
    overlap: float = 0.0,
    resize: Resampling = "area",
    jpeg_quality: int | None = None,
    tile_filter: FilePath | None = None,
    plant_threshold: float = 0.5,
    no_cache: bool = False,
    threshold: float | None = None,
    min_species: int | None = None,
    max_species: int | None = None,
    top_k: int = 1,
    max_over_tiles: bool = False,
    pooling: float | None = None,
    kernel: bool = False,
    z_score: bool = False,
    unlisted_weight: float = 0.0,
    blend_visits: float = 0.0,
    merge_visits: int | None = None,
    plot_pattern: str | None = None,
    by_year: bool = False,
    device: Device = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """List the species in photos of plots.

    Args:
        model: A species model's folder or ONNX file. The scores of several are averaged.
        format: A row per species, a plot-by-species matrix, or PlantCLEF's submission file.
        values: What the matrix holds.
        overlay: A folder in which to draw which tile named which species.
        species_list: The species that grow at the site: a list of names, or a table.
        mean_species: Choose the threshold that gives lists of this mean length.
        crop: The share of the width and height that is cut off. Default: 0.1. Several are averaged.
        scales: The numbers of tiles along a side. Default: the model's.
        overlap: The share by which neighbouring tiles overlap, 0 to 0.9.
        resize: How tiles are brought to the network's size.
        jpeg_quality: Pass each tile through JPEG at this quality, 1 to 100.
        tile_filter: A folder with `plant` and `non-plant` pictures, to drop tiles by their colours.
        plant_threshold: The probability of a plant that `tile_filter` asks of a tile.
        no_cache: Neither read nor store tile scores.
        threshold: The score from which a species is listed. Default: the model's.
        min_species: The shortest list. Default: 0, but 1 for a model that cannot say unknown.
        max_species: The longest list.
        top_k: The number of species that a tile names.
        max_over_tiles: Let each species take its best tile.
        pooling: Average scores over this many tile widths. Default: the model's; 0 is none.
        kernel: Add a share of the neighbouring tiles' scores.
        z_score: Standardise each tile's scores across species.
        unlisted_weight: The weight of species that are not in `species_list`, 0 to 1.
        blend_visits: The share of a score that is taken from the plot's best visit.
        merge_visits: A species that is listed on this many visits is listed on all.
        plot_pattern: A regular expression that finds the plot in a quadrat's id.
        by_year: Keep the years of a plot apart.

    Returns:
        In the long format `path quadrat_id species score cover genus family keep reason`, where
        `cover` is the share of tiles that name the species, and `unknown`, the share of tiles
        with plants unlike those of training.
    """
    for name, value, *limits in (
        ("mean_species", mean_species, 0),
        ("overlap", overlap, 0, 0.9),
        ("jpeg_quality", jpeg_quality, 1, 100),
        ("plant_threshold", plant_threshold, 0, 1),
        ("threshold", threshold, 0),
        ("min_species", min_species, 0),
        ("max_species", max_species, 1),
        ("top_k", top_k, 1),
        ("pooling", pooling, 0, 10),
        ("unlisted_weight", unlisted_weight, 0, 1),
        ("blend_visits", blend_visits, 0, 1),
        ("merge_visits", merge_visits, 1),
    ):
        check_range(name, value, *limits)
    grids = tuple(sorted(_in_range("scales", scales, 1, MAX_SCALE)))
    crops = _in_range("crop", crop, 0, 0.9) or [Tiling.crop]
    settings = SurveySettings(
        tilings=[Tiling(share, grids, overlap, resize, jpeg_quality) for share in crops],
        pooling=pooling,
        tile_rule=TileRule(kernel=kernel, z_score=z_score, top_k=None if max_over_tiles else top_k),
        threshold=threshold,
        list_rule=ListRule(mean_species, min_species, max_species, blend_visits, merge_visits),
        species_list=species_list,
        unlisted_weight=unlisted_weight,
        tile_filter=TileFilter(Path(tile_filter).absolute(), plant_threshold)
        if tile_filter
        else None,
        plot_pattern=plot_pattern,
        by_year=by_year,
        use_cache=not no_cache,
        workers=workers,
    )
    _check_selection(settings)
    sources, paths = as_sources(inputs), [Path(str(path)) for path in as_sources(model)]
    check_outputs({"out": out}, [*sources, *paths, species_list])
    if overlay:
        check_folder(Path(overlay))
    job = FrameJob(sources, scheduler=scheduler)
    found = job.inputs(tile_filter)
    manifest, models = list_frames(found), [open_model(path, device) for path in paths]
    if format == "plantclef" and not all(t.id.isdecimal() for t in models[0].flora.taxa):
        raise UsageError(
            f"{setting('format', format)} needs a number for each species, and {paths[0]} has "
            "none. Train with a column species_id in the taxonomy."
        )
    with job:
        result = run_survey(manifest, models, settings)
    if overlay:
        from phenocli.reports.overlay import write_overlays

        write_overlays(result, Path(overlay), workers)
    if format == "wide":
        table = result.wide_table(values)
    else:
        table = result.long_table() if format == "long" else result.plantclef_table()
    if target := table_target(out):
        write_table(table, target, SURVEY, quote_all=format == "plantclef")
    log.info("%s", result.summary(found.skipped.total()))
    return table


def _in_range(name: str, given: Any, lowest: float, highest: float) -> list[Any]:
    """Return one number or several as a list without repeats."""
    numbers = [given] if isinstance(given, int | float) else list(dict.fromkeys(given or ()))
    for number in numbers:
        check_range(name, number, lowest, highest)
    return numbers


def _check_selection(settings: SurveySettings) -> None:
    tiles, lists = settings.tile_rule, settings.list_rule
    mean, threshold, kernel = map(setting, ("mean_species", "threshold", "kernel"))
    if lists.mean_species is not None and settings.threshold is not None:
        raise UsageError(f"{mean} finds the threshold itself. Leave {threshold} out.")
    if (tiles.kernel or tiles.z_score) and lists.mean_species is None is settings.threshold:
        raise UsageError(
            f"The model's threshold does not hold for the scores of {kernel} and "
            f"{setting('z_score')}. Give {mean} or {threshold}."
        )
    if tiles.kernel and settings.tilings[0].overlap:
        raise UsageError(
            f"{kernel} needs tiles that do not overlap. Leave {setting('overlap')} out."
        )
    if (lists.min_species or 0) > (lists.max_species or math.inf):
        raise UsageError(f"{setting('min_species')} is more than {setting('max_species')}.")


@public
def import_checkpoint(
    checkpoint: FilePath,
    *,
    out: FilePath,
    class_mapping: FilePath | None = None,
    names: Source | None = None,
    taxonomy: Source | None = None,
) -> pl.DataFrame:
    """Make a species model of the PlantCLEF 2024 checkpoint.

    Args:
        checkpoint: `model_best.pth.tar`, or the same as safetensors.
        out: The model folder to write.
        class_mapping: A species id for each output. Default: the checkpoint's `class_mapping.txt`.
        names: A table of `species_id,species`. Default: the checkpoint's `species_id_to_name.txt`.
        taxonomy: A table of `species,genus,family`, or PlantCLEF's metadata, for the families.

    Returns:
        The model's species in the order of its outputs: `species genus family species_id`.
    """
    check_model_folder(Path(out), SPECIES)
    from phenocli.models.networks import save_network
    from phenocli.quadrats.network import import_plantclef

    mapping = Path(class_mapping) if class_mapping else None
    network, record = import_plantclef(Path(checkpoint), mapping, names, taxonomy)
    save_network(Path(out), network, record)
    log.info("Wrote %s: %d species on %s.", out, len(network.flora), record["backbone"])
    return network.flora.table()
