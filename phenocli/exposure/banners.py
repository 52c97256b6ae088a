"""Finding the picture inside a frame: without black borders and lines of stamped text."""

import re

import cv2
import numpy as np
from numpy.typing import NDArray

from phenocli.frames.pictures import Pixels

# These limits are choices that suit the banners of PhenoCam and trail cameras. Levels are
# 8-bit grey, and lengths are px of a frame about 640 px wide.
_BLACK = 24
_THINNEST_BORDER, _WIDEST_BORDER = 0.007, 0.3  # shares of the frame
_TEXT_ZONE = 0.18  # the share of the height, at the top and at the bottom, where text may be
_CELL_PX = 24
_WORD_CELLS = 3
_STROKE_CONTRAST = 48
_GROUND_TOLERANCE = 20
# Rows of a narrow column, from the frame's edge inwards: quiet, mixed, or busy with strokes.
_BUSY_PER_CENT = 20
_KIND_BY_PER_CENT = np.frombuffer((b"q" * 6).ljust(_BUSY_PER_CENT, b"m").ljust(101, b"b"), np.uint8)
_TEXT_LINES = re.compile(rb"(?:q*m{0,3}b(?=(?:m*b){3})[bm]{4,34}(?=q))+")


def picture_bounds(grey: Pixels) -> tuple[int, int, int, int]:
    """Return the px to cut off (left, top, right, bottom) of a frame about 640 px wide."""
    height, width = grey.shape
    if min(height, width) < 64:
        return 0, 0, 0, 0
    left, right = _black_border(grey.T), _black_border(grey.T[::-1])
    between = grey[:, left : width - right]
    top, bottom = (_banner(side) for side in (between, between[::-1]))
    return left, top, right, bottom


def _banner(rows: Pixels) -> int:
    return max(_black_border(rows), _text(rows[: int(len(rows) * _TEXT_ZONE)]))


def _black_border(rows: Pixels) -> int:
    """Count the first rows that are a black bar. Unlike a night sky, it ends in a ruled edge."""
    edge = np.sort(rows[0, ::4])
    level = int(edge[len(edge) // 2])
    if level > _BLACK:
        return 0
    black_share = (rows[: int(len(rows) * _WIDEST_BORDER), ::4] <= level + 7).mean(axis=1)
    end = int(np.argmax(black_share < 0.4))
    if not _THINNEST_BORDER * len(rows) < end < len(black_share) - 1:
        return 0
    is_ruled = black_share[max(end - 3, 0) : end].max() - black_share[end + 1] >= 0.55
    is_bar = black_share[:end].max() >= 0.75 or end >= 6  # text may fill a bar from edge to edge
    return end + 2 if is_ruled and is_bar else 0


def _text(rows: Pixels) -> int:
    """Count the first rows that hold lines of text: bands of sharp strokes between quiet rows."""
    cells = (rows.shape[1] - 2) // _CELL_PX
    if cells < _WORD_CELLS:
        return 0
    rows = np.ascontiguousarray(rows[:, : cells * _CELL_PX + 2])
    steps = cv2.absdiff(rows[:, 2:], rows[:, :-2])
    strokes = cv2.threshold(steps, _STROKE_CONTRAST, 100, cv2.THRESH_BINARY)[1]
    per_cell = cv2.resize(strokes, (cells, len(rows)), interpolation=cv2.INTER_AREA).T
    per_cent = (per_cell[:-2].astype(np.uint16) + per_cell[1:-1] + per_cell[2:]) // _WORD_CELLS
    kinds = _KIND_BY_PER_CENT[per_cent]
    words: list[int] = []
    for cell in np.flatnonzero((per_cent >= _BUSY_PER_CENT).sum(axis=1) >= 4):
        lines = _TEXT_LINES.match(kinds[cell].tobytes())
        column = rows[:, cell * _CELL_PX : (cell + _WORD_CELLS) * _CELL_PX]
        if not lines or (len(words) >= 2 and lines.end() <= max(words)):
            continue
        if _is_written(column, per_cent[cell], lines.end()):
            words.append(_plate_end(column, per_cent[cell], lines.end()))
    return max(words) if len(words) >= 2 else 0


def _is_written(column: Pixels, stroke_per_cent: NDArray[np.uint16], end: int) -> bool:
    """Tell text from twigs and skylines: it stands on a line, on ground that is even throughout."""
    profile = [0, 0, *stroke_per_cent[: end + 2].tolist(), 0]
    rise = [later - earlier for earlier, later in zip(profile, profile[2:], strict=False)]
    if min(max(rise), -min(rise)) < 0.55 * max(profile):
        return False
    ink = _ink(column[: end + 1], end)
    depth = np.abs(ink)
    on_ground = depth <= _GROUND_TOLERANCE
    lighter, darker = np.count_nonzero(ink > 40), np.count_nonzero(ink < -40)
    return bool(
        np.count_nonzero(on_ground) >= 0.45 * ink.size
        and np.count_nonzero(on_ground[end]) >= 0.85 * ink.shape[1]
        and min(lighter, darker) <= 0.1 * max(lighter, darker)
        and np.count_nonzero(depth >= 80) >= 0.02 * ink.size
    )


def _plate_end(column: Pixels, stroke_per_cent: NDArray[np.uint16], text_end: int) -> int:
    """Follow the text's ground inwards, over further and shorter lines, to the plate's edge."""
    on_ground = (np.abs(_ink(column, text_end)) <= _GROUND_TOLERANCE).mean(axis=1).tolist()
    last_line, strokes = text_end, stroke_per_cent.tolist()
    for row in range(text_end, len(column)):
        if on_ground[row] < 0.2:
            return row + 2
        if strokes[row] >= _BUSY_PER_CENT and row - last_line <= 10:
            last_line = row
        elif row - last_line > 24:  # no plate: the text is written on the picture
            break
    return last_line + 3


def _ink(column: Pixels, ground_row: int) -> NDArray[np.int16]:
    ground = np.sort(column[ground_row])[column.shape[1] // 2]
    return column.astype(np.int16) - np.int16(ground)
