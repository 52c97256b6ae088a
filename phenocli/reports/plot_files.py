"""Where a plot may be written."""

from pathlib import Path

from phenocli.errors import UsageError
from phenocli.tables.files import check_writable

_SUFFIXES = (".png", ".svg", ".pdf")


def check_plot_path(path: Path) -> None:
    """Refuse a wrong suffix, and a PNG that is a frame or a mask and not an earlier plot."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"Cannot draw a plot as {path}. End its name in .png, .svg or .pdf.")
    check_writable(path)
    if path.is_file():
        with path.open("rb") as stream:
            start = stream.read(256)
        if start.startswith(b"\x89PNG") and b"Matplotlib" not in start:
            raise UsageError(f"--plot {path} is a picture, and would be lost. Name another file.")
