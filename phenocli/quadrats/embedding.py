"""Running the frozen backbone over everything that a species model learns from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np

from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.parallel import parallel_map, with_progress
from phenocli.frames.pictures import Picture, Pixels, largest_shrink, resize
from phenocli.models.embeddings import EmbeddingCache, Embeddings, EmbeddingStore
from phenocli.numeric import Indices
from phenocli.quadrats.augmentation import (
    draw_ground,
    draw_mosaic,
    draw_view,
    earthy_corners,
    patch_ground,
)
from phenocli.quadrats.tiles import Tiling, in_batches

log = logging.getLogger(__name__)


_BATCH_TILES, _BACKDROPS = 32, 96
_SEARCH_PX, _TILES_OF_A_CORNER = 400, 6
_DETAIL = 1.5  # of the picture that views are cut from, in tile widths
_BACKDROP, _GROUND, _MOSAIC, _CORNERS = range(4)  # streams of random numbers


@dataclass
class TrainingEmbedder(Reader[list[Pixels], Embeddings]):
    """What is drawn depends only on the seed and the picture, so it is found in the cache again."""

    cache: EmbeddingCache
    store: EmbeddingStore
    size_px: int
    views: int
    device: str
    seed: int
    workers: int | None

    activity = "Embedding"
    may_travel = False

    def __post_init__(self) -> None:
        self.batch_size = max(_BATCH_TILES // (1 + self.views), 1)

    def store_pictures(self, frames: Sequence[Frame]) -> Indices:
        """Store each readable picture and then its views. Return those pictures' numbers."""
        numbers = {frame.path: number for number, frame in enumerate(frames)}
        stored = []
        for frame, embeddings in read_frames(frames, self, self.workers):
            self.store.append(embeddings)
            stored.append(numbers[frame.path])
        if len(stored) < len(frames):
            log.warning("%d unreadable picture(s) are left out.", len(frames) - len(stored))
        return np.array(stored, np.intp)

    def store_ground(self, count: int, frames: Sequence[Frame]) -> None:
        """Store `count` drawn tiles, and up to half as many from the corners of `frames`."""

        def search(number: int) -> list[Pixels]:
            picture = Picture(frames[number].path)
            return earthy_corners(picture.pixels(largest_shrink(min(picture.size) / _SEARCH_PX)))

        searched = self._random(_CORNERS).permutation(len(frames))[: 2 * count].tolist()
        corners = list(chain.from_iterable(parallel_map(search, searched, self.workers)))
        total = count + min(count // 2, _TILES_OF_A_CORNER * len(corners))

        def embed(number: int) -> Embeddings:
            draw = draw_ground if number < count else partial(patch_ground, corners)
            return self._embed([draw(self._random(_GROUND, number), self.size_px)])

        drawn = parallel_map(embed, range(total), self.workers)
        for embeddings in with_progress(drawn, total, "Embedding bare ground"):
            self.store.append(embeddings)

    def mosaics(
        self, paths: dict[int, list[str]], count: int, tiling: Tiling
    ) -> list[tuple[Embeddings, set[int]]]:
        """Return the embedded tiles and the species of each mosaic."""
        side_px = tiling.photo_side_px(self.size_px)

        def embed(number: int) -> tuple[Embeddings, set[int]]:
            mosaic = draw_mosaic(paths, number, side_px, self._random(_MOSAIC, number))
            return self._embed(list(tiling.cut(mosaic.pixels, self.size_px))), mosaic.species

        drawn = parallel_map(embed, range(count), self.workers)
        return list(with_progress(drawn, count, "Embedding mosaics"))

    def measure(self, picture: Picture, frame: Frame) -> list[Pixels]:
        side_px = round(_DETAIL * self.size_px)
        pixels = picture.pixels(largest_shrink(min(picture.size) / side_px))
        tiles = [resize(pixels, (self.size_px, self.size_px))]
        if self.views:
            random = self._random(*picture.digest())
            square = resize(pixels, (side_px, side_px))
            tiles += [draw_view(square, self._backdrops, random) for _ in range(self.views)]
        return tiles

    def conclude(self, measurements: list[list[Pixels]]) -> list[Embeddings]:
        return np.split(self._embed(list(chain(*measurements))), len(measurements))

    @cached_property
    def _backdrops(self) -> list[Pixels]:
        return [draw_ground(self._random(_BACKDROP, n), self.size_px) for n in range(_BACKDROPS)]

    def _embed(self, tiles: Sequence[Pixels]) -> Embeddings:
        batches = in_batches(tiles, self.size_px, self.device)
        return np.concatenate([self.cache.embed(list(batch)) for batch in batches])

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])
