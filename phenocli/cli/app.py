"""The `phenocli` command."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from phenocli import __version__
from phenocli.cli.export_onnx import export_onnx
from phenocli.cli.forecast import forecast
from phenocli.cli.predict import predict
from phenocli.cli.running import as_command
from phenocli.cli.score_exposure import score_exposure
from phenocli.cli.sunfilter import sunfilter
from phenocli.cli.train import train
from phenocli.cli.train_exposure import train_exposure
from phenocli.cli.train_forecast import train_forecast

_COMMANDS_BY_JOB: dict[str, Sequence[Callable[..., None]]] = {
    "Filter frames": (sunfilter, score_exposure, train_exposure),
    "Classify phases": (train, export_onnx, predict),
    "Forecast dates": (forecast, train_forecast),
}

_LIST_FLAGS = (
    "--weather",
    "--observations",
    "--species",
    "--phase",
    "--method",
    "--split",
    "--year",
)
_EXAMPLES = [
    (function.__doc__ or "").partition("Example:")[2].strip()
    for functions in _COMMANDS_BY_JOB.values()
    for function in functions
]

app = typer.Typer(
    epilog="\n\n".join(["Examples:", *_EXAMPLES]),
    name="phenocli",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for job, functions in _COMMANDS_BY_JOB.items():
    for function in functions:
        app.command(rich_help_panel=job)(as_command(function))


@app.callback(invoke_without_command=True)
def _top_level(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", hidden=True)] = False,
    debug: Annotated[bool, typer.Option("--debug", hidden=True)] = False,
) -> None:
    """From a field camera's frames to plant phases and dates. Commands chain through pipes."""
    if version:
        print(f"phenocli {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(2)
    # These two may stand before the command's name as well as after it.
    context.default_map = {context.invoked_subcommand: {"quiet": quiet, "debug": debug}}


def _repeat_list_flags(arguments: Sequence[str]) -> list[str]:
    """Turn `--weather a.csv b.csv` into a flag for each value, which is what typer reads."""
    words: list[str] = []
    flag = None
    takes_lists = next((word for word in arguments if word[:1] != "-"), "").endswith("forecast")
    for word in arguments:
        if word[:1] == "-" and word != "-":
            flag = word.partition("=")[0]
        elif takes_lists and flag in _LIST_FLAGS and words[-1] != flag:
            words.append(flag)
        words.append(word)
    return words


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    # Each worker has a core of its own, and idle BLAS threads would spin on them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    words = _repeat_list_flags(sys.argv[1:] if arguments is None else arguments)
    try:
        return int(app(words, prog_name="phenocli", standalone_mode=False) or 0)
    except typer.TyperException as error:
        print(f"Error: {error.format_message()}\n--help lists the options.", file=sys.stderr)
        return error.exit_code
