from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.forecast_options import SourceOptions
from phenocli.cli.options import Device, Seed, Workers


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
    runs: Annotated[int | None, typer.Option(metavar="N", help="Repeats of each split.")] = None,
    train_until: Annotated[
        int | None, typer.Option(metavar="YEAR", help="The structured split's last training year.")
    ] = None,
    test_from: Annotated[
        int | None, typer.Option(metavar="YEAR", help="The structured split's first test year.")
    ] = None,
    epochs: Annotated[
        int, typer.Option(metavar="N", help="The most epochs for PhenoFormer.")
    ] = 300,
    device: Device = "auto",
    seed: Seed = 0,
    workers: Workers = None,
) -> None:
    """Compare date models on the same splits, and save the best, fitted on everything.

    Example: phenocli train-forecast --observations obs.csv --weather w.csv --lat 46.9 --out dates/
    """
    pc.train_forecast(
        **vars(data),
        out=out,
        method=method,
        split=split,
        runs=runs,
        train_until=train_until,
        test_from=test_from,
        epochs=epochs,
        device=device,
        seed=seed,
        workers=workers,
    )
