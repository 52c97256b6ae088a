import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from phenocli.errors import InputError

if TYPE_CHECKING:
    from phenocli.nightly.checkup import Check


def doctor(
    config: Annotated[
        Path | None, typer.Argument(metavar="[CONFIG]", help="The YAML file that run takes.")
    ] = None,
) -> None:
    """Check the install and the GPU, and a config with its folders, masks, models and weather.

    Example: phenocli doctor phenocli.yaml
    """
    from phenocli.nightly.checkup import check_install

    problems = _show(check_install())
    if config and not problems:  # reading it takes the packages
        from phenocli.nightly.config_checkup import check_config

        problems = _show(check_config(config))
    if problems:
        raise InputError(f"{problems} problem(s) would stop a run.")


def _show(checks: Iterable["Check"]) -> int:
    """Print the checks as they come, and count the problems."""
    from phenocli.nightly.checkup import OK, PROBLEM

    is_quiet = not logging.getLogger("phenocli").isEnabledFor(logging.INFO)
    problems = 0
    for check in checks:
        problems += check.status == PROBLEM
        if check.status != OK or not is_quiet:
            line = f"{check.status:8}{check.subject}: {check.detail}"
            print(line.encode("utf-8", "replace").decode(), flush=True)
    return problems
