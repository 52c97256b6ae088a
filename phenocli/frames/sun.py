"""The sun at a site, and keeping the frames that were taken in the light.

Angles are in degrees. The sun's orbit is Astral's, which follows NOAA's equations.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta, timezone, tzinfo

import polars as pl
from astral import Observer, SunDirection
from astral.julian import julianday_to_juliancentury
from astral.sun import SUN_APPARENT_RADIUS, eq_of_time, sun_declination, time_of_transit

from phenocli.errors import InputError, UsageError, logger_of, setting
from phenocli.frames.dating import NO_TIMESTAMP
from phenocli.frames.frame import UNREADABLE
from phenocli.frames.inputs import Inputs, identify_frames, list_frames
from phenocli.frames.manifest import (
    OFFSET,
    WHY_UNDATED,
    given_columns,
    in_order,
    judge,
    optional,
    paths_of,
)
from phenocli.tables.schema import FRAMES, SUN, SUN_EVENTS
from phenocli.tables.writer import as_written

log = logger_of(__name__)

SUNRISE_ELEVATION_DEG = -0.833  # the sun's radius, and the usual refraction at the horizon
CIVIL_ELEVATION_DEG = -6.0  # where civil twilight ends, by definition
WINDOW_ELEVATION_DEG = {"civil": CIVIL_ELEVATION_DEG, "daylight": SUNRISE_ELEVATION_DEG}
_DAY_S = 86_400
_EPOCH = date(1970, 1, 1)
_EPOCH_JULIAN_DAY = 2_440_587.5
_EVENTS = (  # dawn, sunrise, sunset, dusk
    (90 - CIVIL_ELEVATION_DEG, SunDirection.RISING),
    (90 + SUN_APPARENT_RADIUS, SunDirection.RISING),
    (90 + SUN_APPARENT_RADIUS, SunDirection.SETTING),
    (90 - CIVIL_ELEVATION_DEG, SunDirection.SETTING),
)
_REASONS = frozenset(("night", "twilight", "low_sun", NO_TIMESTAMP))


@dataclass(frozen=True)
class Site:
    latitude_deg: float
    longitude_deg: float
    zone: tzinfo | None = None  # needed for stamps that have no offset

    def __post_init__(self) -> None:
        if not -90 <= self.latitude_deg <= 90:
            raise UsageError(f"{setting('lat')} {self.latitude_deg:g} is not between -90 and 90.")
        if not -180 <= self.longitude_deg <= 180:
            raise UsageError(
                f"{setting('lon')} {self.longitude_deg:g} is not between -180 and 180. "
                "West is negative."
            )


def sun_elevation_deg(epoch_s: pl.Series, latitude_deg: float, longitude_deg: float) -> pl.Series:
    """Return the geometric elevation of the sun's centre, without refraction.

    `epoch_s` is in seconds since 1970 UTC. The orbit is worked out once a day and interpolated,
    which is good to 0.002 degrees.
    """
    days = (epoch_s / _DAY_S).to_frame("days").with_columns(day=pl.col("days").floor())
    orbits = pl.DataFrame(
        [(day, *_orbit(day), *_orbit(day + 1)) for day in days["day"].drop_nulls().unique()],
        dict.fromkeys(("day", "declination", "lead", "next_declination", "next_lead"), pl.Float64),
        orient="row",
    )
    fraction = pl.col("days") - pl.col("day")
    declination, lead = (
        pl.col(name) + fraction * (pl.col(f"next_{name}") - pl.col(name))
        for name in ("declination", "lead")
    )
    hour_angle = (360 * fraction - 180 + longitude_deg + lead).radians()
    latitude = math.radians(latitude_deg)
    sine = math.sin(latitude) * declination.sin()
    sine += math.cos(latitude) * declination.cos() * hour_angle.cos()
    days = days.join(orbits, on="day", how="left", maintain_order="left")
    return days.select(sun_elevation=sine.clip(-1, 1).arcsin().degrees()).to_series()


def _orbit(epoch_day: float) -> tuple[float, float]:
    """Return the declination [rad] and the equation of time [deg] at the start of a UTC day."""
    century = julianday_to_juliancentury(_EPOCH_JULIAN_DAY + epoch_day)
    return math.radians(sun_declination(century)), eq_of_time(century) / 4


def sun_events(
    day: date, zone: tzinfo, latitude_deg: float, longitude_deg: float
) -> list[datetime | None]:
    """Return civil dawn, sunrise, sunset and civil dusk around the solar noon of a local `day`.

    An event that does not occur is None. Dusk may fall after midnight.
    """
    clock_noon_s = datetime(day.year, day.month, day.day, 12, tzinfo=zone).timestamp()
    # Near the date line the zone's date is not the sun's, so go by the noon that is nearest.
    solar_noon_offset_s = _DAY_S * (0.5 - longitude_deg / 360)
    epoch_day = round((clock_noon_s - solar_noon_offset_s) / _DAY_S)
    noon = datetime.fromtimestamp(epoch_day * _DAY_S + solar_noon_offset_s, UTC)
    observer = Observer(latitude_deg, longitude_deg)
    events: list[datetime | None] = []
    for zenith_deg, direction in _EVENTS:
        try:
            event = time_of_transit(observer, _EPOCH + timedelta(epoch_day), zenith_deg, direction)
            if direction == SunDirection.RISING and event - noon > timedelta(hours=1):
                # Astral has moved a morning that lies before midnight UTC to the next day.
                earlier = _EPOCH + timedelta(epoch_day - 1)
                event = time_of_transit(observer, earlier, zenith_deg, direction)
        except ValueError:
            events.append(None)
        else:
            events.append(event.astimezone(zone))
    return events


def sunfilter(
    inputs: Inputs, site: Site, *, min_elevation_deg: float = CIVIL_ELEVATION_DEG
) -> pl.DataFrame:
    """Date the frames, add the sun's columns, and reject frames with the sun too low."""
    listed = list_frames(inputs, SUN)
    dated = identify_frames(_reopened(listed), inputs, need="instant")
    manifest = judge_light(dated, site, min_elevation_deg)
    is_unreadable = pl.col("time_local").is_null() & pl.col("reason").eq_missing(UNREADABLE)
    if manifest.select(is_unreadable.all()).item():
        raise InputError(f"None of the frames can be read, such as {paths_of(manifest[0])[0]}.")
    if manifest["light"].count() > 1 and (manifest["light"] == "night").all():
        log.warning(
            "The sun is down in every frame. If they show daylight, check %s, the signs of %s "
            "and %s (south and west are negative), and the camera's clock.",
            *map(setting, ("tz", "lat", "lon")),
        )
    if site.zone:
        _report_changing_hours(dated, site.zone)
    return in_order(manifest)


