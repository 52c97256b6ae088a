"""Finding a wrong clock, by comparing the light in the frames with the sun at their times.

Lamps make only nights look like day, and shade only days like night. A wrong clock does both, and
one offset removes both. The thresholds were chosen on the simulated cameras of
tests/nightly/test_health_rules.py; benchmarks/health_accuracy.py tries them on real ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from statistics import median
from typing import NamedTuple, Self

from astral import Observer
from astral.sun import elevation

from phenocli.frames.sun import Site
from phenocli.nightly.health.days import FULL_DAYLIGHT_DEG, History, LightSample
from phenocli.nightly.health.findings import WRONG_CLOCK, Finding, Remedy
from phenocli.views.events import CLOCK, spell_shift

BLACK_LEVEL, DIM_SHARE = 40, 0.55  # the share is of a bright frame's level
_TELLING_SIZE_RATIO = 1.3


@dataclass(frozen=True)
class LightJudge:
    """Tells a camera's frames in the light from those in the dark, also if never opened.

    Night files may be smaller than day files, or larger for their noise, so each camera's sizes
    are learnt from the dark and the bright frames that were opened.
    """

    dark_below: float
    has_colour: bool
    dark_bytes: float = 0  # 0 if no dark frame was opened
    lit_bytes: float = 0  # 0 if sizes tell nothing

    @classmethod
    def fitted_on(cls, samples: Sequence[LightSample]) -> Self:
        opened = [sample for sample in samples if sample.brightness >= 0]
        levels = sorted(sample.brightness for sample in opened) or [0]
        dark_below = max(BLACK_LEVEL, DIM_SHARE * levels[len(levels) * 9 // 10])
        by_look = cls(dark_below, any(sample.colour for sample in opened))
        dark = [sample.file_bytes for sample in opened if not by_look.is_lit(sample)]
        lit = [sample.file_bytes for sample in opened if by_look.is_lit(sample)]
        if dark and not lit:  # half a day out, the camera's whole day may have gone unopened
            least = _TELLING_SIZE_RATIO * max(dark)
            lit = [sample.file_bytes for sample in samples if sample.file_bytes > least]
        if not lit:
            return by_look
        if not dark:  # then only a size like the day's says anything
            return cls(dark_below, by_look.has_colour, 0, median(lit))
        sizes = median(dark), median(lit)
        is_telling = max(sizes) > _TELLING_SIZE_RATIO * min(sizes)
        return cls(dark_below, by_look.has_colour, *sizes) if is_telling else by_look

    def is_lit(self, sample: LightSample) -> bool | None:
        if sample.brightness >= 0:
            is_night_mode = self.has_colour and not sample.colour
            return sample.brightness >= self.dark_below and not is_night_mode
        if not self.lit_bytes:
            return None
        to_lit = abs(math.log(sample.file_bytes / self.lit_bytes))
        if not self.dark_bytes:
            return to_lit < math.log(_TELLING_SIZE_RATIO)
        return to_lit < abs(math.log(sample.file_bytes / self.dark_bytes))


_WINDOWS = (2, 5, 14)  # the latest days with frames
_OFFSETS_H = [half_hours / 2 for half_hours in range(-23, 25)]
_LIT_DOWN_TO_DEG, _DARK_UP_TO_DEG, _USUAL_EDGE_DEG = -8.0, 0.0, -5.0
_MIN_WITNESSES = 3
_STRIDE_DAYS = 10


class _Witness(NamedTuple):
    """A frame that is known to have been taken in the light, or in the dark."""

    day: date
    epoch_s: float
    is_lit: bool
    brightness: int


def wrong_clock(history: History, site: Site) -> Finding | None:
    """Report the offset, to half an hour, at which the latest days' light fits the sun."""
    if finding := _only_at_night(history, site):
        return finding
    recent = history[-_WINDOWS[-1] :]
    judge = LightJudge.fitted_on([s for when, day in recent for s in day.light_samples(when)])
    for length in _WINDOWS:
        days = history[-length:]
        witnesses = _witnesses(days, judge, site)
        wrong = _contradictions(witnesses, site, 0)
        if not _is_suspicious(wrong, witnesses, site):
            continue
        # Light alone proves little: two evenings under lamps would fit into a day as well.
        if all(seen.is_lit for seen in wrong) and len(days) < min(len(recent), _WINDOWS[1]):
            continue
        offset_h = _best_offset(witnesses, site)
        if len(_contradictions(witnesses, site, offset_h)) > len(wrong) / 4:
            continue
        if since := _start(history, judge, site, offset_h):
            lit = sum(witness.is_lit for witness in wrong)
            evidence = (
                f"Of the frames sampled from {days[0][0]} to {days[-1][0]}, {lit} look like day "
                f"while the sun is down, and {len(wrong) - lit} like night while it is up."
            )
            return _finding(since, evidence, offset_h, site, days[-1][0])
    return None


