"""Score the clock check on real frames, as they are and with a known fault put in.

Usage: python benchmarks/health_accuracy.py SHARED_FOLDER
"""

import re
import sys
from collections import defaultdict
from datetime import timedelta, timezone
from functools import cache
from pathlib import Path

from astral import Observer
from astral.sun import elevation

from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture
from phenocli.frames.sun import CIVIL_ELEVATION_DEG, Site
from phenocli.frames.timestamps import stamp_in_path
from phenocli.nightly.health.days import Sighting, summarise_day
from phenocli.nightly.health.rules import examine
from phenocli.nightly.thumbnails import LookReader

SITES = {  # latitude, longitude, hours east of UTC
    "dukehw/images": (35.97, -79.10, -5),
    "millhaft/images": (52.80, -2.30, 0),
    "canadaojp/images": (53.92, -104.69, -6),
    "canadaojp/full_size": (53.92, -104.69, -6),
    "neon_cper/images": (40.82, -104.75, -7),
    "amos_daynight/images/cam09": (33.45, -112.07, 0),
    "amos_daynight/images/cam11": (19.44, -99.15, 0),
    "amos_daynight/images/cam14": (49.89, 10.89, 0),
    "amos_daynight/images/cam16": (45.44, 10.99, 0),
}
ZONE_ERRORS_H = (0, 1, -1, 2, -2, 3, -3, 6, -6, 9, -9, 12)


@cache
def look_of(path):
    return LookReader().measure(Picture(str(path)), Frame(str(path)))


def finding(kind, looks, place, error_h=0):
    """Return the finding of `kind` for frames given as {path: Look}."""
    zone = timezone(timedelta(hours=place[2] - error_h))
    days = defaultdict(list)
    for path, seen in looks.items():
        time = stamp_in_path(str(path)).time
        sun = elevation(Observer(*place[:2]), time.replace(tzinfo=zone), with_refraction=False)
        look = seen if sun > CIVIL_ELEVATION_DEG else None
        reason = "night" if not look else "" if look.colour else "infrared"
        days[time.date()].append(Sighting(time, sun, path.stat().st_size, reason, look))
    findings = examine(
        {day: summarise_day(sightings) for day, sightings in days.items()},
        Site(*place[:2], zone),
        today=max(days),
        undated=0,
    )
    return next((found for found in findings if found.kind == kind), None)


def score_clock(name, paths, place):
    looks, answers = {path: look_of(path) for path in paths}, []
    for error_h in ZONE_ERRORS_H:
        alarm = finding("wrong_clock", looks, place, error_h)
        said = alarm and re.search(r"likely ([\d.]+) h (\w+)", alarm.evidence)
        hours = said and float(said[1]) * (1 if said[2] == "ahead" else -1)
        answers.append(f"{error_h:+}: {f'{hours:+g}' if said else '-'}")
    print(f"{name}:", ", ".join(answers))


def main(shared):
    frames = {name: sorted((shared / "data/frames" / name).glob("*.jpg")) for name in SITES}
    print("Clock: hours ahead, as put in and as reported")
    whole_day = [path for path in frames["canadaojp/images"] if "2024_01_01" in path.name]
    score_clock("canadaojp, one whole day", whole_day, SITES["canadaojp/images"])
    for name, place in SITES.items():
        score_clock(name, frames[name], place)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
