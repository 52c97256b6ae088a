"""The `phenocli` command: its overview, and running a command with its messages and exit status."""

import gc
import logging
import os
import sys
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import typer

from phenocli import __version__
from phenocli.cli import classify, forecasting, nightly, quadrats, seasons, tools
from phenocli.cli.command import Command
from phenocli.errors import InputError, UsageError, as_flag, explain, suggest, word

COMMANDS_BY_JOB: dict[str, Sequence[Command]] = {
    "Find season dates": seasons.COMMANDS,
    "Run every night": nightly.COMMANDS,
    "Forecast dates": forecasting.COMMANDS,
    "Classify phases and cover": classify.COMMANDS,
    "List species": quadrats.COMMANDS,
    "Other tools": tools.COMMANDS,
}
COMMANDS = {one.name: one for commands in COMMANDS_BY_JOB.values() for one in commands}

_INTERRUPTED = 130  # as a shell reports Ctrl+C
_INTRODUCTION = """Usage: phenocli COMMAND [OPTIONS]

From a field camera's frames to plant phases and dates. Commands chain through
pipes. `phenocli COMMAND --help` lists its options, and --version the version."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    # Each worker has a core of its own, and idle BLAS threads would spin on them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000, 20, 20)  # the collector would walk a large table again and again
    words = list(sys.argv[1:] if arguments is None else arguments)
    name = next((word for word in words if word[:1] != "-"), None)
    if name is None:
        sys.stdout.write(f"phenocli {__version__}\n" if "--version" in words else _overview())
        return 0 if {"--version", "--help", "-h"} & set(words) else UsageError.exit_status
    if name not in COMMANDS:
        return _refuse(f"There is no command {name!r}.{suggest(name, COMMANDS)}")
    words.remove(name)  # so --quiet may stand before the command's name as well as after it
    try:
        given = COMMANDS[name].read(words)
    except typer.TyperException as error:
        return _refuse(error.format_message())
    except UsageError as error:
        return _refuse(str(error))
    try:
        if given is None:
            print(COMMANDS[name].help(), end="", flush=True)
            return 0
        return _run(COMMANDS[name], **given)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # `| head` has what it wants. Without this, Python complains as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + word(vars(record)["marked"], as_flag), file=sys.stderr)


def _run(command: Command, *, quiet: bool, debug: bool, **given: Any) -> int:
    log = logging.getLogger("phenocli")
    log.handlers = [_Messages()]
    log.propagate = False
    log.setLevel(logging.DEBUG if debug else logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings(action=None if debug else "ignore"):
            return command.function(**given) or 0
    except Exception as error:
        if debug or isinstance(error, BrokenPipeError):
            raise
        print(f"Error: {word(explain(error), as_flag)}", file=sys.stderr)
        return error.exit_status if isinstance(error, InputError) else 1


def _refuse(message: str) -> int:
    print(f"Error: {message}\n--help lists the options.", file=sys.stderr)
    return UsageError.exit_status


def _overview() -> str:
    lines = [_INTRODUCTION]
    indent = " " * (max(map(len, COMMANDS)) + 4)
    for job, commands in COMMANDS_BY_JOB.items():
        lines.append(f"\n{job}:")
        for one in commands:
            lead = f"  {one.name}".ljust(len(indent))
            lines += textwrap.wrap(one.summary, 80, initial_indent=lead, subsequent_indent=indent)
    examples = (f"  {one.example}" for one in COMMANDS.values())
    return "\n".join([*lines, "\nExamples:", *examples, ""])
