"""`init`, `run` and `doctor`: setting up a network of cameras, and its night's work."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import polars as pl

from phenocli.api.outputs import check_output_file, table_target
from phenocli.api.parameters import Device, public
from phenocli.errors import InputError, logger_of
from phenocli.tables.cells import path_to_cell
from phenocli.tables.files import write_file
from phenocli.tables.reader import FilePath
from phenocli.tables.writer import STANDARD_OUTPUT

log = logger_of(__name__)


@public
def init(folder: FilePath, *, out: FilePath | None = None) -> pl.DataFrame:
    """Find the cameras under a folder, and write a config to fill in.

    Args:
        folder: The folder that the cameras upload to.
        out: The config to write. It must be a new file.

    Returns:
        A row for each camera: `camera`, `frames` (its folder), `image_count`, and the `first` and
        `last` time of its frames.
    """
    from phenocli.nightly.discovery import draft_config, find_cameras

    target = table_target(out)
    if target and target != STANDARD_OUTPUT:
        if os.path.lexists(target):
            raise InputError(f"{target} exists, and init never overwrites. Name a new file.")
        check_output_file(target)
    cameras = find_cameras(Path(folder))
    if target == STANDARD_OUTPUT:
        sys.stdout.buffer.write(draft_config(cameras).encode())
        sys.stdout.buffer.flush()
    elif target:
        write_file(target, draft_config(cameras).encode())
    rows = []
    for name, found in cameras.items():
        if found.is_mixed:
            advice = "it holds several cameras. Give each its own folder."
            log.warning("%s is left out: %s", found.folder, advice)
        else:
            span = (found.dated[0][0], found.dated[-1][0]) if found.dated else (None, None)
            rows.append((name, path_to_cell(str(found.folder)), found.frames, *span))
    log.info("Found %d camera(s). Fill in tz, lat and lon.", len(rows))
    return pl.DataFrame(rows, ["camera", "frames", "image_count", "first", "last"], orient="row")


@public
def run(
    config: FilePath,
    *,
    dry_run: bool = False,
    forget: str | Sequence[str] | None = None,
    device: Device = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """Take every camera's new frames through all stages, and write the tables and the report.

    Args:
        config: The YAML file that describes the cameras.
        dry_run: Count what would be read, and change nothing.
        forget: Drop the rows of frames that are gone and whose paths match, such as `*/oak_*`.

    Returns:
        The findings: `camera`, `finding`, `since`, `evidence`, `next_step`, and `new` for one that
        no earlier run has told. A dry run gives a row for each camera: its `new` files, the frames
        to `read`, those by stage, those that would be `stale` or `forgotten`, and any `problem`.
    """
    from phenocli.config import read_network
    from phenocli.frames import cluster
    from phenocli.nightly.run import Camera, dry_run_network, run_network

    network = read_network(Path(config))
    if not network.cameras:
        raise InputError(f"{config} names no camera. phenocli init finds them.")
    patterns = [forget] if isinstance(forget, str) else forget or ()
    cameras = [
        Camera(name, settings, network.output, device, workers, patterns, network.cameras)
        for name, settings in network.cameras.items()
    ]
    with cluster.connected(scheduler) if scheduler else nullcontext():
        if dry_run:
            return dry_run_network(cameras, network.output)
        findings = run_network(cameras, network.output)
    log.info("The report is %s.", network.output / "index.html")
    return findings


@public
def doctor(config: FilePath | None = None) -> pl.DataFrame:
    """Check the install and the GPU, and a config with its folders, masks, models and weather.

    Args:
        config: The YAML file that `run` takes.

    Returns:
        A row for each check: `status` (`ok`, `warning`, or `PROBLEM` for what would stop a run),
        `subject` and `detail`.
    """
    from phenocli.nightly.install_checks import PROBLEM, Check, check_install

    checks = list(check_install())
    if config and all(check.status != PROBLEM for check in checks):  # reading it takes the packages
        from phenocli.nightly.config_checks import check_config

        checks += check_config(Path(config))
    rows = [tuple(map(path_to_cell, check)) for check in checks]
    return pl.DataFrame(rows, Check._fields, orient="row")
