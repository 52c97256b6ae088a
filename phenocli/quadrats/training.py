"""Training a species model: embed, choose the heads, set the threshold, fit on everything."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from phenocli.errors import InputError, logger_of, setting
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.parallel import parallel_map, usable_cores, with_progress
from phenocli.frames.pictures import Picture, Pixels, largest_shrink, resize
from phenocli.models.devices import torch_device
from phenocli.models.metrics import Assessment, assess
from phenocli.models.networks import Backbone, find_backbone, save_network
from phenocli.models.records import Record, model_path
from phenocli.models.scratch import EmbeddingCache, Embeddings, ScratchRows
from phenocli.numeric import Indices
from phenocli.quadrats.augmentation import (
    draw_ground,
    draw_mosaic,
    draw_view,
    earthy_corners,
    patch_ground,
)
from phenocli.quadrats.heads import (
    Examples,
    Head,
    HeadFitter,
    HeadSearch,
    HeadTrial,
    organ_task,
    plant_task,
    taxon_tasks,
)
from phenocli.quadrats.network import (
    Familiarity,
    Heads,
    SpeciesNetwork,
    TileEmbedder,
    load_species_network,
)
from phenocli.quadrats.selection import (
    POOLING,
    USUAL_THRESHOLD,
    Calibration,
    Evidence,
    TileRule,
    TileScores,
    calibrate,
)
from phenocli.quadrats.specimens import Specimens
from phenocli.quadrats.taxonomy import Flora
from phenocli.quadrats.tiles import Tiling, in_batches
from phenocli.tables.schema import HEAD_METRICS
from phenocli.tables.writer import as_written

log = logger_of(__name__)


_LARGEST = float(np.finfo(np.float16).max)  # embeddings are stored in 16 bits
_BATCH_TILES, _BACKDROPS = 32, 96
_SEARCH_PX, _TILES_OF_A_CORNER = 400, 6
_DETAIL = 1.5  # of the picture that views are cut from, in tile widths
_BACKDROP, _GROUND, _MOSAIC, _CORNERS = range(4)  # streams of random numbers
# Choices: some minutes of embedding on each device.
_OPERATIONS = {"cpu": 4e13, "cuda": 5e15}
_MOST_TILES = {"cpu": 24_000, "cuda": 200_000}
_LARGE_TILE_PX = 448
# Chosen on validation mosaics of flowers17, with five of its species left out of training.
_VIEWS_CALLED_UNKNOWN, _F1_GIVEN_UP = (0.15, 0.1, 0.05, 0.02), 0.02
DEFAULT_ARCH = {"cpu": "dinov2_vit_s_14", "cuda": "dinov2_vit_b_14"}
_PAPER_NETWORK, _PAPER_SIZE_PX = "vit_base_patch14_reg4_dinov2", 518


@dataclass
class TrainingEmbedder(Reader[list[Pixels], Embeddings]):
    """What is drawn depends only on the seed and the picture, so it is found in the cache again."""

    cache: EmbeddingCache
    store: ScratchRows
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
            self.store.append(embeddings.clip(-_LARGEST, _LARGEST))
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
            self.store.append(embeddings.clip(-_LARGEST, _LARGEST))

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
        return np.concatenate(list(map(self.cache.embed, batches)))

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])


class SampleSizes(NamedTuple):
    views: int  # of each picture
    grounds: int
    mosaics: int


def default_tiling(size_px: int) -> Tiling:
    """Return the paper's two scales, and a coarser one for large plants where tiles are cheap."""
    return Tiling() if size_px >= _LARGE_TILE_PX else Tiling(scales=(3, 4, 5))


def plan_samples(backbone: Backbone, pictures: int, device: str) -> SampleSizes:
    """Return how much to embed within some minutes of work.

    Work is counted in operations, so that the same data give the same model on any computer.
    """
    with torch.device("meta"):
        body = backbone.build(pretrained=False).eval()
        with FlopCounterMode(display=False) as counter:
            body(torch.empty(1, 3, backbone.size_px, backbone.size_px))
    affordable = min(_OPERATIONS[device] / counter.get_total_flops(), _MOST_TILES[device])
    tiles = max(affordable, pictures)
    mosaics = min(0.35 * tiles / default_tiling(backbone.size_px).count, pictures)
    return SampleSizes(
        views=int(np.clip(round(0.6 * tiles / pictures) - 1, 0, 24)),
        grounds=int(np.clip(min(0.08 * tiles, 5 * pictures), 20, 600)),
        mosaics=int(np.clip(mosaics, 3, 96)),
    )


