"""What every command shares: option groups, messages, errors and exit status."""

import inspect
import logging
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from phenocli.errors import InputError, as_flag, explain, word

log = logging.getLogger("phenocli")


@dataclass
class Verbosity:
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print nothing when all is well.")
    ] = False
    debug: Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")] = False


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Make a command of a function. A parameter that is a dataclass becomes its fields' flags."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    flags = {
        name: inspect.signature(group).parameters
        for name, group in (groups | {"verbosity": Verbosity}).items()
    }
    parameters = [
        parameter
        for name in (*own, "verbosity")
        for parameter in (flags[name].values() if name in flags else [own[name]])
    ]

    @wraps(function)
    def command(**values: Any) -> None:
        grouped = {name: {flag: values.pop(flag) for flag in flags[name]} for name in flags}
        verbosity = Verbosity(**grouped.pop("verbosity"))

        def job() -> None:
            options = {name: groups[name](**own) for name, own in grouped.items()}
            function(**values, **options)

        _run(job, verbosity)

    keyword_only = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters
    ]
    command.__signature__ = inspect.Signature(keyword_only)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + word(record.getMessage(), as_flag), file=sys.stderr)


def _run(job: Callable[[], None], verbosity: Verbosity) -> None:
    log.handlers = [_Messages()]
    log.propagate = False
    level = logging.WARNING if verbosity.quiet else logging.INFO
    log.setLevel(logging.DEBUG if verbosity.debug else level)
    try:
        with warnings.catch_warnings(action=None if verbosity.debug else "ignore"):
            job()
    except typer.Exit:
        raise
    except BrokenPipeError:
        # `| head` has what it wants. Without this, Python complains as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if verbosity.debug:
            raise
        print(f"Error: {word(explain(error), as_flag)}", file=sys.stderr)
        raise typer.Exit(error.exit_status if isinstance(error, InputError) else 1) from error
