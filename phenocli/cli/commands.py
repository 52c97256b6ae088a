"""The list of commands. Each is the function of its name, in the module of its name."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, cast

import typer
from typer.core import TyperCommand

from phenocli.api.parameters import choices_in
from phenocli.cli.running import as_command

COMMANDS_BY_JOB = {
    "Find season dates": ("sunfilter", "score-exposure", "regions", "greenness", "dates"),
    "Run every night": ("init", "run", "doctor"),
    "Forecast dates": ("fetch-weather", "forecast", "train-forecast"),
    "Classify phases and cover": ("label", "train", "export-onnx", "predict", "explain"),
    "List species": ("survey", "import-checkpoint"),
    "Other tools": ("extract-frames", "season-map", "evaluate", "train-exposure"),
}
COMMANDS = [name for names in COMMANDS_BY_JOB.values() for name in names]


class Command(TyperCommand):
    """Its help is plain text: drawing panels with rich takes longer than all the rest."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        summary, example = summary_and_example(str(self.name))
        panels = self.panels()
        arguments = [name for name, _ in panels.get("Arguments", ())]
        formatter.write_usage(ctx.command_path, " ".join([*arguments, "[OPTIONS]"]))
        formatter.write_paragraph()
        formatter.write_text(summary)
        formatter.write(f"\nExample: {example}\n")
        for title, rows in panels.items():
            with formatter.section(title):
                formatter.write_dl(rows)

    def panels(self) -> dict[str, list[tuple[str, str]]]:
        """Return each flag with its help, under the titles of their groups."""
        panels: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for flag in cast(list[Any], self.params):
            if flag.param_type_name == "argument":
                panels["Arguments"].append((flag.metavar, flag.help))
                continue
            value = "" if flag.is_flag else flag.metavar or "|".join(self.choices(flag.name))
            default = "" if flag.is_flag or flag.default is None else f" Default: {flag.default}."
            row = (
                f"{flag.opts[0]} {value}".strip(),
                flag.help + (default or " Required." * flag.required),
            )
            panels.setdefault(flag.rich_help_panel or "Options", []).append(row)
        return {title: rows for title, rows in panels.items() if rows}

    def choices(self, parameter: str) -> list[str]:
        return list(choices_in(self.callback.__annotations__[parameter]))


def build_command(name: str) -> Command:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    settings = {"help_option_names": ["--help", "-h"]}
    app.command(name, cls=Command, context_settings=settings)(as_command(_function(name)))
    return cast(Command, typer.main.get_command(app))


def summary_and_example(name: str) -> tuple[str, str]:
    summary, _, example = " ".join(str(_function(name).__doc__).split()).partition(" Example: ")
    return summary, example


def _function(name: str) -> Callable[..., None]:
    module = name.replace("-", "_")
    function: Callable[..., None] = getattr(import_module(f"phenocli.cli.{module}"), module)
    return function
