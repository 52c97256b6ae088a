"""The PhenoCam Network's transition-dates file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl

from phenocli.indices.network_files import code_in, file_safe
from phenocli.seasons.calendar import year_of
from phenocli.seasons.series import Curve, Season
from phenocli.tables.writer import write_table

THRESHOLDS = (10, 25, 50)
COLUMNS = (
    *("site", "veg_type", "roi_id", "direction", "gcc_value"),
    *(f"transition_{n}{end}" for end in ("", "_lower_ci", "_upper_ci") for n in THRESHOLDS),
    *(f"threshold_{n}" for n in THRESHOLDS),
    *("min_gcc", "max_gcc"),
)


@dataclass(frozen=True)
class TransitionFile:
    """One region of one camera, with a curve for each statistic, dated at `THRESHOLDS`."""

    camera: str
    code: tuple[str, str]  # vegetation type and ROI number
    curves: Sequence[Curve]

    @property
    def period(self) -> str:
        steps = np.diff(self.curves[0].days)
        return "3day" if len(steps) and np.median(steps) > 2 else "1day"

    @property
    def name(self) -> str:
        return "_".join((self.camera, *self.code, self.period, "transition_dates.csv"))

    def write(self, target: Path) -> None:
        """Write a row for each rise and fall that has all three dates, the falls newest first."""
        rows = [
            (self.camera, *self.code, direction, curve.name, *cells)
            for direction, side, order in (("rising", 0, 1), ("falling", 1, -1))
            for curve in self.curves
            for season in curve.seasons[::order]
            for cells in _cells(curve, season, side)
        ]
        table = pl.DataFrame(rows, dict.fromkeys(COLUMNS, pl.String), orient="row")
        write_table(table, target, comments=self._header())

    def _header(self) -> list[str]:
        now, days = datetime.now(), self.curves[0].days
        values = {
            "Site": self.camera,
            "Veg Type": self.code[0],
            "ROI ID Number": self.code[1],
            "Aggregation period": self.period,
            "Year min": year_of(days[0]) if len(days) else "NA",
            "Year max": year_of(days[-1]) if len(days) else "NA",
            "Final Processing Date": f"{now:%Y-%m-%d}",
            "Final Processing Time": f"{now:%H:%M:%S}",
        }
        values |= {f"Spline RMSE {curve.name}": _misfit(curve) for curve in self.curves[::-1]}
        title = f"Transition date estimate for {self.camera}"
        return ["", title, "", *(f"{key}: {value}" for key, value in values.items()), ""]


def transition_files(curves: Sequence[Curve]) -> list[TransitionFile]:
    """Group curves by site. Each gets the code in its region's name, or a free `XX` number."""
    by_site: dict[str, list[Curve]] = {}
    for curve in curves:
        by_site.setdefault(curve.site, []).append(curve)
    files: dict[tuple[str, tuple[str, str]], TransitionFile] = {}
    for own in by_site.values():
        camera, code, number = file_safe(own[0].series.camera), code_in(own[0].series.region), 0
        while not code or (camera, code) in files:
            number += 1
            code = "XX", f"{number:04}"
        files[camera, code] = TransitionFile(camera, code, own)
    return list(files.values())


def _cells(curve: Curve, season: Season, side: int) -> Iterator[list[str]]:
    """The `lower_ci` of a fall is its later end, as in the network's files."""
    transitions = season.transitions[side * len(THRESHOLDS) :][: len(THRESHOLDS)]
    intervals = [one.interval[:: -1 if side else 1] for one in transitions if one.interval]
    if len(intervals) == len(THRESHOLDS) and transitions[0].levels:
        days = [one.day for one in transitions]
        heights = *curve.smooth[np.array(days) - curve.days[0]], *transitions[0].levels
        days += [interval[end] for end in (0, 1) for interval in intervals]
        yield [*(str(date.fromordinal(day)) for day in days), *(f"{x:.5f}" for x in heights)]


def _misfit(curve: Curve) -> str:
    misfits = (curve.values - curve.smooth[curve.days - curve.days[:1]])[~curve.is_outlier]
    misfits = misfits[~np.isnan(misfits)]
    return f"{np.sqrt(np.mean(misfits**2)):.5f}" if len(misfits) else "NA"
