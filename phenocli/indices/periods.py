"""One- and three-day summaries, by the PhenoCam Network's rules (Richardson et al. 2018)."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import groupby

from phenocli.errors import InputError
from phenocli.indices.samples import Sample

MIN_ELEVATION_DEG = 10.0
REGION_BRIGHTNESS = (100, 665)
_SHARES = (0.5, 0.75, 0.9)
_MAX_SPAN_YEARS = 200

COLUMNS = (
    *("date", "year", "doy", "image_count", "midday_filename"),
    *(f"midday_{name}" for name in ("r", "g", "b", "gcc", "rcc")),
    *(f"{channel}_{name}" for channel in "rgb" for name in ("mean", "std")),
    *(f"{index}_{name}" for index in ("gcc", "rcc") for name in ("mean", "std", 50, 75, 90)),
    "max_solar_elev",
)


def counts(sample: Sample, min_elevation_deg: float = MIN_ELEVATION_DEG) -> bool:
    """Tell whether a frame enters a summary. A test whose number is not known is passed."""
    brightness = sum(sample.mean_rgb)
    return sample.is_well_lit and not (
        math.isnan(sample.gcc)
        or sample.is_white_balanced
        or sample.solar_elevation_deg < min_elevation_deg
        or brightness < REGION_BRIGHTNESS[0]
        or brightness > REGION_BRIGHTNESS[1]
    )


def summarise(
    samples: Sequence[Sample], days: int, min_elevation_deg: float = MIN_ELEVATION_DEG
) -> Iterator[list[str]]:
    """Yield a row for every period from the first to the last frame that counts."""
    counted = [sample for sample in samples if counts(sample, min_elevation_deg)]
    if not counted:
        return
    first, last = counted[0], counted[-1]
    if last.time.year - first.time.year > _MAX_SPAN_YEARS or last.time.year == date.max.year:
        raise InputError(
            f"{first.frame.path} is dated {first.time.date()} and {last.frame.path} "
            f"{last.time.date()}. Correct the wrong time."
        )
    start = first.time.date()
    periods = groupby(counted, lambda sample: _middle_day(sample.time.date(), days, start))
    by_middle = {middle: list(period) for middle, period in periods}
    span = (start + timedelta(n) for n in range((last.time.date() - start).days + 1))
    for middle in dict.fromkeys(_middle_day(day, days, start) for day in span):
        yield period_row(middle, by_middle.get(middle, ()))


def _middle_day(day: date, days: int, start: date) -> date:
    """Three-day windows restart every year, and a common year's last takes in 1 January."""
    if days == 1:
        return day
    if (day.month, day.day) == (1, 1) and day > start:
        eve = day - timedelta(1)
        if eve.timetuple().tm_yday == 365:
            return eve
    return day + timedelta(1 - (day.timetuple().tm_yday - 1) % 3)


def period_row(middle: date, samples: Sequence[Sample]) -> list[str]:
    """Pool the frames that count in one period."""
    head = [middle.isoformat(), str(middle.year), str(middle.timetuple().tm_yday)]
    head.append(str(len(samples)))
    if not samples:
        return head + [""] * (len(COLUMNS) - len(head))
    noon = datetime.combine(middle, time(12))
    midday = min(samples, key=lambda sample: abs(sample.time - noon))
    numbers = [*midday.mean_rgb, midday.gcc, _rcc(midday)]
    for channel in zip(*(sample.mean_rgb for sample in samples), strict=True):
        numbers += _mean_and_deviation(channel)
    for index in ([sample.gcc for sample in samples], list(map(_rcc, samples))):
        index.sort()
        numbers += [*_mean_and_deviation(index), *(_quantile(index, q) for q in _SHARES)]
    elevations = [s.solar_elevation_deg for s in samples if not math.isnan(s.solar_elevation_deg)]
    numbers.append(max(elevations, default=math.nan))
    return [*head, midday.filename, *("" if math.isnan(n) else f"{n:.5f}" for n in numbers)]


def _rcc(sample: Sample) -> float:
    return sample.mean_rgb[0] / sum(sample.mean_rgb)


# A period has a few dozen frames, too few to repay NumPy's cost for each call.
def _mean_and_deviation(values: Sequence[float]) -> tuple[float, float]:
    mean = math.fsum(values) / len(values)
    return mean, math.dist(values, [mean] * len(values)) / math.sqrt(len(values))


def _quantile(ordered: Sequence[float], share: float) -> float:
    position = (len(ordered) - 1) * share
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)
