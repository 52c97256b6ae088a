"""One predicted date."""

from dataclasses import dataclass
from datetime import date

from phenocli.forecasting.data import Target

COLUMNS = (
    *("site", "year", "species", "phase", "doy", "date", "earliest", "latest"),
    *("method", "weather_until", "reason"),
)


@dataclass(frozen=True)
class Forecast:
    site: str
    year: int
    target: Target
    method: str
    day: date | None = None
    earliest: date | None = None  # with `latest`, a 90 % interval
    latest: date | None = None
    reason: str = ""  # why there is no day
    weather_until: date | None = None  # set if past years' weather completed the season
    scenarios: tuple[date, ...] = ()  # the day under each of those years
    skips_day_zero: bool = False  # phenor's labels go from -1, for 31 December, straight to 1

    def cells(self) -> list[str]:
        doy = ""
        if self.day:
            number = (self.day - date(self.year, 1, 1)).days + 1
            doy = str(number - (self.skips_day_zero and number < 1))
        day, earliest, latest, until = (
            when.isoformat() if when else ""
            for when in (self.day, self.earliest, self.latest, self.weather_until)
        )
        dates = doy, day, earliest, latest
        return [self.site, str(self.year), *self.target, *dates, self.method, until, self.reason]
