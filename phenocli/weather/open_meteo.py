"""Keeping a file of daily weather up to date from Open-Meteo's archive and forecast."""

import http.client
import json
import os
import re
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl

from phenocli import __version__
from phenocli.errors import InputError, UsageError, logger_of
from phenocli.tables.reader import read_table
from phenocli.tables.schema import WEATHER
from phenocli.tables.writer import write_table
from phenocli.weather.units import PRECIPITATION, TEMPERATURE

log = logger_of(__name__)

CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0), with ERA5 from Copernicus."
PAST_YEARS = 20  # as many as a forecast completes a season with

_VARIABLES = {
    "tmean": "temperature_2m_mean",
    "tmin": "temperature_2m_min",
    "tmax": "temperature_2m_max",
    "precip": "precipitation_sum",
}
_HOSTS = {"archive": "archive-api.open-meteo.com", "forecast": "api.open-meteo.com"}
# The archive's default changes its model in 2017, which would put a step into the record.
_ARCHIVE_MODEL = "era5_seamless"
_FORECAST_DAYS = 16  # the most that it gives
_RECENT_DAYS = 14  # the forecast's past days stand in for the archive, which is 5 days behind
_DECIMALS = 3  # of a degree, some 100 m: Open-Meteo corrects for height on a 90 m grid
_TIMEOUT_S = 60  # for each request
_LIMIT_WAIT_S = 61  # the free service counts calls by the minute
_MAX_REPLY_BYTES = 2**23  # 20 years are 0.3 MB


class FetchError(InputError):
    """The server gave no usable answer."""


class UnavailableError(FetchError):
    """The server is down or has had enough, so there is no use in asking for another place."""


class Place(NamedTuple):
    latitude: float
    longitude: float


@dataclass(frozen=True)
class Server:
    """Open-Meteo itself, or with `url` another server of its API."""

    url: str | None
    key: str | None = field(repr=False)

    @classmethod
    def of(cls, url: str | None, key: str | None = None) -> Self:
        """What is not given comes from the environment, which keeps a key out of shared files."""
        url = url or os.environ.get("OPEN_METEO_URL") or None
        if url and not re.fullmatch(r"https?://[^?@\s]+", url):
            raise UsageError("Give the weather server as http://localhost:8080, without a key.")
        return cls(url, key or os.environ.get("OPEN_METEO_API_KEY"))

    def address(self, endpoint: str) -> str:
        """Return the address of the `archive` or of the `forecast`."""
        if self.url is None:
            return f"https://{'customer-' if self.key else ''}{_HOSTS[endpoint]}/v1/{endpoint}"
        return re.sub(r"(/v1(/archive|/forecast)?)?/*$", "", self.url) + f"/v1/{endpoint}"

    def days(self, endpoint: str, place: Place, **span: object) -> pl.DataFrame:
        """Return the days that have a mean temperature, and which of them are not yet over."""
        query = place._asdict() | {"daily": ",".join(_VARIABLES.values()), "timezone": "auto"}
        query |= span | ({"apikey": self.key} if self.key else {})
        address = self.address(endpoint)
        host = address.split("/")[2]
        try:
            try:
                reply = _get(f"{address}?{urllib.parse.urlencode(query)}")
            except UnavailableError as error:
                if "minutely" not in str(error).lower():
                    raise
                log.info("Waiting a minute, for the limit of calls at %s.", host)
                time.sleep(_LIMIT_WAIT_S)
                reply = _get(f"{address}?{urllib.parse.urlencode(query)}")
            return _parse(reply)
        except FetchError as error:
            cause = str(error).replace(self.key, "...") if self.key else str(error)
            cause = " ".join(re.sub(r"apikey=\S+", "apikey=...", cause).split())[:200].rstrip(".")
            raise type(error)(f"Cannot fetch weather from {host}: {cause}.") from None


def update(target: Path | None, latitude: float, longitude: float, server: Server) -> pl.DataFrame:
    """Fetch what `target` lacks, write it there, and return all its days.

    If a request fails, what came before it is still written.
    """
    place = Place(round(latitude, _DECIMALS), round(longitude, _DECIMALS))
    earlier = _read_earlier(target, place)
    replies: list[pl.DataFrame] = []
    try:
        for start, end in _spans_to_ask(earlier, datetime.now(UTC).date()):
            span = {"start_date": start, "end_date": end, "models": _ARCHIVE_MODEL}
            replies.append(server.days("archive", place, **span))
        coming = server.days(
            "forecast", place, past_days=_RECENT_DAYS, forecast_days=_FORECAST_DAYS
        )
        if not coming["is_forecast"].any():
            raise FetchError("The weather server has no forecast for the coming days.")
        replies.append(coming)
    finally:
        table = _merged([*replies, earlier], place)
        if target and any(map(len, replies)):
            write_table(table, target, WEATHER)
    return table