def _reopened(manifest: pl.DataFrame) -> pl.DataFrame:
    """Lift `unreadable` from the frames that an earlier sunfilter opened and could not date."""
    if "light" not in given_columns(manifest):
        return manifest
    return judge(manifest, pl.lit(None, pl.String), [UNREADABLE], pl.col("light").is_null())


def judge_light(
    manifest: pl.DataFrame, site: Site, min_elevation_deg: float = CIVIL_ELEVATION_DEG
) -> pl.DataFrame:
    """Write the sun's columns, and reject frames that are undated or have the sun too low."""
    times = _site_times(manifest, site.zone)
    elevation = _elevations(times, site)
    light = (
        pl.when(elevation > SUNRISE_ELEVATION_DEG)
        .then(pl.lit("day"))
        .when(elevation > CIVIL_ELEVATION_DEG)
        .then(pl.lit("twilight"))
        .when(elevation.is_not_null())
        .then(pl.lit("night"))
    )
    too_low = pl.when(elevation <= min_elevation_deg).then(light.replace("day", "low_sun"))
    reason = pl.coalesce(too_low, optional(manifest, WHY_UNDATED))
    manifest = judge(manifest, reason, _REASONS)
    return manifest.with_columns(
        *times, *as_written(elevation.to_frame(), FRAMES), *_events(times, site), light=light
    )


def add_sun_elevation(manifest: pl.DataFrame, site: Site) -> pl.DataFrame:
    """Fill in the sun's height where sunfilter has not, and reject nothing."""
    is_due = pl.col(OFFSET).is_not_null() | optional(manifest, "sun_elevation").is_null()
    is_due &= pl.col("time_local").is_not_null()
    times = _site_times(manifest.with_columns(pl.when(is_due).then("time_local")), site.zone)
    return manifest.with_columns(
        pl.when(is_due).then(column).otherwise(optional(manifest, column.name))
        for column in (*times, *as_written(_elevations(times, site).to_frame(), FRAMES))
    )


