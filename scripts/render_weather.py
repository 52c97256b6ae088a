"""Write sample_images/weather.csv and dates.csv: synthetic weather and lime flowering dates.

Usage: python scripts/render_weather.py FOLDER
"""

import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np

FIRST, LAST = date(2012, 1, 1), date(2023, 5, 10)
DEGREE_DAYS_TO_FLOWER = 690  # above 5 C, from 1 January


def main(folder):
    random = np.random.default_rng(11)
    weather, dates = ["date,tmin,tmax"], ["site,year,species,phase,doy"]
    anomaly, warmth, needed = 0.0, 0.0, 0.0
    for offset in range((LAST - FIRST).days + 1):
        day = FIRST + timedelta(offset)
        doy = day.timetuple().tm_yday
        anomaly = 0.82 * anomaly + random.normal(0, 1.9)
        summer = -np.cos(2 * np.pi * (doy - 17) / 365.25)
        mean, half_range = 9.6 + 10 * summer + anomaly, 4 + 1.6 * summer + random.normal(0, 0.6)
        weather.append(f"{day},{mean - half_range:.1f},{mean + half_range:.1f}")
        if doy == 1:
            warmth, needed = 0.0, DEGREE_DAYS_TO_FLOWER + random.normal(0, 25)
        warmth += max(mean - 5, 0)
        if warmth >= needed:
            needed = np.inf
            if day.year >= 2015:
                dates.append(f"lime,{day.year},Tilia cordata,flowering_start,{doy}")
    for name, lines in (("weather.csv", weather), ("dates.csv", dates)):
        (folder / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
