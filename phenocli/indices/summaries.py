"""One- and three-day summaries, by the PhenoCam Network's rules (Richardson et al. 2018)."""

import os
from datetime import date

import polars as pl
from astral import refraction_at_zenith

from phenocli.errors import InputError, logger_of, setting
from phenocli.frames.frame import NO_REGION, WRONG_SIZE
from phenocli.frames.manifest import infrared_twins
from phenocli.tables.cells import name_key, readable
from phenocli.tables.schema import (
    DAILY,
    ROI_SPECIES,
    STALE,
    VIEW,
    VIEW_REASON,
    column_of,
    regions_in,
)
from phenocli.tables.writer import as_written
from phenocli.views.events import SNOW, Events
from phenocli.views.reasons import UNUSABLE

log = logger_of(__name__)

STAGE_NAME = "greenness"
# The defaults of vegindex, the network's own program. Brightness is R + G + B.
MIN_ELEVATION_DEG = 10.0
REGION_BRIGHTNESS = 100, 665
_FRAME_BRIGHTNESS = 30, 725

FIX_WHITE_BALANCE = "Give the camera a fixed white balance."
SERIES = ("camera", "roi")
_LABELS = VIEW, VIEW_REASON, "species"
_MAX_SPAN_YEARS = 200
_BRIGHTNESS = pl.col("r_mean") + pl.col("g_mean") + pl.col("b_mean")
POOLED = ("gcc", "r_mean", "g_mean", "b_mean", "ndvi", "snow")
_SPREAD = "gcc", "rcc", "ndvi"


def summarise(
    frames: pl.DataFrame, days: int = 1, min_elevation_deg: float = MIN_ELEVATION_DEG
) -> pl.DataFrame:
    """Turn a per-frame table into a row for each camera, region and period of 1 or 3 days.

    Periods run from the first to the last frame that counts. If none does, there are no rows.
    """
    return with_empty_periods(pool(measurements(frames), days, min_elevation_deg), days)


def measurements(
    frames: pl.DataFrame, statistics: tuple[str, ...] = POOLED, *, of_twins: bool = False
) -> pl.DataFrame:
    """Return a row for each region of each kept, dated and measured colour frame, or else twin.

    Rows are in the order of camera, region and time. `roi` is '' for an unnamed region,
    `solar_elev` has refraction, and `is_well_lit` is the network's screen of the whole frame.
    Frames in which a moved camera has lost the region have rows too, with `is_lost`.
    """
    headers = {name_key(header): header for header in frames.columns}

    def column(name: str, dtype: type[pl.DataType] = pl.Float64) -> pl.Expr:
        header = headers.get(name_key(name))
        return (pl.col(header) if header else pl.repeat(None, pl.len())).cast(dtype, strict=False)

    is_stale = column(STALE, pl.String).str.to_lowercase().str.contains(STAGE_NAME)
    is_usable = pl.all_horizontal(
        column("keep", pl.Boolean).fill_null(True),
        pl.col("time_local").is_not_null(),
        ~is_stale.fill_null(False),
        infrared_twins() == of_twins,
    )
    sun = column("sun_elevation").map_batches(_with_refraction, pl.Float64)
    shared = frames.select(
        "camera",
        "path",
        "time_local",
        time_utc=column("time_utc", pl.Datetime),
        solar_elev=sun.fill_null(column("solar_elev")),
        camera_exposure=column("camera_exposure", pl.Int64),
        awbflag=column("awbflag", pl.Int64),
        ir_file=column("ir_file", pl.String),
        ir_exposure=column("ir_exposure", pl.Int64),
        is_well_lit=column("frame_brightness").is_between(*_FRAME_BRIGHTNESS).fill_null(True),
        is_usable=is_usable,
        misfits=column("reason", pl.String).is_in([WRONG_SIZE, NO_REGION]),
        place=pl.int_range(pl.len()).min().over("camera"),
    )
    parts = []
    for number, region in enumerate(regions_in(frames.columns)):
        own = frames.select(
            **{name: column(column_of(name, region)) for name in statistics},
            mask_index=column(column_of("mask_index", region), pl.Int64),
            view=column(column_of(VIEW, region), pl.Int64),
            view_reason=column(column_of(VIEW_REASON, region), pl.String),
            species=column(column_of(ROI_SPECIES, region), pl.String),
        )
        part = shared.hstack(own).with_columns(roi=pl.lit(region), number=number)
        is_measured = pl.col("gcc").is_not_null() | pl.col("mask_index").is_not_null()
        is_lost = pl.col(VIEW_REASON).is_in(UNUSABLE) | (
            pl.col(VIEW_REASON).is_not_null() & pl.col("misfits")
        )
        part = part.with_columns(
            is_lost=is_lost.fill_null(False) & pl.col("time_local").is_not_null()
        )
        parts.append(part.filter(pl.col("is_usable") & is_measured | pl.col("is_lost")))
    ordered = pl.concat(parts).sort("place", "number", "time_local", maintain_order=True)
    return ordered.drop("is_usable", "misfits", "place", "number")


