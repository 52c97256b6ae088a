"""The time stamp in a frame's path, and the zones and offsets of cameras' clocks."""

import os
import re
from calendar import isleap
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from phenocli.errors import UsageError, setting, suggest
from phenocli.tables.times import MONTHS, to_24_hours

_OFFSET = re.compile(r"(?:UTC|GMT|Z)?\s*(?:([-+\u2212])(\d\d?)(?::?([0-5]\d))?)?", re.IGNORECASE)


def parse_offset(text: str) -> timezone:
    """Read `UTC`, `UTC-5`, `+0530` or `-05:00`. West of Greenwich is negative."""
    found = _OFFSET.fullmatch(text.strip())
    if not found or not found[0] or int(found[2] or 0) > 14:
        raise ValueError(f"{text!r} is not a UTC offset")
    offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    return timezone(offset if found[1] == "+" else -offset)


def parse_zone(text: str) -> tzinfo:
    try:
        return parse_offset(text)
    except ValueError:
        pass
    try:
        if text != "localtime":  # the computer's own zone says nothing about the camera
            return ZoneInfo(text)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    names = available_timezones() - {"localtime"}
    for name in names:
        if name.lower() == text.strip().lower():
            return ZoneInfo(name)
    raise UsageError(
        f"Unknown time zone {text!r}.{suggest(text, names)} "
        "Give a name such as Europe/Warsaw or an offset such as UTC-5."
    )


_CODES = {
    "Y": r"(?P<Y>(?:19|20)\d\d)",
    "y": r"(?P<y>\d\d)",
    "m": r"(?P<m>\d\d)",
    "b": rf"(?P<b>(?i:{'|'.join(MONTHS)}))[a-z]*",
    "d": r"(?P<d>\d\d)",
    "j": r"(?P<j>\d{3})",
    "H": r"(?P<H>\d\d)",
    "I": r"(?P<H>\d\d?)",
    "M": r"(?P<M>\d\d)",
    "S": r"(?P<S>\d\d)",
    "f": r"\d{1,6}",
    "p": r"(?P<p>[AaPp])[Mm]",
    "z": r"(?P<z>Z|UTC|GMT|[-+]\d\d:?\d\d)",
    "s": r"(?P<s>\d{9,10})",
    "%": "%",
}
_CODES["B"] = _CODES["b"]

_DATE = r"(?<!\d)%Y(?P<date_gap>[-_.]?)%m(?P=date_gap)%d"
_FOLDER_DATE = r"(?<!\d)%Y(?P<date_gap>[-_./]?)%m(?P=date_gap)%d/"
_CLOCK = r"%H(?P<clock_gap>[-_.:]?)%M(?P=clock_gap)%S"
_GAP = r"(?:[-_ T.]{1,3}| at )"
# After `_`, a minus and four digits are as likely a counter: only ISO's `T` makes them an offset.
_ZONE = (
    r"(?:[ _]?%p(?![A-Za-z]))?"
    r"(?:[ _]?(?P<z>(?:Z|UTC|GMT)(?![A-Za-z])(?:[-+]\d\d?(?::?\d\d)?)?|\+\d\d:?\d\d"
    r"|(?<=T\d{6})-\d\d:?\d\d|(?<=T\d\d.\d\d.\d\d)-\d\d:?\d\d)(?!\d))?"
)
_END = rf"(?!\d){_ZONE}"

# Tried in order on the file's name. The first that matches decides, even if its date is impossible.
_NAME_FORMS = (
    r"(?<!\d)%Y_%m_%d_%H%M%S(?=\.[A-Za-z]+$)",  # PhenoCam
    r"^PXL_%Y%m%d_%H%M%S\d{3}(?P<utc>)",  # Pixel
    rf"{_DATE}_\d{{3}}_{_CLOCK}{_END}",  # Dahua's channel, SITES' day of year
    rf"(?<!\d)%Y%m%d%H%M%S(?:\d{{2,3}})?{_END}",  # Hikvision, Reolink, motion
    rf"{_DATE}{_GAP}{_CLOCK}(?:\.?\d{{3}})?{_END}",  # Android, Mobotix, camtrapR, ISO 8601
    rf"{_DATE}{_GAP}%I[-_.:]%M[-_.:]%S{_END}",  # an hour without its zero
    rf"{_DATE}_\d{{3}}_%H%M{_END}",  # SITES
    r"^(?:IMG|DSC)_\d{8}_\d{4}(?!\d)",  # a date and a counter, which is no time
    rf"(?<!\d\d[-_.]\d\d[-_.]){_DATE}{_GAP}%H[-_.:h]?%M{_END}",  # no seconds
    rf"(?<!\d)(?=20(?:1[3-9]|[2-9]))%Y%m%d%H%M{_END}",  # before 2013 it may be yymmddHHMMSS
    rf"(?<!\d)%Y_%j_%H%M%S?{_END}",  # PEN
    r"(?<!\d)(?<!\d[-_.])%y-%m-%d_%H-%M-%S-\d\d(?!\d)",  # Axis
    # Epoch seconds, from 2011: smaller numbers may be raspistill's mmddHHMMSS.
    r"(?:^|[-_ ]|^[A-Za-z]+)(?=1[3-9]\d{8})%s(?:\.?\d{3})?\.[A-Za-z]+$",
)
# Tried next, on the whole path.
_FOLDER_FORMS = (
    rf"{_FOLDER_DATE}(?:\d{{3}}/jpg/)?%H/%M/%S(?!\d)[^/]*$",  # Dahua, old motion
    rf"{_FOLDER_DATE}(?:\d{{3}}/jpg/)?%H/%M\.%S(?!\d)[^/]*$",  # Dahua, a folder an hour
    # motionEye, Lorex. 000123 is more likely a counter than a time.
    rf"{_FOLDER_DATE}(?:pic_\d+/)?(?!000\d{{3}}){_CLOCK}{_END}[^/]*$",
    rf"{_FOLDER_DATE}%H%M_[a-z]{{2}}\.[A-Za-z]+$",  # foto-webcam
)


