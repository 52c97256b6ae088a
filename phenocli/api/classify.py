"""Models of pictures: `label`, `train`, `export_onnx`, `predict` and `explain`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

import polars as pl

from phenocli.api.frames import FrameInputs, FrameJob, FrameOutput, FrameSettings
from phenocli.api.outputs import check_output_file
from phenocli.api.parameters import Device, Split, public
from phenocli.classify.annotations import Annotations
from phenocli.classify.crops import region_name
from phenocli.classify.stage import CoverStage, Predictor, load_predictor
from phenocli.errors import InputError, UsageError, check_range, setting
from phenocli.frames.driver import run_stage
from phenocli.frames.inputs import Inputs, load_frames
from phenocli.frames.labels import Labelled, load_labelled
from phenocli.frames.manifest import frames_of, manifest_of_frames, published
from phenocli.models.devices import check_device
from phenocli.models.records import (
    CLASSIFIER,
    COVER,
    DATES,
    FRAMES_FILE,
    METRICS_FILE,
    PREDICTOR,
    REPORT_FILE,
    SPECIES,
    check_model_folder,
    exportable_kind,
    model_path,
    read_record,
)
from phenocli.tables.cells import path_to_cell
from phenocli.tables.files import check_folder
from phenocli.tables.reader import FilePath, Source, as_sources
from phenocli.tables.schema import IDENTITY, regions_in
from phenocli.views.following import follow, mark_views
from phenocli.views.region_files import Roi, load_regions, name_regions
from phenocli.views.regions import Region

log = logging.getLogger(__name__)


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
        regions = stage.regions if stage else _regions(job, roi, roi_frame)
        annotations = Annotations(_without_masks(job, roi))
        if not points and len(annotations.points()):
            raise UsageError(f"The input has clicked points. Give {setting('points')} to add more.")
        known = [
            *names,
            *annotations.labels()["label"].drop_nulls(),
            *(stage.classes if stage else ()),
        ]
        manifest = load_frames(annotations.unlabelled(), classes=() if points else set(known))
        regions = follow(manifest, regions, workers)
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


def _regions(job: FrameJob, roi: Roi, roi_frame: FilePath | None) -> dict[str, Region]:
    """Return the regions that were given, else the config's, else the whole frame."""
    if not roi:
        roi, roi_frame = job.setting("roi", None), job.setting("roi_frame", roi_frame)
    return load_regions(roi, roi_frame) or {"": Region()}


def _without_masks(job: FrameJob, roi: Roi, *folders: Path | None) -> Inputs:
    masks = (mask for one in (roi, job.setting("roi", None)) for mask in name_regions(one).values())
    return job.inputs(*folders, *masks)


def _predictor(
    job: FrameJob, model: FilePath, device: str, roi: Roi, roi_frame: FilePath | None
) -> Predictor:
    stage = load_predictor(Path(model), device, load_regions(roi, roi_frame) if roi else None)
    return stage if roi else stage.for_camera(_regions(job, None, roi_frame))


