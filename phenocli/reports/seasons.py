"""The plot file of `dates`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from phenocli.errors import UsageError
from phenocli.reports.outlook import check_plot_path
from phenocli.seasons.series import Curve
from phenocli.tables.files import write_file

log = logging.getLogger(__name__)

_MOST_PANELS = 12


def check_season_plot(target: Path) -> None:
    """Refuse a wrong suffix, and a PNG that is a frame or a mask and not an earlier plot."""
    check_plot_path(target)
    if target.is_file():
        with target.open("rb") as stream:
            start = stream.read(256)
        if start.startswith(b"\x89PNG") and b"Matplotlib" not in start:
            raise UsageError(f"--plot {target} is a picture, and would be lost. Name another file.")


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
