"""The commands that set up, check and do the nightly run."""

import logging
from typing import Any

import phenocli as pc
from phenocli.cli import flags
from phenocli.cli.command import Argument, Flag, command
from phenocli.errors import InputError

_NEEDS_ATTENTION = 3


@command(
    Argument("folder", "DIR", "The folder that the cameras upload to."),
    Flag("--out", "FILE", "Write to this new file, not to standard output.", default="-"),
)
def init(**given: Any) -> None:
    """Find the cameras under a folder, and write a config to fill in.

    Example: phenocli init /data/cameras --out phenocli.yaml
    """
    pc.init(**given)


@command(
    Argument("config", "CONFIG", "The YAML file from init."),
    Flag("--dry-run", None, "List what would be read, and change nothing."),
    Flag(
        "--forget",
        "PATTERN",
        "Drop the results of frames that are gone and whose paths match, such as '*/oak_*'.",
        repeats=True,
    ),
    flags.DEVICE,
    flags.WORKERS,
    flags.SCHEDULER,
)
def run(**given: Any) -> int:
    """Take every camera's new frames through all stages, and write the morning report.

    Example: phenocli run /etc/phenocli.yaml --quiet
    """
    from phenocli.tables.writer import STANDARD_OUTPUT, write_table

    table = pc.run(**given)
    if given["dry_run"]:
        write_table(table, STANDARD_OUTPUT)
        return 0
    return _NEEDS_ATTENTION if table["new"].any() else 0


@command(Argument("config", "[CONFIG]", "The YAML file that run takes."))
def doctor(**given: Any) -> None:
    """Check the install and the GPU, and a config with its folders, masks, models and weather.

    Example: phenocli doctor phenocli.yaml
    """
    from phenocli.nightly.install_checks import OK, PROBLEM
    from phenocli.tables.cells import readable

    checks = pc.doctor(**given)
    is_quiet = not logging.getLogger("phenocli").isEnabledFor(logging.INFO)
    for status, subject, detail in checks.iter_rows():
        if status != OK or not is_quiet:
            print(readable(f"{status:8}{subject}: {detail}"), flush=True)
    if problems := (checks["status"] == PROBLEM).sum():
        raise InputError(f"{problems} problem(s) would stop a run.")


COMMANDS = init, run, doctor
