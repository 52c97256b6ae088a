"""Checks that an output replaces nothing but an earlier output."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from phenocli.errors import UsageError

_NOT_TABLES = (".onnx", ".json", ".safetensors", ".yaml", ".yml", ".xlsx", ".ods")


def output_file(out: Path | None) -> Path | None:
    """Return None for standard output: replacing the file behind it would undo a shell's `>>`."""
    return None if out in (Path("-"), Path("/dev/stdout")) else out


def check_output_file(target: Path) -> None:
    from phenocli.frames.finding import has_image_suffix
    from phenocli.tables.files import check_writable

    if has_image_suffix(target.name):
        raise UsageError(f"--out {target} names a picture, and pictures are never overwritten.")
    check_writable(target)


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse tables that would replace an input, each other, or a file that is no table."""
    taken = {path.resolve(): "one of the inputs" for path in inputs if path}
    for flag, target in outputs.items():
        if target is None:
            continue
        check_output_file(target)
        if target.resolve() in taken:
            raise UsageError(f"{flag} {target} is {taken[target.resolve()]}. Name another file.")
        if target.suffix.lower() in _NOT_TABLES and target.exists():
            raise UsageError(f"{flag} {target} is not a table, and would be lost. Name a CSV.")
        taken[target.resolve()] = f"{flag} as well"
