"""Predicting dates from weather, and comparing and saving date models."""

from collections.abc import Sequence
from datetime import date, datetime
from numbers import Integral
from pathlib import Path
from typing import Any

import polars as pl

from phenocli.api.outputs import check_outputs, check_plot_path, deliver
from phenocli.api.parameters import Device, camera_config, public
from phenocli.errors import InputError, UsageError, check_range, logger_of, setting, suggest
from phenocli.forecasting import forecast as forecasting
from phenocli.forecasting.inputs import Inputs
from phenocli.forecasting.methods import AUTO, FitSettings, resolve_methods
from phenocli.models import records
from phenocli.tables.reader import FilePath, Source, as_sources, is_path
from phenocli.tables.schema import DATE_MODEL_SCORES, DATES, FORECAST_COLUMNS
from phenocli.weather.columns import ColumnNames
from phenocli.weather.units import UnitSystem

log = logger_of(__name__)

Sources = Source | Sequence[Source] | None
Names = str | Sequence[str] | None
_SPLITS = ("structured", "temporal", "spatial", "random")
_MOST_SITES_EXPLAINED = 3  # more would dwarf the dates in a plot


@public
def forecast(
    weather: Sources = None,
    observations: Sources = None,
    *,
    lat: float | None = None,
    sites: Source | None = None,
    site: str | None = None,
    species: Names = None,
    phase: Names = None,
    units: UnitSystem | None = None,
    weather_columns: ColumnNames | None = None,
    config: FilePath | None = None,
    camera: str | None = None,
    model: FilePath | None = None,
    method: str | None = None,
    parameters: Source | None = None,
    year: int | Sequence[int] | None = None,
    as_of: date | str | None = None,
    plot: FilePath | None = None,
    out: FilePath | None = None,
    device: Device = "auto",
    seed: int = 0,
    workers: int | None = None,
) -> pl.DataFrame:
    """Predict dates from weather, with a 90 % interval, also in the middle of a season.

    Without `observations`, `model` or `parameters`, it uses the shipped model of deciduous forest.

    Args:
        weather_columns: The weather's headers by role, as `{'tmean': 'Luft'}`, if not recognised.
        camera: The camera in `config`.
        model: A folder from `train_forecast`, or a file from `export_onnx`.
        method: The method to fit to `observations` or to run on `parameters`. Default: `auto`.
        parameters: A process model's parameters, as a table of `parameter` and `value`.
        year: The years to predict. Default: all that the weather supports.
        as_of: Use nothing that was known only after this day, a date or `YYYY-MM-DD`.
        plot: Draw the forecast, and the season's chill and heat, in this PNG, SVG or PDF file.
        seed: Seeds the fitting.

    Returns:
        A row for each `site`, `year`, `species` and `phase`, with `doy`, `date`, the interval from
        `earliest` to `latest`, `method`, `weather_until` and, if there is no date, a `reason`.
        A date still to come has `chance_7d` and `chance_14d`, from 0 to 1, of falling within so
        many days. `remark` says what speaks against a date.
    """
    configured = camera_config(config, camera)
    given = weather, observations, lat, sites, site or camera, species, phase, units
    inputs = _inputs(configured, *given, weather_columns, as_of=_day(as_of))
    years = list(map(int, _listed(year)))
    for one in years:
        check_range("year", one, 1700, 2300)
    if model is None and method is None and parameters is None:
        model = configured.get("forecast_model")
    check_outputs({"out": out}, [*inputs.weather, *inputs.observations, sites, parameters, model])
    if plot:
        check_plot_path(Path(plot))
    choice = forecasting.ModelChoice(Path(model) if model else None, method, parameters)
    table = forecasting.forecast(inputs, choice, years, FitSettings(seed, workers, device))
    if plot:
        from phenocli.forecasting.season_sums import season_sums
        from phenocli.reports.forecast import plot_forecasts

        sums = season_sums(inputs, table, _MOST_SITES_EXPLAINED)
        plot_forecasts(table, inputs.dates_seen(table), sums, Path(plot))
    return deliver(table.select(FORECAST_COLUMNS), DATES, out)


