"""The classifier in torch, and its model folder."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn

from phenocli.classify.crops import MAX_SIZE_PX, MIN_SIZE_PX, OUTSIDE_RGB
from phenocli.classify.novelty import Novelty
from phenocli.models.backbones import Backbone
from phenocli.models.networks import Embedder, loading_network
from phenocli.models.records import (
    CLASSIFIER,
    Record,
)

_POOLED_BLOCKS = 4
_SHADES_OF_GREY = 6  # the norm that Finlayson and Trezzi (2004) found best


@dataclass(frozen=True)
class Design:
    """What a network does around its backbone."""

    pooling: Literal["standard", "patches"] = "standard"  # `patches` is for vision transformers
    colour_constancy: bool = False


class PhaseNetwork(Embedder):
    """From crops of shape (frames, height, width, 3), 0 to 255, to probabilities and novelty."""

    def __init__(
        self, backbone: Backbone, classes: int, *, pretrained: bool, design: Design | None = None
    ) -> None:
        super().__init__(backbone, pretrained=pretrained)
        self.design = design or Design()
        self.outside = nn.Buffer(torch.tensor(OUTSIDE_RGB).view(3, 1, 1).float(), persistent=False)
        with torch.no_grad():
            width = self.pool(torch.zeros(1, 3, backbone.size_px, backbone.size_px)).shape[1]
        self.head = nn.Linear(width, classes)
        nn.init.zeros_(self.head.weight)  # a random head would first undo what the body knows
        nn.init.zeros_(self.head.bias)
        self.novelty = Novelty(width)
        self.eval()

    def logits(self, crops: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(crops))
        return logits

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        embeddings = self.embed(crops)
        return self.head(embeddings).softmax(dim=1), self.novelty(embeddings, crops)

    def pool(self, images: Tensor) -> Tensor:
        if self.design.pooling == "standard":
            return super().pool(images)
        # A small plant is lost in the class token, but shows in the spread of the patches.
        blocks = self.body.forward_intermediates(
            images, _POOLED_BLOCKS, return_prefix_tokens=True, norm=True, output_fmt="NLC"
        )[1]
        pooled = [(prefix[:, 0], p.amax(1), p.amin(1), p.std(1)) for p, prefix in blocks]
        return torch.cat([part for block in pooled for part in block], dim=1)

    def adjust(self, images: Tensor) -> Tensor:
        """Divide out the light's colour, estimated as shades of grey within the region's mask."""
        if not self.design.colour_constancy:
            return images
        inside = (images - self.outside).abs().sum(1, keepdim=True) > 0.5
        powers = ((images / 255) ** _SHADES_OF_GREY * inside).mean((2, 3), keepdim=True)
        light = (powers + 1e-9) ** (1 / _SHADES_OF_GREY)
        balanced = (images * light.mean(1, keepdim=True) / light).clamp(max=255)
        return torch.where(inside, balanced, images)

    def describe(self) -> Record:
        return super().describe() | {"design": asdict(self.design)}


def load_classifier(folder: Path) -> tuple[PhaseNetwork, Record]:
    with loading_network(folder, CLASSIFIER) as (record, backbone, weights):
        if not MIN_SIZE_PX <= backbone.size_px <= MAX_SIZE_PX:
            raise ValueError("no such size")
        design = Design(**record["design"])
        network = PhaseNetwork(backbone, len(record["classes"]), pretrained=False, design=design)
        network.load_state_dict(weights)
    return network, record
