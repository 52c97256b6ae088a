"""Classes in frames: `label`, `predict` and `explain`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from phenocli.api.frames import FrameInputs, FrameJob, FrameOutput, FrameSettings
from phenocli.api.outputs import check_output_file
from phenocli.api.parameters import Device, public
from phenocli.classify.annotations import Annotations
from phenocli.classify.crops import region_name
from phenocli.classify.stage import CoverStage, Predictor, load_predictor
from phenocli.errors import InputError, UsageError, check_range, logger_of, setting
from phenocli.frames.driver import run_stage
from phenocli.frames.inputs import Inputs, identify_frames, list_frames, load_frames
from phenocli.frames.manifest import frames_of, manifest_of_frames, published
from phenocli.models.records import (
    CLASSIFIER,
    PREDICTOR,
    check_exists,
    model_path,
    read_record,
)
from phenocli.tables.files import check_folder
from phenocli.tables.reader import FilePath
from phenocli.tables.schema import IDENTITY, regions_in
from phenocli.views.following import follow, mark_views
from phenocli.views.region_files import Roi, load_regions, name_regions
from phenocli.views.regions import Region

log = logger_of(__name__)


@public
def label(
    inputs: FrameInputs,
    *,
    out: FilePath,
    classes: str | Sequence[str] | None = None,
    count: int | None = None,
    points: bool = False,
    model: FilePath | None = None,
    roi: Roi = None,
    roi_frame: FilePath | None = None,
    picture_size: int | None = None,
    device: Device = "auto",
    seed: int = 0,
    workers: int | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Write a page for labelling the most useful frames in a browser.

    Args:
        out: The HTML page to write.
        classes: The classes, as a list or with commas. Default: the model's.
        count: The pictures on the page, at most 2,000. Default: 200, and 12 with `points`.
        points: Click spots of each class, for a cover model, in place of labelling whole frames.
        model: Pick frames that this classifier is unsure of, or show what this cover model counts.
        picture_size: The long side of each picture in pixels. Default: 640, and 2048 with `points`.
        seed: Seeds the picks.

    Returns:
        The frames on the page: `path camera time_local`.
    """
    from phenocli.classify.labelling import choose_frames
    from phenocli.reports.labelling import write_labelling_page

    check_range("count", count, 1, 2000)
    check_range("picture_size", picture_size, 64, 2048)
    check_output_file(page := Path(out))
    if page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{setting('out', out)} must end in .html. The page itself saves the CSV.")
    names = classes.split(",") if isinstance(classes, str) else classes or ()
    with FrameJob(inputs, workers, **reading) as job:
        stage = _predictor(job, model, device, roi, roi_frame) if model else None
        cover = stage if isinstance(stage, CoverStage) else None
        points = points or bool(cover)
        if points and stage and not cover:
            raise UsageError(f"{setting('points')} needs a cover model, and {model} is none.")
        regions = stage.regions if stage else given_regions(job, roi, roi_frame)
        annotations = Annotations(without_masks(job, roi))
        if not points and len(annotations.points()):
            raise UsageError(f"The input has clicked points. Give {setting('points')} to add more.")
        known = [
            *names,
            *annotations.labels()["label"].drop_nulls(),
            *(stage.classes if stage else ()),
        ]
        manifest = load_frames(annotations.unlabelled(), classes=() if points else set(known))
        regions = follow_drawn(manifest, regions, workers)
        if stage:
            stage.regions = regions
        choice = choose_frames(
            annotations,
            manifest,
            regions,
            stage,
            classes=names,
            count=count or (12 if points else 200),
            is_for_points=points,
            seed=seed,
            workers=workers,
        )
        size_px = picture_size or (2048 if points else 640)
        shown = write_labelling_page(page, choice, regions, size_px, workers, cover)
    log.info(
        "Wrote %s, with %d of %d frames%s. Open it in a browser.",
        *(out, len(shown), choice.candidates),
        f", picked by the model on {stage.device}" if stage else "",
    )
    return manifest_of_frames(shown).select(IDENTITY)


def given_regions(job: FrameJob, roi: Roi, roi_frame: FilePath | None) -> dict[str, Region]:
    """Return the regions that were given, else the config's, else the whole frame."""
    if not roi:
        roi, roi_frame = job.setting("roi", None), job.setting("roi_frame", roi_frame)
    return load_regions(roi, roi_frame) or {"": Region()}


def without_masks(job: FrameJob, roi: Roi, *folders: Path | None) -> Inputs:
    masks = (mask for one in (roi, job.setting("roi", None)) for mask in name_regions(one).values())
    return job.inputs(*folders, *masks)


