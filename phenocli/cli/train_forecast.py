import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from phenocli.cli.forecast_options import SourceOptions
from phenocli.cli.options import Device, Seed, Workers
from phenocli.errors import UsageError, suggest

log = logging.getLogger(__name__)

_SPLITS = ("structured", "temporal", "spatial", "random")


def train_forecast(
    data: SourceOptions,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME...",
            help="auto (default), all, process, baselines, phenoformer, or single ones such as M1.",
        ),
    ] = None,
    split: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME...",
            help="structured (default), temporal, spatial, random, or a CSV with site,year,part.",
        ),
    ] = None,
    runs: Annotated[
        int | None, typer.Option(min=1, max=1000, metavar="N", help="Repeats of each split.")
    ] = None,
    train_until: Annotated[
        int | None, typer.Option(metavar="YEAR", help="The structured split's last training year.")
    ] = None,
    test_from: Annotated[
        int | None, typer.Option(metavar="YEAR", help="The structured split's first test year.")
    ] = None,
    epochs: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most epochs for PhenoFormer.")
    ] = 300,
    device: Device = "auto",
    seed: Seed = 0,
    workers: Workers = None,
) -> None:
    """Compare date models on the same splits, and save the best, fitted on everything.

    Example: phenocli train-forecast --observations obs.csv --weather w.csv --lat 46.9 --out dates/
    """
    from phenocli.forecasting import scores, study
    from phenocli.forecasting.methods import AUTO, FitSettings, resolve_methods
    from phenocli.models.records import DATES, check_model_folder
    from phenocli.reports.study import ranking_text, write_study_report
    from phenocli.tables.writer import write_table

    check_model_folder(out, DATES)
    methods = resolve_methods([name for text in method or [AUTO] for name in text.split(",")])
    design = study.Design(_splits(split or ["structured"]), runs, train_until, test_from)
    if (train_until or test_from) and "structured" not in design.splits:
        raise UsageError("--train-until and --test-from are for --split structured only.")
    settings = FitSettings(seed, workers, device, epochs)
    sources = data.sources()
    if not sources.observation_files:
        raise UsageError("Give --observations, the dates to learn from.")
    evidence = sources.evidence()
    held_out = study.compare(evidence, methods, design, settings)
    forecaster = study.fit_best(evidence, methods, held_out, settings)
    forecaster.save(out)
    write_table(scores.COLUMNS, scores.metrics_rows(held_out), out / "metrics.csv")
    saved = {str(season): model.method for season, model in forecaster.seasons.items()}
    attention = study.attention(forecaster, evidence)
    write_study_report(f"Date models {out.name}", held_out, saved, attention, out / "report.html")
    if held_out:
        log.info("%s", ranking_text(held_out))
    kept = " and ".join(f"{name} for {season}" for season, name in saved.items())
    log.info(
        "Wrote %s with %s, fitted on %s. See %s.", out, kept, forecaster.device, out / "report.html"
    )


def _splits(texts: list[str]) -> list[Any]:
    splits: list[Any] = []
    for text in texts:
        names = _SPLITS if text.lower() == "all" else text.lower().split(",")
        if set(names) <= set(_SPLITS):
            splits += names
        elif Path(text).is_file():
            splits.append(Path(text))
        else:
            raise UsageError(
                f"--split {text} is neither a file nor one of {', '.join(_SPLITS)}."
                + suggest(text, _SPLITS)
            )
    return list(dict.fromkeys(splits))
