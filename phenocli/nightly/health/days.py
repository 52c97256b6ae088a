"""A day's frames, reduced to what the health rules need."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from phenocli.exposure.stage import BAD_EXPOSURE, CORRUPT
from phenocli.frames.frame import INFRARED, NO_REGION, UNREADABLE, WRONG_SIZE
from phenocli.views.events import EXCLUDED

# Below this, dark and grey frames are what a healthy camera sends.
FULL_DAYLIGHT_DEG = 5.0
_SAMPLE_MINUTES = 30


class Look(NamedTuple):
    """What an opened frame looks like."""

    width: int
    height: int
    brightness: int  # mean grey level, 0 to 255
    colour: int  # mean spread of the three channels, 0 for a grey picture
    fingerprint: int  # of the middle, which no banner reaches; 0 if that is blank

    @classmethod
    def of_size(cls, width: int, height: int) -> "Look":
        """Stand for the look of a frame that is known only from its row in a table."""
        return cls(width, height, -1, 0, 0)

    @property
    def is_known(self) -> bool:
        return self.brightness >= 0


class Sighting(NamedTuple):
    """One frame, as the health rules see it."""

    time: datetime  # on the site's clock
    sun_elevation_deg: float
    file_bytes: int
    reason: str  # empty if kept
    look: Look | None  # None if it was never opened, or is unreadable


class LightSample(NamedTuple):
    time: datetime
    file_bytes: int
    brightness: int  # -1 for a frame that was never opened
    colour: int


class Day(NamedTuple):
    """Counts of a day's frames."""

    frames: int
    kept: int
    opened: int
    unreadable: int
    outside_region: int
    in_daylight: int  # readable frames in full daylight
    infrared: int  # of those
    bad: int  # of those
    width: int  # of most frames; 0 if none was opened
    height: int
    # The run of one picture that ends the day.
    fingerprint: int
    repeats: int
    repeat_minutes: int
    is_all_repeats: bool
    light: str  # packed: ten years of days are loaded each night, and few are looked into
    stale: int = 0  # frames with results from earlier settings
    sites: Mapping[str, int] = {}  # the frames by the site in their names
    excluded: int = 0  # lit frames that were not opened, as the events file says

    def light_samples(self, day: date) -> list[LightSample]:
        midnight = datetime.combine(day, time())
        rows = (map(int, sample.split(",")) for sample in self.light.split())
        return [LightSample(midnight + timedelta(minutes=minute), *rest) for minute, *rest in rows]


History = Sequence[tuple[date, Day]]  # the days that have frames, in order


def summarise_day(sightings: Iterable[Sighting]) -> Day:
    frames = sorted(sightings, key=lambda seen: (*seen[:4], seen.look or ()))
    looks = [(seen.time, seen.look) for seen in frames if seen.look]
    reasons = Counter(seen.reason for seen in frames)
    in_daylight = Counter(
        seen.reason for seen in frames if seen.look and seen.sun_elevation_deg > FULL_DAYLIGHT_DEG
    )
    # Night mode may have a size of its own.
    in_use = [seen.look for seen in frames if seen.look and seen.reason != INFRARED]
    sizes = Counter((look.width, look.height) for look in in_use)
    width, height = sizes.most_common(1)[0][0] if sizes else (0, 0)
    return Day(
        len(frames),
        reasons[""],
        len(looks) + reasons[UNREADABLE],
        reasons[UNREADABLE],
        reasons[WRONG_SIZE] + reasons[NO_REGION],
        in_daylight.total(),
        in_daylight[INFRARED],
        in_daylight[BAD_EXPOSURE] + in_daylight[CORRUPT],
        width,
        height,
        *_last_run([(when, look) for when, look in looks if look.colour] or looks),
        _pack_light(frames),
        excluded=reasons[EXCLUDED],
    )


def noon_sighting(sightings: Iterable[Sighting]) -> Sighting | None:
    """Return the kept frame with the highest sun, which stands for the day's view."""
    kept = (seen for seen in sightings if not seen.reason)
    return max(kept, key=lambda seen: (seen.sun_elevation_deg, seen.time), default=None)


def _last_run(looks: Sequence[tuple[datetime, Look]]) -> tuple[int, int, int, bool]:
    if not looks:
        return 0, 0, 0, False
    fingerprint, times = looks[-1][1].fingerprint, set()  # a file's copies count once
    is_whole_day = True
    for when, look in reversed(looks):
        if look.fingerprint != fingerprint:
            is_whole_day = False
            break
        times.add(when)
    return fingerprint, len(times), (max(times) - min(times)).seconds // 60, is_whole_day


def _pack_light(frames: Sequence[Sighting]) -> str:
    """Keep one frame of each half hour: one in colour, where a camera also sends a grey twin."""
    samples: dict[int, tuple[int, int, int, int]] = {}
    for seen in frames:
        if seen.reason == UNREADABLE or not seen.file_bytes:
            continue
        minute = seen.time.hour * 60 + seen.time.minute
        brightness, colour = (seen.look.brightness, seen.look.colour) if seen.look else (-1, 0)
        slot = minute // _SAMPLE_MINUTES
        if slot not in samples or (colour and not samples[slot][3]):
            samples[slot] = minute, seen.file_bytes, brightness, colour
    return " ".join(",".join(map(str, sample)) for sample in samples.values())
