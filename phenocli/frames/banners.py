"""Reading the time that a camera prints in its banner, without ever taking a misreading for it.

RapidOCR finds the text in the picture's lower or upper edge. After that only the places of the
date and the clock are read. A reading counts once it agrees with those of the frames around it.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import accumulate, chain, pairwise
from statistics import median_low, mode
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenocli.errors import UsageError, setting
from phenocli.frames.frame import Failure, FrameError
from phenocli.frames.pictures import Picture, Pixels, largest_shrink, resize
from phenocli.frames.timestamps import parse_offset
from phenocli.tables.times import MONTHS, to_24_hours

Box = tuple[int, int, int, int]  # left, top, right, bottom

_SEARCH_WIDTH_PX = 1280
_READING_WIDTH_PX = 1600  # a larger picture is decoded at a fraction of its size
_EDGE_SHARE = 1 / 6  # of the height, at the foot and at the top
# The least probability of any digit. benchmarks/banners.py shows what they let through.
_LEGIBLE, _CERTAIN = 0.5, 0.9
_UNCHANGED_LEVELS = 16  # a choice: compression changes less, and a new digit far more
_CLOCK_JITTER = timedelta(seconds=5)  # a choice: how far a camera strays from its interval
_NIGHT = timedelta(hours=20)  # under a day, so that one frame a month is not taken for one a day

_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]{{0,6}}\.?"
_END = r"(?:(?![\d:/])|(?<=\d\d)(?=\d\d:\d\d))"  # the space before the clock is often lost
_DATES = {
    "ymd": rf"(\d{{4}}) ?[-/.] ?(\d\d?|{_MONTH}) ?[-/.] ?(\d\d?)|(\d{{4}}) ?({_MONTH}) ?(\d\d?)",
    "dmy": rf"(\d\d?)[-/. ]?({_MONTH})[-/., ]*(\d{{4}})",
    "mdy": rf"({_MONTH})[-/. ]?(\d\d?)(?:[-/., ]*(\d{{4}})|[-/.,] ?(\d\d))",
    "dmy ymd": rf"(\d\d)[-/. ]?({_MONTH})[-/. ]?(\d\d)",
    "dmy mdy": r"(\d\d?) ?[-/.] ?(\d\d?) ?[-/.] ?(\d{4})",
    "dmy mdy ymd": r"(\d\d?)[-/.](\d\d?)[-/.](\d\d)",
}
_DATE_PATTERNS = {
    orders: re.compile(rf"(?<![\d:/])(?:{form}){_END}", re.IGNORECASE | re.ASCII)
    for orders, form in _DATES.items()
}
_CLOCK = re.compile(
    r"(?<![\d:.])(\d\d?) ?: ?(\d\d)(?: ?: ?(\d\d))?(?![\d:])"
    r"(?: ?([ap])\.?m\.?)?(?: ?((?:UTC|GMT)(?:[-+]\d\d?(?::?\d\d)?)?))?",
    re.IGNORECASE | re.ASCII,
)


class Reading(NamedTuple):
    text: str  # the date and the clock, as printed
    times: dict[str, datetime]  # by each order of day, month and year that gives a possible date
    form: str  # the kind of date, and the parts of the clock: equal for all of a camera's banners
    confidence: float = 1.0


def parse_banner(text: str) -> tuple[Reading, list[range]] | None:
    """Return the one date and clock in a banner's text, with the places of their characters."""
    for orders, pattern in _DATE_PATTERNS.items():
        if len(dates := list(pattern.finditer(text))) != 1:
            continue
        day = dates[0]
        rest = text[: day.start()] + "#" * len(day[0]) + text[day.end() :]
        clocks = list(_CLOCK.finditer(rest))
        if len(clocks) != 1 or any(other.search(rest) for other in _DATE_PATTERNS.values()):
            return None
        parts, times = list(filter(None, day.groups())), {}
        for order in orders.split():
            with suppress(ValueError):
                times[order] = _time(dict(zip(order, parts, strict=True)), clocks[0])
        form = orders + str([part is None for part in clocks[0].groups()])
        places = [range(*day.span()), range(*clocks[0].span())]
        return (Reading(f"{day[0]} {clocks[0][0]}", times, form), places) if times else None
    return None


def _time(parts: dict[str, str], clock: re.Match[str]) -> datetime:
    hour, minute, second, half, zone = clock.groups()
    year = int(parts["y"]) + (2000 if len(parts["y"]) == 2 else 0)
    month = int(parts["m"]) if parts["m"].isdigit() else MONTHS.index(parts["m"][:3].lower()) + 1
    day = date(year, month, int(parts["d"]))
    if (
        len(parts["y"]) == 1
        or not 1970 <= year <= date.today().year + 1
        or (half and int(hour) > 12)
    ):
        raise ValueError("no camera's time")
    at = time(to_24_hours(int(hour), half), int(minute), int(second or 0))
    return datetime.combine(day, at, parse_offset(zone) if zone else None)


