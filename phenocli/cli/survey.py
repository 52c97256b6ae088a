import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from phenocli.cli.options import ClusterOptions, Device, FramePaths, OutTable, Workers
from phenocli.cli.outputs import check_outputs, output_file
from phenocli.cli.survey_options import SelectionOptions, TileOptions
from phenocli.errors import UsageError

if TYPE_CHECKING:
    from phenocli.quadrats.survey import Survey

log = logging.getLogger(__name__)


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
    table_format: Annotated[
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
            min=0,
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
    selection.check(mean_species, tiles)
    out = output_file(out)
    check_outputs({"--out": out}, [*paths, *model, species_list])
    if overlay:
        _check_overlay_folder(overlay)
    from phenocli.frames.inputs import Inputs, list_frames
    from phenocli.quadrats import survey as formats
    from phenocli.quadrats.scoring import open_model
    from phenocli.quadrats.selection import ListRule, TileRule
    from phenocli.quadrats.survey import SurveySettings, run_survey
    from phenocli.quadrats.tiles import TileFilter

    settings = SurveySettings(
        tilings=tiles.tilings(),
        pooling=selection.pooling,
        tile_rule=TileRule(
            kernel=selection.kernel,
            z_score=selection.z_score,
            top_k=None if selection.max_over_tiles else selection.top_k,
        ),
        threshold=selection.threshold,
        list_rule=ListRule(
            mean_species,
            selection.min_species,
            selection.max_species,
            selection.blend_visits,
            selection.merge_visits,
        ),
        species_list=species_list,
        unlisted_weight=selection.unlisted_weight,
        tile_filter=TileFilter(tiles.tile_filter.absolute(), tiles.plant_threshold)
        if tiles.tile_filter
        else None,
        plot_pattern=selection.plot_pattern,
        by_year=selection.by_year,
        use_cache=not tiles.no_cache,
        workers=workers,
    )
    manifest = list_frames(Inputs(paths, exclude=list(filter(None, [tiles.tile_filter]))))
    models = [open_model(path, device) for path in model]
    if table_format == "plantclef" and not all(t.id.isdecimal() for t in models[0].flora.taxa):
        raise UsageError(
            f"--format plantclef needs a number for each species, and {model[0]} has none. "
            "Train with a column species_id in the taxonomy."
        )
    result = run_survey(manifest, models, settings)
    if overlay:
        from phenocli.reports.overlay import write_overlays

        write_overlays(result, overlay, workers)
    if table_format == "long":
        formats.write_long(result, manifest.columns, out)
    elif table_format == "wide":
        formats.write_wide(result, values, out)
    else:
        formats.write_plantclef(result, out)
    log.info("%s", _summary(result, manifest.skipped.total()))


def _check_overlay_folder(folder: Path) -> None:
    from phenocli.tables.files import check_folder_writable

    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    check_folder_writable(existing, for_target=folder)


def _summary(result: "Survey", skipped: int) -> str:
    from phenocli.quadrats.scoring import CACHED

    lists = [quadrat.finds for quadrat in result.quadrats if quadrat.evidence]
    origins = ", ".join(
        f"{count} from the cache" if origin == CACHED else f"{count} on {origin}"
        for origin, count in sorted(result.origins.items())
    )
    text = (
        f"Surveyed {len(lists)} of {len(result.quadrats)} photos with {result.tiling.count} tiles "
        f"each ({origins}): {len({find.species for finds in lists for find in finds})} species, "
        f"{sum(map(len, lists)) / len(lists):.1f} a photo, at the threshold {result.threshold:.6g}."
    )
    if empty := sum(not finds for finds in lists):
        text += f" {empty} photo(s) have no species."
    reasons = Counter(q.frame.reason or "by you" for q in result.quadrats if not q.evidence)
    if reasons:
        text += f" Rejected: {', '.join(f'{n} {name}' for name, n in reasons.most_common())}."
    if skipped:
        text += f" Skipped {skipped} file(s) that are not photos."
    return f"{text} Cover is the share of tiles."