def _elevations(times: pl.DataFrame, site: Site) -> pl.Series:
    epoch_s = times["time_utc"].dt.epoch("s")
    return sun_elevation_deg(epoch_s, site.latitude_deg, site.longitude_deg)


def _site_times(manifest: pl.DataFrame, zone: tzinfo | None) -> pl.DataFrame:
    """Return `time_utc`, and `time_local` on the site's clock, with OFFSET where it was known."""
    times = manifest.select("path", "time_local", OFFSET)
    local, offset = pl.col("time_local"), pl.col(OFFSET)
    if (odd := times.filter(~local.dt.year().is_between(MINYEAR + 1, MAXYEAR - 1))).height:
        raise InputError(
            f"{paths_of(odd)[0]} is dated {odd['time_local'][0].date()}. "
            "Correct its time_local, or clear it."
        )
    if zone is None:
        if (naive := times.filter(local.is_not_null() & offset.is_null())).height:
            raise UsageError(
                f"The time of {paths_of(naive)[0]} has no UTC offset. Give the camera's clock "
                f"with {setting('tz')}, such as {setting('tz', 'Europe/Warsaw')} or "
                f"{setting('tz', 'UTC-5')}."
            )
        return times.select(local, offset, time_utc=local - pl.duration(seconds=offset))
    of_zone = _offsets(times["time_local"], lambda time: time.replace(tzinfo=zone))
    utc = times.select(local - pl.duration(seconds=offset.fill_null(of_zone))).to_series()
    instants = pl.select(pl.when(times[OFFSET].is_not_null()).then(utc)).to_series()
    at_site = _offsets(instants, lambda time: time.replace(tzinfo=UTC).astimezone(zone))
    return times.select(
        pl.coalesce(instants + pl.duration(seconds=pl.lit(at_site)), local).alias("time_local"),
        at_site.alias(OFFSET),
        time_utc=utc,
    )


def _offsets(times: pl.Series, in_zone: Callable[[datetime], datetime]) -> pl.Series:
    """Return the UTC offset [s] of `in_zone(time)`, asking once a day unless the offset changes."""

    def offset_s(time: datetime) -> int:
        return (in_zone(time).utcoffset() or timedelta()) // timedelta(seconds=1)

    days = times.dt.truncate("1d")
    starts = {day: offset_s(day) for day in days.drop_nulls().unique()}
    changing = [day for day, start in starts.items() if offset_s(day + timedelta(1)) != start]
    keys = times.zip_with(days.is_in(changing).fill_null(False), days)
    distinct = keys.drop_nulls().unique()
    offsets = pl.Series([offset_s(time) for time in distinct], dtype=pl.Int32)
    return keys.replace_strict(distinct, offsets, default=None, return_dtype=pl.Int32)


def _events(times: pl.DataFrame, site: Site) -> pl.DataFrame:
    """Return the four events of each row's local day, on the clock of its `time_local`."""
    keys = times.select(pl.col("time_local").dt.date(), OFFSET)
    days = keys.drop_nulls("time_local").unique()
    rows = []
    for day, offset_s in days.iter_rows():
        zone = site.zone or timezone(timedelta(seconds=offset_s))
        events = sun_events(day, zone, site.latitude_deg, site.longitude_deg)
        rows.append([event and event.replace(tzinfo=None, microsecond=0) for event in events])
    schema = dict.fromkeys(SUN_EVENTS, times.schema["time_local"])
    days = days.hstack(pl.DataFrame(rows, schema, orient="row"))
    joined = keys.join(days, keys.columns, "left", nulls_equal=True, maintain_order="left")
    return joined.select(SUN_EVENTS)


def _report_changing_hours(manifest: pl.DataFrame, zone: tzinfo) -> None:
    on_zone = manifest.select("path", "time_local", OFFSET).filter(pl.col(OFFSET).is_null())
    before = _offsets(on_zone["time_local"], lambda time: time.replace(tzinfo=zone))
    after = _offsets(on_zone["time_local"], lambda time: time.replace(tzinfo=zone, fold=1))
    if changing := paths_of(on_zone.filter(before != after)):
        log.info(
            "%d frame(s) lie in an hour that daylight saving repeats or skips, and are read with "
            "the offset before the change, such as %s. If the camera stays on standard time, give "
            "%s as a fixed offset.",
            len(changing),
            changing[0],
            setting("tz"),
        )
