"""Where a network finds its evidence: gradient times activation, place by place.

On a network that averages its last map this is Grad-CAM (Selvaraju et al. 2017). Keeping each
place's own gradient (Draelos and Carin 2020) also serves VGG, whose head tells places apart, and
vision transformers, whose patches count through the class token's last attention, and in some
models also directly.
"""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from timm.models import EfficientNet, Eva, VisionTransformer
from torch import Tensor
from torch.nn import functional

from phenocli.classify.crops import regions_of
from phenocli.classify.network import load_classifier
from phenocli.errors import InputError, UsageError, setting
from phenocli.frames.pictures import Pixels
from phenocli.models.devices import torch_device
from phenocli.models.networks import on_device_of
from phenocli.models.records import CLASSIFIER, reading_model
from phenocli.tables.cells import match_names
from phenocli.views.regions import Region


@dataclass(frozen=True)
class Evidence:
    probabilities: NDArray[np.float32]
    is_unfamiliar: bool
    shown: int  # the class that the map is for
    heat: NDArray[np.float32]  # a coarse grid over the crop, 0 to 1


class Explainer:
    """A model folder's network, with its last maps watched. It may be called from many threads."""

    def __init__(
        self,
        folder: Path,
        device: str = "auto",
        regions: Mapping[str, Region] | None = None,
        wanted: str | None = None,
    ) -> None:
        """`regions` replace the model's own. Without `wanted`, each crop's answer is explained."""
        self.device = torch_device(device)
        network, record = load_classifier(folder)
        with reading_model(folder, CLASSIFIER):
            self.classes = [str(name) for name in record["classes"]]
            self.regions, self.size_px = regions or regions_of(record), network.backbone.size_px
        spelt = match_names([wanted or ""], self.classes)
        self._wanted = self.classes.index(spelt[wanted]) if wanted in spelt else None
        if wanted is not None and self._wanted is None:
            raise UsageError(
                f"{setting('class', wanted)} is not one of {', '.join(self.classes[:20])}."
            )
        torch.set_num_threads(1)  # each of the driver's workers runs its own batch
        self._network = network.to(self.device).requires_grad_(False)
        self._local = threading.local()
        body: Any = network.body
        if isinstance(body, VisionTransformer | Eva):
            # Just before a layer norm the products would sum to zero, so watch just after it.
            for name in f"blocks.{len(body.blocks) - 1}.norm1", "norm":
                norm = body.get_submodule(name)
                norm.register_forward_hook(lambda _, __, tokens: self._watch(tokens))
        else:
            features = body.forward_features
            body.forward_features = lambda *given, **named: self._watch(features(*given, **named))
        if isinstance(body, EfficientNet):
            # Its last map drifts by most of a cell, and that of the stage before does not.
            stage = body.get_submodule(body.feature_info[-2]["module"])
            stage.register_forward_hook(lambda _, __, maps: self._watch(maps))

    def _watch(self, activations: Tensor) -> Tensor:
        self._local.maps.append(activations.requires_grad_())
        return activations

    def evidence(self, crops: Pixels) -> list[Evidence]:
        network, batch = self._network, on_device_of(self._network, crops)
        maps = self._local.maps = []
        embeddings = network.embed(batch)
        logits = network.head(embeddings)
        shown = logits.argmax(1)
        if self._wanted is not None:
            shown.fill_(self._wanted)
        # What speaks for every class alike is no evidence.
        own = functional.one_hot(shown, logits.shape[1]).bool()
        margins = logits[own] - logits.masked_fill(own, -math.inf).logsumexp(1)
        gradients = torch.autograd.grad(margins.sum(), maps, materialize_grads=True)
        with torch.no_grad():
            heat = _combined(list(map(self._grid, maps, gradients)))
            heat = (heat - heat.mean((1, 2), keepdim=True)).relu()
            heat /= heat.amax((1, 2), keepdim=True) + 1e-30
            parts = logits.softmax(1), network.novelty(embeddings, batch) > 1, shown, heat
        rows = zip(*(part.cpu().numpy() for part in parts), strict=True)
        return [Evidence(p, bool(strange), int(index), grid) for p, strange, index, grid in rows]

    def _grid(self, activations: Tensor, gradients: Tensor) -> Tensor:
        """Return (frames, rows, columns), from maps of any of timm's layouts."""
        body: Any = self._network.body
        if activations.ndim == 4:
            channels_last = str(getattr(body, "output_fmt", "")).endswith("NHWC")
            return (activations * gradients).sum(3 if channels_last else 1)
        if not isinstance(body, VisionTransformer | Eva):
            raise InputError(
                f"explain finds no map in {self._network.backbone.name}. Train another "
                f"{setting('arch')}."
            )
        patches = slice(body.num_prefix_tokens, None)
        tokens = activations[:, patches]
        products = ((tokens - tokens.mean(1, keepdim=True)) * gradients[:, patches]).sum(2)
        return products.view(len(products), math.isqrt(products.shape[1]), -1)


def _combined(grids: list[Tensor]) -> Tensor:
    """Add the maps up on the first one's grid, which is the finest."""
    finest = grids[0]
    if len(grids) == 1:
        return finest
    total = torch.zeros_like(finest)
    for grid in grids:
        if grid.shape == finest.shape:  # single cells this small are noisy
            padded = functional.pad(grid, (1, 1, 1, 1), "replicate")
            total += functional.avg_pool2d(functional.avg_pool2d(padded, 2, 1), 2, 1)
        else:
            enlarged = functional.interpolate(grid[:, None], finest.shape[1:], mode="bilinear")
            total += enlarged[:, 0] * grid.numel() / finest.numel()
    return total
