"""A server of Open-Meteo's API on loopback, written from its documentation. It can also fail."""

import json
import math
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

ARCHIVE_DELAY_DAYS = 5
FORECAST_OFFSET_C = 0.5  # so that a test can tell which endpoint a day came from


def true_mean(day):
    season = math.cos((day.timetuple().tm_yday - 15) / 58.13)
    return round(9 - 10 * season + 2 * math.sin(day.toordinal() / 9), 1)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        endpoint = urlsplit(self.path).path.removeprefix("/v1/")
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.asked.append((endpoint, query))
        faults = self.server.faults.get(endpoint, [])
        fault = faults.pop(0) if faults else None
        with suppress(ConnectionError):
            if fault == "stall":
                self.server.closing.wait()
            elif isinstance(fault, tuple):
                self.reply(*fault)
            elif fault != "hang up":
                self.reply(200, json.dumps(self.weather(endpoint, query)), fault)

    def weather(self, endpoint, query):
        today = self.server.today
        if endpoint == "archive":
            first, last = (date.fromisoformat(query[f"{end}_date"]) for end in ("start", "end"))
            known_until, offset = today - timedelta(ARCHIVE_DELAY_DAYS), 0
        else:
            first = today - timedelta(int(query["past_days"]))
            last = today + timedelta(int(query["forecast_days"]) - 1)
            known_until, offset = last, FORECAST_OFFSET_C
        days = [first + timedelta(n) for n in range((last - first).days + 1)]
        is_null = [day > known_until or day in self.server.nulls for day in days]
        values = {
            "temperature_2m_mean": lambda day: true_mean(day) + offset,
            "temperature_2m_min": lambda day: true_mean(day) + offset - 4,
            "temperature_2m_max": lambda day: true_mean(day) + offset + 4,
            "precipitation_sum": lambda day: day.day % 3,
        }
        names = query["daily"].split(",")
        return {
            "utc_offset_seconds": 0,
            "daily_units": {name: "°C" if "temp" in name else "mm" for name in names},
            "daily": {"time": list(map(str, days))}
            | {
                name: [
                    None if null else round(values[name](day), 1)
                    for day, null in zip(days, is_null, strict=True)
                ]
                for name in names
            },
        }

    def reply(self, status, text, fault=None):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if fault == "trickle":
            while not self.server.closing.wait(0.02):
                self.wfile.write(b" ")
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """`faults` has a list for each endpoint: a word, or a status and a body, for each request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.today = datetime.now(UTC).date()
        server.asked, server.faults, server.nulls = [], {}, set()
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
