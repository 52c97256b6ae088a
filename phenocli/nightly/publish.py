"""Writing a camera's tables from its store, when they would change."""

from collections.abc import Mapping
from datetime import date
from itertools import chain
from pathlib import Path

import polars as pl

from phenocli.config import TABLES, as_key
from phenocli.errors import InputError, word
from phenocli.indices.summaries import STAGE_NAME as GREENNESS
from phenocli.indices.summaries import with_empty_periods, with_logged_snow
from phenocli.nightly.forecast import NO_FORECAST, SEASON_SUMS, camera_forecast
from phenocli.nightly.health.days import Day
from phenocli.nightly.measure import daily_rows
from phenocli.nightly.network import SCHEMAS, provenance
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.recovery import (
    OUTLIVED,
    UNPUBLISHED,
    Ledger,
    keep_copy,
    note_frames,
)
from phenocli.nightly.report import update_report
from phenocli.nightly.store import Store
from phenocli.nightly.weather import without_overdue
from phenocli.reports.morning import PICTURES
from phenocli.seasons.dating import curves_of, find_dates
from phenocli.seasons.network_file import THRESHOLDS, transition_files
from phenocli.seasons.reading import read_series
from phenocli.seasons.series import USUAL_THRESHOLD
from phenocli.tables.files import digest, file_stamp, replacing
from phenocli.tables.schema import FORECAST_COLUMNS
from phenocli.tables.writer import render_csv

FORECAST_ERROR = "forecast_error"  # a fact


def publish(
    store: Store, plan: CameraPlan, days: Mapping[date, Day], ledger: Ledger, workers: int | None
) -> None:
    """Bring the tables in the ledger's folder, and the camera's part of the report, up to date."""
    folder = ledger.folder
    settings = plan.settings.model_dump()
    inputs = digest(plan.fingerprint, settings, list(plan.events), _forecast_files(plan))
    is_current = store.fact("published") == [inputs, _stamps(folder)]
    if is_current and not (store.fact(UNPUBLISHED) or store.fact(FORECAST_ERROR)):
        return
    if store.fact(UNPUBLISHED):
        header = render_csv(pl.DataFrame(schema=plan.columns))
        with replacing(folder / "frames.csv") as draft, draft.open("wb") as stream:
            stream.writelines(chain(header, store.csv_rows()))
    note_frames(store, plan, days, ledger)

    daily = daily_rows(store, plan)
    daily[GREENNESS] = with_logged_snow(with_empty_periods(daily[GREENNESS]), plan.events)
    found = find_dates(
        list(daily.values()),
        species=plan.settings.species or "",
        threshold=plan.settings.threshold or USUAL_THRESHOLD,
        column=plan.settings.column,
        smooth_days=1 if plan.settings.smooth_days is None else plan.settings.smooth_days,
        events=plan.events,
    )
    if plan.settings.dates_format == "phenocam":
        _write_transition_files(daily[GREENNESS], plan, folder)
    tables = {"daily": daily[GREENNESS], "series": found.series, "dates": found.dates}
    tables["seasons"] = found.seasons
    forecast = _forecast(store, plan, found.dates, inputs, workers)
    tables["forecast"] = without_overdue(forecast, store, plan, days)
    if store.set_fact("has_stale", any(day.stale for day in days.values())):
        _keep_stale_dates(store, folder)
        store.commit()  # or the run after a kill would keep the voided tables too
    for name, table in tables.items():
        file = f"{name}.csv"
        if not (name == "forecast" and store.fact(FORECAST_ERROR) and (folder / file).exists()):
            ledger.write(file, b"".join(render_csv(table, SCHEMAS[file])))
    ledger.note("provenance", provenance(plan.settings, plan.masks))

    update_report(store, plan, days, tables, folder)
    store.set_fact("published", [inputs, _stamps(folder)])
    store.set_fact(UNPUBLISHED, False)
    store.commit()


def _write_transition_files(daily: pl.DataFrame, plan: CameraPlan, folder: Path) -> None:
    series = read_series([daily], column=plan.settings.column, events=plan.events, statistics=True)
    for file in transition_files(curves_of(series, threshold=THRESHOLDS)):
        file.write(folder / file.name)


def _keep_stale_dates(store: Store, folder: Path) -> None:
    """Keep the days and dates of archived frames, before a new mask or model voids them."""
    for table in (folder / "daily.csv", folder / "dates.csv") if store.fact("has_stale") else ():
        if table.exists():
            keep_copy(table, OUTLIVED)


def _forecast(
    store: Store, plan: CameraPlan, dates: pl.DataFrame, inputs: str, workers: int | None
) -> pl.DataFrame:
    """Forecast again if `inputs` or the dates have changed. If that fails, the last one stands."""
    basis = digest(inputs, FORECAST_COLUMNS, dates.rows())
    problem = ""
    if store.fact("forecast") != basis:
        try:
            table, sums = camera_forecast(plan, dates, workers)
            store.cache_table("forecast", table)
            store.cache_table(SEASON_SUMS, sums)
            store.set_fact("forecast", basis)
        except InputError as error:
            problem = word(error.message, as_key)
    store.set_fact(FORECAST_ERROR, problem)
    forecast = store.cached_table("forecast")
    return NO_FORECAST if forecast is None else forecast


def _stamps(folder: Path) -> list[object]:
    return [file_stamp(folder / name) for name in (*TABLES, PICTURES)]


def _forecast_files(plan: CameraPlan) -> list[object]:
    """Return the size and time of each file that the forecast reads."""
    paths = *(plan.settings.weather or ()), plan.settings.observations, plan.settings.forecast_model
    files = (path / "model.json" if path and path.is_dir() else path for path in paths)
    return [
        (file.stat().st_size, file.stat().st_mtime_ns) for file in files if file and file.exists()
    ]