def _compile(form: str) -> re.Pattern[str]:
    return re.compile(re.sub("%(.)", lambda code: _CODES[code[1]], form), re.ASCII)


_NAME_PATTERNS = tuple(map(_compile, _NAME_FORMS))
_FOLDER_PATTERNS = tuple(map(_compile, _FOLDER_FORMS))


class PathStamp(NamedTuple):
    time: datetime  # aware if the path fixes the instant
    prefix: str  # what the file's name has before the stamp
    folders: int  # how many of the folders above the file the stamp reaches into


def stamp_in_path(path: str) -> PathStamp | None:
    """Read a known form of time stamp. None if there is none, or no certain one."""
    name = path[path.rfind(os.sep) + 1 :]
    for pattern in _NAME_PATTERNS:
        if found := pattern.search(name):
            return _stamp(found)
    for pattern in _FOLDER_PATTERNS:
        if found := pattern.search(path.replace(os.sep, "/")):
            return _stamp(found)
    return None


class TimeFormat:
    """A user's `time_format`: strftime codes, found anywhere in the name or across folders."""

    def __init__(self, text: str) -> None:
        self.text = text
        codes = set(re.findall("%(.?)", text))
        if unknown := codes - _CODES.keys():
            known = " ".join(f"%{code}" for code in _CODES)
            raise UsageError(
                f"{setting('time_format')} has no code %{min(unknown)}. It knows {known}."
            )
        has_day = "j" in codes or ("d" in codes and codes & set("mbB"))
        if "s" not in codes and not (codes & set("Yy") and has_day and codes & set("HI")):
            raise UsageError(
                f"{setting('time_format')} {text!r} must give year, day and hour, "
                "as in %d-%m-%Y_%H%M."
            )
        literal = re.sub("%.|[^%]+", lambda m: m[0] if m[0][0] == "%" else re.escape(m[0]), text)
        # The last digit field may not stop in the middle of a number, nor the first start there.
        start, end = r"(?<!\d)" * text.startswith("%"), r"(?!\d)" * (text[-2:-1] == "%")
        try:
            self._pattern = _compile(f"{start}{literal}{end}(?=[^/]*$)")
        except re.error as error:
            raise UsageError(f"{setting('time_format')} {text!r} gives one field twice.") from error

    def stamp_in_path(self, path: str) -> PathStamp | None:
        found = self._pattern.search(path.replace(os.sep, "/"))
        return _stamp(found) if found else None


def _stamp(found: re.Match[str]) -> PathStamp | None:
    try:
        time = _time(found.groupdict())
    except (KeyError, ValueError):
        return None
    folders = found.string.count("/", found.start())
    prefix = "" if folders else found.string[: found.start()].rpartition("/")[2]
    return PathStamp(time, prefix, folders)


def _time(fields: dict[str, str]) -> datetime:
    if "s" in fields:
        return datetime.fromtimestamp(int(fields["s"]), UTC)
    year = int(fields["Y"]) if "Y" in fields else 2000 + int(fields["y"])
    hour = to_24_hours(int(fields["H"]), fields.get("p"))
    clock = hour, int(fields.get("M") or 0), int(fields.get("S") or 0)
    zone = UTC if "utc" in fields else parse_offset(fields["z"]) if fields.get("z") else None
    if "j" in fields:
        if not 1 <= int(fields["j"]) <= 365 + isleap(year):
            raise ValueError("no such day of the year")
        return datetime(year, 1, 1, *clock, tzinfo=zone) + timedelta(int(fields["j"]) - 1)
    month = MONTHS.index(fields["b"].lower()) + 1 if "b" in fields else int(fields["m"])
    return datetime(year, month, int(fields["d"]), *clock, tzinfo=zone)
