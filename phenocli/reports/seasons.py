"""The plot file of `dates`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from phenocli.seasons.series import Curve
from phenocli.tables.files import write_file

log = logging.getLogger(__name__)

_MOST_PANELS = 12


def plot_curves(curves: Sequence[Curve], target: Path) -> None:
    """Draw a panel for each curve that has dates or reasons: so not the `otherwise` class."""
    from phenocli.reports.season_plots import render_curves  # matplotlib is slow to import

    shown = [curve for curve in curves if curve.dates] or curves
    if len(shown) > _MOST_PANELS:
        log.warning(
            "%s shows the first %d of %d series. --camera picks one camera.",
            *(target, _MOST_PANELS, len(shown)),
        )
    write_file(target, render_curves(shown[:_MOST_PANELS], target.suffix.lower()[1:]))
