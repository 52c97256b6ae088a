"""Training a species model: embed, choose the heads, set the threshold, fit on everything."""

import logging
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import torch

from phenocli.errors import InputError
from phenocli.frames.parallel import usable_cores
from phenocli.models.backbones import find_backbone
from phenocli.models.devices import torch_device
from phenocli.models.embeddings import EmbeddingCache, Embeddings
from phenocli.models.records import model_path
from phenocli.numeric import Indices
from phenocli.quadrats.calibration import USUAL_THRESHOLD, Calibration, calibrate
from phenocli.quadrats.effort import default_tiling, plan_effort
from phenocli.quadrats.embedding import TrainingEmbedder
from phenocli.quadrats.evidence import POOLING, TileRule, TileScores
from phenocli.quadrats.heads import Examples, Head, HeadFitter
from phenocli.quadrats.hydra import Hydra, Trial, organ_task, plant_task, taxon_tasks
from phenocli.quadrats.network import Embedder, Heads, SpeciesModel
from phenocli.quadrats.specimens import Specimens
from phenocli.quadrats.store import EmbeddingStore
from phenocli.quadrats.taxonomy import Flora
from phenocli.quadrats.tiles import Tiling

log = logging.getLogger(__name__)

DEFAULT_ARCH = {"cpu": "dinov2_vit_s_14", "cuda": "dinov2_vit_b_14"}
_PAPER_NETWORK, _PAPER_SIZE_PX = "vit_base_patch14_reg4_dinov2", 518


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
    trials: list[Trial]
    held_out: Indices  # numbers of pictures
    predicted: Indices  # their species
    calibration: Calibration | None


def train_species(data: Specimens, settings: SpeciesSettings) -> tuple[SpeciesModel, Validation]:
    device = torch_device(settings.device)
    embedder, start, identity = _backbone(settings, device.type, data.flora)
    size_px, tiling = embedder.backbone.size_px, default_tiling(embedder.backbone.size_px)
    effort = plan_effort(embedder.backbone, len(data.frames), device.type)
    views = effort.views if settings.views is None else settings.views
    mosaic_count = effort.mosaics if settings.mosaics is None else settings.mosaics
    log.info(
        "Embedding with %s at %d px on %s: each picture, %d view(s) of it, and %d mosaics.",
        *(embedder.backbone.name, size_px, device.type, views, mosaic_count),
    )
    torch.set_num_threads(1)  # each of the driver's workers embeds its own batch
    cache = EmbeddingCache(identity, embedder.to(device).embeddings)
    with closing(cache), tempfile.TemporaryFile() as scratch:
        store = EmbeddingStore(scratch)
        reader = TrainingEmbedder(
            cache, store, size_px, views, device.type, settings.seed, settings.workers
        )
        data = data.only(reader.store_pictures(data.frames))
        if data.non_plants:
            reader.store_pictures(data.non_plants)
        is_held_out = data.hold_out(settings.seed)
        reader.store_ground(effort.grounds, list(compress(data.frames, ~is_held_out)))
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
            | plant_task(held_rows, store.count, settings.seed)
        )
        hydra = Hydra(fitter, tasks, start)
        chosen, trials = hydra.compare()
        final = hydra.refit(chosen)
        if views:  # whole pictures alone do not show how little of a plant a tile may hold
            hydra.tighten_plant(chosen)
            hydra.tighten_plant(final)
        whole = Examples(held_out * (1 + views), data.species[held_out])
        predicted = fitter.score(chosen["species"], whole)[1] if len(held_out) else held_out
        calibration = _calibrate(Heads(chosen, data.flora).cpu(), mosaics, tiling)
        model = SpeciesModel.assemble(embedder, final, data.flora).cpu()

    threshold = calibration.threshold if calibration else USUAL_THRESHOLD
    accuracy = float(np.mean(predicted == whole.targets)) if len(held_out) else None
    model.record |= {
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
    if accuracy is not None:
        log.info(
            "Of %d held-out pictures, %.1f %% got their species.", len(held_out), 100 * accuracy
        )
    if calibration:
        log.info("The threshold %g gives F1 %.3f on their mosaics.", threshold, calibration.f1)
    else:
        log.warning(
            "The threshold %g was not set on mosaics. That takes --mosaics above 0, and two "
            "species with three observations each. Check it against plots that you know.",
            threshold,
        )
    return model, Validation(data, trials, held_out, predicted, calibration)


def _backbone(
    settings: SpeciesSettings, device: str, flora: Flora
) -> tuple[Embedder, Head | None, str]:
    """Return the backbone, a species head to start from, and their name in the cache."""
    if isinstance(settings.backbone, Path):
        if model_path(settings.backbone).is_file():
            raise InputError(
                f"--backbone {settings.backbone} is a file, and a species model's folder is "
                "needed. import-checkpoint makes one of a PlantCLEF checkpoint."
            )
        model = SpeciesModel.load(model_path(settings.backbone))
        return model.embedder, _inherited_head(model, flora), model.record["weights"]
    arch = settings.backbone or DEFAULT_ARCH[device]
    is_papers = find_backbone(arch).name.startswith(_PAPER_NETWORK)
    backbone = find_backbone(arch, settings.size_px or (_PAPER_SIZE_PX if is_papers else None))
    return Embedder(backbone, pretrained=True), None, f"tiles {backbone!r}"


def _inherited_head(model: SpeciesModel, flora: Flora) -> Head | None:
    """Take over the outputs of the species that the earlier model knows too."""
    earlier, known = model.heads["species"], Flora.from_record(model.record)
    widths = model.record["heads"]["species"]
    if len(widths) > 2:
        return None
    head = Head([widths[0], len(flora)]).requires_grad_(False)
    for name, values in head.named_parameters():
        values.zero_()
        for row, taxon in enumerate(flora.taxa):
            if (found := known.find_taxon(taxon)) is not None:
                values[row] = earlier.get_parameter(name)[found].detach()
    return head


def _calibrate(
    heads: Heads, mosaics: list[tuple[Embeddings, set[int]]], tiling: Tiling
) -> Calibration | None:
    if not mosaics:
        return None
    outputs = (heads(torch.from_numpy(embeddings)) for embeddings, _ in mosaics)
    rule = TileRule(POOLING)
    evidence = [rule.weigh(TileScores(s.numpy(), p.numpy()), tiling) for s, p in outputs]
    species = np.arange(len(evidence[0].claim))
    return calibrate(evidence, np.array([np.isin(species, list(shown)) for _, shown in mosaics]))
