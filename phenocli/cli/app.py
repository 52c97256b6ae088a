"""The `phenocli` command. Only the command that is asked for is loaded and built."""

import gc
import os
import sys
import textwrap
from collections.abc import Sequence

import typer

from phenocli import __version__
from phenocli.cli.commands import COMMANDS, COMMANDS_BY_JOB, build_command, summary_and_example
from phenocli.errors import UsageError, suggest

_FORECAST_LISTS = (
    *("--weather", "--observations", "--species", "--phase"),
    *("--method", "--split", "--year", "--weather-columns"),
)
_LIST_FLAGS = {"forecast": _FORECAST_LISTS, "train-forecast": _FORECAST_LISTS, "train": ("--arch",)}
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
        command, words = build_command(name), _repeat_list_flags(name, words)
        return int(command.main(words, f"phenocli {name}", standalone_mode=False) or 0)
    except typer.TyperException as error:
        return _refuse(error.format_message())


def _refuse(message: str) -> int:
    print(f"Error: {message}\n--help lists the options.", file=sys.stderr)
    return UsageError.exit_status


def _overview() -> str:
    lines = [_INTRODUCTION]
    indent = " " * (max(map(len, COMMANDS)) + 4)
    for job, names in COMMANDS_BY_JOB.items():
        lines.append(f"\n{job}:")
        for name in names:
            lead = f"  {name}".ljust(len(indent))
            summary = summary_and_example(name)[0]
            lines += textwrap.wrap(summary, 80, initial_indent=lead, subsequent_indent=indent)
    examples = (f"  {summary_and_example(name)[1]}" for name in COMMANDS)
    return "\n".join([*lines, "\nExamples:", *examples, ""])


def _repeat_list_flags(command: str, arguments: Sequence[str]) -> list[str]:
    """Turn `--weather a.csv b.csv` into a flag for each value, which is what typer reads."""
    words: list[str] = []
    flag = None
    for word in arguments:
        if word[:1] == "-" and word != "-":
            flag = word.partition("=")[0]
        elif flag in _LIST_FLAGS.get(command, ()) and words[-1] != flag:
            if flag == "--arch" and (word == "-" or os.path.exists(word)):
                flag = None  # the frames follow
            else:
                words.append(flag)
        words.append(word)
    return words