def noon_elevation_deg(day: date, site: Site) -> float:
    noon_s = datetime.combine(day, time(12), UTC).timestamp() - site.longitude_deg * 240
    return _sun_elevation_deg(noon_s, site.latitude_deg, site.longitude_deg)


@lru_cache(4096)  # trial offsets meet at the same times
def _sun_elevation_deg(epoch_s: float, latitude_deg: float, longitude_deg: float) -> float:
    when = datetime.fromtimestamp(epoch_s, UTC)
    return elevation(Observer(latitude_deg, longitude_deg), when, with_refraction=False)


def _only_at_night(history: History, site: Site) -> Finding | None:
    """Catch a camera that works only by day, on a clock so far out that nothing is opened."""
    start = len(history)
    while start and not (history[start - 1][1].opened or history[start - 1][1].excluded):
        start -= 1
    days = history[start:][-_WINDOWS[-1] :]
    if len(days) < _MIN_WITNESSES or noon_elevation_deg(days[-1][0], site) < FULL_DAYLIGHT_DEG:
        return None
    witnesses = [
        _Witness(when, _epoch_s(sample.time, site), True, -1)
        for when, day in days
        for sample in day.light_samples(when)
    ]
    if not witnesses:
        return None
    since = history[start][0]
    evidence = f"By its clock, the camera has taken frames only at night since {since}."
    return _finding(since, evidence, _best_offset(witnesses, site), site, days[-1][0])


def _witnesses(days: History, judge: LightJudge, site: Site) -> list[_Witness]:
    return [
        _Witness(when, _epoch_s(sample.time, site), is_lit, sample.brightness)
        for when, day in days
        for sample in day.light_samples(when)
        if (is_lit := judge.is_lit(sample)) is not None
    ]


def _epoch_s(local: datetime, site: Site) -> float:
    return local.replace(tzinfo=site.zone or UTC).timestamp()


def _elevation_deg(witness: _Witness, site: Site, offset_h: float = 0) -> float:
    true_s = witness.epoch_s - 3600 * offset_h
    return _sun_elevation_deg(true_s, site.latitude_deg, site.longitude_deg)


def _contradicts(witness: _Witness, elevation_deg: float) -> bool:
    return elevation_deg < _LIT_DOWN_TO_DEG if witness.is_lit else elevation_deg > _DARK_UP_TO_DEG


def _contradictions(witnesses: Sequence[_Witness], site: Site, offset_h: float) -> list[_Witness]:
    return [seen for seen in witnesses if _contradicts(seen, _elevation_deg(seen, site, offset_h))]


