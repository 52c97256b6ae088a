"""Time the frame commands on a camera-year of 50,000 rows, and on ten times that.

Usage: python benchmarks/scale.py SHARED_FOLDER [OPEN_ONE_IN]

A frame's decoding costs the same at any number, and speed.py has it. So by default the stages open
one frame in 500 and pass the other rows on. With 1 they open all, which takes hours.
"""

import csv
import shutil
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from speed import PHENOCLI, SITE, cost, train_snow_model

SIZES = 50_000, 500_000


def write_tables(folder, measured, count, open_one_in):
    """Lay out `count` names, a table of all stages' results for them, and one with few kept."""
    (folder / "frames").mkdir(parents=True)
    pictures = [shutil.copy(row["path"], folder) for row in measured]
    with (folder / "all.csv").open("w") as everything, (folder / "few.csv").open("w") as few:
        writers = [csv.DictWriter(stream, list(measured[0])) for stream in (everything, few)]
        for writer in writers:
            writer.writeheader()
        for number in range(count):
            taken = datetime(2015, 1, 1) + timedelta(minutes=10 * number)
            season = min(2 * taken.month - 2 + taken.day // 16, 23)
            path = folder / f"frames/site_{taken:%Y_%m_%d_%H%M%S}.jpg"
            path.hardlink_to(pictures[season])
            row = measured[season] | {"path": path, "time_local": taken, "time_utc": taken}
            writers[0].writerow(row)
            writers[1].writerow(row | {"keep": "false" if number % open_one_in else "true"})


def main(shared, open_one_in, scratch):
    model, table = train_snow_model(shared, scratch), scratch / "measured.csv"
    for arguments in (
        ("sunfilter", shared / "data/frames/dukehw/images", *SITE),
        ("score-exposure", table, "--threshold", 0),
        ("greenness", table),
        ("predict", table, "--model", model),
    ):
        subprocess.run([*PHENOCLI, *map(str, arguments), "--out", table, "-q"], check=True)
    with table.open() as stream:
        measured = list(csv.DictReader(stream))
    jobs = {
        "`sunfilter`, folder": ("sunfilter", "frames", *SITE),
        "`sunfilter`, manifest": ("sunfilter", "all.csv", *SITE),
        "`score-exposure`, manifest": ("score-exposure", "few.csv", "--workers", 1),
        "`greenness`, pipe": ("greenness", "-", "--workers", 1),
        "`predict`, pipe": ("predict", "-", "--model", model, "--workers", 1),
        "`greenness --days 3`": ("greenness", "all.csv", "--days", 3),
        "`dates`": ("dates", "all.csv"),
        "`init`": ("init", "frames"),
    }
    cells = {title: [] for title in jobs}
    for count in SIZES:
        folder = scratch / str(count)
        write_tables(folder, measured, count, open_one_in)
        for title, (command, source, *flags) in jobs.items():
            piped = folder / "few.csv" if source == "-" else None
            source = source if piped else folder / source
            spent = cost(*PHENOCLI, command, source, *flags, "-q", repeats=1, piped=piped)
            cells[title].append(f"{spent.cpu_s:.1f} s, {spent.peak_mb:,.0f} MB")
        shutil.rmtree(folder)
    print(f"| job | {SIZES[0]:,} rows | {SIZES[1]:,} rows |\n|---|---|---|")
    for title, own in cells.items():
        print(f"| {title} | {' | '.join(own)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), int([*sys.argv, 500][2]), Path(temporary))
