"""Models of pictures: `label`, `train`, `export_onnx`, `predict` and `explain`."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from phenocli.api.frames import FrameInputs, FrameJob, FrameOutput
from phenocli.api.outputs import check_output_file
from phenocli.api.parameters import Device, Split, public
from phenocli.classify.stage import load_predictor
from phenocli.errors import InputError, UsageError, check_range, setting
from phenocli.frames.dating import TimeFrom
from phenocli.frames.driver import run_stage
from phenocli.frames.inputs import Inputs, load_frames
from phenocli.frames.labels import load_labelled
from phenocli.frames.manifest import frames_of, manifest_of_frames, published
from phenocli.models.records import (
    CLASSIFIER,
    DATES,
    FRAMES_FILE,
    METRICS_FILE,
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
from phenocli.tables.schema import IDENTITY, UNFAMILIAR
from phenocli.views.regions import load_region

log = logging.getLogger(__name__)


@public
def label(
    inputs: FrameInputs,
    *,
    out: FilePath,
    classes: str | Sequence[str] | None = None,
    count: int = 200,
    model: FilePath | None = None,
    roi: FilePath | None = None,
    picture_size: int = 640,
    device: Device = "auto",
    seed: int = 0,
    camera: str | None = None,
    config: FilePath | None = None,
    time_format: str | None = None,
    time_from: TimeFrom | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """Write a page for labelling the most useful frames in a browser.

    Args:
        out: The HTML page to write.
        classes: The classes, as a list or with commas. Default: the model's.
        count: The number of frames to pick, at most 2,000.
        model: Pick frames that this classifier is unsure of.
        picture_size: The long side of each picture on the page, in pixels.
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
    with FrameJob(inputs, camera, config, time_format, time_from, workers, scheduler) as job:
        region, stage = load_region(job.setting("roi", roi)), None
        if model:
            stage = load_predictor(Path(model), device, None if roi is None else region)
            region = stage.cropper.region
        choice = choose_frames(job.inputs(roi, job.setting("roi", None)), count, names, stage, seed)
        shown = write_labelling_page(page, choice, region, picture_size, workers)
    log.info(
        "Wrote %s, with %d of %d frames%s. Open it in a browser.",
        *(out, len(shown), choice.candidates),
        f", picked by the model on {stage.device}" if stage else "",
    )
    return manifest_of_frames(shown).select(IDENTITY)


@public
def train(
    labelled: FrameInputs,
    *,
    out: FilePath,
    periods: Source | None = None,
    otherwise: str | None = None,
    arch: str | Sequence[str] | None = None,
    mode: Literal["probe", "finetune"] | None = None,
    roi: FilePath | None = None,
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
    camera: str | None = None,
    config: FilePath | None = None,
    time_format: str | None = None,
    time_from: TimeFrom | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """Train a phase classifier or, with `taxonomy`, a species model.

    Args:
        labelled: A folder of class folders, a table with `path,label`, or frames with `periods`.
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
    with FrameJob(labelled, camera, config, time_format, time_from, workers, scheduler) as job:
        if taxonomy is None:
            own = {"views": views, "backbone": backbone, "mosaics": mosaics, "non_plant": non_plant}
            _refuse(own, f"is for species models. Give {setting('taxonomy')} too.")
            check_model_folder(folder, CLASSIFIER)
            if mode == "probe":
                _refuse(tuning, f"is for {setting('mode', 'finetune')}. A probe has no use for it.")
            roi = job.setting("roi", roi)
            region = load_region(roi)
            data = load_labelled(job.inputs(roi), periods, otherwise)

            from phenocli.classify.fitting import Recipe, TrainingSettings
            from phenocli.classify.study import run_study
            from phenocli.reports.classifier import write_study

            settings = TrainingSettings(
                region=region,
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
            _refuse({"periods": periods, "otherwise": otherwise, "roi": roi, **tuning}, advice)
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
        from phenocli.forecasting.exporting import export_forecaster

        check = f"Its days are within {export_forecaster(source, target):.1e} of the original's."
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
    roi: FilePath | None = None,
    device: Device = "auto",
    camera: str | None = None,
    config: FilePath | None = None,
    time_format: str | None = None,
    time_from: TimeFrom | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    out: FilePath | None = None,
    kept_only: bool = False,
    link_to: FilePath | None = None,
    copy_to: FilePath | None = None,
) -> pl.DataFrame:
    """Classify frames with a trained model.

    Args:
        model: A folder from `train`, or a file from `export_onnx`.
        roi: A region that replaces the model's own.

    Returns:
        The manifest with `predicted`, `confidence`, `unfamiliar`, and each class's probability as
        `p_<class>`, 0 to 1.
    """
    output = FrameOutput(out, kept_only, link_to, copy_to)
    with FrameJob(inputs, camera, config, time_format, time_from, workers, scheduler) as job:
        path = Path(job.required("model", model))
        stage = load_predictor(path, device, None if roi is None else load_region(os.fspath(roi)))
        found = job.inputs(*output.folders, roi, job.setting("roi", None))
        manifest = run_stage(load_frames(found, classes=stage.classes), stage, workers)
    counts = Counter(manifest.filter("keep")["predicted"])
    listing = ", ".join(f"{count} {name}" for name, count in counts.most_common(8))
    remark = f" Predicted on {stage.device}: {listing or 'nothing'}."
    if unfamiliar := manifest[UNFAMILIAR].sum():
        remark += f" {unfamiliar} unfamiliar: unlike the training frames, so look at the camera."
    return output.deliver(manifest, found, remark)


@public
def explain(
    inputs: FrameInputs,
    *,
    model: FilePath,
    out: FilePath,
    class_: str | None = None,
    roi: FilePath | None = None,
    device: Device = "auto",
    camera: str | None = None,
    config: FilePath | None = None,
    time_format: str | None = None,
    time_from: TimeFrom | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """Draw where a classifier found the evidence for its answers.

    Args:
        model: A folder from `train`.
        out: The folder for the pictures.
        class_: The class whose evidence is drawn. Default: each frame's predicted class.
        roi: A region that replaces the model's own.

    Returns:
        The manifest with `explained` (the class), `explained_probability` and `explanation` (the
        picture's path).
    """
    folder = model_path(Path(model))
    if folder.is_file():
        raise InputError(f"{folder} is a file. explain needs the folder that train wrote.")
    check_folder(Path(out))
    classes = read_record(folder, CLASSIFIER).get("classes", ())
    region = None if roi is None else load_region(os.fspath(roi))
    with FrameJob(inputs, camera, config, time_format, time_from, workers, scheduler) as job:
        manifest = load_frames(job.inputs(roi, job.setting("roi", None)), classes=classes)

        from phenocli.classify.saliency import Explainer
        from phenocli.reports.explanations import ExplainStage

        explainer = Explainer(folder, device, region, class_)
        stage = ExplainStage(explainer, frames_of(manifest), Path(out))
        manifest = run_stage(manifest, stage, workers)
    log.info(
        "Explained %d of %d frames on %s. The pictures are in %s.",
        *(manifest["keep"].sum(), len(manifest), explainer.device, out),
    )
    return published(manifest)