@dataclass(frozen=True)
class SpeciesSettings:
    """What is None suits the device, the network and the number of pictures."""

    backbone: str | Path | None = None  # a network's name, or a species model's folder
    size_px: int | None = None
    views: int | None = None
    mosaics: int | None = None
    device: str = "auto"
    seed: int = 0
    workers: int | None = None


@dataclass(frozen=True)
class Validation:
    """What heads that were fitted without the held-out pictures made of them."""

    specimens: Specimens
    trials: list[HeadTrial]
    held_out: Indices  # numbers of pictures
    predicted: Indices  # their species
    calibration: Calibration | None

    @property
    def assessment(self) -> Assessment:
        names = [taxon.species for taxon in self.specimens.flora.taxa]
        return assess(self.specimens.species[self.held_out], self.predicted, names, "pictures")

    @property
    def metrics(self) -> pl.DataFrame:
        rows = [(t.level, t.layers, t.is_chosen, t.examples, *t.score) for t in self.trials]
        return as_written(pl.DataFrame(rows, HEAD_METRICS.dtypes(), orient="row"))


def train_species(
    data: Specimens, settings: SpeciesSettings, folder: Path
) -> tuple[Record, Validation]:
    """Train a model and save it in `folder`."""
    device = torch_device(settings.device)
    embedder, start, identity = _backbone(settings, device.type, data.flora)
    size_px, tiling = embedder.backbone.size_px, default_tiling(embedder.backbone.size_px)
    sizes = plan_samples(embedder.backbone, len(data.frames), device.type)
    views = sizes.views if settings.views is None else settings.views
    mosaic_count = sizes.mosaics if settings.mosaics is None else settings.mosaics
    log.info(
        "Embedding with %s at %d px on %s: each picture, %d view(s) of it, and %d mosaics.",
        *(embedder.backbone.name, size_px, device.type, views, mosaic_count),
    )
    torch.set_num_threads(1)  # each of the driver's workers embeds its own batch
    cache = EmbeddingCache(identity, embedder.to(device).embeddings)
    with closing(cache):
        store = ScratchRows(np.float16)
        reader = TrainingEmbedder(
            cache, store, size_px, views, device.type, settings.seed, settings.workers
        )
        data = data.only(reader.store_pictures(data.frames))
        if data.non_plants:
            reader.store_pictures(data.non_plants)
        is_held_out = data.hold_out(settings.seed)
        reader.store_ground(sizes.grounds, list(compress(data.frames, ~is_held_out)))
        held_out = np.flatnonzero(is_held_out)
        paths = defaultdict(list)
        for number in held_out:
            paths[int(data.species[number])].append(data.frames[number].path)
        mosaics = reader.mosaics(paths, mosaic_count if len(paths) > 1 else 0, tiling)
        log.info("%d embeddings came from the cache.", cache.hits)

        torch.set_num_threads(settings.workers or usable_cores())
        fitter = HeadFitter(store, device, settings.seed)
        species, organs = data.species.repeat(1 + views), data.organs.repeat(1 + views)
        held_rows = is_held_out.repeat(1 + views)
        tasks = (
            taxon_tasks(data.flora, species, held_rows)
            | organ_task(organs, held_rows, len(data.organ_names))
            | plant_task(held_rows, len(store), settings.seed)
        )
        search = HeadSearch(fitter, tasks, start)
        chosen, trials = search.compare()
        final = search.refit(chosen)
        if views:  # whole pictures alone do not show how little of a plant a tile may hold
            search.tighten_plant(chosen)
            search.tighten_plant(final)
        whole = Examples(held_out * (1 + views), data.species[held_out])
        predicted = fitter.score(chosen["species"], whole)[1] if len(held_out) else held_out
        rows = tasks["species"].part(held_out=False), tasks["species"].part(held_out=True)
        familiarity = Familiarity(_mean_embeddings(store, rows[0], len(data.flora)), 0)
        cosines = _own_cosines(familiarity, store, rows[1] if len(held_out) else rows[0])
        calibration = _calibrate(chosen, data.flora, familiarity, cosines, mosaics, tiling)
        means = _mean_embeddings(store, tasks["species"].examples, len(data.flora))
        familiarity = Familiarity(means, familiarity.least_cosine)
        network = SpeciesNetwork(embedder, final, data.flora, familiarity).cpu()

    threshold = calibration.threshold if calibration else USUAL_THRESHOLD
    accuracy = float(np.mean(predicted == whole.targets)) if len(held_out) else None
    record = network.describe() | {
        "organs": data.organ_names,
        "survey": {"scales": list(tiling.scales), "pooling": POOLING, "threshold": threshold},
        "training": {"pictures": len(data.frames), "views": views, "seed": settings.seed},
        "held_out": {
            "pictures": len(held_out),
            "accuracy": accuracy,
            "mosaics": len(mosaics),
            "mosaic_f1": calibration and calibration.f1,
        },
    }
    validation = Validation(data, trials, held_out, predicted, calibration)
    log.info("%s %s", validation.assessment.headline, " ".join(validation.assessment.findings))
    if calibration:
        log.info("The threshold %g gives F1 %.3f on their mosaics.", threshold, calibration.f1)
    else:
        log.warning(
            f"The threshold %g was not set on mosaics. That takes {setting('mosaics')} above 0, "
            "and two species with three observations each. Check it against plots that you know.",
            threshold,
        )
    save_network(folder, network, record)
    return record, validation


