"""Making models of pictures: `train` and `export_onnx`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Unpack

import polars as pl

from phenocli.api.classify import follow_drawn, given_regions, refuse, without_masks
from phenocli.api.frames import FrameInputs, FrameJob, FrameSettings
from phenocli.api.outputs import check_output_file
from phenocli.api.parameters import Device, Split, public
from phenocli.classify.annotations import Annotations
from phenocli.classify.stage import CoverStage, load_predictor
from phenocli.errors import UsageError, check_range, logger_of, setting
from phenocli.frames.inputs import Inputs
from phenocli.frames.labels import Labelled, load_labelled
from phenocli.frames.manifest import manifest_of_frames
from phenocli.models.devices import check_device
from phenocli.models.records import (
    CLASSIFIER,
    COVER,
    DATES,
    FRAMES_FILE,
    METRICS_FILE,
    REPORT_FILE,
    SPECIES,
    check_model_folder,
    exportable_kind,
)
from phenocli.tables.cells import path_to_cell
from phenocli.tables.reader import FilePath, Source, as_sources
from phenocli.views.region_files import Roi
from phenocli.views.regions import Region

log = logger_of(__name__)

_WROTE = "Wrote %s. The scores are in %s."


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
    of_phases = {
        "periods": periods,
        "otherwise": otherwise,
        "colour_constancy": colour_constancy,
        **tuning,
    }
    of_species = {"views": views, "backbone": backbone, "mosaics": mosaics, "non_plant": non_plant}
    with FrameJob(labelled, workers, **reading) as job:
        if taxonomy is not None:
            advice = f"is for phase classifiers. Leave it out with {setting('taxonomy')}."
            refuse(of_phases | {"roi": roi or None}, advice)
            if mode == "finetune":
                raise UsageError(f"{setting('mode', mode)} {advice}")
            network = _species_backbone(archs, backbone, size, folder)
            check_model_folder(folder, SPECIES)

            from phenocli.quadrats.specimens import load_specimens

            specimens = load_specimens(job.inputs(non_plant), taxonomy, non_plant)

            from phenocli.quadrats.training import SpeciesSettings, train_species
            from phenocli.reports.networks import write_species_report

            species = SpeciesSettings(network, size, views, mosaics, device, seed, workers)
            record, validation = train_species(specimens, species, folder)
            write_species_report(record, validation, folder)
            log.info(_WROTE, out, folder / REPORT_FILE)
            return validation.metrics

        refuse(of_species, f"is for species models. Give {setting('taxonomy')} too.")
        annotations = Annotations(without_masks(job, roi))
        regions = given_regions(job, roi, roi_frame)
        if len(annotations.points()):
            unused = of_phases | {"arch": arch or None, "mode": mode, "size": size}
            refuse(unused, "is not for a cover model, which a table of points gives.")
            check_device(device)
            return _train_cover(annotations, regions, folder, split, folds, seed, workers)

        check_model_folder(folder, CLASSIFIER)
        if mode == "probe":
            refuse(tuning, f"is for {setting('mode', 'finetune')}. A probe has no use for it.")
        inputs = annotations.by_region(regions)
        data = load_labelled(inputs, periods, otherwise, regions=list(regions))

        from phenocli.classify.fitting import Recipe, TrainingSettings
        from phenocli.classify.study import run_study
        from phenocli.reports.networks import write_study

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
        study = run_study(data, settings, folder, write_study)
    study.log_summary()
    log.info(_WROTE, out, folder / REPORT_FILE)
    return study.metrics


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
    from phenocli.reports.training import write_cover_report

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
    return follow_drawn(manifest_of_frames(list(dict.fromkeys(data.frames))), regions, workers)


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
        refuse({"int8": int8}, f"is for models of pictures, and {folder} is a date model.")
        from phenocli.forecasting.forecaster import export_forecaster

        check = f"Its days are within {export_forecaster(source, target):.1e} of the original's."
    elif kind == COVER:
        refuse({"int8": int8}, f"is for large networks, and {folder} is a cover model.")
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
