"""How much a training run embeds by default: as much as helps, within some minutes of work."""

from typing import NamedTuple

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from phenocli.models.backbones import Backbone
from phenocli.quadrats.tiles import Tiling

_OPERATIONS = {"cpu": 4e13, "cuda": 5e15}
_MOST_TILES = {"cpu": 24_000, "cuda": 200_000}
_LARGE_TILE_PX = 448


class Effort(NamedTuple):
    views: int  # of each picture
    grounds: int
    mosaics: int


def default_tiling(size_px: int) -> Tiling:
    """Small tiles cost little, and a coarser scale beside the paper's two finds large plants."""
    return Tiling() if size_px >= _LARGE_TILE_PX else Tiling(scales=(3, 4, 5))


def plan_effort(backbone: Backbone, pictures: int, device: str) -> Effort:
    """Count operations, not seconds, so that the same data give the same model anywhere."""
    with torch.device("meta"):
        body = backbone.build(pretrained=False).eval()
        with FlopCounterMode(display=False) as counter:
            body(torch.empty(1, 3, backbone.size_px, backbone.size_px))
    affordable = min(_OPERATIONS[device] / counter.get_total_flops(), _MOST_TILES[device])
    tiles = max(affordable, pictures)
    mosaics = min(0.35 * tiles / default_tiling(backbone.size_px).count, pictures)
    return Effort(
        views=int(np.clip(round(0.6 * tiles / pictures) - 1, 0, 24)),
        grounds=int(np.clip(min(0.08 * tiles, 5 * pictures), 20, 600)),
        mosaics=int(np.clip(mosaics, 3, 96)),
    )
