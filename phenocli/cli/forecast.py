from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.forecast_options import SourceOptions
from phenocli.cli.options import Device, OutTable, Seed, Workers
from phenocli.cli.outputs import check_outputs, output_file
from phenocli.errors import UsageError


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
        typer.Option(min=1700, max=2300, metavar="Y...", help="Default: all that the weather has."),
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
    from phenocli.forecasting import forecast as forecasting
    from phenocli.forecasting.methods import FitSettings
    from phenocli.forecasting.outlook_row import COLUMNS
    from phenocli.reports.forecast import plot_forecasts
    from phenocli.reports.plot_files import check_plot_path
    from phenocli.tables.writer import write_table

    sources = data.sources(_day(as_of))
    if not (method or parameters):
        model = data.settings.setting("forecast_model", model)
    out = output_file(out)
    inputs = [*sources.weather, *sources.observation_files, data.sites, parameters, model]
    check_outputs({"--out": out}, inputs)
    if plot:
        check_plot_path(plot)
    choice = forecasting.ModelChoice(model, method, parameters)
    rows = forecasting.forecast(sources, choice, year or (), FitSettings(seed, workers, device))
    if plot:
        plot_forecasts(rows, sources.dates_seen(rows), plot)
    write_table(COLUMNS, (row.cells() for row in rows), out)


def _day(text: str | None) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise UsageError(f"--as-of {text} is not a date. Write it as YYYY-MM-DD.") from None