def follow_drawn(
    manifest: pl.DataFrame, regions: Mapping[str, Region], workers: int | None
) -> Mapping[str, Region]:
    """Follow the regions only if one knows its view: a job that gives no dates needs no breaks."""
    is_drawn = any(region.drawn_on for region in regions.values())
    return follow(manifest, regions, workers) if is_drawn else regions


def refuse(settings: Mapping[str, object], problem: str) -> None:
    """Raise for the first of `settings` that was given."""
    for name, value in settings.items():
        if value is not None and value is not False:
            raise UsageError(f"{setting(name)} {problem}")


def _predictor(
    job: FrameJob, model: FilePath, device: str, roi: Roi, roi_frame: FilePath | None
) -> Predictor:
    stage = load_predictor(Path(model), device, load_regions(roi, roi_frame) if roi else None)
    return stage if roi else stage.for_camera(given_regions(job, None, roi_frame))


@public
def predict(
    inputs: FrameInputs,
    *,
    model: FilePath | None = None,
    roi: Roi = None,
    roi_frame: FilePath | None = None,
    device: Device = "auto",
    workers: int | None = None,
    out: FilePath | None = None,
    kept_only: bool = False,
    link_to: FilePath | None = None,
    copy_to: FilePath | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Classify frames, or measure the cover of each class in them, with a trained model.

    Args:
        model: A folder from `train`, or a file from `export_onnx`.
        roi: One region or several, in place of the model's own.

    Returns:
        The manifest with `predicted`, `confidence`, `unfamiliar`, and each class's probability as
        `p_<class>`. A cover model gives `cover_<class>`, the share of the region. Both are 0 to 1.
        Columns of named regions end in `_<region>`.
    """
    output = FrameOutput(out, kept_only, link_to, copy_to)
    with FrameJob(inputs, workers, **reading) as job:
        check_exists(path := Path(job.required("model", model)))
        found = without_masks(job, roi, *output.folders)
        manifest = list_frames(found)  # before the network loads, since reading takes most memory
        stage = _predictor(job, path, device, roi, roi_frame)
        manifest = identify_frames(manifest, found, need="optional", classes=stage.class_folders)
        stage.regions = follow(manifest, stage.regions, workers)
        stage.replace_in(manifest.columns)
        manifest = run_stage(manifest, stage, workers)
    if (only := stage.regions.get("")) and only.areas:
        manifest = manifest.with_columns(pl.lit(region_name(only)).alias(stage.roi_column))
    measured = regions_in(manifest.columns)  # greenness has marked the views of these
    unmarked = {name: region for name, region in stage.regions.items() if name not in measured}
    manifest = mark_views(manifest, unmarked)
    return output.deliver(
        manifest, found, f" Predicted on {stage.device}: {stage.summary(manifest)}"
    )


@public
def explain(
    inputs: FrameInputs,
    *,
    model: FilePath,
    out: FilePath,
    class_: str | None = None,
    roi: Roi = None,
    roi_frame: FilePath | None = None,
    device: Device = "auto",
    workers: int | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Draw where a classifier found its evidence, or which pixels a cover model counted.

    Args:
        model: A folder from `train`, or a cover model's ONNX file.
        out: The folder for the pictures.
        class_: The class whose evidence is drawn. Default: each frame's predicted class.
        roi: One region or several, in place of the model's own.

    Returns:
        The manifest with `explanation`, the picture's path. A classifier of one region also gives
        `explained` (the class) and `explained_probability`.
    """
    from phenocli.reports.explanations import ExplainStage

    path = model_path(Path(model))
    check_folder(Path(out))
    with FrameJob(inputs, workers, **reading) as job:
        drawer: Any  # an Explainer, which needs torch, or a CoverStage
        if path.is_dir() and read_record(path, PREDICTOR)["kind"] == CLASSIFIER:
            from phenocli.classify.saliency import Explainer

            drawer = Explainer(path, device, load_regions(roi, roi_frame), class_)
        elif isinstance(stage := _predictor(job, path, device, roi, roi_frame), CoverStage):
            refuse({"class": class_}, "is for classifiers. A cover model's classes are all drawn.")
            drawer = stage
        else:
            raise InputError(f"{path} is a file. explain needs the folder that train wrote.")
        manifest = load_frames(
            without_masks(job, roi), classes=getattr(drawer, "class_folders", drawer.classes)
        )
        drawer.regions = follow_drawn(manifest, drawer.regions, workers)
        manifest = run_stage(
            manifest, ExplainStage(drawer, frames_of(manifest), Path(out)), workers
        )
    log.info(
        "Explained %d of %d frames on %s. The pictures are in %s.",
        *(manifest["keep"].sum(), len(manifest), drawer.device, out),
    )
    return published(manifest)
