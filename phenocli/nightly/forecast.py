"""A camera's forecast, learnt from its own dates and its earlier observations."""

from contextlib import suppress

import polars as pl

from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.weather import WEATHER_STOPPED, remarks_hidden, weather_files
from phenocli.tables.cells import match_names
from phenocli.tables.reader import Source
from phenocli.tables.schema import DATES, FORECAST_COLUMNS

NO_HISTORY, NO_WEATHER_FILE, NO_PAST_WEATHER = "no_history", "no_weather_file", "no_past_weather"
NOT_FETCHED = "weather_not_fetched"
REASON_WORDS = {
    NO_HISTORY: "no earlier date to learn from",
    NO_WEATHER_FILE: "the config names no weather file",
    NO_PAST_WEATHER: "the weather does not cover the seasons of its dates",
    NOT_FETCHED: "the weather has not been fetched yet",
    WEATHER_STOPPED: "the weather stopped before it was due",
}
SEASON_SUMS = "season_sums"  # a cached table
NO_FORECAST = pl.DataFrame(schema=DATES.dtypes(FORECAST_COLUMNS))


def camera_forecast(
    plan: CameraPlan, dates: pl.DataFrame, workers: int | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return what `forecast` gives, and the season's sums of chill and heat.

    Each phase that the forecast leaves out gets a row with the reason.
    """
    settings = plan.settings
    forecast, sums = _forecast(plan, dates, workers)
    spelt = (
        pl.col(name).replace(match_names(forecast[name], dates[name])) for name in ("site", "phase")
    )
    covered = forecast.select(spelt)
    if not weather_files(settings):
        reason = pl.lit(NOT_FETCHED if settings.weather else NO_WEATHER_FILE)
    else:
        has_history = pl.col("date").is_not_null() & (settings.forecast_model is None)
        reason = pl.when(has_history).then(pl.lit(NO_PAST_WEATHER)).otherwise(pl.lit(NO_HISTORY))
    left_out = (
        dates.join(covered, ["site", "phase"], "anti", maintain_order="left")
        .group_by("site", "species", "phase", maintain_order=True)
        .agg(pl.col("date").filter(~pl.col("provisional").fill_null(False)).max())
        .with_columns(year=pl.concat([forecast["year"], dates["year"]]).max(), reason=reason)
    )
    return pl.concat([forecast, left_out.drop("date")], how="diagonal_relaxed"), sums


def _forecast(
    plan: CameraPlan, dates: pl.DataFrame, workers: int | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    settings = plan.settings
    history: list[Source] = [dates] if dates["date"].count() else []
    history += [settings.observations] if settings.observations else []
    if not ((weather := weather_files(settings)) and (history or settings.forecast_model)):
        return NO_FORECAST, pl.DataFrame()
    from phenocli.forecasting.datasets import NoUsableDatesError
    from phenocli.forecasting.forecast import ModelChoice, forecast
    from phenocli.forecasting.inputs import Inputs
    from phenocli.forecasting.methods import FitSettings
    from phenocli.forecasting.season_sums import season_sums

    inputs = Inputs(
        weather,
        history,
        settings.lat,
        site=plan.name,
        units=settings.units,
        weather_columns=settings.weather_columns,
    )
    choice, fitting = ModelChoice(settings.forecast_model), FitSettings(0, workers, "cpu")
    with remarks_hidden(), suppress(NoUsableDatesError):
        table = forecast(inputs, choice, (), fitting)
        return table.select(FORECAST_COLUMNS), season_sums(inputs, table, most_sites=1)
    return NO_FORECAST, pl.DataFrame()