class BannerReader:
    """Reads one camera's banners in turn, and looks first where the time last stood."""

    def __init__(self) -> None:
        self._boxes: list[Box] = []
        self._known: tuple[tuple[int, ...], str] | None = None  # the picture's shape, and the form
        self._last: tuple[NDArray[np.int16], Reading] | None = None  # with the boxes' pixels

    def read(self, pixels: Pixels) -> Reading | None:
        """Return the time in an RGB picture's banner, if it has a legible one."""
        earlier = None
        if self._known and self._known[0] == pixels.shape:
            cuts = [pixels[top:bottom, left:right] for left, top, right, bottom in self._boxes]
            now = np.concatenate([cut.ravel() for cut in cuts]).astype(np.int16)
            if self._last and np.abs(now - self._last[0]).max() <= _UNCHANGED_LEVELS:
                return self._last[1]
            earlier, _ = _read_boxes(pixels, self._boxes)
            if earlier and earlier.form == self._known[1] and earlier.confidence >= _CERTAIN:
                self._last = now, earlier
                return earlier
        for boxes in _text_boxes(pixels):
            reading, used = _read_boxes(pixels, boxes)
            if not reading:
                continue
            if earlier and earlier.form == reading.form:
                # Two cuts of a doubtful banner must agree.
                best = max(earlier, reading, key=lambda one: one.confidence)
                return best if earlier.times == reading.times else None
            # A number without its zero will grow, and then no longer fit its box.
            if reading.confidence >= _CERTAIN and not re.search(r"(?<!\d)\d(?!\d)", reading.text):
                self._boxes, self._known, self._last = used, (pixels.shape, reading.form), None
            return reading
        return None


def read_stills(paths: Sequence[str]) -> list[Reading | Failure | None]:
    """Read the banners of some image files, which are mostly one camera's."""
    reader = BannerReader()
    outcomes: list[Reading | Failure | None] = []
    for path in paths:
        try:
            picture = Picture(path)
            shrink = largest_shrink(picture.size[0] / _READING_WIDTH_PX)
            outcomes.append(reader.read(picture.pixels(shrink)))
        except FrameError as error:
            outcomes.append(error.verdict)
    return outcomes


@cache
def _ocr(*, finds_text: bool) -> Any:
    """Return RapidOCR with only its detector, or only its recogniser, on one thread."""
    from rapidocr import RapidOCR

    return RapidOCR(
        params={
            "Global.use_det": finds_text,
            "Global.use_rec": not finds_text,
            "Global.use_cls": False,
            "Global.return_word_box": True,  # which has each character's probability
            "Global.use_preprocess_img": False,
            "Global.use_vertical_padding": False,
            "Global.log_level": "critical",
            "Det.limit_type": "max",
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )


def _text_boxes(pixels: Pixels) -> Iterator[list[Box]]:
    """Yield the boxes of the text in the lower edge, and then of that in the upper."""
    height, width = pixels.shape[:2]
    edge, scale = max(round(height * _EDGE_SHARE), 1), _SEARCH_WIDTH_PX / max(width, height)
    margin = 16  # the detector misses text that touches the border
    for top in height - edge, 0:
        size = max(round(width * scale), 32), max(round(edge * scale), 32)
        strip = np.pad(resize(pixels[top : top + edge], size), [(margin,), (margin,), (0,)], "edge")
        found = _ocr(finds_text=True)(strip).boxes
        boxes = []
        for corners in () if found is None else found:
            corners = (corners - margin) * (width / size[0], edge / size[1]) + (0, top)
            corners = corners.round().clip(0, (width, height)).astype(int)
            (left, upper), (right, lower) = corners.min(0).tolist(), corners.max(0).tolist()
            if right - left > lower - upper > 0:
                boxes.append((left, upper, right, lower))
        yield _in_reading_order(boxes)


def _in_reading_order(boxes: list[Box]) -> list[Box]:
    lines: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box[1] + box[3]):
        if not lines or (box[1] + box[3]) / 2 > lines[-1][0][3]:
            lines.append([])
        lines[-1].append(box)
    return [box for line in lines for box in sorted(line)]


def _read_boxes(pixels: Pixels, boxes: Sequence[Box]) -> tuple[Reading | None, list[Box]]:
    """Return the time in the boxes' text, and the boxes that hold it."""
    texts, probabilities = [], []
    for left, top, right, bottom in boxes:
        found = _ocr(finds_text=False)(pixels[top:bottom, left:right, ::-1].copy())
        own = found.txts[0] if found.txts else ""
        texts.append("".join(unicodedata.normalize("NFKC", letter)[0] for letter in own) + " ")
        probabilities += [*(found.word_results[0].confs if own else ()), 1.0]
    text = "".join(texts)
    if not (parsed := parse_banner(text)):
        return None, []
    reading, spans = parsed
    places = [place for span in spans for place in span if text[place].isalnum()]
    confidence = min(probabilities[place] for place in places if text[place].isdigit())
    starts = pairwise(accumulate(map(len, texts), initial=0))
    used = [
        box
        for box, (start, end) in zip(boxes, starts, strict=True)
        if any(start <= place < end for place in places)
    ]
    return (reading._replace(confidence=confidence), used) if confidence >= _LEGIBLE else (None, [])


