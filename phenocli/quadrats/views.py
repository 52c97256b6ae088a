"""Augmented views of a single plant: what a tile of a plot might show of it."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from phenocli.frames.pictures import Pixels

_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_WIDTHS = 0.3, 1.6  # of a view, in widths of the picture
_PERSPECTIVE, _MAX_TURN_DEG, _JITTER = 0.2, 20, 0.4


def draw_view(picture: Pixels, grounds: Sequence[Pixels], random: Generator) -> Pixels:
    """Crop, flip, tilt, turn and recolour a square picture, as Herasimchyk et al. (2025) do.

    The crop may reach beyond the picture, as a tile does beyond a plant, and then shows ground.
    """
    ground = grounds[int(random.integers(len(grounds)))]
    width = np.exp(random.uniform(*np.log(_WIDTHS)))
    corners = _SQUARE * np.where(random.random(2) < (0.5, 0.25), -1, 1)
    stretch = np.exp(random.uniform(-0.15, 0.15) * np.array([1, -1]))
    if random.random() < 0.5:
        corners = corners * (1 - random.uniform(0, _PERSPECTIVE, (4, 2)))
        turn = np.radians(random.uniform(-_MAX_TURN_DEG, _MAX_TURN_DEG))
        corners = corners @ np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    corners = corners * width * stretch + 0.5 + random.uniform(-0.35, 0.35, 2)
    warp = cv2.getPerspectiveTransform(
        (corners * len(picture)).astype(np.float32),
        ((_SQUARE + 0.5) * len(ground)).astype(np.float32),
    )
    view = ground.copy()
    cv2.warpPerspective(picture, warp, view.shape[:2], view, borderMode=cv2.BORDER_TRANSPARENT)
    return _recolour(view, random) if random.random() < 0.5 else view


def _recolour(view: Pixels, random: Generator) -> Pixels:
    brightness, contrast, saturation = random.uniform(1 - _JITTER, 1 + _JITTER, 3)
    luma = np.array([0.299, 0.587, 0.114])
    mixing = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * luma)
    offset = brightness * (1 - contrast) * (luma @ cv2.mean(view)[:3])
    return cast(Pixels, cv2.transform(view, np.column_stack([mixing, np.full(3, offset)])))
