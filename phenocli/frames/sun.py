"""The sun at a site. Angles are degrees, and the sun's orbit is Astral's (NOAA's equations)."""

import math
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache

from astral import Observer, SunDirection
from astral.julian import julianday_to_juliancentury
from astral.sun import SUN_APPARENT_RADIUS, eq_of_time, sun_declination, time_of_transit

SUNRISE_ELEVATION_DEG = -0.833
CIVIL_ELEVATION_DEG = -6.0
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


def sun_elevation_deg(epoch_s: float, latitude_deg: float, longitude_deg: float) -> float:
    """Return the geometric elevation of the sun's centre: no refraction.

    The orbit is worked out once a day and interpolated, which is good to 0.002 degrees.
    """
    day, fraction = divmod(epoch_s / _DAY_S, 1)
    declination, declination_step, lead_deg, lead_step = _orbit(day)
    declination += fraction * declination_step
    hour_angle = math.radians(
        360 * fraction - 180 + longitude_deg + lead_deg + fraction * lead_step
    )
    latitude = math.radians(latitude_deg)
    sine = math.sin(latitude) * math.sin(declination)
    sine += math.cos(latitude) * math.cos(declination) * math.cos(hour_angle)
    return math.degrees(math.asin(max(-1.0, min(1.0, sine))))


@lru_cache(maxsize=4096)
def _orbit(epoch_day: float) -> tuple[float, float, float, float]:
    """Return declination [rad] and the equation of time [deg], each with its change in a day."""
    start, end = (julianday_to_juliancentury(_EPOCH_JULIAN_DAY + epoch_day + n) for n in (0, 1))
    declination, lead = math.radians(sun_declination(start)), eq_of_time(start) / 4
    return (
        declination,
        math.radians(sun_declination(end)) - declination,
        lead,
        eq_of_time(end) / 4 - lead,
    )


def light_class(elevation_deg: float) -> str:
    if elevation_deg > SUNRISE_ELEVATION_DEG:
        return "day"
    return "twilight" if elevation_deg > CIVIL_ELEVATION_DEG else "night"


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
