"""Writing a camera's tables from its store, when they would change."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import chain
from pathlib import Path

import numpy as np

from phenocli.config import TABLES
from phenocli.errors import InputError
from phenocli.forecasting.outlook_row import COLUMNS as FORECAST_COLUMNS
from phenocli.indices import periods
from phenocli.nightly.forecasts import forecast_rows
from phenocli.nightly.plan import CameraPlan, digest
from phenocli.nightly.settling import UNPUBLISHED
from phenocli.nightly.store import Store
from phenocli.nightly.story import section_of
from phenocli.nightly.summaries import Summary
from phenocli.seasons import rows as season_rows
from phenocli.seasons.dating import curves_of
from phenocli.seasons.series import Greenness, Probabilities
from phenocli.tables.files import replacing, write_file
from phenocli.tables.writer import render_rows

SECTION, FORECAST_ERROR = "section", "forecast_error"  # facts
_GCC_90 = periods.COLUMNS.index("gcc_90")


def publish(
    store: Store, plan: CameraPlan, days: Mapping[date, Summary], folder: Path, workers: int | None
) -> None:
    frames, daily, series, dates, forecast = tables = [folder / name for name in TABLES]
    sizes, written_sizes = _sizes(tables), store.fact("sizes", [0])
    has_news = store.fact(UNPUBLISHED) or sizes[0] != written_sizes[0]
    inputs = digest(plan.fingerprint, plan.settings.species, plan.settings.units, _stamps(plan))
    is_current = store.fact("published") == inputs and not store.fact(FORECAST_ERROR)
    if is_current and sizes == written_sizes and not has_news:
        return
    if has_news:
        with replacing(frames) as draft, draft.open("wb") as stream:
            stream.writelines(chain(render_rows([plan.columns]), store.csv_rows()))
    greenness = {day: summary.greenness for day, summary in days.items() if summary.greenness}
    every_day = (greenness.get(day) or periods.period_row(day, ()) for day in _span(greenness))
    _update(daily, ("camera", *periods.COLUMNS), ([plan.name, *row] for row in every_day))
    curves = curves_of(_series(plan, days, greenness))
    _update(series, season_rows.SERIES_COLUMNS, season_rows.series_rows(curves))
    date_rows = season_rows.date_rows(curves, plan.settings.species or "")
    _update(dates, season_rows.DATE_COLUMNS, date_rows)

    basis = digest(inputs, [row[:6] for row in date_rows])
    earlier_basis, forecasts = store.fact("forecast", ("", []))
    problem = ""
    if basis != earlier_basis:
        try:
            found = [one for curve in curves for one in curve.dates]
            forecasts = forecast_rows(plan, found, dates, workers)
            store.set_fact("forecast", (basis, forecasts))
        except InputError as error:
            problem = str(error)
    _update(forecast, FORECAST_COLUMNS, forecasts)
    store.set_fact(FORECAST_ERROR, problem)
    store.set_fact(SECTION, section_of(store, plan, days, curves, forecasts))
    store.set_fact("published", inputs)
    store.set_fact("sizes", _sizes(tables))
    store.set_fact(UNPUBLISHED, False)
    store.commit()


def _sizes(tables: Sequence[Path]) -> list[int | None]:
    return [table.stat().st_size if table.exists() else None for table in tables]


def _stamps(plan: CameraPlan) -> list[object]:
    """Return what changes with the files that the forecast reads."""
    paths = plan.settings.weather, plan.settings.observations, plan.settings.forecast_model
    files = (path / "model.json" if path and path.is_dir() else path for path in paths)
    return [
        (file, file.stat().st_size, file.stat().st_mtime_ns) if file and file.exists() else file
        for file in files
    ]


def _span(days: Iterable[date]) -> Iterable[date]:
    ordinals = [day.toordinal() for day in days]
    return map(date.fromordinal, range(ordinals[0], ordinals[-1] + 1)) if ordinals else ()


def _series(
    plan: CameraPlan, days: Mapping[date, Summary], greenness: Mapping[date, list[str]]
) -> list[Greenness | Probabilities]:
    series: list[Greenness | Probabilities] = []
    if greenness:
        span = list(_span(greenness))
        values = [float(greenness[day][_GCC_90]) if day in greenness else np.nan for day in span]
        ordinals = np.array([day.toordinal() for day in span])
        series.append(Greenness(plan.name, ordinals, np.array(values)))
    predicted = {day.toordinal(): summary for day, summary in days.items() if summary.predicted}
    if predicted and plan.predictor:
        series.append(
            Probabilities(
                plan.name,
                np.array(list(predicted)),
                tuple(plan.predictor.classes),
                np.array([summary.probabilities for summary in predicted.values()]),
                np.array([summary.predicted for summary in predicted.values()]),
                plan.predictor.otherwise,
            )
        )
    return series


def _update(target: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = b"".join(render_rows(chain([columns], rows)))
    if not target.exists() or target.read_bytes() != table:
        write_file(target, table)
