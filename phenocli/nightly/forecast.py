"""A camera's forecast, learnt from its own dates and its earlier observations."""

from contextlib import suppress

import polars as pl

from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.weather import WEATHER_STOPPED, remarks_hidden
from phenocli.tables.cells import match_names, name_key, readable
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

_TARGET = ("site", "phase")
_FIRST_YEARS = 2  # a camera that was set up in autumn has its first green-up in the next
_SHIPPED_SPECIES = "deciduous_broadleaf"
_SHIPPED_REMARK = "by the shipped model of deciduous forest, until this camera has its own date"
# Words in the names of common trees of temperate broadleaf forest, and of their evergreen kin.
_DECIDUOUS_WORDS = """
    deciduous acer maple aesculus alnus alder betula birch carpinus hornbeam carya hickory castanea
    chestnut corylus hazel fagus beech fraxinus ash liquidambar liriodendron populus poplar aspen
    quercus oak salix willow sorbus tilia lime linden ulmus elm
"""
_EVERGREEN = frozenset(("evergreen", "needleleaf", "ilex", "suber", "holm", "cork", "live"))


def camera_forecast(
    plan: CameraPlan, dates: pl.DataFrame, workers: int | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return what `forecast` gives, and the season's sums of chill and heat.

    Each phase that the forecast leaves out gets a row with the reason.
    """
    settings = plan.settings
    history: list[Source] = [dates] if dates["date"].count() else []
    history += [settings.observations] if settings.observations else []
    forecast, sums = NO_FORECAST, pl.DataFrame()
    if history or settings.forecast_model:
        forecast, sums = _forecast(plan, history, workers)
    wanted = _for_shipped_model(plan, dates).join(_covered(forecast, dates), _TARGET, "anti")
    if len(wanted):
        shipped, shipped_sums = _forecast(plan, [], workers)
        own = wanted.join(shipped.drop("site", "species"), "phase", maintain_order="right_left")
        own = own.filter(pl.col("year") >= (dates["year"].min() or plan.today.year))
        own = own.with_columns(remark=pl.lit(_SHIPPED_REMARK)).select(FORECAST_COLUMNS)
        forecast, sums = pl.concat([forecast, own]), sums if len(forecast) else shipped_sums
    if not settings.weather_at_hand:
        reason = pl.lit(NOT_FETCHED if settings.weather else NO_WEATHER_FILE)
    else:
        has_history = pl.col("date").is_not_null() & (settings.forecast_model is None)
        reason = pl.when(has_history).then(pl.lit(NO_PAST_WEATHER)).otherwise(pl.lit(NO_HISTORY))
    left_out = (
        dates.join(_covered(forecast, dates), _TARGET, "anti", maintain_order="left")
        .group_by("site", "species", "phase", maintain_order=True)
        .agg(pl.col("date").filter(~pl.col("provisional").fill_null(False)).max())
        .with_columns(year=pl.concat([forecast["year"], dates["year"]]).max(), reason=reason)
    )
    return pl.concat([forecast, left_out.drop("date")], how="diagonal_relaxed"), sums


def _covered(forecast: pl.DataFrame, dates: pl.DataFrame) -> pl.DataFrame:
    """Return the sites and phases that have a forecast, spelt as in `dates`."""
    spellings = {name: match_names(forecast[name], dates[name]) for name in _TARGET}
    return forecast.select(pl.col(name).replace(spellings[name]) for name in _TARGET)


def _for_shipped_model(plan: CameraPlan, dates: pl.DataFrame) -> pl.DataFrame:
    """Return the `site`, `species` and `phase` that may take the forest model's forecast.

    That is so in a camera's first seasons, unless its species is known to be of another kind.
    """
    rows = []
    if not plan.settings.forecast_model and dates["year"].n_unique() <= _FIRST_YEARS:
        for name, region in plan.regions.items():
            site = "/".join(filter(None, (plan.name, name)))
            species = region.species or plan.settings.species or _SHIPPED_SPECIES
            words = set(name_key(species).split("_"))
            if words.intersection(_DECIDUOUS_WORDS.split()) and not words & _EVERGREEN:
                rows += [(readable(site), species, phase) for phase in ("greenup", "senescence")]
    return pl.DataFrame(rows, DATES.dtypes(("site", "species", "phase")), orient="row")


def _forecast(
    plan: CameraPlan, history: list[Source], workers: int | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Forecast from the dates in `history` or the camera's model, or else by the shipped one."""
    settings = plan.settings
    if not (weather := settings.weather_at_hand):
        return NO_FORECAST, pl.DataFrame()
    from phenocli.forecasting.forecast import ModelChoice, forecast
    from phenocli.forecasting.inputs import Inputs
    from phenocli.forecasting.methods import FitSettings
    from phenocli.forecasting.observations import NoUsableDatesError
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