def _with_refraction(geometric_deg: pl.Series) -> pl.Series:
    distinct = geometric_deg.unique().drop_nulls()
    lifted = pl.Series([deg + refraction_at_zenith(90 - deg) for deg in distinct], dtype=pl.Float64)
    return geometric_deg.replace(distinct, lifted)


def _counts(min_elevation_deg: float) -> pl.Expr:
    """Tell the measurements that enter a summary. A test whose number is not known is passed."""
    return pl.all_horizontal(
        "is_well_lit",
        ~pl.col("is_lost"),
        pl.col("gcc").is_not_null(),
        pl.col("awbflag").ne_missing(1),
        (pl.col("solar_elev") >= min_elevation_deg).fill_null(True),
        _BRIGHTNESS.is_between(*REGION_BRIGHTNESS).fill_null(True),
    )


def check_summarisable(measured: pl.DataFrame, min_elevation_deg: float) -> None:
    """Refuse measurements of which none counts, and tell of those without a sun."""
    if not measured.select(_counts(min_elevation_deg).any()).item():
        low, high = REGION_BRIGHTNESS
        raise InputError(
            f"None of the {len(measured)} measured frames counts in a summary. That needs a sun "
            f"above {setting('min_elevation', f'{min_elevation_deg:g}')}, a region's R+G+B from "
            f"{low} to {high}, and no automatic white balance (balance=1 in a .meta file)."
        )
    if days := white_balanced_days(measured):
        log.warning(
            "On %d day(s) from %s to %s every frame has automatic white balance (balance=1 in its "
            ".meta file), which hides the season, so they have no values. %s",
            *(len(days), days[0], days[-1], FIX_WHITE_BALANCE),
        )
    if unknown := measured["path"].filter(measured["solar_elev"].is_null()).n_unique():
        log.info(
            "The sun's height is not known for %d frames, so low sun is not left out. "
            "Run sunfilter first, or give %s, %s and %s.",
            unknown,
            *map(setting, ("lat", "lon", "tz")),
        )


def white_balanced_days(measured: pl.DataFrame) -> list[date]:
    """Return the days on which a camera's frames all had automatic white balance."""
    days = measured.group_by("camera", date=pl.col("time_local").dt.date())
    flagged = days.agg(pl.col("awbflag").eq_missing(1).all()).filter("awbflag")
    return flagged["date"].unique().sort().to_list()


