"""Score the view and clock checks on real frames, as they are and with a known fault put in.

Usage: python benchmarks/health_accuracy.py SHARED_FOLDER

Every colour frame counts as kept, so fog reaches the view check too.
"""

import re
import sys
from collections import Counter, defaultdict
from datetime import timedelta, timezone
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
from astral import Observer
from astral.sun import elevation

from phenocli.frames.pictures import Picture
from phenocli.frames.sun import CIVIL_ELEVATION_DEG, Site
from phenocli.frames.timestamps import stamp_in_path
from phenocli.nightly.health.days import Sighting, noon_sighting, summarise_day
from phenocli.nightly.health.matching import compare_views
from phenocli.nightly.health.rules import examine
from phenocli.nightly.thumbnails import ViewReader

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
SHIFTS = ((10, 0), (-10, 0), (0, 10), (0, -10))
ZONE_ERRORS_H = (0, 1, -1, 2, -2, 3, -3, 6, -6, 9, -9, 12)
BANNER_SHARE = 0.15  # of the height; it stays in place, as it does when a camera is knocked
compare = cache(compare_views)


@cache
def view_of(path, move=(0, 0)):
    pixels = Picture(str(path)).pixels(1)
    height, width = pixels.shape[:2]
    matrix = np.array([[1, 0, move[0]], [0, 1, move[1]]], float)
    moved = cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    banner = slice(round(BANNER_SHARE * height)), slice(width // 3)
    moved[banner] = pixels[banner]
    picture = SimpleNamespace(pixels=lambda _: moved, size=(width, height))
    return ViewReader().measure(picture, SimpleNamespace(path=path))


def day_of(path):
    return stamp_in_path(str(path)).time.date()


def finding(kind, views, place, error_h=0):
    """Return the finding of `kind` for frames given as {path: View}."""
    zone = timezone(timedelta(hours=place[2] - error_h))
    days, thumbnails = defaultdict(list), {}
    for path, view in views.items():
        time = stamp_in_path(str(path)).time
        sun = elevation(Observer(*place[:2]), time.replace(tzinfo=zone), with_refraction=False)
        look = view.look if sun > CIVIL_ELEVATION_DEG else None
        reason = "night" if not look else "" if look.colour else "infrared"
        days[time.date()].append(Sighting(time, sun, path.stat().st_size, reason, look))
        thumbnails[time] = view.thumbnail
    noon = {day: thumbnails[seen.time] for day in days if (seen := noon_sighting(days[day]))}
    findings = examine(
        {day: summarise_day(sightings) for day, sightings in days.items()},
        Site(*place[:2], zone),
        today=max(days),
        undated=0,
        compare=lambda earlier, later: compare(noon[earlier], noon[later]),
    )
    return next((found for found in findings if found.kind == kind), None)


def real_move(earlier, later):
    """Measure a move by another method: one large patch, sought at full size."""
    old, new = (
        cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2LAB).astype(np.float32)
        for path in (earlier, later)
    )
    old, new = (lab - cv2.GaussianBlur(lab, (0, 0), len(lab) / 48) for lab in (old, new))
    top, reach = len(old) // 8, len(old) // 5
    patch = old[top + reach : -reach, reach:-reach]
    x, y = cv2.minMaxLoc(cv2.matchTemplate(new[top:], patch, cv2.TM_CCOEFF_NORMED))[3]
    return f"{x - reach} right, {y - reach} down"


def score_views(name, paths, place):
    """Run each night in turn: as it was, and with that day's frames moved by 10 px."""
    days = sorted({day_of(path) for path in paths if view_of(path).look.colour})
    alarms, found, tried, errors = [], 0, 0, []
    missed = Counter()
    for before, day in pairwise(days):
        views = {path: view_of(path) for path in paths if day_of(path) <= day}
        alarm = finding("view_shifted", views, place)
        if alarm and alarm.since == day:
            pair = [max(path for path in paths if day_of(path) == when) for when in (before, day)]
            alarms.append(f"  {alarm.evidence.split(' Before')[0]} By a patch: {real_move(*pair)}")
            continue
        for move in SHIFTS:
            moved = {path: view_of(path, move) for path in paths if day_of(path) == day}
            alarm, tried = finding("view_shifted", views | moved, place), tried + 1
            if alarm and alarm.since == day:
                found += 1
                errors.append(abs(int(re.search(r"moved (\d+) px", alarm.evidence)[1]) - 10))
            else:
                missed[str(day)] += 1
    print(
        f"{name}: {len(alarms)} alarms in {len(days) - 1} nights; {found} of {tried} shifts found "
        f"the same night, median error {np.median(errors):g} px",
        *alarms,
        f"  missed: {dict(missed)}",
        sep="\n",
    )


def score_clock(name, paths, place):
    views, answers = {path: view_of(path) for path in paths}, []
    for error_h in ZONE_ERRORS_H:
        alarm = finding("wrong_clock", views, place, error_h)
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
    print("\nView")
    for name, place in SITES.items():
        if not name.startswith("amos"):
            score_views(name, frames[name], place)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