@public
def train(
    labelled: FrameInputs,
    *,
    out: FilePath,
    periods: Source | None = None,
    otherwise: str | None = None,
    arch: str | Sequence[str] | None = None,
    mode: Literal["probe", "finetune"] | None = None,
    roi: Roi = None,
    roi_frame: FilePath | None = None,
    size: int | None = None,
    colour_constancy: bool = False,
    folds: int = 5,
    split: Split = "blocked",
    one_split: bool = False,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    taxonomy: Source | None = None,
    views: int | None = None,
    backbone: FilePath | None = None,
    mosaics: int | None = None,
    non_plant: FilePath | None = None,
    device: Device = "auto",
    seed: int = 0,
    workers: int | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Train a phase classifier, a cover model from points or, with `taxonomy`, a species model.

    Args:
        labelled: A folder of class folders, a table with `path,label`, or frames with `periods`.
            A table with `path,x,y,label` gives a cover model.
        out: The model folder to write.
        periods: Field notes with `start,end,label`.
        otherwise: The class of frames outside all periods.
        arch: One network's name or several, from timm; `all` is the seven of the study.
        mode: Fit the last layer, or all. Default: probe, and finetune on a GPU.
        size: The side of the network's input in pixels. Default: 224.
        colour_constancy: Take the light's colour out of each crop.
        one_split: Do not score on the other kind of split too.
        epochs: The most epochs of fine-tuning. Default: 12.
        batch_size: The frames in a step of fine-tuning. Default: 16 to 128.
        learning_rate: The peak of Adam's rate. Default: one that suits the network.
        taxonomy: A table of `species,genus,family`, or PlantCLEF's metadata.
        views: A species model's augmented views of each picture.
        backbone: The folder of a species model to build on, in place of `arch`.
        mosaics: The number of mosaics on which a species model's threshold is set.
        non_plant: A folder with pictures of rock, soil and litter, for a species model.

    Returns:
        The held-out scores, as in the folder's `metrics.csv`.
    """
    folder, archs = Path(out), [arch] if isinstance(arch, str) else list(arch or ())
    _check_inputs_survive(folder, [*as_sources(labelled), *as_sources(periods)])
    check_range("size", size, 32, 1024)
    check_range("epochs", epochs, 1)
    check_range("batch_size", batch_size, 2)
    check_range("learning_rate", learning_rate, 1e-8, 1)
    check_range("views", views, 0, 256)
    check_range("mosaics", mosaics, 0, 1000)
    tuning = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate}
    with FrameJob(labelled, workers, **reading) as job:
        if taxonomy is None:
            own = {"views": views, "backbone": backbone, "mosaics": mosaics, "non_plant": non_plant}
            _refuse(own, f"is for species models. Give {setting('taxonomy')} too.")
            annotations, regions = (
                Annotations(_without_masks(job, roi)),
                _regions(job, roi, roi_frame),
            )
            if len(annotations.points()):
                unused: dict[str, object] = {
                    "periods": periods,
                    "otherwise": otherwise,
                    "arch": arch or None,
                    "mode": mode,
                }
                unused |= {"size": size, "colour_constancy": colour_constancy, **tuning}
                _refuse(unused, "is not for a cover model, which a table of points gives.")
                check_device(device)
                return _train_cover(annotations, regions, folder, split, folds, seed, workers)
            check_model_folder(folder, CLASSIFIER)
            if mode == "probe":
                _refuse(tuning, f"is for {setting('mode', 'finetune')}. A probe has no use for it.")
            inputs = annotations.by_region(regions)
            data = load_labelled(inputs, periods, otherwise, regions=list(regions))

            from phenocli.classify.fitting import Recipe, TrainingSettings
            from phenocli.classify.study import run_study
            from phenocli.reports.classifier import write_study

            settings = TrainingSettings(
                regions=_followed(data, regions, workers),
                archs=tuple(archs),
                mode="finetune" if any(tuning.values()) else mode,
                split=split,
                folds=folds,
                both_splits=not one_split,
                size_px=size,
                colour_constancy=colour_constancy,
                recipe=Recipe(epochs or Recipe.epochs, batch_size, learning_rate),
                device=device,
                seed=seed,
                workers=workers,
            )
            study = run_study(data, settings, folder, report=write_study)
            study.log_summary()
            metrics = study.metrics
        else:
            advice = f"is for phase classifiers. Leave it out with {setting('taxonomy')}."
            _refuse(
                {"periods": periods, "otherwise": otherwise, "roi": roi or None, **tuning}, advice
            )
            _refuse({"colour_constancy": colour_constancy}, advice)
            if mode == "finetune":
                raise UsageError(f"{setting('mode', mode)} {advice}")
            network = _species_backbone(archs, backbone, size, folder)
            check_model_folder(folder, SPECIES)

            from phenocli.quadrats.specimens import load_specimens

            specimens = load_specimens(job.inputs(non_plant), taxonomy, non_plant)

            from phenocli.quadrats.training import SpeciesSettings, train_species
            from phenocli.reports.species import write_species_report

            species = SpeciesSettings(network, size, views, mosaics, device, seed, workers)
            record, validation = train_species(specimens, species, folder)
            write_species_report(record, validation, folder)
            metrics = validation.metrics
    log.info("Wrote %s. The scores are in %s.", out, folder / REPORT_FILE)
    return metrics


def _train_cover(
    annotations: Annotations,
    regions: Mapping[str, Region],
    folder: Path,
    split: Split,
    folds: int,
    seed: int,
    workers: int | None,
) -> pl.DataFrame:
    from phenocli.classify.cover import train_cover
    from phenocli.reports.cover import write_cover_report

    check_model_folder(folder, COVER)
    points = annotations.clicked()
    regions = _followed(points.data, regions, workers)
    fit = train_cover(points, regions, folder, split=split, folds=folds, seed=seed, workers=workers)
    stage = load_predictor(folder, "cpu", regions)
    assert isinstance(stage, CoverStage)
    metrics = write_cover_report(fit, stage, folder, workers)
    fit.evaluation.log_summary()
    log.info("Wrote %s, trained on cpu. %s shows what it counts.", folder, folder / REPORT_FILE)
    return metrics


def _followed(
    data: Labelled, regions: Mapping[str, Region], workers: int | None
) -> Mapping[str, Region]:
    """Follow the regions that know their view through the labelled frames."""
    if not any(region.drawn_on for region in regions.values()):
        return regions
    return follow(manifest_of_frames(list(dict.fromkeys(data.frames))), regions, workers)


def _refuse(settings: Mapping[str, object], problem: str) -> None:
    """Raise for the first of `settings` that was given."""
    for name, value in settings.items():
        if value is not None and value is not False:
            raise UsageError(f"{setting(name)} {problem}")


def _check_inputs_survive(folder: Path, sources: Sequence[object]) -> None:
    written = {(folder / name).resolve() for name in (FRAMES_FILE, METRICS_FILE)}
    for path in sources:
        if isinstance(path, Path) and path.resolve() in written:
            raise UsageError(
                f"Training into {folder} would replace {path}. Copy it elsewhere first."
            )


def _species_backbone(
    archs: Sequence[str], backbone: FilePath | None, size_px: int | None, folder: Path
) -> str | Path | None:
    if len(archs) + bool(backbone) > 1 or (backbone and size_px):
        raise UsageError(
            f"A species model takes one {setting('arch')} and {setting('size')}, "
            f"or {setting('backbone')}."
        )
    if backbone and Path(backbone).resolve() == folder.resolve():
        raise UsageError(
            f"{setting('out', folder)} would replace {setting('backbone')}. Name a new folder."
        )
    return Path(backbone) if backbone else next(iter(archs), None)


@public
def export_onnx(
    folder: FilePath,
    *,
    out: FilePath,
    int8: bool = False,
    frames: FrameInputs | None = None,
    workers: int | None = None,
) -> pl.DataFrame:
    """Write a trained model as one ONNX file that runs without torch.

    Args:
        folder: A model folder from `train` or `train_forecast`.
        out: The ONNX file to write.
        int8: Run in 8 bits, if that keeps the model's answers.
        frames: The frames that `int8` is checked on. Default: those of training.

    Returns:
        One row: the file's `path`, the model's `kind`, and `check`, on how well the two agree.
    """
    source, target = Path(folder), Path(out)
    check_output_file(target)
    if frames is not None and not int8:
        raise UsageError(
            f"{setting('frames')} names the frames that {setting('int8')} is checked on. Give both."
        )
    kind = exportable_kind(source, target)
    if target.is_file() and target.suffix.lower() != ".onnx":
        raise UsageError(
            f"{setting('out', out)} is not an ONNX file, and would be lost. Name a .onnx file."
        )
    inputs = None if frames is None else Inputs(as_sources(frames), workers=workers)
    if kind == DATES:
        _refuse({"int8": int8}, f"is for models of pictures, and {folder} is a date model.")
        from phenocli.forecasting.forecaster import export_forecaster

        check = f"Its days are within {export_forecaster(source, target):.1e} of the original's."
    elif kind == COVER:
        _refuse({"int8": int8}, f"is for large networks, and {folder} is a cover model.")
        from phenocli.classify.cover import export_cover

        check = export_cover(source, target)
    elif kind == SPECIES:
        from phenocli.quadrats.export import export_species

        check = export_species(source, target, int8=int8, frames=inputs, workers=workers)
    else:
        from phenocli.classify.export import export_classifier

        check = export_classifier(source, target, int8=int8, frames=inputs, workers=workers)
    log.info("Wrote %s. %s", out, check)
    return pl.DataFrame({"path": path_to_cell(str(target)), "kind": kind, "check": check})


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
        stage = _predictor(job, job.required("model", model), device, roi, roi_frame)
        found = _without_masks(job, roi, *output.folders)
        manifest = load_frames(found, classes=stage.class_folders)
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
            _refuse({"class": class_}, "is for classifiers. A cover model's classes are all drawn.")
            drawer = stage
        else:
            raise InputError(f"{path} is a file. explain needs the folder that train wrote.")
        manifest = load_frames(
            _without_masks(job, roi), classes=getattr(drawer, "class_folders", drawer.classes)
        )
        drawer.regions = follow(manifest, drawer.regions, workers)
        manifest = run_stage(
            manifest, ExplainStage(drawer, frames_of(manifest), Path(out)), workers
        )
    log.info(
        "Explained %d of %d frames on %s. The pictures are in %s.",
        *(manifest["keep"].sum(), len(manifest), drawer.device, out),
    )
    return published(manifest)