def _backbone(
    settings: SpeciesSettings, device: str, flora: Flora
) -> tuple[TileEmbedder, Head | None, str]:
    """Return the backbone, a species head to start from, and their name in the cache."""
    if isinstance(settings.backbone, Path):
        if model_path(settings.backbone).is_file():
            raise InputError(
                f"{setting('backbone', settings.backbone)} is a file, and a species model's folder "
                "is needed. import-checkpoint makes one of a PlantCLEF checkpoint."
            )
        network, record = load_species_network(model_path(settings.backbone))
        return network.embedder, _inherited_head(network, flora), record["weights"]
    arch = settings.backbone or DEFAULT_ARCH[device]
    is_papers = find_backbone(arch).name.startswith(_PAPER_NETWORK)
    backbone = find_backbone(arch, settings.size_px or (_PAPER_SIZE_PX if is_papers else None))
    return TileEmbedder(backbone, pretrained=True), None, f"tiles {backbone!r}"


def _inherited_head(network: SpeciesNetwork, flora: Flora) -> Head | None:
    """Take over the outputs of the species that the earlier model knows too."""
    earlier, known = network.heads["species"], network.flora
    assert isinstance(earlier, Head)
    widths = earlier.widths
    if len(widths) > 2:
        return None
    head = Head([widths[0], len(flora)]).requires_grad_(False)
    for name, values in head.named_parameters():
        values.zero_()
        for row, taxon in enumerate(flora.taxa):
            if (found := known.find_taxon(taxon)) is not None:
                values[row] = earlier.get_parameter(name)[found].detach()
    return head


def _batches(store: ScratchRows, examples: Examples) -> Iterator[tuple[Tensor, Tensor]]:
    for start in range(0, len(examples.rows), 1024):
        rows, targets = (column[start : start + 1024] for column in examples)
        yield torch.from_numpy(store[rows]).float(), torch.from_numpy(targets)


def _mean_embeddings(store: ScratchRows, examples: Examples, species: int) -> Tensor:
    """Return a row for each species, of any length: only its direction counts."""
    totals = torch.zeros(species, store.shape[1])
    for embeddings, targets in _batches(store, examples):
        totals.index_add_(0, targets, embeddings)
    return totals


def _own_cosines(familiarity: Familiarity, store: ScratchRows, examples: Examples) -> Tensor:
    parts = (
        torch.cosine_similarity(embeddings, familiarity.directions[targets])
        for embeddings, targets in _batches(store, examples)
    )
    return torch.cat(list(parts))


def _calibrate(
    heads: Mapping[str, Head],
    flora: Flora,
    familiarity: Familiarity,
    cosines: Tensor,
    mosaics: list[tuple[Embeddings, set[int]]],
    tiling: Tiling,
) -> Calibration | None:
    """Find the threshold, and give `familiarity` the strictest limit that costs the mosaics little.

    `cosines` are those of held-out views with their own species.
    """
    limits = [float(np.quantile(cosines.numpy(), share)) for share in _VIEWS_CALLED_UNKNOWN]
    familiarity.least_cosine = limits[-1]
    if not mosaics:
        return None
    truth = np.array([np.isin(np.arange(len(flora)), list(shown)) for _, shown in mosaics])

    def evidence(gate: Familiarity | None) -> list[Evidence]:
        network = Heads(heads, flora, gate).cpu()
        outputs = (network(torch.from_numpy(embeddings)) for embeddings, _ in mosaics)
        return [
            TileRule(POOLING).weigh(TileScores(*(o.numpy() for o in one)), tiling)
            for one in outputs
        ]

    # Mosaics hold no unknown plant, so a threshold that was set behind the limit would be too low.
    plain = calibrate(evidence(None), truth)
    for limit in limits:
        familiarity.least_cosine = limit
        calibration = calibrate(evidence(familiarity), truth, plain.threshold)
        if calibration.f1 >= plain.f1 - _F1_GIVEN_UP:
            break
    return calibration
