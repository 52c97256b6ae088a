"""Keeping the frames that were taken in the light."""

import logging
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, date, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from phenocli.errors import InputError, UsageError
from phenocli.frames import columns as known
from phenocli.frames import sun
from phenocli.frames.exif import exif_time
from phenocli.frames.frame import UNREADABLE, Frame, FrameError
from phenocli.frames.inputs import Inputs, load_frames
from phenocli.frames.manifest import Manifest
from phenocli.tables.times import format_time

log = logging.getLogger(__name__)

_EPOCH = datetime(1970, 1, 1)
NO_TIMESTAMP = "no_timestamp"
_REASONS = frozenset(("night", "twilight", "low_sun", NO_TIMESTAMP))
_REASON_BY_LIGHT = {"night": "night", "twilight": "twilight", "day": "low_sun"}


@dataclass(frozen=True)
class Site:
    latitude_deg: float
    longitude_deg: float
    zone: tzinfo | None = None  # needed for stamps that have no offset

    def __post_init__(self) -> None:
        if not -90 <= self.latitude_deg <= 90:
            raise UsageError(f"--lat {self.latitude_deg:g} is not between -90 and 90.")
        if not -180 <= self.longitude_deg <= 180:
            raise UsageError(
                f"--lon {self.longitude_deg:g} is not between -180 and 180. West is negative."
            )


def sunfilter(
    inputs: Inputs, site: Site, *, min_elevation_deg: float = sun.CIVIL_ELEVATION_DEG
) -> Manifest:
    """Date the frames, add the sun's columns, and reject frames with the sun too low."""
    manifest = load_frames(inputs, need="instant")
    # An undated frame was opened here, so its `unreadable` is this stage's to judge again.
    undated_before = [frame.cells.get("light") == "" for frame in manifest.frames]
    manifest.add_columns((*known.SUN, *known.VERDICT))
    changing_hours = []
    has_summer_time = isinstance(site.zone, ZoneInfo)
    for frame, was_undated in zip(manifest.frames, undated_before, strict=True):
        own_reasons = _REASONS | {UNREADABLE} if was_undated else _REASONS
        if frame.time is None:
            frame.cells |= dict.fromkeys(known.SUN, "")
            reason = why_undated(frame)
            frame.judge(None if reason in set(frame.reasons) - own_reasons else reason, own_reasons)
            continue
        local, too_low = judge_light(frame, frame.time, site, min_elevation_deg)
        is_on_zone = has_summer_time and frame.time.tzinfo is None
        if is_on_zone and local.replace(fold=1).utcoffset() != local.utcoffset():
            changing_hours.append(frame)
        frame.judge(too_low, own_reasons)
    if all(frame.time is None and frame.reason == UNREADABLE for frame in manifest.frames):
        raise InputError(f"None of the frames can be read, such as {manifest.frames[0].path}.")
    if changing_hours:
        log.info(
            "%d frame(s) lie in an hour that daylight saving repeats or skips, and are read with "
            "the offset before the change, such as %s. If the camera stays on standard time, give "
            "--tz as a fixed offset.",
            len(changing_hours),
            changing_hours[0].path,
        )
    manifest.sort()
    return manifest


def add_sun_elevation(manifest: Manifest, site: Site) -> None:
    """Fill in the sun's height where sunfilter has not, and reject nothing."""
    manifest.add_columns(("time_utc", "sun_elevation"))
    for frame in manifest.frames:
        if frame.time and (frame.time.tzinfo or not frame.cells.get("sun_elevation")):
            _place_sun(frame, frame.time, site)


def _place_sun(frame: Frame, time: datetime, site: Site) -> tuple[datetime, float]:
    """Write the frame's instant and the sun's height. Return the site's clock and that height."""
    local, epoch_s = _local_time(time, frame.path, site.zone)
    elevation_deg = sun.sun_elevation_deg(epoch_s, site.latitude_deg, site.longitude_deg)
    if time.tzinfo:
        frame.cells["time_local"] = format_time(local)
    frame.cells["time_utc"] = format_time(_EPOCH + timedelta(0, epoch_s))
    frame.cells["sun_elevation"] = f"{elevation_deg:.3f}"
    return local, elevation_deg


def judge_light(
    frame: Frame, time: datetime, site: Site, min_elevation_deg: float
) -> tuple[datetime, str | None]:
    """Write the sun's columns. Return the time on the site's clock, and a reason to reject."""
    local, elevation_deg = _place_sun(frame, time, site)
    light = frame.cells["light"] = sun.light_class(elevation_deg)
    frame.cells |= _event_cells(local.date(), local.tzinfo, site.latitude_deg, site.longitude_deg)
    return local, _REASON_BY_LIGHT[light] if elevation_deg <= min_elevation_deg else None


def _local_time(time: datetime, path: str, zone: tzinfo | None) -> tuple[datetime, float]:
    """Return the time on the site's clock, and as seconds since 1970."""
    if not MINYEAR < time.year < MAXYEAR:
        raise InputError(f"{path} is dated {time.date()}. Correct its time_local, or clear it.")
    if time.tzinfo:
        local = time.astimezone(zone or time.tzinfo)
    elif zone:
        local = datetime.combine(time, time.time(), zone)  # quicker than replace
    else:
        raise UsageError(
            f"The time of {path} has no UTC offset. Give the camera's clock with --tz, "
            "such as --tz Europe/Warsaw or --tz UTC-5."
        )
    return local, local.timestamp()


@lru_cache(maxsize=4096)
def _event_cells(
    day: date, zone: tzinfo, latitude_deg: float, longitude_deg: float
) -> dict[str, str]:
    events = sun.sun_events(day, zone, latitude_deg, longitude_deg)
    return {
        name: format_time(event) if event else ""
        for name, event in zip(known.SUN_EVENTS, events, strict=True)
    }


def why_undated(frame: Frame) -> str:
    try:
        exif_time(frame.path)
    except FrameError as error:
        return error.reason
    return NO_TIMESTAMP