def pool(
    measured: pl.DataFrame, days: int = 1, min_elevation_deg: float = MIN_ELEVATION_DEG
) -> pl.DataFrame:
    """Return a row for each period in which one of the `measurements` counts, or is lost.

    A period with a break in it pools only the frames that have the view of its midday frame.
    """
    dated = measured.filter(_counts(min_elevation_deg) | pl.col("is_lost")).with_columns(
        date=_middle_day(pl.col("time_local").dt.date(), days), rcc=pl.col("r_mean") / _BRIGHTNESS
    )
    _check_span(dated)
    period = *SERIES, "date"
    noon = pl.col("date").cast(pl.Datetime("us")) + pl.duration(hours=12)
    counted = dated.filter(~pl.col("is_lost")).with_columns(
        from_noon=(pl.col("time_local") - noon).abs()
    )
    midday = pl.col("from_noon").arg_min()
    if counted[VIEW].n_unique() > 1:
        counted = counted.filter(pl.col(VIEW).eq_missing(pl.col(VIEW).get(midday).over(period)))
    periods = counted.group_by(period, maintain_order=True).agg(
        pl.col(_LABELS).first(),
        *(pl.col(f"{c}_mean").get(midday).alias(f"midday_{c}") for c in "rgb"),
        *(pl.col(f"{c}_mean").std(ddof=0).alias(f"{c}_std") for c in "rgb"),
        pl.col("r_mean", "g_mean", "b_mean").mean(),
        pl.col(_SPREAD).get(midday).name.prefix("midday_"),
        pl.col(_SPREAD).mean().name.suffix("_mean"),
        pl.col(_SPREAD).std(ddof=0).name.suffix("_std"),
        *(
            pl.col(_SPREAD).quantile(percent / 100, "linear").name.suffix(f"_{percent}")
            for percent in (50, 75, 90)
        ),
        image_count=pl.len().cast(pl.Int64),
        midday_filename=file_name(pl.col("path").get(midday)),
        max_solar_elev=pl.col("solar_elev").max(),
        snow_flag=(pl.col("snow").mean() > 0.5).cast(pl.Int64),
        ndvi_count=pl.col("ndvi").count().cast(pl.Int64),
    )
    lost = dated.filter("is_lost").select(*period, *_LABELS, image_count=pl.lit(0, pl.Int64))
    if len(lost):
        order = dated.select(period).unique(maintain_order=True)
        both = pl.concat([periods, lost], how="diagonal").unique(period, keep="first")
        periods = order.join(both, period, maintain_order="left")
    return as_written(periods, DAILY).with_columns(pl.col("roi").fill_null(""))


def with_empty_periods(pooled: pl.DataFrame, days: int = 1) -> pl.DataFrame:
    """Finish `pool`'s rows: fill each series' gaps, and drop the labels that no row has."""
    first, last = pl.col("date").min(), pl.col("date").max()
    spans = pooled.group_by(SERIES, maintain_order=True).agg(first=first, last=last)
    calendar = spans.select(*SERIES, date=pl.date_ranges("first", "last")).explode("date")
    year, doy = pl.col("date").dt.year(), pl.col("date").dt.ordinal_day()
    periods = (
        calendar.filter((doy + 1) % days == 0)
        .join(pooled, on=[*SERIES, "date"], how="left", maintain_order="left", nulls_equal=True)
        .with_columns(
            pl.col("image_count", "ndvi_count").fill_null(0),
            pl.col("roi").replace("", None),
            year=year.cast(pl.Int64),
            doy=doy.cast(pl.Int64),
        )
        .with_columns(pl.col(VIEW, "species").forward_fill().over(SERIES))
        .with_columns(pl.col(VIEW_REASON).forward_fill().over(*SERIES, VIEW))
    )
    unused = [name for name in ("roi", "species", VIEW) if not periods[name].count()]
    unused += [VIEW_REASON] if VIEW in unused else []
    return periods.select(name for name in DAILY.columns if name not in unused)


def with_logged_snow(periods: pl.DataFrame, events: Events) -> pl.DataFrame:
    """Set `snow_flag` in the periods whose middle day lies in a `snow` event."""
    is_logged = events.covers(SNOW, periods["camera"], periods["date"])
    return periods.with_columns(snow_flag=pl.when(is_logged).then(1).otherwise("snow_flag"))


def file_name(path: pl.Expr) -> pl.Expr:
    return path.str.split(os.sep).list.last()


def _middle_day(day: pl.Expr, days: int) -> pl.Expr:
    """Three-day windows restart every year, and a common year's last takes in 1 January."""
    if days == 1:
        return day
    eve = day - pl.duration(days=1)
    is_taken_in = (day.dt.ordinal_day() == 1) & (eve.dt.ordinal_day() == 365)
    middle = day + pl.duration(days=1 - (day.dt.ordinal_day() - 1) % 3)
    return pl.when(is_taken_in, day > day.min().over(SERIES)).then(eve).otherwise(middle)


def _check_span(counted: pl.DataFrame) -> None:
    """Refuse a mistyped year, which would ask for centuries of empty rows."""
    year = pl.col("time_local").dt.year()
    is_wrong = (year.max() - year.min() > _MAX_SPAN_YEARS) | (year.max() == date.max.year)
    for _, series in counted.filter(is_wrong.over(SERIES)).group_by(SERIES):
        first, last = (series.select("path", "time_local").row(n) for n in (0, -1))
        raise InputError(
            f"{readable(first[0])} is dated {first[1].date()} and {readable(last[0])} "
            f"{last[1].date()}. Correct the wrong time."
        )
