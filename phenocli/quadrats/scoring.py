"""Scoring a photo's tiles, as a reader for the frame driver."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phenocli import __version__
from phenocli.frames.driver import Reader
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture
from phenocli.models.embeddings import ArrayCache, cache_folder
from phenocli.quadrats.evidence import Evidence, TileRule, TileScores, bagged
from phenocli.quadrats.loading import ModelSource
from phenocli.quadrats.tile_filter import TileFilter
from phenocli.quadrats.tiles import Tiling, in_batches

CACHED = "cache"


class Scored(NamedTuple):
    evidence: Evidence
    origins: frozenset[str]  # the devices that ran, and CACHED


@dataclass
class TileReader(Reader[Scored, Scored]):
    """Holds only paths and options. A batch never mixes photos, so none affects another."""

    models: list[ModelSource]
    tilings: list[Tiling]  # of one layout; the first is the one that is drawn
    rule: TileRule
    tile_filter: TileFilter | None = None
    use_cache: bool = True

    activity = "Surveying"
    batch_size = 1

    def measure(self, picture: Picture, frame: Frame) -> Scored:
        digest = picture.digest()
        runs = [self._run(picture, digest, m, t) for m in self.models for t in self.tilings]
        tiles, tiling = bagged([scores for scores, _ in runs]), self.tilings[0]
        if self.tile_filter:
            tiles = tiles._replace(plant=tiles.plant * self.tile_filter.keeps(picture, tiling))
        return Scored(self.rule.weigh(tiles, tiling), frozenset(origin for _, origin in runs))

    def conclude(self, measurements: list[Scored]) -> list[Scored]:
        return measurements

    def _run(
        self, picture: Picture, digest: bytes, model: ModelSource, tiling: Tiling
    ) -> tuple[TileScores, str]:
        key = score_key(digest, model, tiling)
        stored = score_cache(cache_folder()).lookup([key]) if self.use_cache else {}
        if key in stored:
            table, origin = stored[key].reshape(tiling.count, -1), CACHED
        else:
            tiles = tiling.cut(tiling.decode(picture, model.size_px), model.size_px)
            network = model.network()
            batches = in_batches(tiles, model.size_px, network.device)
            table = np.vstack([np.column_stack(network.outputs(batch)) for batch in batches])
            origin = network.device
            if self.use_cache:
                score_cache(cache_folder()).store({key: table})
        return TileScores(table[:, :-1], table[:, -1]), origin


def score_key(digest: bytes, model: ModelSource, tiling: Tiling) -> bytes:
    return hashlib.sha256(digest + f"{__version__} {model.fingerprint} {tiling}".encode()).digest()


@cache
def score_cache(folder: Path) -> ArrayCache:
    """Return this process's connection. A row holds each tile's scores and then its plant's."""
    return ArrayCache("tile-scores")
