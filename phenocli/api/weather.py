"""Fetching weather."""

import polars as pl

from phenocli.api.outputs import check_outputs, table_target
from phenocli.api.parameters import camera_config, public
from phenocli.errors import UsageError, check_range, logger_of, setting
from phenocli.tables.reader import FilePath
from phenocli.tables.schema import WEATHER
from phenocli.tables.writer import STANDARD_OUTPUT, write_table
from phenocli.weather import open_meteo

log = logger_of(__name__)


@public
def fetch_weather(
    *,
    lat: float | None = None,
    lon: float | None = None,
    url: str | None = None,
    key: str | None = None,
    camera: str | None = None,
    config: FilePath | None = None,
    out: FilePath | None = None,
) -> pl.DataFrame:
    """Fetch 20 past years of daily weather and the 16-day forecast from Open-Meteo.

    The coordinates are sent to it. Its free service is for non-commercial use.

    Args:
        url: Another server of Open-Meteo's API, such as `http://localhost:8080`. Default: the
            environment's `OPEN_METEO_URL`, or else Open-Meteo itself.
        key: The API key of a paid plan or of that server. Default: the environment's
            `OPEN_METEO_API_KEY`.
        camera: The camera in `config`.
        out: The file to bring up to date. Only what it lacks is asked for.

    Returns:
        A row a day: `date`, `tmean`, `tmin`, `tmax` (degrees C), `precip` (mm), `is_forecast`,
        `latitude` and `longitude`.
    """
    configured = camera_config(config, camera)
    lat = configured.get("lat") if lat is None else lat
    lon = configured.get("lon") if lon is None else lon
    if lat is None or lon is None:
        raise UsageError(f"Give the place with {setting('lat')} and {setting('lon')}.")
    check_range("lat", lat, -90, 90)
    check_range("lon", lon, -180, 180)
    check_outputs({"out": out})
    server = open_meteo.Server.of(url or configured.get("weather_url"), key)
    target = table_target(out)
    table = open_meteo.update(None if target == STANDARD_OUTPUT else target, lat, lon, server)
    if target == STANDARD_OUTPUT:
        write_table(table, target, WEATHER)
    log.info(
        "Weather from %s to %s, of which %d day(s) are a forecast. %s",
        *(table["date"][0], table["date"][-1], table["is_forecast"].sum(), open_meteo.CREDIT),
    )
    return table
