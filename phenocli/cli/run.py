from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.cli.options import ClusterOptions, Device, Workers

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
    table = pc.run(
        config, dry_run=dry_run, forget=forget, device=device, workers=workers, **vars(cluster)
    )
    if dry_run:
        from phenocli.tables.writer import STANDARD_OUTPUT, write_table

        write_table(table, STANDARD_OUTPUT)
    elif table["new"].any():
        raise typer.Exit(_NEEDS_ATTENTION)
