"""The cameras' weather: fetching it, and noticing when it has stopped."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta
from pathlib import Path

import polars as pl

from phenocli.config import CameraSettings, as_key
from phenocli.errors import InputError, explain, logger_of, word
from phenocli.nightly.health.findings import Finding
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.store import Store
from phenocli.tables.files import digest, file_stamp, remove_drafts
from phenocli.views.events import RETIRED, read_events

log = logger_of(__name__)

WEATHER_STOPPED = "weather_stopped"
# Choices. Archives lag by up to a week, and a server may be down for a night or two.
_LONGEST_LAG = timedelta(14)
_FAILING_FOR = timedelta(2)
_A_SEASON = timedelta(91)


def fetch_weather(cameras: Mapping[str, CameraSettings]) -> dict[Path, str]:
    """Fetch each place's weather, once a day. Return what went wrong, by its file."""
    problems: dict[Path, str] = {}
    unavailable: dict[str | None, str] = {}  # by server, so that one stall is waited for once
    for name, settings in cameras.items():
        target, url = settings.fetched_weather, settings.weather_url
        if None in (settings.lat, settings.lon):  # the camera's run will say so
            continue
        if not target or target in problems or _written_on(target) == date.today():
            continue
        if _is_retired(name, settings):
            continue
        from phenocli.weather import open_meteo

        try:
            if url in unavailable:
                raise InputError(unavailable[url])
            target.parent.mkdir(exist_ok=True)
            remove_drafts(target.parent)
            open_meteo.update(
                target, settings.lat or 0, settings.lon or 0, open_meteo.Server.of(url)
            )
        except (InputError, OSError) as error:
            problems[target] = word(explain(error), as_key)
            log.info("%s", problems[target])
            if isinstance(error, open_meteo.UnavailableError):
                unavailable[url] = problems[target]
    return problems


def weather_findings(
    store: Store, plan: CameraPlan, frame_days: Iterable[date], problems: Mapping[Path, str]
) -> list[Finding]:
    findings = []
    target = plan.settings.fetched_weather
    if target and target in problems:
        fetched = _written_on(target)
        first = date.fromisoformat(store.fact("fetch_failing_since") or str(date.today()))
        since = min(first, fetched + timedelta(1)) if fetched else first
        store.set_fact("fetch_failing_since", str(since))
        if date.today() - since >= _FAILING_FOR:
            step = "Check the connection, weather_url and the key. Weather fetched before stands."
            findings.append(Finding("weather_fetch_failed", since, problems[target], step))
    elif store.fact("fetch_failing_since"):
        store.set_fact("fetch_failing_since", None)
    if end := _stopped_on(store, plan, last_day := _last_day(plan, frame_days)):
        evidence = f"The weather ends on {end}, and the frames go on to {last_day}."
        step = "Bring its file up to date, and check that the sensor is not stuck on one value."
        if not target:
            step += " Or have it fetched: list open-meteo after it, as weather: [FILE, open-meteo]."
        findings.append(Finding(WEATHER_STOPPED, end + timedelta(1), evidence, step))
    return findings


def without_overdue(
    forecast: pl.DataFrame, store: Store, plan: CameraPlan, frame_days: Iterable[date]
) -> pl.DataFrame:
    """Where the weather has stopped, empty the forecasts whose interval has since gone by."""
    last_day = _last_day(plan, frame_days)
    if not _stopped_on(store, plan, last_day):
        return forecast
    is_overdue = pl.col("weather_until").is_not_null() & (pl.col("latest") < last_day)
    kept = "site", "year", "species", "phase", "method", "weather_until", "reason"
    return forecast.with_columns(
        pl.when(~is_overdue.fill_null(False)).then(pl.exclude(kept)),
        reason=pl.when(is_overdue).then(pl.lit(WEATHER_STOPPED)).otherwise("reason"),
    )


def long_stopped_on(store: Store, plan: CameraPlan, frame_days: Iterable[date]) -> date | None:
    """Return the weather's last day if it lies a season back, so that no forecast is current."""
    last_day = _last_day(plan, frame_days)
    end = _stopped_on(store, plan, last_day)
    return end if end and last_day - end > _A_SEASON else None


@contextmanager
def remarks_hidden() -> Iterator[None]:
    """Hide the warnings of reading and forecasting, for which cron would send mail every night."""
    logs = [logging.getLogger(f"phenocli.{name}") for name in ("forecasting", "weather")]
    levels = [one.level for one in logs]
    for one in logs:
        if not one.isEnabledFor(logging.DEBUG):
            one.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for one, level in zip(logs, levels, strict=True):
            one.setLevel(level)


def _is_retired(name: str, settings: CameraSettings) -> bool:
    """Tell a camera that is retired for good. One that only rests still wants its forecast."""
    with suppress(InputError, OSError):  # the camera's run reports a faulty events file
        events = read_events(settings.events).of(name, RETIRED)
        return any(one.start.date() <= date.today() and one.end == datetime.max for one in events)
    return False


def weather_credit(settings: CameraSettings) -> str:
    """Return the credit that the camera's fetched weather asks for, if it has any."""
    if settings.fetched_weather not in settings.weather_at_hand:
        return ""
    from phenocli.weather.open_meteo import CREDIT

    return CREDIT


def _written_on(path: Path) -> date | None:
    return date.fromtimestamp(path.stat().st_mtime) if path.exists() else None


def _last_day(plan: CameraPlan, frame_days: Iterable[date]) -> date:
    return max((day for day in frame_days if day <= plan.today), default=date.min)


def _stopped_on(store: Store, plan: CameraPlan, last_frame_day: date) -> date | None:
    """Return the weather's last measured day, if the frames have gone on long past it."""
    settings, files = plan.settings, plan.settings.weather_at_hand
    if not files:
        return None
    states = [(str(file), file_stamp(file)) for file in files]
    basis, end = digest(states, settings.units, settings.weather_columns), None
    known_basis, known_end = store.fact("weather_end", (None, None))
    if known_basis == basis:
        end = known_end and date.fromisoformat(known_end)
    else:
        from phenocli.weather.reading import read_weather

        with remarks_hidden(), suppress(InputError):  # the forecast reports a faulty file
            sites = {plan.name: settings.lat or 0}
            stations = read_weather(
                files, settings.units, columns=settings.weather_columns, sites=sites
            )
            end = max(filter(None, (one.last_measured for one in stations.values())), default=None)
        store.set_fact("weather_end", (basis, end and str(end)))
    return end if end and last_frame_day - end > _LONGEST_LAG else None
