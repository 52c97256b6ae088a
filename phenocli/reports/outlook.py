"""The plot file of a forecast."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

from phenocli.forecasting.data import Target
from phenocli.forecasting.outlook_row import Forecast
from phenocli.reports.plot_files import check_plot_path
from phenocli.tables.files import write_file

log = logging.getLogger(__name__)

_MOST_PANELS = 12


def plot_forecasts(
    forecasts: Sequence[Forecast],
    observed: Mapping[tuple[str, Target], Mapping[int, list[date]]],
    target: Path,
) -> None:
    """Draw a panel for each site and target. `observed` has their dates seen, by year."""
    check_plot_path(target)
    from phenocli.reports.outlook_plots import Panel, draw_outlook  # matplotlib is slow to import

    series = defaultdict(list)
    for forecast in forecasts:
        series[forecast.site, forecast.target].append(forecast)
    panels = [Panel(own, observed.get(key, {})) for key, own in series.items()]
    note = "" if panels else "There are no forecasts to draw."
    if len(panels) > _MOST_PANELS:
        note = f"The first {_MOST_PANELS} of {len(panels)} combinations of site and target."
        log.warning("%s shows only %s", target, note.lower())
    write_file(target, draw_outlook(panels[:_MOST_PANELS], note, target.suffix.lower()[1:]))
