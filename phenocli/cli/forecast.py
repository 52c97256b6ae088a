from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.forecast_options import SourceOptions
from phenocli.cli.options import Device, OutTable, Seed, Workers


def forecast(
    data: SourceOptions,
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR|FILE.onnx", help="From train-forecast or export-onnx."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Fit this to --observations, or run it on --parameters."),
    ] = None,
    parameters: Annotated[
        Path | None, typer.Option(metavar="CSV", help="A process model's parameter,value.")
    ] = None,
    year: Annotated[
        list[int] | None,
        typer.Option(metavar="Y...", help="Default: all that the weather has."),
    ] = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="DATE", help="Use nothing after this day, YYYY-MM-DD.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the forecast, as PNG, SVG or PDF.")
    ] = None,
    out: OutTable = None,
    device: Device = "auto",
    seed: Seed = 0,
    workers: Workers = None,
) -> None:
    """Predict dates from weather, with a 90 % interval, also in the middle of a season.

    Example: phenocli forecast --weather station.csv --lat 46.9 --observations my-dates.csv
    """
    pc.forecast(
        **vars(data),
        model=model,
        method=method,
        parameters=parameters,
        year=year,
        as_of=as_of,
        plot=plot,
        out=out or "-",
        device=device,
        seed=seed,
        workers=workers,
    )
