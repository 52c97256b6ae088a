"""The commands that fetch weather and predict dates from it."""

from pathlib import Path
from typing import Any

import phenocli as pc
from phenocli.cli import flags
from phenocli.cli.command import Flag, Panel, command

_CONFIG = Flag("--camera", "NAME", "The camera in --config.", panel=Panel.TIMES), flags.CONFIG
_WEATHER_AND_DATES = (
    Flag(
        "--weather",
        "FILE",
        "Daily weather, as downloaded. Later files fill the gaps of earlier ones.",
        type=Path,
        is_list=True,
    ),
    Flag(
        "--observations",
        "CSV",
        "Past dates to learn from: a table from dates, or site,year,species,phase,doy.",
        type=Path,
        is_list=True,
    ),
    flags.LAT,
    Flag("--sites", "CSV", "For several sites: site,latitude,longitude[,elevation].", type=Path),
    Flag("--site", "NAME", "Predict only this site. It also names dates that have no site."),
    Flag("--species", "NAME", "Predict only these species.", is_list=True),
    Flag("--phase", "NAME", "Predict only these phases.", is_list=True),
    Flag(
        "--units",
        ("metric", "imperial", "tenths"),
        "The units of weather that does not state its own.",
        panel=Panel.WEATHER,
    ),
    Flag(
        "--weather-columns",
        "ROLE=HEADER",
        "Say which column is which, as in date=Zeit tmean=Luft.",
        is_list=True,
        panel=Panel.WEATHER,
    ),
    *_CONFIG,
)


@command(
    flags.LAT,
    flags.LON,
    Flag("--out", "FILE", "The file to bring up to date, not standard output.", default="-"),
    Flag("--url", "ADDRESS", "Ask another server that speaks Open-Meteo's API."),
    Flag("--key", "TEXT", "The API key of a paid plan. Default: $OPEN_METEO_API_KEY."),
    *_CONFIG,
)
def fetch_weather(**given: Any) -> None:
    """Fetch 20 years of daily weather and the 16-day forecast from Open-Meteo.

    Example: phenocli fetch-weather --lat 52.43 --lon 16.89 --out weather.csv
    """
    pc.fetch_weather(**given)


@command(
    *_WEATHER_AND_DATES,
    Flag("--model", "DIR|FILE.onnx", "A model from train-forecast or export-onnx.", type=Path),
    Flag(
        "--year",
        "Y",
        "The years to predict. Default: all that the weather has.",
        type=int,
        is_list=True,
    ),
    Flag("--as-of", "DATE", "Forecast as on this day (YYYY-MM-DD), using nothing later."),
    Flag("--plot", "FILE", "Draw the forecast here, as PNG, SVG or PDF.", type=Path),
    flags.OUT,
    Flag(
        "--method",
        "NAME",
        "Fit this method to --observations, or run it with --parameters. Default: auto.",
        panel=Panel.RESEARCH,
    ),
    Flag(
        "--parameters",
        "CSV",
        "A published model's parameters, as parameter,value.",
        type=Path,
        panel=Panel.RESEARCH,
    ),
    flags.DEVICE,
    flags.WORKERS,
    flags.SEED,
)
def forecast(**given: Any) -> None:
    """Predict dates from weather, with a 90 % interval, also in the middle of a season.

    Example: phenocli forecast --weather station.csv --lat 46.9 --observations my-dates.csv
    """
    pc.forecast(**given)


@command(
    *_WEATHER_AND_DATES,
    flags.MODEL_FOLDER,
    Flag(
        "--method",
        "NAME",
        "The methods to compare: all, process, baselines, phenoformer, or single ones such as M1. "
        "Default: auto.",
        is_list=True,
    ),
    Flag(
        "--split",
        "NAME",
        "How dates are set aside for scoring: structured, temporal, spatial, random, or a CSV "
        "with site,year,part. Default: structured.",
        is_list=True,
        panel=Panel.RESEARCH,
    ),
    Flag("--runs", "N", "How often each split is repeated.", type=int, panel=Panel.RESEARCH),
    Flag(
        "--train-until",
        "YEAR",
        "The structured split's last training year.",
        type=int,
        panel=Panel.RESEARCH,
    ),
    Flag(
        "--test-from",
        "YEAR",
        "The structured split's first test year.",
        type=int,
        panel=Panel.RESEARCH,
    ),
    Flag(
        "--epochs",
        "N",
        "The most epochs for PhenoFormer.",
        type=int,
        default=300,
        panel=Panel.RESEARCH,
    ),
    flags.DEVICE,
    flags.WORKERS,
    flags.SEED,
)
def train_forecast(**given: Any) -> None:
    """Compare date models on the same splits, and save the best, fitted on everything.

    Example: phenocli train-forecast --observations obs.csv --weather w.csv --lat 46.9 --out dates/
    """
    pc.train_forecast(**given)


COMMANDS = fetch_weather, forecast, train_forecast
