"""What all plots share. Figures are made without pyplot, so no display is needed."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Told apart with any colour vision.
BLUE, PALE_BLUE, ORANGE, INK, GREY = "#1b6ca8", "#a9cbe6", "#d55e00", "#1d2620", "#6b746e"

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # names come from the user's tables, and may hold $
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.fonttype": "none",  # text stays text, to be edited or shown in any script
    "svg.hashsalt": "phenocli",  # the same plot gives the same file
}
_WITHOUT_TIME_STAMP: dict[str, dict[str, None]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


@contextmanager
def drawing(width_in: float, height_in: float) -> Iterator[Figure]:
    """Yield a figure in our style, whatever the user's matplotlibrc says. Render it inside."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure((width_in, height_in))


def add_panels(figure: Figure, count: int, columns: int) -> list[Axes]:
    grid = figure.add_gridspec(math.ceil(count / columns), columns)
    return [figure.add_subplot(grid[index]) for index in range(count)]


def render(figure: Figure, file_format: str) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format=file_format, metadata=_WITHOUT_TIME_STAMP.get(file_format))
    return stream.getvalue()


def data_uri(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render(figure, "svg")).decode()


def label(text: str, width: int) -> str:
    """Shorten a user's text, and blank the control characters that would spoil an SVG file."""
    plain = "".join(character if character.isprintable() else " " for character in text)
    if len(plain) <= width:
        return plain
    kept = (width - 1) // 2
    return f"{plain[:kept]}…{plain[-kept:]}"


def target_label(target: Iterable[str], width: int) -> str:
    """Join a species and a phase, either of which may be empty."""
    return label(", ".join(filter(None, target)).replace("_", " "), width)
