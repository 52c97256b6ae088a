"""A picture of each surveyed photo that shows which tile named which species."""

import io
import math
import re
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from phenocli.frames.finding import OVERLAY_SUFFIX
from phenocli.frames.parallel import parallel_map, with_progress
from phenocli.frames.pictures import Picture, largest_shrink, resize
from phenocli.quadrats.survey import Quadrat, Survey
from phenocli.reports.figures import INK, label
from phenocli.reports.views import font
from phenocli.tables.cells import cell_to_path
from phenocli.tables.files import write_file

_PANEL_PX, _GAP_PX, _LINE_PX, _PANELS_ACROSS = 720, 12, 28, 3
_UNKNOWN, _UNKNOWN_COLOUR = -2, "#ff4d4d"
_COLOURS = (
    "#f0e442",
    "#56b4e9",
    "#e69f00",
    "#f7a1d0",
    "#3ddbb0",
    "#ff7f5c",
    "#b9a3ff",
    "#ffffff",
    "#b5e061",
    "#c9a27c",
)


def write_overlays(survey: Survey, folder: Path, workers: int | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    quadrats = [quadrat for quadrat in survey.quadrats if quadrat.evidence]
    drawn = parallel_map(partial(_draw, survey), quadrats, workers)
    for quadrat, jpeg in zip(quadrats, with_progress(drawn, len(quadrats), "Drawing"), strict=True):
        # An id from a table may hold what a file's name may not.
        name = re.sub(r"[/\\:%\0]", lambda found: f"%{ord(found[0]):02X}", cell_to_path(quadrat.id))
        write_file(folder / f"{name}{OVERLAY_SUFFIX}", jpeg)


def _draw(survey: Survey, quadrat: Quadrat) -> bytes:
    """Draw a panel for each scale, above the list. A species has one number and colour in all."""
    assert quadrat.evidence
    photo, tiling = _thumbnail(quadrat.path), survey.tiling
    across = min(len(tiling.scales), _PANELS_ACROSS)
    step_x, step_y = photo.width + _GAP_PX, photo.height + _LINE_PX + _GAP_PX
    list_top = _LINE_PX + _GAP_PX + math.ceil(len(tiling.scales) / across) * step_y
    width = max(across * step_x, _PANEL_PX) + _GAP_PX
    page = Image.new("RGB", (width, list_top + _LINE_PX * (len(quadrat.finds) + 3)), "white")
    pen = ImageDraw.Draw(page)
    pen.text((_GAP_PX, _GAP_PX), label(quadrat.id, 60), INK, font(20))

    numbers = {find.species: number for number, find in enumerate(quadrat.finds)}
    named, scores = quadrat.evidence.naming(survey.threshold), quadrat.evidence.tile_score
    unknown = quadrat.evidence.unknown_tiles(survey.threshold)
    if unknown is not None:
        named = np.where(unknown, _UNKNOWN, named)
    tiles = zip(tiling.boxes(photo.size), named.tolist(), scores, strict=True)
    for panel, (scale, side) in enumerate(zip(tiling.scales, tiling.grids, strict=True)):
        x, y = _GAP_PX + panel % across * step_x, 2 * _LINE_PX + _GAP_PX + panel // across * step_y
        pen.text((x, y - 22), f"scale {scale}", INK, font(15))
        page.paste(photo, (x, y))
        for _, (box, species, score) in zip(range(side**2), tiles, strict=False):
            left, top = x + box.left, y + box.top
            edges = left, top, left + box.width - 1, top + box.height - 1
            if species in numbers:
                colour = _colour(numbers[species])
                pen.rectangle(edges, outline=colour, width=3)
                _tag(pen, (left + 3, top + 3), f"{numbers[species] + 1}: {score:.2f}", colour)
            elif species == _UNKNOWN:
                pen.rectangle(edges, outline=_UNKNOWN_COLOUR, width=2)
                _tag(pen, (left + 2, top + 2), "?", _UNKNOWN_COLOUR)
            else:
                pen.rectangle(edges, outline="#8a8f8b")

    for number, find in enumerate(quadrat.finds):
        y = list_top + number * _LINE_PX
        _tag(pen, (_GAP_PX, y), f"{number + 1:^4}", _colour(number))
        name = label(survey.flora.taxa[find.species].species, 60)
        text = f"{name}: score {find.score:.2f}, {find.cover:.0%} of tiles"
        pen.text((_GAP_PX + 44, y), text, INK, font(16))
    if quadrat.unknown is not None:
        y = list_top + len(quadrat.finds) * _LINE_PX
        _tag(pen, (_GAP_PX, y), " ? ", _UNKNOWN_COLOUR)
        text = f"unknown: {quadrat.unknown:.0%} of tiles are unlike any species of the model"
        pen.text((_GAP_PX + 44, y), text, INK, font(16))
    note = f"A grey tile names no listed species at the threshold {survey.threshold:.3g}."
    pen.text((_GAP_PX, page.height - 1.5 * _LINE_PX), note, INK, font(15))
    stream = io.BytesIO()
    page.save(stream, "JPEG", quality=88)
    return stream.getvalue()


def _thumbnail(path: str) -> Image.Image:
    picture = Picture(path)
    spare = max(picture.size) / _PANEL_PX
    width, height = (max(round(side / spare), 1) for side in picture.size)
    return Image.fromarray(resize(picture.pixels(largest_shrink(spare)), (width, height)))


def _tag(pen: ImageDraw.ImageDraw, corner: tuple[int, int], text: str, colour: str) -> None:
    left, top = corner
    pen.rectangle((left, top, left + pen.textlength(text, font(15)) + 6, top + 20), colour)
    pen.text((left + 3, top + 1), text, "black", font(15))


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]