def _is_suspicious(wrong: Sequence[_Witness], witnesses: Sequence[_Witness], site: Site) -> bool:
    if len(wrong) < _MIN_WITNESSES:
        return False
    if all(seen.is_lit for seen in wrong):
        # Lamps look the same, unless no frame is ever dark and twilight is as bright as day.
        opened = [seen for seen in witnesses if seen.brightness >= 0]
        twilight = [seen.brightness for seen in opened if _elevation_deg(seen, site) < 0]
        return (
            all(seen.is_lit for seen in witnesses)
            and min(twilight, default=0) > 0.9 * median([seen.brightness for seen in opened] or [0])
            and not _contradictions(witnesses, site, _best_offset(witnesses, site))
        )
    if any(seen.is_lit for seen in wrong):
        return True
    # With no night frame to tell, it takes true night in full daylight, day after day. Shade
    # brightens as the sun climbs, and a covered lens is dark all day.
    lit = [seen for seen in witnesses if seen.is_lit and seen.brightness >= 0]
    days_with_light = {seen.day for seen in lit}
    dim_below = max(BLACK_LEVEL, DIM_SHARE * median([seen.brightness for seen in lit] or [0]))
    dark = [
        seen
        for seen in wrong
        if 0 <= seen.brightness < dim_below
        and seen.day in days_with_light
        and _elevation_deg(seen, site) > FULL_DAYLIGHT_DEG
    ]
    if len(dark) < _MIN_WITNESSES or len({seen.day for seen in dark}) < 2:
        return False
    levels = sorted(seen.brightness for seen in dark)
    low, high = levels[len(levels) // 4], levels[len(levels) * 3 // 4]
    return high < BLACK_LEVEL or high < 1.1 * low


def _misfit(witnesses: Sequence[_Witness], site: Site, offset_h: float) -> tuple[int, int]:
    """Count the contradictions, and the frames on the wrong side of the usual dawn and dusk."""
    suns = [(seen, _elevation_deg(seen, site, offset_h)) for seen in witnesses]
    near_misses = sum(seen.is_lit != (sun > _USUAL_EDGE_DEG) for seen, sun in suns)
    return sum(_contradicts(*pair) for pair in suns), near_misses


def _best_offset(witnesses: Sequence[_Witness], site: Site) -> float:
    """Return the hours that the clock is ahead: the middle of those that fit best."""
    misfits = {offset_h: _misfit(witnesses, site, offset_h) for offset_h in _OFFSETS_H}
    least = min(misfits.values())
    best = [offset_h for offset_h, misfit in misfits.items() if misfit == least]

    def remoteness(offset_h: float) -> tuple[float, float]:
        return max(abs((other - offset_h + 12) % 24 - 12) for other in best), offset_h % 1

    return min(best, key=remoteness)


def _start(history: History, judge: LightJudge, site: Site, offset_h: float) -> date | None:
    """Return the first day of the offset, or None if the latest days have the right time again."""
    start = len(history)
    for step in (1, _STRIDE_DAYS, 1):  # the latest days, then years in strides, then the edge
        stop = -1 if step > 1 else max(-1, start - _WINDOWS[-1] - 1)
        for index in range(start - 1, stop, -step):
            witnesses = _witnesses(history[index : index + 1], judge, site)
            as_stamped, moved = (_misfit(witnesses, site, hours) for hours in (0, offset_h))
            if as_stamped < moved:
                break
            start = index if moved[0] < as_stamped[0] else start
        if start == len(history):
            return None
    return history[start][0]


def _finding(since: date, evidence: str, offset_h: float, site: Site, day: date) -> Finding:
    zone_offset = datetime.combine(day, time(12), site.zone).utcoffset() or timedelta()
    minutes = round(zone_offset.total_seconds() / 60 + offset_h * 60 + 660) % 1440 - 660
    hours, rest = divmod(abs(minutes), 60)
    zone = f"UTC{'-' if minutes < 0 else '+'}{hours}" + (f":{rest:02}" if rest else "")
    return Finding(
        WRONG_CLOCK,
        since,
        f"{evidence} The clock is likely {abs(offset_h):g} h "
        f"{'ahead' if offset_h > 0 else 'behind'}.",
        f"If it has always been so, write tz: {zone}, and check the sign of lon. "
        "Otherwise set the camera's clock.",
        Remedy(
            "To correct these frames", CLOCK, since, day, spell_shift(timedelta(hours=-offset_h))
        ),
    )
