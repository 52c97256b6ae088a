"""Opening a species model, and scoring each photo's tiles with it."""

import hashlib
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phenocli import __version__
from phenocli.errors import InputError
from phenocli.frames.driver import Reader
from phenocli.frames.frame import Frame
from phenocli.frames.pictures import Picture
from phenocli.models.loading import ImageModel, LoadedModel
from phenocli.models.records import SPECIES, reading_model
from phenocli.models.scratch import ArrayCache, cache_folder
from phenocli.quadrats.selection import Evidence, TileRule, TileScores, bagged
from phenocli.quadrats.taxonomy import Flora
from phenocli.quadrats.tiles import MAX_SCALE, TileFilter, Tiling, in_batches

CACHED = "cache"
_CHECKPOINT_SUFFIXES = (".tar", ".pth", ".pt", ".safetensors")


@dataclass(frozen=True)
class SpeciesModel:
    source: ImageModel
    size_px: int
    flora: Flora
    scales: tuple[int, ...]
    pooling: float
    threshold: float


def open_model(path: Path, device: str) -> SpeciesModel:
    if path.suffix in _CHECKPOINT_SUFFIXES and path.is_file():
        raise InputError(
            f"{path} is a checkpoint. Make a model of it first: "
            f"phenocli import-checkpoint {path} --out flora/"
        )
    source = ImageModel(path, SPECIES, device, _load_folder)
    with reading_model(path, SPECIES):
        size_px, survey = int(source.record["preprocessing"]["size_px"]), source.record["survey"]
        scales = tuple(map(int, survey["scales"]))
        numbers = float(survey["pooling"]), float(survey["threshold"])
        if (
            min(size_px, *scales) < 1
            or max(scales) > MAX_SCALE
            or not all(0 <= number < math.inf for number in numbers)
        ):
            raise ValueError("impossible settings")
        return SpeciesModel(source, size_px, Flora.from_record(source.record), scales, *numbers)


def _load_folder(folder: Path, device: str) -> LoadedModel:
    from phenocli.models.networks import ready_to_run
    from phenocli.quadrats.network import load_species_network

    return ready_to_run(load_species_network, folder, device)


class Scored(NamedTuple):
    evidence: Evidence
    origins: frozenset[str]  # the devices that ran, and CACHED


@dataclass
class TileReader(Reader[Scored, Scored]):
    """Holds only paths and options. A batch never mixes photos, so none affects another."""

    models: list[tuple[ImageModel, int]]  # each with the size of its tiles
    tilings: list[Tiling]  # of one layout; the first is the one that is drawn
    rule: TileRule
    tile_filter: TileFilter | None = None
    use_cache: bool = True

    activity = "Surveying"
    batch_size = 1

    def measure(self, picture: Picture, frame: Frame) -> Scored:
        digest = picture.digest()
        runs = [self._run(picture, digest, *m, t) for m in self.models for t in self.tilings]
        tiles, tiling = bagged([scores for scores, _ in runs]), self.tilings[0]
        if self.tile_filter:
            tiles = tiles._replace(plant=tiles.plant * self.tile_filter.keeps(picture, tiling))
        return Scored(self.rule.weigh(tiles, tiling), frozenset(origin for _, origin in runs))

    def _run(
        self, picture: Picture, digest: bytes, model: ImageModel, size_px: int, tiling: Tiling
    ) -> tuple[TileScores, str]:
        key = score_key(digest, model, tiling)
        stored = score_cache(cache_folder()).lookup([key]) if self.use_cache else {}
        if key in stored:
            table, origin = stored[key].reshape(tiling.count, -1), CACHED
        else:
            tiles = tiling.cut(tiling.decode(picture, size_px), size_px)
            network = model.loaded()
            batches = in_batches(tiles, size_px, network.device)
            table = np.vstack([np.column_stack(network.outputs(batch)) for batch in batches])
            if "least_cosine" not in network.record:
                table = np.pad(table, ((0, 0), (0, 1)), constant_values=np.nan)
            origin = network.device
            if self.use_cache:
                score_cache(cache_folder()).store({key: table})
        unknown = None if np.isnan(table[0, -1]) else table[:, -1]
        return TileScores(table[:, :-2], table[:, -2], unknown), origin


def score_key(digest: bytes, model: ImageModel, tiling: Tiling) -> bytes:
    return hashlib.sha256(digest + f"{__version__} {model.fingerprint} {tiling}".encode()).digest()


@cache
def score_cache(folder: Path) -> ArrayCache:
    """Return this process's connection. An entry holds each tile's `TileScores` in a row."""
    return ArrayCache("tile-scores")
