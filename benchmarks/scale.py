"""Time the table work of the frame commands on 500,000 frames by 69 columns.

Usage: python benchmarks/scale.py SHARED_FOLDER [--rows N] [JOB...]

A frame's decoding costs the same at any number, and speed.py has it. So the stages open one frame
in 50,000 and pass the other rows on. The target for a stage is 8 CPU s and 1 GB.
"""

import argparse
import multiprocessing
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from speed import PHENOCLI, SITE, cost, make_dump, train_snow_model

OPEN_ONE_IN = 50_000
JOBS = {
    "sunfilter": ("sunfilter", "all.csv", *SITE),
    "score-exposure": ("score-exposure", "few.csv", "--workers", 1),
    "greenness": ("greenness", "-", "--workers", 1),
    "predict": ("predict", "-", "--workers", 1),
    "days": ("greenness", "all.csv", "--days", 3),
    "dates": ("dates", "all.csv"),
    "folder": ("sunfilter", "names", *SITE),
    "init": ("init", "names"),
}


def write_tables(folder, picture, count):
    """Write a manifest with exposure, colours and two classes, and one with few frames kept."""
    import numpy as np
    import polars as pl

    import phenocli as pc
    from phenocli.tables.schema import COLOURS, EXPOSURE, FRAME_GREENNESS, FRAMES
    from phenocli.tables.writer import as_written, write_table

    start, step = datetime(2015, 1, 1), timedelta(minutes=10)
    times = pl.datetime_range(start, start + step * (count - 1), step, eager=True)
    paths = f"{folder}/" + times.dt.to_string("site_%Y_%m_%d_%H%M%S.jpg")
    table = pc.sunfilter(paths.to_frame("path"), lat=SITE[1], lon=SITE[3], tz=SITE[5])
    measured = pc.greenness(picture).with_columns(**dict.fromkeys(EXPOSURE, 0.9))
    random = np.random.default_rng(0)
    table = table.with_columns(  # no two cells alike, as in a real record
        pl.Series(cells.name, (cells[0] or 1) * random.uniform(0.97, 1, count)).cast(cells.dtype)
        for cells in measured
        if cells.name in (*EXPOSURE, *COLOURS, "mask_index", *FRAME_GREENNESS)
    )
    table = table.with_columns(pl.col("^._[0-9]+_qtl$").round())  # percentiles of 8-bit pixels
    season = np.sin(np.pi * times.dt.ordinal_day().to_numpy() / 366) ** 4
    snow = pl.Series(1 - season)
    table = table.with_columns(
        gcc=pl.col("gcc") + pl.Series(0.08 * season),
        awbflag=0,
        predicted=pl.when(snow > 0.5).then(pl.lit("snow")).otherwise(pl.lit("bare")),
        confidence=pl.max_horizontal(snow, 1 - snow),
        unfamiliar=False,
        p_bare=1 - snow,
        p_snow=snow,
    )
    table = as_written(table.with_columns(keep=True, reason=pl.lit(None, pl.String)), FRAMES)
    write_table(table, folder / "all.csv", FRAMES)
    few = table.with_columns(keep=pl.row_index() % OPEN_ONE_IN == 0)
    write_table(few, folder / "few.csv", FRAMES)
    for path in few.filter("keep")["path"]:
        Path(path).symlink_to(picture)
    print(f"{table.height:,} rows by {table.width} columns", flush=True)


def main(shared, rows, jobs, scratch):
    jobs = {name: JOBS[name] for name in jobs}
    if any("names" in job for job in jobs.values()):
        make_dump(scratch / "names", [None], rows)
    if any("names" not in job for job in jobs.values()):
        picture = min((shared / "data/frames/dukehw/images").glob("*.jpg"))
        # In a process of its own: a command's peak memory counts that of the process it forks from.
        writer = multiprocessing.Process(target=write_tables, args=(scratch, picture, rows))
        writer.start()
        writer.join()
    for name, (command, source, *flags) in jobs.items():
        if name == "predict":
            flags += "--model", train_snow_model(shared, scratch)
        piped = scratch / "few.csv" if source == "-" else None
        source = source if piped else scratch / source
        spent = cost(*PHENOCLI, command, source, *flags, "-q", repeats=1, piped=piped)
        print(f"{name}: {spent.cpu_s:.1f} CPU s, {spent.peak_mb:,.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--rows", type=int, default=500_000)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(options.shared.resolve(), options.rows, options.jobs, Path(temporary))
