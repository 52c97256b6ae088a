"""`score_exposure` and `train_exposure`."""

from pathlib import Path
from typing import Unpack

import polars as pl

from phenocli.api.frames import FrameInputs, FrameJob, FrameOutput, FrameSettings
from phenocli.api.outputs import check_output_file, deliver
from phenocli.api.parameters import Split, public
from phenocli.errors import UsageError, check_range, logger_of, setting
from phenocli.exposure.stage import CLASSES, ExposureModel, ExposureStage
from phenocli.frames.driver import FAILURES, run_stage
from phenocli.frames.inputs import load_frames
from phenocli.frames.manifest import awaits, frames_of, infrared_twins
from phenocli.tables.files import write_file
from phenocli.tables.reader import FilePath, as_sources, is_path
from phenocli.views.following import follow_quietly
from phenocli.views.region_files import Roi, load_region, name_regions
from phenocli.views.regions import Region

log = logger_of(__name__)

_MAX_TRIALS = 100_000


@public
def score_exposure(
    inputs: FrameInputs,
    *,
    roi: Roi = None,
    roi_frame: FilePath | None = None,
    model: FilePath | None = None,
    threshold: float = 0.5,
    full_size: bool = False,
    keep_infrared: bool = False,
    workers: int | None = None,
    out: FilePath | None = None,
    kept_only: bool = False,
    link_to: FilePath | None = None,
    copy_to: FilePath | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Score image quality, and reject dark, foggy, blurred, tinted, corrupt and infrared frames.

    Args:
        model: A model from `train_exposure`. Default: the shipped one.
        threshold: Keep frames that score above this, from 0 to 1.
        full_size: Take the features from every pixel. The score does not change.
        keep_infrared: Judge grey frames like any other.

    Returns:
        The manifest, with the twelve features of docs/methods/frames.md and `exposure_score`, the
        probability that the frame is good.
    """
    check_range("threshold", threshold, 0, 1)
    output = FrameOutput(out, kept_only, link_to, copy_to)
    with FrameJob(inputs, workers, **reading) as job:
        model, (region, masks) = job.setting("exposure_model", model), _region(job, roi, roi_frame)
        stage = ExposureStage(
            ExposureModel(Path(model)) if model else None,
            region,
            threshold=threshold,
            full_size=full_size,
            keep_infrared=keep_infrared,
        )
        found = job.inputs(*output.folders, *masks)
        manifest = load_frames(found, classes=CLASSES)
        due = frames_of(manifest.filter(awaits(stage.reasons | FAILURES), ~infrared_twins()))
        stage.region = follow_quietly(due, stage.region, workers)
        manifest = run_stage(manifest, stage, workers)
    return output.deliver(manifest, found)


@public
def train_exposure(
    labelled: FrameInputs,
    *,
    out: FilePath,
    roi: Roi = None,
    roi_frame: FilePath | None = None,
    full_size: bool = False,
    folds: int = 5,
    split: Split = "blocked",
    trials: int = 20,
    seed: int = 0,
    workers: int | None = None,
    **reading: Unpack[FrameSettings],
) -> pl.DataFrame:
    """Fit the exposure model to your own good and bad frames.

    Args:
        labelled: A folder with `good/` and `bad/`, or a table with `path,label`; one or a list.
        out: The model to write, as JSON. Its scores, gains and report are written beside it.
        full_size: Learn from the features of every pixel.
        trials: The number of settings to try in the randomized search.

    Returns:
        The held-out scores, by `fold` and `class`.
    """
    target = Path(out)
    check_range("trials", trials, 1, _MAX_TRIALS)
    check_output_file(target)
    tables = [Path(source) for source in as_sources(labelled) if is_path(source)]
    if target.is_file() and any(table.is_file() and table.samefile(target) for table in tables):
        raise UsageError(
            f"{setting('out', target)} holds the labels. Name a .json file for the model."
        )
    from phenocli.exposure.training import ExposureSettings, fit_exposure
    from phenocli.models.evaluation import metrics_table
    from phenocli.reports.training import write_exposure_report

    with FrameJob(labelled, workers, **reading) as job:
        region, masks = _region(job, roi, roi_frame)
        settings = ExposureSettings(region or Region(), full_size, split, folds, trials, seed)
        fit = fit_exposure(job.inputs(*masks), settings)
    metrics, gains, report = (
        target.with_name(f"{target.stem}-{name}")
        for name in ("metrics.csv", "gains.csv", "report.html")
    )
    write_file(target, fit.model_json)
    scores = deliver(metrics_table([fit.evaluation]), None, metrics)
    deliver(fit.gains_table(), None, gains)
    write_exposure_report(fit, f"Exposure model {target.name}", report)
    fit.evaluation.log_summary()
    if fit.evaluation.rows:
        log.info("%s", fit.comparison())
    log.info("Wrote %s. Its mistakes and the feature gains are in %s.", target, report)
    return scores


def _region(job: FrameJob, roi: Roi, roi_frame: FilePath | None) -> tuple[Region | None, list[str]]:
    """Return the given or configured regions as one, and the files that they are read from."""
    if not roi:
        roi, roi_frame = job.setting("roi", None), job.setting("roi_frame", roi_frame)
    region = load_region(roi, roi_frame)
    return region if roi else None, list(name_regions(roi).values())
