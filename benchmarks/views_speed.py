"""What following, many regions and season-map cost, beside plain greenness. About 40 seconds.

usage: python benchmarks/views_speed.py SHARED
"""

import os
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from speed import cost, phenocli

from phenocli.frames.pictures import Picture
from phenocli.views.matching import Thumbnail
from phenocli.views.region_files import Outline, RegionsFile
from phenocli.views.regions import Reference

FRAMES_A_DAY, BASELINE_FRAMES = 32, 48  # half-hourly from 04:00 to 20:00


def make_year(folder, sources):
    """Let each real frame, with the camera's real moves, stand for a whole day."""
    folder.mkdir()
    for source in sources:
        day = datetime.strptime(source.stem[7:17], "%Y_%m_%d")
        for number in range(FRAMES_A_DAY):
            taken = day + timedelta(hours=4, minutes=30 * number)
            os.symlink(source.resolve(), folder / f"site_{taken:%Y_%m_%d_%H%M%S}.jpg")
    return folder


def crowns(frame, count, target):
    """Write `count` ovals that together fill the lower half of the view."""
    side, angles = round(count**0.5), np.linspace(0, 2 * np.pi, 12, endpoint=False)
    oval = (np.column_stack([np.cos(angles), np.sin(angles)]) + 1) / 2
    outlines = [
        Outline(f"tree{n}", "", [(oval + divmod(n, side)) / side * (1240, 500) + (30, 430)])
        for n in range(count)
    ]
    RegionsFile(Reference.of(Thumbnail.of(Picture(str(frame)))), outlines).write(target)
    return target


def main(shared, scratch):
    duke = shared / "data/frames/dukehw"
    sources, mask = sorted(duke.glob("images/*.jpg")), duke / "ROI/example_DB_0001_01.tif"
    year, few = make_year(scratch / "year", sources), scratch / "few"
    few.mkdir()
    for path in sorted(year.iterdir())[:: len(sources) * FRAMES_A_DAY // BASELINE_FRAMES]:
        os.symlink(path.resolve(), few / path.name)
    plain = cost(sys.executable, shared / "baselines/greenness.py", few, mask, repeats=1).cpu_s
    plain *= len(sources) * FRAMES_A_DAY / BASELINE_FRAMES

    def greenness(roi):
        return phenocli("greenness", year, "--roi", roi, repeats=1).cpu_s

    masked = greenness(mask)
    print(f"greenness is {plain / masked:.1f} times as fast as its baseline (target: 10 or more)")
    one, hundred = (greenness(crowns(sources[0], n, scratch / f"{n}.json")) for n in (1, 100))
    print(f"100 regions cost {hundred / one:.2f} times one (target: 2 or less)")
    mapped = phenocli("season-map", year, "--out", scratch / "map.png", repeats=1).cpu_s
    print(f"season-map costs {mapped / masked:.2f} times greenness (target: 1.5 or less)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
