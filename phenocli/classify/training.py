"""Training a phase classifier: score it on held-out folds, then fit it on everything."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from phenocli.classify.crops import Cropper
from phenocli.classify.finetune import Recipe, Tuner
from phenocli.classify.network import Classifier, Network
from phenocli.classify.probe import fit_head
from phenocli.errors import InputError
from phenocli.frames.driver import Reader, read_frames
from phenocli.frames.frame import Frame
from phenocli.frames.labelled import Labelled
from phenocli.frames.parallel import parallel_map, usable_cores, with_progress
from phenocli.frames.pictures import Picture, Pixels, Size
from phenocli.frames.regions import Region
from phenocli.models.backbones import find_backbone
from phenocli.models.devices import torch_device
from phenocli.models.embeddings import EmbeddingCache
from phenocli.models.metrics import Evaluation, Floats
from phenocli.models.records import CLASSIFIER, new_record
from phenocli.models.splits import Indices, Split, SplitKind, make_split, validation_split

log = logging.getLogger(__name__)

Mode = Literal["probe", "finetune"]
Array = NDArray[np.generic]


@dataclass(frozen=True)
class TrainingSettings:
    region: Region = field(default_factory=Region)
    arch: str = "mobilenet_v3_large"
    mode: Mode | None = None  # None: finetune on a GPU, else probe
    split: SplitKind = "blocked"
    folds: int = 5
    recipe: Recipe = field(default_factory=Recipe)
    device: str = "auto"
    seed: int = 0
    workers: int | None = None


@dataclass
class _CropReader(Reader[Pixels, Array]):
    cropper: Cropper
    transform: Callable[[list[Pixels]], Sequence[Array]]
    frame_sizes: set[Size] = field(default_factory=set)

    def measure(self, picture: Picture, frame: Frame) -> Pixels:
        crop = self.cropper.crop(picture, frame)
        self.frame_sizes.add(picture.size)
        return crop

    def conclude(self, measurements: list[Pixels]) -> Sequence[Array]:
        return self.transform(measurements)


@dataclass(frozen=True)
class _Fit:
    network: Network
    data: Labelled  # less the frames that could not be read
    split: Split
    held_out: Floats
    frame_sizes: set[Size]
    epochs: int | None = None


def train_classifier(data: Labelled, settings: TrainingSettings) -> tuple[Classifier, Evaluation]:
    device = torch_device(settings.device)
    mode = settings.mode or ("finetune" if device.type == "cuda" else "probe")
    backbone = find_backbone(settings.arch)
    network = Network(backbone, len(data.classes), pretrained=True).to(device)
    log.info("Training %s in %s mode on %s.", backbone.name, mode, device.type)
    cropper = Cropper(settings.region, backbone.size_px)
    try:
        fit = (_probe if mode == "probe" else _finetune)(network, cropper, data, settings)
    except torch.OutOfMemoryError as error:
        raise InputError("The GPU is out of memory. Give a smaller --batch-size.") from error

    region = settings.region
    if len(fit.frame_sizes) == 1:
        region = region.bound_to(*fit.frame_sizes)
    evaluation = Evaluation(settings.arch, fit.data, fit.split, fit.held_out)
    record = new_record(CLASSIFIER) | {
        "classes": list(data.classes),
        "otherwise": data.otherwise,
        **Classifier.describe(backbone),
        "training": {"mode": mode, "epochs": fit.epochs, "seed": settings.seed},
        **evaluation.to_record(),
        "region": region.to_record(),
    }
    return Classifier(fit.network, record), evaluation


def _probe(network: Network, cropper: Cropper, data: Labelled, settings: TrainingSettings) -> _Fit:
    torch.set_num_threads(1)  # each of the driver's workers embeds its own batch
    with closing(EmbeddingCache(repr(network.backbone), network.embeddings)) as cache:
        reader = _CropReader(cropper, cache.embed)
        embedded = list(read_frames(data.frames, reader, settings.workers))
    log.info("Embedded %d frames, %d of them from the cache.", len(embedded), cache.hits)
    data = data.only(frame for frame, _ in embedded)
    embeddings = np.array([embedding for _, embedding in embedded], np.float32)
    split = make_split(data, settings.split, settings.folds, settings.seed)
    parts = [train for train, _ in split] + [np.arange(len(embeddings))]
    with threadpool_limits(1):
        fits = parallel_map(
            lambda part: fit_head(embeddings[part], data.targets[part], len(data.classes)),
            parts,
            settings.workers,
        )
        *fold_heads, head = with_progress(fits, len(parts), "Fitting")
    held_out = np.zeros((len(embeddings), len(data.classes)))
    for (_, test), fold_head in zip(split, fold_heads, strict=True):
        held_out[test] = fold_head.probabilities(embeddings[test])
    head.install(network)
    return _Fit(network, data, split, held_out, reader.frame_sizes)


def _finetune(start: Network, cropper: Cropper, data: Labelled, settings: TrainingSettings) -> _Fit:
    reader = _CropReader(cropper, list)
    with tempfile.TemporaryFile() as scratch:  # a season's crops are gigabytes

        def stored() -> Iterator[Frame]:
            for frame, crop in read_frames(data.frames, reader, settings.workers):
                scratch.write(crop.tobytes())
                yield frame

        data = data.only(stored())
        scratch.flush()
        shape = len(data.frames), cropper.size_px, cropper.size_px, 3
        crops = np.memmap(scratch, np.uint8, "r", shape=shape)

    torch.set_num_threads(settings.workers or usable_cores())
    tuner = Tuner(start, crops, data.targets, settings.recipe, settings.seed)

    def fit_with_early_stopping(frames: Indices) -> tuple[Network, int]:
        inner = validation_split(data.subset(frames), settings.split, 5, settings.seed)
        for train, validation in inner:
            return tuner.fit(frames[train], frames[validation], settings.recipe.epochs)
        return tuner.fit(frames, None, settings.recipe.epochs)

    split = make_split(data, settings.split, settings.folds, settings.seed)
    everything = np.arange(len(data.frames))
    held_out = np.zeros((len(data.frames), len(data.classes)))
    best_epochs = []
    for train, test in split:
        network, best_epoch = fit_with_early_stopping(train)
        held_out[test] = tuner.probabilities(network, test)
        best_epochs.append(best_epoch)
        log.info("Fold %d of %d was best after epoch %d.", len(best_epochs), len(split), best_epoch)
    # With every frame in training none is left to stop on, so the folds set the length.
    epochs = round(float(np.median(best_epochs or [fit_with_early_stopping(everything)[1]])))
    network, _ = tuner.fit(everything, None, epochs)
    return _Fit(network, data, split, held_out, reader.frame_sizes, epochs)