@public
def train_forecast(
    weather: Sources = None,
    observations: Sources = None,
    *,
    out: FilePath,
    lat: float | None = None,
    sites: Source | None = None,
    site: str | None = None,
    species: Names = None,
    phase: Names = None,
    units: UnitSystem | None = None,
    weather_columns: ColumnNames | None = None,
    config: FilePath | None = None,
    camera: str | None = None,
    method: Names = None,
    split: Sources = None,
    runs: int | None = None,
    train_until: int | None = None,
    test_from: int | None = None,
    epochs: int = 300,
    device: Device = "auto",
    seed: int = 0,
    workers: int | None = None,
) -> pl.DataFrame:
    """Compare date models on the same splits, and save the best, fitted on all the dates.

    `auto`, if it is among them, is saved unless another beats it clearly.

    Args:
        out: The folder for the model, `metrics.csv` and `report.html`.
        weather_columns: The weather's headers by role, as `{'tmean': 'Luft'}`, if not recognised.
        camera: The camera in `config`.
        method: `auto` (default), single methods such as `M1`, or `all`, `process`, `baselines`.
        split: `structured` (default), `temporal`, `spatial`, `random`, or a table with `site`,
            `year` and `part`; one or a list.
        runs: How often each split is repeated.
        train_until: The structured split's last training year.
        test_from: The structured split's first test year.
        epochs: The most epochs for PhenoFormer.
        seed: Seeds the splits and the fitting.

    Returns:
        The held-out scores by `method`, `split`, `run`, `species` and `phase`: `n`, `rmse` and
        `mae` in days, `r2`, and the number of dates `never_reached`.
    """
    from phenocli.forecasting import scores, study
    from phenocli.reports.study import ranking_text, verdicts, write_study_report

    folder = Path(out)
    records.check_model_folder(folder, records.DATES)
    check_range("runs", runs, 1, 1000)
    check_range("epochs", epochs, 1)
    methods = resolve_methods([n for text in _listed(method) or [AUTO] for n in text.split(",")])
    design = study.Design(_splits(split), runs, train_until, test_from)
    if (train_until or test_from) and "structured" not in map(str, design.splits):
        raise UsageError(
            f"{setting('train_until')} and {setting('test_from')} are for "
            f"{setting('split', 'structured')} only."
        )
    given = weather, observations, lat, sites, site or camera, species, phase, units
    inputs = _inputs(camera_config(config, camera), *given, weather_columns)
    if not inputs.observations:
        raise UsageError(f"Give {setting('observations')}, the dates to learn from.")
    evidence, settings = inputs.evidence(), FitSettings(seed, workers, device, epochs)
    held_out = study.compare(evidence, methods, design, settings)
    forecaster = study.fit_best(evidence, methods, settings, held_out)
    forecaster.save(folder)
    asked = scores.metrics_table(held_out.filter(pl.col("method").is_in(methods)))
    metrics = deliver(asked, DATE_MODEL_SCORES, folder / "metrics.csv")
    saved = {season: model.method for season, model in forecaster.seasons.items()}
    attention, page = study.attention(forecaster, evidence), folder / "report.html"
    write_study_report(f"Date models {folder.name}", held_out, saved, attention, page)
    if len(held_out):
        log.info("%s", ranking_text(held_out))
    log.info("%s", "\n".join(verdicts(held_out, saved)))
    kept = " and ".join(f"{name} for {season}" for season, name in saved.items())
    log.info("Wrote %s with %s, fitted on %s. See %s.", folder, kept, forecaster.device, page)
    return metrics


def _inputs(
    configured: dict[str, Any],
    weather: Sources,
    observations: Sources,
    lat: float | None,
    sites: Source | None,
    site: str | None,
    species: Names,
    phase: Names,
    units: UnitSystem | None,
    weather_columns: ColumnNames | None,
    as_of: date | None = None,
) -> Inputs:
    stations = as_sources(weather) or _configured_weather(configured)
    if not stations:
        raise UsageError(
            f"Give {setting('weather')}, or {setting('config')} and {setting('camera')} with "
            "weather in the file."
        )
    if any(
        is_path(one) and str(one) == "open-meteo" and not Path(one).exists() for one in stations
    ):
        raise UsageError(
            f"{setting('weather')} takes files. Get one from Open-Meteo with fetch-weather."
        )
    return Inputs(
        stations,
        as_sources(observations) or as_sources(configured.get("observations")),
        configured.get("lat") if lat is None and sites is None else lat,
        sites,
        site,
        _listed(species),
        _listed(phase),
        units or configured.get("units"),
        as_of,
        weather_columns or configured.get("weather_columns"),
    )


def _configured_weather(configured: dict[str, Any]) -> list[Source]:
    """Return a camera's weather. As in `run`, what is yet to be fetched is done without."""
    if not configured.get("weather"):
        return []
    from phenocli.config import CameraSettings

    settings = CameraSettings(**configured)
    if settings.weather_at_hand != list(settings.weather or ()):
        problem = "The weather of open-meteo has not been fetched yet. The nightly run does that."
        if not settings.weather_at_hand:
            raise InputError(f"{problem} Or give {setting('weather')} a file from fetch-weather.")
        log.warning("%s", problem)
    return list(settings.weather_at_hand)


def _listed(values: Any) -> list[Any]:
    return (
        [values] if isinstance(values, str | Integral) else list(() if values is None else values)
    )


def _day(day: date | str | None) -> date | None:
    try:
        if isinstance(day, str):
            return date.fromisoformat(day)
    except ValueError:
        raise UsageError(
            f"{setting('as_of', day)} is not a date. Write it as YYYY-MM-DD."
        ) from None
    return day.date() if isinstance(day, datetime) else day


def _splits(given: Sources) -> list[Any]:
    """Return the splits' names, and the user's own tables."""
    splits: dict[object, Any] = {}
    for split in as_sources(given) or [Path("structured")]:
        if isinstance(split, pl.DataFrame):
            splits[id(split)] = split
            continue
        names = _SPLITS if str(split).lower() == "all" else str(split).lower().split(",")
        if set(names) <= set(_SPLITS):
            splits |= {name: name for name in names}
        elif split.is_file():
            splits[split] = split
        else:
            raise UsageError(
                f"{setting('split', split)} is neither a file nor one of {', '.join(_SPLITS)}."
                + suggest(str(split), _SPLITS)
            )
    return list(splits.values())
