"""Writing a camera's tables from its store, when they would change."""

from collections.abc import Mapping
from datetime import date
from itertools import chain
from pathlib import Path

import polars as pl

from phenocli.config import TABLES, as_key
from phenocli.errors import InputError, word
from phenocli.indices.summaries import STAGE_NAME as GREENNESS
from phenocli.indices.summaries import with_empty_periods
from phenocli.nightly.forecast import NO_FORECAST, camera_forecast
from phenocli.nightly.health.days import Day
from phenocli.nightly.measure import UNPUBLISHED, daily_rows
from phenocli.nightly.plan import CameraPlan
from phenocli.nightly.report import camera_report
from phenocli.nightly.stages import digest
from phenocli.nightly.store import Store
from phenocli.reports.morning import render_section
from phenocli.seasons.dating import find_dates
from phenocli.tables.files import replacing, write_file
from phenocli.tables.schema import DAILY, DATES, SERIES
from phenocli.tables.writer import render_csv

SECTION, FORECAST_ERROR = "section", "forecast_error"  # facts
_SCHEMAS = {"daily": DAILY, "series": SERIES, "dates": DATES, "forecast": DATES}


def publish(
    store: Store, plan: CameraPlan, days: Mapping[date, Day], folder: Path, workers: int | None
) -> None:
    """Bring the tables in `folder`, and the camera's part of the report, up to date."""
    sizes, written_sizes = _sizes(folder), store.fact("sizes", [0])
    has_news = store.fact(UNPUBLISHED) or sizes[0] != written_sizes[0]
    inputs = digest(plan.fingerprint, plan.settings.model_dump(), _forecast_files(plan))
    is_current = store.fact("published") == inputs and not store.fact(FORECAST_ERROR)
    if is_current and sizes == written_sizes and not has_news:
        return
    if has_news:
        header = render_csv(pl.DataFrame(schema=plan.columns))
        with replacing(folder / "frames.csv") as draft, draft.open("wb") as stream:
            stream.writelines(chain(header, store.csv_rows()))

    daily = daily_rows(store, plan)
    daily[GREENNESS] = with_empty_periods(daily[GREENNESS])
    found = find_dates(list(daily.values()), species=plan.settings.species or "")
    tables = {"daily": daily[GREENNESS], "series": found.series, "dates": found.dates}
    tables["forecast"] = _forecast(store, plan, found.dates, inputs, workers)
    for name, table in tables.items():
        target, data = folder / f"{name}.csv", b"".join(render_csv(table, _SCHEMAS[name]))
        is_unknown = name == "forecast" and store.fact(FORECAST_ERROR)
        if not target.exists() or (target.read_bytes() != data and not is_unknown):
            write_file(target, data)

    store.set_fact(SECTION, render_section(camera_report(store, plan, days, tables)))
    store.set_fact("published", inputs)
    store.set_fact("sizes", _sizes(folder))
    store.set_fact(UNPUBLISHED, False)
    store.commit()


def _forecast(
    store: Store, plan: CameraPlan, dates: pl.DataFrame, inputs: str, workers: int | None
) -> pl.DataFrame:
    """Forecast again if `inputs` or the dates have changed. If that fails, the last one stands."""
    basis = digest(inputs, dates.select("site", "year", "species", "phase", "date").rows())
    problem = ""
    if store.fact("forecast") != basis:
        try:
            store.cache_table("forecast", camera_forecast(plan, dates, workers))
            store.set_fact("forecast", basis)
        except InputError as error:
            problem = word(error.message, as_key)
    store.set_fact(FORECAST_ERROR, problem)
    forecast = store.cached_table("forecast")
    return NO_FORECAST if forecast is None else forecast


def _sizes(folder: Path) -> list[int | None]:
    tables = (folder / name for name in TABLES)
    return [table.stat().st_size if table.exists() else None for table in tables]


def _forecast_files(plan: CameraPlan) -> list[object]:
    """Return the size and time of each file that the forecast reads."""
    paths = plan.settings.weather, plan.settings.observations, plan.settings.forecast_model
    files = (path / "model.json" if path and path.is_dir() else path for path in paths)
    return [
        (file.stat().st_size, file.stat().st_mtime_ns) for file in files if file and file.exists()
    ]