def _read_earlier(target: Path | None, place: Place) -> pl.DataFrame:
    """Read what an earlier fetch wrote, and refuse to touch any other file."""
    if not (target and target.is_file() and target.stat().st_size):
        return pl.DataFrame(schema=WEATHER.dtypes())
    advice = "Move it away, or fetch into another file."
    try:
        table = read_table(target, list(WEATHER.columns))
    except InputError as error:
        raise UsageError(f"{target} is not fetched weather, and would be lost. {advice}") from error
    earlier = table.typed(WEATHER)
    table.refuse(earlier["date"].is_null(), "date", "is missing. Delete the row.")
    for other in earlier.select(Place._fields).drop_nulls().unique().rows():
        # A spreadsheet may have saved fewer decimals.
        if max(abs(other[0] - place.latitude), abs(other[1] - place.longitude)) > 0.01:
            raise UsageError(f"{target} has the weather of {other[0]:g}, {other[1]:g}. {advice}")
    return earlier


def _spans_to_ask(earlier: pl.DataFrame, today: date) -> Iterator[tuple[date, date]]:
    """Yield the older days that are missing, if any, and those that the archive may have gained."""
    first, last = date(today.year - PAST_YEARS, 1, 1), today - timedelta(2)
    known = set(earlier.filter(~pl.col("is_forecast") & pl.col("tmean").is_not_null())["date"])
    recent = max(min(max(known, default=first), last) - timedelta(_RECENT_DAYS), first)
    older = (first + timedelta(days) for days in range((recent - first).days))
    if missing := [day for day in older if day not in known]:
        yield missing[0], missing[-1]
    yield recent, last


def _merged(tables: list[pl.DataFrame], place: Place) -> pl.DataFrame:
    """Take each cell from the first table that has it. A user's own columns stay."""
    rows = pl.concat(tables, how="diagonal_relaxed")
    days = rows.group_by("date").agg(pl.all().drop_nulls().first()).sort("date")
    own = [name for name in rows.columns if name not in WEATHER.columns]
    return days.with_columns(**place._asdict()).select(*WEATHER.columns, *own)


def _get(url: str) -> bytes:
    request = urllib.request.Request(url, headers={"User-Agent": f"phenocli/{__version__}"})
    deadline = time.monotonic() + _TIMEOUT_S
    try:
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response:
                return _read(response, deadline)
        except urllib.error.HTTPError as refusal:
            with refusal:
                kind = UnavailableError if refusal.code in (429, 502, 503, 504) else FetchError
                reason = _reason(_read(refusal, deadline)) or refusal.reason
                raise kind(f"{reason} (HTTP {refusal.code})") from None
    except OSError as error:
        cause = getattr(error, "reason", error)
        raise UnavailableError(getattr(cause, "strerror", None) or str(cause)) from None
    except (http.client.HTTPException, ValueError) as error:
        raise FetchError(f"the reply is cut short or garbled ({type(error).__name__})") from None


def _read(response: Any, deadline: float) -> bytes:
    """Read in pieces, since a server that trickles would never meet the socket's timeout."""
    body = bytearray()
    while piece := response.read1(2**16):
        body += piece
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
        if len(body) > _MAX_REPLY_BYTES:
            raise FetchError("the reply is far too long")
    return bytes(body)


def _reason(body: bytes) -> str:
    try:
        return str(json.loads(body)["reason"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _parse(body: bytes) -> pl.DataFrame:
    try:
        reply = json.loads(body)
        units: Mapping[str, str] = reply.get("daily_units", {})
        is_metric = all(
            units.get(name, "mm") in ("°C", "mm", "undefined") for name in _VARIABLES.values()
        )
        days = pl.DataFrame(
            {"date": list(map(date.fromisoformat, reply["daily"]["time"]))}
            | {ours: reply["daily"][theirs] for ours, theirs in _VARIABLES.items()},
            WEATHER.dtypes(["date", *_VARIABLES]),
        ).fill_nan(None)
        now = datetime.now(UTC) + timedelta(seconds=reply.get("utc_offset_seconds", 0))
    except (
        *(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError),
        pl.exceptions.PolarsError,
    ):
        raise FetchError(
            _reason(body) or "the reply is cut short, or is not daily weather"
        ) from None
    is_possible = pl.all_horizontal(
        pl.col("tmean", "tmin", "tmax").is_between(*TEMPERATURE.possible),
        pl.col("precip").is_between(*PRECIPITATION.possible),
    )
    if not (is_metric and days.select(is_possible.all()).item()):
        raise FetchError("the reply's values cannot be weather in °C and mm")
    return days.drop_nulls("tmean").with_columns(is_forecast=pl.col("date") >= now.date())
