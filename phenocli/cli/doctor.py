import logging
from pathlib import Path
from typing import Annotated

import typer

import phenocli as pc
from phenocli.errors import InputError


def doctor(
    config: Annotated[
        Path | None, typer.Argument(metavar="[CONFIG]", help="The YAML file that run takes.")
    ] = None,
) -> None:
    """Check the install and the GPU, and a config with its folders, masks, models and weather.

    Example: phenocli doctor phenocli.yaml
    """
    from phenocli.nightly.install_checks import OK, PROBLEM
    from phenocli.tables.cells import readable

    checks = pc.doctor(config)
    is_quiet = not logging.getLogger("phenocli").isEnabledFor(logging.INFO)
    for status, subject, detail in checks.iter_rows():
        if status != OK or not is_quiet:
            print(readable(f"{status:8}{subject}: {detail}"), flush=True)
    if problems := (checks["status"] == PROBLEM).sum():
        raise InputError(f"{problems} problem(s) would stop a run.")
