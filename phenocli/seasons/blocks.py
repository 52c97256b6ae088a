"""The date of one phase in each small block of a view.

Fitting a curve to each of thousands of blocks would take minutes. So the season is found once, in
the greenness of all the vegetation, and each block's crossing is looked for around that date.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Self, cast

import cv2
import numpy as np
import polars as pl

from phenocli.errors import InputError, setting
from phenocli.frames.frame import Frame
from phenocli.numeric import Floats, nan_quantile, running_median_of_three
from phenocli.seasons.calendar import as_dates, as_ordinals
from phenocli.seasons.dating import find_dates
from phenocli.seasons.series import Days
from phenocli.views.regions import Region, clock_time

_BRIGHTNESS = 30, 725  # R + G + B; the PhenoCam Network's screen for a frame
_DORMANT_DAYS = 100  # looked at beyond the view's own date, for each block's base
_LEAFY_DAYS = 270  # and on the other side at most, for its top
_SMOOTHING_DAYS = 2.0  # sigma; green-up takes some three weeks
# What a block needs for a date. Chosen on the dukehw and pointreyes frames, to drop sky and water.
_MIN_TOP_GCC, _MIN_AMPLITUDE, _MIN_AMPLITUDE_TO_NOISE = 0.35, 0.02, 4
_MAX_GAP_DAYS = 16  # between the values around a date, unless the record is as sparse throughout


@dataclass(frozen=True)
class BlockSeries:
    days: Days
    gcc: Floats  # (day, row, column): the 90th percentile of each day's frames
    views: pl.DataFrame  # each day's `view` and `view_reason`

    @classmethod
    def of(cls, colours: Iterable[tuple[Frame, Floats]], whole: Region) -> Self:
        """Summarise frames in time order, each with its blocks' RGB."""
        days, values, stretches = [], [], []
        for day, group in groupby(colours, lambda pair: clock_time(pair[0]).toordinal()):
            frames, pictures = zip(*group, strict=True)
            rgb = np.array(pictures)
            total = rgb[..., 0] + rgb[..., 1] + rgb[..., 2]
            total[(total < _BRIGHTNESS[0]) | (total > _BRIGHTNESS[1])] = np.nan
            days.append(day)
            values.append(nan_quantile(rgb[..., 1] / total, 0.9))
            stretches.append(whole.stretch_of(frames[len(frames) // 2])[1:])
        views = pl.DataFrame(stretches, {"view": pl.Int64, "view_reason": pl.String}, orient="row")
        return cls(np.array(days), np.array(values), views)

    def season_date(self, phase: str, year: int | None, threshold: float) -> tuple[int, int, int]:
        """Return the year, the vegetation's date, and the day of its peak beside that date."""
        low, high = (nan_quantile(self.gcc, share) for share in (0.1, 0.9))
        amplitude = np.nan_to_num(np.where(high > _MIN_TOP_GCC, high - low, 0))
        is_seasonal = amplitude >= np.quantile(amplitude, 0.99) / 2
        is_seasonal &= np.isnan(self.gcc).mean(axis=0) <= np.isnan(self.gcc[:, is_seasonal]).mean()
        daily = self.views.with_columns(
            camera=pl.lit("view"),
            date=as_dates(self.days),
            gcc_90=pl.Series(nan_quantile(self.gcc[:, is_seasonal].T, 0.5), nan_to_null=True),
        )
        found = find_dates([daily], threshold=threshold)
        rows = found.dates.filter(phase=phase, cycle=1, **({"year": year} if year else {}))
        if not rows["date"].count():
            reason = next(iter(rows["reason"].reverse()), None) or "the frames do not cover it"
            raise InputError(
                f"There is no {phase}{f' in {year}' if year else ''} to map: {reason}. "
                f"Try another {setting('phase')} or {setting('year')}."
            )
        row = rows.drop_nulls("date").tail(1)
        day, days = as_ordinals(row["date"])[0], as_ordinals(found.series["date"])
        leafy = (days - day) * (1 if phase == "greenup" else -1)
        smooth = np.nan_to_num(found.series["smoothed"].to_numpy())
        is_near = (leafy >= 0) & (leafy <= _LEAFY_DAYS)
        return row["year"].item(), int(day), int(days[is_near][smooth[is_near].argmax()])

    def crossings(self, day: int, peak: int, threshold: float) -> tuple[Floats, Floats]:
        """Return each block's date and amplitude, on the way between `day`'s dormancy and `peak`.

        The date is the dormant side's last day under `threshold` percent of the amplitude. It is
        NaN for a block without a season.
        """
        way = 1 if peak >= day else -1
        view = self.views["view"].to_numpy()
        offsets = (self.days - day) * way
        is_used = (offsets >= -_DORMANT_DAYS) & (offsets <= abs(peak - day) + 30)
        is_used &= view == view[np.abs(offsets).argmin()]
        offsets, values = offsets[is_used][::way], self.gcc[is_used][::way]
        values = values.reshape(len(offsets), -1)
        smooth, noise = _smoothed(offsets, values)
        days = np.arange(offsets[0], offsets[-1] + 1)[:, None]
        summit = smooth.argmax(axis=0)
        before = np.where(days <= days[summit, 0], smooth, np.nan)
        top, base = nan_quantile(smooth[days[:, 0] >= 0], 0.9), nan_quantile(before, 0.1)
        is_under = before <= base + threshold / 100 * (top - base)
        crossing = days[len(days) - 1 - is_under[::-1].argmax(axis=0), 0]
        after = np.searchsorted(offsets, crossing, "right").clip(1, len(offsets) - 1)
        longest = max(_MAX_GAP_DAYS, 2 * np.median(np.diff(offsets)))
        is_sure = (top > _MIN_TOP_GCC) & (offsets[after] - offsets[after - 1] <= longest)
        is_sure &= top - base > np.maximum(_MIN_AMPLITUDE, _MIN_AMPLITUDE_TO_NOISE * noise)
        is_known = ~np.isnan(values)
        around = np.take_along_axis(is_known, np.array([after - 1, after]), axis=0).all(axis=0)
        is_sure &= around & (is_known.mean(axis=0) > 0.75) & (crossing > days[0] + 7)
        shape = self.gcc.shape[1:]
        dates = np.where(is_sure, day + way * crossing, np.nan)
        return dates.reshape(shape), (top - base).reshape(shape)


def _smoothed(days: Days, values: Floats) -> tuple[Floats, Floats]:
    """Return (day, block) values for every day without single outliers, and each block's noise."""
    rows = np.arange(len(days))[:, None]
    is_known = ~np.isnan(values)
    latest = np.maximum.accumulate(np.where(is_known, rows, is_known.argmax(axis=0)), axis=0)
    filled = np.nan_to_num(np.take_along_axis(values, latest, axis=0))
    robust = running_median_of_three(filled)
    noise = np.median(np.abs(np.diff(filled, 2, 0, filled[:1], filled[-1:])), axis=0) / 2
    place = np.interp(np.arange(days[0], days[-1] + 1), days, rows[:, 0])
    below, share = np.minimum(place.astype(int), len(days) - 2), place[:, None]
    daily = robust[below] + (share - below[:, None]) * (robust[below + 1] - robust[below])
    smooth = cv2.GaussianBlur(daily, (1, 0), 1, sigmaY=_SMOOTHING_DAYS)
    return cast(Floats, smooth), noise
