"""A camera's forecast, learnt from its own dates and its earlier observations."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from phenocli.forecasting.data import Target
from phenocli.forecasting.outlook_row import Forecast
from phenocli.nightly.plan import CameraPlan
from phenocli.seasons.series import SeasonDate
from phenocli.tables.cells import name_key

NO_HISTORY, NO_WEATHER_FILE, NO_PAST_WEATHER = "no_history", "no_weather_file", "no_past_weather"


def forecast_rows(
    plan: CameraPlan, dates: Sequence[SeasonDate], dates_file: Path, workers: int | None
) -> list[list[str]]:
    """Return what `forecast` would write, and a row with the reason for each phase it has not."""
    settings = plan.settings
    history = [dates_file] * any(one.day for one in dates)
    history += [settings.observations] if settings.observations else []
    forecasts: list[Forecast] = []
    reason = NO_HISTORY if settings.weather else NO_WEATHER_FILE
    if settings.weather and (history or settings.forecast_model):
        from phenocli.forecasting import forecasting
        from phenocli.forecasting.datasets import NoUsableDatesError
        from phenocli.forecasting.method import FitSettings
        from phenocli.forecasting.sources import Sources

        sources = Sources(
            [settings.weather], history, settings.lat, site=plan.name, units=settings.units
        )
        choice = forecasting.ModelChoice(settings.forecast_model)
        with _remarks_hidden(), suppress(NoUsableDatesError):
            forecasts = forecasting.forecast(sources, choice, (), FitSettings(0, workers, "cpu"))
    covered = {name_key(row.target.phase) for row in forecasts}
    dated = {one.phase for one in dates if one.day} if not settings.forecast_model else set()
    year = max([row.year for row in forecasts] + [one.year for one in dates], default=0)
    for phase in dict.fromkeys(one.phase for one in dates if name_key(one.phase) not in covered):
        why = NO_PAST_WEATHER if settings.weather and phase in dated else reason
        target = Target(settings.species or "", phase)
        forecasts.append(Forecast(plan.name, year, target, "", reason=why))
    return [row.cells() for row in forecasts]


@contextmanager
def _remarks_hidden() -> Iterator[None]:
    """The same warning every night would have cron send mail every night."""
    log = logging.getLogger("phenocli.forecasting")
    level = log.level
    if not log.isEnabledFor(logging.DEBUG):
        log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
