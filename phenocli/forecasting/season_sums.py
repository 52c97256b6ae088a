"""A season's chill and heat beside those of past years, to show why a date is early or late."""

import numpy as np
import polars as pl

from phenocli.forecasting.chill import chill_portions
from phenocli.forecasting.data import FIRST_DAY, TMEAN, Season
from phenocli.forecasting.inputs import Inputs
from phenocli.forecasting.places import PAST_YEARS, Place, camera_of, has_long_gap, make_windows
from phenocli.seasons.calendar import DAYS, as_dates, year_start
from phenocli.tables.times import MONTHS

CHILL, HEAT = "chill portions", "degree days above 5 °C"
NO_SUMS = pl.DataFrame(
    schema={"site": pl.String, "quantity": pl.String, "date": pl.Date}
    | dict.fromkeys(("value", "low", "usual", "high"), pl.Float64)
    | {"is_forecast": pl.Boolean}
)
_BASE_C = 5  # the usual base for trees
_MIDSUMMER_DAY = 182
_DAYS_AFTER = 10  # the end of the interval


def season_sums(inputs: Inputs, forecasts: pl.DataFrame, most_sites: int) -> pl.DataFrame:
    """Return the running sums of each site's next date or, if none is to come, of its last.

    A row has a `quantity` and a `date`, this season's `value`, whether that `is_forecast`, and the
    `low`, `usual` and `high` of past years: their least, median and greatest. Heat is summed from
    1 January, and chill from 21 September or, for later phases, 1 July. In the south those are
    half a year on.
    """
    is_coming = pl.col("chance_14d").is_not_null()
    order = pl.when(is_coming).then(1).otherwise(-1) * pl.col("date").to_physical()
    chosen = forecasts.drop_nulls("date").sort(~is_coming, order, "site")
    # A camera's regions share their weather.
    cameras = pl.Series(map(camera_of, chosen["site"]), dtype=pl.String)
    chosen = chosen.filter(cameras.is_first_distinct()).head(most_sites)
    places = inputs.places(chosen["site"])
    parts = [
        _sums(places[site], season, year).filter(
            pl.col("date") <= pl.lit(end) + pl.duration(days=_DAYS_AFTER)
        )
        for site, season, year, end in chosen.select(
            "site", "season", "window_year", "latest"
        ).rows()
    ]
    return pl.concat([NO_SUMS, *parts]).sort("site", maintain_order=True)


def _sums(place: Place, season: Season, year: int) -> pl.DataFrame:
    history, window = place.history, place.history.window(year, season)
    past = [
        y
        for y in history.years
        if y < year and not has_long_gap(history.is_measured[history.window(y, season)])
    ]
    windows = make_windows([(place, one) for one in (year, *past[-PAST_YEARS:])], season)
    days = windows.day_numbers
    chill_start = 0 if season == "spring" else _MIDSUMMER_DAY - FIRST_DAY[season]
    heat_start = 1 - FIRST_DAY[season]
    degrees = (windows.weather[:, TMEAN, heat_start:] - _BASE_C).clip(min=0)
    is_unknown = window.start + np.arange(DAYS) >= history.known_end
    parts = []
    for quantity, start, sums in (
        (CHILL, chill_start, chill_portions(windows.weather[:, :, chill_start:])),
        (HEAT, heat_start, degrees.cumsum(axis=1)),
    ):
        low, usual, high = np.percentile(sums[1:] if past else sums * np.nan, (0, 50, 100), axis=0)
        columns = {
            "site": camera_of(place.name),
            "quantity": quantity,
            "date": as_dates(year_start(year, place.is_south) + days[start:] - 1),
            "value": np.where(is_unknown[start:], np.nan, sums[0]),
            **{"low": low, "usual": usual, "high": high},
            "is_forecast": (history.is_known[TMEAN] & ~history.is_measured)[window][start:],
        }
        parts.append(pl.DataFrame(columns).fill_nan(None))
    return pl.concat(parts)


def sums_in_words(sums: pl.DataFrame) -> str:
    """Say how far one quantity has come on its last measured day, and how far it usually has."""
    for row in sums.filter(~pl.col("is_forecast")).drop_nulls("value").tail(1).to_dicts():
        usual = "" if row["usual"] is None else f", usually {row['usual']:.0f}"
        day = row["date"]
        return f"{row['value']:.0f} by {day.day} {MONTHS[day.month - 1].title()} {day.year}{usual}"
    return "not begun yet"
