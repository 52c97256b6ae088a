import logging
from pathlib import Path
from typing import Annotated

import typer

from phenocli.cli.options import ClusterOptions, Device, Workers

log = logging.getLogger(__name__)

_NEEDS_ATTENTION = 3


def run(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="The YAML file from init.")],
    cluster: ClusterOptions,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would be read, and change nothing.")
    ] = False,
    forget: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Drop the rows of gone frames whose paths match."),
    ] = None,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Take every camera's new frames through all stages, and write the morning report.

    Example: phenocli run /etc/phenocli.yaml --quiet
    """
    from phenocli.config import read_network
    from phenocli.errors import InputError
    from phenocli.nightly.camera import Camera
    from phenocli.nightly.network import FORESEEN_COLUMNS, foresee_network, run_network
    from phenocli.tables.writer import write_table

    network = read_network(config)
    if not network.cameras:
        raise InputError(f"{config} names no camera. phenocli init finds them.")
    cameras = [
        Camera(*entry, network.output, device, workers, forget or ())
        for entry in network.cameras.items()
    ]
    if dry_run:
        write_table(FORESEEN_COLUMNS, foresee_network(cameras, network.output), None)
        return
    new = run_network(cameras, network.output)
    log.info("The report is %s.", network.output / "index.html")
    if new:
        raise typer.Exit(_NEEDS_ATTENTION)