def banner_times(
    series: Mapping[str, Sequence[Reading | None]], date_order: str | None
) -> dict[str, list[datetime | None] | UsageError]:
    """Return the times of each film or series of stills from one folder, by a path that names it.

    A series whose order of day and month stays open gets an error in place of its times.
    """
    forms = {path: _commonest_form(readings) for path, readings in series.items()}
    whole = {
        path: [one.times for one in readings if one and one.form == forms[path]]
        for path, readings in series.items()
    }

    @cache
    def order_of_folder(form: str) -> str | None:
        return _order([whole[path] for path in series if forms[path] == form], date_order)

    times: dict[str, list[datetime | None] | UsageError] = {}
    for path, readings in series.items():
        order = _order([whole[path]], date_order) or order_of_folder(forms[path])
        in_doubt = [one for one in readings if one and len(set(one.times.values())) > 1]
        if order or not in_doubt:
            times[path] = _checked_times(readings, forms[path], order or "")
        else:
            choices = " or ".join(setting("date_order", order) for order in in_doubt[0].times)
            times[path] = UsageError(
                f"The banner of {path} says {in_doubt[0].text}, which can be read in several ways. "
                f"Give the order of day, month and year: {choices}."
            )
    return times


def _order(series: Sequence[Sequence[Mapping[str, datetime]]], given: str | None) -> str | None:
    """Return the order of day, month and year that fits the readings, or None if several do.

    An order is ruled out by dates that are impossible in it. Failing that, a series that runs
    through a night shows which number is the day.
    """
    readings = list(chain.from_iterable(series))
    fits = Counter(chain.from_iterable(readings))
    misreadings = len(readings) // 10
    orders = [order for order, count in fits.items() if count >= len(readings) - misreadings]
    if given in orders:
        return given
    if orders and all(len({times.get(order) for order in orders}) == 1 for times in readings):
        return orders[0]
    through_a_night = {
        order
        for before, after in chain.from_iterable(map(pairwise, series))
        for order in before.keys() & after.keys() & set(orders)
        if before[order].date() < after[order].date() and after[order] - before[order] < _NIGHT
    }
    return through_a_night.pop() if len(through_a_night) == 1 else None


def _checked_times(
    readings: Sequence[Reading | None], form: str, order: str
) -> list[datetime | None]:
    """Return the times of consecutive frames, without those that their neighbours put in doubt.

    A reading must have its camera's form and must not fall outside those before and after it.
    Unless it keeps the camera's interval, each of its digits must also be certain.
    """
    rows: list[list[int]] = []
    times: list[datetime] = []
    is_certain: list[bool] = []
    for row, one in enumerate(readings):
        if one and one.form == form and (moment := one.times.get(order)):
            if times and moment == times[-1]:  # a repeated frame is no second witness
                rows[-1].append(row)
                is_certain[-1] |= one.confidence >= _CERTAIN
            else:
                rows.append([row])
                times.append(moment)
                is_certain.append(one.confidence >= _CERTAIN)
    steps = [after - before for before, after in pairwise(times)]
    forwards = [step for step in steps if step > timedelta()]
    is_ordered = len(steps) - len(forwards) <= max(1, len(steps) // 5)
    interval = median_low(forwards) if len(forwards) > 2 else None
    on_time = [interval is not None and abs(step - interval) <= _CLOCK_JITTER for step in steps]

    checked: list[datetime | None] = [None] * len(readings)
    for place, moment in enumerate(times):
        keeps_interval = any(on_time[max(place - 1, 0) : place + 1])
        if keeps_interval or (is_certain[place] and not (is_ordered and _is_stray(times, place))):
            for row in rows[place]:
                checked[row] = moment
    return checked


def _is_stray(times: Sequence[datetime], place: int) -> bool:
    """Tell a time that breaks its neighbours' order. After a reset, the next ones follow it."""
    before, after = times[max(place - 1, 0) : place], times[place + 1 : place + 2]
    if before and after:
        return before[0] < after[0] and not before[0] < times[place] < after[0]
    if before:
        return times[place] < before[0] and times[max(place - 2, 0)] > times[place]
    return bool(after) and times[place] > times[min(place + 2, len(times) - 1)]


def _commonest_form(readings: Sequence[Reading | None]) -> str:
    return mode([one.form for one in readings if one] or [""])
