"""How a command and its flags are declared, read and shown by `--help`."""

import keyword
import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from inspect import Parameter, Signature
from itertools import groupby
from pathlib import Path
from typing import Any

import typer

from phenocli.errors import UsageError


class Panel(StrEnum):
    """The titles in a command's help, in their order: from everyday flags to the rarest."""

    ARGUMENTS = "Arguments"
    EVERYDAY = "Options"
    KEPT = "The kept frames"
    TIMES = "Cameras and times"
    WEATHER = "If the weather file is not understood"
    VISITS = "Repeated visits"
    SPECIES = "Species models, for survey"
    RUNNING = "Running"
    RESEARCH = "For research"
    CLUSTER = "For a cluster"


@dataclass(frozen=True)
class Argument:
    """Paths for the parameter `name`. A `placeholder` shows several by `...`, and none by `[ ]`."""

    name: str
    placeholder: str
    text: str
    panel = Panel.ARGUMENTS

    @property
    def help_row(self) -> tuple[str, str]:
        return self.placeholder, self.text

    def as_parameter(self) -> tuple[Any, Any]:
        return list[str] if self.placeholder.endswith("...") else str, typer.Argument(None)

    def read(self, given: str | Sequence[str] | None) -> Any:
        if given:
            return Path(given) if isinstance(given, str) else list(map(Path, given))
        if not self.placeholder.startswith("["):
            raise UsageError(f"{self.placeholder} is missing. {self.text}")
        return None


@dataclass(frozen=True)
class Flag:
    """An option, such as `--roi-frame` for the parameter `roi_frame`."""

    option: str
    value: str | Sequence[str | int] | None  # a placeholder such as FILE, the choices, or a switch
    text: str
    _: KW_ONLY
    type: Callable[[str], Any] = str
    default: Any = None
    required: bool = False
    repeats: bool = False  # it may be given several times
    is_list: bool = False  # it may also be followed by several values
    short: str = ""
    panel: Panel = Panel.EVERYDAY

    @property
    def name(self) -> str:
        name = self.option.removeprefix("--").replace("-", "_")
        return f"{name}_" if keyword.iskeyword(name) else name

    @property
    def choices(self) -> dict[str, str | int]:
        return {} if isinstance(self.value, str) else {str(one): one for one in self.value or ()}

    @property
    def help_row(self) -> tuple[str, str]:
        value = "|".join(self.choices) or self.value or ""
        text = f"{self.text} Required." if self.required else self.text
        if self.default not in (None, "-"):
            text += f" Default: {self.default}."
        return f"{self.option} {value}{'...' if self.is_list else ''}".strip(), text

    def as_parameter(self) -> tuple[Any, Any]:
        kind = bool if self.value is None else list[str] if self.repeats or self.is_list else str
        return kind, typer.Option(None, self.option, *self.short.split())

    def read(self, given: str | list[str] | bool | None) -> Any:
        if self.value is None:
            return bool(given)
        if isinstance(given, list):
            return list(map(self.read, given))
        if given is None and self.required:
            raise UsageError(f"{self.option} is missing. {self.text}")
        return self.default if given is None else self._converted(str(given))

    def _converted(self, word: str) -> Any:
        try:
            return self.choices[word] if self.choices else self.type(word)
        except (KeyError, ValueError):
            number = "a whole number" if self.type is int else "a number such as 1.5"
            wanted = f"one of {', '.join(self.choices)}" if self.choices else number
            raise UsageError(f"{self.option} takes {wanted}, and not {word!r}.") from None


_OF_EVERY_COMMAND = (
    Flag("--quiet", None, "Print nothing when all is well.", short="-q", panel=Panel.RUNNING),
    Flag("--debug", None, "Show where in the code an error arose.", panel=Panel.RUNNING),
    Flag("--help", None, "Show this help.", short="-h", panel=Panel.RUNNING),
)


class Command:
    """A command with the name of its function, whose docstring has a summary and an example.

    The function is called with all the flags by name, and may return an exit status.
    """

    def __init__(self, function: Callable[..., int | None], declared: Sequence[Flag | Argument]):
        self.function, self.name = function, function.__name__.replace("_", "-")
        docstring = " ".join(str(function.__doc__).split())
        self.summary, _, self.example = docstring.partition(" Example: ")
        place = {panel: number for number, panel in enumerate(Panel)}
        self.declared = sorted([*declared, *_OF_EVERY_COMMAND], key=lambda one: place[one.panel])
        self.flags = [one for one in self.declared if isinstance(one, Flag)]

    def read(self, words: Sequence[str]) -> dict[str, Any] | None:
        """Return the values that `words` give, by their parameters' names, or None for `--help`.

        typer only splits the words. It would convert them with pydantic, which is slow to import.
        """
        context = self._context()
        parser = context.command.make_parser(context)
        given, extra, _ = parser.parse_args(self._with_repeated_flags(words))
        if given.get("help"):
            return None
        if extra:
            raise UsageError(f"{self.name} does not expect {extra[0]!r}.")
        declared = (one for one in self.declared if one.name != "help")
        return {one.name: one.read(given.get(one.name)) for one in declared}

    def help(self) -> str:
        formatter = self._context().make_formatter()
        arguments = [one.placeholder for one in self.declared if isinstance(one, Argument)]
        formatter.write_usage(f"phenocli {self.name}", " ".join([*arguments, "[OPTIONS]"]))
        formatter.write_paragraph()
        formatter.write_text(self.summary)
        formatter.write(f"\nExample: {self.example}\n")
        for panel, members in groupby(self.declared, lambda one: one.panel):
            with formatter.section(panel):
                formatter.write_dl([one.help_row for one in members], col_max=24)
        return formatter.getvalue()

    def _context(self) -> typer.Context:
        def callback() -> None:
            """typer takes a command's parameters from the signature of a function."""

        callback.__signature__ = Signature(  # type: ignore[attr-defined]
            [
                Parameter(one.name, Parameter.KEYWORD_ONLY, annotation=kind, default=details)
                for one in self.declared
                for kind, details in [one.as_parameter()]
            ]
        )
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(self.name, add_help_option=False)(callback)
        return typer.Context(typer.main.get_command(app))

    def _with_repeated_flags(self, arguments: Sequence[str]) -> list[str]:
        """Turn `--weather a.csv b.csv` into a flag for each value, which is what typer reads."""
        lists = {flag.option for flag in self.flags if flag.is_list}
        words: list[str] = []
        flag = ""
        for word in arguments:
            if word[:1] == "-" and word != "-":
                flag = word.partition("=")[0]
            elif flag in lists and words[-1] != flag:
                if flag == "--arch" and (word == "-" or os.path.exists(word)):
                    flag = ""  # the frames follow
                else:
                    words.append(flag)
            words.append(word)
        return words


def command(*declared: Flag | Argument) -> Callable[[Callable[..., int | None]], Command]:
    return lambda function: Command(function, declared)
