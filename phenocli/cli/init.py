import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.outputs import check_output_file
from phenocli.errors import InputError

log = logging.getLogger(__name__)


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder that the cameras upload to.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file. Default: standard output.")
    ] = None,
) -> None:
    """Find the cameras under a folder, and write a config to fill in.

    Example: phenocli init /data/cameras --out phenocli.yaml
    """
    if out and os.path.lexists(out):
        raise InputError(f"{out} exists, and init never overwrites. Name a new file.")
    if out:
        check_output_file(out)
    from phenocli.nightly.discovery import find_cameras
    from phenocli.nightly.drafting import draft_config
    from phenocli.tables.files import write_file

    cameras = find_cameras(folder)
    config = draft_config(cameras).encode()
    if out:
        write_file(out, config)
    else:
        sys.stdout.buffer.write(config)
        sys.stdout.buffer.flush()
    mixed = [camera.folder for camera in cameras if camera.is_mixed]
    for place in mixed:
        log.warning("%s is left out: it holds several cameras. Give each its own folder.", place)
    log.info("Found %d camera(s). Fill in tz, lat and lon.", len(cameras) - len(mixed))
